//! The registry of evaluators: which kind a resource name counts, and what an object of it uses.
//!
//! Any namespaced kind is counted as `count/…` with no code. To charge a kind for more than that:
//!
//! 1. Add an evaluator beside `services.rs`, and list it before `Pods` in `REGISTRY`. It must add the
//!    kind's `count/…` too.
//! 2. Allow its resource names in `cluster_quota/schema.rs`, and remove the narrower rule from
//!    `tests/released/crds.txt`.
//! 3. If an update can increase its usage, say when in quota-sync's `webhook_config/rules.rs`.
//! 4. Add its API group to `CHARGED_GROUPS` in `fit/manifest/essentials.rs`, or the check drops its
//!    spec.
//! 5. Add it to the chart's `quotaSync.count.resources`.
//! 6. Test it in `tests.rs` and `tests/tests/clusterquota/kinds.rs`.

pub(crate) mod device_claims;
pub(crate) mod device_classes;
mod measure;
pub(crate) mod pod_resources;
pub(crate) mod pods;
mod services;
#[cfg(test)]
mod tests;
pub(crate) mod volume_claims;

use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;

pub use self::measure::Measure;
use crate::model::Meta;
use crate::scope::ScopeAttributes;
use crate::usage::{Key, Usage};
use crate::{DecodeError, Object, Quantity, Rules, Scope};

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
    fn evaluate(&self, json: &str, rules: Rules) -> Result<Object, DecodeError>;
}

/// Pods come last, as their extended resources would claim any `requests.` name with a slash.
const REGISTRY: [&dyn Evaluator; 5] = [
    &services::Services,
    &device_classes::DeviceClassNames,
    &volume_claims::VolumeClaims,
    &device_claims::DeviceClaims,
    &pods::Pods,
];

pub(crate) static PODS: LazyLock<Kind> = LazyLock::new(|| Kind(pods::Pods.kind().into()));
pub(crate) static RESOURCE_CLAIMS: LazyLock<Kind> =
    LazyLock::new(|| Kind(device_claims::DeviceClaims.kind().into()));
/// The one kind that is watched though it has no namespace, and no quota counts it.
pub(crate) static DEVICE_CLASSES: LazyLock<Kind> =
    LazyLock::new(|| Kind(device_classes::DeviceClassNames.kind().into()));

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

    pub fn is_namespaced(&self) -> bool {
        *self != *DEVICE_CLASSES
    }

    /// Whether the objects are ResourceClaims, which DeviceClasses say more about.
    pub fn is_resource_claims(&self) -> bool {
        *self == *RESOURCE_CLAIMS
    }

    /// Whether the objects are claims, of volumes or of devices.
    pub(crate) fn is_claims(&self) -> bool {
        self.is_resource_claims() || self.as_str() == "persistentvolumeclaims"
    }

    /// Whether an object is charged for more than its count.
    pub(crate) fn has_evaluator(&self) -> bool {
        self.evaluator().is_some()
    }

    /// Evaluates an object of this kind from its JSON.
    pub fn evaluate(
        &self,
        json: &str,
        detail: Detail,
        rules: Rules,
    ) -> Result<Object, DecodeError> {
        #[derive(Deserialize)]
        struct MetadataOnly {
            metadata: Meta,
        }
        if let (Some(evaluator), Detail::Whole) = (self.evaluator(), detail) {
            return evaluator.evaluate(json, rules);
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
