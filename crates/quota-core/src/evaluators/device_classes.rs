//! The extended resources that a claim's devices are charged as, by their DeviceClass.

use std::collections::HashMap;

use serde::Deserialize;

use super::device_claims::CLASS_DEVICES;
use super::{Evaluator, RESOURCE_CLAIMS};
use crate::model::Meta;
use crate::scope::ScopeAttributes;
use crate::usage::{Key, Usage};
use crate::{DecodeError, Object, Quantity, Rules};

/// With a class's name, an extended resource that every class has.
pub(crate) const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceClass {
    metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    extended_resource_name: Option<String>,
}

/// Evaluates a class to what one of its devices uses: one of its `extendedResourceName`, if any.
pub(super) struct DeviceClassNames;

impl Evaluator for DeviceClassNames {
    fn kind(&self) -> &'static str {
        "deviceclasses.resource.k8s.io"
    }

    fn match_name(&self, _: &str) -> Option<Key> {
        None
    }

    fn evaluate(&self, json: &str, _: Rules) -> Result<Object, DecodeError> {
        let DeviceClass { metadata, spec } = serde_json::from_str(json)?;
        let mut usage = Usage::default();
        if let Some(name) = spec.extended_resource_name.filter(|it| !it.ends_with(CLASS_DEVICES)) {
            usage.add(format!("requests.{name}"), Quantity::ONE);
        }
        Ok(Object::new(metadata, usage, ScopeAttributes::default()))
    }
}

/// Each DeviceClass, with the key of its `extendedResourceName`.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct DeviceClasses(HashMap<String, Option<Key>>);

impl DeviceClasses {
    pub(crate) fn insert(&mut self, class: &str, usage: &Usage) {
        self.0.insert(class.into(), usage.iter().next().map(|(key, _)| key.clone()));
    }

    /// Whether some class provides an extended resource.
    pub(crate) fn provide(&self, resource: &str) -> bool {
        let mut names = self.0.values().flatten().filter_map(|it| it.strip_prefix("requests."));
        names.any(|it| it == resource)
            || resource.strip_prefix(IMPLICIT_PREFIX).is_some_and(|it| self.0.contains_key(it))
    }

    /// The usage of a claim for those of a pod's extended resources that a class provides.
    pub(crate) fn claim_for(&self, pod: &Usage) -> Option<Usage> {
        let mut claim = RESOURCE_CLAIMS.count_of_one();
        for (class, name) in &self.0 {
            let by_name = name.as_ref().map_or(Quantity::ZERO, |it| pod.get(it));
            let devices = by_name + pod.get(&format!("requests.{IMPLICIT_PREFIX}{class}"));
            if devices.is_positive() {
                claim.add(format!("{class}{CLASS_DEVICES}"), devices);
            }
        }
        (claim != claim.count_only()).then(|| self.charge(&claim, pod))
    }

    /// A claim's usage with its extended resources worked out afresh, less what a pod has `paid`.
    pub(crate) fn charge(&self, claim: &Usage, paid: &Usage) -> Usage {
        let (mut usage, mut extended) = (claim.count_only(), Usage::default());
        for (key, devices) in claim.iter() {
            let Some(class) = key.strip_suffix(CLASS_DEVICES) else { continue };
            usage.add(key.clone(), devices);
            extended.add(format!("requests.{IMPLICIT_PREFIX}{class}"), devices);
            if let Some(Some(key)) = self.0.get(class) {
                extended.add(key.clone(), devices);
            }
        }
        for (key, devices) in extended.iter() {
            usage.add(key.clone(), devices - paid.get(key));
        }
        usage
    }
}
