//! What a ResourceClaim uses: devices of each class.
//!
//! `All` counts as 32, and alternatives count as the largest in each class. The claim that the
//! scheduler makes for a pod's extended resource is free, since the pod is charged. A ClusterQuota
//! accepts such a claim as free only from a user who may bind pods.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Evaluator;
use crate::model::Meta;
use crate::object::hash_uid;
use crate::scope::ScopeAttributes;
use crate::usage::{Key, Usage};
use crate::{DecodeError, Object, Quantity, Rules};

pub(super) const CLASS_DEVICES: &str = ".deviceclass.resource.k8s.io/devices";
/// The most that one claim can be allocated, and so the price of asking for `All`.
const ALL_DEVICES: i64 = 32;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claim {
    metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    devices: Devices,
}

#[derive(Default, Deserialize)]
struct Devices {
    requests: Option<Vec<Request>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    exactly: Option<Ask>,
    first_available: Vec<Ask>,
    /// Where `v1beta1` keeps what later moved to `exactly`.
    #[serde(flatten)]
    inline: Ask,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ask {
    device_class_name: String,
    allocation_mode: String,
    count: Option<i64>,
}

impl Ask {
    fn devices(&self) -> i64 {
        match self.allocation_mode.as_str() {
            "All" => ALL_DEVICES,
            "" | "ExactCount" => self.count.unwrap_or(1),
            _ => 0,
        }
    }
}

impl Request {
    /// Any alternative may be the one chosen, so each class pays for its largest.
    fn largest_by_class(&self) -> BTreeMap<&str, i64> {
        let mut largest = BTreeMap::new();
        let asks = self.exactly.iter().chain(&self.first_available).chain([&self.inline]);
        for ask in asks.filter(|ask| !ask.device_class_name.is_empty()) {
            let devices = largest.entry(ask.device_class_name.as_str()).or_default();
            *devices = ask.devices().max(*devices);
        }
        largest
    }
}

/// A claim that says that the scheduler made it for a pod's extended resources. Any tenant can
/// write that. The order puts the claims of a pod together, oldest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ClaimForPod {
    pub(crate) pod: String,
    pub(crate) pod_uid: u64,
    pub(crate) created: i64,
    pub(crate) claim: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WithOrigin {
    metadata: Origin,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Origin {
    annotations: Annotations,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "resource.kubernetes.io/extended-resource-claim")]
    is_for_pod: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owner {
    api_version: String,
    uid: String,
    controller: Option<bool>,
}

impl ClaimForPod {
    fn of(json: &str, claim: &Object) -> Result<Option<Self>, DecodeError> {
        let WithOrigin { metadata } = serde_json::from_str(json)?;
        let owner = metadata.owner_references.iter().find(|it| it.controller == Some(true));
        let owner =
            owner.filter(|it| it.api_version == "v1" && metadata.annotations.is_for_pod == "true");
        let pod = claim.object_usage.owner.as_ref().and_then(|it| it.strip_prefix("Pod/"));
        Ok(owner.zip(pod).map(|(owner, pod)| Self {
            pod: pod.into(),
            pod_uid: hash_uid(&owner.uid),
            created: claim.created,
            claim: claim.name.clone(),
        }))
    }
}

pub(super) struct DeviceClaims;

impl Evaluator for DeviceClaims {
    fn kind(&self) -> &'static str {
        "resourceclaims.resource.k8s.io"
    }

    fn match_name(&self, name: &str) -> Option<Key> {
        name.ends_with(CLASS_DEVICES).then(|| name.to_owned().into())
    }

    fn evaluate(&self, json: &str, _: Rules) -> Result<Object, DecodeError> {
        let Claim { metadata, spec } = serde_json::from_str(json)?;
        let mut usage = Usage::default();
        usage.add("count/resourceclaims.resource.k8s.io", Quantity::ONE);
        for request in spec.devices.requests.iter().flatten() {
            for (class, devices) in request.largest_by_class() {
                usage.add(format!("{class}{CLASS_DEVICES}"), Quantity::whole(devices));
            }
        }
        let mut claim = Object::new(metadata, usage, ScopeAttributes::default());
        claim.object_usage.for_pod = ClaimForPod::of(json, &claim)?.map(Box::new);
        Ok(claim)
    }
}
