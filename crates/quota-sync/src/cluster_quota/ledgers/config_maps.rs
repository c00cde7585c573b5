//! Ledgers and member lists are ConfigMaps in purser's namespace, which cost the API server far less
//! to write than a custom resource does.

use std::sync::Arc;

use k8s_openapi::api::core::v1;
use kube::Client;
use purser_quota_core::cluster_quota::{Ledger, MemberList};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster_quota::resources::{API_VERSION, QUOTA_KIND, QUOTA_LABEL};
use crate::protobuf::config_map::{self, ConfigMap, Metadata, OwnerReference};

/// What is stored for each quota, as JSON in a ConfigMap of its own.
pub(super) trait Document: Default + Serialize + DeserializeOwned {
    /// The ConfigMap's name is this, and then the quota's.
    const PREFIX: &str;
    const KEY: &str;
}

impl Document for Ledger {
    const PREFIX: &str = "purser-ledger-";
    const KEY: &str = "ledger.json";
}

impl Document for MemberList {
    const PREFIX: &str = "purser-members-";
    const KEY: &str = "members.json";
}

/// A document as the API server has it. The default is one that does not exist.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::cluster_quota) struct Stored<T> {
    pub(super) value: Arc<T>,
    /// The uid of the quota that owns it.
    pub(super) owner: Option<String>,
    pub(super) version: String,
}

/// One of the ConfigMaps that the watch shows.
#[derive(Debug, PartialEq)]
pub(in crate::cluster_quota) enum LedgerConfigMap {
    Ledger(Stored<Ledger>),
    MemberList(Stored<MemberList>),
}

impl LedgerConfigMap {
    pub(super) fn of(v1::ConfigMap { metadata, data, .. }: v1::ConfigMap) -> Option<Self> {
        let (name, data) = (metadata.name?, data.unwrap_or_default());
        let owner = metadata.owner_references.into_iter().flatten().next().map(|it| it.uid);
        let version = metadata.resource_version.unwrap_or_default();
        if name.starts_with(Ledger::PREFIX) {
            return Some(Self::Ledger(parse(data.get(Ledger::KEY), owner, version)));
        }
        let list = || Self::MemberList(parse(data.get(MemberList::KEY), owner, version));
        name.starts_with(MemberList::PREFIX).then(list)
    }
}

/// One that cannot be parsed is empty, so it admits nothing until it is counted again.
fn parse<T: Document>(json: Option<&String>, owner: Option<String>, version: String) -> Stored<T> {
    let value = json.and_then(|json| serde_json::from_str::<T>(json).ok()).unwrap_or_default();
    Stored { value: value.into(), owner, version }
}

pub(super) struct ConfigMaps {
    pub(super) client: Client,
    pub(super) namespace: String,
}

impl ConfigMaps {
    pub(super) async fn read<T: Document>(&self, quota: &str) -> kube::Result<Stored<T>> {
        let name = format!("{}{quota}", T::PREFIX);
        let ConfigMap { mut metadata, data } =
            config_map::get(&self.client, &self.namespace, &name).await?.unwrap_or_default();
        let owner = metadata.owner_references.pop().map(|it| it.uid);
        Ok(parse(data.get(T::KEY), owner, metadata.resource_version))
    }

    /// Writes over the version that `next` names. `None` if that is no longer current.
    pub(super) async fn write<T: Document>(
        &self,
        quota: &str,
        next: Stored<T>,
    ) -> kube::Result<Option<Stored<T>>> {
        let json = serde_json::to_string(&next.value).map_err(kube::Error::SerdeError)?;
        let owner = |uid: &String| OwnerReference {
            api_version: API_VERSION.into(),
            kind: QUOTA_KIND.into(),
            name: quota.into(),
            uid: uid.clone(),
        };
        let metadata = Metadata {
            name: format!("{}{quota}", T::PREFIX),
            resource_version: next.version.clone(),
            labels: [(QUOTA_LABEL.into(), quota.into())].into(),
            owner_references: next.owner.iter().map(owner).collect(),
            // One empty entry turns off field tracking, which is much of the cost of a write.
            managed_fields: vec![()],
        };
        let map = ConfigMap { metadata, data: [(T::KEY.into(), json)].into() };
        match config_map::write(&self.client, &self.namespace, &map).await {
            Ok(version) => Ok(Some(Stored { version, ..next })),
            Err(kube::Error::Api(it))
                if it.code == 409 || (it.code == 404 && !next.version.is_empty()) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}
