//! When this replica first saw each reservation, and when the reserved objects then appeared.
//!
//! All times are on its own monotonic clock: no other replica's clock is trusted.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::ledger::{Ledger, Reservation};
use crate::ChargeLifetime;
use crate::object::hash_uid;

/// How long an arrival speaks for its workload and its namespace.
const MEMORY: Duration = Duration::from_secs(30);
const MAX_AWAITED: usize = 50_000;

#[derive(Debug, Default)]
pub(super) struct Arrivals {
    pub(super) lifetime: ChargeLifetime,
    /// When each reservation was first seen, by quota and call.
    first_seen: HashMap<String, HashMap<String, Instant>>,
    /// By uid, the creates whose objects have not appeared: since when, and for which workload.
    awaited: HashMap<u64, (Instant, Option<String>)>,
    /// How many objects of each workload have appeared, and when the latest did.
    workloads: HashMap<String, (usize, Instant)>,
    /// By namespace, the longest recent time from a reservation to its object, and when that appeared.
    slowest: HashMap<String, (Duration, Instant)>,
}

impl Arrivals {
    /// Takes note of a version of a ledger. `is_stored` says whose objects have already appeared.
    pub(super) fn observe(
        &mut self,
        quota: &str,
        ledger: &Ledger,
        is_stored: impl Fn(&Reservation) -> bool,
        now: Instant,
    ) {
        let mut seen = self.first_seen.remove(quota).unwrap_or_default();
        seen.retain(|call, _| ledger.reservations.contains_key(call));
        for (call, reservation) in &ledger.reservations {
            if seen.contains_key(call) {
                continue;
            }
            seen.insert(call.clone(), now);
            let is_create = reservation.old_resource_version == 0;
            if is_create && self.awaited.len() < MAX_AWAITED && !is_stored(reservation) {
                let awaited = (now, reservation.workload.clone());
                self.awaited.entry(hash_uid(&reservation.uid)).or_insert(awaited);
            }
        }
        if !seen.is_empty() {
            self.first_seen.insert(quota.into(), seen);
        }
    }

    /// A watch has shown an object.
    pub(super) fn arrived(&mut self, namespace: &str, uid: u64, now: Instant) {
        let Some((since, workload)) = self.awaited.remove(&uid) else { return };
        if let Some(workload) = workload {
            let arrived = self.workloads.entry(workload).or_insert((0, now));
            *arrived = (arrived.0 + 1, now);
        }
        let took = (now.saturating_duration_since(since), now);
        let slowest = self.slowest.entry(namespace.into()).or_insert(took);
        *slowest = took.max(*slowest);
    }

    pub(super) fn forget_old(&mut self, now: Instant) {
        self.awaited.retain(|_, (since, _)| now < *since + self.lifetime.0);
        self.workloads.retain(|_, (_, latest)| now < *latest + MEMORY);
        self.slowest.retain(|_, (_, at)| now < *at + MEMORY);
    }

    pub(super) fn forget_quota(&mut self, quota: &str) {
        self.first_seen.remove(quota);
    }

    /// How long a reservation has been known. One that is still being written is new.
    pub(super) fn age(&self, quota: &str, call: &str, now: Instant) -> Duration {
        let first_seen = self.first_seen.get(quota).and_then(|seen| seen.get(call));
        first_seen.map_or(Duration::ZERO, |since| now.saturating_duration_since(*since))
    }

    /// How many of a workload's objects have appeared, unless none has lately.
    pub(super) fn of_workload(&self, workload: &str) -> usize {
        self.workloads.get(workload).map_or(0, |it| it.0)
    }

    /// The longest that an object of the namespace has lately taken to appear.
    pub(super) fn slowest_in(&self, namespace: &str) -> Duration {
        self.slowest.get(namespace).map_or(Duration::ZERO, |it| it.0)
    }
}
