//! What is kept of a stored object.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Query;
use crate::cluster_quota::Labels;
use crate::fit::group_of;
use crate::model::pod::{Pod, PodSpec};
use crate::object::ObjectUsage;
use crate::{DecodeError, Detail, Rules};

#[derive(Debug)]
pub struct Stored {
    pub(in crate::fit) name: String,
    pub(in crate::fit) uid: String,
    /// The controlling owner.
    pub(in crate::fit) owner: Option<OwnerReference>,
    pub(in crate::fit) is_terminating: bool,
    pub(in crate::fit) usage: ObjectUsage,
    pub(in crate::fit) pod: Option<Box<StoredPod>>,
    /// Parsed at first use, since most objects of a list are never looked at.
    json: Box<str>,
    value: OnceCell<Value>,
}

/// Pods are many, so they keep this and not their JSON.
#[derive(Debug)]
pub(in crate::fit) struct StoredPod {
    pub(in crate::fit) spec: PodSpec,
    pub(in crate::fit) is_finished: bool,
    /// The revision of its StatefulSet, or the generation of its DaemonSet's template.
    pub(in crate::fit) revision: String,
    /// What the scheduler says, if the pod has no node.
    pub(in crate::fit) unscheduled: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::fit) struct OwnerReference {
    api_version: String,
    pub(in crate::fit) kind: String,
    pub(in crate::fit) name: String,
    pub(in crate::fit) uid: String,
    controller: bool,
}

impl OwnerReference {
    pub(in crate::fit) fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    generation: i64,
    labels: Labels,
    annotations: Labels,
    owner_references: Vec<OwnerReference>,
    creation_timestamp: Option<String>,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<BTreeMap<String, Option<Value>>>,
}

/// Longer annotations are copies of the object, which may be a Secret.
const MAX_ANNOTATION_BYTES: usize = 64;

impl Stored {
    /// Reads one object of a query's list.
    pub fn read(
        query: &Query,
        json: &str,
        rules: Rules,
        unix_seconds: i64,
    ) -> Result<Self, DecodeError> {
        let mut fields: BTreeMap<&str, &RawValue> = serde_json::from_str(json)?;
        let mut metadata: Metadata =
            serde_json::from_str(fields.get("metadata").map_or("{}", |it| it.get()))?;
        let usage = query.kind.evaluate(json, query.detail, rules)?.aged(unix_seconds).object_usage;
        let is_pod = query.kind.as_str() == "pods";
        let pod = is_pod.then(|| StoredPod::read(json, &fields, &metadata)).transpose()?;
        metadata.annotations.retain(|_, it| it.len() <= MAX_ANNOTATION_BYTES);
        let Metadata { name, uid, generation, labels, annotations, creation_timestamp, .. } =
            &metadata;
        let kept = serde_json::value::to_raw_value(&json!({
            "name": name, "generation": generation, "labels": labels, "annotations": annotations,
            "creationTimestamp": creation_timestamp,
        }))?;
        fields.insert("metadata", &kept);
        fields.retain(|key, _| *key != "status" || query.kind.as_str() != "nodes");
        let has_json = query.detail == Detail::Whole && !is_pod;
        Ok(Self {
            name: name.clone(),
            uid: uid.clone(),
            is_terminating: metadata.deletion_timestamp.is_some(),
            owner: metadata.owner_references.into_iter().find(|it| it.controller),
            usage,
            pod: pod.map(Box::new),
            json: if has_json { serde_json::to_string(&fields)?.into() } else { Box::default() },
            value: OnceCell::new(),
        })
    }

    /// Null for a pod, and for an object of which only the metadata was read.
    pub(in crate::fit) fn value(&self) -> &Value {
        self.value.get_or_init(|| serde_json::from_str(&self.json).unwrap_or_default())
    }

    pub(in crate::fit) fn labels(&self) -> Labels {
        Labels::deserialize(&self.value()["metadata"]["labels"]).unwrap_or_default()
    }

    pub(in crate::fit) fn is_finished(&self) -> bool {
        self.pod.as_ref().is_some_and(|it| it.is_finished)
    }
}

impl StoredPod {
    fn read(
        json: &str,
        fields: &BTreeMap<&str, &RawValue>,
        metadata: &Metadata,
    ) -> Result<Self, DecodeError> {
        let Pod { spec, status, .. } = serde_json::from_str(json)?;
        let Status { conditions } =
            serde_json::from_str(fields.get("status").map_or("{}", |it| it.get()))?;
        let unscheduled = conditions
            .into_iter()
            .map(|it| json!(it))
            .find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
        let revision = ["pod-template-generation", "controller-revision-hash"]
            .map(|it| metadata.labels.get(it));
        Ok(Self {
            spec,
            is_finished: status.is_finished(),
            revision: revision.into_iter().flatten().next().cloned().unwrap_or_default(),
            unscheduled: unscheduled.map(|it| format!("{:.500}", crate::fit::text(&it["message"]))),
        })
    }
}

/// The objects of one list.
#[derive(Debug, Default)]
pub(in crate::fit) struct Listed {
    objects: BTreeMap<String, Stored>,
    /// The names of the objects, by the name of their controlling owner.
    by_owner: HashMap<String, Vec<String>>,
}

impl Listed {
    pub(super) fn new(objects: Vec<Stored>) -> Self {
        let mut listed = Self::default();
        for object in objects {
            if let Some(owner) = &object.owner {
                listed.by_owner.entry(owner.name.clone()).or_default().push(object.name.clone());
            }
            listed.objects.insert(object.name.clone(), object);
        }
        listed
    }

    pub(in crate::fit) fn iter(&self) -> impl Iterator<Item = &Stored> {
        self.objects.values()
    }

    pub(in crate::fit) fn named(&self, name: &str) -> Option<&Stored> {
        self.objects.get(name)
    }

    pub(in crate::fit) fn starting_with<'a>(
        &'a self,
        prefix: &str,
    ) -> impl Iterator<Item = &'a Stored> {
        let rest = self.objects.range(prefix.to_owned()..).map(|it| it.1);
        rest.take_while(move |it| it.name.starts_with(prefix))
    }

    pub(super) fn with_owner_named(&self, name: &str) -> impl Iterator<Item = &Stored> + use<'_> {
        self.by_owner.get(name).into_iter().flatten().filter_map(|it| self.objects.get(it))
    }
}
