//! What the API server would add to objects that are not stored yet.

use std::collections::HashMap;

use serde::Deserialize;

use crate::DecodeError;
use crate::model::pod::PodSpec;
use crate::model::{Requirements, ResourceList};

/// The cluster's objects that change what a new pod or claim is charged.
#[derive(Debug, Default)]
pub struct Defaults {
    /// By namespace.
    containers: HashMap<String, Requirements>,
    /// By runtime class.
    overheads: HashMap<String, ResourceList>,
    /// With its value: of several defaults, the lowest wins.
    priority_class: Option<(i64, String)>,
    /// With its creation time: of several defaults, the newest wins.
    storage_class: Option<(String, String)>,
}

/// The union of the fields needed from all four kinds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    metadata: Meta,
    spec: LimitRange,
    overhead: Overhead,
    global_default: bool,
    value: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    name: String,
    namespace: String,
    creation_timestamp: String,
    annotations: HashMap<String, String>,
}

#[derive(Default, Deserialize)]
struct LimitRange {
    limits: Option<Vec<Limit>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limit {
    r#type: String,
    default: ResourceList,
    default_request: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Overhead {
    pod_fixed: ResourceList,
}

impl Defaults {
    /// Takes in the JSON of a LimitRange, RuntimeClass, PriorityClass or StorageClass.
    pub fn learn(&mut self, json: &str) -> Result<(), DecodeError> {
        let Source { metadata, spec, overhead, global_default, value } =
            serde_json::from_str(json)?;
        let limits = spec.limits.into_iter().flatten();
        for limit in limits.filter(|limit| limit.r#type == "Container") {
            let defaults = self.containers.entry(metadata.namespace.clone()).or_default();
            // A stored LimitRange has these gaps filled already; one in a manifest may not.
            fill(&mut defaults.requests, &limit.default_request);
            fill(&mut defaults.requests, &limit.default);
            fill(&mut defaults.limits, &limit.default);
        }
        if !overhead.pod_fixed.is_empty() {
            self.overheads.insert(metadata.name.clone(), overhead.pod_fixed);
        }
        if global_default {
            let class = (value, metadata.name.clone());
            self.priority_class = self.priority_class.take().into_iter().chain([class]).min();
        }
        let mut annotations = metadata.annotations.iter();
        if annotations
            .any(|(name, value)| DEFAULT_CLASS.contains(&name.as_str()) && value == "true")
        {
            let class = Some((metadata.creation_timestamp, metadata.name));
            self.storage_class = self.storage_class.take().max(class);
        }
        Ok(())
    }

    pub(super) fn storage_class(&self) -> Option<&str> {
        self.storage_class.as_ref().map(|(_, name)| name.as_str())
    }

    pub(super) fn complete(&self, namespace: &str, pod: &mut PodSpec) {
        for container in pod.containers.iter_mut().chain(&mut pod.init_containers) {
            let Requirements { limits, requests } = &mut container.resources;
            fill(requests, limits);
            if let Some(defaults) = self.containers.get(namespace) {
                fill(requests, &defaults.requests);
                fill(limits, &defaults.limits);
            }
        }
        // A pod-level limit stands in for the request only where no container has one.
        let mut limits = pod.resources.limits.clone();
        limits.retain(|name, _| {
            !pod.all_containers().any(|it| it.resources.requests.contains_key(name))
        });
        fill(&mut pod.resources.requests, &limits);
        if let Some(overhead) = self.overheads.get(&pod.runtime_class_name) {
            fill(&mut pod.overhead, overhead);
        }
        if let (Some((_, class)), "") = (&self.priority_class, pod.priority_class_name.as_str()) {
            pod.priority_class_name.clone_from(class);
        }
    }
}

const DEFAULT_CLASS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];

fn fill(list: &mut ResourceList, defaults: &ResourceList) {
    for (name, amount) in defaults {
        list.entry(name.clone()).or_insert_with(|| amount.clone());
    }
}
