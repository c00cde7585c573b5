//! Signers, Secrets and ConfigMaps, in forms that nothing the API server accepts fails to fit.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

/// Spec and status are decoded later and apart, so that neither can spoil the other.
#[derive(Deserialize)]
pub(super) struct RawSigner {
    pub(super) metadata: ObjectMeta,
    #[serde(default)]
    pub(super) spec: Value,
    #[serde(default)]
    pub(super) status: Value,
}

#[derive(Deserialize)]
pub(super) struct Secret {
    pub(super) metadata: ObjectMeta,
    data: Option<BTreeMap<String, Option<ByteString>>>,
}

#[derive(Deserialize)]
pub(super) struct ConfigMap {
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
    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.data.iter().flat_map(BTreeMap::keys).map(String::as_str)
    }

    /// Empty if there is no such key.
    pub(super) fn file(&self, key: &str) -> &[u8] {
        match self.data.as_ref().and_then(|data| data.get(key)) {
            Some(Some(bytes)) => bytes.0.as_slice(),
            _ => &[],
        }
    }
}
