//! The indexes of the kinds that some quota names, and how far each can be trusted.

mod claim_charges;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::claim_charges::ClaimCharges;
use crate::evaluators::device_classes::DeviceClasses;
use crate::evaluators::{DEVICE_CLASSES, PODS, RESOURCE_CLAIMS};
use crate::object::ObjectUsage;
use crate::usage_index::{UsageChange, UsageIndex};
use crate::{Detail, Kind, Measure, Object, Quantity, Rules, SyncState, WatchEvent};

/// A watch that the tracker needs. Updates from one that it no longer lists are ignored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subscription {
    pub kind: Kind,
    pub detail: Detail,
    /// What its objects must be evaluated by.
    pub rules: Rules,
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
    rules: Rules,
    /// How many measures count claims as extended resources, if the rules do.
    claim_measures: usize,
    /// Present while claims are so charged, from the first list of DeviceClasses.
    claim_charges: Option<ClaimCharges>,
}

/// Changes in what objects are charged. One in a pod or a DeviceClass can cause some in claims.
pub(crate) type Changes = Vec<(Kind, UsageChange)>;

impl UsageCache {
    /// Tracks what `measure` needs until a matching [`Self::release`].
    pub(crate) fn retain(&mut self, measure: &Measure) {
        self.retain_kind(measure.kind(), measure.detail());
        self.track_claims(|it| it.claim_measures += usize::from(measure.counts_claims()));
    }

    pub(crate) fn release(&mut self, measure: &Measure) {
        self.release_kind(measure.kind());
        self.track_claims(|it| it.claim_measures -= usize::from(measure.counts_claims()));
    }

    /// Returns whether the rules are others, so that everything must be listed again.
    pub(crate) fn set_rules(&mut self, rules: Rules) -> bool {
        let is_new = rules != self.rules;
        if is_new {
            self.track_claims(|it| it.rules = rules);
            self.resubscribe();
        }
        is_new
    }

    fn charges_claims(&self) -> bool {
        self.claim_measures > 0 && self.rules.charges_claims_as_extended_resources
    }

    /// Starts or stops tracking claims and their classes, if a change calls for it.
    fn track_claims(&mut self, change: impl FnOnce(&mut Self)) {
        let before = self.charges_claims();
        change(self);
        if before == self.charges_claims() {
            return;
        }
        self.claim_charges = None;
        for kind in [&*RESOURCE_CLAIMS, &*DEVICE_CLASSES] {
            if before { self.release_kind(kind) } else { self.retain_kind(kind, Detail::Whole) }
        }
    }

    fn retain_kind(&mut self, kind: &Kind, detail: Detail) {
        let (rules, serial) = (self.rules, self.serial + 1);
        let subscription = Subscription { kind: kind.clone(), detail, rules, serial };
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

    fn release_kind(&mut self, kind: &Kind) {
        match self.kinds.get_mut(kind) {
            Some(tracked) if tracked.measures > 1 => tracked.measures -= 1,
            _ => {
                self.kinds.remove(kind);
                self.serial += 1;
            }
        }
    }

    /// Replaces every watch, and trusts no count until its new list has ended.
    pub(crate) fn resubscribe(&mut self) {
        self.serial += 1;
        for tracked in self.kinds.values_mut() {
            (tracked.subscription.serial, tracked.subscription.rules) = (self.serial, self.rules);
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
        mut update: WatchEvent<Object>,
        now: i64,
        changes: &mut Changes,
    ) -> Option<SyncState> {
        let (mut changed, mut ends_list) = (None, false);
        match &mut update {
            _ if !self.charges_claims() => {}
            WatchEvent::Applied(object) => {
                self.complete(&from.kind, &object.namespace, &mut object.object_usage);
                changed = Some(object.key());
            }
            WatchEvent::Deleted(key) => changed = Some(key.clone()),
            other => ends_list = matches!(other, WatchEvent::ListDone | WatchEvent::NotInstalled),
        }
        let (mut own, mut of_claims) = (Vec::new(), Vec::new());
        let state = self.update_index(from, update, now, &mut own);
        let is_class = !from.kind.is_namespaced();
        let is_concerned = is_class || from.kind.is_resource_claims() || from.kind == *PODS;
        if is_concerned && ends_list || is_class && !own.is_empty() {
            self.charge_all_claims(&mut of_claims);
        } else if let Some((key, (charges, pods, claims))) = changed.zip(self.claims_and_pods()) {
            let pods_to_settle = match from.kind.is_resource_claims() {
                true => own.iter().flat_map(|it| charges.note(it)).collect(),
                false => Vec::from_iter((from.kind == *PODS).then(|| key.name.to_string())),
            };
            for pod in pods_to_settle {
                charges.settle(&key.namespace, &pod, pods, claims, &mut of_claims);
            }
        }
        changes.extend(of_kind(&from.kind, own).chain(of_kind(&RESOURCE_CLAIMS, of_claims)));
        state
    }

    fn update_index(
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

    fn claims_and_pods(&mut self) -> Option<(&mut ClaimCharges, &UsageIndex, &mut UsageIndex)> {
        let (pods, claims) = pods_and_claims(&mut self.kinds)?;
        Some((self.claim_charges.as_mut()?, pods, claims))
    }

    /// Nothing is charged before the first list of classes has ended.
    fn charge_all_claims(&mut self, changes: &mut Vec<UsageChange>) {
        let Some(tracked) = self.kinds.get(&DEVICE_CLASSES) else { return };
        if self.claim_charges.is_none() && !tracked.state.is_current() {
            return;
        }
        let mut classes = DeviceClasses::default();
        tracked.index.all().for_each(|(_, name, class)| classes.insert(name, &class.usage));
        self.claim_charges = pods_and_claims(&mut self.kinds)
            .map(|(pods, claims)| ClaimCharges::new(classes, pods, claims, changes));
    }

    /// Adds to an object's usage what depends on other objects. Returns whether that is known.
    pub(crate) fn complete(&self, kind: &Kind, namespace: &str, object: &mut ObjectUsage) -> bool {
        if !kind.is_resource_claims() {
            return true;
        }
        let charges = self.claim_charges.as_ref().zip(self.kinds.get(&PODS));
        let usage = charges.map(|(charges, pods)| charges.usage(namespace, object, &pods.index));
        usage.map(|usage| object.usage = usage).is_some()
    }

    /// Whether a DeviceClass provides an extended resource.
    pub(crate) fn has_device_class_for(&self, resource: &str) -> bool {
        self.claim_charges.as_ref().is_some_and(|it| it.classes.provide(resource))
    }

    /// Applies the passing of time to every index.
    pub(crate) fn lapse(&mut self, now: i64) -> Changes {
        let mut all = Vec::new();
        for (kind, tracked) in &mut self.kinds {
            let mut changes = Vec::new();
            tracked.index.lapse(now, &mut changes);
            all.extend(of_kind(kind, changes));
        }
        let mut of_claims = Vec::new();
        if let Some((charges, pods, claims)) = self.claims_and_pods() {
            for namespace in BTreeSet::from_iter(all.iter().map(|(_, it)| &it.namespace)) {
                for pod in charges.paying_pods(namespace) {
                    charges.settle(namespace, &pod, pods, claims, &mut of_claims);
                }
            }
        }
        all.extend(of_kind(&RESOURCE_CLAIMS, of_claims));
        all
    }

    /// The kinds that must be listed before a measure can be counted.
    pub(crate) fn kinds_of<'a>(
        &self,
        measure: &'a Measure,
    ) -> impl Iterator<Item = &'a Kind> + use<'a> {
        let more = (measure.counts_claims() && self.charges_claims())
            .then_some([&*RESOURCE_CLAIMS, &*DEVICE_CLASSES]);
        [measure.kind()].into_iter().chain(more.into_iter().flatten())
    }

    /// The kind that keeps a measure from being counted, or else its own kind. `None` if this
    /// version of Kubernetes does not know the name.
    pub(crate) fn state_of<'a>(&self, measure: &'a Measure) -> Option<(&'a Kind, &SyncState)> {
        let states = self.kinds_of(measure).filter_map(|kind| Some((kind, self.state(kind)?)));
        let worst = states.min_by_key(|(_, state)| match state {
            SyncState::Stale(_) => 0,
            SyncState::Loading => 1,
            SyncState::Synced | SyncState::NotInstalled => 2,
        });
        worst.filter(|(_, state)| self.rules.know(measure) || **state == SyncState::Loading)
    }

    /// The indexes that hold a measure's objects, unless some may be incomplete.
    pub(crate) fn indexes<'a>(
        &'a self,
        measure: &'a Measure,
    ) -> Option<impl Iterator<Item = (&'a Kind, &'a UsageIndex)>> {
        let kinds = self.kinds_of(measure).filter(|it| it.is_namespaced());
        let indexes = kinds.filter_map(|kind| Some((kind, self.index(kind)?)));
        (*self.state_of(measure)?.1 == SyncState::Synced).then_some(indexes)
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
        self.indexes(measure)?
            .map(|(_, it)| it.total(namespace, measure))
            .reduce(|sum, it| sum + it)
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

fn of_kind(kind: &Kind, changes: Vec<UsageChange>) -> impl Iterator<Item = (Kind, UsageChange)> {
    changes.into_iter().map(|change| (kind.clone(), change))
}

fn pods_and_claims(kinds: &mut BTreeMap<Kind, Tracked>) -> Option<(&UsageIndex, &mut UsageIndex)> {
    let mut both = kinds.iter_mut().filter(|(it, _)| **it == *PODS || it.is_resource_claims());
    Some((&both.next()?.1.index, &mut both.next()?.1.index))
}
