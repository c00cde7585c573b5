//! The counter's write: members, usage and reservations change together.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use super::admit::MAX_RESERVATIONS_PER_NAMESPACE;
use super::ledger::Reservation;
use super::reconciler::QuotaProgress;
use super::watch_progress::{Version, WatchProgress};
use super::{Amounts, ConsistentList, Ledger, UsageReconciler};
use crate::account::CHARGE_LIFETIME;
use crate::object::hash_uid;
use crate::{Kind, KindState, Measure, Quantity};

/// With [`MAX_RESERVATIONS`](super::admit::MAX_RESERVATIONS), this bounds a ledger's size.
pub(super) const MAX_MEMBERS: usize = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// The counter does not follow this quota.
    Unknown,
    /// The epoch must be raised and written first, and [`UsageReconciler::claimed`] called.
    Unclaimed,
    /// Another counter has raised the epoch. The ledger is unchanged, and unclaimed from now on.
    Fenced,
    /// The ledger is up to date, and nobody waits for that to be written.
    Routine,
    /// The ledger is up to date, and a request may be waiting for it.
    Urgent,
}

impl UsageReconciler {
    /// The most namespaces in one quota. Any more are never added, and so are refused.
    pub const MAX_NAMESPACES: usize = MAX_MEMBERS;

    /// Brings a ledger up to date with the count. It may be called again on a newer version.
    pub fn fold(&mut self, quota: &str, ledger: &mut Ledger, now: Instant) -> Fold {
        let Some(tally) = self.tallies.get_mut(quota) else { return Fold::Unknown };
        match tally.epoch {
            None => return Fold::Unclaimed,
            Some(ours) if ours != ledger.epoch => {
                tally.epoch = None;
                return Fold::Fenced;
            }
            Some(_) => {}
        }
        let (crowded, before) = (is_crowded(ledger), outline(ledger));
        let mut folding =
            Folding { sightings: &self.sightings, audits: &mut self.audits, tally, now };
        let joined = folding.update_members(ledger);
        folding.count(ledger, joined);
        folding.release(ledger);
        tally.unsettled = !(ledger.reservations.is_empty() && ledger.restrained.is_empty())
            || ledger.members.len() < tally.selected.len();
        if crowded || joined || outline(ledger) != before { Fold::Urgent } else { Fold::Routine }
    }
}

/// All that stays the same when reservations only turn into counted objects.
fn outline(ledger: &Ledger) -> impl PartialEq + use<> {
    let held = ledger.used.iter().map(|(name, used)| *used + ledger.reserved(name));
    (ledger.generation, ledger.members.len(), ledger.restrained.len(), Vec::from_iter(held))
}

/// Whether some namespace may be near its share of reservations.
fn is_crowded(ledger: &Ledger) -> bool {
    let mut limits = ledger.terms.iter().flat_map(|terms| &terms.hard);
    ledger.reservations.len() > MAX_RESERVATIONS_PER_NAMESPACE / 2
        || limits.any(|(name, hard)| {
            let (used, reserved) = (ledger.used.get(name), ledger.reserved(name));
            reserved.is_positive() && used.is_some_and(|used| *used + reserved.times(4) > *hard)
        })
}

struct Folding<'a> {
    sightings: &'a WatchProgress,
    audits: &'a mut HashSet<ConsistentList>,
    tally: &'a mut QuotaProgress,
    now: Instant,
}

impl Folding<'_> {
    /// Returns whether any namespace was added.
    fn update_members(&mut self, ledger: &mut Ledger) -> bool {
        ledger.members.retain(|member| self.tally.selected.contains_key(member));
        let before = ledger.members.len();
        if before == self.tally.selected.len() {
            return false;
        }
        let waiting = self.tally.selected.iter().filter(|(it, _)| !ledger.members.contains(*it));
        let waiting: BTreeSet<_> = waiting.map(|(name, since)| (*since, name.clone())).collect();
        let kinds: BTreeSet<_> = self.tally.measures.values().map(|it| it.kind().clone()).collect();
        for (since, namespace) in waiting.into_iter().take(MAX_MEMBERS.saturating_sub(before)) {
            let behind = kinds.iter().filter(|kind| !self.has_caught_up(kind, &namespace, since));
            if behind.count() == 0 {
                ledger.members.insert(namespace);
            }
        }
        ledger.members.len() > before
    }

    /// Whether the count holds what a namespace held at `since`, when nothing was being booked
    /// for it. A stalled kind keeps no namespace out: its usage becomes unknown instead.
    fn has_caught_up(&mut self, kind: &Kind, namespace: &str, since: Instant) -> bool {
        let sightings = self.sightings;
        match sightings.inventory.state(kind) {
            Some(KindState::Stalled(_) | KindState::NotServed) => true,
            Some(KindState::Loading) | None => false,
            Some(KindState::Synced) if sightings.was_listed_since(kind, since) => true,
            Some(KindState::Synced) => {
                let shown = |version| sightings.has_shown(kind, namespace, version);
                self.unseen(kind, namespace, since).is_some_and(|unseen| unseen.iter().all(shown))
            }
        }
    }

    fn count(&self, ledger: &mut Ledger, joined: bool) {
        let QuotaProgress { generation, terms, measures, .. } = &*self.tally;
        let same_scopes = ledger.terms.as_ref().is_some_and(|old| old.scopes() == terms.scopes());
        let usage = |(name, measure): (&String, &Measure)| {
            // The last count stays true enough while reservations make up for what it misses.
            let last = ledger.used.get(name).copied().filter(|_| same_scopes && !joined);
            let used = self.total(measure, &ledger.members).or(last)?;
            Some((name.clone(), used.spelt_like(terms.hard[name])))
        };
        ledger.used = Amounts::from_iter(measures.iter().filter_map(usage));
        (ledger.generation, ledger.terms) = (*generation, Some(terms.clone()));
    }

    fn total(&self, measure: &Measure, members: &BTreeSet<String>) -> Option<Quantity> {
        let inventory = &self.sightings.inventory;
        if inventory.state(measure.kind()) == Some(&KindState::NotServed) {
            return Some(Quantity::ZERO);
        }
        let objects = inventory.ledger(measure.kind())?;
        Some(members.iter().map(|member| objects.total(member, measure)).sum())
    }

    fn release(&mut self, ledger: &mut Ledger) {
        let Self { now, .. } = *self;
        self.tally.first_seen.retain(|call, _| ledger.reservations.contains_key(call));
        ledger.reservations.retain(|call, reservation| {
            let first_seen = *self.tally.first_seen.entry(call.clone()).or_insert(now);
            !self.is_over(reservation, first_seen + CHARGE_LIFETIME)
        });
        ledger.restrained = self.tally.leaks.restrained(now);
    }

    fn is_over(&mut self, reservation: &Reservation, expiry: Instant) -> bool {
        let Reservation { namespace, name, uid, basis, .. } = reservation;
        let kind = reservation.kind();
        let outcome =
            Version { name: name.clone(), uid: hash_uid(uid), number: basis.saturating_add(1) };
        if self.sightings.has_shown(&kind, namespace, &outcome) {
            return true;
        }
        if self.now < expiry {
            return false;
        }
        if !self.tally.measures.values().any(|measure| *measure.kind() == kind) {
            return true;
        }
        // Without a count to take its place, a reservation is all that charges for its object.
        match self.sightings.inventory.state(&kind) {
            Some(KindState::Synced) => {}
            state => return state == Some(&KindState::NotServed),
        }
        // A bare timer would free the room of a stored object while the watch is stalled.
        let stored = |it: &Version| it.uid == outcome.uid && it.number >= outcome.number;
        let leaked = self.unseen(&kind, namespace, expiry).is_some_and(|it| !it.iter().any(stored));
        if leaked {
            self.tally.leaks.note(namespace, self.now);
        }
        leaked
    }

    /// What an audit from `since` or later found, or `None` after asking for one.
    fn unseen(&mut self, kind: &Kind, namespace: &str, since: Instant) -> Option<&[Version]> {
        let audit = ConsistentList { kind: kind.clone(), namespace: namespace.into() };
        let findings = self.sightings.findings(&audit, since);
        if findings.is_none() {
            self.audits.insert(audit);
        }
        findings.map(|findings| findings.unseen.as_slice())
    }
}

/// The namespaces whose reservations expire again and again: a retry loop against a later refusal.
#[derive(Debug, Default)]
pub(super) struct Leaks(HashMap<String, Leak>);

#[derive(Debug)]
struct Leak {
    began: Instant,
    last: Instant,
}

impl Leak {
    const LONGEST_RESTRAINT: Duration = Duration::from_secs(300);

    /// For as long as it has leaked, so that a loop which goes on gets ever fewer turns.
    fn restrained_until(&self) -> Instant {
        let run = self.last.saturating_duration_since(self.began);
        self.last
            + if run < CHARGE_LIFETIME { Duration::ZERO } else { run.min(Self::LONGEST_RESTRAINT) }
    }
}

impl Leaks {
    /// A pause this long, while it was free to book, ends a namespace's run of expiries.
    const FORGIVEN_AFTER: Duration = CHARGE_LIFETIME.saturating_mul(3);

    fn note(&mut self, namespace: &str, now: Instant) {
        self.0.entry(namespace.into()).or_insert(Leak { began: now, last: now }).last = now;
    }

    fn restrained(&mut self, now: Instant) -> BTreeSet<String> {
        self.0.retain(|_, leak| now < leak.restrained_until() + Self::FORGIVEN_AFTER);
        let restrained = self.0.iter().filter(|(_, leak)| now < leak.restrained_until());
        restrained.map(|(namespace, _)| namespace.clone()).collect()
    }
}
