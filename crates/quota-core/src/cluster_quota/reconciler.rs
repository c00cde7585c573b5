//! The leader's count of every ClusterQuota, for one term.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Instant;

use super::fold::Leaks;
use super::watch_progress::WatchProgress;
use super::{Amounts, Limits};
use crate::{Kind, KindState, Measure, Now, Object, Subscription, Update};

/// A consistent list of one kind in one namespace, which shows whether a watch is behind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ConsistentList {
    pub kind: Kind,
    pub namespace: String,
}

/// One quota, as the counter follows it.
#[derive(Debug, Default)]
pub(super) struct QuotaProgress {
    pub(super) generation: i64,
    pub(super) terms: Limits,
    pub(super) measures: BTreeMap<String, Measure>,
    /// The namespaces that the quota selects, and since when we know that.
    pub(super) selected: HashMap<String, Instant>,
    /// The epoch that we wrote.
    pub(super) epoch: Option<u64>,
    /// When we first saw each reservation. No other replica's clock is trusted.
    pub(super) first_seen: HashMap<String, Instant>,
    pub(super) leaks: Leaks,
    /// The last fold left something that time alone may settle.
    pub(super) unsettled: bool,
}

#[derive(Debug, Default)]
pub struct UsageReconciler {
    pub(super) sightings: WatchProgress,
    pub(super) tallies: BTreeMap<String, QuotaProgress>,
    pub(super) audits: HashSet<ConsistentList>,
    dirty: BTreeSet<String>,
}

impl UsageReconciler {
    /// Adds or changes a quota.
    pub fn set_quota(
        &mut self,
        name: &str,
        generation: i64,
        terms: &Limits,
        selected: impl IntoIterator<Item = String>,
        now: Instant,
    ) {
        let tally = self.tallies.entry(name.into()).or_default();
        let since = |namespace: String| {
            let since = tally.selected.get(&namespace).copied().unwrap_or(now);
            (namespace, since)
        };
        let selected = selected.into_iter().map(since).collect();
        if (tally.generation, &tally.terms, &tally.selected) == (generation, terms, &selected) {
            return;
        }
        let (inventory, measures) = (&mut self.sightings.inventory, terms.measures());
        measures.values().for_each(|measure| inventory.retain(measure));
        tally.measures.values().for_each(|measure| inventory.release(measure));
        (tally.generation, tally.terms) = (generation, terms.clone());
        (tally.measures, tally.selected) = (measures, selected);
        self.dirty.insert(name.into());
    }

    /// Forgets every quota that `keep` does not know.
    pub fn retain_quotas(&mut self, keep: impl Fn(&str) -> bool) {
        for (_, tally) in self.tallies.extract_if(.., |name, _| !keep(name)) {
            tally.measures.values().for_each(|measure| self.sightings.inventory.release(measure));
        }
    }

    /// Our raise of a ledger's epoch has been written. If the ledger is `inherited`, another
    /// counter may have folded in what our watches have yet to show, so they all start again.
    pub fn claimed(&mut self, name: &str, epoch: u64, inherited: bool) {
        let Some(tally) = self.tallies.get_mut(name) else { return };
        tally.epoch = Some(epoch);
        self.dirty.insert(name.into());
        if inherited {
            let measures = || self.tallies.values().flat_map(|tally| tally.measures.values());
            measures().for_each(|measure| self.sightings.inventory.release(measure));
            measures().for_each(|measure| self.sightings.inventory.retain(measure));
        }
    }

    /// The watches that are needed. Updates from any other are ignored.
    pub fn subscriptions(&self) -> Vec<Subscription> {
        self.sightings.inventory.subscriptions().cloned().collect()
    }

    /// Returns the state of the kind if it changed.
    pub fn update(
        &mut self,
        from: &Subscription,
        update: Update<Object>,
        now: Now,
    ) -> Option<KindState> {
        let mut changes = Vec::new();
        let state = self.sightings.update(from, update, now, &mut changes);
        if state.is_some() {
            self.dirty.extend(self.tallies.keys().cloned());
        } else if self.sightings.inventory.ledger(&from.kind).is_some() {
            changes.iter().for_each(|change| self.touch(&from.kind, &change.namespace));
        }
        state
    }

    /// The outcome of an audit from [`Self::take_audits`].
    pub fn audited(&mut self, audit: ConsistentList, began: Instant, listed: Vec<Object>) {
        self.touch(&audit.kind, &audit.namespace);
        self.sightings.record(audit, began, listed);
    }

    /// Call once a second.
    pub fn tick(&mut self, now: Now) {
        for (kind, change) in self.sightings.lapse(now) {
            self.touch(&kind, &change.namespace);
        }
        self.sightings.forget_old(now.instant);
        let unsettled = self.tallies.iter().filter(|(_, tally)| tally.unsettled);
        self.dirty.extend(unsettled.map(|(name, _)| name.clone()));
    }

    /// The quotas whose ledgers should be folded.
    pub fn take_dirty(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.dirty)
    }

    /// The lists that folds are waiting for.
    pub fn take_audits(&mut self) -> HashSet<ConsistentList> {
        std::mem::take(&mut self.audits)
    }

    pub fn state(&self, kind: &Kind) -> Option<&KindState> {
        self.sightings.inventory.state(kind)
    }

    /// Whether this term has claimed a quota's ledger, and waits for none of its lists. Until
    /// then the ledger lacks whatever was created while no webhook was registered.
    pub fn has_listed(&self, quota: &str) -> bool {
        let is_listed =
            |it: &Measure| !matches!(self.state(it.kind()), None | Some(KindState::Loading));
        let tally = self.tallies.get(quota);
        tally.is_some_and(|tally| tally.epoch.is_some() && tally.measures.values().all(is_listed))
    }

    /// What one namespace uses of a quota. A name whose usage is unknown is absent.
    pub fn share(&self, quota: &str, namespace: &str) -> Amounts {
        let Some(tally) = self.tallies.get(quota) else { return Amounts::new() };
        let amount = |(name, measure): (&String, &Measure)| {
            let amount = self.sightings.inventory.counted(namespace, measure)?;
            Some((name.clone(), amount.spelt_like(tally.terms.hard[name])))
        };
        tally.measures.iter().filter_map(amount).collect()
    }

    /// How many namespaces a quota selects.
    pub fn selected(&self, quota: &str) -> usize {
        self.tallies.get(quota).map_or(0, |tally| tally.selected.len())
    }

    fn touch(&mut self, kind: &Kind, namespace: &str) {
        let concerned = self.tallies.iter().filter(|(_, tally)| {
            tally.selected.contains_key(namespace)
                && tally.measures.values().any(|it| it.kind() == kind)
        });
        self.dirty.extend(concerned.map(|(name, _)| name.clone()));
    }
}
