//! The registry of evaluators: which kind a resource name counts, and what an object of it uses.

mod device_claims;
mod pod_resources;
pub(crate) mod pods;
mod services;
#[cfg(test)]
mod tests;
pub(crate) mod volume_claims;

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use crate::model::Meta;
use crate::object::ObjectUsage;
use crate::scope::ScopeAttributes;
use crate::usage::{Key, Usage};
use crate::{DecodeError, Object, Quantity, Scope};

/// The rules for one kind that is charged for more than its object count.
trait Evaluator: Sync {
    /// The kind, as it is written after `count/`.
    fn kind(&self) -> &'static str;

    /// The canonical form of a resource name, if it is one of this kind's.
    fn match_name(&self, name: &str) -> Option<Key>;

    /// Whether an object is within a scope. A scope that does not apply to the kind holds none.
    fn match_scope(&self, _scope: &Scope, _attributes: &ScopeAttributes) -> bool {
        false
    }

    /// What an object uses.
    fn evaluate(&self, json: &str) -> Result<Object, DecodeError>;
}

/// Pods come last, as their extended resources would claim any `requests.` name with a slash.
const REGISTRY: [&dyn Evaluator; 4] =
    [&services::Services, &volume_claims::VolumeClaims, &device_claims::DeviceClaims, &pods::Pods];

/// Kinds whose count may be named without `count/`.
const BARE_COUNTS: [&str; 6] = [
    "configmaps",
    "persistentvolumeclaims",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
];

/// Kinds that look countable in discovery, but that Kubernetes exempts.
const EXEMPT: [&str; 2] = ["events", "events.events.k8s.io"];

/// A kind of object, as it is written after `count/`: `pods`, `deployments.apps`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(Arc<str>);

impl Kind {
    pub fn new(group: &str, resource: &str) -> Self {
        match group {
            "" => Self(resource.into()),
            _ => Self(format!("{resource}.{group}").into()),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.0.split_once('.').map_or("", |(_, group)| group)
    }

    /// The plural name.
    pub fn resource(&self) -> &str {
        self.0.split_once('.').map_or(&self.0, |(name, _)| name)
    }

    /// Evaluates an object of this kind from its JSON.
    pub fn evaluate(&self, json: &str, detail: Detail) -> Result<Object, DecodeError> {
        #[derive(Deserialize)]
        struct MetadataOnly {
            metadata: Meta,
        }
        if let (Some(evaluator), Detail::Whole) = (self.evaluator(), detail) {
            return evaluator.evaluate(json);
        }
        let MetadataOnly { metadata } = serde_json::from_str(json)?;
        Ok(Object::new(metadata, self.count_of_one(), ScopeAttributes::default()))
    }

    /// The usage of an object that is only counted.
    pub(crate) fn count_of_one(&self) -> Usage {
        let mut usage = Usage::default();
        usage.add(format!("count/{self}"), Quantity::ONE);
        usage
    }

    fn evaluator(&self) -> Option<&'static dyn Evaluator> {
        REGISTRY.into_iter().find(|it| it.kind() == self.as_str())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How much of each object has to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Detail {
    Metadata,
    Whole,
}

/// What one name of a quota measures: an amount, in the objects of one kind, within scopes.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    kind: Kind,
    key: Key,
    scopes: Arc<[Scope]>,
}

impl Measure {
    /// `None` for a name that nothing tracks. Whether the kind exists is for discovery to say.
    pub fn of(name: &str, scopes: &Arc<[Scope]>) -> Option<Self> {
        let bare = BARE_COUNTS.contains(&name).then_some(name);
        let (kind, key) = match name.strip_prefix("count/").or(bare) {
            Some(kind) if EXEMPT.contains(&kind) => return None,
            Some(kind) => (kind, format!("count/{kind}").into()),
            None => REGISTRY.into_iter().find_map(|it| Some((it.kind(), it.match_name(name)?)))?,
        };
        let (kind, scopes) = (Kind(kind.into()), scopes.clone());
        Some(Self { kind, key, scopes })
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    pub(crate) fn detail(&self) -> Detail {
        let plain_count = self.key.starts_with("count/") && self.scopes.is_empty();
        if plain_count || self.kind.evaluator().is_none() {
            Detail::Metadata
        } else {
            Detail::Whole
        }
    }

    pub(crate) fn covers(&self, attributes: &ScopeAttributes) -> bool {
        self.scopes.iter().all(|scope| {
            let evaluator = self.kind.evaluator();
            evaluator.is_some_and(|it| it.match_scope(scope, attributes))
        })
    }

    /// What an object of the measured kind adds.
    pub(crate) fn amount(&self, object_usage: &ObjectUsage) -> Quantity {
        if self.covers(&object_usage.attributes) {
            object_usage.usage.get(&self.key)
        } else {
            Quantity::ZERO
        }
    }
}
