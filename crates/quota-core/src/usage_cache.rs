//! The indexes of the kinds that some quota names, and how far each can be trusted.

use std::collections::BTreeMap;

use crate::usage_index::{UsageChange, UsageIndex};
use crate::{Detail, Kind, Measure, Object, Quantity, SyncState, WatchEvent};

/// A watch that the tracker needs. Updates from one that it no longer lists are ignored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subscription {
    pub kind: Kind,
    pub detail: Detail,
    serial: u64,
}

/// A kind that some quota names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KindReport {
    pub kind: Kind,
    pub detail: Detail,
    pub state: SyncState,
    pub objects: usize,
}

#[derive(Debug)]
struct Tracked {
    subscription: Subscription,
    measures: usize,
    state: SyncState,
    index: UsageIndex,
}

#[derive(Debug, Default)]
pub(crate) struct UsageCache {
    kinds: BTreeMap<Kind, Tracked>,
    /// Rises whenever the set of subscriptions changes.
    serial: u64,
}

impl UsageCache {
    /// Tracks what `measure` needs until a matching [`Self::release`].
    pub(crate) fn retain(&mut self, measure: &Measure) {
        let (kind, detail) = (measure.kind(), measure.detail());
        let subscription = Subscription { kind: kind.clone(), detail, serial: self.serial + 1 };
        let tracked = self.kinds.entry(kind.clone()).or_insert_with(|| Tracked {
            subscription: subscription.clone(),
            measures: 0,
            state: SyncState::Loading,
            index: UsageIndex::default(),
        });
        tracked.measures += 1;
        // Detail never falls while a kind is in use: that would cost a list for little gain.
        if detail > tracked.subscription.detail {
            tracked.subscription = subscription;
            tracked.state = SyncState::Loading;
        }
        self.serial = self.serial.max(tracked.subscription.serial);
    }

    pub(crate) fn release(&mut self, measure: &Measure) {
        match self.kinds.get_mut(measure.kind()) {
            Some(tracked) if tracked.measures > 1 => tracked.measures -= 1,
            _ => {
                self.kinds.remove(measure.kind());
                self.serial += 1;
            }
        }
    }

    /// Replaces every watch, and trusts no count until its new list has ended.
    pub(crate) fn resubscribe(&mut self) {
        self.serial += 1;
        for tracked in self.kinds.values_mut() {
            tracked.subscription.serial = self.serial;
            if tracked.state == SyncState::Synced {
                tracked.state = SyncState::Loading;
            }
        }
    }

    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    pub(crate) fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        self.kinds.values().map(|tracked| &tracked.subscription)
    }

    /// Applies an update, and returns the state of the kind if it changed.
    pub(crate) fn update(
        &mut self,
        from: &Subscription,
        update: WatchEvent<Object>,
        now: i64,
        changes: &mut Vec<UsageChange>,
    ) -> Option<SyncState> {
        let current = self.kinds.get_mut(&from.kind).filter(|it| it.subscription == *from);
        let Tracked { index, state, .. } = current?;
        let mut is_new_state = state.advance(&update);
        match update {
            WatchEvent::Applied(object) => index.apply(object, now, changes),
            WatchEvent::Deleted(key) => index.remove(&key.namespace, &key.name, changes),
            WatchEvent::ListStarted => {
                index.begin_list();
                // Halfway through a list, the totals mix objects of two moments.
                if *state == SyncState::Synced {
                    (*state, is_new_state) = (SyncState::Loading, true);
                }
            }
            WatchEvent::ListDone => index.end_list(changes),
            WatchEvent::NotInstalled => {
                index.begin_list();
                index.end_list(changes);
            }
            WatchEvent::Watching | WatchEvent::Failed(_) => {}
        }
        is_new_state.then(|| state.clone())
    }

    /// Applies the passing of time to every index.
    pub(crate) fn lapse(&mut self, now: i64) -> Vec<(Kind, UsageChange)> {
        let mut all = Vec::new();
        for (kind, tracked) in &mut self.kinds {
            let mut changes = Vec::new();
            tracked.index.lapse(now, &mut changes);
            all.extend(changes.into_iter().map(|change| (kind.clone(), change)));
        }
        all
    }

    pub(crate) fn state(&self, kind: &Kind) -> Option<&SyncState> {
        self.kinds.get(kind).map(|tracked| &tracked.state)
    }

    pub(crate) fn detail(&self, kind: &Kind) -> Option<Detail> {
        self.kinds.get(kind).map(|it| it.subscription.detail)
    }

    /// The index of a kind, unless it may be incomplete.
    pub(crate) fn index(&self, kind: &Kind) -> Option<&UsageIndex> {
        let tracked = self.kinds.get(kind)?;
        (tracked.state == SyncState::Synced).then_some(&tracked.index)
    }

    /// The true usage in a namespace. Unknown is `None`, never zero.
    pub(crate) fn counted(&self, namespace: &str, measure: &Measure) -> Option<Quantity> {
        Some(self.index(measure.kind())?.total(namespace, measure))
    }

    pub(crate) fn reports(&self) -> impl Iterator<Item = KindReport> {
        self.kinds.iter().map(|(kind, tracked)| KindReport {
            kind: kind.clone(),
            detail: tracked.subscription.detail,
            state: tracked.state.clone(),
            objects: tracked.index.len(),
        })
    }
}
