//! PodCertificateRequests, in whichever version the server offers, and the little of them that we keep.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use parking_lot::Mutex;
use purser_certs_core::{Check, Issued, PodSpec, Problem, PublicKey, Request, quote};
use purser_controller::{
    Change, Collection, Discovery, Informer, ObjectKey, ServedKind, SyncState,
};
use purser_proto::certs::v1::RequestState;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub(crate) const KIND: &str = "PodCertificateRequest";
const GROUP: &str = "certificates.k8s.io";
const PLURAL: &str = "podcertificaterequests";
/// What the API server puts in when a pod asks for nothing.
const DEFAULT_SECONDS: u32 = 86_400;

pub(crate) struct PodRequests {
    discovery: Arc<Discovery>,
    pub(crate) cache: Informer<PodRequest>,
}

#[derive(Debug)]
pub(crate) struct PodRequest {
    pub(crate) uid: String,
    resource_version: String,
    pub(crate) created: Option<Timestamp>,
    pub(crate) signer_name: String,
    pub(crate) pod: String,
    pub(crate) pod_uid: String,
    service_account: String,
    pub(crate) public_key: Option<PublicKey>,
    seconds: u32,
    annotation: Option<String>,
    pub(crate) state: RequestState,
    pub(crate) expires: Option<Timestamp>,
    /// Why the request was denied or failed.
    pub(crate) verdict: String,
    /// A hash of the last refusal or stall that was reported, so that retries do not repeat it.
    pub(crate) reported: AtomicU64,
    /// What stopped the last try although the rules allowed it. Only the leader knows.
    pub(crate) stall: Mutex<Option<Box<Check>>>,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    resource_version: String,
    creation_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    signer_name: String,
    pod_name: String,
    #[serde(rename = "podUID")]
    pod_uid: String,
    service_account_name: String,
    max_expiration_seconds: Option<u32>,
    /// Up to Kubernetes 1.36.
    pkix_public_key: Option<ByteString>,
    /// From Kubernetes 1.36.
    #[serde(rename = "stubPKCS10Request")]
    stub_request: Option<ByteString>,
    unverified_user_annotations: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Option<Vec<Condition>>,
    not_after: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    reason: String,
    message: String,
}

impl PartialEq for PodRequest {
    fn eq(&self, other: &Self) -> bool {
        self.uid == other.uid && self.resource_version == other.resource_version
    }
}

impl PodRequests {
    pub(crate) fn new(discovery: Arc<Discovery>) -> Self {
        Self { discovery, cache: Informer::default() }
    }

    pub(crate) async fn watch(&self, changed: impl FnMut(Change<PodRequest>)) -> Infallible {
        let all = Collection::discovered(&self.discovery, (GROUP, PLURAL), None, is_the_kind);
        self.cache.run(all.json(), |object, _| Some(PodRequest::new(object)), changed).await
    }

    /// The version that the server prefers now, which an upgrade changes.
    pub(crate) async fn kind(&self) -> kube::Result<Option<ServedKind>> {
        let groups = self.discovery.covering(GROUP).await?;
        Ok(groups.kinds(GROUP).iter().find(|kind| is_the_kind(kind)).cloned())
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        let (reason, message, remedy) = match self.cache.state() {
            SyncState::Synced => return Ok(()),
            SyncState::Loading => ("Listing", format!("{KIND}s are being listed"), "wait a moment"),
            SyncState::Stale(error) => ("CannotWatch", error.message, "check csr-signer's roles"),
            SyncState::NotInstalled => (
                "NotServed",
                format!("the API server serves no {KIND}s"),
                "use Kubernetes 1.37, or from 1.34 turn on their feature gate and their API version",
            ),
        };
        Err(Problem { reason, message, remedy })
    }
}

fn is_the_kind(kind: &ServedKind) -> bool {
    kind.plural == PLURAL && ["v1", "v1beta1", "v1alpha1"].contains(&kind.version.as_str())
}

impl PodRequest {
    fn new(Object { metadata, spec, status }: Object) -> Self {
        // Only the key is taken from a stub, whatever else it asks for.
        let public_key = match spec.stub_request.filter(|stub| !stub.0.is_empty()) {
            Some(stub) => Request::from_der(stub.0).ok().map(|request| request.public_key),
            None => spec.pkix_public_key.and_then(|info| PublicKey::from_der(&info.0)),
        };
        let settled = status.conditions.iter().flatten().find_map(|it| {
            let words = if it.message.is_empty() { &it.reason } else { &it.message };
            match it.r#type.as_str() {
                "Issued" => Some((RequestState::Issued, String::new())),
                "Denied" => Some((RequestState::Denied, quote(words))),
                "Failed" => Some((RequestState::Failed, quote(words))),
                _ => None,
            }
        });
        let (state, verdict) = settled.unwrap_or((RequestState::Pending, String::new()));
        Self {
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            created: metadata.creation_timestamp.map(|time| time.0),
            signer_name: spec.signer_name,
            pod: spec.pod_name,
            pod_uid: spec.pod_uid,
            service_account: spec.service_account_name,
            public_key,
            seconds: spec.max_expiration_seconds.unwrap_or(DEFAULT_SECONDS),
            annotation: spec.unverified_user_annotations.and_then(|all| all.into_keys().next()),
            state,
            expires: status.not_after.and_then(|time| time.parse().ok()),
            verdict,
            reported: AtomicU64::new(0),
            stall: Mutex::new(None),
        }
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.state == RequestState::Pending
    }

    pub(crate) fn requester(&self, namespace: &str) -> String {
        format!("system:serviceaccount:{namespace}:{}", self.service_account)
    }

    pub(crate) fn for_planning<'a>(&'a self, namespace: &'a str) -> PodSpec<'a> {
        PodSpec {
            signer_name: &self.signer_name,
            namespace,
            service_account: &self.service_account,
            public_key: self.public_key.as_ref(),
            lifetime: Duration::from_secs(self.seconds.into()),
            annotation: self.annotation.as_deref(),
        }
    }

    /// The body of an update of the status. The API server keeps the stored spec and metadata.
    pub(crate) fn update(&self, key: &ObjectKey, version: &str, status: &Value) -> Value {
        json!({
            "apiVersion": format!("{GROUP}/{version}"),
            "kind": KIND,
            "metadata": {"name": key.name, "uid": self.uid, "resourceVersion": self.resource_version},
            "spec": {"signerName": self.signer_name},
            "status": status,
        })
    }
}

pub(crate) fn issued_status(issued: &Issued, now: Timestamp) -> Value {
    json!({
        "conditions": [condition("Issued", "Issued", "Issued by csr-signer.", now)],
        "certificateChain": issued.pem,
        "notBefore": Time(issued.not_before),
        "beginRefreshAt": Time(issued.refresh_at()),
        "notAfter": Time(issued.not_after),
    })
}

pub(crate) fn denied_status(reason: &str, message: &str, now: Timestamp) -> Value {
    json!({"conditions": [condition("Denied", reason, message, now)]})
}

fn condition(kind: &str, reason: &str, message: &str, now: Timestamp) -> Value {
    json!({"type": kind, "status": "True", "reason": reason, "message": message, "lastTransitionTime": Time(now)})
}
