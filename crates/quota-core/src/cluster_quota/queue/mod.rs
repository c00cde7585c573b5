//! `enforcement: Queue`: pods wait behind a scheduling gate, and the leader takes it off in turn.
//!
//! ```text
//! mutating webhook ─► gate ─► stored pod ─► Backlog ─► Releaser ─► update ─► validating webhook
//!                      └───────────► Capacity ◄───────────┘
//! ```
//!
//! Nothing here is needed for a limit to hold, since the validating webhook decides each release.
//! So all of it may go by the leader's caches, and starts afresh with each term.

mod backlog;
mod capacity;
mod gate;
mod holds;
mod reasons;
mod releaser;

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use self::backlog::Backlog;
pub use self::backlog::WaitingPod;
pub use self::gate::{GateChange, NewPod};
pub(super) use self::releaser::Releaser;
use super::{ClusterView, Ledger, Replica, schema};
use crate::evaluators::PODS;
use crate::{Detail, Measure, Object, ObjectKey, Subscription, SyncState, WatchEvent};

pub const GATE: &str = "purser.dev/quota";
/// A pod that was gated just before its quota went is stored within this time.
const WATCH_LINGER: Duration = Duration::from_secs(60);

/// Gives the newest ledger of a quota that the replica knows.
type LedgerOf<'a> = &'a dyn Fn(&str) -> Arc<Ledger>;

#[derive(Clone, Copy, Debug)]
pub struct QueueSettings {
    /// How many pods may wait in one namespace.
    pub max_waiting: usize,
    /// How long a large pod may hold smaller ones back.
    pub hold: Duration,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self { max_waiting: 5000, hold: Duration::from_secs(30) }
    }
}

/// The pods that wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueStatus {
    /// How many there are.
    #[schemars(with = "i64")]
    pub waiting_pods: usize,
    /// When the one that has waited longest was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time")]
    pub waiting_since: Option<Timestamp>,
}

impl ClusterView {
    /// The pods that wait within a quota's scopes: in one namespace, or in all of them. `None` if the
    /// quota has no queue, or pods are not listed.
    pub fn queue_status(&self, quota: &str, only: Option<&str>) -> Option<QueueStatus> {
        let spec = &self.quotas.get(quota).filter(|_| self.has_all_pods())?.spec;
        let pods = Measure::of("pods", &spec.limits.scopes())?;
        let namespaces = self.backlog.namespaces().filter(|(namespace, _)| {
            only.is_none_or(|it| it == &***namespace) && self.selects(quota, namespace)
        });
        let groups =
            namespaces.flat_map(|it| it.1).filter(|it| pods.covers(&it.0.usage.attributes));
        let created = Vec::from_iter(groups.flat_map(|it| it.1).map(|it| it.created));
        let waiting_since = created.iter().min().and_then(|it| Timestamp::from_second(*it).ok());
        let has_queue = spec.queues || !created.is_empty() && spec.limits.can_hold_pods();
        has_queue.then_some(QueueStatus { waiting_pods: created.len(), waiting_since })
    }

    pub fn has_waiting_pods(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Whether the backlog is complete.
    pub fn has_all_pods(&self) -> bool {
        self.state(&PODS) == Some(&SyncState::Synced)
            && self.objects.cache.detail(&PODS) == Some(Detail::Whole)
    }
}

impl Replica {
    /// Watches pods for a while, and then for as long as any waits or any quota queues.
    pub fn watch_pods(&mut self, now: Instant) {
        if self.watches_pods_until.replace(now + WATCH_LINGER).is_none() {
            whole_pods().iter().for_each(|it| self.view.objects.cache.retain(it));
        }
    }

    pub(super) fn note_waiting(
        &mut self,
        from: &Subscription,
        update: &WatchEvent<Object>,
        now: Instant,
    ) {
        if from.kind != *PODS || !self.view.objects.cache.subscriptions().any(|it| it == from) {
            return;
        }
        if let (WatchEvent::Applied(pod), Some(leader)) = (update, &mut self.reconciler) {
            leader.releaser.passes.arrived(pod, &self.view);
        }
        for namespace in self.view.backlog.update(update, now) {
            self.watch_pods(now);
            self.effects.may_release = true;
            for quota in self
                .view
                .selection
                .quotas_of(&namespace)
                .iter()
                .filter(|_| self.reconciler.is_some())
            {
                self.effects.backlogs.insert(quota.clone());
                self.effects
                    .shares
                    .insert(ObjectKey { namespace: namespace.clone(), name: quota.clone() });
            }
        }
        if *update == WatchEvent::ListDone && self.reconciler.is_some() {
            self.effects.backlogs.extend(
                self.view.quotas.iter().filter(|it| it.1.spec.queues).map(|it| it.0.clone()),
            );
        }
    }

    pub(super) fn tick_queue(&mut self, now: Instant) {
        let is_listing = self.watches_pods_until.is_some() && !self.view.has_all_pods();
        if is_listing
            || !self.view.backlog.is_empty()
            || self.view.quotas.values().any(|it| it.spec.queues)
        {
            self.watch_pods(now);
        } else if self.watches_pods_until.take_if(|until| *until <= now).is_some() {
            whole_pods().iter().for_each(|it| self.view.objects.cache.release(it));
        }
        self.reconciler.iter_mut().for_each(|it| it.releaser.forget_old(&self.view, now));
        self.effects.may_release = true;
    }
}

/// A measure that needs more of each pod than its metadata.
fn whole_pods() -> Option<Measure> {
    Measure::of("pods", &Arc::default())
}
