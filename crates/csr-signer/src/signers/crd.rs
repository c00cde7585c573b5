//! The `Signer` resource. Its comments become the descriptions that `kubectl explain` shows.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A signer of certificate requests, with its own CA and its own rules. Names may hold
/// {namespace} and {serviceAccount}, which are the requester's, and {any}, which is one DNS label.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[kube(
    group = "purser.dev",
    version = "v1alpha1",
    kind = "Signer",
    status = "SignerStatus",
    category = "purser",
    doc = "Signs CertificateSigningRequests and PodCertificateRequests for one signer name.",
    printcolumn = r#"{"name":"Signer name","type":"string","jsonPath":".spec.signerName"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"CA expires","type":"string","jsonPath":".status.caNotAfter"}"#,
    printcolumn = r#"{"name":"Rotation","type":"string","jsonPath":".status.rotation.phase"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SignerSpec {
    /// What requests put in spec.signerName, such as example.com/webhooks. Its domain must be one
    /// of csr-signer's --signer-domains. Of two Signers with one name, the older holds it.
    // Were it not immutable, an old Signer could be edited to take a newer one's name.
    #[x_kube(validation = Rule::new("self == oldSelf").message("signerName cannot be changed"))]
    #[schemars(length(max = 571))]
    pub(crate) signer_name: String,
    /// A Secret in purser's namespace that holds tls.crt and tls.key, and carries the label
    /// purser.dev/signer-ca=true. Give this or managedCA.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) ca_secret_name: String,
    /// One of csr-signer's --signer-keys, in place of the Secret's tls.key.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) ca_key_name: String,
    /// Has csr-signer make the CA, and rotate it.
    #[serde(rename = "managedCA")]
    pub(crate) managed_ca: Option<ManagedCa>,
    /// Answers PodCertificateRequests with spiffe://TRUST_DOMAIN/ns/NAMESPACE/sa/ACCOUNT, and each
    /// of names.dns that has no {any}.
    pub(crate) pod_certificates: Option<PodCertificates>,
    /// How the CAs reach those who must trust them.
    pub(crate) trust_bundle: Option<TrustBundle>,
    /// The longest lifetime of a certificate, such as 720h. At least 10m, or with podCertificates 1h.
    pub(crate) max_duration: String,
    /// The usages that a CertificateSigningRequest may ask for, with at least one purpose such as
    /// "server auth". A Signer that serves only pods needs none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) usages: Vec<String>,
    /// From ECDSA-P256, ECDSA-P384, ECDSA-P521, Ed25519, RSA-2048, RSA-3072 and RSA-4096. An RSA
    /// size is a minimum. By default all of these.
    #[serde(default)]
    pub(crate) key_types: Vec<String>,
    /// What the subject may hold. What is not listed is refused.
    #[serde(default)]
    pub(crate) subject: AllowedSubject,
    /// The alternative names allowed. What is not listed is refused.
    #[serde(default)]
    pub(crate) names: AllowedNames,
    /// Whose requests are approved without a person, if they keep to the rules. By default nobody's.
    #[serde(default)]
    pub(crate) auto_approve: AutoApprove,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct ManagedCa {
    /// How long each CA is valid; it is replaced halfway. By default 8760h, or the least that
    /// maxDuration allows if that is longer.
    pub(crate) lifetime: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodCertificates {
    /// The SPIFFE trust domain, such as example.com.
    pub(crate) trust_domain: String,
    /// The namespaces whose pods are served. An empty selector matches all.
    pub(crate) namespace_selector: LabelSelector,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TrustBundle {
    /// The namespaces whose ConfigMap purser-trust-bundle gets the CAs. By default those of
    /// podCertificates, or else none.
    pub(crate) namespace_selector: Option<LabelSelector>,
    /// How long a new CA is published before it signs. By default 1h.
    pub(crate) propagation_delay: Option<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AllowedSubject {
    /// Templates for CN.
    pub(crate) common_names: Vec<String>,
    /// Templates for O.
    pub(crate) organizations: Vec<String>,
    /// Templates for OU.
    pub(crate) organizational_units: Vec<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AllowedNames {
    /// Templates for DNS names, such as {serviceAccount}.{namespace}.svc.
    pub(crate) dns: Vec<String>,
    /// Templates for email addresses.
    pub(crate) emails: Vec<String>,
    /// Templates for URIs, such as spiffe://example.com/ns/{namespace}/sa/{serviceAccount}.
    pub(crate) uris: Vec<String>,
    /// Ranges of addresses, such as 10.0.0.0/24. Any requester may have any address in them.
    pub(crate) ip_ranges: Vec<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct AutoApprove {
    /// User names. A service account is system:serviceaccount:NAMESPACE:NAME.
    pub(crate) users: Vec<String>,
    /// Group names. All service accounts of a namespace are system:serviceaccounts:NAMESPACE.
    pub(crate) groups: Vec<String>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SignerStatus {
    /// Ready is True while requests are being signed, TrustPublished while every bundle is up to
    /// date, and PodCertificates while pods' requests are watched.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub(crate) conditions: Vec<Condition>,
    /// When the CA expires. No certificate outlives it.
    pub(crate) ca_not_after: Option<Time>,
    /// Where the Signer is in replacing its CA.
    pub(crate) rotation: Option<RotationStatus>,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RotationStatus {
    /// Steady, Publishing or Retiring.
    pub(crate) phase: String,
    /// When the next step is due.
    pub(crate) next_step_time: Option<Time>,
    /// The id of the CA that signs.
    #[serde(rename = "signingCA")]
    pub(crate) signing_ca: Option<String>,
    /// The id of the CA that is trusted and will sign next.
    #[serde(rename = "nextCA")]
    pub(crate) next_ca: Option<String>,
    /// The ids of the CAs that are trusted until their last certificates have expired.
    #[serde(rename = "retiredCAs")]
    pub(crate) retired_cas: Vec<String>,
}
