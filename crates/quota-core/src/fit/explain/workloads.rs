//! What each workload of a namespace uses of a quota.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster_quota::{Amounts, Limits};
use crate::evaluators::{PODS, pods};
use crate::fit::demand::{LimitRanges, unspecified};
use crate::fit::{Applied, Fit, Manifest, Snapshot};
use crate::model::pod::Pod;
use crate::{Measure, Quantity};

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct WorkloadUsage {
    pub namespace: String,
    /// As in `Deployment/web`.
    pub workload: String,
    /// How many pods it has that have not finished, and that the quota counts.
    pub pods: u64,
    pub used: Amounts,
    /// What its pods would use on top of that if they were created again, with today's defaults.
    pub added_by_defaults: Amounts,
    /// The limited names for which a container has no value, even with today's defaults.
    pub omitted: BTreeSet<String>,
}

/// A ClusterQuota whose workloads are to be listed.
#[derive(Debug)]
pub struct QuotaToSurvey {
    pub limits: Limits,
    pub used: Amounts,
    pub namespaces: Vec<String>,
    /// Why its usage or its namespaces may be incomplete.
    pub problem: Option<String>,
}

/// The workloads whose running pods a quota counts, or why they are not known.
pub fn workloads_in(
    namespace: &str,
    limits: &Limits,
    snapshot: &Snapshot,
) -> Result<Vec<WorkloadUsage>, String> {
    let mut measures = limits.measures();
    measures.retain(|_, it| *it.kind() == *PODS);
    let (pods, mut problems) = (snapshot.objects(&PODS, namespace)?, Fit::default());
    let (mut workloads, mut defaults) = (BTreeMap::<String, WorkloadUsage>::new(), None);
    for (pod, details) in pods.iter().filter_map(|it| Some((it, it.pod.as_ref()?))) {
        let counting =
            Vec::from_iter(measures.iter().filter(|(_, it)| it.covers(&pod.usage.attributes)));
        if details.is_finished || pod.is_terminating || counting.is_empty() {
            continue;
        }
        let mut spec = details.spec.clone();
        let mut again = None;
        if counting.iter().any(|(_, it)| unspecified(&spec).contains(&it.key())) {
            let read = || {
                LimitRanges::of(
                    Applied { manifest: &Manifest::default(), snapshot },
                    namespace,
                    &mut problems,
                )
            };
            defaults
                .get_or_insert_with(read)
                .as_ref()
                .map_err(ToString::to_string)?
                .complete(&mut spec);
            let completed = Pod { spec: spec.clone(), ..Pod::default() };
            again = Some(pods::evaluate(completed, snapshot.rules).map_err(|it| it.to_string())?);
        }
        let workload = snapshot.workload_of(namespace, "Pod", pod);
        let new = || WorkloadUsage {
            namespace: namespace.into(),
            workload: workload.clone(),
            ..WorkloadUsage::default()
        };
        let (usage, omitted) =
            (workloads.entry(workload.clone()).or_insert_with(new), unspecified(&spec));
        usage.pods += 1;
        for (name, measure) in counting {
            usage.omitted.extend(omitted.contains(&measure.key()).then(|| name.clone()));
            let amount =
                snapshot.amount(measure, namespace, &PODS, pod).spelt_like(limits.hard[name]);
            let added = again.as_ref().map(|it| measure.amount(&it.object_usage) - amount);
            if let Some(added) = added.filter(|it| it.is_positive()) {
                *usage.added_by_defaults.entry(name.clone()).or_default() += added;
            }
            if amount.is_positive() {
                *usage.used.entry(name.clone()).or_default() += amount;
            }
        }
    }
    problems.doubts.pop().map_or(Ok(workloads.into_values().collect()), |it| Err(it.reason))
}

/// What each workload of a namespace adds to a measure, largest first.
pub(super) fn largest(
    measure: &Measure,
    namespace: &str,
    snapshot: &Snapshot,
) -> Vec<(String, Quantity)> {
    let mut sums = BTreeMap::<_, Quantity>::new();
    for kind in measure.kinds().filter(|it| snapshot.counts(measure, it)) {
        let name = snapshot.served(kind).map_or(kind.as_str(), |it| &it.kind);
        for object in snapshot.objects(kind, namespace).iter().flat_map(|it| it.iter()) {
            *sums.entry(snapshot.workload_of(namespace, name, object)).or_default() +=
                snapshot.own_amount(measure, kind, object);
        }
    }
    let mut sums = Vec::from_iter(sums.into_iter().filter(|it| it.1.is_positive()));
    sums.sort_by_key(|it| std::cmp::Reverse(it.1));
    sums
}
