//! Whether the webhook is in force for each quota, as the leader last found.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::cluster_quota::resources::ClusterQuota;

/// The reason and the message of a Ready condition that is false.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::cluster_quota) struct NotReady {
    pub(in crate::cluster_quota) reason: &'static str,
    pub(in crate::cluster_quota) message: String,
}

impl NotReady {
    pub(in crate::cluster_quota) fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: format!("{:.1000}", message.into()) }
    }

    pub(in crate::cluster_quota) fn counting() -> Self {
        Self::new("Counting", "the objects of its namespaces are being counted")
    }

    pub(in crate::cluster_quota) fn stopped() -> Self {
        Self::new("Stopped", "quota-sync has stopped, and removed the webhook configuration")
    }
}

pub(super) type Readiness = Result<(), NotReady>;

#[derive(Default)]
pub(in crate::cluster_quota) struct WebhookStatus {
    /// Each quota's readiness by uid and generation, so that it never speaks for a newer spec.
    found: Mutex<HashMap<(String, i64), Readiness>>,
    /// The leader has looked, and found no other installation at work.
    is_ours: AtomicBool,
    is_disabled: AtomicBool,
    /// Whether pods can be gated and released. `None` until this term has looked.
    queueing: Mutex<Option<Readiness>>,
}

impl WebhookStatus {
    pub(in crate::cluster_quota) fn get(&self, quota: &ClusterQuota) -> Option<Readiness> {
        self.found.lock().get(&key(quota)).cloned()
    }

    /// Whether we, and no other installation, write the quotas' status and shares.
    pub(in crate::cluster_quota) fn is_ours(&self) -> bool {
        self.is_ours.load(Ordering::Relaxed)
    }

    /// Returns whether that is news.
    pub(super) fn set_ours(&self, is_ours: bool) -> bool {
        self.is_ours.swap(is_ours, Ordering::Relaxed) != is_ours
    }

    /// Whether the emergency annotation has turned the validating webhook off.
    pub(in crate::cluster_quota) fn is_disabled(&self) -> bool {
        self.is_disabled.load(Ordering::Relaxed)
    }

    pub(super) fn set_disabled(&self, is_disabled: bool) {
        self.is_disabled.store(is_disabled, Ordering::Relaxed);
    }

    pub(in crate::cluster_quota) fn queueing(&self) -> Option<Readiness> {
        self.queueing.lock().clone()
    }

    /// Returns whether that is news.
    pub(super) fn set_queueing(&self, queueing: Option<Readiness>) -> bool {
        std::mem::replace(&mut *self.queueing.lock(), queueing.clone()) != queueing
    }

    /// Until this term has looked, the finding of the last one holds.
    pub(super) fn is_proven(&self, quota: &ClusterQuota) -> bool {
        self.get(quota).map_or_else(|| quota.is_ready(), |readiness| readiness.is_ok())
    }

    /// Returns the quotas whose findings have changed.
    pub(super) fn replace<'a>(
        &self,
        quotas: &'a [Arc<ClusterQuota>],
        find: impl Fn(&ClusterQuota) -> Readiness,
    ) -> Vec<&'a str> {
        let found: HashMap<_, _> = quotas.iter().map(|quota| (key(quota), find(quota))).collect();
        let mut known = self.found.lock();
        let changed =
            quotas.iter().filter(|quota| known.get(&key(quota)) != found.get(&key(quota)));
        let changed = changed.map(|quota| quota.name.as_str()).collect();
        *known = found;
        changed
    }
}

fn key(quota: &ClusterQuota) -> (String, i64) {
    (quota.uid.clone(), quota.generation)
}
