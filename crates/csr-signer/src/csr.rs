//! A CertificateSigningRequest: as the API server sends it, and the little of it that we keep.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use purser_certs_core::clean::History;
use purser_certs_core::{Certificate, Check, Checks, RequestSpec, Requester, quote};
use purser_proto::certs::v1::RequestState;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

/// Anyone may create large requests, so the contents of a larger one are read again when needed.
const MAX_CACHED_BYTES: usize = 16 << 10;

/// A request as the API server sends it. The generated type fails on times that the server accepts.
#[derive(Deserialize)]
pub(crate) struct Object {
    metadata: ObjectMeta,
    #[serde(default)]
    pub(crate) spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) request: ByteString,
    pub(crate) signer_name: String,
    pub(crate) expiration_seconds: Option<i32>,
    pub(crate) usages: Vec<String>,
    pub(crate) username: String,
    pub(crate) uid: String,
    pub(crate) groups: Vec<String>,
    pub(crate) extra: BTreeMap<String, Option<Vec<String>>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Status {
    conditions: Vec<Condition>,
    certificate: Option<ByteString>,
    /// Fields of later Kubernetes versions, which an update must send back.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    last_update_time: Option<String>,
    last_transition_time: Option<String>,
}

/// What is cached of every request.
#[derive(Debug)]
pub(crate) struct Csr {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) resource_version: String,
    pub(crate) signer_name: String,
    pub(crate) requester: String,
    pub(crate) state: RequestState,
    pub(crate) history: History,
    /// The request has been deleted, and waits for a finalizer.
    pub(crate) deleting: bool,
    /// Why the request was denied or failed.
    pub(crate) verdict: String,
    pub(crate) open: Option<Box<Open>>,
}

/// What is cached besides, until a request is issued, denied or failed.
#[derive(Debug)]
pub(crate) struct Open {
    /// Absent if they are large, or for a signer name that cannot be ours.
    pub(crate) contents: Option<Contents>,
    /// The node that made the request, if one did.
    pub(crate) node: Option<String>,
    /// A hash of the last refusal or stall that was reported, so that retries do not repeat it.
    pub(crate) reported: AtomicU64,
    /// What stopped the last try although the rules allowed it. Only the leader knows.
    pub(crate) stall: Mutex<Option<Check>>,
}

/// What it takes to judge a request and to write it back.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub(crate) metadata: Box<RawValue>,
    pub(crate) spec: Spec,
    pub(crate) status: Status,
}

impl PartialEq for Csr {
    fn eq(&self, other: &Self) -> bool {
        self.uid == other.uid && self.resource_version == other.resource_version
    }
}

impl Csr {
    /// Reads a request for the cache. `may_be_ours` judges its signer name.
    pub(crate) fn parse(json: &str, may_be_ours: impl Fn(&str) -> bool) -> Result<Self, String> {
        let object: Object = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let keeps_contents =
            json.len() <= MAX_CACHED_BYTES && may_be_ours(&object.spec.signer_name);
        Ok(Self::new(object, keeps_contents))
    }

    pub(crate) fn new(Object { metadata, spec, status }: Object, keeps_contents: bool) -> Self {
        let state = status.state();
        let is_open = matches!(state, RequestState::Pending | RequestState::Approved);
        let raw_metadata =
            (is_open && keeps_contents).then(|| to_raw_value(&metadata).ok()).flatten();
        Self {
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            signer_name: spec.signer_name.clone(),
            requester: spec.username.clone(),
            state,
            history: status.history(metadata.creation_timestamp.map(|time| time.0)),
            deleting: metadata.deletion_timestamp.is_some(),
            verdict: status.verdict(),
            open: is_open.then(|| {
                Box::new(Open {
                    node: spec.requester().node().map(String::from),
                    contents: raw_metadata.map(|metadata| Contents { metadata, spec, status }),
                    reported: AtomicU64::new(0),
                    stall: Mutex::new(None),
                })
            }),
        }
    }

    /// Whether a refusal or a stall has been reported for this version of the request.
    pub(crate) fn was_held_up(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.reported.load(Ordering::Relaxed) != 0)
    }

    pub(crate) fn last_stall(&self) -> Checks {
        self.open.iter().filter_map(|open| open.stall.lock().clone()).collect()
    }
}

impl Spec {
    pub(crate) fn for_planning(&self, state: RequestState) -> RequestSpec<'_> {
        RequestSpec {
            pem: &self.request.0,
            signer_name: &self.signer_name,
            usages: &self.usages,
            lifetime: self
                .expiration_seconds
                .map(|it| Duration::from_secs(it.max(0).unsigned_abs().into())),
            requester: self.requester(),
            is_approved: state != RequestState::Pending,
        }
    }

    pub(crate) fn requester(&self) -> Requester<'_> {
        Requester { username: &self.username, groups: &self.groups }
    }
}

impl Status {
    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    fn state(&self) -> RequestState {
        if self.condition("Denied").is_some() {
            RequestState::Denied
        } else if self.condition("Failed").is_some() {
            RequestState::Failed
        } else if self.certificate.is_some() {
            RequestState::Issued
        } else if self.condition("Approved").is_some() {
            RequestState::Approved
        } else {
            RequestState::Pending
        }
    }

    fn verdict(&self) -> String {
        match self.condition("Denied").or_else(|| self.condition("Failed")) {
            Some(condition) if condition.message.is_empty() => quote(&condition.reason),
            Some(condition) => quote(&condition.message),
            None => String::new(),
        }
    }

    fn history(&self, created: Option<Timestamp>) -> History {
        let updated = |kind| self.condition(kind)?.last_update_time.as_ref()?.parse().ok();
        let chain = self
            .certificate
            .as_ref()
            .and_then(|pem| Certificate::from_pem(&String::from_utf8_lossy(&pem.0)).ok());
        History {
            created,
            approved: updated("Approved"),
            denied: updated("Denied"),
            failed: updated("Failed"),
            has_conditions: !self.conditions.is_empty(),
            issued: self.certificate.is_some(),
            expires: chain.and_then(|chain| Some(chain.first()?.not_after)),
        }
    }

    /// The API server stamps the new condition's times.
    pub(crate) fn with_condition(&self, kind: &str, reason: &str, message: &str) -> Self {
        let mut status = self.clone();
        status.conditions.push(Condition {
            kind: kind.to_owned(),
            status: "True".to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            ..Condition::default()
        });
        status
    }

    pub(crate) fn with_certificate(&self, pem: &str) -> Self {
        Self { certificate: Some(ByteString(pem.into())), ..self.clone() }
    }
}
