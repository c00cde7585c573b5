//! Objects of any kind, read as JSON.

use std::borrow::Cow;

use kube::api::{ApiResource, ListParams, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::{Client, Resource};
use purser_controller::{JsonSource, api_in};
use purser_quota_core::{Detail, Kind, Object, ObjectKey};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::reader::Read;

/// An object as text. A tree would take far more room, and its limit on depth would let one user's
/// object stall a whole kind.
#[derive(Clone, Debug)]
pub(crate) struct Json<const METADATA_ONLY: bool> {
    identity: ObjectMeta,
    pub(crate) text: String,
}

impl<const METADATA_ONLY: bool> Json<METADATA_ONLY> {
    /// The objects of one namespace, or of all.
    pub(crate) fn source(
        client: &Client,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> JsonSource<Self> {
        JsonSource { api: api_in(client, resource, namespace), selectors: ListParams::default() }
    }

    pub(crate) fn evaluate(self, kind: &Kind) -> Read<Object> {
        let ObjectMeta { namespace, name, .. } = self.identity;
        let detail = if METADATA_ONLY { Detail::Metadata } else { Detail::Whole };
        Read {
            key: ObjectKey::new(&namespace.unwrap_or_default(), &name.unwrap_or_default()),
            value: kind.evaluate(&self.text, detail),
        }
    }
}

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for Json<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Identified {
            metadata: Identity,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let text = Box::<str>::from(Box::<RawValue>::deserialize(deserializer)?).into_string();
        let Identified { metadata: Identity { name, namespace, resource_version } } =
            serde_json::from_str(&text).map_err(D::Error::custom)?;
        Ok(Self {
            identity: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() },
            text,
        })
    }
}

impl<const METADATA_ONLY: bool> Resource for Json<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }
}
