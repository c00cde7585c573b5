//! The writer's side of the tracker: plans go out, and what came of them comes back.

use std::time::{Duration, Instant};

use super::{Plan, QuotaTracker, SyncToken, entry_mut};
use crate::{Kind, Now, Object, ObjectKey};

impl QuotaTracker {
    /// What to do now for one quota.
    pub fn plan(&mut self, key: &ObjectKey, now: Now) -> Plan {
        let entry = entry_mut(&mut self.quotas, key).filter(|_| self.writing);
        entry.map_or_else(Plan::default, |it| it.plan(&self.cache, &self.settings, now))
    }

    /// A write showed that `version` is no longer current, so more from it would only conflict.
    /// Returns when to plan again in case the watch never brings the next one.
    pub fn superseded(&mut self, key: &ObjectKey, version: &str, now: Now) -> Option<Duration> {
        entry_mut(&mut self.quotas, key)?.superseded(version, now)
    }

    /// The outcome of [`Plan::read_back`]: the API server had the quota at `version`.
    pub fn read_back(&mut self, key: &ObjectKey, token: SyncToken, version: &str) {
        if let Some(entry) = entry_mut(&mut self.quotas, key) {
            entry.read_back(token, version);
        }
    }

    /// Whether a quota still holds charges for a kind.
    pub fn awaits_verification(&self, key: &ObjectKey, kind: &Kind) -> bool {
        let resources = self.entry(key).into_iter().flat_map(|entry| entry.resources.values());
        let mut pending_charges =
            resources.filter(|it| it.measure.kind() == kind).flat_map(|it| &it.pending);
        pending_charges.any(|pending| pending.next_expiry().is_some())
    }

    /// The outcome of [`Plan::verify`]: a consistent list of the quota's namespace.
    pub fn verified(
        &mut self,
        key: &ObjectKey,
        kind: &Kind,
        began: Instant,
        listed: Vec<Object>,
        now: Now,
    ) {
        let entry = entry_mut(&mut self.quotas, key);
        if let Some((entry, index)) = entry.zip(self.cache.index(kind)) {
            let listed: Vec<_> = listed.into_iter().map(|it| it.aged(now.unix_seconds)).collect();
            entry.expire(kind, began, &listed, index);
            self.dirty.push(key.clone());
        }
    }
}
