//! Seeded objects that use every feature that quotas look at. The API server refuses a few.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::support::object;

pub const CLASSES: [&str; 2] = ["gold", "silver"];
/// Each is sorted, so that a limit can be chosen that is no less than its request.
const AMOUNTS: [(&str, &[&str]); 3] = [
    ("cpu", &["0", "1m", "0.25", "333m", "1", "1500m", "2e0"]),
    ("memory", &["0", "1500", "128e3", "1024k", "1Mi", "0.1Gi", "1G", "1.5Gi"]),
    ("ephemeral-storage", &["1Ki", "10M", "2Gi"]),
];

/// With whether the server has the features of 1.34.
pub struct Random(StdRng, bool);

impl Random {
    pub fn seeded(seed: u64, minor_version: u32) -> Self {
        Self(StdRng::seed_from_u64(seed), minor_version >= 34)
    }

    fn is_current(&self) -> bool {
        self.1
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.0).unwrap().clone()
    }

    fn sometimes(&mut self, chance: f64, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.0.random_bool(chance) { make(self) } else { Value::Null }
    }

    fn class(&mut self) -> Value {
        self.sometimes(0.6, |it| json!(it.pick(&CLASSES)))
    }

    fn resources(&mut self) -> Value {
        let mut resources = json!({"requests": {}, "limits": {}});
        for (name, amounts) in AMOUNTS {
            let request = self.0.random_range(0..amounts.len());
            for (side, amount) in
                [("requests", amounts[request]), ("limits", self.pick(&amounts[request..]))]
            {
                if self.0.random_bool(0.6) {
                    resources[side][name] = json!(amount);
                }
            }
        }
        for (name, amount) in [("example.com/gpu", "2"), ("hugepages-2Mi", "4Mi")] {
            if self.0.random_bool(0.15) {
                resources["limits"][name] = json!(amount);
            }
        }
        resources
    }

    fn containers(&mut self, prefix: &str, least: usize, chance_of_resources: f64) -> Vec<Value> {
        let count = self.0.random_range(least..=3);
        let container = |number| {
            let resources = self.sometimes(chance_of_resources, Self::resources);
            let policy =
                self.sometimes(if prefix == "init" { 0.5 } else { 0.0 }, |_| json!("Always"));
            json!({"name": format!("{prefix}-{number}"), "image": "pause", "resources": resources, "restartPolicy": policy})
        };
        (0..count).map(container).collect()
    }

    fn affinity(&mut self) -> Value {
        let mut term = self.pick(&[
            json!({}),
            json!({"namespaces": ["other"]}),
            json!({"namespaceSelector": {}}),
        ]);
        term["topologyKey"] = json!("zone");
        let terms = self.pick(&[
            json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]}),
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}),
        ]);
        json!({self.pick(&["podAffinity", "podAntiAffinity"]): terms})
    }

    /// A pod, and a status to give it.
    pub fn pod(&mut self, name: &str) -> (Value, Value) {
        let chance = self.pick(&[0.0, 0.8, 0.8, 0.8]);
        let (containers, init) =
            (self.containers("app", 1, chance), self.containers("init", 0, chance));
        let pod_level = [
            json!({"requests": {"cpu": "20"}}),
            json!({"limits": {"cpu": "30", "memory": "20Gi"}}),
        ];
        let mut spec = json!({
            "containers": containers, "initContainers": init,
            "resources": self.sometimes(0.15, |it| it.pick(&pod_level)),
            "runtimeClassName": self.sometimes(0.2, |_| json!("sandbox")),
            "priorityClassName": self.class(),
            "activeDeadlineSeconds": self.sometimes(0.3, |_| json!(600)),
            "affinity": self.sometimes(0.4, Self::affinity),
        });
        let resize = json!([{"type": "PodResizePending", "status": "True", "reason": self.pick(&["Infeasible", "Deferred"])}]);
        let mut status = json!({
            "phase": self.pick(&["Pending", "Running", "Running", "Running", "Unknown", "Succeeded", "Failed"]),
            "conditions": self.sometimes(0.4, |_| resize),
            "containerStatuses": self.sometimes(0.5, |it| it.statuses(&containers)),
            "initContainerStatuses": self.sometimes(0.5, |it| it.statuses(&init)),
        });
        if !self.is_current() {
            spec.as_object_mut().unwrap().remove("resources");
            // An older kubelet reports no resizes, and the older controller would ignore them.
            status = json!({"phase": status["phase"]});
        }
        (object("v1", "Pod", name, spec), status)
    }

    fn statuses(&mut self, containers: &[Value]) -> Value {
        let status = |container: &Value| {
            json!({
                "name": container["name"], "image": "pause", "imageID": "", "ready": true, "restartCount": 0,
                "resources": self.sometimes(0.7, Self::resources),
                "allocatedResources": self.sometimes(0.5, |it| it.resources()["requests"].take()),
            })
        };
        containers.iter().map(status).collect()
    }

    /// A claim, and a status to give it.
    pub fn claim(&mut self, name: &str) -> (Value, Value) {
        let sizes = ["1500m", "1Gi", "1G", "0.3Gi"];
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": self.pick(&sizes)}},
            "storageClassName": self.class(), "volumeAttributesClassName": self.class(),
        });
        let status = json!({
            "allocatedResources": self.sometimes(0.4, |it| json!({"storage": it.pick(&sizes)})),
            "currentVolumeAttributesClassName": self.class(),
            "modifyVolumeStatus": self.sometimes(0.3, |it| json!({"status": "Pending", "targetVolumeAttributesClassName": it.class()})),
        });
        (object("v1", "PersistentVolumeClaim", name, spec), status)
    }

    /// A scoped quota. The API server allows only some names beside each scope.
    pub fn quota(&mut self, name: &str) -> Value {
        let flags = [
            "Terminating",
            "NotTerminating",
            "NotBestEffort",
            "CrossNamespacePodAffinity",
            "PriorityClass",
        ];
        let (scopes, selected, names) = match self.0.random_range(0..5) {
            0 => (json!(["BestEffort"]), "PriorityClass", "pods"),
            1 if self.is_current() => {
                (Value::Null, "VolumeAttributesClass", "persistentvolumeclaims requests.storage")
            }
            _ => (
                self.sometimes(0.7, |it| json!([it.pick(&flags)])),
                "PriorityClass",
                "pods cpu memory limits.cpu limits.memory",
            ),
        };
        let operator = self.pick(&["In", "NotIn", "Exists", "DoesNotExist"]);
        let values =
            operator.ends_with("In").then(|| CLASSES[self.0.random_range(0..2)..].to_vec());
        let expression = json!({"scopeName": selected, "operator": operator, "values": values});
        let selector = self.sometimes(0.7, |_| json!({"matchExpressions": [expression]}));
        object(
            "v1",
            "ResourceQuota",
            name,
            json!({"hard": hard(names), "scopes": scopes, "scopeSelector": selector}),
        )
    }
}

/// Generous limits on some names, and on those that any scope allows.
pub fn hard(names: &str) -> Value {
    let always = [
        "count/pods",
        "requests.example.com/gpu",
        "gold.storageclass.storage.k8s.io/requests.storage",
    ];
    names.split(' ').chain(always).map(|name| (name, "1P")).collect()
}
