//! The busiest kinds over Kubernetes' protobuf, which costs both ends far less than JSON.

mod calls;
pub(crate) mod config_map;
mod framing;
mod list_watch;
#[cfg(test)]
mod tests;

pub(crate) use self::calls::{namespace_labels, patch, update_quota_status};
pub(crate) use self::list_watch::ProtobufListWatch;
