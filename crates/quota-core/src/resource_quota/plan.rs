//! Deciding what to do for one quota.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::object::Status;
use super::pending_charges::PendingCharges;
use super::tracked::WATCH_TIMEOUT;
use super::{Settings, TrackedQuota};
use crate::usage_cache::UsageCache;
use crate::{Kind, Now, SyncState, SyncToken, WatchError};

/// How long a new name may keep the rest of its quota waiting for the first list of its kind.
const LOADING_TIMEOUT: Duration = Duration::from_secs(3);
/// Admission charges some of the requests that it retries after a conflict and then refuses. A
/// strict quota would hold those for 40 s, so it lowers `used` when admission is quiet.
const QUIET: Duration = Duration::from_millis(50);
const QUIET_TIMEOUT: Duration = Duration::from_secs(1);
/// A charge normally follows its credit well within this time, which saves the read.
const READ_BACK_AFTER: Duration = Duration::from_millis(250);
const VERIFY_INTERVAL: Duration = Duration::from_secs(1);

/// What to do now for one quota.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    pub write: Option<Write>,
    /// Read the quota from the API server, and tell [`crate::QuotaTracker::read_back`].
    pub read_back: Option<SyncToken>,
    /// Check the charges for these kinds: see [`crate::QuotaTracker::lists_to_verify`].
    pub verify: BTreeSet<Kind>,
    /// Kinds that have newly stalled some of the quota's names.
    pub stalled: Vec<Stall>,
    /// When to plan again, even if nothing happens.
    pub wake: Option<Instant>,
}

impl Plan {
    /// Whether `when` has come. If not, the plan wakes for it.
    fn is_due(&mut self, when: Instant, now: Now) -> bool {
        if when > now.instant {
            self.wake = Some(self.wake.map_or(when, |wake| wake.min(when)));
        }
        when <= now.instant
    }
}

/// A status update.
#[derive(Debug)]
#[non_exhaustive]
pub struct Write {
    /// The version that it replaces.
    pub version: String,
    /// The whole ResourceQuota, without the envelope.
    pub protobuf: Vec<u8>,
    /// How many names it gives a new `used`.
    pub changed_names: usize,
}

/// A kind that a quota names and that cannot be read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stall {
    pub kind: Kind,
    pub error: WatchError,
    pub quota_uid: String,
}

impl TrackedQuota {
    pub(super) fn plan(&mut self, cache: &UsageCache, settings: &Settings, now: Now) -> Plan {
        let mut plan = Plan::default();
        let status = self.wanted_status(cache, settings, now);
        let lowers = (status.used.iter())
            .any(|(name, new)| self.quota.recorded(name).is_some_and(|old| new.value < old));
        let paced = self.is_paced(settings.strict && lowers, now, &mut plan);
        let loading = self.awaits_first_count(cache, now, &mut plan);
        let stale =
            (self.timers.superseded).is_some_and(|at| !plan.is_due(at + WATCH_TIMEOUT, now));
        if status != self.quota.status && !(paced || loading || stale) {
            plan.write = Some(self.write(status));
        }
        self.plan_read_back(now, &mut plan);
        self.plan_verify(cache, now, &mut plan);
        self.plan_stalls(cache, &mut plan);
        plan
    }

    fn wanted_status(&mut self, cache: &UsageCache, settings: &Settings, now: Now) -> Status {
        let mut known = HashMap::new();
        for (name, tracked) in &mut self.resources {
            if let Some(counted) = cache.counted(&self.quota.key.namespace, &tracked.measure) {
                let recorded = self.quota.recorded(name).unwrap_or_default();
                let pending = tracked.pending.get_or_insert_with(|| PendingCharges::open(settings));
                known.insert(name.as_str(), pending.target(counted, recorded, now, self.token));
            }
        }
        self.quota.status_with(&known)
    }

    fn is_paced(&mut self, lowers: bool, now: Now, plan: &mut Plan) -> bool {
        let Some(charged) = self.timers.charged.filter(|_| lowers) else {
            self.timers.lowering = None;
            return false;
        };
        let since = *self.timers.lowering.get_or_insert(now.instant);
        !plan.is_due((charged + QUIET).min(since + QUIET_TIMEOUT), now)
    }

    /// Admission refuses creates under a name that has `hard` but no `used`, so write both at
    /// once if the count comes soon enough.
    fn awaits_first_count(&mut self, cache: &UsageCache, now: Now, plan: &mut Plan) -> bool {
        let waiting = self.resources.iter().any(|(name, tracked)| {
            !self.quota.status.hard.contains_key(name)
                && matches!(cache.state_of(&tracked.measure), Some((_, SyncState::Loading)))
        });
        if !waiting {
            self.timers.loading = None;
            return false;
        }
        let since = *self.timers.loading.get_or_insert(now.instant);
        !plan.is_due(since + LOADING_TIMEOUT, now)
    }

    fn write(&mut self, status: Status) -> Write {
        let old = &self.quota.status.used;
        let changed = status.used.iter().filter(|(name, new)| old.get(*name) != Some(new));
        let write = Write {
            version: self.quota.version.clone(),
            protobuf: self.quota.to_protobuf(&status),
            changed_names: changed.count(),
        };
        self.pending_charges().for_each(PendingCharges::sending);
        self.sent = Some((status, self.token.take()));
        write
    }

    fn plan_read_back(&mut self, now: Now, plan: &mut Plan) {
        if !self.pending_charges().any(|pending| pending.has_credits()) {
            self.timers.credited = None;
            return;
        }
        let since = *self.timers.credited.get_or_insert(now.instant);
        if plan.is_due(since + READ_BACK_AFTER, now) && self.awaited.is_none() {
            plan.read_back = Some(self.token.take());
            self.timers.credited = Some(now.instant);
            plan.is_due(now.instant + READ_BACK_AFTER, now);
        }
    }

    fn plan_verify(&mut self, cache: &UsageCache, now: Now, plan: &mut Plan) {
        let earliest = self.timers.verified.map_or(now.instant, |at| at + VERIFY_INTERVAL);
        for tracked in self.resources.values() {
            let kind = tracked.measure.kind();
            if let Some(expiry) = tracked.pending.as_ref().and_then(PendingCharges::next_expiry)
                && cache.indexes(&tracked.measure).is_some()
                && plan.is_due(expiry.max(earliest), now)
            {
                plan.verify.insert(kind.clone());
                self.timers.verified = Some(now.instant);
            }
        }
    }

    fn plan_stalls(&mut self, cache: &UsageCache, plan: &mut Plan) {
        let mut stalls = BTreeMap::new();
        for kind in self.resources.values().flat_map(|tracked| cache.kinds_of(&tracked.measure)) {
            if let Some(SyncState::Stale(error)) = cache.state(kind)
                && stalls.insert(kind.clone(), error.clone()).is_none()
                && self.stalls.get(kind) != Some(error)
            {
                let (kind, error, quota_uid) =
                    (kind.clone(), error.clone(), self.quota.uid.clone());
                plan.stalled.push(Stall { kind, error, quota_uid });
            }
        }
        self.stalls = stalls;
    }
}
