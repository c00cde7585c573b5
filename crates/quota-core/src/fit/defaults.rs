//! What the API server would add to objects that are not stored yet.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::{Value, json};

use super::item::Problem;
use crate::evaluators::device_classes::DeviceClasses;
use crate::evaluators::{DEVICE_CLASSES, RESOURCE_CLAIMS};
use crate::model::pod::PodSpec;
use crate::model::{Requirements, ResourceList};
use crate::object::ObjectUsage;
use crate::usage::Usage;
use crate::{DecodeError, Detail, Kind, Measure, Rules};

/// The defaults of a namespace are copied into each of its containers.
const MAX_DEFAULTS: usize = 64;
const MAX_DEFAULT_BYTES: usize = 4096;

/// The cluster's objects that change what a new pod or claim is charged.
#[derive(Debug, Default)]
pub struct Defaults {
    /// Containers' default resources, by namespace, and then by LimitRange.
    containers: HashMap<String, BTreeMap<String, Requirements>>,
    /// Pod overhead, by runtime class.
    overheads: HashMap<String, ResourceList>,
    /// The default priority class and its value. Of several defaults, the lowest wins.
    priority_class: Option<(i64, String)>,
    /// The default storage class and its creation time. Of several defaults, the newest wins.
    storage_class: Option<(String, String)>,
    pub(super) rules: Rules,
    /// Why the DeviceClasses or the ResourceClaimTemplates could not be read.
    pub unknown_devices: Option<String>,
    device_classes: DeviceClasses,
    /// The claim that each ResourceClaimTemplate gives, by its namespace and name.
    claim_templates: HashMap<(String, String), ObjectUsage>,
}

/// The union of the fields needed from all four kinds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DefaultsObject {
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
    max: ResourceList,
    min: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Overhead {
    pod_fixed: ResourceList,
}

impl Defaults {
    pub fn new(rules: Rules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// Takes in the JSON of a DeviceClass or a ResourceClaimTemplate.
    pub fn learn_devices(&mut self, json: &str) -> Result<(), DecodeError> {
        let object: Value = serde_json::from_str(json)?;
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        if let Some(spec) = object.pointer("/spec/spec") {
            let claim = RESOURCE_CLAIMS.evaluate(
                &json!({"spec": spec}).to_string(),
                Detail::Whole,
                self.rules,
            )?;
            self.claim_templates.insert((text("namespace"), text("name")), claim.object_usage);
        } else {
            let class = DEVICE_CLASSES.evaluate(json, Detail::Whole, self.rules)?;
            self.device_classes.insert(&class.name, &class.object_usage.usage);
        }
        Ok(())
    }

    pub(super) fn claim_template(&self, namespace: &str, name: &str) -> Option<&ObjectUsage> {
        self.claim_templates.get(&(namespace.into(), name.into()))
    }

    /// Why there is no telling what the manifest would add to a measure.
    pub(super) fn doubt_about(&self, measure: &Measure) -> Option<String> {
        let counts_devices = measure.kind().is_resource_claims()
            || measure.counts_claims() && self.rules.charges_claims_as_extended_resources;
        self.unknown_devices.clone().filter(|_| counts_devices)
    }

    /// The claim that the scheduler makes for a pod, unless its node has a device plugin.
    pub(super) fn schedulers_claim(&self, pod: &ObjectUsage) -> Option<Usage> {
        let is_made = self.rules.charges_claims_as_extended_resources;
        is_made.then(|| self.device_classes.claim_for(&pod.usage)).flatten()
    }

    /// Adds a claim's extended resources to its usage.
    pub(super) fn charge_devices(&self, kind: &Kind, claim: &mut ObjectUsage) {
        if kind.is_resource_claims() && self.rules.charges_claims_as_extended_resources {
            claim.usage = self.device_classes.charge(&claim.usage, &Usage::default());
        }
    }

    /// Takes in the JSON of a LimitRange, RuntimeClass, PriorityClass or StorageClass.
    pub fn learn(&mut self, json: &str) -> Result<(), DecodeError> {
        let DefaultsObject { metadata, spec, overhead, global_default, value } =
            serde_json::from_str(json)?;
        if let Some(limits) = spec.limits {
            self.set_limit_range(&metadata, &limits);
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

    /// Takes in a LimitRange of a manifest, in place of the stored one of its name.
    pub(super) fn apply_limit_range(&mut self, range: &Value) -> Result<(), Problem> {
        let DefaultsObject { metadata, spec, .. } =
            DefaultsObject::deserialize(range).map_err(DecodeError::from)?;
        self.set_limit_range(&metadata, &spec.limits.unwrap_or_default());
        let sizes: Vec<usize> = (self.limit_ranges(&metadata.namespace))
            .flat_map(|it| it.requests.iter().chain(&it.limits))
            .map(|(name, amount)| name.len() + amount.text.len())
            .collect();
        if sizes.len() > MAX_DEFAULTS {
            let what = "default requests and limits in its namespace";
            return Err(Problem::TooMany { most: MAX_DEFAULTS, what });
        }
        if sizes.iter().sum::<usize>() > MAX_DEFAULT_BYTES {
            let what = "bytes of defaults in its namespace";
            return Err(Problem::TooMany { most: MAX_DEFAULT_BYTES, what });
        }
        Ok(())
    }

    fn set_limit_range(&mut self, metadata: &Meta, limits: &[Limit]) {
        let mut defaults = Requirements::default();
        for limit in limits.iter().filter(|limit| limit.r#type == "Container") {
            // A stored LimitRange has these gaps filled already; one in a manifest may not.
            for source in [&limit.default, &limit.max] {
                fill(&mut defaults.limits, source);
            }
            for source in [&limit.default_request, &limit.default, &limit.max, &limit.min] {
                fill(&mut defaults.requests, source);
            }
        }
        let ranges = self.containers.entry(metadata.namespace.clone()).or_default();
        if defaults.requests.is_empty() {
            ranges.remove(&metadata.name);
        } else {
            ranges.insert(metadata.name.clone(), defaults);
        }
    }

    fn limit_ranges(&self, namespace: &str) -> impl Iterator<Item = &Requirements> {
        self.containers.get(namespace).into_iter().flat_map(BTreeMap::values)
    }

    pub(super) fn storage_class(&self) -> Option<&str> {
        self.storage_class.as_ref().map(|(_, name)| name.as_str())
    }

    pub(super) fn complete(&self, namespace: &str, pod: &mut PodSpec) {
        for container in pod.containers.iter_mut().chain(&mut pod.init_containers) {
            let Requirements { limits, requests } = &mut container.resources;
            fill(requests, limits);
            for defaults in self.limit_ranges(namespace) {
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
