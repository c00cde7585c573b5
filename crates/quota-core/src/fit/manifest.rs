//! The objects that someone means to apply.

use std::collections::{BTreeSet, HashMap};

use purser_kubernetes_core::is_dns_label;
use serde_json::Value;

use super::Defaults;
use super::demand::{Demand, Expansion};
use super::item::{Item, Problem};
use crate::object::MAX_NAME_BYTES;
use crate::{DecodeError, Kind};

/// The groups of Kubernetes itself that have a dot, less the `.k8s.io` that they all end in.
const BUILT_IN_GROUPS: [&str; 16] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// An object of a manifest that cannot be checked.
#[derive(Debug, thiserror::Error)]
#[error("{object}: {problem}")]
pub struct ManifestError {
    object: String,
    problem: Problem,
}

/// What discovery says about the `apiVersion` and `kind` of an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Served {
    Namespaced(Kind),
    ClusterWide,
    Unknown,
}

/// A set of objects. Of two with the same identity the later counts, as with `kubectl apply`.
#[derive(Debug)]
pub struct Manifest {
    items: Vec<Item>,
}

impl Manifest {
    /// Reads one JSON object from each text. Those without a namespace go to `namespace`.
    pub fn parse<'a>(
        objects: impl IntoIterator<Item = &'a str>,
        namespace: &str,
    ) -> Result<Self, ManifestError> {
        let mut items = Vec::new();
        let mut positions = HashMap::new();
        for (index, json) in objects.into_iter().enumerate() {
            let item = item(json, namespace).map_err(|problem| ManifestError {
                object: format!("object {}", index + 1),
                problem,
            })?;
            let identity =
                [&item.group, &item.kind, &item.namespace, &item.name].map(String::clone);
            let position = *positions.entry(identity).or_insert(items.len());
            match items.get_mut(position).filter(|_| !item.name.is_empty()) {
                Some(earlier) => *earlier = item,
                None => items.push(item),
            }
        }
        Ok(Self { items })
    }

    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.items.iter().map(|it| it.namespace.as_str()).collect()
    }

    /// Whether the answer may depend on DeviceClasses and ResourceClaimTemplates.
    pub fn may_use_devices(&self) -> bool {
        let has_extended = |container: &Value| {
            let amounts = ["requests", "limits"].map(|it| container["resources"][it].as_object());
            amounts.into_iter().flatten().flatten().any(|(name, _)| name.contains('/'))
        };
        let has_devices = |pod: &Value| {
            let containers = ["containers", "initContainers"].map(|it| pod[it].as_array());
            pod.get("resourceClaims").is_some()
                || containers.into_iter().flatten().flatten().any(has_extended)
        };
        self.items.iter().any(|Item { kind, value, .. }| {
            kind == "ResourceClaim"
                || has_devices(&value["spec"])
                || has_devices(&value["spec"]["template"]["spec"])
        })
    }

    /// What applying the objects would create, and notes on what that leaves out.
    pub(super) fn demands(
        &self,
        defaults: &mut Defaults,
        discover: impl Fn(&str, &str) -> Served,
    ) -> Result<(Vec<Demand>, Vec<String>), ManifestError> {
        let blame = |item: &Item, problem| ManifestError { object: item.label(), problem };
        for item in self.items.iter().filter(|it| it.group.is_empty() && it.kind == "LimitRange") {
            defaults.apply_limit_range(&item.value).map_err(|problem| blame(item, problem))?;
        }
        for item in self.items.iter().filter(|it| it.group == "resource.k8s.io") {
            if matches!(item.kind.as_str(), "DeviceClass" | "ResourceClaimTemplate") {
                let learnt = defaults.learn_devices(&item.value.to_string());
                learnt.map_err(|error| blame(item, error.into()))?;
            }
        }
        let (mut demands, mut notes) = (Vec::new(), Vec::new());
        for item in &self.items {
            match discover(&item.group, &item.kind) {
                Served::Namespaced(kind) => {
                    let mut expansion =
                        Expansion { item, defaults, demands: &mut demands, notes: &mut notes };
                    expansion.expand(kind).map_err(|problem| blame(item, problem))?;
                }
                Served::ClusterWide => {}
                // A CRD may come with the manifest, but not in such a group: this is a slip.
                Served::Unknown if is_built_in(&item.group) => {
                    return Err(blame(item, Problem::NoSuchKind));
                }
                Served::Unknown => notes.push(format!(
                    "{} is not counted: the cluster does not serve this kind",
                    item.label()
                )),
            }
        }
        Ok((demands, notes))
    }
}

fn item(json: &str, namespace: &str) -> Result<Item, Problem> {
    let mut value: Value = serde_json::from_str(json).map_err(DecodeError::from)?;
    drop_nulls(&mut value);
    let text =
        |pointer: &str| value.pointer(pointer).and_then(Value::as_str).filter(|it| !it.is_empty());
    for (field, pointer) in [
        ("kind", "/kind"),
        ("metadata.name", "/metadata/name"),
        ("metadata.generateName", "/metadata/generateName"),
    ] {
        if text(pointer).is_some_and(|it| it.len() > MAX_NAME_BYTES) {
            return Err(Problem::TooLong(field));
        }
    }
    let version = text("/apiVersion").ok_or(Problem::Missing("apiVersion"))?;
    let group = version.split_once('/').map_or("", |(group, _)| group).to_owned();
    let kind = text("/kind").ok_or(Problem::Missing("kind"))?.to_owned();
    let namespace = text("/metadata/namespace").unwrap_or(namespace).to_owned();
    if !is_dns_label(&namespace) {
        return Err(Problem::Namespace(namespace));
    }
    let name = text("/metadata/name").unwrap_or_default().to_owned();
    if let Some(fields) = value.as_object_mut() {
        // The API server ignores a status on create, as in the output of `kubectl get`.
        fields.remove("status");
        let metadata =
            fields.entry("metadata").or_insert_with(|| Value::Object(Default::default()));
        let metadata = metadata.as_object_mut().ok_or(Problem::Missing("metadata"))?;
        metadata.insert("namespace".into(), namespace.clone().into());
    }
    Ok(Item { group, kind, namespace, name, value })
}

fn is_built_in(group: &str) -> bool {
    !group.contains('.')
        || group.strip_suffix(".k8s.io").is_some_and(|it| BUILT_IN_GROUPS.contains(&it))
}

/// To Kubernetes an empty key, such as `resources:` with nothing under it, is an absent one.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
