//! One object of a manifest, and what can be wrong with it.

use serde_json::Value;

use crate::DecodeError;
use crate::object::MAX_NAME_BYTES;

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0} is missing")]
    Missing(&'static str),
    #[error("{0} must be a whole number of 0 or more, without quotes")]
    NotACount(&'static str),
    #[error("{0:?} is not a valid namespace name")]
    Namespace(String),
    #[error("the cluster has no such apiVersion and kind")]
    NoSuchKind,
    #[error("{0} is negative")]
    Negative(String),
    #[error("{0} is longer than {MAX_NAME_BYTES} bytes")]
    TooLong(&'static str),
    #[error("there are more than {most} {what}")]
    TooMany { most: usize, what: &'static str },
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

#[derive(Debug)]
pub(super) struct Item {
    pub(super) group: String,
    pub(super) kind: String,
    pub(super) namespace: String,
    /// Empty where the object has only `generateName`.
    pub(super) name: String,
    pub(super) value: Value,
}

impl Item {
    /// Kind and name, as in `Deployment/web`.
    pub(super) fn label(&self) -> String {
        let generated = self.value["metadata"]["generateName"].as_str();
        let name = generated.filter(|_| self.name.is_empty()).unwrap_or(&self.name);
        format!("{}/{name}", self.kind)
    }
}
