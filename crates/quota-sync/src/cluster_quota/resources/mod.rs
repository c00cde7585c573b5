//! The custom resources: ClusterQuota, and the ClusterQuotaShare that a tenant reads.

mod definitions;
mod status;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference};
use kube::api::{DynamicObject, GetParams};
use kube::core::Request;
use kube::{Client, Resource};
use purser_controller::{call, decode_object};
use purser_quota_core::cluster_quota::{Amounts, Enforcement, Limits, QuotaSpec, Selector, Spec};
use serde::Deserialize;

pub use self::definitions::cluster_quota_crds;
pub(super) use self::definitions::{QuotaResource, ShareResource};
pub(super) use self::status::{QuotaStatus, ShareStatus};

pub(super) const GROUP: &str = "purser.dev";
pub(super) const API_VERSION: &str = "purser.dev/v1alpha1";
pub(super) const QUOTA_KIND: &str = "ClusterQuota";
pub(super) const SHARE_KIND: &str = "ClusterQuotaShare";
/// On each ledger and share, with the name of its quota.
pub(super) const QUOTA_LABEL: &str = "purser.dev/cluster-quota";
pub(super) const FIELD_MANAGER: &str = "quota-sync";
/// The types of a ClusterQuota's conditions.
pub(super) const READY: &str = "Ready";
pub(super) const EFFECTIVE: &str = "Effective";
pub(super) const QUEUEING: &str = "Queueing";

/// Builds requests about ClusterQuotas.
pub(super) fn requests() -> Request {
    Request::new(QuotaResource::url_path(&(), None))
}

pub(super) async fn get(client: &Client, name: &str) -> kube::Result<ClusterQuota> {
    let request = requests().get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
    decode_object(&call(client, request).await?).map(ClusterQuota::of)
}

/// A ClusterQuota.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ClusterQuota {
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) generation: i64,
    /// 0 if it is not a number.
    pub(super) resource_version: u64,
    /// Fails only if the CRD that is installed checks less than ours.
    pub(super) spec: Result<Spec, String>,
    pub(super) status: QuotaStatus,
}

impl ClusterQuota {
    pub(super) fn of(DynamicObject { metadata, data, .. }: DynamicObject) -> Self {
        let spec = Spec::deserialize(&data["spec"]).map_err(|error| error.to_string());
        let unmeant = || "namespaceSelector is empty, and allNamespaces is not true".to_owned();
        Self {
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            generation: metadata.generation.unwrap_or_default(),
            resource_version: metadata.resource_version.and_then(|it| it.parse().ok()).unwrap_or(0),
            spec: spec
                .and_then(|spec| spec.selector().is_some().then_some(spec).ok_or_else(unmeant)),
            status: QuotaStatus::deserialize(&data["status"]).unwrap_or_default(),
        }
    }

    /// Tells apart every spec that a name has had.
    pub(super) fn revision(&self) -> (&str, i64) {
        (&self.uid, self.generation)
    }

    /// The namespaces that it selects, exempt or not. `None` for an invalid spec.
    pub(super) fn selector(&self) -> Option<&Selector> {
        self.spec.as_ref().ok()?.selector()
    }

    /// `None` for an invalid spec.
    pub(super) fn limits(&self) -> Option<&Limits> {
        self.spec.as_ref().ok().map(|spec| &spec.limits)
    }

    /// The status takes its limits from the ledger, and keeps them if that is lost.
    pub(super) fn was_counted(&self) -> bool {
        !self.status.hard.is_empty() || self.status.budget.is_some()
    }

    /// What the core needs of it. `None` for an invalid spec.
    pub(super) fn watched(&self, exempt: &[String]) -> Option<QuotaSpec> {
        Some(QuotaSpec {
            generation: self.generation,
            selector: self.selector()?.clone().except(exempt),
            limits: Arc::new(self.limits()?.clone()),
            was_counted: self.was_counted(),
            queues: self.queues(),
        })
    }

    pub(super) fn enforcement(&self) -> Enforcement {
        self.limits().map_or(Enforcement::Deny, |limits| limits.enforcement)
    }

    /// Whether it asks for Queue, and the leader has found nothing that makes it act as Deny.
    pub(super) fn queues(&self) -> bool {
        self.enforcement() == Enforcement::Queue
            && self.condition(QUEUEING).is_none_or(|it| it.status == "True")
    }

    /// What a quota of these limits does to pods now.
    pub(super) fn in_effect(&self, limits: &Limits) -> Enforcement {
        if self.queues() { limits.enforcement } else { limits.enforcement.without_queue() }
    }

    pub(super) fn condition(&self, type_: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// A condition, if it is about this generation of the spec.
    pub(super) fn current_condition(&self, type_: &str) -> Option<&Condition> {
        self.condition(type_).filter(|it| it.observed_generation == Some(self.generation))
    }

    pub(super) fn is_ready(&self) -> bool {
        self.current_condition(READY).is_some_and(|it| it.status == "True")
    }

    /// Makes an object go when the quota does.
    pub(super) fn as_owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: API_VERSION.into(),
            kind: QUOTA_KIND.into(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            ..OwnerReference::default()
        }
    }
}

/// Usage as kubectl shows a ResourceQuota's, with reservations: `pods: 3/10 (+1 reserved)`.
pub(super) fn summary(used: &Amounts, reserved: &Amounts, hard: &Amounts) -> String {
    let line = |(name, hard): (&String, _)| {
        let used = used.get(name).map_or("?".into(), ToString::to_string);
        format!("{name}: {used}/{hard}{}", reserved_note(reserved, name))
    };
    Vec::from_iter(hard.iter().map(line)).join(", ")
}

/// One namespace's usage and reservations, without the limits.
pub(super) fn share_summary(used: &Amounts, reserved: &Amounts) -> String {
    let line =
        |(name, used): (&String, _)| format!("{name}: {used}{}", reserved_note(reserved, name));
    Vec::from_iter(used.iter().map(line)).join(", ")
}

fn reserved_note(reserved: &Amounts, name: &str) -> String {
    reserved.get(name).map(|amount| format!(" (+{amount} reserved)")).unwrap_or_default()
}
