//! What one replica's watches show of the cluster. Any of it may be out of date, so it guides
//! decisions and never replaces the ledger.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::arrivals::Arrivals;
use super::limits::{Amounts, Limits};
use super::queue::{Backlog, QueueSettings};
use super::resource_quota::ResourceQuotaStatus;
use super::selection::{Namespace, Selection};
use super::selector::Selector;
use super::watch_progress::WatchProgress;
use crate::{Kind, Measure, Subscription, SyncState};

/// One generation of a ClusterQuota.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaSpec {
    pub generation: i64,
    /// The quota's selector, without the exempt namespaces.
    pub selector: Selector,
    pub limits: Arc<Limits>,
    /// The quota has had a ledger. One that has not is not enforced yet; one that has lost it
    /// refuses.
    pub was_counted: bool,
    /// It asks for Queue, and nothing is known to make it act as Deny.
    pub queues: bool,
}

#[derive(Debug)]
pub(super) struct WatchedQuota {
    pub(super) spec: QuotaSpec,
    pub(super) measures: BTreeMap<String, Measure>,
}

impl WatchedQuota {
    pub(super) fn counts(&self, kind: &Kind) -> bool {
        self.measures.values().any(|measure| measure.counts(kind))
    }

    pub(super) fn depends_on(&self, kind: &Kind) -> bool {
        self.measures.values().any(|measure| measure.depends_on(kind))
    }
}

#[derive(Debug, Default)]
pub struct ClusterView {
    pub(super) quotas: HashMap<Arc<str>, WatchedQuota>,
    pub(super) selection: Selection,
    pub(super) has_all_namespaces: bool,
    pub(super) objects: WatchProgress,
    pub(super) arrivals: Arrivals,
    pub(super) backlog: Backlog,
    pub(super) queue_settings: QueueSettings,
    /// The ResourceQuotas, by namespace.
    pub(super) resource_quotas: HashMap<Arc<str>, Vec<ResourceQuotaStatus>>,
}

impl ClusterView {
    /// The watches of objects that are needed. Updates from any other are ignored.
    pub fn subscriptions(&self) -> Vec<Subscription> {
        self.objects.cache.subscriptions().cloned().collect()
    }

    pub fn state(&self, kind: &Kind) -> Option<&SyncState> {
        self.objects.cache.state(kind)
    }

    /// The kind that keeps a measure from being counted, or else its own kind. `None` if this
    /// version of Kubernetes does not know the name.
    pub fn state_of<'a>(&self, measure: &'a Measure) -> Option<(&'a Kind, &SyncState)> {
        self.objects.cache.state_of(measure)
    }

    /// Whether claims can use an extended resource, which then needs no Node to have it.
    pub fn has_device_class_for(&self, resource: &str) -> bool {
        self.objects.cache.has_device_class_for(resource)
    }

    /// Whether the first list of namespaces has ended.
    pub fn has_all_namespaces(&self) -> bool {
        self.has_all_namespaces
    }

    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.selection.namespace(name)
    }

    /// The namespaces that a quota selects, in order.
    pub fn selected(&self, quota: &str) -> impl ExactSizeIterator<Item = &str> {
        self.selection.namespaces_of(quota).iter().map(|name| &**name)
    }

    pub fn selects(&self, quota: &str, namespace: &str) -> bool {
        self.selection.namespaces_of(quota).contains(namespace)
    }

    /// What one namespace uses of a quota. A name whose usage is unknown is absent.
    pub fn share(&self, quota: &str, namespace: &str) -> Amounts {
        let Some(quota) = self.quotas.get(quota) else { return Amounts::new() };
        let amount = |(name, measure): (&String, &Measure)| {
            let amount = self.objects.cache.counted(namespace, measure)?;
            Some((name.clone(), amount.spelt_like(quota.spec.limits.hard[name])))
        };
        quota.measures.iter().filter_map(amount).collect()
    }

    pub(super) fn queues(&self, quota: &str) -> bool {
        self.quotas.get(quota).is_some_and(|it| it.spec.queues)
    }

    pub(super) fn resource_quotas_in(&self, namespace: &str) -> &[ResourceQuotaStatus] {
        self.resource_quotas.get(namespace).map_or(&[], Vec::as_slice)
    }
}
