//! What the leader remembers about each quota's ledger, for one term.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use super::budget::Exhausted;
use super::leaks::Leaks;
use super::limits::Amounts;
use super::queue::Releaser;
use super::view::{ClusterView, WatchedQuota};
use super::watch_progress::ConsistentList;
use crate::object::ObjectUsage;
use crate::usage_index::UsageChange;
use crate::{Kind, SyncState};

#[derive(Debug, Default)]
pub(super) struct UsageReconciler {
    pub(super) quotas: HashMap<Arc<str>, QuotaProgress>,
    /// The lists that ledgers are waiting for.
    pub(super) wanted_lists: HashSet<ConsistentList>,
    /// Some ledger is waiting for every kind to be listed again.
    pub(super) wants_relist: bool,
    pub(super) releaser: Releaser,
}

/// How far the leader has come with one quota.
#[derive(Debug, Default)]
pub(super) struct QuotaProgress {
    /// The epoch that this term wrote.
    pub(super) epoch: Option<u64>,
    /// When it took the ledger from another leader, whose count may be ahead of earlier lists.
    pub(super) inherited_at: Option<Instant>,
    /// When it last found another epoch in the ledger.
    pub(super) fenced_at: Option<Instant>,
    pub(super) written_at: Option<Instant>,
    /// The members that were last worked out, and the version of their list if they have one.
    pub(super) members: (Arc<BTreeSet<String>>, Option<u64>),
    /// The members include every namespace that the quota selects.
    pub(super) has_all_members: bool,
    /// Since when each selected namespace is known not to be a member.
    pub(super) joining: HashMap<Arc<str>, Instant>,
    /// What the members use, by the kinds that are synced. `None` when it must be summed again.
    pub(super) totals: Option<Amounts>,
    pub(super) leaks: Leaks,
    /// `None` until this term has counted the hours. The ledger keeps what it says meanwhile.
    pub(super) exhausted: Option<Exhausted>,
    /// The ledger holds something that time alone may settle.
    pub(super) is_unsettled: bool,
}

impl QuotaProgress {
    /// The quota's spec or its namespaces have changed.
    pub(super) fn reselect(&mut self) {
        (self.has_all_members, self.totals) = (false, None);
    }

    pub(super) fn count(&mut self, quota: &WatchedQuota, kind: &Kind, change: &UsageChange) {
        let is_member = self.members.0.contains(&*change.namespace);
        for (name, total) in self.totals.iter_mut().flatten().filter(|_| is_member) {
            if let Some(measure) = quota.measures.get(name).filter(|it| it.counts(kind)) {
                let amount =
                    |it: &Option<Arc<ObjectUsage>>| it.iter().map(|it| measure.amount(it)).sum();
                *total += amount(&change.after);
                *total -= amount(&change.before);
            }
        }
    }

    /// Whether the ledger is claimed, and waits for no list. Rule 6 takes one begun after the claim.
    pub(super) fn has_listed(&self, quota: &WatchedQuota, view: &ClusterView) -> bool {
        let is_listed = |kind: &Kind| match view.state(kind) {
            Some(SyncState::Synced) => {
                self.inherited_at.is_none_or(|claim| view.objects.was_listed_since(kind, claim))
            }
            Some(SyncState::Stale(_) | SyncState::NotInstalled) => true,
            Some(SyncState::Loading) | None => false,
        };
        let mut kinds = quota.measures.values().flat_map(|it| view.objects.cache.kinds_of(it));
        self.epoch.is_some() && kinds.all(is_listed)
    }
}
