//! Deciding one request against one ledger.
//!
//! The limit is checked on the ledger alone. The rest keeps requests that a later check refuses from
//! taking the quota, and goes by which reserved objects this replica's watch has shown. A controller
//! waits for each answer in one of a few workers, so a request waits only for reservations that are
//! still in flight, and never for those that are overdue.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ledger::{Ledger, Reservation, charged_once};
use super::limits::{Amounts, Enforcement, Limits};
use super::request::Request;
use super::resource_quota;
use super::verdict::{Delay, Excess, Refusal, Unconfirmed, Verdict};
use super::view::ClusterView;
use crate::account::CHARGE_LIFETIME;
use crate::{KindState, Quantity};

/// Half of what a ConfigMap holds.
pub(super) const MAX_RESERVATION_BYTES: usize = 512 << 10;
/// One namespace's unconfirmed reservations may take this part of the ledger's free space.
const NAMESPACE_SPACE_DIVISOR: usize = 8;
/// The objects that a workload may have unconfirmed.
pub(super) const WORKLOAD_WINDOW: usize = 2;
/// The overdue reservations for objects of one name, or of one kind with no owner.
pub(super) const MAX_OVERDUE_RETRIES: usize = 16;

/// How long an object may take to appear before its reservation is overdue.
const GRACE: Duration = Duration::from_millis(500);
/// Controllers create one pod before they create several. So a workload that asks for more, with
/// none stored, is most likely being refused, and all the more so beside others that are.
const UNPROVEN_WORKLOAD_GRACE: Duration = Duration::from_millis(250);
const SUSPECT_WORKLOAD_GRACE: Duration = Duration::from_millis(20);

/// A request, with what its call has learnt so far.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub(super) request: Arc<Request>,
    pub(super) began: Instant,
    /// Added to every grace, since objects appear late when the API server is slow.
    pub(super) slack: Duration,
    /// The call can wait no longer.
    pub(super) is_last: bool,
    /// An overdue object turned out to exist, so the watch cannot tell which are stored.
    pub(super) watch_is_behind: bool,
    /// A fresh read found space in the namespace's ResourceQuotas, whatever the watch shows.
    pub(super) fits_resource_quotas: bool,
}

/// Where and when a request is decided.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) quota: &'a str,
    pub(super) view: &'a ClusterView,
    pub(super) now: Instant,
}

impl Ledger {
    /// Decides a request, and reserves for it if it is admitted. The verdict holds only once this
    /// ledger has been written, or if it is unchanged and was read after the request came.
    pub(super) fn admit(&mut self, attempt: &Attempt, context: Context<'_>) -> Verdict {
        let (verdict, reservation) = self.decide(attempt, context);
        if !matches!(verdict, Verdict::Admit | Verdict::Warn(_)) {
            // An earlier write of this round may have reserved for it, and lost its answer.
            self.reservations.remove(&attempt.request.call);
        }
        self.reservations.extend(reservation.map(|it| (attempt.request.call.clone(), it)));
        verdict
    }

    /// What [`admit`](Self::admit) would say.
    pub(super) fn preview(&self, attempt: &Attempt, context: Context<'_>) -> Verdict {
        self.decide(attempt, context).0
    }

    fn decide(&self, attempt: &Attempt, context: Context<'_>) -> (Verdict, Option<Reservation>) {
        let request = &*attempt.request;
        let Some(limits) = self.limits() else {
            let spec = context.view.quotas.get(context.quota).map(|it| &it.spec);
            let denies =
                spec.is_some_and(|it| it.was_counted && it.limits.enforcement == Enforcement::Deny);
            return (if denies { Verdict::Wait(Delay::NotCounted) } else { Verdict::Free }, None);
        };
        let measures = limits.measures();
        let (charge, omissions) = (request.charge(&measures), request.omissions(&measures));
        if charge.is_empty() && omissions.is_empty() {
            return (Verdict::Free, None);
        }
        let warns = limits.enforcement == Enforcement::Warn;
        let (ledger, new) = (self, request.reservation(charge));
        let may_wait = !(warns || attempt.is_last);
        let check = Check { ledger, limits, attempt, request, context, new, may_wait };
        let verdict = match check.within_limits(omissions) {
            Err(Verdict::Refuse(refusal)) if warns => Verdict::Warn(refusal),
            Err(_) if warns => return (Verdict::Admit, None),
            Err(verdict) => return (verdict, None),
            Ok(()) => Verdict::Admit,
        };
        if request.dry_run || check.new.amounts.is_empty() || check.is_reserved() {
            return (verdict, None);
        }
        match check.harms_nobody() {
            Ok(()) => (verdict, Some(check.new)),
            Err(_) if warns => (verdict, None),
            Err(verdict) => (verdict, None),
        }
    }
}

/// Another request's reservation, whose object the watch has not shown.
#[derive(Clone, Copy)]
struct Pending<'a> {
    reservation: &'a Reservation,
    age: Duration,
    is_overdue: bool,
}

struct Check<'a> {
    ledger: &'a Ledger,
    limits: &'a Limits,
    attempt: &'a Attempt,
    request: &'a Request,
    context: Context<'a>,
    /// What the request would reserve.
    new: Reservation,
    may_wait: bool,
}

impl<'a> Check<'a> {
    /// Whether this call reserved already, in a write whose answer was lost.
    fn is_reserved(&self) -> bool {
        self.ledger.reservations.contains_key(&self.request.call)
    }

    fn within_limits(&self, omissions: Vec<(String, Vec<String>)>) -> Result<(), Verdict> {
        let Self { ledger, new, .. } = self;
        if !ledger.has_member(&new.namespace) {
            return Err(Verdict::Wait(Delay::NotCounted));
        }
        if !omissions.is_empty() {
            return Err(Verdict::Refuse(Refusal::Unspecified(omissions)));
        }
        let unknown = new.amounts.keys().filter(|name| !ledger.used.contains_key(*name));
        let unknown: Vec<_> = unknown.cloned().collect();
        if !unknown.is_empty() {
            return Err(Verdict::Wait(Delay::Unknown(unknown)));
        }
        let is_exceeded =
            |name: &&String| !self.is_plentiful(name) && self.added(name) > self.remaining(name);
        let exceeded: Vec<_> = new.amounts.keys().filter(is_exceeded).collect();
        if exceeded.is_empty() || self.is_reserved() {
            return Ok(());
        }
        // Reservations in flight may yet be cancelled, because another quota refuses them.
        let pending = self.pending(|it| it.is_of(&self.request.kind));
        let in_flight = || pending.iter().filter(|it| !it.is_overdue).map(|it| it.reservation);
        let may_fit = |name: &&String| {
            self.added(name) <= self.remaining(name) + charged_once(in_flight(), name)
        };
        if self.may_wait && exceeded.iter().all(may_fit) {
            return Err(Verdict::Wait(Delay::InFlight));
        }
        Err(Verdict::Refuse(Refusal::Exceeded(self.excess(&exceeded, &pending).into())))
    }

    fn excess(&self, names: &[&String], pending: &[Pending<'_>]) -> Excess {
        let mut excess = Excess { returns_in: last_expiry(pending), ..Excess::default() };
        for &name in names {
            let (hard, reserved) = (self.limits.hard[name], held(pending, name));
            let used = hard - self.remaining(name) - reserved;
            excess.requested.insert(name.clone(), self.new.amounts[name]);
            excess.used.insert(name.clone(), used.spelt_like(hard));
            excess.limited.insert(name.clone(), hard);
            if reserved.is_positive() {
                excess.reserved.insert(name.clone(), reserved.spelt_like(hard));
            }
        }
        excess
    }

    fn harms_nobody(&self) -> Result<(), Verdict> {
        let taken: usize = self.ledger.reservations.values().map(Reservation::bytes).sum();
        let Some(free_bytes) = MAX_RESERVATION_BYTES.checked_sub(taken + self.new.bytes()) else {
            return Err(Verdict::Wait(Delay::LedgerFull));
        };
        // The first release registers the webhook once for each quota, so a request may come twice.
        let is_repeated =
            self.rivals().any(|it| it.uid == self.new.uid && self.request.is_create());
        let is_watched = self.context.view.state(&self.request.kind) == Some(&KindState::Synced);
        if is_repeated || !is_watched || self.attempt.watch_is_behind {
            return Ok(());
        }
        let own =
            self.pending(|it| it.namespace == self.new.namespace && it.is_of(&self.request.kind));
        self.within_workload_window(&own)?;
        self.within_namespace_share(&own, free_bytes)?;
        self.within_resource_quotas(&own)
    }

    /// Rule 9. Once one of a workload's objects appears, all its calls that were waiting go ahead, so
    /// an honest batch of any size waits for one object only.
    fn within_workload_window(&self, own: &[Pending<'_>]) -> Result<(), Verdict> {
        let workload = self.new.workload.as_deref();
        let siblings = filtered(own, |it| it.reservation.workload.as_deref() == workload);
        let overdue = filtered(&siblings, |it| it.is_overdue);
        let is_full = |reservations: &[Pending<'_>]| {
            let slots: HashSet<_> = reservations.iter().map(|it| it.reservation.slot()).collect();
            workload.is_some()
                && slots.len() >= WORKLOAD_WINDOW
                && !slots.contains(&self.new.slot())
        };
        if is_full(&overdue) || overdue.len() >= MAX_OVERDUE_RETRIES {
            return Err(self.unconfirmed(&overdue, workload.is_some()));
        }
        let latest = workload.and_then(|it| self.context.view.arrivals.latest_of_workload(it));
        self.wait_if(is_full(&siblings) && !self.is_since_call_began(latest))
    }

    /// A namespace reserves no more once it holds half of what the others leave it, and only its
    /// first reservation may take all that remains. One that is restrained may not pass half at all.
    fn within_namespace_share(
        &self,
        own: &[Pending<'_>],
        free_bytes: usize,
    ) -> Result<(), Verdict> {
        let is_shared = self.ledger.members().nth(1).is_some();
        let is_restrained = self.ledger.restrained.contains(&self.new.namespace);
        let is_too_much = |reservations: &[Pending<'_>]| {
            let bytes: usize = reservations.iter().map(|it| it.reservation.bytes()).sum();
            let mut scarce =
                self.new.amounts.keys().filter(|it| is_shared && !self.is_plentiful(it));
            bytes * NAMESPACE_SPACE_DIVISOR > free_bytes
                || scarce.any(|name| {
                    let (held, added) = (held(reservations, name), self.added(name));
                    let available = self.remaining(name) + held;
                    let passes_share = match is_restrained {
                        true => (held + added).times(2) > available,
                        false => {
                            held.is_positive() && (held.times(2).max(held + added) >= available)
                        }
                    };
                    added.is_positive() && passes_share
                })
        };
        if !is_too_much(own) {
            return Ok(());
        }
        let overdue = filtered(own, |it| it.is_overdue);
        if is_too_much(&overdue) {
            return Err(self.unconfirmed(&overdue, false));
        }
        let latest = self.context.view.arrivals.latest_in(&self.new.namespace);
        self.wait_if(!self.is_since_call_began(latest))
    }

    /// Rule 10, for a batch: each of its requests fits the ResourceQuota, but not all of them do.
    fn within_resource_quotas(&self, own: &[Pending<'_>]) -> Result<(), Verdict> {
        let quotas = self.context.view.resource_quotas_in(&self.new.namespace);
        let capacity = resource_quota::capacity(quotas, self.request);
        let capacity = capacity.unwrap_or(usize::from(self.attempt.fits_resource_quotas));
        self.wait_if(own.iter().filter(|it| !it.is_overdue).count() >= capacity)
    }

    /// What is only in flight is no reason to refuse, so a call that cannot wait goes ahead.
    fn wait_if(&self, is_in_doubt: bool) -> Result<(), Verdict> {
        if is_in_doubt && self.may_wait { Err(Verdict::Wait(Delay::InFlight)) } else { Ok(()) }
    }

    fn is_since_call_began(&self, arrival: Option<Instant>) -> bool {
        arrival.is_some_and(|at| at > self.attempt.began)
    }

    fn unconfirmed(&self, overdue: &[Pending<'_>], of_workload: bool) -> Verdict {
        let creates = overdue.iter().filter(|it| it.reservation.old_resource_version == 0);
        let latest = creates.min_by_key(|it| it.age).map(|it| it.reservation);
        let amount = |name: &String| held(overdue, name).spelt_like(self.limits.hard[name]);
        Verdict::Refuse(Refusal::Unconfirmed(Box::new(Unconfirmed {
            of_workload,
            count: overdue.len(),
            reserved: Amounts::from_iter(
                self.new.amounts.keys().map(|it| (it.clone(), amount(it))),
            ),
            returns_in: last_expiry(overdue),
            latest: latest.map(|it| (it.name.clone(), it.uid.clone())),
        })))
    }

    fn pending(&self, is_wanted: impl Fn(&Reservation) -> bool) -> Vec<Pending<'a>> {
        let Context { quota, view, now } = self.context;
        let unseen = self.ledger.reservations.iter();
        let unseen = unseen.filter(|(_, it)| is_wanted(it) && !view.objects.has_counted(it));
        let aged = unseen.map(|(call, it)| (it, view.arrivals.age(quota, call, now)));
        let aged: Vec<_> = aged.collect();
        let grace = self.grace(&aged);
        let pending = |(reservation, age)| Pending { reservation, age, is_overdue: age > grace };
        aged.into_iter().map(pending).collect()
    }

    fn grace(&self, pending: &[(&Reservation, Duration)]) -> Duration {
        let (arrivals, namespace) = (&self.context.view.arrivals, &self.new.namespace);
        let adapted =
            |base: Duration| base.max(2 * arrivals.slowest_in(namespace)) + self.attempt.slack;
        let workload = self.new.workload.as_deref();
        if workload.is_none_or(|it| arrivals.latest_of_workload(it).is_some()) {
            return adapted(GRACE);
        }
        let mut own = pending.iter().filter(|(it, _)| it.namespace == *namespace);
        let is_suspect = own.any(|(_, age)| *age > adapted(UNPROVEN_WORKLOAD_GRACE));
        adapted(if is_suspect { SUSPECT_WORKLOAD_GRACE } else { UNPROVEN_WORKLOAD_GRACE })
    }

    fn remaining(&self, name: &str) -> Quantity {
        let used = self.ledger.used.get(name).copied().unwrap_or_default();
        self.limits.hard[name] - used - self.ledger.reserved(name)
    }

    /// Whether a name is too far from its limit for any rule to apply. It spares the exact sums.
    fn is_plentiful(&self, name: &str) -> bool {
        let all = self.ledger.reservations.values().chain([&self.new]);
        let at_most: Quantity = all.map(|it| it.amount(name)).sum();
        self.ledger.used.get(name).is_some_and(|it| *it + at_most.times(3) < self.limits.hard[name])
    }

    /// What the request adds to what its slot already holds.
    fn added(&self, name: &str) -> Quantity {
        (self.new.amount(name) - charged_once(self.rivals(), name)).max(Quantity::ZERO)
    }

    fn rivals(&self) -> impl Iterator<Item = &Reservation> {
        self.ledger.reservations.values().filter(|it| it.slot() == self.new.slot())
    }
}

fn filtered<'a>(all: &[Pending<'a>], keep: impl Fn(&Pending<'a>) -> bool) -> Vec<Pending<'a>> {
    all.iter().copied().filter(keep).collect()
}

fn held(pending: &[Pending<'_>], name: &str) -> Quantity {
    charged_once(pending.iter().map(|it| it.reservation), name)
}

fn last_expiry(pending: &[Pending<'_>]) -> Duration {
    CHARGE_LIFETIME.saturating_sub(pending.iter().map(|it| it.age).min().unwrap_or_default())
}
