//! Ties violations to the policies that have figures, and adds to those.

use std::collections::{BTreeMap, HashMap};

use super::{Action, LIMIT_RANGE, RESOURCE_QUOTA, Violation, Witness, bare};
use crate::history::Resolution;
use crate::increase::Increase;
use crate::{Cause, Engine, Micros, PolicyId, PolicyKey, PolicyRegistry, Tally};

/// Gives each policy the name that its figures have. A refusal leaves out a constraint's kind, a
/// Kyverno policy's namespace and whether a webhook mutates.
pub fn resolve_policies(violations: &mut [Violation], registry: &PolicyRegistry) {
    let mut constraints = None;
    for Violation { policy, request, .. } in violations {
        let Some(engine) =
            Engine::named(&policy.engine).filter(|_| registry.id_of(policy).is_none())
        else {
            continue;
        };
        let known = match engine {
            Engine::Gatekeeper if !policy.name.contains('/') => {
                let constraints = constraints.get_or_insert_with(|| constraints_by_name(registry));
                constraints.get(&(policy.cluster.clone(), policy.name.clone())).cloned().flatten()
            }
            Engine::ValidatingWebhook => {
                Some(Engine::MutatingWebhook.key(&policy.cluster, "", &policy.name))
            }
            _ => engine
                .is_kyverno()
                .then(|| engine.key(&policy.cluster, &request.namespace, &policy.name)),
        };
        if let Some(known) = known.filter(|it| registry.id_of(it).is_some()) {
            *policy = known;
        }
    }
}

/// By cluster and bare name. `None` where several kinds have the name.
fn constraints_by_name(
    registry: &PolicyRegistry,
) -> HashMap<(Box<str>, Box<str>), Option<PolicyKey>> {
    let mut constraints = HashMap::new();
    for key in
        registry.policies().map(|it| &*it.key).filter(|it| *it.engine == *Engine::Gatekeeper.name())
    {
        let entry = constraints.entry((key.cluster.clone(), bare(&key.name).into()));
        entry.and_modify(|it| *it = None).or_insert_with(|| Some(key.clone()));
    }
    constraints
}

/// What violations add to their policies' figures.
#[derive(Debug, Default)]
pub struct Tallies {
    /// A journal's increases, for those of the open minute.
    pub journal: Vec<u8>,
    /// The earlier ones, by the start of their five minutes.
    pub earlier: BTreeMap<Micros, BTreeMap<PolicyId, Tally>>,
}

impl Tallies {
    pub fn of(violations: &[Violation], registry: &mut PolicyRegistry, now: Micros) -> Self {
        let (mut tallies, mut recent) = (Self::default(), BTreeMap::<_, Tally>::new());
        for Violation { policy, action, request, witness, count, began, .. } in
            violations.iter().filter(|it| has_figures(it))
        {
            let Some(id) = registry.resolve_logged(policy, now) else { continue };
            let is_recent = now - began < Resolution::FiveMinutes.step();
            let period = if is_recent {
                &mut recent
            } else {
                tallies.earlier.entry(Resolution::FiveMinutes.start(*began)).or_default()
            };
            let tally = period.entry(id).or_default();
            tally.figures.logged.get_or_insert_default().add(*action, *witness, *count);
            if !request.namespace.is_empty() {
                tally.add_namespace(*action, *witness, &request.namespace, *count);
            }
        }
        for (policy, tally) in recent {
            Increase { policy, cause: Cause::Admission, is_report: true, tally }
                .append_to(&mut tallies.journal);
        }
        tallies
    }
}

fn has_figures(
    Violation { policy, action, witness, is_further, is_from_tenant, .. }: &Violation,
) -> bool {
    let is_in_its_stat =
        *witness == Witness::Engine && matches!(action, Action::Deny | Action::Warn);
    let lacks_its_kind = *policy.engine == *Engine::Gatekeeper.name() && !policy.name.contains('/');
    // Whoever can write Events in one namespace must not change the figures of a policy for all.
    let is_of_namespace =
        [RESOURCE_QUOTA, LIMIT_RANGE, Engine::PodSecurity.name()].contains(&&*policy.engine);
    let may_be_forged = !is_of_namespace
        && match witness {
            Witness::FailedCreateEvent => true,
            Witness::GatekeeperEvent => *is_from_tenant,
            Witness::Audit | Witness::Engine => false,
        };
    !(*is_further || may_be_forged || is_in_its_stat || lacks_its_kind)
}
