//! Watches what custom signers are made from: Signers, their Secrets, and the cluster's own CAs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use kube::api::ObjectMeta;
use purser_certs_core::custom::{Policy, Spec, SpecError};
use purser_certs_core::{Authority, AuthorityError, Ca, Certificate, CertificateError};
use purser_controller::{Collection, Informer};
use purser_service::{Cluster, flags};
use purser_transport::files::{FileError, TextFile};
use tokio::sync::Notify;

use super::crd::{Signer, SignerSpec, SignerStatus};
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
    pub(crate) domains: Vec<String>,
    pub(super) signers: Informer<SignerEntry>,
    pub(super) secrets: Informer<SecretEntry>,
    pub(super) client_cas: Informer<Bundle>,
    pub(super) root_cas: Informer<Bundle>,
    /// The CAs by which csr-signer itself trusts the API server.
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
            signers: Informer::default(),
            secrets: Informer::default(),
            client_cas: Informer::default(),
            root_cas: Informer::default(),
            server_cas: cluster
                .server_cas
                .iter()
                .flat_map(|der| Certificate::from_der(der))
                .collect(),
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

/// A Secret that has gone bad keeps the CA of its earlier version.
fn secret_entry(secret: Secret, earlier: Option<&SecretEntry>) -> Option<SecretEntry> {
    let read = read_ca(&secret);
    let ObjectMeta { uid, resource_version, .. } = secret.metadata;
    let (last_good, roots, problem) = match read {
        Ok((ca, roots)) => (Some(ca), roots, None),
        Err(error) => {
            let kept = earlier
                .filter(|it| it.uid == uid)
                .map(|it| (it.last_good.clone(), it.roots.clone()));
            let (ca, roots) = kept.unwrap_or_default();
            (ca, roots, Some(error.to_string()))
        }
    };
    Some(SecretEntry { uid, resource_version, last_good, roots, problem })
}

/// The CA of a Secret, and the roots in its `ca.crt`.
fn read_ca(secret: &Secret) -> Result<(Ca, Vec<Certificate>), FileError> {
    let name = secret.metadata.name.as_deref().unwrap_or_default();
    let file = |key| TextFile::decode(format!("{key} of the Secret {name}"), secret.file(key));
    let bundle = file("ca.crt")?;
    // A damaged root is not skipped, since it may be what ties the CA to a protected one.
    let roots = match Certificate::from_pem(&bundle.text) {
        Err(CertificateError::Missing) => Vec::new(),
        found => found.map_err(|error| bundle.error(error))?,
    };
    let count = roots.len();
    if count > MAX_ROOTS {
        return Err(
            bundle.error(format!("it holds {count} certificates, and the limit is {MAX_ROOTS}"))
        );
    }
    let (certificates, key) = (file("tls.crt")?, file("tls.key")?);
    match Authority::from_pem(&certificates.text, &key.text) {
        Ok(authority) => Ok((Ca(Arc::new(authority)), roots)),
        Err(error @ AuthorityError::Key(_)) => Err(key.error(error)),
        Err(error) => Err(certificates.error(error)),
    }
}

fn signer_entry(signer: RawSigner, _: Option<&SignerEntry>) -> Option<SignerEntry> {
    let ready_reason = signer.ready_reason().map(str::to_owned);
    let RawSigner { metadata, spec, status } = signer;
    let text = |field: &str| spec[field].as_str().unwrap_or_default().to_owned();
    let (signer_name, secret_name) = (text("signerName"), text("caSecretName"));
    let spec = serde_json::from_value::<SignerSpec>(spec).map_err(|error| error.to_string());
    Some(SignerEntry {
        uid: metadata.uid.unwrap_or_default(),
        generation: metadata.generation,
        created: metadata.creation_timestamp.map(|time| time.0),
        signer_name,
        secret_name,
        rules: spec.and_then(|spec| rules(&spec).map_err(|error| error.to_string())),
        status: serde_json::from_value(status).unwrap_or_default(),
        ready_reason,
    })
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
        let entry = signer_entry(from_value(signer).unwrap(), None).unwrap();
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
                .map_err(|error| error.to_string().contains("ca.crt of the Secret"))
        };
        assert_eq!([0, 32, 33].map(|count| roots(&ca.repeat(count))), [Ok(0), Ok(32), Err(true)]);
        assert_eq!(roots(&format!("{ca}{}", &ca[..100])), Err(true));
    }
}
