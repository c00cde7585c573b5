//! What each waiting pod is told about why it waits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::LedgerOf;
use super::backlog::{Needs, WaitingPod};
use super::capacity::{Capacity, Obstacle};
use crate::cluster_quota::selection::{Name, Names};
use crate::cluster_quota::{Replica, spell};

/// A pod that is released sooner is told nothing.
const FIRST_AFTER: Duration = Duration::from_millis(500);
const NEW_REASON_AFTER: Duration = Duration::from_secs(30);
/// Kubernetes keeps an Event for an hour.
const AGAIN_AFTER: Duration = Duration::from_mins(50);

pub(super) type Told = HashMap<u64, Telling>;

#[derive(Debug)]
pub(super) struct Telling {
    pub(super) pod: Arc<WaitingPod>,
    reason: Arc<str>,
    at: Instant,
}

impl Replica {
    /// Up to `most` pods that should be told why they wait, with the reason. Namespaces take turns.
    pub fn take_untold(
        &mut self,
        most: usize,
        ledger_of: LedgerOf<'_>,
        now: Instant,
    ) -> Vec<(Arc<WaitingPod>, Arc<str>)> {
        let view = &self.view;
        let Some(leader) = self.reconciler.as_mut().filter(|_| view.has_all_pods()) else {
            return Vec::new();
        };
        leader.releaser.settle(view);
        let (mut capacity, releaser, mut all) =
            (Capacity::new(view, leader, ledger_of), &leader.releaser, Vec::new());
        for (namespace, groups) in view.backlog.namespaces() {
            let mut own = Vec::new();
            for (needs, pods) in groups {
                let obstacles = capacity.obstacles(namespace, &needs.usage);
                let reason: Arc<str> =
                    reason(&obstacles, needs, view.selection.quotas_of(namespace)).into();
                let is_untold = |pod: &&Arc<WaitingPod>| match releaser.told.get(&pod.id) {
                    Some(told) => {
                        told.at + if told.reason == reason { AGAIN_AFTER } else { NEW_REASON_AFTER }
                            <= now
                    }
                    None => pod.seen_at + FIRST_AFTER <= now,
                };
                let untold = pods.iter().filter(is_untold).filter(|it| releaser.is_due(it, now));
                own.extend(
                    untold.take(most).map(|pod| {
                        (releaser.told.contains_key(&pod.id), pod.clone(), reason.clone())
                    }),
                );
            }
            own.sort();
            all.extend(
                own.into_iter().take(most).enumerate().map(|(rank, (is_told, pod, reason))| {
                    ((is_told, rank, pod.created), pod, reason)
                }),
            );
        }
        all.sort();
        let tell = |(_, pod, reason): (_, Arc<WaitingPod>, Arc<str>)| {
            leader
                .releaser
                .told
                .insert(pod.id, Telling { pod: pod.clone(), reason: reason.clone(), at: now });
            (pod, reason)
        };
        all.into_iter().take(most).map(tell).collect()
    }
}

/// It names nothing that changes while the pod's lot does not.
fn reason(obstacles: &[(&Name, Obstacle)], needs: &Needs, quotas: &Names) -> String {
    let each = obstacles.iter().map(|(quota, obstacle)| match obstacle {
        Obstacle::Full(lacking) => format!("ClusterQuota {quota} has no room for {}", spell(lacking)),
        Obstacle::HeldBack(_) => format!("ClusterQuota {quota} keeps its room for a larger pod"),
        Obstacle::TooLarge(it) => format!(
            "{} is above the whole limit of ClusterQuota {quota}, {}: delete the pod, or have the limit raised",
            spell(&it.requested),
            spell(&it.limited)
        ),
        Obstacle::HoursSpent(it) => format!("ClusterQuota {quota} has spent its {it}"),
        Obstacle::NotCounted => format!("the usage of ClusterQuota {quota} is not known"),
    });
    let gate = needs
        .has_other_gate
        .then(|| "it has another scheduling gate, which must come off first".to_owned());
    match Vec::from_iter(gate.into_iter().chain(each)).join("; ") {
        none if none.is_empty() => {
            format!(
                "Waiting: other pods come first in ClusterQuota {}",
                Vec::from_iter(quotas.iter().cloned()).join(", ")
            )
        }
        reasons => format!("Waiting: {reasons}"),
    }
}
