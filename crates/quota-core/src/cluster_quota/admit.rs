//! Deciding one request against one ledger.
//!
//! A controller waits for each answer in one of a few workers. So a request waits only for
//! reservations that are still in flight, and never for those that are overdue.

use super::check::{Attempt, Check, Context, Pending, held};
use super::ledger::{Ledger, Reservation, charged_once};
use super::limits::Limits;
use super::request::Request;
use super::verdict::{Delay, Excess, Refusal, Verdict};
use super::view::ClusterView;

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
            let denies = spec.is_some_and(|it| it.was_counted && it.limits.enforcement.refuses());
            return (if denies { Verdict::Wait(Delay::NotCounted) } else { Verdict::Free }, None);
        };
        let measures = limits.measures();
        let released = request.once_released();
        let omissions = released.as_ref().unwrap_or(request).omissions(&measures);
        let (charge, warns) = (request.charge(&measures), !limits.enforcement.refuses());
        let objection = match &released {
            Some(_) if warns => None,
            Some(pod) => cannot_wait(pod, limits, context.view),
            None => self
                .exhausted_for(|it| request.increases(it))
                .map(|it| Refusal::HoursSpent(it.into())),
        };
        if let Some(refusal) = objection.clone().filter(|_| !warns) {
            return (Verdict::Refuse(refusal), None);
        }
        let unknown = request.unknown_charges(&measures);
        if !(unknown.is_empty() || warns) {
            return (Verdict::Wait(Delay::Unknown(unknown)), None);
        }
        if charge.is_empty() && omissions.is_empty() {
            return (objection.map_or(Verdict::Free, Verdict::Warn), None);
        }
        let (ledger, new) = (self, request.reservation(charge));
        let may_wait = !(warns || attempt.is_last);
        let check = Check { ledger, limits, attempt, request, context, new, may_wait };
        let verdict = match check.within_limits(omissions) {
            Err(Verdict::Refuse(refusal)) if warns => Verdict::Warn(refusal),
            Err(_) if warns => return (objection.map_or(Verdict::Admit, Verdict::Warn), None),
            Err(verdict) => return (verdict, None),
            Ok(()) => objection.map_or(Verdict::Admit, Verdict::Warn),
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

/// Why a new pod may not join the queue. `pod` is its create without the gate.
fn cannot_wait(pod: &Request, limits: &Limits, view: &ClusterView) -> Option<Refusal> {
    let most = view.queue_settings.max_waiting;
    let is_full = view.backlog.len_in(&pod.namespace) >= most;
    // No later period brings hours to a budget of none.
    let mut no_hours = limits.budget.as_ref().map(|it| it.hours.clone()).unwrap_or_default();
    no_hours.retain(|_, hours| !hours.is_positive());
    let budgeted =
        pod.charge(limits.budget_measures().iter().filter(|it| no_hours.contains_key(it.0)));
    let excess = Excess::over_whole(&limits.hard, &pod.charge(&limits.measures()))
        .or_else(|| Excess::over_whole(&no_hours, &budgeted));
    excess.map(|it| Refusal::TooLarge(it.into())).or(is_full.then_some(Refusal::QueueFull(most)))
}

impl Check<'_> {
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
        let mut excess = Excess { returns_in: self.last_expiry(pending), ..Excess::default() };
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
}
