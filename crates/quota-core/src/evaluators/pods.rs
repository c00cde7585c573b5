//! What a pod uses, and which scopes hold it.

use prost::Message;

use super::Evaluator;
use super::device_classes::IMPLICIT_PREFIX;
use super::pod_resources::{Side, pod_total};
use crate::model::pod::Pod;
use crate::object::Stage;
use crate::scope::ScopeAttributes;
use crate::usage::{Key, Usage};
use crate::{DecodeError, Object, Quantity, QuantityError, Rules, Scope};

/// Each standard resource, with the names of its requests and its limits.
const STANDARD: [(&str, &str, &str); 3] = [
    ("cpu", "requests.cpu", "limits.cpu"),
    ("memory", "requests.memory", "limits.memory"),
    ("ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage"),
];

pub(super) struct Pods;

impl Evaluator for Pods {
    fn kind(&self) -> &'static str {
        "pods"
    }

    fn match_name(&self, name: &str) -> Option<Key> {
        if name == "pods" {
            Some("pods".into())
        } else if let Some(resource) = name.strip_prefix("limits.") {
            limit_key(resource)
        } else if let Some(resource) = name.strip_prefix("requests.") {
            request_key(resource)
        } else {
            request_key(name).filter(|_| !is_extended(name))
        }
    }

    fn match_scope(&self, scope: &Scope, attributes: &ScopeAttributes) -> bool {
        match scope.name.as_str() {
            "Terminating" => attributes.terminating,
            "NotTerminating" => !attributes.terminating,
            "BestEffort" => attributes.best_effort,
            "NotBestEffort" => !attributes.best_effort,
            "CrossNamespacePodAffinity" => attributes.cross_namespace_affinity,
            "PriorityClass" => scope.selects(&attributes.classes),
            _ => false,
        }
    }

    fn evaluate(&self, json: &str, rules: Rules) -> Result<Object, DecodeError> {
        Ok(evaluate(serde_json::from_str(json)?, rules)?)
    }
}

impl Object {
    /// Evaluates a pod from its protobuf, without the envelope.
    pub fn from_pod_protobuf(bytes: &[u8], rules: Rules) -> Result<Self, DecodeError> {
        Ok(evaluate(Pod::decode(bytes)?, rules)?)
    }
}

pub(crate) fn evaluate(pod: Pod, rules: Rules) -> Result<Object, QuantityError> {
    let (running, attributes) = (usage_while_running(&pod, rules)?, attributes(&pod)?);
    let (usage, stage) = match pod.status.is_finished() {
        true => (running.count_only(), finished_stage(&pod, running)),
        false => (running, stage(&pod)),
    };
    let meta = pod.metadata;
    // The timestamp already includes the grace period; Kubernetes adds it again all the same.
    let lapses = (meta.deletion_timestamp.zip(meta.deletion_grace_period_seconds))
        .map(|(deleted, grace)| deleted.seconds.saturating_add(grace));
    let mut object = Object { lapses, stage, ..Object::new(meta, usage, attributes) };
    object.object_usage.extended_resource_claim =
        pod.status.extended_resource_claim_status.map(|it| it.resource_claim_name.into());
    Ok(object)
}

fn stage(pod: &Pod) -> Stage {
    let Pod { metadata, spec, .. } = pod;
    if spec.gate_position().is_some() && metadata.deletion_timestamp.is_none() {
        let (priority, has_other_gate) =
            (spec.priority.unwrap_or(0), spec.scheduling_gates.len() > 1);
        return Stage::Waiting { uid: metadata.uid.as_str().into(), priority, has_other_gate };
    }
    bound_at(pod).map_or(Stage::Unbound, |at| Stage::Bound { at })
}

fn finished_stage(pod: &Pod, held: Usage) -> Stage {
    let at = pod.status.finished_at();
    bound_at(pod).map_or(Stage::Unbound, |bound_at| Stage::Finished { bound_at, at, held })
}

/// A pod that came with its node has no `PodScheduled` condition at first.
fn bound_at(pod: &Pod) -> Option<i64> {
    let created = pod.metadata.creation_timestamp.map_or(0, |it| it.seconds);
    pod.spec.has_node().then(|| pod.status.scheduled_at().unwrap_or(created).max(created))
}

fn usage_while_running(pod: &Pod, rules: Rules) -> Result<Usage, QuantityError> {
    let mut usage = Usage::default();
    usage.add("count/pods", Quantity::ONE);
    usage.add("pods", Quantity::ONE);
    for side in [Side::Requests, Side::Limits] {
        for (resource, amount) in pod_total(pod, side, rules)? {
            let key = match side {
                Side::Requests => request_key(resource),
                Side::Limits => limit_key(resource),
            };
            if let Some(key) = key {
                usage.add(key, amount);
            }
        }
    }
    Ok(usage)
}

fn attributes(pod: &Pod) -> Result<ScopeAttributes, QuantityError> {
    let class = &pod.spec.priority_class_name;
    Ok(ScopeAttributes {
        terminating: pod.spec.active_deadline_seconds.is_some_and(|it| it >= 0),
        best_effort: is_best_effort(pod)?,
        cross_namespace_affinity: pod.spec.affinity.crosses_namespaces(),
        waiting: pod.spec.gate_position().is_some(),
        classes: Vec::from_iter((!class.is_empty()).then(|| class.clone())),
    })
}

fn is_best_effort(pod: &Pod) -> Result<bool, QuantityError> {
    // The API server fixes the class at creation. Only a pod that is not stored yet lacks one.
    if !pod.status.qos_class.is_empty() {
        return Ok(pod.status.qos_class == "BestEffort");
    }
    let containers = pod.spec.all_containers().map(|it| &it.resources);
    for resources in containers.chain([&pod.spec.resources]) {
        for (name, amount) in resources.requests.iter().chain(&resources.limits) {
            if matches!(name.as_str(), "cpu" | "memory") && amount.value()?.is_positive() {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

fn request_key(resource: &str) -> Option<Key> {
    match STANDARD.iter().find(|(name, ..)| *name == resource) {
        Some((_, requests, _)) => Some((*requests).into()),
        None => (resource.starts_with("hugepages-") || is_extended(resource))
            .then(|| format!("requests.{resource}").into()),
    }
}

fn limit_key(resource: &str) -> Option<Key> {
    let (_, _, limits) = STANDARD.iter().find(|(name, ..)| *name == resource)?;
    Some((*limits).into())
}

fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
        || resource.starts_with(IMPLICIT_PREFIX)
}
