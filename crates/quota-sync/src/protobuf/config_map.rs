//! ConfigMaps, for the ledgers: they are read and written for every request that is admitted.

use std::collections::BTreeMap;

use http::Request;
use kube::Client;
use prost::Message;

use super::calls;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ConfigMap {
    #[prost(message, required, tag = "1")]
    pub(crate) metadata: Metadata,
    #[prost(btree_map = "string, string", tag = "2")]
    pub(crate) data: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Metadata {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    /// Empty for one that is to be created.
    #[prost(string, tag = "6")]
    pub(crate) resource_version: String,
    #[prost(btree_map = "string, string", tag = "11")]
    pub(crate) labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "13")]
    pub(crate) owner_references: Vec<OwnerReference>,
    #[prost(message, repeated, tag = "17")]
    pub(crate) managed_fields: Vec<()>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct OwnerReference {
    #[prost(string, tag = "1")]
    pub(crate) kind: String,
    #[prost(string, tag = "3")]
    pub(crate) name: String,
    #[prost(string, tag = "4")]
    pub(crate) uid: String,
    #[prost(string, tag = "5")]
    pub(crate) api_version: String,
}

pub(crate) async fn get(
    client: &Client,
    namespace: &str,
    name: &str,
) -> kube::Result<Option<ConfigMap>> {
    calls::get(client, format!("/api/v1/namespaces/{namespace}/configmaps/{name}")).await
}

/// Creates a ConfigMap, or replaces the version that it names. Returns the new version.
pub(crate) async fn write(
    client: &Client,
    namespace: &str,
    map: &ConfigMap,
) -> kube::Result<String> {
    let collection = format!("/api/v1/namespaces/{namespace}/configmaps");
    let request = match map.metadata.resource_version.as_str() {
        "" => Request::post(collection),
        _ => Request::put(format!("{collection}/{}", map.metadata.name)),
    };
    calls::write(client, request, "ConfigMap", &map.encode_to_vec()).await
}
