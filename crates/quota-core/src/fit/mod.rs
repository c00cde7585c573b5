//! Whether the objects of a manifest would fit in the quotas of their namespaces.

mod cluster_quota;
mod defaults;
mod demand;
mod existing;
mod item;
mod manifest;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

pub use defaults::Defaults;
use demand::Demand;
use existing::Index;
pub use manifest::{Manifest, ManifestError, Served};

use crate::resource_quota::{TrackedQuota, TrackedResource};
use crate::{Kind, Measure, ObjectKey, Quantity, QuotaTracker, SyncState};

/// Everything that applying a manifest would create.
#[derive(Debug)]
pub struct Demands {
    by_namespace: BTreeMap<String, Vec<Demand>>,
    notes: Vec<String>,
    defaults: Defaults,
}

impl Demands {
    /// `discover` is given an API group and a `kind`.
    pub fn of(
        manifest: &Manifest,
        mut defaults: Defaults,
        discover: impl Fn(&str, &str) -> Served,
    ) -> Result<Self, ManifestError> {
        let (demands, notes) = manifest.demands(&mut defaults, discover)?;
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for demand in demands {
            by_namespace.entry(demand.namespace.clone()).or_default().push(demand);
        }
        Ok(Self { by_namespace, notes, defaults })
    }
}

/// The answer.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Fit {
    /// One for each limit that the manifest draws on.
    pub lines: Vec<FitLine>,
    /// Reasons, other than a lack of remaining quota, for which admission would refuse an object.
    pub refusals: Vec<String>,
    /// What the answer leaves out.
    pub notes: Vec<String>,
    /// One for each excess or refusal that may be due only to a missing count.
    pub(crate) doubts: Vec<String>,
}

impl Fit {
    pub fn fits(&self) -> bool {
        self.refusals.is_empty() && self.lines.iter().all(|line| line.excess().is_zero())
    }

    fn add_doubt(&mut self, doubt: String) {
        self.doubts.push(doubt.clone());
        self.refusals.push(doubt);
    }

    /// Why there is no telling, if all that speaks against the manifest is in doubt.
    pub fn doubt(&self) -> Option<&str> {
        let over = self.lines.iter().filter(|line| line.excess().is_positive()).count();
        let all_in_doubt = self.doubts.len() == over + self.refusals.len();
        self.doubts.first().filter(|_| all_in_doubt).map(String::as_str)
    }
}

/// What a manifest asks of one limit.
#[derive(Debug)]
#[non_exhaustive]
pub struct FitLine {
    pub quota: ObjectKey,
    pub resource: String,
    pub hard: Quantity,
    pub used: Quantity,
    /// Net of the objects that it replaces, so it may be negative.
    pub requested: Quantity,
}

impl FitLine {
    /// By how much the limit is passed. What adds nothing is admitted even over the limit.
    pub fn excess(&self) -> Quantity {
        if !self.requested.is_positive() {
            return Quantity::ZERO;
        }
        (self.used + self.requested - self.hard).max(Quantity::ZERO).spelt_like(self.hard)
    }
}

impl QuotaTracker {
    pub fn check(&self, demands: &Demands) -> Fit {
        let mut fit = Fit { notes: demands.notes.clone(), ..Fit::default() };
        let Demands { by_namespace, defaults, .. } = demands;
        for (namespace, demands) in by_namespace {
            let mut indexes = HashMap::new();
            let mut entries = self.entries_in(namespace).peekable();
            if entries.peek().is_none() {
                fit.notes.push(no_quota(namespace));
            }
            for entry in entries {
                for (name, TrackedResource { measure, .. }) in &entry.resources {
                    if !self.cache.rules().know(measure) {
                        fit.notes.push(unknown_name(&format!("quota {}", entry.quota.key), name));
                        continue;
                    }
                    if let Some(doubt) = defaults.doubt_about(measure) {
                        fit.add_doubt(doubt);
                        continue;
                    }
                    for kind in measure.kinds() {
                        indexes.entry(kind).or_insert_with(|| self.index(namespace, kind));
                    }
                    refuse_unspecified(entry, name, measure, demands, &mut fit);
                    let each = measure
                        .kinds()
                        .filter_map(|it| requested(measure, it, demands, &indexes[it]));
                    if let Some(requested) = each.reduce(|sum, more| sum + more) {
                        self.check_line(entry, name, measure, requested, &mut fit);
                        let kind = measure.kind();
                        note_rollouts(entry, name, kind, demands, &indexes[kind], &mut fit);
                    }
                }
            }
        }
        fit
    }

    fn index(&self, namespace: &str, kind: &Kind) -> Index<'_> {
        let index = self.cache.index(kind);
        index.map_or_else(Index::default, |it| Index::new(it.objects(namespace)))
    }

    fn check_line(
        &self,
        entry: &TrackedQuota,
        name: &str,
        measure: &Measure,
        requested: Quantity,
        fit: &mut Fit,
    ) {
        let key = &entry.quota.key;
        let counted = self.cache.counted(&key.namespace, measure);
        let state = self.cache.state(measure.kind());
        let uncounted = counted.is_none() && state != Some(&SyncState::NotInstalled);
        let doubt = || format!("{name} of quota {key} cannot be counted now");
        if uncounted {
            fit.notes.push(format!("{}, so objects that already exist are charged again", doubt()));
        }
        // Admission goes by the record, and the record is about to follow the count.
        let used = counted.max(entry.quota.recorded(name));
        let Some((used, hard)) = used.zip(entry.quota.hard.get(name)) else {
            fit.doubts.extend(uncounted.then(doubt));
            return fit.refusals.push(format!("quota {key} does not know its usage of {name}"));
        };
        let line = FitLine {
            quota: key.clone(),
            resource: name.to_owned(),
            hard: hard.value,
            used,
            requested,
        };
        fit.doubts.extend((uncounted && line.excess().is_positive()).then(doubt));
        fit.lines.push(line);
    }
}

/// Templates are not watched, so whether a Deployment needs another ReplicaSet is not known.
fn note_rollouts(
    entry: &TrackedQuota,
    name: &str,
    kind: &Kind,
    demands: &[Demand],
    index: &Index<'_>,
    fit: &mut Fit,
) {
    if kind.as_str() != "replicasets.apps" {
        return;
    }
    let key = &entry.quota.key;
    let Some(line) = fit.lines.last().filter(|it| it.quota == *key && it.resource == name) else {
        return;
    };
    let running = demands.iter().filter(|it| {
        it.kind == *kind && !it.existing.is_replaced() && !index.find(&it.existing).is_empty()
    });
    let rollouts = Quantity::ONE.times(running.count() as u64);
    if rollouts.is_positive() && line.used + line.requested + rollouts > line.hard {
        fit.notes.push(format!(
            "a changed pod template needs one more ReplicaSet, which {name} of quota {key} may refuse"
        ));
    }
}

fn unknown_name(quota: &str, name: &str) -> String {
    format!("{name} of {quota} limits nothing: this version of Kubernetes does not count it")
}

fn no_quota(namespace: &str) -> String {
    format!("namespace {namespace} has no quota")
}

/// The net change in a measure by one of its kinds, or `None` if the demands make none.
fn requested(
    measure: &Measure,
    kind: &Kind,
    demands: &[Demand],
    index: &Index<'_>,
) -> Option<Quantity> {
    let mut net = None;
    for demand in demands.iter().filter(|demand| demand.kind == *kind) {
        let each = measure.amount(&demand.object_usage);
        let existing = index.find(&demand.existing);
        let replaced = existing.iter().filter(|_| demand.existing.is_replaced());
        let freed: Quantity = replaced.map(|it| measure.amount(it)).sum();
        if each.is_positive() || freed.is_positive() {
            net = Some(
                net.unwrap_or(Quantity::ZERO) + each.times(demand.created(&existing, measure))
                    - freed,
            );
        }
    }
    net
}

fn refuse_unspecified(
    entry: &TrackedQuota,
    name: &str,
    measure: &Measure,
    demands: &[Demand],
    fit: &mut Fit,
) {
    let refused = demands.iter().filter(|demand| demand.omits(measure));
    let key = &entry.quota.key;
    fit.refusals.extend(refused.map(|demand| {
        format!(
            "{} must specify {name} for every container, as quota {key} limits it",
            demand.source
        )
    }));
}
