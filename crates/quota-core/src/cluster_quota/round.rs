//! One commit of one ledger: every job that is waiting, and on the leader the count, in one write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::check::{Attempt, Context};
use super::ledger::{Ledger, MemberList};
use super::reconcile::Reconciled;
use super::replica::Replica;
use super::verdict::Verdict;
use crate::Now;

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// Failures in a row after which the jobs fail.
const MAX_FAILURES: u32 = 3;
const PAUSE_AFTER_FAILING: Duration = Duration::from_secs(1);

/// What a call asks of a ledger.
#[derive(Clone, Debug)]
pub enum Job {
    Reserve(Attempt),
    /// Take back the reservation of this call.
    Cancel(String),
}

#[derive(Debug)]
pub enum RoundInput {
    /// The newest ledger that the replica knows. A round begins with this.
    Cached(Arc<Ledger>),
    /// What a [`RoundStep::Read`] found. A ledger that does not exist is empty.
    Read(Arc<Ledger>),
    Written,
    /// A write was refused, because the object is no longer the version that was given.
    Conflict,
    /// A read or a write failed. The write may have arrived all the same.
    Failed(String),
}

#[derive(Debug)]
pub enum RoundStep {
    /// Pause, then read the ledger. Read its member list too if asked, or if the ledger lacks it.
    Read { pause: Duration, member_list: bool },
    /// Write over the version of the ledger that was last given.
    Write(Ledger),
    /// Write over the version of the member list that the ledger was last given with.
    WriteMemberList(Arc<MemberList>),
    /// A verdict for each job, in order, and when to run a round even if nothing happens.
    Done { verdicts: Result<Vec<Verdict>, String>, again_at: Option<Instant> },
}

/// A write that is under way.
enum Writing {
    Ledger {
        ledger: Ledger,
        verdicts: Vec<Verdict>,
        reconciled: Reconciled,
    },
    /// The ledger, with the list that is being written.
    MemberList(Ledger),
}

pub struct Round {
    quota: Arc<str>,
    jobs: Vec<Job>,
    /// The ledger at hand was read after every job came.
    is_fresh: bool,
    failures: u32,
    writing: Option<Writing>,
}

impl Round {
    pub fn new(quota: Arc<str>) -> Self {
        Self { quota, jobs: Vec::new(), is_fresh: false, failures: 0, writing: None }
    }

    /// Adds a job, before the round begins or before a read is sent.
    pub fn add(&mut self, job: Job) {
        debug_assert!(self.writing.is_none(), "its verdict would be missing");
        self.jobs.push(job);
        self.is_fresh = false;
    }

    pub fn advance(&mut self, input: RoundInput, replica: &mut Replica, now: Now) -> RoundStep {
        let writing = self.writing.take();
        let member_list = matches!(writing, Some(Writing::MemberList(_)));
        match (input, writing) {
            (RoundInput::Cached(ledger), _) => self.decide(&ledger, replica, now),
            (RoundInput::Read(ledger), _) => {
                self.is_fresh = true;
                self.decide(&ledger, replica, now)
            }
            (RoundInput::Written, Some(Writing::MemberList(ledger))) => {
                self.decide(&ledger, replica, now)
            }
            (RoundInput::Written, Some(Writing::Ledger { ledger, verdicts, reconciled })) => {
                replica.written(&self.quota, &ledger, &reconciled, now.instant);
                RoundStep::Done { verdicts: Ok(verdicts), again_at: None }
            }
            (RoundInput::Written | RoundInput::Conflict, _) => {
                RoundStep::Read { pause: Duration::ZERO, member_list }
            }
            (RoundInput::Failed(_), _) if self.failures + 1 < MAX_FAILURES => {
                self.failures += 1;
                RoundStep::Read { pause: RETRY_PAUSE, member_list }
            }
            (RoundInput::Failed(error), _) => {
                let again_at = Some(now.instant + PAUSE_AFTER_FAILING);
                RoundStep::Done { verdicts: Err(error), again_at }
            }
        }
    }

    fn decide(&mut self, base: &Ledger, replica: &mut Replica, now: Now) -> RoundStep {
        let read = RoundStep::Read { pause: Duration::ZERO, member_list: false };
        if base.lacks_member_list() && !self.is_fresh {
            return read;
        }
        let mut ledger = base.clone();
        let reconciled = replica.reconcile(&self.quota, &mut ledger, now);
        if let Reconciled::NeedsMemberList(list) = reconciled {
            self.writing =
                Some(Writing::MemberList(base.clone().with_member_list(Some(list.clone()))));
            return RoundStep::WriteMemberList(list);
        }
        let context = Context { quota: &self.quota, view: replica.view(), now: now.instant };
        let verdicts = self.jobs.iter().map(|job| match job {
            Job::Reserve(attempt) => ledger.admit(attempt, context),
            Job::Cancel(call) => {
                ledger.reservations.remove(call);
                Verdict::Free
            }
        });
        let verdicts: Vec<_> = verdicts.collect();
        let again_at = reconciled.not_before();
        if ledger == *base && !(self.is_fresh || self.jobs.is_empty()) {
            return read;
        }
        if ledger == *base || (self.jobs.is_empty() && again_at.is_some()) {
            let again_at = again_at.filter(|_| ledger != *base || !reconciled.is_counted());
            return RoundStep::Done { verdicts: Ok(verdicts), again_at };
        }
        self.writing = Some(Writing::Ledger { ledger: ledger.clone(), verdicts, reconciled });
        RoundStep::Write(ledger)
    }
}
