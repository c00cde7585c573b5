//! One object of a manifest, and what can be wrong with it.

use purser_kubernetes_core::is_dns_label;
use serde_json::Value;

use super::ManifestError;
use super::helm::Hook;
use crate::DecodeError;
use crate::fit::{group_of, text};
use crate::object::MAX_NAME_BYTES;

/// Each `{` becomes hundreds of bytes when it is parsed.
const MAX_MAPS: usize = 50_000;

#[derive(Debug, thiserror::Error)]
pub(in crate::fit) enum Problem {
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("{0} must be a whole number of 0 or more, without quotes")]
    NotACount(&'static str),
    #[error("{0} must be a whole number or a percentage")]
    NotAPortion(&'static str),
    #[error("{0:?} is not a valid namespace name")]
    Namespace(String),
    #[error("the cluster has no such apiVersion and kind")]
    NoSuchKind,
    #[error("it is not a Kubernetes object")]
    NotAnObject,
    #[error("{0} is negative")]
    Negative(String),
    #[error("{0} is longer than {MAX_NAME_BYTES} bytes")]
    TooLong(&'static str),
    #[error("there are more than {most} {what}")]
    TooMany { most: usize, what: &'static str },
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

impl From<serde_json::Error> for Problem {
    fn from(error: serde_json::Error) -> Self {
        Self::Decode(error.into())
    }
}

impl From<crate::QuantityError> for Problem {
    fn from(error: crate::QuantityError) -> Self {
        Self::Decode(error.into())
    }
}

#[derive(Clone, Debug)]
pub(in crate::fit) struct Item {
    pub(in crate::fit) api_version: String,
    pub(in crate::fit) kind: String,
    pub(in crate::fit) namespace: String,
    /// Empty where the object has only `generateName`.
    pub(in crate::fit) name: String,
    /// Kind and name, as in `Deployment/web`.
    pub(in crate::fit) label: String,
    /// Its turn when the manifest is applied, from 1. Hooks that come first have 0.
    pub(in crate::fit) position: usize,
    pub(in crate::fit) hook: Option<Hook>,
    pub(in crate::fit) is_from_helm: bool,
    /// Kept as text, which takes a tenth of the memory.
    pub(in crate::fit) json: String,
}

impl Item {
    pub(super) fn parse(json: &str, namespace: &str) -> Result<Self, Problem> {
        if json.bytes().filter(|it| *it == b'{').count() > MAX_MAPS {
            return Err(Problem::TooMany { most: MAX_MAPS, what: "maps in it" });
        }
        Self::of(serde_json::from_str(json)?, namespace)
    }

    /// An object without a namespace goes to `namespace`.
    pub(in crate::fit) fn of(mut value: Value, namespace: &str) -> Result<Self, Problem> {
        drop_nulls(&mut value);
        let field = |field: &'static str| match field.split('.').fold(&value, |it, key| &it[key]) {
            found if text(found).len() > MAX_NAME_BYTES => Err(Problem::TooLong(field)),
            found => Ok(Some(text(found).to_owned()).filter(|it| !it.is_empty())),
        };
        let api_version = field("apiVersion")?.ok_or(Problem::Missing("apiVersion"))?;
        let kind = field("kind")?.ok_or(Problem::Missing("kind"))?;
        let namespace = field("metadata.namespace")?.unwrap_or(namespace.into());
        if !is_dns_label(&namespace) {
            return Err(Problem::Namespace(namespace));
        }
        let (name, prefix) = (field("metadata.name")?, field("metadata.generateName")?);
        let label = format!("{kind}/{}", name.clone().or(prefix).unwrap_or_default());
        let (hook, is_from_helm) = super::helm::marks(&value["metadata"]);
        let fields = value.as_object_mut().ok_or(Problem::NotAnObject)?;
        // The API server ignores a status on create, as in the output of `kubectl get`.
        fields.remove("status");
        let metadata =
            fields.entry("metadata").or_insert_with(|| Value::Object(Default::default()));
        metadata
            .as_object_mut()
            .ok_or(Problem::Missing("metadata"))?
            .insert("namespace".into(), namespace.clone().into());
        let (name, json) = (name.unwrap_or_default(), value.to_string());
        Ok(Self {
            api_version,
            kind,
            namespace,
            name,
            label,
            position: 0,
            hook,
            is_from_helm,
            json,
        })
    }

    pub(in crate::fit) fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub(in crate::fit) fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    pub(in crate::fit) fn blame(&self, problem: impl Into<Problem>) -> ManifestError {
        ManifestError::new(&self.label, problem)
    }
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
