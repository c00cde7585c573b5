//! What every replica knows about ClusterQuotas.

use std::sync::Arc;

use kube::Client;
use purser_controller::{Informer, ObjectKey, SyncState};
use purser_quota_core::cluster_quota::{Ledger, Replica};
use purser_quota_core::metering::QuotaLimits;
use tokio::sync::watch;

use super::ledgers::Ledgers;
use super::metrics::WebhookMetrics;
use super::replica::SharedReplica;
use super::resources::ClusterQuota;
use crate::context::Context;

pub(crate) struct ClusterQuotas {
    pub(super) context: Arc<Context>,
    /// The namespaces that no quota covers, sorted.
    pub(super) exempt: Vec<String>,
    pub(super) specs: Informer<ClusterQuota>,
    /// Set once there is a quota. A cluster with none pays for no other watch.
    pub(super) has_quota: watch::Sender<bool>,
    pub(super) replica: Arc<SharedReplica>,
    pub(super) ledgers: Ledgers,
}

impl ClusterQuotas {
    pub(super) fn new(
        context: Arc<Context>,
        exempt: Vec<String>,
        replica: Replica,
        metrics: WebhookMetrics,
    ) -> Self {
        let replica = Arc::new(SharedReplica::new(replica));
        let ledgers = Ledgers::new(&context.controller.cluster, replica.clone(), metrics);
        Self {
            context,
            exempt,
            specs: Informer::default(),
            has_quota: watch::Sender::default(),
            replica,
            ledgers,
        }
    }

    pub(super) fn client(&self) -> &Client {
        self.context.client()
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<ClusterQuota>> {
        self.specs.get(&ObjectKey::new("", name))
    }

    pub(super) async fn has_had_quota(&self) {
        let _ = self.has_quota.subscribe().wait_for(|it| *it).await;
    }

    /// Every ClusterQuota, in the order of their names.
    pub(super) fn all(&self) -> Vec<Arc<ClusterQuota>> {
        self.specs.all()
    }

    /// All of them, unless some may be missing.
    pub(super) fn all_if_synced(&self) -> Option<Vec<Arc<ClusterQuota>>> {
        self.specs.state().is_current().then(|| self.all())
    }

    pub(super) fn ledger_of(&self, quota: &str) -> Arc<Ledger> {
        self.ledgers.latest(quota).ledger
    }

    /// Whether the first list of quotas, or of their namespaces, has yet to end.
    pub(crate) fn is_listing(&self) -> bool {
        self.specs.state() == SyncState::Loading
            || *self.has_quota.borrow() && !self.replica.read(|it| it.view().has_all_namespaces())
    }

    /// Each quota's name and limits, with the namespaces that it selects.
    pub(crate) fn with_namespaces(
        &self,
    ) -> impl Iterator<Item = (String, QuotaLimits, Vec<String>)> {
        self.all().into_iter().filter_map(|quota| {
            let limits = quota
                .limits()
                .map(|it| QuotaLimits { scopes: it.scopes(), hard: it.hard.clone() })?;
            let namespaces =
                self.replica.read(|it| it.view().selected(&quota.name).map(String::from).collect());
            Some((quota.name.clone(), limits, namespaces))
        })
    }

    /// `None` if the quota has no queue.
    pub(crate) fn waiting_pods(&self, quota: &str) -> Option<usize> {
        self.replica.read(|it| Some(it.view().queue_status(quota, None)?.waiting_pods))
    }

    /// The earliest time from which a new leader would have to count hours. `None` if that is not known.
    pub(crate) fn budgets_counted_until(&self) -> Option<i64> {
        let quotas = self.all_if_synced()?;
        let times = quotas
            .iter()
            .filter_map(|it| Some(it.status.budget.as_ref()?.counted_until.as_second()));
        Some(times.min().unwrap_or(i64::MAX))
    }

    /// Whether a quota's ledger holds its current limits.
    pub(super) fn is_counted(&self, quota: &ClusterQuota) -> bool {
        let stored = self.ledgers.latest(&quota.name);
        stored.owner.as_ref() == Some(&quota.uid)
            && stored.ledger.generation() == quota.generation
            && stored.ledger.limits().is_some_and(|limits| Some(limits) == quota.limits())
    }
}
