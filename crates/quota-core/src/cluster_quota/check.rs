//! One request beside one ledger: the sums that the rules need, and which of the other reservations
//! are overdue by this replica's watch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ledger::{Ledger, Reservation, charged_once};
use super::limits::Limits;
use super::request::Request;
use super::view::ClusterView;
use crate::Quantity;

/// How long an object may take to appear before its reservation is overdue.
pub(super) const GRACE: Duration = Duration::from_millis(500);
/// The shorter grace of a workload of which no object has appeared lately.
pub(super) const UNPROVEN_GRACE: Duration = Duration::from_millis(250);

/// A request, with what its call has learnt so far.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub(super) request: Arc<Request>,
    /// How many objects of its workload had appeared when the call began.
    pub(super) earlier_arrivals: usize,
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

/// Another request's reservation, whose object the watch has not shown.
#[derive(Clone, Copy)]
pub(super) struct Pending<'a> {
    pub(super) reservation: &'a Reservation,
    pub(super) age: Duration,
    pub(super) is_overdue: bool,
}

pub(super) struct Check<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) limits: &'a Limits,
    pub(super) attempt: &'a Attempt,
    pub(super) request: &'a Request,
    pub(super) context: Context<'a>,
    /// What the request would reserve.
    pub(super) new: Reservation,
    pub(super) may_wait: bool,
}

impl<'a> Check<'a> {
    /// Whether this call reserved already, in a write whose answer was lost.
    pub(super) fn is_reserved(&self) -> bool {
        self.ledger.reservations.contains_key(&self.request.call)
    }

    pub(super) fn pending(&self, is_wanted: impl Fn(&Reservation) -> bool) -> Vec<Pending<'a>> {
        let Context { quota, view, now } = self.context;
        let pending = |(call, reservation): (&String, &'a Reservation)| {
            let age = view.arrivals.age(quota, call, now);
            let grace = if self.is_unproven(reservation) { UNPROVEN_GRACE } else { GRACE };
            Pending {
                reservation,
                age,
                is_overdue: age > self.adapted(grace, &reservation.namespace),
            }
        };
        let all = self.ledger.reservations.iter();
        all.filter(|(_, it)| is_wanted(it) && !view.objects.has_counted(it)).map(pending).collect()
    }

    /// Whether a reservation is for a workload of which no object has appeared lately.
    pub(super) fn is_unproven(&self, reservation: &Reservation) -> bool {
        let arrivals = &self.context.view.arrivals;
        reservation.workload.as_ref().is_some_and(|it| arrivals.of_workload(it) == 0)
    }

    /// A grace, made longer for a namespace with slow webhooks and for a slow API server.
    pub(super) fn adapted(&self, grace: Duration, namespace: &str) -> Duration {
        grace.max(2 * self.context.view.arrivals.slowest_in(namespace)) + self.attempt.slack
    }

    /// How long until the last of some reservations expires.
    pub(super) fn last_expiry(&self, pending: &[Pending<'_>]) -> Duration {
        let youngest = pending.iter().map(|it| it.age).min().unwrap_or_default();
        self.context.view.arrivals.lifetime.0.saturating_sub(youngest)
    }

    pub(super) fn remaining(&self, name: &str) -> Quantity {
        let used = self.ledger.used.get(name).copied().unwrap_or_default();
        self.limits.hard[name] - used - self.ledger.reserved(name)
    }

    /// Whether a name is too far from its limit for any rule to apply. It spares the exact sums.
    pub(super) fn is_plentiful(&self, name: &str) -> bool {
        let all = self.ledger.reservations.values().chain([&self.new]);
        let at_most: Quantity = all.map(|it| it.amount(name)).sum();
        self.ledger.used.get(name).is_some_and(|it| *it + at_most.times(3) < self.limits.hard[name])
    }

    /// What the request adds to what its slot already holds.
    pub(super) fn added(&self, name: &str) -> Quantity {
        (self.new.amount(name) - charged_once(self.rivals(), name)).max(Quantity::ZERO)
    }

    pub(super) fn rivals(&self) -> impl Iterator<Item = &Reservation> {
        self.ledger.reservations.values().filter(|it| it.slot() == self.new.slot())
    }
}

pub(super) fn held(pending: &[Pending<'_>], name: &str) -> Quantity {
    charged_once(pending.iter().map(|it| it.reservation), name)
}
