//! What every replica knows about ClusterQuotas.

use std::sync::Arc;

use kube::Client;
use purser_controller::{Informer, ObjectKey};
use purser_quota_core::ChargeLifetime;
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
        lifetime: ChargeLifetime,
        metrics: WebhookMetrics,
    ) -> Self {
        let replica = Arc::new(SharedReplica::new(lifetime));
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

    /// Whether a quota's ledger holds its current limits.
    pub(super) fn is_counted(&self, quota: &ClusterQuota) -> bool {
        let stored = self.ledgers.latest(&quota.name);
        stored.owner.as_ref() == Some(&quota.uid)
            && stored.ledger.generation() == quota.generation
            && stored.ledger.limits().is_some_and(|limits| Some(limits) == quota.limits())
    }
}
