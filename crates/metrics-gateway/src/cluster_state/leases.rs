//! The health Leases of every replica of purser's services.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use purser_proto::gateway::v1::HealthLease;
use purser_proto::status::v1::Check;
use purser_service::health::{FAILING_ANNOTATION, LEASE_ANNOTATION, LEASE_LABEL};
use serde_json::Value;

#[derive(PartialEq)]
pub(super) struct LeaseRecord {
    service: String,
    replica: String,
    time: Timestamp,
    deadline: Duration,
    /// Each check with its reason.
    failing: BTreeMap<String, String>,
}

impl LeaseRecord {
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

/// Each Lease's age, by service and replica. Of a Lease and a copy of it, the newer counts.
pub(super) fn ages(mut records: Vec<&LeaseRecord>, now: Timestamp) -> Vec<HealthLease> {
    records.sort_by_key(|it| (&it.service, &it.replica, std::cmp::Reverse(it.time)));
    records.dedup_by_key(|it| (&it.service, &it.replica));
    let aged = |record: &LeaseRecord| {
        // Another node's clock may be ahead of ours.
        let age = Duration::try_from(now.duration_since(record.time)).unwrap_or_default();
        HealthLease {
            service: record.service.clone(),
            replica: record.replica.clone(),
            age: age.try_into().ok(),
            deadline: record.deadline.try_into().ok(),
            fresh: age <= record.deadline,
            failing_checks: (record.failing.clone().into_iter())
                .map(|(name, reason)| Check { name, passing: false, reason })
                .collect(),
        }
    };
    records.into_iter().map(aged).collect()
}
