//! Watches what custom signers are made from: Signers, their Secrets, and the cluster's own CAs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use kube::{Api, Resource, ResourceExt};
use purser_certs_core::custom::{Policy, Spec, SpecError};
use purser_certs_core::{Authority, AuthorityError, Certificate, CertificateError};
use purser_controller::{Cache, ObjectKey};
use purser_service::{Cluster, flags};
use tokio::sync::Notify;

use super::Ca;
use super::crd::{Signer, SignerSpec, SignerStatus};

pub(super) const OPT_IN: &str = "purser.dev/signer-ca=true";
/// Where the API server publishes the CAs whose client certificates it accepts.
pub(super) const CLIENT_CAS: &str = "extension-apiserver-authentication";
/// Where pods find the CA of the API server's own certificate.
const ROOT_CAS: &str = "kube-root-ca.crt";
const SHORTEST_MAX_DURATION: Duration = Duration::from_mins(10);

pub(crate) struct CustomSigners {
    pub(super) cluster: Cluster,
    pub(super) domains: Vec<String>,
    pub(super) signers: Cache<SignerEntry>,
    pub(super) secrets: Cache<SecretEntry>,
    pub(super) client_cas: Cache<Bundle>,
    pub(super) root_cas: Cache<Bundle>,
    /// Those by which we ourselves know the API server.
    pub(super) server_cas: Vec<Certificate>,
}

pub(super) type Bundle = Result<Vec<Certificate>, CertificateError>;

#[derive(Debug, PartialEq)]
pub(super) struct SignerEntry {
    pub(super) uid: String,
    pub(super) generation: Option<i64>,
    pub(super) created: Option<Timestamp>,
    pub(super) signer_name: String,
    pub(super) secret_name: String,
    pub(super) terms: Result<(Arc<Policy>, Duration), String>,
    pub(super) status: SignerStatus,
}

#[derive(Debug)]
pub(super) struct SecretEntry {
    uid: Option<String>,
    resource_version: Option<String>,
    pub(super) last_good: Option<Ca>,
    /// `ca.crt`, where cert-manager puts the root.
    pub(super) roots: Vec<Certificate>,
    pub(super) problem: Option<String>,
}

impl PartialEq for SecretEntry {
    fn eq(&self, other: &Self) -> bool {
        self.resource_version == other.resource_version
    }
}

impl CustomSigners {
    pub(crate) fn new(cluster: &Cluster, domains: &[String]) -> Self {
        Self {
            cluster: cluster.clone(),
            domains: domains.to_vec(),
            signers: Cache::default(),
            secrets: Cache::default(),
            client_cas: Cache::default(),
            root_cas: Cache::default(),
            server_cas: cluster
                .server_cas
                .iter()
                .flat_map(|der| Certificate::from_der(der))
                .collect(),
        }
    }

    /// Keeps the caches up to date, and wakes `changed` when they change.
    pub(crate) async fn follow(&self, changed: &Notify) -> Infallible {
        let Cluster { client, namespace, .. } = &self.cluster;
        let signers = self.signers.follow(
            Api::<DeserializeGuard<Signer>>::all(client.clone()),
            ListParams::default(),
            |signer| Some(signer_entry(signer)),
            |_| changed.notify_one(),
        );
        let secrets = self.secrets.follow(
            Api::<DeserializeGuard<Secret>>::namespaced(client.clone(), namespace),
            ListParams::default().labels(OPT_IN),
            |secret| Some(self.secret_entry(&secret.0.ok()?)),
            |_| changed.notify_one(),
        );
        tokio::select! {
            never = signers => never,
            never = secrets => never,
            never = self.follow_bundle(&self.client_cas, "kube-system", CLIENT_CAS, changed) => never,
            never = self.follow_bundle(&self.root_cas, namespace, ROOT_CAS, changed) => never,
        }
    }

    async fn follow_bundle(
        &self,
        cache: &Cache<Bundle>,
        namespace: &str,
        name: &str,
        changed: &Notify,
    ) -> Infallible {
        let api = Api::<ConfigMap>::namespaced(self.cluster.client.clone(), namespace);
        let by_name = ListParams::default().fields(&format!("metadata.name={name}"));
        let certificates = |map: ConfigMap| {
            let text: Vec<_> = map.data.unwrap_or_default().into_values().collect();
            match Certificate::from_pem(text.join("\n").as_bytes()) {
                Err(CertificateError::Missing) => Some(Ok(Vec::new())),
                found => Some(found),
            }
        };
        cache.follow(api, by_name, certificates, |_| changed.notify_one()).await
    }

    fn secret_entry(&self, secret: &Secret) -> SecretEntry {
        let file = |key| {
            secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[][..], |bytes| &bytes.0)
        };
        let mut entry = SecretEntry {
            uid: secret.uid(),
            resource_version: secret.resource_version(),
            last_good: None,
            roots: Certificate::from_pem(file("ca.crt")).unwrap_or_default(),
            problem: None,
        };
        match Authority::from_pem(file("tls.crt"), file("tls.key")) {
            Ok(authority) => entry.last_good = Some(Ca(Arc::new(authority))),
            Err(error) => {
                let key =
                    if matches!(error, AuthorityError::Key(_)) { "tls.key" } else { "tls.crt" };
                entry.problem = Some(format!("{key} of the Secret {}: {error}", secret.name_any()));
                if let Some(old) =
                    self.secrets.get(&ObjectKey::of(secret)).filter(|old| old.uid == entry.uid)
                {
                    (entry.last_good, entry.roots) = (old.last_good.clone(), old.roots.clone());
                }
            }
        }
        entry
    }
}

fn signer_entry(signer: DeserializeGuard<Signer>) -> SignerEntry {
    let metadata = signer.meta().clone();
    let (terms, spec, status) = match signer.0 {
        Ok(Signer { spec, status, .. }) => {
            (terms(&spec).map_err(|error| error.to_string()), spec, status)
        }
        Err(invalid) => (Err(invalid.error), SignerSpec::default(), None),
    };
    SignerEntry {
        uid: metadata.uid.unwrap_or_default(),
        generation: metadata.generation,
        created: metadata.creation_timestamp.map(|time| time.0),
        signer_name: spec.signer_name,
        secret_name: spec.ca_secret_name,
        terms,
        status: status.unwrap_or_default(),
    }
}

fn terms(spec: &SignerSpec) -> Result<(Arc<Policy>, Duration), SpecError> {
    let longest = match flags::duration(&spec.max_duration) {
        Ok(longest) if longest >= SHORTEST_MAX_DURATION => longest,
        Ok(_) => return Err(SpecError::new("maxDuration", "must be at least 10m")),
        Err(problem) => return Err(SpecError::new("maxDuration", problem)),
    };
    let policy = Policy::new(&Spec {
        usages: &spec.usages,
        key_types: &spec.key_types,
        common_names: &spec.subject.common_names,
        organizations: &spec.subject.organizations,
        organizational_units: &spec.subject.organizational_units,
        dns_names: &spec.names.dns,
        emails: &spec.names.emails,
        uris: &spec.names.uris,
        ip_ranges: &spec.names.ip_ranges,
        approved_users: &spec.auto_approve.users,
        approved_groups: &spec.auto_approve.groups,
    })?;
    Ok((Arc::new(policy), longest))
}
