//! Signers, Secrets and ConfigMaps, in forms that nothing the API server accepts fails to fit.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::crd::Signer;
use crate::metadata::lean;

/// Spec and status are decoded later and apart, so that neither can spoil the other.
#[derive(kube::Resource, Clone, Debug, Deserialize)]
#[resource(inherit = Signer)]
pub(super) struct RawSigner {
    #[serde(deserialize_with = "lean")]
    pub(super) metadata: ObjectMeta,
    #[serde(default)]
    pub(super) spec: Value,
    #[serde(default)]
    pub(super) status: Value,
}

/// Its `Debug` would show the key, so it is never logged.
#[derive(kube::Resource, Clone, Debug, Deserialize)]
#[resource(inherit = core::v1::Secret)]
pub(super) struct Secret {
    #[serde(deserialize_with = "lean")]
    metadata: ObjectMeta,
    data: Option<BTreeMap<String, Option<ByteString>>>,
}

#[derive(kube::Resource, Clone, Debug, Deserialize)]
#[resource(inherit = core::v1::ConfigMap)]
pub(super) struct ConfigMap {
    #[serde(deserialize_with = "lean")]
    metadata: ObjectMeta,
    pub(super) data: Option<BTreeMap<String, String>>,
}

impl RawSigner {
    /// The reason of the Ready condition, even if the rest of the status cannot be read.
    pub(super) fn ready_reason(&self) -> Option<&str> {
        let conditions = self.status["conditions"].as_array()?;
        conditions.iter().find(|condition| condition["type"] == "Ready")?["reason"].as_str()
    }
}

impl Secret {
    /// Empty if there is no such key.
    pub(super) fn file(&self, key: &str) -> &[u8] {
        match self.data.as_ref().and_then(|data| data.get(key)) {
            Some(Some(bytes)) => bytes.0.as_slice(),
            _ => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn objects_are_read_whatever_their_managed_fields_hold() {
        let object = json!({
            "metadata": {"generation": 2, "managedFields": [{"time": "9999-12-31T23:59:59Z"}]},
            "data": {"key": "YQ=="},
        });
        assert!(from_value::<ObjectMeta>(object["metadata"].clone()).is_err());
        assert_eq!(from_value::<RawSigner>(object.clone()).unwrap().metadata.generation, Some(2));
        assert_eq!(from_value::<Secret>(object.clone()).unwrap().file("key"), b"a");
        assert_eq!(from_value::<ConfigMap>(object).unwrap().data.unwrap()["key"], "YQ==");
    }
}
