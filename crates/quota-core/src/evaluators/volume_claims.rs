//! What a PersistentVolumeClaim uses, in all and in its storage class.

use serde::Deserialize;

use super::Evaluator;
use crate::model::{Meta, Requirements, ResourceList};
use crate::scope::ScopeAttributes;
use crate::usage::{Key, Usage};
use crate::{DecodeError, Object, Quantity, QuantityError, Rules, Scope};

const STORAGE: &str = "requests.storage";
const CLASS_STORAGE: &str = ".storageclass.storage.k8s.io/requests.storage";
const CLASS_CLAIMS: &str = ".storageclass.storage.k8s.io/persistentvolumeclaims";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Claim {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

/// Read in a pass of its own: `flatten` would buffer the rest of the metadata, and fail on fields
/// that a user has nested deeply.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotated {
    metadata: WithAnnotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WithAnnotations {
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "volume.beta.kubernetes.io/storage-class")]
    storage_class: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    resources: Requirements,
    storage_class_name: Option<String>,
    volume_attributes_class_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocated_resources: ResourceList,
    current_volume_attributes_class_name: String,
    modify_volume_status: Modification,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Modification {
    target_volume_attributes_class_name: String,
}

pub(super) struct VolumeClaims;

impl Evaluator for VolumeClaims {
    fn kind(&self) -> &'static str {
        "persistentvolumeclaims"
    }

    fn match_name(&self, name: &str) -> Option<Key> {
        (name == STORAGE || name.ends_with(CLASS_STORAGE) || name.ends_with(CLASS_CLAIMS))
            .then(|| name.to_owned().into())
    }

    fn match_scope(&self, scope: &Scope, attributes: &ScopeAttributes) -> bool {
        scope.name == "VolumeAttributesClass" && scope.selects(&attributes.classes)
    }

    fn evaluate(&self, json: &str, _: Rules) -> Result<Object, DecodeError> {
        evaluate(json, None)
    }
}

/// `default_class` is what admission would give a claim that is not stored yet.
pub(crate) fn evaluate(json: &str, default_class: Option<&str>) -> Result<Object, DecodeError> {
    let claim: Claim = serde_json::from_str(json)?;
    let annotations = serde_json::from_str::<Annotated>(json)?.metadata.annotations;
    let size = claim.size()?;
    let mut usage = Usage::default();
    usage.add("count/persistentvolumeclaims", Quantity::ONE);
    usage.add(STORAGE, size);
    // The old annotation wins over the field, even when it is empty.
    let class = (annotations.storage_class.as_deref())
        .or(claim.spec.storage_class_name.as_deref())
        .or(default_class);
    if let Some(class) = class.filter(|class| !class.is_empty()) {
        usage.add(format!("{class}{CLASS_CLAIMS}"), Quantity::ONE);
        usage.add(format!("{class}{CLASS_STORAGE}"), size);
    }
    let mut classes = vec![
        claim.spec.volume_attributes_class_name,
        claim.status.current_volume_attributes_class_name,
        claim.status.modify_volume_status.target_volume_attributes_class_name,
    ];
    classes.retain(|class| !class.is_empty());
    let attributes = ScopeAttributes { classes, ..ScopeAttributes::default() };
    Ok(Object::new(claim.metadata, usage, attributes))
}

impl Claim {
    /// The request, or what an expansion has already been granted if that is more.
    fn size(&self) -> Result<Quantity, QuantityError> {
        let Some(request) = self.spec.resources.requests.get("storage") else {
            return Ok(Quantity::ZERO);
        };
        let mut size = request.value()?;
        if let Some(allocated) = self.status.allocated_resources.get("storage") {
            size = allocated.value()?.max(size);
        }
        Ok(size.rounded_up_to_whole())
    }
}
