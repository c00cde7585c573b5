//! Each ledger is a ConfigMap in purser's namespace, which costs the API server far less to write
//! than a custom resource does.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use purser_controller::ObjectKey;
use purser_quota_core::cluster_quota::Ledger;

use super::resources::QUOTA_LABEL;

const PREFIX: &str = "purser-ledger-";
const DATA_KEY: &str = "ledger.json";

/// A ledger as the API server has it. The default is one that does not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Stored {
    pub(super) ledger: Ledger,
    pub(super) owner: Option<OwnerReference>,
    version: Option<String>,
}

impl Stored {
    /// One that cannot be parsed is empty, so it admits nothing until it is counted again.
    pub(super) fn of(ConfigMap { metadata, data, .. }: ConfigMap) -> Self {
        let json = data.as_ref().and_then(|data| data.get(DATA_KEY));
        Self {
            ledger: json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
            owner: metadata.owner_references.into_iter().flatten().next(),
            version: metadata.resource_version,
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.version.is_some()
    }

    /// Only to guess which copy is newer: a wrong guess costs a conflict.
    pub(super) fn age_rank(&self) -> u64 {
        self.version.as_ref().and_then(|version| version.parse().ok()).unwrap_or(0)
    }
}

pub(super) struct Store {
    pub(super) api: Api<ConfigMap>,
    pub(super) namespace: String,
}

impl Store {
    pub(super) fn key(&self, quota: &str) -> ObjectKey {
        ObjectKey::new(&self.namespace, format!("{PREFIX}{quota}"))
    }

    pub(super) fn quota_of(key: &ObjectKey) -> Option<&str> {
        key.name.strip_prefix(PREFIX)
    }

    pub(super) async fn read(&self, quota: &str) -> kube::Result<Stored> {
        Ok(self.api.get_opt(&self.key(quota).name).await?.map(Stored::of).unwrap_or_default())
    }

    /// Writes over the version that `next` was made from. `None` if that is no longer current.
    pub(super) async fn write(&self, quota: &str, next: Stored) -> kube::Result<Option<Stored>> {
        let name = self.key(quota).name;
        let json = serde_json::to_string(&next.ledger).map_err(kube::Error::SerdeError)?;
        let map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some([(QUOTA_LABEL.into(), quota.into())].into()),
                owner_references: Some(Vec::from_iter(next.owner.clone())),
                resource_version: next.version.clone(),
                // One empty entry turns off field tracking, which is much of the cost of a write.
                managed_fields: Some(vec![ManagedFieldsEntry::default()]),
                ..ObjectMeta::default()
            },
            data: Some([(DATA_KEY.into(), json)].into()),
            ..ConfigMap::default()
        };
        let params = PostParams::default();
        let written = match next.exists() {
            true => self.api.replace(&name, &params, &map).await,
            false => self.api.create(&params, &map).await,
        };
        match written {
            Ok(map) => Ok(Some(Stored { version: map.metadata.resource_version, ..next })),
            Err(kube::Error::Api(it)) if it.code == 409 || (it.code == 404 && next.exists()) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
