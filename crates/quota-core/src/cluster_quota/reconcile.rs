//! The leader's change to a ledger: members, usage and reservations move together.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::budget::Exhausted;
use super::ledger::{Ledger, MemberList, Reservation};
use super::limits::Amounts;
use super::reconciler::{QuotaProgress, UsageReconciler};
use super::view::{ClusterView, WatchedQuota};
use super::watch_progress::{ConsistentList, Version};
use crate::{Kind, Measure, Now, Quantity, SyncState};

/// The most namespaces in one quota, which bounds its member list. Any more are refused.
pub const MAX_NAMESPACES: usize = 10_000;
/// The most namespaces of a ledger that must hold its members itself.
const MAX_INLINE_NAMESPACES: usize = 5000;
/// Members that take no more space than this stay in the ledger.
const SHORT_MEMBERS_BYTES: usize = 400;
/// When more namespaces than this join one quota, one list of the cluster is cheaper than one of each.
const MAX_JOINING_LISTS: usize = 500;
/// While other namespaces are about to join, the members are written no more often than this.
const JOIN_PAUSE: Duration = Duration::from_millis(250);
/// A change that nobody waits for waits this long for a reservation's write to carry it.
const ROUTINE_PAUSE: Duration = Duration::from_millis(250);
/// Every write carries the reservations that are left, so this many are worth a write of their own.
const RELEASES_WORTH_A_WRITE: usize = 8;
/// Long enough for a leader that was paused to learn that it has lost its Lease.
const FENCED_PAUSE: Duration = Duration::from_secs(3);

/// Where the leader keeps the members of a wide quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemberStorage {
    /// Where they are, since it is not known which releases are running.
    #[default]
    Unchanged,
    /// The members are in the ledger, where the first release looks for them.
    Inline,
    /// The members are in a [`MemberList`].
    Separate,
}

#[derive(Debug)]
pub(super) enum Reconciled {
    /// The ledger is as it was: this replica does not lead, or its count is not ready.
    Unchanged,
    /// Another leader has raised the epoch. The ledger is as it was, and is claimed again then.
    Fenced(Instant),
    /// The epoch is raised, and must be written before anything is counted.
    Claimed { is_inherited: bool },
    /// The ledger is as it was, and can be counted once this list is stored.
    NeedsMemberList(Arc<MemberList>),
    /// The ledger is up to date. It needs no write of its own before the time, if one is given.
    Counted(Option<Instant>),
}

impl Reconciled {
    pub(super) fn not_before(&self) -> Option<Instant> {
        match self {
            Self::Fenced(until) => Some(*until),
            Self::Counted(not_before) => *not_before,
            _ => None,
        }
    }

    pub(super) fn is_counted(&self) -> bool {
        matches!(self, Self::Counted(_))
    }
}

impl UsageReconciler {
    /// Brings a ledger up to date with the count. It may be called again on a newer version.
    pub(super) fn reconcile(
        &mut self,
        name: &str,
        ledger: &mut Ledger,
        view: &ClusterView,
        storage: MemberStorage,
        now: Now,
    ) -> Reconciled {
        let Some((name, quota)) =
            view.quotas.get_key_value(name).filter(|_| view.has_all_namespaces)
        else {
            return Reconciled::Unchanged;
        };
        let progress = self.quotas.entry(name.clone()).or_default();
        if progress.epoch.take_if(|ours| *ours != ledger.epoch).is_some() {
            // A ledger that was deleted or damaged has no epoch, and no other leader to yield to.
            progress.fenced_at = Some(now.instant).filter(|_| ledger.epoch > 0);
        }
        if progress.epoch.is_none() {
            return claim(progress, ledger, now);
        }
        let (wanted_lists, wants_relist) = (&mut self.wanted_lists, &mut self.wants_relist);
        let now = now.instant;
        Reconciliation { name, quota, progress, view, storage, wanted_lists, wants_relist, now }
            .run(ledger)
    }
}

fn claim(progress: &mut QuotaProgress, ledger: &mut Ledger, now: Now) -> Reconciled {
    if let Some(until) =
        progress.fenced_at.map(|at| at + FENCED_PAUSE).filter(|it| now.instant < *it)
    {
        return Reconciled::Fenced(until);
    }
    let is_inherited = ledger.epoch > 0;
    // The clock keeps epochs apart if a ledger is made anew.
    let unix_millis = now.unix_seconds.unsigned_abs().saturating_mul(1000);
    ledger.epoch = ledger.epoch.saturating_add(1).max(unix_millis);
    Reconciled::Claimed { is_inherited }
}

struct Reconciliation<'a> {
    name: &'a str,
    quota: &'a WatchedQuota,
    progress: &'a mut QuotaProgress,
    view: &'a ClusterView,
    storage: MemberStorage,
    wanted_lists: &'a mut HashSet<ConsistentList>,
    wants_relist: &'a mut bool,
    now: Instant,
}

impl Reconciliation<'_> {
    fn run(mut self, ledger: &mut Ledger) -> Reconciled {
        self.progress.is_unsettled = true;
        let is_settled = self.has_settled_members(ledger);
        if !is_settled {
            self.note_joining(ledger);
        }
        // Until then the limits that the ledger has stay in force, also after an edit.
        if !self.progress.has_listed(self.quota, self.view) {
            return Reconciled::Unchanged;
        }
        let before = ledger.clone();
        let has_joined = match if is_settled { Ok(false) } else { self.update_members(ledger) } {
            Ok(has_joined) => has_joined,
            Err(reconciled) => return reconciled,
        };
        self.count(ledger, has_joined);
        self.release(ledger);
        self.progress.is_unsettled = !(ledger.reservations.is_empty()
            && ledger.restrained.is_empty()
            && self.progress.has_all_members);
        let routine = self.progress.written_at.map(|at| at + ROUTINE_PAUSE);
        Reconciled::Counted(
            routine.filter(|until| self.now < *until && !is_urgent(&before, ledger)),
        )
    }

    fn has_settled_members(&self, ledger: &Ledger) -> bool {
        let (members, list_version) = &self.progress.members;
        self.progress.has_all_members
            && ledger.member_list_version == *list_version
            && !ledger.lacks_member_list()
            && (ledger.uses_member_list() || ledger.members == *members)
    }

    fn note_joining(&mut self, ledger: &Ledger) {
        let selected = self.view.selection.namespaces_of(self.name);
        let known = std::mem::take(&mut self.progress.joining);
        let joining = selected.iter().filter(|namespace| !ledger.has_member(namespace));
        let since = |namespace: &Arc<str>| known.get(namespace).copied().unwrap_or(self.now);
        self.progress.joining = joining.map(|it| (it.clone(), since(it))).collect();
        self.progress.has_all_members = false;
    }

    /// Returns whether any namespace was added, or else why the ledger must stay as it is.
    fn update_members(&mut self, ledger: &mut Ledger) -> Result<bool, Reconciled> {
        let selected = self.view.selection.namespaces_of(self.name);
        let staying = ledger.members().filter(|it| selected.contains(it.as_str()));
        let mut members: BTreeSet<_> = staying.cloned().collect();
        let most = match self.storage {
            MemberStorage::Inline => MAX_INLINE_NAMESPACES,
            _ => MAX_NAMESPACES,
        };
        let waiting = self.progress.joining.iter().map(|(name, since)| (*since, name.clone()));
        let waiting = BTreeSet::from_iter(waiting).into_iter();
        let waiting: Vec<_> = waiting.take(most.saturating_sub(members.len())).collect();
        let mut ready = self.caught_up(&waiting);
        let has_all = ready.len() == waiting.len();
        if !has_all && ledger.members().next().is_none() {
            // The quota is new, or its members were lost. A count of only some namespaces would let
            // those use what the others hold.
            return Err(Reconciled::Unchanged);
        }
        if !has_all && self.progress.written_at.is_some_and(|at| self.now < at + JOIN_PAUSE) {
            ready.retain(|(since, _)| *since + JOIN_PAUSE <= self.now);
        }
        members.extend(ready.iter().map(|(_, namespace)| namespace.to_string()));
        let members = Arc::new(members);
        self.store_members(ledger, &members)?;
        if self.progress.members.0 != members {
            self.progress.totals = None;
        }
        self.progress.members = (members, ledger.member_list_version);
        self.progress.has_all_members = has_all;
        Ok(!ready.is_empty())
    }

    fn store_members(
        &self,
        ledger: &mut Ledger,
        members: &Arc<BTreeSet<String>>,
    ) -> Result<(), Reconciled> {
        let is_long = members.iter().map(|it| it.len() + 3).sum::<usize>() > SHORT_MEMBERS_BYTES;
        let is_separate = match self.storage {
            MemberStorage::Unchanged => is_long && ledger.uses_member_list(),
            MemberStorage::Inline => false,
            MemberStorage::Separate => is_long,
        };
        if !is_separate && members.len() <= MAX_INLINE_NAMESPACES {
            (ledger.members, ledger.member_list_version) = (members.clone(), None);
            return Ok(());
        }
        let (old, counted) =
            (ledger.member_list.clone().unwrap_or_default(), ledger.member_list_version);
        if Some(old.version) >= counted && old.namespaces.keys().eq(members.iter()) {
            (ledger.members, ledger.member_list_version) = (Arc::default(), Some(old.version));
            return Ok(());
        }
        // Starting from the epoch keeps versions rising if the list is made anew.
        let version = old.version.max(counted.unwrap_or(0)).max(ledger.epoch).saturating_add(1);
        let added_in = |name: &String| {
            old.namespaces.get(name).copied().filter(|_| ledger.has_member(name)).unwrap_or(version)
        };
        let namespaces = members.iter().map(|name| (name.clone(), added_in(name))).collect();
        Err(Reconciled::NeedsMemberList(MemberList { version, namespaces }.into()))
    }

    /// The namespaces for which the count holds all that they held when they began to wait.
    fn caught_up(&mut self, waiting: &[(Instant, Arc<str>)]) -> Vec<(Instant, Arc<str>)> {
        let view = self.view;
        let kinds = self.quota.measures.values().flat_map(|it| view.objects.cache.kinds_of(it));
        let kinds = kinds.filter(|it| it.is_namespaced());
        // A stalled kind keeps no namespace out: its usage becomes unknown instead.
        let kinds =
            BTreeSet::from_iter(kinds.filter(|it| view.state(it) == Some(&SyncState::Synced)));
        let mut is_behind = |kind: &Kind, (since, namespace): &(Instant, Arc<str>)| {
            if view.objects.was_listed_since(kind, *since) {
                return false;
            }
            *self.wants_relist |= waiting.len() > MAX_JOINING_LISTS;
            let is_shown = |version| view.objects.has_shown(kind, namespace, version);
            *self.wants_relist
                || !self.unseen(kind, namespace, *since).is_some_and(|it| it.iter().all(is_shown))
        };
        let ready = waiting
            .iter()
            .filter(|it| kinds.iter().filter(|kind| is_behind(kind, it)).count() == 0);
        ready.cloned().collect()
    }

    fn count(&mut self, ledger: &mut Ledger, has_joined: bool) {
        let (WatchedQuota { spec, measures }, view) = (self.quota, self.view);
        let members = &self.progress.members.0;
        let total = |(name, measure): (&String, &Measure)| {
            Some((name.clone(), total(view, measure, members)?))
        };
        let totals =
            self.progress.totals.get_or_insert_with(|| measures.iter().filter_map(total).collect());
        let same_scopes = ledger.limits().is_some_and(|old| old.scopes() == spec.limits.scopes());
        let usage = |name: &String| {
            // The last count stays true enough while reservations make up for what it misses.
            let last = ledger.used.get(name).filter(|_| same_scopes && !has_joined);
            Some((name.clone(), totals.get(name).or(last)?.spelt_like(spec.limits.hard[name])))
        };
        ledger.used = Amounts::from_iter(measures.keys().filter_map(usage));
        (ledger.generation, ledger.limits) = (spec.generation, Some(spec.limits.clone()));
        match (&spec.limits.budget, &self.progress.exhausted) {
            (None, _) => ledger.exhausted = Exhausted::default(),
            (Some(_), Some(exhausted)) => ledger.exhausted.clone_from(exhausted),
            (Some(_), None) => {}
        }
    }

    fn release(&mut self, ledger: &mut Ledger) {
        let (measures, view) = (&self.quota.measures, self.view);
        // A count of pods and claims stands still while either kind is stalled, so what is reserved
        // under its name stays.
        let is_stalled = |name: &String| {
            let state =
                measures.get(name).filter(|it| it.counts_claims()).and_then(|it| view.state_of(it));
            state.is_some_and(|(_, it)| !it.is_current())
        };
        ledger.reservations.retain(|call, reservation| {
            let stalled = reservation.amounts.keys().filter(|it| is_stalled(it)).count();
            if (stalled > 0 && stalled == reservation.amounts.len())
                || !self.is_over(call, reservation)
            {
                return true;
            }
            reservation.amounts.retain(|name, _| is_stalled(name));
            stalled > 0
        });
        ledger.restrained = self.progress.leaks.restrained(self.view.arrivals.lifetime.0, self.now);
    }

    fn is_over(&mut self, call: &str, reservation: &Reservation) -> bool {
        let (kind, namespace) = (reservation.kind(), &reservation.namespace);
        let is_counted = self.quota.counts(&kind) && self.view.state(&kind).is_some();

        if is_counted && self.view.objects.has_counted(reservation) {
            return true;
        }
        let age = self.view.arrivals.age(self.name, call, self.now);
        let Some(expired_for) = age.checked_sub(self.view.arrivals.lifetime.0) else {
            return false;
        };
        // Without a count to take its place, a reservation is all that charges for its object.
        match self.view.state(&kind) {
            Some(SyncState::Synced) if is_counted => {}
            state => return !is_counted || state == Some(&SyncState::NotInstalled),
        }
        // A bare timer would free the quota of a stored object while the watch is stalled.
        let outcome = Version::after(reservation);
        let is_stored = |it: &Version| it.uid == outcome.uid && it.number >= outcome.number;
        let unseen = self.unseen(&kind, namespace, self.now - expired_for);
        let has_leaked = unseen.is_some_and(|it| !it.iter().any(is_stored));
        if has_leaked {
            self.progress.leaks.note(namespace, self.now);
        }
        has_leaked
    }

    /// What a consistent list from `since` or later held beyond the watch, or `None` after asking for one.
    fn unseen(&mut self, kind: &Kind, namespace: &str, since: Instant) -> Option<&[Version]> {
        let list = ConsistentList { kind: kind.clone(), namespace: namespace.into() };
        let findings = self.view.objects.findings(&list, since);
        if findings.is_none() {
            self.wanted_lists.insert(list);
        }
        findings.map(|findings| findings.unseen.as_slice())
    }
}

fn total(view: &ClusterView, measure: &Measure, members: &BTreeSet<String>) -> Option<Quantity> {
    if view.state(measure.kind()) == Some(&SyncState::NotInstalled) {
        return Some(Quantity::ZERO);
    }
    let indexes = view.objects.cache.indexes(measure)?;
    Some(indexes.flat_map(|(_, it)| members.iter().map(|member| it.total(member, measure))).sum())
}

/// Whether a request on another replica may be waiting for a change, or be refused for lack of it.
fn is_urgent(before: &Ledger, after: &Ledger) -> bool {
    let outline = |it: &Ledger| {
        let names = Vec::from_iter(it.used.keys().cloned());
        (it.generation, it.members.clone(), it.member_list_version, it.restrained.len(), names)
    };
    let moves_near_limit = |(name, hard): (&String, &Quantity)| {
        let held = |it: &Ledger| Some(*it.used.get(name)? + it.reserved(name));
        let (reserved, held, now_held) = (before.reserved(name), held(before), held(after));
        let is_tight = held.max(now_held).is_some_and(|it| it.times(10) > *hard);
        // Replicas of the first release wait for reservations to be counted, when they are a large part.
        let is_crowded =
            reserved.is_positive() && held.is_some_and(|it| it + reserved.times(3) > *hard);
        is_tight && (held != now_held || is_crowded)
    };
    outline(before) != outline(after)
        || before.exhausted != after.exhausted
        || before.reservations.len() >= after.reservations.len() + RELEASES_WORTH_A_WRITE
        || after.limits.iter().flat_map(|limits| &limits.hard).any(moves_near_limit)
}
