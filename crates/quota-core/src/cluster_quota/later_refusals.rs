//! Keeps requests that a later check refuses from taking the quota. None of this is needed for the
//! limit to hold, so it may go by this replica's watch.
//!
//! What may be reserved for objects that have not appeared:
//!
//! - A workload: two objects, and within one batch another for each that has appeared.
//! - One name, or a namespace's objects of one kind with no owner: 16 overdue requests.
//! - A namespace: half of what the others leave, and one request more. If its reservations have kept
//!   expiring for 40 s, only half, for as long again and at most 5 minutes.
//!
//! A request past these waits, and is refused once the earlier objects are overdue. That is after 0.5
//! s. If none of the workload's has appeared lately, it is 0.25 s for a stock controller (20 ms beside
//! overdue ones) and 2 s for others. These times grow with the API server's latency.

use std::collections::HashSet;
use std::time::Duration;

use super::check::{Check, GRACE, Pending, UNPROVEN_GRACE, held};
use super::ledger::Reservation;
use super::limits::Amounts;
use super::resource_quota;
use super::verdict::{Delay, Refusal, Unconfirmed, Verdict};
use crate::SyncState;

/// Half of what a ConfigMap holds.
pub(super) const MAX_RESERVATION_BYTES: usize = 512 << 10;
/// One namespace's unconfirmed reservations may take this part of the ledger's free space.
const NAMESPACE_SPACE_DIVISOR: usize = 8;
/// The objects that a workload may have unconfirmed.
pub(super) const WORKLOAD_WINDOW: usize = 2;
/// The overdue reservations for objects of one name, or of one kind with no owner.
pub(super) const MAX_OVERDUE_RETRIES: usize = 16;

/// The stock controllers create one pod before they create several. So one that asks for more, with
/// none stored, is most likely being refused, and all the more so beside others that are. It is told
/// before its call's time is up, however slow the namespace is.
const SUSPECT_GRACE: Duration = Duration::from_millis(20);
const LONGEST_SLOW_STARTER_GRACE: Duration = Duration::from_millis(600);
/// Other controllers may begin with many objects at once, which a slow webhook then holds up.
const OTHER_CONTROLLER_GRACE: Duration = Duration::from_secs(2);

impl Check<'_> {
    /// Whether the request may reserve.
    pub(super) fn harms_nobody(&self) -> Result<(), Verdict> {
        let taken: usize = self.ledger.reservations.values().map(Reservation::bytes).sum();
        let Some(free_bytes) = MAX_RESERVATION_BYTES.checked_sub(taken + self.new.bytes()) else {
            return Err(Verdict::Wait(Delay::LedgerFull));
        };
        // The first release registers the webhook once for each quota, so a request may come twice.
        let is_repeated =
            self.rivals().any(|it| it.uid == self.new.uid && self.request.is_create());
        let is_watched = self.context.view.state(&self.request.kind) == Some(&SyncState::Synced);
        if is_repeated || !is_watched || self.attempt.watch_is_behind {
            return Ok(());
        }
        let own =
            self.pending(|it| it.namespace == self.new.namespace && it.is_of(&self.request.kind));
        self.within_workload_window(&own)?;
        self.within_namespace_share(&own, free_bytes)?;
        self.within_resource_quotas(&own)
    }

    /// Rule 9. Each of a workload's objects that appears while a call waits widens that call's window
    /// by one, so an honest batch doubles with every round trip.
    fn within_workload_window(&self, own: &[Pending<'_>]) -> Result<(), Verdict> {
        let (workload, grace) = (self.new.workload.as_deref(), self.own_grace(own));
        let siblings = filtered(own, |it| it.reservation.workload.as_deref() == workload);
        let overdue = filtered(&siblings, |it| it.age > grace);
        let fill = |reservations: &[Pending<'_>], window: usize| {
            let slots: HashSet<_> = reservations.iter().map(|it| it.reservation.slot()).collect();
            workload.is_some() && slots.len() >= window && !slots.contains(&self.new.slot())
        };
        if fill(&overdue, WORKLOAD_WINDOW) || overdue.len() >= MAX_OVERDUE_RETRIES {
            return Err(self.unconfirmed(&overdue, workload.is_some()));
        }
        let arrivals = workload.map_or(0, |it| self.context.view.arrivals.of_workload(it));
        self.wait_if(fill(
            &siblings,
            WORKLOAD_WINDOW + arrivals.saturating_sub(self.attempt.earlier_arrivals),
        ))
    }

    /// How long the objects of the request's own workload may take to appear.
    fn own_grace(&self, own: &[Pending<'_>]) -> Duration {
        let adapted = |grace| self.adapted(grace, &self.new.namespace);
        if !self.is_unproven(&self.new) {
            return adapted(GRACE);
        }
        if !self.request.owner_starts_slowly() {
            return adapted(OTHER_CONTROLLER_GRACE);
        }
        let grace = if own.iter().any(|it| it.is_overdue) { SUSPECT_GRACE } else { UNPROVEN_GRACE };
        adapted(grace).min(LONGEST_SLOW_STARTER_GRACE + self.attempt.slack)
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
        match is_too_much(&overdue) {
            true if overdue.is_empty() => Err(Verdict::Refuse(Refusal::Restrained)),
            true => Err(self.unconfirmed(&overdue, false)),
            false => self.wait_if(true),
        }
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
            returns_in: self.last_expiry(overdue),
            latest: latest.map(|it| (it.name.clone(), it.uid.clone())),
        })))
    }
}

fn filtered<'a>(all: &[Pending<'a>], keep: impl Fn(&Pending<'a>) -> bool) -> Vec<Pending<'a>> {
    all.iter().copied().filter(keep).collect()
}
