//! The replicas, which carry out the steps of calls and rounds one at a time and in any order.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::cluster::{Cluster, FULL, Stored, Submission};
use super::{Flaw, Violation};
use crate::cluster_quota::tests::{Pod, labelled, resource_quota};
use crate::cluster_quota::{
    Action, Answer, Call, CallStep, Decision, Finding, Job, Ledger, Outcome, Replica, Round,
    RoundInput, RoundStep, Verdict,
};
use crate::{Kind, Subscription, SyncState};

/// The longest that a call may be told to wait, with all the slack that a slow API server earns it.
const LONGEST_WAIT: u64 = 7000;
/// How long a replica remembers a deleted uid, at least.
const UID_MEMORY: u64 = 40_000;

#[derive(Default)]
pub(super) struct Process {
    pub(super) replica: Replica,
    pub(super) cached: BTreeMap<&'static str, Stored>,
    pub(super) calls: Vec<OpenCall>,
    /// By quota, each job with the call that waits for it.
    inboxes: BTreeMap<Arc<str>, Vec<(String, Job)>>,
    rounds: BTreeMap<&'static str, OpenRound>,
    /// The watch of pods, and how much of the history it has shown.
    pub(super) watch: Option<(Subscription, usize)>,
    pub(super) is_stalled: bool,
    /// When that watch showed each uid, since the last list.
    pub(super) shown: HashMap<String, u64>,
    /// The epochs that this term wrote.
    pub(super) epochs: HashMap<&'static str, u64>,
}

impl Process {
    /// Whether this replica could yet write a ledger that has a namespace as a member.
    pub(super) fn may_add(&self, quota: &str, namespace: &str) -> bool {
        let step = self.rounds.get(quota).map(|it| &it.step);
        matches!(step, Some(RoundStep::Write(ledger)) if ledger.has_member(namespace))
            || (self.replica.is_leading() && self.replica.view().selects(quota, namespace))
    }

    pub(super) fn is_synced(&self) -> bool {
        self.replica.view().state(&Kind::new("", "pods")) == Some(&SyncState::Synced)
    }
}

pub(super) struct OpenCall {
    pub(super) submission: Submission,
    call: Call,
    /// The outcomes that are due before it can advance.
    awaited: usize,
    outcomes: Vec<Outcome>,
    /// One of its writes failed, so it may leave a reservation behind.
    met_failure: bool,
    /// The replica was listing, or its API server slow, so it could not tell what is stuck.
    may_overrun: bool,
}

struct OpenRound {
    round: Round,
    callers: Vec<String>,
    /// What the round was last given.
    base: Stored,
    step: RoundStep,
}

impl Cluster {
    pub(super) fn begin_call(&mut self, index: usize, submission: Submission) {
        let mut old = submission.old.clone();
        old.iter_mut()
            .filter(|_| self.has(Flaw::ReleaseForFree))
            .for_each(|it| it.gates = submission.pod.gates);
        let mut request = submission.pod.request(&submission.call, old.as_ref());
        request.dry_run = submission.dry_run && !self.has(Flaw::ReserveForDryRuns);
        request.is_apply = self.has(Flaw::IgnoreTakenNames);
        request.workload.take_if(|_| self.has(Flaw::IgnoreTheOwner));
        if self.has(Flaw::ChargeEachDuplicate) && submission.old.is_none() {
            request.old_resource_version = self.millis;
        }
        let call =
            Call::new(request.into(), self.processes[index].replica.view(), self.now().instant);
        let open = OpenCall {
            submission,
            call,
            awaited: 0,
            outcomes: Vec::new(),
            met_failure: false,
            may_overrun: false,
        };
        self.processes[index].calls.push(open);
    }

    pub(super) fn step_call(&mut self, index: usize) -> Result<(), Violation> {
        let calls = self.processes[index].calls.iter().enumerate();
        let ready =
            Vec::from_iter(calls.filter(|(_, it)| it.outcomes.len() == it.awaited).map(|it| it.0));
        let Some(&chosen) = ready.get(self.below(ready.len().max(1))) else { return Ok(()) };
        let mut open = self.processes[index].calls.swap_remove(chosen);
        let (process, age) = (&self.processes[index], self.millis - open.submission.began);
        open.may_overrun |= !process.is_synced() || age > 200;
        open.submission.namesake.take_if(|_| !process.is_synced());
        let ledger_of = |quota: &str| {
            self.seen_by(index, quota, &process.cached.get(quota).cloned().unwrap_or_default())
        };
        let outcomes = std::mem::take(&mut open.outcomes);
        match open.call.advance(outcomes, process.replica.view(), &ledger_of, self.now().instant) {
            CallStep::Done(decision) => self.answer(open, &decision),
            CallStep::Do(actions)
                if age > LONGEST_WAIT && matches!(*actions, [Action::Wait(..)]) =>
            {
                Err(Violation::Held)
            }
            CallStep::Do(actions) => {
                open.awaited = actions.len();
                let outcomes =
                    actions.into_iter().filter_map(|it| self.perform(index, &open.submission, it));
                open.outcomes = outcomes.collect();
                self.processes[index].calls.push(open);
                Ok(())
            }
        }
    }

    /// `None` for a job, whose outcome comes with its round's.
    fn perform(
        &mut self,
        index: usize,
        Submission { call, pod, .. }: &Submission,
        action: Action,
    ) -> Option<Outcome> {
        Some(match action {
            Action::ReadNamespace => {
                let cached = self.processes[index].replica.view().namespace(pod.namespace);
                let cached = cached
                    .filter(|_| self.has(Flaw::TrustCachedLabels))
                    .map(|it| it.labels.clone());
                Outcome::Namespace(Ok(cached.unwrap_or_else(|| {
                    labelled(self.labels[pod.namespace].clone()).labels.clone()
                })))
            }
            Action::ReadResourceQuotas => Outcome::ResourceQuotas(Ok(Vec::from_iter(
                (pod.namespace == FULL).then(|| resource_quota(0, 0)),
            ))),
            Action::ReadObject(name) => {
                Outcome::Object(Ok(self.pods.get(&(pod.namespace, name)).map(Pod::object)))
            }
            Action::Wait(..) => Outcome::Waited,
            Action::Submit(quota, Job::Cancel(_)) if self.has(Flaw::SkipCancels) => {
                Outcome::Submitted(quota, Ok(Verdict::Free))
            }
            Action::Submit(quota, job) => {
                self.answers.extend(matches!(job, Job::Cancel(_)).then_some("cancelled"));
                self.processes[index].inboxes.entry(quota).or_default().push((call.clone(), job));
                return None;
            }
        })
    }

    fn answer(&mut self, open: OpenCall, decision: &Decision) -> Result<(), Violation> {
        if let Answer::Admit(_) = decision.answer {
            self.answers.push("admitted");
            return self.admit(open.submission, open.may_overrun);
        }
        self.answers.extend(decision.findings.iter().filter_map(|(_, finding)| match finding {
            Finding::Refused(refusal) => Some(refusal.cause()),
            Finding::Skipped(cause) => Some(*cause),
            _ => None,
        }));
        if open.met_failure { Ok(()) } else { self.check_cancelled(&open.submission.call) }
    }

    /// Begins a round, or lets the API server carry out its step.
    pub(super) fn step_round(
        &mut self,
        index: usize,
        quota: &'static str,
    ) -> Result<(), Violation> {
        let process = &mut self.processes[index];
        let (mut round, mut callers, mut base, step) = match process.rounds.remove(quota) {
            Some(OpenRound { round, callers, base, step }) => (round, callers, base, Some(step)),
            None => (
                Round::new(quota.into()),
                Vec::new(),
                process.cached.entry(quota).or_default().clone(),
                None,
            ),
        };
        if matches!(step, None | Some(RoundStep::Read { .. })) {
            for (caller, job) in process.inboxes.remove(quota).unwrap_or_default() {
                round.add(job);
                callers.push(caller);
            }
        }
        let mut input = match step {
            None => RoundInput::Cached(self.seen_by(index, quota, &base)),
            Some(step) => self.carry_out(index, quota, step, &mut base)?,
        };
        self.before_deciding(index);
        let is_listing = !self.processes[index].is_synced();
        self.processes[index].calls.iter_mut().for_each(|it| it.may_overrun |= is_listing);
        loop {
            let now = self.now();
            let step = round.advance(input, &mut self.processes[index].replica, now);
            match step {
                RoundStep::Done { verdicts, .. } => {
                    self.reply(index, quota, callers, verdicts);
                    return Ok(());
                }
                RoundStep::Write(_)
                    if self.has(Flaw::AnswerBeforeTheWrite) && !callers.is_empty() =>
                {
                    self.carry_out(index, quota, step, &mut base)?;
                    input = RoundInput::Written;
                }
                step => {
                    self.check_released(index, quota, &step)?;
                    self.processes[index]
                        .rounds
                        .insert(quota, OpenRound { round, callers, base, step });
                    return Ok(());
                }
            }
        }
    }

    fn carry_out(
        &mut self,
        index: usize,
        quota: &'static str,
        step: RoundStep,
        base: &mut Stored,
    ) -> Result<RoundInput, Violation> {
        // One in forty fails, and half of those arrive all the same.
        let fate = if self.is_settling { 2 } else { self.below(80) };
        let mut stored = self.stored[quota].clone();
        let input = match step {
            _ if fate == 0 => return Ok(RoundInput::Failed("lost".into())),
            RoundStep::Read { member_list, .. } => {
                base.ledger = stored.ledger;
                if member_list || base.joined().lacks_member_list() {
                    base.list = stored.list;
                }
                RoundInput::Read(self.seen_by(index, quota, base))
            }
            RoundStep::WriteMemberList(list) if base.list.0 == stored.list.0 => {
                stored.list = (stored.list.0 + 1, Some(list));
                base.list = stored.list.clone();
                self.stored.insert(quota, stored);
                RoundInput::Written
            }
            RoundStep::Write(ledger)
                if base.ledger.0 == stored.ledger.0
                    || self.has(Flaw::KeepVerdictsAfterAConflict) =>
            {
                let ledger = self.as_written(index, quota, ledger, base, &stored);
                stored.ledger = (stored.ledger.0 + 1, ledger);
                base.ledger = stored.ledger.clone();
                self.stored.insert(quota, stored);
                self.check_reserved(quota)?;
                RoundInput::Written
            }
            _ => return Ok(RoundInput::Conflict),
        };
        if fate == 1 {
            return Ok(RoundInput::Failed("no answer".into()));
        }
        self.processes[index].cached.insert(quota, base.clone());
        Ok(input)
    }

    fn reply(
        &mut self,
        index: usize,
        quota: &str,
        callers: Vec<String>,
        verdicts: Result<Vec<Verdict>, String>,
    ) {
        for (number, caller) in callers.iter().enumerate() {
            let verdict = verdicts.as_ref().map(|it| it[number].clone()).map_err(Clone::clone);
            for open in
                self.processes[index].calls.iter_mut().filter(|it| it.submission.call == *caller)
            {
                open.met_failure |= verdict.is_err();
                open.outcomes.push(Outcome::Submitted(quota.into(), verdict.clone()));
            }
        }
    }

    /// A leader's write must not keep the reservation of a pod that its watch has just shown.
    fn check_released(&self, index: usize, quota: &str, step: &RoundStep) -> Result<(), Violation> {
        let process = &self.processes[index];
        let RoundStep::Write(ledger) = step else { return Ok(()) };
        let is_shown = |uid| process.shown.get(uid).is_some_and(|at| self.millis < at + UID_MEMORY);
        let mut creates = ledger.reservations.values().filter(|it| it.old_resource_version == 0);
        let is_counting =
            process.replica.has_listed(quota) && process.epochs.get(quota) == Some(&ledger.epoch);
        if is_counting && !self.has(Flaw::ReserveByName) && creates.any(|it| is_shown(&it.uid)) {
            Err(Violation::NotReleased)
        } else {
            Ok(())
        }
    }

    /// The ledger that a replica is given, with the flaws that lie in reading it.
    fn seen_by(&self, index: usize, quota: &str, stored: &Stored) -> Arc<Ledger> {
        let (process, mut ledger) = (&self.processes[index], stored.joined());
        if self.has(Flaw::IgnoreTheEpoch) {
            ledger.epoch = process.epochs.get(quota).copied().unwrap_or(ledger.epoch);
        }
        if self.has(Flaw::TakeTheSelectedForMembers) && !process.replica.is_leading() {
            ledger.members = Arc::new(self.labels.keys().map(|it| it.to_string()).collect());
            ledger.member_list_version = None;
        }
        if self.has(Flaw::TrustANewerMemberList) && !process.replica.is_leading() {
            ledger.member_list_version =
                ledger.member_list_version.and(stored.list.1.as_ref().map(|it| it.version));
        }
        ledger.into()
    }

    /// The flaws that lie in a replica's memory.
    fn before_deciding(&mut self, index: usize) {
        let (forgets, lists_early) =
            (self.has(Flaw::ForgetDeletedUids), self.has(Flaw::ListBeforeRaisingTheEpoch));
        let replica = &mut self.processes[index].replica;
        if forgets {
            replica.view.objects.departed.clear();
        }
        for reconciler in replica.reconciler.iter_mut().filter(|_| lists_early) {
            reconciler.wants_relist = false;
            reconciler.quotas.values_mut().for_each(|it| it.inherited_at = None);
        }
    }

    /// What reaches the API server of a write, with the flaws that lie in writing.
    fn as_written(
        &mut self,
        index: usize,
        quota: &'static str,
        mut ledger: Ledger,
        base: &Stored,
        stored: &Stored,
    ) -> Ledger {
        let (old, is_leading) = (&stored.ledger.1, self.processes[index].replica.is_leading());
        if base.ledger.0 != stored.ledger.0 {
            let new = ledger
                .reservations
                .into_iter()
                .filter(|it| !base.ledger.1.reservations.contains_key(&it.0));
            return Ledger {
                reservations: old.reservations.clone().into_iter().chain(new).collect(),
                ..old.clone()
            };
        }
        if ledger.epoch > old.epoch {
            self.processes[index].epochs.insert(quota, ledger.epoch);
        }
        ledger.epoch = ledger.epoch.max(old.epoch);
        if !is_leading {
            (ledger.members, ledger.member_list_version) =
                (old.members.clone(), old.member_list_version);
        }
        if self.has(Flaw::ReleaseBeforeCounting)
            && ledger.reservations.len() < old.reservations.len()
        {
            ledger.used.clone_from(&old.used);
        }
        ledger.with_member_list(None)
    }
}
