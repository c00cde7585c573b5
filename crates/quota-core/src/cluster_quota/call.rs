//! One call of the webhook, across every quota that selects its namespace.
//!
//! The quotas are asked side by side. A call that has to wait for one gives up what it holds in those
//! that come later by name, so two calls never wait for each other.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::check::{Attempt, Context};
use super::ledger::Ledger;
use super::request::Request;
use super::resource_quota::{self, ResourceQuotaStatus};
use super::round::Job;
use super::selection::{Name, Names};
use super::selector::Labels;
use super::verdict::{Delay, Refusal, Verdict};
use super::view::{ClusterView, WatchedQuota};
use crate::Object;
use crate::object::hash_uid;

/// How long a call may wait in all, while the API server answers quickly.
const WAIT_TIMEOUT: Duration = Duration::from_millis(650);
/// Reservations become overdue with no event to say so.
const WAIT_STEP: Duration = Duration::from_millis(20);
/// A read or a write that takes longer shows that the API server is not well.
const SLOW_ROUND_TRIP: Duration = Duration::from_millis(100);
/// The most that is added to a call's wait while the API server is well, and while it is not.
const MAX_SLACK: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(6)];

/// I/O that a call needs. Every read must begin after the action is returned.
#[derive(Clone, Debug)]
pub enum Action {
    ReadNamespace,
    ReadResourceQuotas,
    /// Read the object of this name, in the request's kind and namespace.
    ReadObject(String),
    /// Put a job in the next round of this quota's ledger.
    Submit(Arc<str>, Job),
    /// Pause until this quota's ledger or objects change, for at most so long.
    Wait(Arc<str>, Duration),
}

/// What came of an [`Action`]. An error is its message.
#[derive(Debug)]
pub enum Outcome {
    Namespace(Result<Labels, String>),
    ResourceQuotas(Result<Vec<ResourceQuotaStatus>, String>),
    Object(Result<Option<Object>, String>),
    Submitted(Arc<str>, Result<Verdict, String>),
    Waited,
}

#[derive(Debug)]
pub enum CallStep {
    /// Carry these out side by side, and give all their outcomes to [`Call::advance`].
    Do(Vec<Action>),
    Done(Decision),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub answer: Answer,
    /// What each quota found, by its name.
    pub findings: Vec<(Arc<str>, Finding)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// Admits the request, with these warnings.
    Admit(Vec<String>),
    Refuse(String),
    AlreadyExists(String),
    /// A quota that denies could not be checked.
    Fail(String),
    /// It is not known which quotas apply, so the API server's `failurePolicy` must decide.
    Unknown(String),
}

/// One quota's part in a decision.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    Within,
    /// The quota only warns: the refusal that it would have given, and the warning.
    Warned(Refusal, String),
    Refused(Refusal),
    /// The quota could not be checked, so the request failed or was admitted with a warning.
    Failed {
        blocked: bool,
    },
    /// The quota had no say, for a reason that is fit to be a label.
    Skipped(&'static str),
}

/// How a call ends, before any reservation is cancelled.
enum Ending {
    Admit,
    Refuse(Name, Refusal),
    Fail(Name, String),
    /// A later check is about to refuse the request, for a reason that is fit to be a label.
    Foreseen(Answer, &'static str),
    Unknown(String),
}

#[derive(Default)]
struct QuotaState {
    verdict: Option<Result<Verdict, String>>,
    /// The ledger may hold this call's reservation.
    may_hold: bool,
}

/// Why a call is reading an object.
enum Lookup {
    OwnName,
    /// The uid of an object that is overdue.
    Overdue(u64),
}

pub struct Call {
    attempt: Attempt,
    began: Instant,
    /// The labels from a fresh read.
    labels: Option<Result<Labels, String>>,
    selected: Names,
    quotas: BTreeMap<Name, QuotaState>,
    lookup: Option<Lookup>,
    has_checked_name: bool,
    has_checked_overdue: bool,
    foreseen: Option<(Answer, &'static str)>,
    decision: Option<Decision>,
    /// When the actions under way began, unless they are a wait.
    io_began: Option<Instant>,
}

/// What a call consults at each step.
struct Surroundings<'a> {
    view: &'a ClusterView,
    ledger_of: &'a dyn Fn(&str) -> Arc<Ledger>,
    now: Instant,
}

type Flow = ControlFlow<Ending, Vec<Action>>;

impl Call {
    pub fn new(request: Arc<Request>, view: &ClusterView, now: Instant) -> Self {
        let earlier_arrivals =
            request.workload.as_ref().map_or(0, |it| view.arrivals.of_workload(it));
        let attempt = Attempt {
            request,
            earlier_arrivals,
            slack: Duration::ZERO,
            is_last: false,
            watch_is_behind: false,
            fits_resource_quotas: false,
        };
        Self {
            attempt,
            began: now,
            labels: None,
            selected: Names::new(),
            quotas: BTreeMap::new(),
            lookup: None,
            has_checked_name: false,
            has_checked_overdue: false,
            foreseen: None,
            decision: None,
            io_began: None,
        }
    }

    /// Takes the outcomes of the last step, none at first. `ledger_of` gives the newest ledger of a
    /// quota that the replica knows.
    pub fn advance(
        &mut self,
        outcomes: Vec<Outcome>,
        view: &ClusterView,
        ledger_of: &dyn Fn(&str) -> Arc<Ledger>,
        now: Instant,
    ) -> CallStep {
        let took = self.io_began.map_or(Duration::ZERO, |it| now.saturating_duration_since(it));
        let attempt = &mut self.attempt;
        attempt.slack = attempt.slack.max(slack_for(took));
        attempt.is_last |= now >= self.began + WAIT_TIMEOUT + attempt.slack;
        outcomes.into_iter().for_each(|outcome| self.absorb(outcome));

        let decision = match self.decision.take() {
            Some(decision) => decision,
            None => match self.proceed(&Surroundings { view, ledger_of, now }) {
                Break(ending) => self.conclude(ending, view),
                Continue(actions) => {
                    self.io_began = Some(now).filter(|_| !matches!(*actions, [Action::Wait(..)]));
                    return CallStep::Do(actions);
                }
            },
        };
        let is_admitted = matches!(decision.answer, Answer::Admit(_)) && self.foreseen.is_none();
        let kept = if is_admitted { self.selected.clone() } else { Names::new() };
        let cancels = self.cancel(|quota| !kept.contains(quota));
        if cancels.is_empty() {
            return CallStep::Done(decision);
        }
        self.decision = Some(decision);
        CallStep::Do(cancels)
    }

    fn absorb(&mut self, outcome: Outcome) {
        let request = &self.attempt.request;
        match outcome {
            Outcome::Namespace(labels) => self.labels = Some(labels),
            Outcome::ResourceQuotas(quotas) => {
                // If they cannot be read, the stock plugin still has the last word.
                match resource_quota::capacity(&quotas.unwrap_or_default(), request) {
                    Ok(_) => self.attempt.fits_resource_quotas = true,
                    Err(refusal) => {
                        self.foreseen = Some((Answer::Refuse(refusal), "resource-quota"))
                    }
                }
            }
            Outcome::Object(found) => match (self.lookup.take(), found) {
                (Some(Lookup::OwnName), Ok(Some(it))) if it.uid != hash_uid(&request.uid) => {
                    let message = format!("{} {:?} already exists", request.kind, request.name);
                    self.foreseen = Some((Answer::AlreadyExists(message), "exists"));
                }
                (Some(Lookup::Overdue(uid)), found) => {
                    let is_missing = found.is_ok_and(|it| it.is_none_or(|it| it.uid != uid));
                    self.attempt.watch_is_behind = !is_missing;
                }
                _ => {}
            },
            Outcome::Submitted(quota, verdict) => {
                let state = self.quotas.entry(quota).or_default();
                if !state.may_hold {
                    // A cancel that failed may still arrive, so this ledger must not be asked again.
                    state.verdict = verdict.err().map(Err);
                    return;
                }
                state.may_hold = matches!(verdict, Ok(Verdict::Admit | Verdict::Warn(_)) | Err(_))
                    && !request.dry_run;
                state.verdict = match verdict {
                    Ok(Verdict::Wait(delay))
                        if self.attempt.is_last && delay != Delay::InFlight =>
                    {
                        Some(Ok(Verdict::Refuse(Refusal::Delayed(delay))))
                    }
                    Ok(Verdict::Wait(_)) => None,
                    verdict => Some(verdict),
                };
            }
            Outcome::Waited => self.attempt.fits_resource_quotas = false,
        }
    }

    fn proceed(&mut self, around: &Surroundings<'_>) -> Flow {
        let request = self.attempt.request.clone();
        if request.adds_nothing() {
            return Break(Ending::Admit);
        }
        let selecting = match &self.labels {
            Some(Ok(labels)) => around.view.selection.matching(labels),
            Some(Err(error)) => return Break(Ending::Unknown(error.clone())),
            None => around.view.selection.quotas_of(&request.namespace).clone(),
        };
        self.selected = selecting.into_iter().filter(|it| around.may_limit(it, &request)).collect();
        match (self.ask_quotas(around), &self.labels) {
            (flow, Some(_)) => flow,
            // Rule 7. The cached labels are nearly always right, so the read need not come first.
            (Continue(actions), None) if !matches!(*actions, [Action::Wait(..)]) => {
                Continue([actions, vec![Action::ReadNamespace]].concat())
            }
            (_, None) => Continue(vec![Action::ReadNamespace]),
        }
    }

    fn ask_quotas(&mut self, around: &Surroundings<'_>) -> Flow {
        if let Some((answer, cause)) = self.foreseen.clone() {
            return Break(Ending::Foreseen(answer, cause));
        }
        if self.attempt.request.joins_queue()
            && !self.selected.iter().any(|it| around.view.queues(it))
            && let Some(quota) = self.selected.iter().find(|it| around.denies(it))
        {
            return Break(Ending::Refuse(quota.clone(), Refusal::NoQueue));
        }
        if let Some(flow) = self.review_verdicts(around) {
            return flow;
        }
        let mut open = Vec::new();
        for quota in &self.selected {
            let state = self.quotas.entry(quota.clone()).or_default();
            if state.verdict.is_none() {
                match around.preview(quota, &self.attempt) {
                    Verdict::Free if around.is_current(quota) => {
                        state.verdict = Some(Ok(Verdict::Free))
                    }
                    preview => open.push((quota.clone(), preview)),
                }
            }
        }
        if open.is_empty() {
            return Break(Ending::Admit);
        }
        if let Some(read) = self.check_later_refusals(around) {
            return Continue(vec![read]);
        }
        // A quota that looks full is asked alone, so that a refusal seldom has anything to cancel.
        let first =
            |is_it: fn(&Verdict) -> bool| open.iter().find(|it| is_it(&it.1)).map(|it| &it.0);
        let (refusing, waiting) = (
            first(|it| matches!(it, Verdict::Refuse(_))),
            first(|it| matches!(it, Verdict::Wait(_))),
        );
        Continue(match (refusing, waiting) {
            (None, Some(quota)) if !self.attempt.is_last => match self.cancel(|it| it > quota) {
                cancels if cancels.is_empty() => vec![Action::Wait(quota.clone(), WAIT_STEP)],
                cancels => cancels,
            },
            (Some(quota), _) | (None, Some(quota)) => vec![self.reserve(quota)],
            (None, None) => open.iter().map(|(quota, _)| self.reserve(quota)).collect(),
        })
    }

    /// Ends the call if a quota has refused or failed. A refusal for overdue objects is checked first.
    fn review_verdicts(&mut self, around: &Surroundings<'_>) -> Option<Flow> {
        for quota in &self.selected {
            let Some(state) = self.quotas.get_mut(quota) else { continue };
            let refusal = match &state.verdict {
                Some(Ok(Verdict::Refuse(refusal))) => refusal.clone(),
                Some(Err(error)) if around.denies(quota) => {
                    return Some(Break(Ending::Fail(quota.clone(), error.clone())));
                }
                _ => continue,
            };
            if let Refusal::Unconfirmed(overdue) = &refusal {
                if let Some((name, uid)) =
                    overdue.latest.clone().filter(|_| !self.has_checked_overdue)
                {
                    (self.has_checked_overdue, self.lookup) =
                        (true, Some(Lookup::Overdue(hash_uid(&uid))));
                    return Some(Continue(vec![Action::ReadObject(name)]));
                }
                if !self.attempt.is_last || self.attempt.watch_is_behind {
                    // The read may have shown the watch to be behind, or the API server to be slow.
                    if !matches!(around.preview(quota, &self.attempt), Verdict::Refuse(_)) {
                        state.verdict = None;
                        continue;
                    }
                }
            }
            return Some(Break(Ending::Refuse(quota.clone(), refusal)));
        }
        None
    }

    /// Rule 10: the fresh read that is due if the caches foresee a later refusal.
    fn check_later_refusals(&mut self, around: &Surroundings<'_>) -> Option<Action> {
        let request = &*self.attempt.request;
        if request.dry_run {
            return None;
        }
        let quotas = around.view.resource_quotas_in(&request.namespace);
        if !self.attempt.fits_resource_quotas && resource_quota::capacity(quotas, request).is_err()
        {
            return Some(Action::ReadResourceQuotas);
        }
        if self.has_checked_name || request.is_apply || !request.is_create() {
            return None;
        }
        let is_reserved = |quota: &Name| {
            let ledger = (around.ledger_of)(quota);
            let mut rivals = ledger.reservations.values().filter(|it| it.slot() == request.slot());
            rivals.any(|it| it.uid != request.uid && it.is_of(&request.kind))
        };
        let stored = around.view.objects.uid_of(&request.kind, &request.namespace, &request.name);
        (stored.is_some() || self.selected.iter().any(is_reserved)).then(|| {
            (self.has_checked_name, self.lookup) = (true, Some(Lookup::OwnName));
            Action::ReadObject(request.name.clone())
        })
    }

    fn reserve(&mut self, quota: &Name) -> Action {
        self.quotas.entry(quota.clone()).or_default().may_hold = true;
        Action::Submit(quota.clone(), Job::Reserve(self.attempt.clone()))
    }

    fn cancel(&mut self, is_unwanted: impl Fn(&Name) -> bool) -> Vec<Action> {
        let held = self.quotas.iter_mut().filter(|(quota, it)| it.may_hold && is_unwanted(quota));
        let cancel = |(quota, state): (&Name, &mut QuotaState)| {
            *state = QuotaState::default();
            Action::Submit(quota.clone(), Job::Cancel(self.attempt.request.call.clone()))
        };
        held.map(cancel).collect()
    }

    fn conclude(&self, ending: Ending, view: &ClusterView) -> Decision {
        let namespace = &self.attempt.request.namespace;
        let unchecked = |quota: &str, error: &str| format!("cannot check quota {quota}: {error}");
        let mut warnings = Vec::new();
        let finding = |quota: &Name| match (
            &ending,
            self.quotas.get(quota).and_then(|it| it.verdict.as_ref()),
        ) {
            (Ending::Admit, Some(Ok(Verdict::Admit))) => Finding::Within,
            (Ending::Admit, Some(Ok(Verdict::Warn(refusal)))) => Finding::Warned(
                refusal.clone(),
                warnings.push_mut(refusal.message(quota, namespace)).clone(),
            ),
            (Ending::Admit, Some(Err(error))) => {
                warnings.push(unchecked(quota, error));
                Finding::Failed { blocked: false }
            }
            (Ending::Admit, _) => Finding::Skipped("unconcerned"),
            (Ending::Refuse(by, refusal), _) if by == quota => Finding::Refused(refusal.clone()),
            (Ending::Fail(by, _), _) if by == quota => Finding::Failed { blocked: true },
            (Ending::Refuse(..) | Ending::Fail(..), _) => Finding::Skipped("other-quota"),
            (Ending::Foreseen(_, cause), _) => Finding::Skipped(cause),
            (Ending::Unknown(_), _) => Finding::Failed { blocked: denies(view, quota) },
        };
        let findings =
            self.selected.iter().cloned().zip(self.selected.iter().map(finding)).collect();
        let answer = match ending {
            Ending::Admit => Answer::Admit(warnings),
            Ending::Refuse(quota, refusal) => Answer::Refuse(refusal.message(&quota, namespace)),
            Ending::Fail(quota, error) => Answer::Fail(unchecked(&quota, &error)),
            Ending::Foreseen(answer, _) if self.selected.iter().any(|it| denies(view, it)) => {
                answer
            }
            // A quota that only warns refuses nothing, and needs no reservation to be safe.
            Ending::Foreseen(..) => Answer::Admit(warnings),
            Ending::Unknown(error) => Answer::Unknown(error),
        };
        Decision { answer, findings }
    }
}

impl Surroundings<'_> {
    fn preview(&self, quota: &str, attempt: &Attempt) -> Verdict {
        (self.ledger_of)(quota).preview(attempt, Context { quota, view: self.view, now: self.now })
    }

    /// Whether the cached ledger is for the cached spec.
    fn is_current(&self, quota: &str) -> bool {
        let spec = self.view.quotas.get(quota).map(|it| &it.spec);
        let ledger = (self.ledger_of)(quota);
        spec.is_some_and(|it| {
            it.generation == ledger.generation && Some(&*it.limits) == ledger.limits()
        })
    }

    /// After an edit the ledger's limits hold until the new ones are counted.
    fn may_limit(&self, quota: &str, request: &Request) -> bool {
        let in_ledger = || {
            (self.ledger_of)(quota)
                .limits()
                .is_some_and(|it| it.kinds().contains_key(&request.kind))
        };
        let is_budgeted = |it: &WatchedQuota| {
            it.spec.limits.budget_measures().values().any(|it| request.increases(it))
        };
        self.view
            .quotas
            .get(quota)
            .is_some_and(|it| it.counts(&request.kind) || is_budgeted(it) || in_ledger())
    }

    fn denies(&self, quota: &str) -> bool {
        denies(self.view, quota)
    }
}

/// A create takes the API server several times as long as one of our reads or writes.
fn slack_for(round_trip: Duration) -> Duration {
    (4 * round_trip).min(MAX_SLACK[usize::from(round_trip > SLOW_ROUND_TRIP)])
}

fn denies(view: &ClusterView, quota: &str) -> bool {
    view.quotas.get(quota).is_some_and(|it| it.spec.limits.enforcement.refuses())
}
