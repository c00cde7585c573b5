//! The custom resources: ClusterQuota, and the ClusterQuotaShare that a tenant reads.

mod definitions;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference, Time};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use purser_controller::{Tolerant, api_in};
use purser_quota_core::cluster_quota::{Amounts, Enforcement, Limits, QuotaSpec, Selector, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::definitions::cluster_quota_crds;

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

pub(super) fn quotas(client: &Client) -> Api<Tolerant<DynamicObject>> {
    Api::all_with(client.clone(), &quota_resource())
}

/// The shares of one namespace, or of all.
pub(super) fn shares(client: &Client, namespace: Option<&str>) -> Api<Tolerant<DynamicObject>> {
    api_in(client, &share_resource(), namespace)
}

fn quota_resource() -> ApiResource {
    resource(QUOTA_KIND, "clusterquotas")
}

fn share_resource() -> ApiResource {
    resource(SHARE_KIND, "clusterquotashares")
}

fn resource(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, "v1alpha1", kind), plural)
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

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct QuotaStatus {
    /// The limits that admission goes by.
    #[schemars(with = "BTreeMap<String, String>")]
    pub(super) hard: Amounts,
    /// What the objects in all of the namespaces use.
    #[schemars(with = "BTreeMap<String, String>")]
    pub(super) used: Amounts,
    /// What is held for requests that were admitted and are not counted yet. Admission adds it to used.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub(super) reserved: Amounts,
    /// How many namespaces are counted.
    #[schemars(with = "i64")]
    pub(super) namespace_count: usize,
    /// Used and hard on one line.
    pub(super) summary: String,
    /// Ready is True while this generation of the spec is being enforced. Effective is False while it
    /// selects no namespace, or limits a resource that the cluster does not have.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub(super) conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ShareStatus {
    /// Deny or Warn.
    pub(super) enforcement: Enforcement,
    /// The limits on all of the namespaces together.
    #[schemars(with = "BTreeMap<String, String>")]
    pub(super) hard: Amounts,
    /// What all of the namespaces use.
    #[schemars(with = "BTreeMap<String, String>")]
    pub(super) used: Amounts,
    /// What is held in all of the namespaces for requests that are not counted yet.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub(super) reserved: Amounts,
    /// What this namespace uses.
    #[schemars(with = "BTreeMap<String, String>")]
    pub(super) share: Amounts,
    /// What is held in this namespace for requests that are not counted yet.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub(super) share_reserved: Amounts,
    /// Used and hard on one line.
    pub(super) summary: String,
    /// The share on one line.
    pub(super) share_summary: String,
    /// When these figures were written. The totals are refreshed less often than the share.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Time")]
    pub(super) updated_at: Option<Time>,
}

impl ShareStatus {
    pub(super) fn of(share: &DynamicObject) -> Self {
        Self::deserialize(&share.data["status"]).unwrap_or_default()
    }
}

impl ClusterQuota {
    pub(super) fn of(
        Tolerant(DynamicObject { metadata, data, .. }): Tolerant<DynamicObject>,
    ) -> Self {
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
        !self.status.hard.is_empty()
    }

    /// What the core needs of it. `None` for an invalid spec.
    pub(super) fn watched(&self, exempt: &[String]) -> Option<QuotaSpec> {
        Some(QuotaSpec {
            generation: self.generation,
            selector: self.selector()?.clone().except(exempt),
            limits: Arc::new(self.limits()?.clone()),
            was_counted: self.was_counted(),
        })
    }

    pub(super) fn enforcement(&self) -> Enforcement {
        self.limits().map_or(Enforcement::Deny, |limits| limits.enforcement)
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

/// As kubectl shows a ResourceQuota, with reservations: `pods: 3/10 (+1 reserved), cpu: 1500m/8`.
pub(super) fn summary(used: &Amounts, reserved: &Amounts, hard: &Amounts) -> String {
    let line = |(name, hard): (&String, _)| {
        let used = used.get(name).map_or("?".into(), ToString::to_string);
        format!("{name}: {used}/{hard}{}", reserved_note(reserved, name))
    };
    Vec::from_iter(hard.iter().map(line)).join(", ")
}

/// The same for one namespace, without the limits.
pub(super) fn share_summary(used: &Amounts, reserved: &Amounts) -> String {
    let line =
        |(name, used): (&String, _)| format!("{name}: {used}{}", reserved_note(reserved, name));
    Vec::from_iter(used.iter().map(line)).join(", ")
}

fn reserved_note(reserved: &Amounts, name: &str) -> String {
    reserved.get(name).map(|amount| format!(" (+{amount} reserved)")).unwrap_or_default()
}
