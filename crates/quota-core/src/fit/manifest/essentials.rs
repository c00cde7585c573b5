//! Cuts a document down to what a check depends on. So a Secret's data never leaves its machine, and
//! memory follows the workloads and not the file.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::helm::{HOOK_ANNOTATION, MANAGED_BY_LABEL};
use super::signs::{Fields, sign};
use super::{ManifestError, Problem, is_built_in};
use crate::fit::{group_of, text};

/// The API groups in which a spec can change what is charged.
const CHARGED_GROUPS: [&str; 7] =
    ["", "apps", "autoscaling", "autoscaling.k8s.io", "batch", "purser.dev", "resource.k8s.io"];
/// The fields beside `spec` that RuntimeClasses and PriorityClasses are read by.
const CLASS_FIELDS: [&str; 3] = ["overhead", "globalDefault", "value"];
const MAX_LIST_DEPTH: usize = 8;

/// Each object of a document, which is JSON and may be a list.
pub fn essentials(document: &RawValue, is_from_helm: bool) -> Result<Vec<String>, ManifestError> {
    let mut reader = Reader { is_from_helm, found: Vec::new() };
    reader
        .read(document, ("", ""), 0)
        .map_err(|problem| ManifestError::new("an object", problem))?;
    Ok(reader.found)
}

struct Reader {
    is_from_helm: bool,
    found: Vec<String>,
}

impl Reader {
    /// `implied` is the apiVersion and kind that the API leaves out of the items of a PodList and the like.
    fn read(
        &mut self,
        document: &RawValue,
        implied: (&str, &str),
        depth: usize,
    ) -> Result<(), Problem> {
        if depth > MAX_LIST_DEPTH {
            return Err(Problem::TooMany { most: MAX_LIST_DEPTH, what: "lists around it" });
        }
        let fields: Fields<'_> = match document.get().bytes().next() {
            Some(b'n') => return Ok(()),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(document.get())?;
                return items.into_iter().try_for_each(|it| self.read(it, implied, depth + 1));
            }
            Some(b'{') => serde_json::from_str(document.get())?,
            _ => return Err(Problem::NotAnObject),
        };
        let field = |name: &'static str, implied: &str| {
            let given = fields.get(name).and_then(|it| String::deserialize(*it).ok());
            Some(given.unwrap_or(implied.into()))
                .filter(|it| !it.is_empty())
                .ok_or(Problem::Missing(name))
        };
        let (kind, version) = (field("kind", implied.1)?, field("apiVersion", implied.0)?);
        match kind.strip_suffix("List").zip(fields.get("items")) {
            Some(("", items)) => self.read(items, ("", ""), depth + 1),
            Some((kind, items)) => self.read(items, (&version, kind), depth + 1),
            None => self.keep(fields, &version, &kind),
        }
    }

    fn keep(&mut self, fields: Fields<'_>, version: &str, kind: &str) -> Result<(), Problem> {
        let group = group_of(version);
        let metadata = self.metadata(fields.get("metadata").copied(), kind)?;
        let spec = fields.get("spec").map(|it| spec(it, group, kind)).transpose()?.flatten();
        let [version, kind] = [to_raw_value(version)?, to_raw_value(kind)?];
        let mut kept: Fields<'_> = fields;
        kept.retain(|key, _| {
            matches!(group, "node.k8s.io" | "scheduling.k8s.io") && CLASS_FIELDS.contains(&&**key)
        });
        let always = [("apiVersion", &*version), ("kind", &*kind), ("metadata", &*metadata)];
        kept.extend(
            always
                .into_iter()
                .chain(spec.as_deref().map(|it| ("spec", it)))
                .map(|(key, it)| (key.into(), it)),
        );
        self.found.push(serde_json::to_string(&kept)?);
        Ok(())
    }

    fn metadata(&self, metadata: Option<&RawValue>, kind: &str) -> Result<Box<RawValue>, Problem> {
        let is_kept = |key: &str| {
            kind == "Namespace" && !key.starts_with("kubectl.kubernetes.io/")
                || [HOOK_ANNOTATION, MANAGED_BY_LABEL].contains(&key)
                || key.ends_with("kubernetes.io/storage-class")
                || key.ends_with("kubernetes.io/is-default-class")
        };
        let (metadata, mut kept) = (fields_of(metadata), json!({}));
        for (key, value) in &metadata {
            if matches!(&**key, "name" | "generateName" | "namespace")
                && value.get().starts_with('"')
            {
                kept[&**key] = Value::deserialize(*value)?;
            }
        }
        for map in ["labels", "annotations"] {
            for (key, value) in
                fields_of(metadata.get(map).copied()).into_iter().filter(|it| is_kept(&it.0))
            {
                kept[map][&*key] = String::deserialize(value).unwrap_or_default().into();
            }
        }
        if self.is_from_helm && text(&kept["labels"][MANAGED_BY_LABEL]).is_empty() {
            kept["labels"][MANAGED_BY_LABEL] = "Helm".into();
        }
        Ok(to_raw_value(&kept)?)
    }
}

fn spec<'a>(
    spec: &'a RawValue,
    group: &str,
    kind: &str,
) -> Result<Option<Cow<'a, RawValue>>, Problem> {
    let has_pod_template = || {
        let pod = ["template", "spec"]
            .iter()
            .try_fold(spec, |it, key| fields_of(Some(it)).get(*key).copied());
        fields_of(pod).contains_key("containers")
    };
    if (group, kind) == ("apiextensions.k8s.io", "CustomResourceDefinition") {
        return Ok(Some(Cow::Owned(to_raw_value(&serde_json::from_str::<super::Definition>(
            spec.get(),
        )?)?)));
    }
    if CHARGED_GROUPS.contains(&group)
        || (group, kind) == ("keda.sh", "ScaledObject")
        || has_pod_template()
    {
        return Ok(Some(Cow::Borrowed(spec)));
    }
    // Of any other spec only the sign is kept, since the rest may hold passwords.
    let Some((path, empty)) = sign(group, spec, &[]).filter(|_| !is_built_in(group)) else {
        return Ok(None);
    };
    let pruned = path
        .into_iter()
        .rfold(serde_json::from_str(empty)?, |inner: Value, key| json!({key: inner}));
    Ok(Some(Cow::Owned(to_raw_value(&pruned)?)))
}

/// Empty for anything but a map.
fn fields_of(value: Option<&RawValue>) -> Fields<'_> {
    value.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default()
}
