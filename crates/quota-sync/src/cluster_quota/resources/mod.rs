//! The custom resources: ClusterQuota, and the ClusterQuotaShare that a tenant reads.

mod definitions;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use purser_controller::{Tolerant, api_in};
use purser_quota_core::cluster_quota::{Amounts, Enforcement, Selector, Spec};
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
    /// How many namespaces are counted.
    #[schemars(with = "i64")]
    pub(super) namespace_count: usize,
    /// Used and hard on one line.
    pub(super) summary: String,
    /// Ready is True while this generation of the spec is being enforced.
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
    /// What this namespace uses.
    #[schemars(with = "BTreeMap<String, String>")]
    pub(super) share: Amounts,
    /// Used and hard on one line.
    pub(super) summary: String,
    /// The share on one line.
    pub(super) share_summary: String,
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
            spec: spec
                .and_then(|spec| spec.selector().is_some().then_some(spec).ok_or_else(unmeant)),
            status: QuotaStatus::deserialize(&data["status"]).unwrap_or_default(),
        }
    }

    /// Tells apart every spec that a name has had.
    pub(super) fn revision(&self) -> (&str, i64) {
        (&self.uid, self.generation)
    }

    /// The namespaces that it covers.
    pub(super) fn selector(&self, exempt: &[String]) -> Option<Selector> {
        Some(self.spec.as_ref().ok()?.selector()?.clone().except(exempt))
    }

    pub(super) fn enforcement(&self) -> Enforcement {
        self.spec.as_ref().map_or(Enforcement::Deny, |spec| spec.terms.enforcement)
    }

    pub(super) fn ready_condition(&self) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.type_ == "Ready")
    }

    pub(super) fn is_ready(&self) -> bool {
        let current = |it: &Condition| it.observed_generation == Some(self.generation);
        self.ready_condition().is_some_and(|it| it.status == "True" && current(it))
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

/// As kubectl shows a ResourceQuota: `pods: 3/10, requests.cpu: 1500m/8`.
pub(super) fn summary(used: &Amounts, hard: &Amounts) -> String {
    let line = |(name, hard)| match used.get(name) {
        Some(used) => format!("{name}: {used}/{hard}"),
        None => format!("{name}: ?/{hard}"),
    };
    hard.iter().map(line).collect::<Vec<_>>().join(", ")
}
