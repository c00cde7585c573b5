use serde::Deserialize;

use super::meta::{Time, any_time, free_text};
use super::{Meta, Requirements, ResourceList};

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default)]
pub(crate) struct Pod {
    #[prost(message, required, tag = "1")]
    pub(crate) metadata: Meta,
    #[prost(message, required, tag = "2")]
    pub(crate) spec: PodSpec,
    #[prost(message, required, tag = "3")]
    pub(crate) status: PodStatus,
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodSpec {
    #[prost(message, repeated, tag = "2")]
    pub(crate) containers: Vec<Container>,
    #[prost(int64, optional, tag = "5")]
    pub(crate) active_deadline_seconds: Option<i64>,
    #[prost(string, optional, tag = "10")]
    node_name: Option<String>,
    #[prost(message, required, tag = "18")]
    pub(crate) affinity: Affinity,
    #[prost(message, repeated, tag = "20")]
    pub(crate) init_containers: Vec<Container>,
    #[prost(string, tag = "24")]
    pub(crate) priority_class_name: String,
    #[prost(int32, optional, tag = "25")]
    pub(crate) priority: Option<i32>,
    #[prost(string, tag = "29")]
    pub(crate) runtime_class_name: String,
    #[prost(btree_map = "string, message", tag = "32")]
    pub(crate) overhead: ResourceList,
    #[prost(message, repeated, tag = "38")]
    pub(crate) scheduling_gates: Vec<SchedulingGate>,
    #[prost(message, required, tag = "40")]
    pub(crate) resources: Requirements,
}

impl PodSpec {
    pub(crate) fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers)
    }

    pub(crate) fn has_node(&self) -> bool {
        self.node_name.as_ref().is_some_and(|it| !it.is_empty())
    }

    /// Where purser's gate is among the pod's scheduling gates.
    pub(crate) fn gate_position(&self) -> Option<usize> {
        self.scheduling_gates.iter().position(|it| it.name == crate::cluster_quota::GATE)
    }
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default)]
pub(crate) struct SchedulingGate {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Container {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(message, required, tag = "8")]
    pub(crate) resources: Requirements,
    #[prost(string, tag = "24")]
    pub(crate) restart_policy: String,
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Affinity {
    #[prost(message, required, tag = "2")]
    pod_affinity: AffinityTerms,
    #[prost(message, required, tag = "3")]
    pod_anti_affinity: AffinityTerms,
}

impl Affinity {
    pub(crate) fn crosses_namespaces(&self) -> bool {
        [&self.pod_affinity, &self.pod_anti_affinity]
            .into_iter()
            .flat_map(|terms| {
                let preferred = terms.preferred.iter().map(|it| &it.pod_affinity_term);
                terms.required.iter().chain(preferred)
            })
            .any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
    }
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default)]
struct AffinityTerms {
    #[prost(message, repeated, tag = "1")]
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<Term>,
    #[prost(message, repeated, tag = "2")]
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedTerm>,
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedTerm {
    #[prost(message, required, tag = "2")]
    pod_affinity_term: Term,
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    #[prost(string, repeated, tag = "2")]
    namespaces: Vec<String>,
    #[prost(message, optional, tag = "4")]
    namespace_selector: Option<AnySelector>,
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
struct AnySelector {}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PodStatus {
    #[prost(string, tag = "1")]
    pub(crate) phase: String,
    #[prost(message, repeated, tag = "2")]
    conditions: Vec<Condition>,
    #[prost(message, repeated, tag = "8")]
    pub(crate) container_statuses: Vec<ContainerStatus>,
    #[prost(string, tag = "9")]
    pub(crate) qos_class: String,
    #[prost(message, repeated, tag = "10")]
    pub(crate) init_container_statuses: Vec<ContainerStatus>,
    #[prost(message, optional, tag = "18")]
    pub(crate) extended_resource_claim_status: Option<ExtendedResourceClaimStatus>,
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ExtendedResourceClaimStatus {
    #[prost(string, tag = "2")]
    pub(crate) resource_claim_name: String,
}

impl PodStatus {
    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }

    pub(crate) fn scheduled_at(&self) -> Option<i64> {
        let scheduled = self.conditions.iter().find(|it| it.r#type == b"PodScheduled")?;
        Some(scheduled.last_transition_time?.seconds)
    }

    /// When the last of its containers ended. `None` if one is not known to have, as on a lost node.
    pub(crate) fn finished_at(&self) -> Option<i64> {
        let all = self.container_statuses.iter().chain(&self.init_container_statuses);
        let ends = all.map(|it| Some(it.state.terminated?.finished_at?.seconds));
        Option::<Vec<_>>::from_iter(ends)?.into_iter().max()
    }

    pub(crate) fn resize_is_infeasible(&self) -> bool {
        let mut conditions = self.conditions.iter();
        let pending = conditions.find(|condition| condition.r#type == b"PodResizePending");
        pending.is_some_and(|condition| condition.reason == b"Infeasible")
    }
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "free_text")]
    r#type: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    #[serde(deserialize_with = "any_time")]
    last_transition_time: Option<Time>,
    #[prost(bytes = "vec", tag = "5")]
    #[serde(deserialize_with = "free_text")]
    reason: Vec<u8>,
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContainerStatus {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(message, required, tag = "2")]
    state: ContainerState,
    #[prost(btree_map = "string, message", tag = "10")]
    pub(crate) allocated_resources: ResourceList,
    #[prost(message, optional, tag = "11")]
    pub(crate) resources: Option<Requirements>,
}

#[derive(Clone, Copy, PartialEq, prost::Message, Deserialize)]
#[serde(default)]
struct ContainerState {
    #[prost(message, optional, tag = "3")]
    terminated: Option<Terminated>,
}

#[derive(Clone, Copy, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    #[prost(message, optional, tag = "6")]
    #[serde(deserialize_with = "any_time")]
    finished_at: Option<Time>,
}
