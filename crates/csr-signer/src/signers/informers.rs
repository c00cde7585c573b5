//! Watches what custom signers are made from: Signers, their Secrets, and the cluster's own CAs.

use std::convert::Infallible;
use std::sync::Arc;

use k8s_openapi::api::core::v1;
use purser_certs_core::{Certificate, CertificateError};
use purser_controller::{Collection, Discovery, Informer};
use purser_service::Cluster;
use tokio::sync::Notify;

use super::cas::LoadedCas;
use super::crd::Signer;
use super::entry::{SignerEntry, signer_entry};
use super::objects::ConfigMap;
use super::secret::{SecretEntry, secret_entry};
use super::store::CaStore;
use crate::Flags;
use crate::pod_request::PodRequests;
use crate::remote_keys::RemoteKeys;
use crate::trust::Trust;

pub(super) const OPT_IN: &str = "purser.dev/signer-ca=true";
/// Where the API server publishes the CAs whose client certificates it accepts.
pub(super) const CLIENT_CAS: &str = "extension-apiserver-authentication";
/// Where pods find the CA of the API server's own certificate.
const ROOT_CAS: &str = "kube-root-ca.crt";

pub(crate) struct CustomSigners {
    pub(super) cluster: Cluster,
    pub(crate) domains: Vec<String>,
    pub(super) signers: Informer<SignerEntry>,
    pub(super) secrets: Informer<SecretEntry>,
    pub(super) client_cas: Informer<Bundle>,
    pub(super) root_cas: Informer<Bundle>,
    /// The CAs by which csr-signer itself trusts the API server.
    pub(super) server_cas: Vec<Certificate>,
    pub(super) loaded: LoadedCas,
    pub(crate) store: CaStore,
    pub(crate) trust: Trust,
    pub(crate) pods: PodRequests,
}

pub(super) type Bundle = Result<Vec<Certificate>, CertificateError>;

impl CustomSigners {
    pub(crate) fn new(cluster: &Cluster, flags: &Flags, remote_keys: Arc<RemoteKeys>) -> Self {
        let discovery = Discovery::new(cluster.client.clone());
        let server_cas = cluster.server_cas.iter().flat_map(|der| Certificate::from_der(der));
        Self {
            cluster: cluster.clone(),
            domains: flags.signer_domains.clone(),
            signers: Informer::default(),
            secrets: Informer::default(),
            client_cas: Informer::default(),
            root_cas: Informer::default(),
            server_cas: server_cas.collect(),
            loaded: LoadedCas::new(remote_keys),
            store: CaStore::new(cluster, &flags.signer_ca_store),
            trust: Trust::new(discovery.clone(), &flags.signer_domains),
            pods: PodRequests::new(discovery),
        }
    }

    /// Keeps the caches up to date, and wakes `changed` when they change.
    pub(crate) async fn watch(&self, changed: &Notify) -> Infallible {
        let Cluster { client, namespace, .. } = &self.cluster;
        let signers = Collection::of::<Signer>(client, None).optional().json();
        let secrets = Collection::of::<v1::Secret>(client, Some(namespace)).labels(OPT_IN).json();
        let bundle = |namespace, name| {
            Collection::of::<v1::ConfigMap>(client, Some(namespace)).named(name).json()
        };
        tokio::select! {
            never = self.store.watch(changed) => never,
            never = self.signers.run(signers, signer_entry, |_| changed.notify_one()) => never,
            never = self.secrets.run(secrets, secret_entry, |_| changed.notify_one()) => never,
            never = self.client_cas.run(bundle("kube-system", CLIENT_CAS), certificates, |_| changed.notify_one()) => never,
            never = self.root_cas.run(bundle(namespace, ROOT_CAS), certificates, |_| changed.notify_one()) => never,
        }
    }
}

fn certificates(map: ConfigMap, _: Option<&Bundle>) -> Option<Bundle> {
    let text: Vec<_> = map.data.unwrap_or_default().into_values().collect();
    match Certificate::from_pem(&text.join("\n")) {
        Err(CertificateError::Missing) => Some(Ok(Vec::new())),
        found => Some(found),
    }
}
