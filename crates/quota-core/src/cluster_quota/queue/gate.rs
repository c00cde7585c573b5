//! Whether a new pod gets the gate.
//!
//! A pod that is let through and then does not fit is refused, which a queue is there to prevent. Only
//! the leader knows all that was let through, so the other replicas gate every pod that can wait.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::LedgerOf;
use super::backlog::Needs;
use super::capacity::{Capacity, Promise};
use crate::cluster_quota::request::{check_parts, check_size};
use crate::cluster_quota::selection::Name;
use crate::cluster_quota::{ClusterView, Replica};
use crate::evaluators::{PODS, pods};
use crate::model::pod::Pod;
use crate::object::ObjectUsage;
use crate::{DecodeError, Object, Rules};

/// A pod that has not appeared by then is taken to have been refused by a later check.
const PASS_LIFETIME: Duration = Duration::from_secs(3);
const MAX_PASSES_IN_NAMESPACE: usize = 2;
/// All pods of its namespace are then gated for this long, so that a retry loop holds no quota.
const GATED_AFTER_EXPIRY: Duration = Duration::from_secs(60);

/// A pod as a mutating webhook sees it, with no uid and perhaps no name.
#[derive(Debug)]
pub struct NewPod {
    usage: ObjectUsage,
    gates: usize,
    gate_position: Option<usize>,
    has_node: bool,
    is_daemon: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GateChange {
    None,
    /// The pod has so many other gates.
    Add(usize),
    /// A later webhook has given the pod a node, with which a gate is invalid. This is its position.
    Remove(usize),
}

impl NewPod {
    pub fn new(json: &str, rules: Rules) -> Result<Self, DecodeError> {
        check_parts(json)?;
        let pod: Pod = serde_json::from_str(json)?;
        let (gates, gate_position, has_node) =
            (pod.spec.scheduling_gates.len(), pod.spec.gate_position(), pod.spec.has_node());
        let object = pods::evaluate(pod, rules)?;
        check_size(&object)?;
        let is_daemon =
            object.object_usage.owner.as_ref().is_some_and(|it| it.starts_with("DaemonSet/"));
        Ok(Self {
            usage: object.object_usage.released(),
            gates,
            gate_position,
            has_node,
            is_daemon,
        })
    }
}

/// The pods that the leader has let through without a gate, until they appear.
#[derive(Debug, Default)]
pub(super) struct Passes {
    open: Vec<(Promise, Instant)>,
    expired_at: HashMap<Name, Instant>,
}

impl Passes {
    pub(super) fn promises(&self) -> impl Iterator<Item = &Promise> {
        self.open.iter().map(|it| &it.0)
    }

    /// The watch is about to show a version of a pod.
    pub(super) fn arrived(&mut self, pod: &Object, view: &ClusterView) {
        let is_its = |(promise, _): &(Promise, _)| {
            let (promised, stored) = (&promise.needs.usage, &pod.object_usage);
            *promise.namespace == pod.namespace
                && (&promised.usage, &promised.attributes) == (&stored.usage, &stored.attributes)
                && view.objects.uid_of(&PODS, &pod.namespace, &pod.name) != Some(pod.uid)
        };
        self.open.iter().position(is_its).into_iter().for_each(|it| drop(self.open.remove(it)));
    }

    pub(super) fn forget_old(&mut self, now: Instant) {
        let expired = self.open.extract_if(.., |(_, at)| *at + PASS_LIFETIME <= now);
        self.expired_at.extend(expired.map(|it| (it.0.namespace, now)));
        self.expired_at.retain(|_, at| now < *at + GATED_AFTER_EXPIRY);
    }

    fn allows(&self, namespace: &str) -> bool {
        let open = self.promises().filter(|it| &*it.namespace == namespace).count();
        open < MAX_PASSES_IN_NAMESPACE && !self.expired_at.contains_key(namespace)
    }
}

impl Replica {
    pub fn gate(
        &mut self,
        namespace: &str,
        pod: &NewPod,
        is_dry_run: bool,
        ledger_of: LedgerOf<'_>,
        now: Instant,
    ) -> GateChange {
        match pod.gate_position {
            Some(position) if pod.has_node => return GateChange::Remove(position),
            None if !(pod.has_node || pod.is_daemon)
                && self.view.would_queue(namespace, &pod.usage) => {}
            _ => return GateChange::None,
        }
        let view = &self.view;
        let Some(leader) =
            self.reconciler.as_mut().filter(|_| pod.gates == 0 && view.has_all_pods())
        else {
            return GateChange::Add(pod.gates);
        };
        leader.releaser.settle(view);
        let quotas = view.selection.quotas_of(namespace);
        let is_first =
            view.backlog.namespaces().all(|it| view.selection.quotas_of(it.0).is_disjoint(quotas));
        if !(is_first
            && !quotas.is_empty()
            && leader.releaser.passes.allows(namespace)
            && Capacity::new(view, leader, ledger_of).obstacles(namespace, &pod.usage).is_empty())
        {
            return GateChange::Add(0);
        }
        let needs = Needs { usage: pod.usage.clone(), has_other_gate: false }.into();
        let promise = Promise { namespace: namespace.into(), needs, id: None };
        leader.releaser.passes.open.extend((!is_dry_run).then_some((promise, now)));
        GateChange::None
    }
}

impl ClusterView {
    /// Whether a quota that queues would charge a pod. Of a namespace that is too new to be known, the
    /// API server says so by calling.
    fn would_queue(&self, namespace: &str, pod: &ObjectUsage) -> bool {
        if self.namespace(namespace).is_none() {
            return self.quotas.values().any(|it| it.spec.queues);
        }
        let quotas =
            self.selection.quotas_of(namespace).iter().filter_map(|it| self.quotas.get(it));
        quotas.filter(|it| it.spec.queues).any(|quota| {
            let budget = quota.spec.limits.budget_measures();
            quota
                .measures
                .values()
                .chain(budget.values())
                .any(|it| it.spares_waiting() && it.amount(pod).is_positive())
        })
    }
}
