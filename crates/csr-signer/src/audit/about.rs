//! What the two kinds of request have in common.

use std::borrow::Cow;
use std::sync::atomic::AtomicU64;

use k8s_openapi::api::core::v1::ObjectReference;
use purser_controller::ObjectKey;
use purser_proto::certs::v1::RequestState;

use crate::csr::Csr;
use crate::pod_request::{self, PodRequest};

/// The request that a decision is about, of either kind.
pub(crate) struct About<'a> {
    /// Only a pod's request has one.
    pub(super) namespace: Option<&'a str>,
    pub(super) name: &'a str,
    pub(super) uid: &'a str,
    /// The pod's name and uid.
    pub(super) pod: Option<(&'a str, &'a str)>,
    pub(super) signer_name: &'a str,
    pub(super) requester: Cow<'a, str>,
    pub(super) awaits_approval: bool,
    pub(super) reported: Option<&'a AtomicU64>,
}

impl<'a> About<'a> {
    pub(crate) fn csr(csr: &'a Csr) -> Self {
        Self {
            namespace: None,
            name: &csr.name,
            uid: &csr.uid,
            pod: None,
            signer_name: &csr.signer_name,
            requester: csr.requester.as_str().into(),
            awaits_approval: csr.state == RequestState::Pending,
            reported: csr.open.as_ref().map(|open| &open.reported),
        }
    }

    pub(crate) fn pod_request(key: &'a ObjectKey, request: &'a PodRequest) -> Self {
        Self {
            namespace: Some(&key.namespace),
            name: &key.name,
            uid: &request.uid,
            pod: Some((&request.pod, &request.pod_uid)),
            signer_name: &request.signer_name,
            requester: request.requester(&key.namespace).into(),
            awaits_approval: false,
            reported: Some(&request.reported),
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        if self.pod.is_some() { pod_request::KIND } else { "CertificateSigningRequest" }
    }

    pub(super) fn full_name(&self) -> String {
        self.namespace.map_or_else(|| self.name.into(), |it| format!("{it}/{}", self.name))
    }

    /// The request, and its pod, where the pod's author will look.
    pub(super) fn references(&self) -> impl Iterator<Item = ObjectReference> {
        // Events need no exact version, and `kubectl describe` matches none.
        let request = ("certificates.k8s.io/v1", self.kind(), (self.name, self.uid));
        let all = [Some(request), self.pod.map(|pod| ("v1", "Pod", pod))].into_iter().flatten();
        all.map(|(version, kind, (name, uid))| ObjectReference {
            api_version: Some(version.into()),
            kind: Some(kind.into()),
            namespace: self.namespace.map(String::from),
            name: Some(name.into()),
            uid: Some(uid.into()),
            ..ObjectReference::default()
        })
    }
}
