//! The health Leases of every replica of purser's services.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use purser_proto::gateway::v1::HealthLease;
use purser_proto::status::v1::Check;
use purser_service::health::{FAILING_ANNOTATION, LEASE_ANNOTATION, LEASE_LABEL};
use serde_json::Value;

#[derive(PartialEq)]
pub(super) struct Stamp {
    service: String,
    replica: String,
    time: Timestamp,
    deadline: Duration,
    /// Each check with its reason.
    failing: BTreeMap<String, String>,
}

impl Stamp {
    pub(super) fn read(lease: &Value) -> Option<Self> {
        let (metadata, spec) = (&lease["metadata"], &lease["spec"]);
        let failing = metadata["annotations"][FAILING_ANNOTATION].as_str();
        Some(Self {
            service: metadata["labels"][LEASE_LABEL].as_str()?.into(),
            replica: spec["holderIdentity"].as_str()?.into(),
            time: metadata["annotations"][LEASE_ANNOTATION].as_str()?.parse().ok()?,
            deadline: Duration::from_secs(spec["leaseDurationSeconds"].as_u64()?),
            failing: failing.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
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
            failing_checks: (stamp.failing.clone().into_iter())
                .map(|(name, reason)| Check { name, passing: false, reason })
                .collect(),
        }
    };
    stamps.into_iter().map(aged).collect()
}
