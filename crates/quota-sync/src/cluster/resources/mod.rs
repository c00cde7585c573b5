//! The custom resources: ClusterQuota, and the ClusterQuotaShare that a tenant reads.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use purser_controller::api_in;
use purser_quota_core::cluster::{Amounts, Enforcement, Selector, Spec};
use serde::{Deserialize, Serialize};

pub(super) const GROUP: &str = "purser.dev";
pub(super) const API_VERSION: &str = "purser.dev/v1alpha1";
pub(super) const QUOTA_KIND: &str = "ClusterQuota";
pub(super) const SHARE_KIND: &str = "ClusterQuotaShare";
/// On each ledger and share, with the name of its quota.
pub(super) const QUOTA_LABEL: &str = "purser.dev/cluster-quota";
pub(super) const FIELD_MANAGER: &str = "quota-sync";

/// The definitions of ClusterQuota and ClusterQuotaShare.
pub fn cluster_quota_crds() -> Vec<CustomResourceDefinition> {
    let parse = |yaml| serde_saphyr::from_str(yaml).expect("a built-in definition is valid");
    [include_str!("clusterquota.yaml"), include_str!("clusterquotashare.yaml")].map(parse).into()
}

pub(super) fn quotas(client: &Client) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &resource(QUOTA_KIND, "clusterquotas"))
}

/// The shares of one namespace, or of all.
pub(super) fn shares(client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
    api_in(client, &resource(SHARE_KIND, "clusterquotashares"), namespace)
}

fn resource(kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, "v1alpha1", kind), plural)
}

/// A ClusterQuota.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Quota {
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) generation: i64,
    /// Fails only if the CRD that is installed checks less than ours.
    pub(super) spec: Result<Spec, String>,
    pub(super) status: QuotaStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct QuotaStatus {
    pub(super) hard: Amounts,
    pub(super) used: Amounts,
    pub(super) namespace_count: usize,
    pub(super) summary: String,
    pub(super) conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ShareStatus {
    pub(super) enforcement: Enforcement,
    pub(super) hard: Amounts,
    pub(super) used: Amounts,
    pub(super) share: Amounts,
    pub(super) summary: String,
    pub(super) share_summary: String,
}

impl ShareStatus {
    pub(super) fn of(share: &DynamicObject) -> Self {
        Self::deserialize(&share.data["status"]).unwrap_or_default()
    }
}

impl Quota {
    pub(super) fn of(DynamicObject { metadata, data, .. }: DynamicObject) -> Self {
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
