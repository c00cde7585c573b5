//! The statuses of ClusterQuota and ClusterQuotaShare. Their comments become what `kubectl explain` shows.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::DynamicObject;
use purser_quota_core::cluster_quota::{Amounts, Enforcement, QueueStatus, ScopeSelector};
use purser_quota_core::metering::BudgetStatus;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QuotaStatus {
    /// The limits that admission goes by.
    #[schemars(with = "BTreeMap<String, String>")]
    pub hard: Amounts,
    /// What the objects in all of the namespaces use.
    #[schemars(with = "BTreeMap<String, String>")]
    pub used: Amounts,
    /// What is held for requests that were admitted and are not counted yet. Admission adds it to used.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub reserved: Amounts,
    /// How many namespaces are counted.
    #[schemars(with = "i64")]
    pub namespace_count: usize,
    /// Used and hard on one line.
    pub summary: String,
    /// The pods that wait in all of the namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "QueueStatus")]
    pub queue: Option<QueueStatus>,
    /// What is spent of the budget. quota-sync carries on from these figures after a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "BudgetStatus")]
    pub budget: Option<BudgetStatus>,
    /// Ready is True while this generation of the spec is being enforced. Effective is False while it
    /// selects no namespace, or limits a resource that the cluster does not have. Queueing is False while
    /// Queue acts as Deny.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ShareStatus {
    /// Deny, Warn or Queue.
    pub enforcement: Enforcement,
    /// The limits on all of the namespaces together.
    #[schemars(with = "BTreeMap<String, String>")]
    pub hard: Amounts,
    /// Only objects within all of these are counted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// Further scopes, with operators.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "ScopeSelector")]
    pub scope_selector: Option<ScopeSelector>,
    /// What all of the namespaces use.
    #[schemars(with = "BTreeMap<String, String>")]
    pub used: Amounts,
    /// What is held in all of the namespaces for requests that are not counted yet.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub reserved: Amounts,
    /// What this namespace uses.
    #[schemars(with = "BTreeMap<String, String>")]
    pub share: Amounts,
    /// What is held in this namespace for requests that are not counted yet.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub share_reserved: Amounts,
    /// Used and hard on one line.
    pub summary: String,
    /// The pods that wait in all of the namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "QueueStatus")]
    pub queue: Option<QueueStatus>,
    /// The pods that wait in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "QueueStatus")]
    pub share_queue: Option<QueueStatus>,
    /// What all of the namespaces have spent of the budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "BudgetStatus")]
    pub budget: Option<BudgetStatus>,
    /// The share on one line.
    pub share_summary: String,
    /// When these figures were true. They are written again every few minutes, even if nothing changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Time")]
    pub updated_at: Option<Time>,
}

impl ShareStatus {
    pub fn of(share: &DynamicObject) -> Self {
        Self::deserialize(&share.data["status"]).unwrap_or_default()
    }
}
