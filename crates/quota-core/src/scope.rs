//! The scopes that narrow a quota, and the traits of an object that they look at.

use std::fmt;

/// Everything about an object that a scope can ask.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ScopeAttributes {
    /// The pod has `activeDeadlineSeconds`. It says nothing about deletion.
    pub(crate) terminating: bool,
    pub(crate) best_effort: bool,
    pub(crate) cross_namespace_affinity: bool,
    /// The pod is behind purser's scheduling gate. No scope asks that, but every ClusterQuota does.
    pub(crate) waiting: bool,
    /// A pod's priority class, or the volume attributes classes that a claim refers to.
    pub(crate) classes: Vec<String>,
}

/// One entry of `scopes` or `scopeSelector`. An object must meet them all.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Scope {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub operator: String,
    #[prost(string, repeated, tag = "3")]
    pub values: Vec<String>,
}

impl Scope {
    /// What a bare entry of `scopes` means.
    pub fn exists(name: impl Into<String>) -> Self {
        Self { name: name.into(), operator: "Exists".into(), values: Vec::new() }
    }

    /// Any one class is enough, so a claim can be both `In` and `NotIn` the same values.
    pub(crate) fn selects(&self, classes: &[String]) -> bool {
        let listed = |class| self.values.contains(class);
        match self.operator.as_str() {
            "Exists" => !classes.is_empty(),
            "DoesNotExist" => classes.is_empty(),
            "In" => classes.iter().any(listed),
            "NotIn" => classes.is_empty() || !classes.iter().all(listed),
            _ => false,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, operator, values } = self;
        match operator.as_str() {
            "Exists" => f.write_str(name),
            _ if values.is_empty() => write!(f, "{name} {operator}"),
            _ => write!(f, "{name} {operator} ({})", values.join(", ")),
        }
    }
}
