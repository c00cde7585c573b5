//! All that a replica knows, whether or not it leads.

use std::sync::Arc;

use parking_lot::RwLock;
use purser_certs_core::BuiltinSigner;
use purser_controller::{Cache, Controller, ObjectKey};
use purser_service::metrics::Metrics;

use crate::Flags;
use crate::audit::Totals;
use crate::client::CsrClient;
use crate::csr::Csr;
use crate::kubelet_serving::ServingApprover;
use crate::signers::{CustomSigners, Rules, SignerConfig, SignerRegistry};

const EXPLAINED_AT_ONCE: usize = 2;

pub(crate) struct Context {
    pub(crate) client: CsrClient,
    /// With slots of its own, so that people who ask cannot hold up signing.
    pub(crate) explaining: CsrClient,
    pub(crate) requests: Cache<Csr>,
    /// Replaced whole, so that a decision never sees half a change.
    pub(crate) signers: RwLock<Arc<SignerRegistry>>,
    pub(crate) custom: Option<CustomSigners>,
    pub(crate) serving: Option<ServingApprover>,
    pub(crate) approve_node_clients: bool,
    pub(crate) clean_requests: bool,
    pub(crate) totals: Totals,
}

impl Context {
    pub(crate) fn new(
        flags: &Flags,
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
            requests: Cache::default(),
            signers: RwLock::default(),
            custom: (!flags.signer_domains.is_empty())
                .then(|| CustomSigners::new(cluster, &flags.signer_domains)),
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

    /// Whether any request for this signer is approved without a person.
    pub(crate) fn approves(&self, config: &SignerConfig) -> bool {
        match &config.rules {
            Rules::Builtin(BuiltinSigner::KubeletClient) => self.approve_node_clients,
            Rules::Builtin(BuiltinSigner::KubeletServing) => self.serving.is_some(),
            Rules::Custom(policy) => policy.approves_anyone(),
            Rules::Builtin(_) | Rules::Invalid => false,
        }
    }
}
