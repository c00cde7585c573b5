//! The writer's side of the tracker: plans go out, and what came of them comes back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Plan, QuotaTracker, SyncToken, entry_mut};
use crate::{Detail, Kind, Now, Object, ObjectKey};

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

    /// The kinds to list for one in [`Plan::verify`]. Empty if the quota holds no more charges for it.
    pub fn lists_to_verify(&self, key: &ObjectKey, kind: &Kind) -> BTreeMap<Kind, Detail> {
        let resources = self.entry(key).into_iter().flat_map(|entry| entry.resources.values());
        let charged = resources.filter(|it| {
            it.measure.kind() == kind && it.pending.iter().any(|it| it.next_expiry().is_some())
        });
        let kinds = charged.flat_map(|it| self.cache.kinds_of(&it.measure));
        let kinds = kinds.filter(|it| it.is_namespaced());
        kinds.filter_map(|it| Some((it.clone(), self.cache.detail(it)?))).collect()
    }

    /// The outcome of [`Plan::verify`]: consistent lists of the quota's namespace.
    pub fn verified(
        &mut self,
        key: &ObjectKey,
        kind: &Kind,
        began: Instant,
        mut listed: BTreeMap<Kind, Vec<Object>>,
        now: Now,
    ) {
        for (kind, objects) in &mut listed {
            for object in objects {
                *object = object.clone().aged(now.unix_seconds);
                self.cache.complete(kind, &key.namespace, &mut object.object_usage);
            }
        }
        let entry = entry_mut(&mut self.quotas, key);
        if let Some(entry) = entry.filter(|_| self.cache.index(kind).is_some()) {
            entry.expire(kind, began, &listed, &self.cache);
            self.dirty.push(key.clone());
        }
    }
}
