//! The replicas that book and the leaders that count, one step at a time.

use std::collections::HashSet;

use super::world::{Attempt, World};
use super::{Flaw, Violation};
use crate::cluster_quota::{Fold, Ledger, UsageReconciler, Verdict};
use crate::{Subscription, Update};

const QUOTA: &str = "team";

#[derive(Default)]
pub(super) struct Replica {
    pub(super) waiting: Vec<Attempt>,
    write: Option<Booking>,
}

/// A write on its way to the API server.
struct Booking {
    basis: u64,
    ledger: Ledger,
    batch: Vec<(Attempt, Verdict)>,
}

/// Old leaders go on for a while, as if they had been paused.
#[derive(Default)]
pub(super) struct Leader {
    counter: UsageReconciler,
    /// The watch, and how much of the history it has shown.
    watch: Option<(Subscription, usize)>,
    pub(super) stalled: bool,
    /// The uids of the pods that the watch itself has shown, since the last list.
    shown: HashSet<String>,
    epoch: Option<u64>,
    /// The version that it replaces, the new ledger, and whether it is a claim.
    write: Option<(u64, Ledger, bool)>,
}

impl World {
    /// Decides a batch, or lets its write arrive.
    pub(super) fn step_replica(&mut self, index: usize) -> Result<(), Violation> {
        let Some(Booking { basis, ledger, batch }) = self.replicas[index].write.take() else {
            return self.decide(index);
        };
        if basis == self.ledger_version {
            self.write(ledger);
        } else if self.has(Flaw::KeepVerdictsAfterAConflict) {
            let mut merged = self.ledger.clone();
            let booked = |call: &String| batch.iter().any(|(it, _)| it.request.call == *call);
            merged
                .reservations
                .extend(ledger.reservations.into_iter().filter(|(it, _)| booked(it)));
            self.write(merged);
        } else {
            self.replicas[index].waiting.extend(batch.into_iter().map(|(attempt, _)| attempt));
            return Ok(());
        }
        self.answer(index, batch)
    }

    fn decide(&mut self, index: usize) -> Result<(), Violation> {
        let mut ledger = self.ledger.clone();
        if self.has(Flaw::TrustTheLabel) {
            ledger.members.extend(self.selected.iter().map(|it| it.to_string()));
        }
        let waiting = std::mem::take(&mut self.replicas[index].waiting);
        let verdicts: Vec<_> = waiting.iter().map(|it| ledger.admit(&it.request)).collect();
        let mut batch: Vec<_> = waiting.into_iter().zip(verdicts).collect();
        ledger.members.clone_from(&self.ledger.members);
        if ledger == self.ledger || self.has(Flaw::AnswerBeforeTheWrite) {
            self.answer(index, std::mem::take(&mut batch))?;
        }
        if ledger != self.ledger {
            self.replicas[index].write =
                Some(Booking { basis: self.ledger_version, ledger, batch });
        }
        Ok(())
    }

    fn answer(&mut self, index: usize, batch: Vec<(Attempt, Verdict)>) -> Result<(), Violation> {
        for (attempt, verdict) in batch {
            match verdict {
                Verdict::Free | Verdict::Admit | Verdict::Warn(_) => self.admit(attempt)?,
                Verdict::Refuse(_) => self.refused += 1,
                Verdict::Wait(_) if self.below(4) == 0 => {}
                Verdict::Wait(_) => self.replicas[index].waiting.push(attempt),
            }
        }
        Ok(())
    }

    fn write(&mut self, ledger: Ledger) {
        (self.ledger, self.ledger_version) = (ledger, self.ledger_version + 1);
    }

    pub(super) fn elect(&mut self) {
        self.leaders.drain(..self.leaders.len().saturating_sub(1));
        let mut leader = Leader { stalled: self.below(2) == 0, ..Leader::default() };
        let selected = self.selected.iter().map(|it| it.to_string());
        leader.counter.set_quota(QUOTA, 1, &self.terms, selected, self.now().instant);
        self.leaders.push(leader);
        // Its watches may well start before its claim has been written.
        self.relist(self.leaders.len() - 1);
    }

    /// Folds or claims, or lets that write arrive.
    pub(super) fn step_leader(&mut self, index: usize) -> Result<(), Violation> {
        let Some((basis, ledger, is_claim)) = self.leaders[index].write.take() else {
            return self.fold(index);
        };
        if basis == self.ledger_version {
            let list_again = !self.has(Flaw::ListBeforeRaisingTheEpoch);
            if is_claim {
                self.leaders[index].epoch = Some(ledger.epoch);
                self.leaders[index].counter.claimed(QUOTA, ledger.epoch, list_again);
            }
            self.write(ledger);
        }
        Ok(())
    }

    fn fold(&mut self, index: usize) -> Result<(), Violation> {
        let (now, mut ledger) = (self.now(), self.ledger.clone());
        let [ignore_epoch, forget, release_early] =
            [Flaw::IgnoreTheEpoch, Flaw::ForgetDeletedUids, Flaw::ReleaseBeforeCounting]
                .map(|it| self.has(it));
        let is_newest = index + 1 == self.leaders.len();
        let claims = is_newest && (self.settling || self.below(8) == 0);
        let leader = &mut self.leaders[index];
        let selected = self.selected.iter().map(|it| it.to_string());
        leader.counter.set_quota(QUOTA, 1, &self.terms, selected, now.instant);
        leader.counter.tick(now);
        if forget {
            leader.counter.sightings.departed.clear();
        }
        ledger.epoch = leader.epoch.filter(|_| ignore_epoch).unwrap_or(ledger.epoch);
        let fold = leader.counter.fold(QUOTA, &mut ledger, now.instant);
        ledger.epoch = self.ledger.epoch;
        match fold {
            Fold::Unclaimed if claims => drop(ledger.raise_epoch(0)),
            Fold::Unknown | Fold::Unclaimed | Fold::Fenced => return Ok(()),
            Fold::Routine | Fold::Urgent => leader.check_released(&ledger)?,
        }
        if release_early && ledger.reservations.len() < self.ledger.reservations.len() {
            ledger.used.clone_from(&self.ledger.used);
        }
        if ledger != self.ledger {
            leader.write = Some((self.ledger_version, ledger, fold == Fold::Unclaimed));
        }
        Ok(())
    }

    /// Shows a leader one more event, or a list if it needs one.
    pub(super) fn deliver(&mut self, index: usize) {
        let (now, leader) = (self.now(), &mut self.leaders[index]);
        let needed = leader.counter.subscriptions().pop();
        let Some((watch, position)) =
            leader.watch.as_mut().filter(|(it, _)| Some(it) == needed.as_ref())
        else {
            return self.relist(index);
        };
        if let Some((pod, deleted)) = self.history.get(*position).filter(|_| !leader.stalled) {
            let object = pod.object();
            let update =
                if *deleted { Update::Deleted(object.key()) } else { Update::Applied(object) };
            leader.counter.update(watch, update, now);
            leader.shown.insert(pod.uid.clone());
            *position += 1;
        }
    }

    pub(super) fn relist(&mut self, index: usize) {
        let (now, leader) = (self.now(), &mut self.leaders[index]);
        let Some(watch) = leader.counter.subscriptions().pop() else { return };
        let listed = self.pods.values().map(|pod| Update::Applied(pod.object()));
        for update in [Update::ListBegan].into_iter().chain(listed).chain([Update::ListEnded]) {
            leader.counter.update(&watch, update, now);
        }
        leader.shown.clear();
        leader.watch = Some((watch, self.history.len()));
    }

    pub(super) fn audit(&mut self, index: usize) {
        for audit in self.leaders[index].counter.take_audits() {
            let is_member = self.ledger.members.contains(&audit.namespace);
            let blind = self.has(if is_member {
                Flaw::ExpireOnABareTimer
            } else {
                Flaw::JoinWithoutAnAudit
            });
            let listed =
                self.pods.values().filter(|pod| pod.namespace == audit.namespace && !blind);
            let (listed, now) = (listed.map(|pod| pod.object()).collect(), self.now());
            self.leaders[index].counter.audited(audit, now.instant, listed);
        }
    }

    pub(super) fn forget_sightings(&mut self) {
        self.leaders.iter_mut().for_each(|leader| leader.shown.clear());
    }
}

impl Leader {
    fn check_released(&self, ledger: &Ledger) -> Result<(), Violation> {
        let is_listed = self.watch.iter().map(|(it, _)| it).eq(&self.counter.subscriptions());
        let mut creates = ledger.reservations.values().filter(|it| it.basis == 0);
        let held = is_listed && creates.any(|it| self.shown.contains(&it.uid));
        if held { Err(Violation::NotReleased) } else { Ok(()) }
    }
}
