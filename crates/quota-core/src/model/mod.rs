//! The few fields of Kubernetes objects that quotas depend on.
//!
//! Each type reads both protobuf and JSON, and skips every other field without allocating.
//! Tags are those of `generated.proto` in `k8s.io/api`.

mod meta;
pub(crate) mod pod;
mod resources;

pub(crate) use meta::{Meta, Time};
pub(crate) use resources::{Amount, Requirements, ResourceList};
