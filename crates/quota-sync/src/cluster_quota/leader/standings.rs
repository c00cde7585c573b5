//! Whether the webhook is in force for each quota, as the registrar last found.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::cluster_quota::ClusterQuotas;
use crate::cluster_quota::resources::ClusterQuota;

/// The reason and the message of a Ready condition that is false.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::cluster_quota) struct NotReady {
    pub(super) reason: &'static str,
    pub(super) message: String,
}

impl NotReady {
    pub(in crate::cluster_quota) fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: format!("{:.1000}", message.into()) }
    }

    pub(in crate::cluster_quota) fn counting() -> Self {
        Self::new("Counting", "the objects of its namespaces are being counted")
    }

    pub(in crate::cluster_quota) fn stopped() -> Self {
        Self::new("Stopped", "quota-sync has stopped, and removed the webhook's registration")
    }
}

type Standing = Result<(), NotReady>;

/// By uid and generation, so that a finding never speaks for a spec that it has not seen.
#[derive(Default)]
pub(in crate::cluster_quota) struct WebhookStatus {
    found: Mutex<HashMap<(String, i64), Standing>>,
    /// The registrar has looked, and found no other installation at work.
    are_ours: AtomicBool,
}

impl WebhookStatus {
    pub(super) fn get(&self, quota: &ClusterQuota) -> Option<Standing> {
        self.found.lock().get(&key(quota)).cloned()
    }

    /// Whether we, and no other installation, write the quotas' status and shares.
    pub(super) fn are_ours(&self) -> bool {
        self.are_ours.load(Ordering::Relaxed)
    }

    pub(in crate::cluster_quota) fn set_ours(&self, shared: &ClusterQuotas, are_ours: bool) {
        if self.are_ours.swap(are_ours, Ordering::Relaxed) != are_ours {
            shared.usage_changed.send_replace(());
        }
    }

    /// Until this term has looked, the finding of the last one holds.
    pub(in crate::cluster_quota) fn is_proven(&self, quota: &ClusterQuota) -> bool {
        self.get(quota).map_or_else(|| quota.is_ready(), |standing| standing.is_ok())
    }

    pub(in crate::cluster_quota) fn replace(
        &self,
        shared: &ClusterQuotas,
        quotas: &[Arc<ClusterQuota>],
        find: impl Fn(&ClusterQuota) -> Standing,
    ) {
        let found: HashMap<_, _> = quotas.iter().map(|quota| (key(quota), find(quota))).collect();
        if std::mem::replace(&mut *self.found.lock(), found.clone()) != found {
            shared.usage_changed.send_replace(());
        }
    }

    /// The registration could not be written, which leaves what was in force as it was.
    pub(in crate::cluster_quota) fn fail_unproven(&self, shared: &ClusterQuotas, why: NotReady) {
        self.replace(shared, &shared.all_quotas(), |it| {
            self.is_proven(it).then_some(()).ok_or_else(|| why.clone())
        });
    }
}

fn key(quota: &ClusterQuota) -> (String, i64) {
    (quota.uid.clone(), quota.generation)
}
