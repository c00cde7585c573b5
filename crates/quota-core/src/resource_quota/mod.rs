//! Every quota, the counts that it needs, and what to do about the difference.

mod drift;
pub(crate) mod object;
mod pending_charges;
mod plan;
mod report;
mod settings;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod tracked;
pub(crate) mod wire;
mod writes;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::usage_cache::UsageCache;
use crate::usage_index::UsageChange;
use crate::{Kind, Now, Object, ObjectKey, Rules, Subscription, SyncState, WatchEvent};
pub use drift::Drift;
pub use object::ResourceQuota;
pub use pending_charges::SyncToken;
pub use plan::{Plan, Stall, Write};
pub use report::{Consumer, QuotaReport, ResourceReport};
pub use settings::Settings;
pub(crate) use tracked::TrackedQuota;

/// What the caller must act on after changing the tracker.
#[derive(Debug, Default)]
pub struct Effects {
    /// Quotas to [`QuotaTracker::plan`] for.
    pub dirty: Vec<ObjectKey>,
    /// All the watches that are now needed, if that changed.
    pub subscriptions: Option<Vec<Subscription>>,
}

/// The state of quota accounting in one cluster.
#[derive(Debug)]
pub struct QuotaTracker {
    settings: Settings,
    pub(crate) cache: UsageCache,
    quotas: BTreeMap<Arc<str>, BTreeMap<Arc<str>, TrackedQuota>>,
    quotas_state: SyncState,
    /// A list of quotas is under way, so versions may have been skipped.
    listing: bool,
    writing: bool,
    dirty: Vec<ObjectKey>,
    /// Quotas that may have begun or ceased to drift.
    drift_unchecked: HashSet<ObjectKey>,
    announced_serial: u64,
}

impl QuotaTracker {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            cache: UsageCache::default(),
            quotas: BTreeMap::new(),
            quotas_state: SyncState::Loading,
            listing: false,
            writing: false,
            dirty: Vec::new(),
            drift_unchecked: HashSet::new(),
            announced_serial: 0,
        }
    }

    /// Starts or stops planning writes. Either way, charges from before are no longer known.
    pub fn set_writing(&mut self, writing: bool) {
        self.writing = writing;
        if writing {
            // A standby's watch may lag, and would free again what the last leader has freed.
            self.cache.resubscribe();
        }
        for entry in self.quotas.values_mut().flat_map(BTreeMap::values_mut) {
            entry.forget_pending_charges();
            self.dirty.push(entry.quota.key.clone());
        }
    }

    pub fn set_rules(&mut self, rules: Rules) {
        if self.cache.set_rules(rules) {
            let all = self.quotas.values().flat_map(BTreeMap::values);
            self.dirty.extend(all.map(|entry| entry.quota.key.clone()));
        }
    }

    pub fn is_writing(&self) -> bool {
        self.writing
    }

    /// Whether the quotas themselves are known.
    pub fn quotas_state(&self) -> &SyncState {
        &self.quotas_state
    }

    pub fn update_quotas(&mut self, update: WatchEvent<ResourceQuota>, now: Now) {
        self.quotas_state.advance(&update);
        match update {
            WatchEvent::Applied(quota) => self.apply_quota(quota, now),
            WatchEvent::Deleted(key) => self.remove_quota(&key),
            WatchEvent::ListStarted => {
                self.listing = true;
                let entries = self.quotas.values_mut().flat_map(BTreeMap::values_mut);
                entries.for_each(|entry| entry.listed = false);
            }
            WatchEvent::ListDone => {
                let gone = self.entries().filter(|entry| !entry.listed);
                let gone: Vec<_> = gone.map(|entry| entry.quota.key.clone()).collect();
                gone.iter().for_each(|key| self.remove_quota(key));
                self.listing = false;
            }
            WatchEvent::Watching | WatchEvent::Failed(_) | WatchEvent::NotInstalled => {}
        }
    }

    /// Returns the state of the kind if it changed.
    pub fn update_objects(
        &mut self,
        from: &Subscription,
        update: WatchEvent<Object>,
        now: Now,
    ) -> Option<SyncState> {
        let mut changes = Vec::new();
        let new_state = self.cache.update(from, update, now.unix_seconds, &mut changes);
        changes.iter().for_each(|(kind, change)| self.count(kind, change));
        if new_state.is_some() {
            let naming = self.entries().filter(|entry| entry.names(&from.kind));
            let naming: Vec<_> = naming.map(|entry| entry.quota.key.clone()).collect();
            self.dirty.extend(naming);
        }
        new_state
    }

    /// Call once a second: no event marks the end of a deleted pod's grace period. Returns the
    /// differences that have just lasted long enough to report.
    pub fn tick(&mut self, now: Now) -> Vec<Drift> {
        for (kind, change) in self.cache.lapse(now.unix_seconds) {
            self.count(&kind, &change);
        }
        let mut drifted = Vec::new();
        self.drift_unchecked.retain(|key| {
            entry_mut(&mut self.quotas, key).is_some_and(|entry| {
                entry.check_drift(&self.cache, self.settings.drift_after, now, &mut drifted)
            })
        });
        drifted
    }

    pub fn take_effects(&mut self) -> Effects {
        // A list may name a kind for its metadata first and for more later, so wait for its end.
        let serial = self.cache.serial();
        let announce =
            !self.listing && std::mem::replace(&mut self.announced_serial, serial) != serial;
        let dirty = std::mem::take(&mut self.dirty);
        self.drift_unchecked.extend(dirty.iter().cloned());
        Effects {
            dirty: if self.writing { dirty } else { Vec::new() },
            subscriptions: announce.then(|| self.cache.subscriptions().cloned().collect()),
        }
    }

    fn entry(&self, key: &ObjectKey) -> Option<&TrackedQuota> {
        self.quotas.get(&key.namespace)?.get(&key.name)
    }

    fn entries(&self) -> impl Iterator<Item = &TrackedQuota> {
        self.quotas.values().flat_map(BTreeMap::values)
    }

    fn apply_quota(&mut self, quota: ResourceQuota, now: Now) {
        let key = quota.key.clone();
        match entry_mut(&mut self.quotas, &key) {
            Some(entry) if entry.quota.uid == quota.uid => {
                entry.listed = true;
                if self.listing {
                    entry.skip_to(quota, &mut self.cache);
                } else {
                    entry.advance(quota, &self.settings, &mut self.cache, now);
                }
            }
            _ => {
                let entry = TrackedQuota::new(quota, &mut self.cache);
                let namespace = self.quotas.entry(key.namespace.clone()).or_default();
                if let Some(namesake) = namespace.insert(key.name.clone(), entry) {
                    namesake.close(&mut self.cache);
                }
            }
        }
        self.dirty.push(key);
    }

    fn remove_quota(&mut self, key: &ObjectKey) {
        let Some(namespace) = self.quotas.get_mut(&key.namespace) else {
            return;
        };
        if let Some(entry) = namespace.remove(&key.name) {
            entry.close(&mut self.cache);
        }
        if namespace.is_empty() {
            self.quotas.remove(&key.namespace);
        }
    }

    fn count(&mut self, kind: &Kind, change: &UsageChange) {
        // While a kind is being listed nothing can be planned; the end of the list wakes all.
        let synced = self.cache.index(kind).is_some();
        let namespace = self.quotas.get_mut(&change.namespace);
        for entry in namespace.into_iter().flat_map(BTreeMap::values_mut) {
            if entry.count(kind, change) && synced {
                self.dirty.push(entry.quota.key.clone());
            }
        }
    }
}

fn entry_mut<'a>(
    quotas: &'a mut BTreeMap<Arc<str>, BTreeMap<Arc<str>, TrackedQuota>>,
    key: &ObjectKey,
) -> Option<&'a mut TrackedQuota> {
    quotas.get_mut(&key.namespace)?.get_mut(&key.name)
}
