//! The workloads of a ClusterQuota: the largest, and those whose pods Deny would refuse.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use purser_proto::quota::v1::{self, ListClusterQuotaWorkloadsResponse};
use purser_quota_core::cluster_quota::Amounts;
use purser_quota_core::fit::{QuotaToSurvey, Snapshot, WorkloadUsage, workloads_in};

use crate::answers::{abridged, quantity};
use crate::{Error, Reader};

/// Bounds the pods that are in memory at once.
const NAMESPACES_AT_ONCE: usize = 8;
const MAX_BLOCKED: usize = 1000;

impl Reader {
    /// Names the `top` largest workloads for each resource.
    pub async fn workloads(
        &self,
        quota: QuotaToSurvey,
        top: usize,
    ) -> Result<ListClusterQuotaWorkloadsResponse, Error> {
        let QuotaToSurvey { limits, used, namespaces, problem } = quota;
        let over = excesses(&used, &limits.hard);
        let (mut with_defaults, mut growing) = (used, Vec::new());
        let mut answer = ListClusterQuotaWorkloadsResponse {
            unseen: Vec::from_iter(problem),
            ..Default::default()
        };
        let (mut snapshot, limits) = (self.snapshot().await?, Arc::new(limits));
        let mut largest = BTreeMap::<String, Vec<_>>::new();
        for batch in namespaces.chunks(NAMESPACES_AT_ONCE) {
            let (names, limits, found) = (batch.to_vec(), limits.clone(), snapshot);
            let question = move |snapshot: &Snapshot| {
                Vec::from_iter(names.iter().map(|it| workloads_in(it, &limits, snapshot)))
            };
            let found = self.ask(found, question).await?;
            snapshot = found.1;
            snapshot.forget_lists();
            for (namespace, workloads) in batch.iter().zip(found.0) {
                let workloads = workloads
                    .map_err(|why| answer.unseen.push(format!("namespace {namespace}: {why}")));
                for workload in workloads.into_iter().flatten() {
                    for (name, added) in &workload.added_by_defaults {
                        *with_defaults.entry(name.clone()).or_default() += *added;
                    }
                    if workload.added_by_defaults.is_empty() {
                        add_if_blocked(&workload, &over, &mut answer);
                    } else {
                        growing.push(workload.clone());
                    }
                    for (name, amount) in workload.used {
                        let ranked = largest.entry(name).or_default();
                        let entry = (
                            Reverse(amount),
                            workload.namespace.clone(),
                            workload.workload.clone(),
                            workload.pods,
                        );
                        ranked.insert(ranked.partition_point(|it| *it < entry), entry);
                        ranked.truncate(top);
                    }
                }
            }
        }
        let over_with_defaults = excesses(&with_defaults, &limits.hard);
        growing.iter().for_each(|it| add_if_blocked(it, &over_with_defaults, &mut answer));
        for (resource, ranked) in largest {
            answer.largest.extend(ranked.into_iter().map(
                |(Reverse(amount), namespace, workload, pods)| v1::WorkloadShare {
                    resource: resource.clone(),
                    namespace,
                    workload,
                    pods,
                    used: Some(quantity(amount)),
                },
            ));
        }
        answer.excesses = Vec::from_iter(
            over.into_iter()
                .map(|(resource, it)| v1::Excess { resource, amount: Some(quantity(it)) }),
        );
        answer.unseen = abridged(answer.unseen, |it| it);
        Ok(answer)
    }
}

fn excesses(used: &Amounts, hard: &Amounts) -> Amounts {
    let over = hard.iter().filter_map(|(name, hard)| {
        Some((name.clone(), (*used.get(name)? - *hard).spelt_like(*hard)))
    });
    over.filter(|it| it.1.is_positive()).collect()
}

/// Over a limit, a pod's own usage is not enough to let it back in once it is gone.
fn add_if_blocked(
    workload: &WorkloadUsage,
    over: &Amounts,
    answer: &mut ListClusterQuotaWorkloadsResponse,
) {
    let needs = |it: &&String| {
        workload.used.contains_key(*it) || workload.added_by_defaults.contains_key(*it)
    };
    let exceeded = Vec::from_iter(over.keys().filter(needs).cloned());
    if exceeded.is_empty() && workload.omitted.is_empty() {
        return;
    }
    answer.blocked_total += 1;
    answer.blocked.extend((answer.blocked.len() < MAX_BLOCKED).then(|| v1::BlockedWorkload {
        namespace: workload.namespace.clone(),
        workload: workload.workload.clone(),
        pods: workload.pods,
        exceeded,
        omitted: workload.omitted.iter().cloned().collect(),
    }));
}
