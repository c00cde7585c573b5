//! Tells a custom object that makes pods or volumes from plain configuration.
//!
//! It reads JSON text, since a custom object may be large and nearly all of it is ignored.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

pub(super) type Fields<'a> = BTreeMap<Cow<'a, str>, &'a RawValue>;

const MAX_DEPTH: usize = 16;
/// Policies quote the fields of the pods that they are about.
const POLICY_GROUPS: [&str; 6] = [
    "kyverno.io",
    "gatekeeper.sh",
    "kubewarden.io",
    "wgpolicyk8s.io",
    "openreports.io",
    "purser.dev",
];
const POD_FIELDS: [&str; 12] = [
    "affinity",
    "container",
    "containers",
    "image",
    "imagename",
    "jobtemplate",
    "nodesets",
    "podspec",
    "podtemplate",
    "steps",
    "tolerations",
    "workloadref",
];
const VOLUME_FIELDS: [&str; 8] = [
    "datavolumetemplates",
    "persistence",
    "persistentvolumeclaim",
    "storageclass",
    "storageclassname",
    "storagesize",
    "volumeclaimtemplate",
    "volumeclaimtemplates",
];
/// Directly under `spec`, these name a chart, a folder or a pipeline that the object installs or runs.
const INSTALLER_FIELDS: [&str; 8] = [
    "chart",
    "chartref",
    "destination",
    "generators",
    "pipelineref",
    "prune",
    "taskref",
    "workflowtemplateref",
];

/// The path below `spec` of a field that only an object which makes pods or volumes would have, and an
/// empty value of that field's type. The fields of `spec` in `known` are passed over.
pub(in crate::fit) fn sign(
    group: &str,
    spec: &RawValue,
    known: &[&str],
) -> Option<(Vec<String>, &'static str)> {
    if POLICY_GROUPS
        .iter()
        .any(|it| group.strip_suffix(it).is_some_and(|it| it.is_empty() || it.ends_with('.')))
    {
        return None;
    }
    let mut path = Vec::new();
    find(spec, known, &mut path, 0).map(|empty| (path, empty))
}

fn find(
    value: &RawValue,
    known: &[&str],
    path: &mut Vec<String>,
    depth: usize,
) -> Option<&'static str> {
    let value = Some(value.get()).filter(|_| depth < MAX_DEPTH)?;
    if value.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(value).ok()?;
        return items.into_iter().find_map(|it| find(it, &[], path, depth + 1));
    }
    let fields: Fields<'_> = value.starts_with('{').then(|| serde_json::from_str(value).ok())??;
    // A Kafka topic's replicas are not pods.
    let known = if fields.contains_key("partitions") { &["replicas"] } else { known };
    fields.into_iter().filter(|(key, _)| !known.contains(&&**key)).find_map(|(key, field)| {
        let empty = empty_like(field)?;
        let is_sign = is_sign(path.last().map(String::as_str), &key.to_lowercase(), empty);
        let is_free_text = matches!(&*key, "labels" | "annotations" | "matchLabels" | "metadata");
        path.push(key.into_owned());
        let found = is_sign
            .then_some(empty)
            .or_else(|| (!is_free_text).then(|| find(field, &[], path, depth + 1))?);
        found.is_none().then(|| path.pop());
        found
    })
}

fn is_sign(parent: Option<&str>, key: &str, empty: &str) -> bool {
    let is_count = key.ends_with("replicas")
        || matches!(key, "replicacount" | "instances" | "numberofinstances");
    match (parent, key) {
        _ if is_count => empty == "0",
        (Some("resources"), "requests" | "limits")
        | (Some("storage" | "volume"), "size" | "capacity") => true,
        (None, "size" | "members" | "nodes" | "count") => empty == "0",
        (None, "nodeselector" | "storage") => true,
        (None, key) if INSTALLER_FIELDS.contains(&key) => true,
        _ => POD_FIELDS.contains(&key) || VOLUME_FIELDS.contains(&key),
    }
}

fn empty_like(value: &RawValue) -> Option<&'static str> {
    Some(match value.get().bytes().next()? {
        b'n' => return None,
        b'{' => "{}",
        b'[' => "[]",
        b'"' => "\"\"",
        b't' | b'f' => "true",
        _ => "0",
    })
}
