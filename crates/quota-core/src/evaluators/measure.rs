//! From a resource name in a quota to the objects and the amount that it counts.

use std::sync::Arc;

use super::device_classes::IMPLICIT_PREFIX;
use super::{DEVICE_CLASSES, Detail, Kind, PODS, REGISTRY, RESOURCE_CLAIMS};
use crate::object::ObjectUsage;
use crate::scope::ScopeAttributes;
use crate::usage::Key;
use crate::{Quantity, Scope};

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

/// What one name of a quota measures: an amount, in the objects of one kind, within scopes.
/// An extended resource is measured in ResourceClaims too.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    kind: Kind,
    key: Key,
    scopes: Arc<[Scope]>,
    /// A pod behind purser's gate adds nothing.
    spares_waiting: bool,
}

impl Measure {
    /// `None` for a name that nothing tracks. Whether the kind exists is for discovery to say.
    pub fn of(name: &str, scopes: &Arc<[Scope]>) -> Option<Self> {
        let bare = BARE_COUNTS.contains(&name).then_some(name);
        let (kind, key) = match name.strip_prefix("count/").or(bare) {
            Some(kind) if EXEMPT.contains(&kind) || kind == DEVICE_CLASSES.as_str() => return None,
            Some(kind) => (kind, format!("count/{kind}").into()),
            None => REGISTRY.into_iter().find_map(|it| Some((it.kind(), it.match_name(name)?)))?,
        };
        let (kind, scopes) = (Kind(kind.into()), scopes.clone());
        Some(Self { kind, key, scopes, spares_waiting: false })
    }

    /// The measure as a ClusterQuota has it. A waiting pod is still a stored object to `count/pods`.
    pub(crate) fn sparing_waiting_pods(self) -> Self {
        Self { spares_waiting: self.kind == *PODS && !self.key.starts_with("count/"), ..self }
    }

    pub(crate) fn spares_waiting(&self) -> bool {
        self.spares_waiting
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// The kinds whose objects may add to it, under the newest rules.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        [&self.kind].into_iter().chain(self.counts_claims().then_some(&*RESOURCE_CLAIMS))
    }

    pub(crate) fn counts(&self, kind: &Kind) -> bool {
        self.kinds().any(|it| it == kind)
    }

    /// Whether a change in the objects of a kind may change it.
    pub(crate) fn depends_on(&self, kind: &Kind) -> bool {
        self.counts(kind) || self.counts_claims() && !kind.is_namespaced()
    }

    /// Whether it is an extended resource that claims can use. No scope holds a claim.
    pub(crate) fn counts_claims(&self) -> bool {
        self.scopes.is_empty() && self.extended_resource().is_some()
    }

    /// The `example.com/gpu` of `requests.example.com/gpu`.
    pub(crate) fn extended_resource(&self) -> Option<&str> {
        let resource = self.key.strip_prefix("requests.").filter(|_| self.kind.as_str() == "pods");
        resource.filter(|it| it.contains('/'))
    }

    /// The class in `requests.deviceclass.resource.kubernetes.io/CLASS`.
    pub(crate) fn device_class(&self) -> Option<&str> {
        self.extended_resource()?.strip_prefix(IMPLICIT_PREFIX)
    }

    pub(crate) fn has_scope(&self, name: &str) -> bool {
        self.scopes.iter().any(|it| it.name == name)
    }

    pub(crate) fn is_of_storage_class(&self) -> bool {
        self.key.contains(".storageclass.storage.k8s.io/")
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
        !(self.spares_waiting && attributes.waiting)
            && self.scopes.iter().all(|scope| {
                let evaluator = self.kind.evaluator();
                evaluator.is_some_and(|it| it.match_scope(scope, attributes))
            })
    }

    /// What an object of a measured kind adds.
    pub(crate) fn amount(&self, object_usage: &ObjectUsage) -> Quantity {
        if self.covers(&object_usage.attributes) {
            object_usage.usage.get(&self.key)
        } else {
            Quantity::ZERO
        }
    }
}
