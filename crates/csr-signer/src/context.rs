//! All that a replica knows, whether or not it leads.

use std::sync::Arc;

use jiff::Timestamp;
use kube::core::SelectorExt;
use parking_lot::RwLock;
use purser_certs_core::{Approvers, Plan, PodPlan, Selection};
use purser_controller::{Controller, Informer, ObjectKey, SyncState};
use purser_kubernetes_core::Cache;
use purser_proto::certs::v1::RequestState;
use purser_service::metrics::Metrics;

use crate::Flags;
use crate::audit::Totals;
use crate::client::CsrClient;
use crate::csr::{Csr, Spec};
use crate::kubelet_serving::ServingApprover;
use crate::pod_request::PodRequest;
use crate::remote_keys::RemoteKeys;
use crate::signers::{CustomSigners, SignerRegistry};

const EXPLAINED_AT_ONCE: usize = 2;

pub(crate) struct Context {
    pub(crate) client: CsrClient,
    /// A client with slots of its own, so that people who ask cannot hold up signing.
    pub(crate) explaining: CsrClient,
    pub(crate) requests: Informer<Csr>,
    /// Replaced whole, so that a decision never sees half a change.
    pub(crate) signers: RwLock<Arc<SignerRegistry>>,
    pub(crate) custom: Option<CustomSigners>,
    pub(crate) serving: Option<ServingApprover>,
    approve_node_clients: bool,
    pub(crate) clean_requests: bool,
    pub(crate) totals: Totals,
}

impl Context {
    pub(crate) fn new(
        flags: &Flags,
        remote_keys: Arc<RemoteKeys>,
        controller: &Controller,
        metrics: &Metrics,
    ) -> prometheus::Result<Self> {
        let cluster = &controller.cluster;
        let throttled = metrics.counter(
            "purser_csr_signer_throttled_total",
            "Calls that the API server answered with 429.",
        )?;
        Ok(Self {
            client: CsrClient::new(cluster.client.clone(), controller.workers, throttled.clone()),
            explaining: CsrClient::new(cluster.client.clone(), EXPLAINED_AT_ONCE, throttled),
            requests: Informer::default(),
            signers: RwLock::default(),
            custom: (!flags.signer_domains.is_empty())
                .then(|| CustomSigners::new(cluster, flags, remote_keys)),
            serving: flags.serving.policy().map(|policy| {
                ServingApprover::new(cluster, policy, &flags.serving.service_cluster_ip_range)
            }),
            approve_node_clients: flags.approve_node_clients,
            clean_requests: flags.clean_requests,
            totals: Totals::default(),
        })
    }

    pub(crate) fn request(&self, name: &str) -> Option<Arc<Csr>> {
        self.requests.get(&ObjectKey::new("", name))
    }

    pub(crate) fn signers(&self) -> Arc<SignerRegistry> {
        self.signers.read().clone()
    }

    pub(crate) fn approvers(&self) -> Approvers<'_> {
        let serving = self.serving.as_ref().map(|it| (&it.policy, it as _, it.sync_state()));
        Approvers { node_clients: self.approve_node_clients, kubelet_serving: serving }
    }

    /// Looks at the PodCertificateRequests, of which there are none unless Signers are served.
    pub(crate) fn pod_requests<T>(&self, view: impl FnOnce(&Cache<PodRequest>) -> T) -> T {
        match &self.custom {
            Some(custom) => custom.pods.cache.read(view),
            None => view(&Cache::default()),
        }
    }

    pub(crate) fn plan_pod(&self, namespace: &str, request: &PodRequest) -> PodPlan {
        let (signers, name) = (self.signers(), &request.signer_name);
        let selector = signers.pod_namespaces(name);
        let found = (self.custom.as_ref())
            .and_then(|custom| custom.trust.namespaces.get(&ObjectKey::new("", namespace)));
        let selection = match (&signers.watches.namespaces, found, selector) {
            (SyncState::Stale(error), ..) => Selection::Unknown(&error.message),
            (SyncState::Synced, Some(found), Some(it)) if it.matches(&found.labels) => {
                Selection::Selected
            }
            (SyncState::Synced, Some(_), _) => Selection::NotSelected,
            _ => Selection::Loading,
        };
        let spec = request.for_planning(namespace);
        PodPlan::new(spec, signers.configs.get(name), selection, Timestamp::now())
    }

    pub(crate) fn plan(&self, spec: &Spec, state: RequestState) -> Plan {
        Plan::new(
            spec.for_planning(state),
            self.signers().configs.get(&spec.signer_name),
            &self.approvers(),
        )
    }
}
