//! A ResourceQuota in protobuf.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Scope;
use crate::model::{ResourceList, Time};

/// Metadata and spec stay as bytes, so that a status update sends back fields that we do not know.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct ResourceQuota {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) metadata: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) spec: Vec<u8>,
    #[prost(message, required, tag = "3")]
    pub(crate) status: Status,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Identity {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "3")]
    pub(crate) namespace: String,
    #[prost(string, tag = "5")]
    pub(crate) uid: String,
    #[prost(string, tag = "6")]
    pub(crate) resource_version: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Spec {
    #[prost(btree_map = "string, message", tag = "1")]
    pub(crate) hard: ResourceList,
    #[prost(string, repeated, tag = "2")]
    pub(crate) scopes: Vec<String>,
    #[prost(message, required, tag = "3")]
    pub(crate) scope_selector: ScopeSelector,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct ScopeSelector {
    #[prost(message, repeated, tag = "1")]
    pub(crate) match_expressions: Vec<Scope>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Status {
    #[prost(btree_map = "string, message", tag = "1")]
    pub(crate) hard: ResourceList,
    #[prost(btree_map = "string, message", tag = "2")]
    pub(crate) used: ResourceList,
}

/// The part of the metadata that says who last wrote each field.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct ManagedFields {
    #[prost(message, repeated, tag = "17")]
    pub(crate) entries: Vec<Manager>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Manager {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) name: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub(crate) time: Option<Time>,
    #[prost(message, required, tag = "7")]
    pub(crate) fields: FieldSet,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct FieldSet {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) json: Vec<u8>,
}

impl FieldSet {
    /// The names under `status.used` that are in the set.
    pub(super) fn used_names(&self) -> Vec<String> {
        #[derive(Deserialize)]
        struct Root {
            #[serde(rename = "f:status")]
            status: InStatus,
        }
        #[derive(Deserialize)]
        struct InStatus {
            #[serde(rename = "f:used")]
            used: HashMap<String, IgnoredAny>,
        }
        (serde_json::from_slice::<Root>(&self.json).into_iter())
            .flat_map(|root| root.status.used.into_keys())
            .filter_map(|field| field.strip_prefix("f:").map(str::to_owned))
            .collect()
    }
}
