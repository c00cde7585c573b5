//! The leader's work, as the watches hand it over.

use std::sync::Arc;
use std::time::Duration;

use purser_controller::Queue;
use purser_quota_core::ObjectKey;
use purser_quota_core::cluster_quota::ConsistentList;
use purser_service::metrics::Metrics;
use tokio::sync::Notify;

/// Usage is published this long after it changes, so that a busy quota costs the API server little.
pub(super) const USAGE_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum ShareTask {
    /// Make, change or delete the share of one namespace in one quota.
    Sync(ObjectKey),
    /// Writes a share even if only the quota's totals have changed.
    Refresh(ObjectKey),
    /// Writes a share even if nothing has changed, to show that it is fresh.
    Renew(ObjectKey),
    /// Find the shares of a quota whose totals are out of date.
    FindStale(Arc<str>),
}

pub(super) struct WorkQueues {
    /// The quotas whose status is due, by name.
    pub(super) statuses: Queue<Arc<str>>,
    pub(super) shares: Queue<ShareTask>,
    pub(super) lists: Queue<ConsistentList>,
    /// Signalled when a ClusterQuota's spec changes, or is counted.
    pub(super) spec_changed: Notify,
    /// Signalled when a namespace enters or leaves a quota.
    pub(super) selection_changed: Notify,
    /// Signalled when a waiting pod may fit.
    pub(super) may_release: Notify,
}

impl WorkQueues {
    pub(super) fn new(metrics: &Metrics) -> prometheus::Result<Self> {
        Ok(Self {
            statuses: Queue::new("cluster-quota-statuses", metrics)?,
            shares: Queue::new("cluster-quota-shares", metrics)?,
            lists: Queue::new("cluster-quota-audits", metrics)?,
            spec_changed: Notify::new(),
            selection_changed: Notify::new(),
            may_release: Notify::new(),
        })
    }

    /// A quota's status, and the totals in its shares, are due after a `delay`.
    pub(super) fn totals_changed(&self, quota: &str, delay: Duration) {
        self.statuses.add_after(quota.into(), delay);
        self.shares.add_after(ShareTask::FindStale(quota.into()), delay);
    }

    pub(super) fn share_changed(&self, share: ObjectKey) {
        self.shares.add_after(ShareTask::Sync(share), USAGE_DELAY);
    }
}
