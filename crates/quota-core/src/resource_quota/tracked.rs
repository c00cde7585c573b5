//! One quota, and how events change what we know about it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::object::Status;
use super::pending_charges::PendingCharges;
use crate::object::ObjectUsage;
use crate::usage_cache::UsageCache;
use crate::usage_index::{UsageChange, UsageIndex};
use crate::{Kind, Measure, Now, Object, Quantity, ResourceQuota, Settings, SyncToken, WatchError};

/// How long to wait for the watch to show a version that is known to exist.
pub(super) const WATCH_TIMEOUT: Duration = Duration::from_secs(5);

/// One tracked name of a quota.
#[derive(Debug)]
pub(crate) struct TrackedResource {
    pub(crate) measure: Measure,
    /// Open from the first count until we stop writing.
    pub(super) pending: Option<PendingCharges>,
    pub(super) difference: Option<Difference>,
}

#[derive(Debug)]
pub(crate) struct TrackedQuota {
    pub(crate) quota: ResourceQuota,
    pub(crate) resources: BTreeMap<String, TrackedResource>,
    pub(super) listed: bool,
    /// Given to credits until the next read or write takes it.
    pub(super) token: SyncToken,
    /// The status that we last tried to write over this version.
    pub(super) sent: Option<(Status, SyncToken)>,
    /// A version that a live read returned and the watch has yet to reach.
    pub(super) awaited: Option<(String, SyncToken)>,
    pub(super) timers: Timers,
    /// The stalls already reported.
    pub(super) stalls: BTreeMap<Kind, WatchError>,
}

impl TrackedQuota {
    pub(super) fn new(quota: ResourceQuota, cache: &mut UsageCache) -> Self {
        Self {
            resources: resources(&quota, cache),
            quota,
            listed: true,
            token: SyncToken::default(),
            sent: None,
            awaited: None,
            timers: Timers::default(),
            stalls: BTreeMap::new(),
        }
    }

    pub(super) fn close(self, cache: &mut UsageCache) {
        self.resources.values().for_each(|tracked| cache.release(&tracked.measure));
    }

    pub(super) fn forget_pending_charges(&mut self) {
        self.resources.values_mut().for_each(|tracked| tracked.pending = None);
        self.stalls.clear();
    }

    pub(super) fn names(&self, kind: &Kind) -> bool {
        self.resources.values().any(|tracked| tracked.measure.depends_on(kind))
    }

    /// Moves to the very next version, so each change in `used` has one writer.
    pub(super) fn advance(
        &mut self,
        next: ResourceQuota,
        settings: &Settings,
        cache: &mut UsageCache,
        now: Now,
    ) {
        let charges = next.charges_since(&self.quota, &settings.admission_managers);
        // Without managedFields our own raise has no writer either, and must not feed on itself.
        let admitted = charges.values().any(|(_, stamp)| stamp.is_some());
        let ours = self.sent.take().filter(|(sent, _)| !admitted && *sent == next.status);
        for (name, tracked) in &mut self.resources {
            let Some(pending) = &mut tracked.pending else { continue };
            if let Some((_, token)) = &ours {
                pending.written(*token);
            } else if let Some((amount, stamp)) = charges.get(name) {
                pending.charge(*amount, stamp.unwrap_or(now.unix_seconds), now.instant);
                self.timers.charged = Some(now.instant);
            } else if next.recorded(name) != self.quota.recorded(name) {
                pending.edited();
            }
        }
        self.replace(next, cache);
    }

    /// Moves to a version from a list, which may be many writes ahead.
    pub(super) fn skip_to(&mut self, next: ResourceQuota, cache: &mut UsageCache) {
        if next.version != self.quota.version {
            self.pending_charges().for_each(PendingCharges::lose_history);
            self.awaited = None;
            self.replace(next, cache);
        }
    }

    fn replace(&mut self, next: ResourceQuota, cache: &mut UsageCache) {
        let rescoped = next.scopes != self.quota.scopes;
        if rescoped || !next.hard.keys().eq(self.quota.hard.keys()) {
            // The new lines come first, so that a kind which both name is never let go.
            for (name, old) in std::mem::replace(&mut self.resources, resources(&next, cache)) {
                cache.release(&old.measure);
                if let Some(tracked) = self.resources.get_mut(&name) {
                    (tracked.pending, tracked.difference) = (old.pending, old.difference);
                }
            }
        }
        if rescoped {
            self.pending_charges().for_each(PendingCharges::fall);
        }
        self.quota = next;
        self.sent = None;
        self.timers.superseded = None;
        if let Some((version, token)) = self.awaited.take() {
            self.read_back(token, &version);
        }
    }

    /// Takes note of a change in an object, and says whether it matters to this quota.
    pub(super) fn count(&mut self, kind: &Kind, change: &UsageChange) -> bool {
        let mut matters = false;
        for tracked in self.resources.values_mut().filter(|it| it.measure.counts(kind)) {
            let amount = |object_usage: &Option<Arc<ObjectUsage>>| {
                object_usage.as_ref().map_or(Quantity::ZERO, |it| tracked.measure.amount(it))
            };
            let rise = amount(&change.after) - amount(&change.before);
            matters |= !rise.is_zero();
            match &mut tracked.pending {
                Some(pending) if rise.is_positive() => {
                    pending.rise(rise, change.created, self.token)
                }
                Some(pending) if !rise.is_zero() => pending.fall(),
                _ => {}
            }
        }
        matters
    }

    pub(super) fn superseded(&mut self, version: &str, now: Now) -> Option<Duration> {
        self.timers.superseded = Some(now.instant).filter(|_| self.quota.version == version);
        self.timers.superseded.map(|_| WATCH_TIMEOUT)
    }

    pub(super) fn read_back(&mut self, token: SyncToken, version: &str) {
        if has_reached(&self.quota.version, version) {
            self.pending_charges().for_each(|pending| pending.confirm(token));
        } else {
            // Keep the earliest target, or a watch that always lags would never reach one.
            self.awaited.get_or_insert_with(|| (version.to_owned(), token));
        }
    }

    pub(super) fn expire(
        &mut self,
        kind: &Kind,
        began: Instant,
        listed: &BTreeMap<Kind, Vec<Object>>,
        cache: &UsageCache,
    ) {
        for tracked in self.resources.values_mut().filter(|it| it.measure.kind() == kind) {
            let TrackedResource { measure, pending: Some(pending), .. } = tracked else {
                continue;
            };
            let indexes = cache
                .indexes(measure)
                .map(|it| it.map(|(kind, index)| Some((index, listed.get(kind)?))));
            let Some(lists) = indexes.and_then(Option::<Vec<_>>::from_iter) else { continue };
            let unseen =
                |index: &UsageIndex, object: &Object, stamp| match index.charged_for(object) {
                    Some(known) => measure.amount(&object.object_usage) - measure.amount(known),
                    None if object.created <= stamp => measure.amount(&object.object_usage),
                    None => Quantity::ZERO,
                };
            pending.expire(began, |stamp| {
                let objects =
                    lists.iter().flat_map(|(index, all)| all.iter().map(move |it| (index, it)));
                objects.map(|(index, it)| unseen(index, it, stamp).max(Quantity::ZERO)).sum()
            });
        }
    }

    pub(super) fn pending_charges(&mut self) -> impl Iterator<Item = &mut PendingCharges> {
        self.resources.values_mut().filter_map(|tracked| tracked.pending.as_mut())
    }
}

fn resources(quota: &ResourceQuota, cache: &mut UsageCache) -> BTreeMap<String, TrackedResource> {
    let tracked = |name: &String| {
        let measure = Measure::of(name, &quota.scopes)?;
        cache.retain(&measure);
        Some((name.clone(), TrackedResource { measure, pending: None, difference: None }))
    };
    quota.hard.keys().filter_map(tracked).collect()
}

/// Versions of one object are increasing integers; where they are not, only equality tells.
fn has_reached(version: &str, target: &str) -> bool {
    match (version.parse::<u128>(), target.parse::<u128>()) {
        (Ok(version), Ok(target)) => version >= target,
        _ => version == target,
    }
}

/// When things last happened, or began.
#[derive(Debug, Default)]
pub(super) struct Timers {
    pub(super) charged: Option<Instant>,
    pub(super) superseded: Option<Instant>,
    pub(super) loading: Option<Instant>,
    pub(super) lowering: Option<Instant>,
    pub(super) credited: Option<Instant>,
    pub(super) verified: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Difference {
    pub(super) too_high: bool,
    pub(super) since: Instant,
    pub(super) lasting: bool,
}
