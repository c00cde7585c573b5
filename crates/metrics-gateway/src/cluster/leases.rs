//! The health Leases of every replica of purser's services.

use std::time::Duration;

use jiff::Timestamp;
use purser_proto::gateway::v1::HealthLease;
use purser_service::health::{LEASE_ANNOTATION, LEASE_LABEL};
use serde_json::Value;

#[derive(PartialEq)]
pub(super) struct Stamp {
    service: String,
    replica: String,
    time: Timestamp,
    deadline: Duration,
}

impl Stamp {
    pub(super) fn read(lease: &Value) -> Option<Self> {
        let (metadata, spec) = (&lease["metadata"], &lease["spec"]);
        Some(Self {
            service: metadata["labels"][LEASE_LABEL].as_str()?.into(),
            replica: spec["holderIdentity"].as_str()?.into(),
            time: metadata["annotations"][LEASE_ANNOTATION].as_str()?.parse().ok()?,
            deadline: Duration::from_secs(spec["leaseDurationSeconds"].as_u64()?),
        })
    }
}

/// By service and replica. Of a Lease and a copy of it, the newer counts.
pub(super) fn ages(mut stamps: Vec<&Stamp>, now: Timestamp) -> Vec<HealthLease> {
    stamps.sort_by_key(|it| (&it.service, &it.replica, std::cmp::Reverse(it.time)));
    stamps.dedup_by_key(|it| (&it.service, &it.replica));
    let aged = |stamp: &Stamp| {
        // Another node's clock may be ahead of ours.
        let age = Duration::try_from(now.duration_since(stamp.time)).unwrap_or_default();
        HealthLease {
            service: stamp.service.clone(),
            replica: stamp.replica.clone(),
            age: age.try_into().ok(),
            deadline: stamp.deadline.try_into().ok(),
            fresh: age <= stamp.deadline,
        }
    };
    stamps.into_iter().map(aged).collect()
}
