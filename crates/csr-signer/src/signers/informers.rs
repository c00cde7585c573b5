//! Watches what custom signers are made from: Signers, their Secrets, and the cluster's own CAs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use purser_certs_core::custom::{Policy, Spec, SpecError};
use purser_certs_core::{Authority, AuthorityError, Certificate, CertificateError};
use purser_controller::{Cache, ObjectKey};
use purser_service::{Cluster, flags};
use tokio::sync::Notify;

use super::Ca;
use super::crd::{SignerSpec, SignerStatus};
use super::objects::{ConfigMap, RawSigner, Secret};

pub(super) const OPT_IN: &str = "purser.dev/signer-ca=true";
/// Where the API server publishes the CAs whose client certificates it accepts.
pub(super) const CLIENT_CAS: &str = "extension-apiserver-authentication";
/// Where pods find the CA of the API server's own certificate.
const ROOT_CAS: &str = "kube-root-ca.crt";
const SHORTEST_MAX_DURATION: Duration = Duration::from_mins(10);
/// Each is compared with every protected CA, at each refresh.
const MAX_ROOTS: usize = 32;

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
    pub(super) rules: Result<(Arc<Policy>, Duration), String>,
    /// Empty if it cannot be read, so that it is written afresh.
    pub(super) status: SignerStatus,
    pub(super) ready_reason: Option<String>,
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
            Api::<RawSigner>::all(client.clone()),
            ListParams::default(),
            |signer| Some(signer_entry(signer)),
            |_| changed.notify_one(),
        );
        let secrets = self.secrets.follow(
            Api::<Secret>::namespaced(client.clone(), namespace),
            ListParams::default().labels(OPT_IN),
            |secret| Some(self.secret_entry(&secret)),
            |_| changed.notify_one(),
        );
        tokio::select! {
            never = signers => never,
            never = secrets => never,
            never = self.watch_bundle(&self.client_cas, "kube-system", CLIENT_CAS, changed) => never,
            never = self.watch_bundle(&self.root_cas, namespace, ROOT_CAS, changed) => never,
        }
    }

    async fn watch_bundle(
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
        let mut entry = SecretEntry {
            uid: secret.uid(),
            resource_version: secret.resource_version(),
            last_good: None,
            roots: Vec::new(),
            problem: None,
        };
        match read_ca(secret) {
            Ok((ca, roots)) => (entry.last_good, entry.roots) = (Some(ca), roots),
            Err((key, error)) => {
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

/// The CA and its roots, or which key of the Secret is bad and why.
fn read_ca(secret: &Secret) -> Result<(Ca, Vec<Certificate>), (&'static str, String)> {
    // A damaged one is not skipped, since it may hold what ties the CA to a protected one.
    let roots = match Certificate::from_pem(secret.file("ca.crt")) {
        Err(CertificateError::Missing) => Vec::new(),
        found => found.map_err(|error| ("ca.crt", error.to_string()))?,
    };
    if roots.len() > MAX_ROOTS {
        let count = roots.len();
        return Err((
            "ca.crt",
            format!("it holds {count} certificates, and the limit is {MAX_ROOTS}"),
        ));
    }
    match Authority::from_pem(secret.file("tls.crt"), secret.file("tls.key")) {
        Ok(authority) => Ok((Ca(Arc::new(authority)), roots)),
        Err(error @ AuthorityError::Key(_)) => Err(("tls.key", error.to_string())),
        Err(error) => Err(("tls.crt", error.to_string())),
    }
}

fn signer_entry(signer: RawSigner) -> SignerEntry {
    let ready_reason = signer.ready_reason().map(str::to_owned);
    let RawSigner { metadata, spec, status } = signer;
    let text = |field: &str| spec[field].as_str().unwrap_or_default().to_owned();
    let (signer_name, secret_name) = (text("signerName"), text("caSecretName"));
    let spec = serde_json::from_value::<SignerSpec>(spec).map_err(|error| error.to_string());
    SignerEntry {
        uid: metadata.uid.unwrap_or_default(),
        generation: metadata.generation,
        created: metadata.creation_timestamp.map(|time| time.0),
        signer_name,
        secret_name,
        rules: spec.and_then(|spec| rules(&spec).map_err(|error| error.to_string())),
        status: serde_json::from_value(status).unwrap_or_default(),
        ready_reason,
    }
}

fn rules(spec: &SignerSpec) -> Result<(Arc<Policy>, Duration), SpecError> {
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

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_unreadable_status_costs_a_signer_neither_its_name_nor_its_rules() {
        let signer = json!({
            "metadata": {},
            "spec": {
                "signerName": "example.com/a",
                "caSecretName": "ca",
                "maxDuration": "1h",
                "usages": ["server auth"],
                "subject": {"commonNames": ["{any}"]},
            },
            "status": {
                "caNotAfter": "9999-12-31T23:59:59Z",
                "conditions": [{"type": "Ready", "reason": "Signing"}],
            },
        });
        let entry = signer_entry(from_value(signer).unwrap());
        assert_eq!(entry.signer_name, "example.com/a");
        assert_eq!(entry.rules.err(), None);
        assert_eq!(entry.ready_reason.as_deref(), Some("Signing"));
        assert_eq!(entry.status, SignerStatus::default());
    }

    #[test]
    fn a_signers_longest_lifetime_is_at_least_ten_minutes() {
        let accepts = |longest: &str| {
            let spec = json!({"signerName": "a", "caSecretName": "a", "maxDuration": longest, "usages": ["server auth"]});
            rules(&from_value(spec).unwrap()).is_ok()
        };
        assert_eq!(["10m", "9m59s"].map(accepts), [true, false]);
    }

    #[test]
    fn ca_crt_may_be_absent_or_hold_32_certificates_and_may_not_be_damaged() {
        let (mut params, key) =
            (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let ca = params.self_signed(&key).unwrap().pem();
        let roots = |roots: &str| {
            let files = [("tls.crt", &*ca), ("tls.key", &key.serialize_pem()), ("ca.crt", roots)];
            let saved =
                |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")).into_bytes();
            let data =
                files.map(|(name, text)| (name, json!(k8s_openapi::ByteString(saved(text)))));
            let secret = json!({"metadata": {}, "data": serde_json::Value::from_iter(data)});
            read_ca(&from_value(secret).unwrap())
                .map(|(_, roots)| roots.len())
                .map_err(|(file, _)| file)
        };
        assert_eq!(
            [0, 32, 33].map(|count| roots(&ca.repeat(count))),
            [Ok(0), Ok(32), Err("ca.crt")]
        );
        assert_eq!(roots(&format!("{ca}{}", &ca[..100])), Err("ca.crt"));
    }
}
