//! What the webhook, the leader's work and the API share.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use parking_lot::Mutex;
use purser_controller::{Cache, ObjectKey, Queue};
use purser_quota_core::Subscription;
use purser_quota_core::cluster_quota::{ConsistentList, UsageReconciler};
use purser_service::health::Health;
use purser_service::{Readiness, Service, Shutdown};
use tokio::sync::watch;

use super::flags::{Address, WebhookFlags};
use super::ledgers::LedgerHandle;
use super::metrics::WebhookMetrics;
use super::resources::ClusterQuota;
use super::store::{Store, Stored};
use crate::state::State;

pub(crate) struct ClusterQuotas {
    pub(super) state: Arc<State>,
    pub(super) flags: WebhookFlags,
    pub(super) address: Address,
    pub(super) exempt: Vec<String>,
    pub(super) health: Health,
    pub(super) readiness: Readiness,
    pub(super) metrics: WebhookMetrics,
    pub(super) secrets: Api<Secret>,
    pub(super) store: Store,
    pub(super) quotas: Cache<ClusterQuota>,
    pub(super) ledgers: Cache<Stored>,
    /// A quota came, went or has a new spec.
    pub(super) specs_changed: watch::Sender<()>,
    /// That, or a namespace changed.
    pub(super) selection_changed: watch::Sender<()>,
    /// Anything that a status shows may have changed.
    pub(super) usage_changed: watch::Sender<()>,
    /// Present while this replica leads.
    pub(super) counter: Mutex<Option<UsageReconciler>>,
    /// The watches and the lists that the counter needs.
    pub(super) subscriptions: watch::Sender<Vec<Subscription>>,
    pub(super) audits: Queue<ConsistentList>,
    /// Cancelled once the last review has been answered, which is later than shutdown.
    pub(super) stopped: Shutdown,
    desks: Mutex<BTreeMap<String, Arc<LedgerHandle>>>,
}

impl ClusterQuotas {
    pub(super) fn new(
        flags: &WebhookFlags,
        address: Address,
        service: &Service,
        state: Arc<State>,
    ) -> prometheus::Result<Self> {
        let (client, namespace) = (state.client(), &state.controller.cluster.namespace);
        Ok(Self {
            flags: flags.clone(),
            address,
            exempt: flags.exempt(namespace),
            health: service.health.clone(),
            readiness: service.readiness.clone(),
            metrics: WebhookMetrics::new(&service.metrics)?,
            secrets: Api::namespaced(client.clone(), namespace),
            store: Store {
                api: Api::namespaced(client.clone(), namespace),
                namespace: namespace.clone(),
            },
            quotas: Cache::default(),
            ledgers: Cache::default(),
            specs_changed: watch::Sender::default(),
            selection_changed: watch::Sender::default(),
            usage_changed: watch::Sender::default(),
            counter: Mutex::default(),
            subscriptions: watch::Sender::default(),
            audits: Queue::new("cluster-quota-audits", &service.metrics)?,
            stopped: Shutdown::new(),
            desks: Mutex::default(),
            state,
        })
    }

    pub(super) fn quota(&self, name: &str) -> Option<Arc<ClusterQuota>> {
        self.quotas.get(&ObjectKey::new("", name))
    }

    /// By name.
    pub(super) fn all_quotas(&self) -> Vec<Arc<ClusterQuota>> {
        self.quotas.read(|all| all.range(..).map(|(_, quota)| quota.clone()).collect())
    }

    /// All of them, unless some may be missing.
    pub(super) fn known_quotas(&self) -> Option<Vec<Arc<ClusterQuota>>> {
        let state = self.quotas.state();
        (state.kind_missing || (state.synced && state.error.is_none())).then(|| self.all_quotas())
    }

    /// The newest ledger of a quota that this replica knows of.
    pub(super) fn ledger(&self, quota: &str) -> Arc<Stored> {
        match self.open_desk(quota) {
            Some(desk) => desk.latest(self),
            None => self.ledgers.get(&self.store.key(quota)).unwrap_or_default(),
        }
    }

    pub(super) fn desk(self: &Arc<Self>, quota: &str) -> Arc<LedgerHandle> {
        self.desks
            .lock()
            .entry(quota.into())
            .or_insert_with(|| LedgerHandle::open(self, quota))
            .clone()
    }

    pub(super) fn open_desk(&self, quota: &str) -> Option<Arc<LedgerHandle>> {
        self.desks.lock().get(quota).cloned()
    }

    pub(super) fn desks(&self) -> Vec<Arc<LedgerHandle>> {
        self.desks.lock().values().cloned().collect()
    }

    pub(super) fn close_desk(&self, quota: &str) {
        if let Some(desk) = self.desks.lock().remove(quota) {
            desk.close();
        }
    }

    /// Changes the counter if this replica leads, and sets off what follows from that.
    pub(super) fn count<T>(&self, change: impl FnOnce(&mut UsageReconciler) -> T) -> Option<T> {
        let mut counter = self.counter.lock();
        let counter = counter.as_mut()?;
        let output = change(counter);
        counter
            .take_dirty()
            .iter()
            .filter_map(|it| self.open_desk(it))
            .for_each(|desk| desk.poked.notify_one());
        counter.take_audits().into_iter().for_each(|audit| self.audits.add(audit));
        let needed = counter.subscriptions();
        if *self.subscriptions.borrow() != needed {
            self.subscriptions.send_replace(needed);
        }
        Some(output)
    }

    pub(super) fn read_counter<T>(&self, read: impl FnOnce(&UsageReconciler) -> T) -> Option<T> {
        self.counter.lock().as_ref().map(read)
    }
}
