//! Keeps one write of a ledger in flight, and decides everything that is waiting for the next.
//! On the leader the counter's folds travel in the same writes.

use std::sync::Arc;
use std::time::Duration;

use purser_quota_core::cluster_quota::{Fold, Verdict};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Job, LedgerHandle, MAX_WAITING, Unavailable};
use crate::cluster_quota::ClusterQuotas;
use crate::cluster_quota::store::Stored;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// A fold that frees nothing waits this long for a booking to carry it.
const ROUTINE_FOLD_PAUSE: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// Failures in a row after which the requests that are waiting are refused.
const MAX_FAILURES: u32 = 3;
/// Long enough for a leader that was paused to learn that it has lost its Lease.
const FENCED_PAUSE: Duration = Duration::from_secs(3);
/// Writes may follow each other for this long before other replicas are given a turn.
const LONGEST_RUN: Duration = Duration::from_millis(100);
const MAX_YIELD: Duration = Duration::from_millis(50);

pub(super) struct LedgerWriter {
    shared: Arc<ClusterQuotas>,
    desk: Arc<LedgerHandle>,
    jobs: mpsc::Receiver<Job>,
    /// No routine fold is written on its own before this.
    fold_after: Instant,
    claim_after: Instant,
    wake: Option<Instant>,
}

impl LedgerWriter {
    pub(super) fn new(
        shared: Arc<ClusterQuotas>,
        desk: Arc<LedgerHandle>,
        jobs: mpsc::Receiver<Job>,
    ) -> Self {
        let now = Instant::now();
        Self { shared, desk, jobs, fold_after: now, claim_after: now, wake: None }
    }

    pub(super) async fn run(mut self) {
        let mut busy_since = None;
        loop {
            let mut batch = Vec::new();
            let wake = self.wake.take();
            tokio::select! {
                _ = self.jobs.recv_many(&mut batch, MAX_WAITING) => {}
                () = self.desk.poked.notified() => {}
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => {}
            }
            let began = Instant::now();
            self.settle(batch).await;
            // Back to back, our writes would beat every other replica's read and write for ever.
            if self.jobs.is_empty() {
                busy_since = None;
            } else if busy_since.get_or_insert(began).elapsed() > LONGEST_RUN {
                busy_since = None;
                sleep(began.elapsed().mul_f64(rand::random_range(1.0..3.0)).min(MAX_YIELD)).await;
            }
        }
    }

    /// Goes round until every job has been answered.
    async fn settle(&mut self, mut batch: Vec<Job>) {
        let (mut read_first, mut failures) = (false, 0);
        loop {
            batch.retain(|job| job.cancel || !job.answer.is_closed());
            let round = timeout(CALL_TIMEOUT, self.round(&batch, read_first)).await;
            match round.unwrap_or_else(|_| {
                Err(Unavailable("the API server did not answer in time".into()))
            }) {
                Ok(Some(verdicts)) => return answer(batch, verdicts.into_iter().map(Ok)),
                Ok(None) => {}
                Err(error) if failures + 1 < MAX_FAILURES => {
                    tracing::debug!(quota = self.desk.quota, %error, "cannot use the ledger; retrying");
                    failures += 1;
                    sleep(RETRY_PAUSE).await;
                }
                Err(error) => {
                    tracing::warn!(quota = self.desk.quota, %error, "cannot use the ledger");
                    self.shared.metrics.ledger_write("failed");
                    self.wake = Some(Instant::now() + Duration::from_secs(1));
                    return answer(batch, std::iter::repeat(Err(error)));
                }
            }
            // Whoever has come meanwhile can share the read.
            batch.extend(std::iter::from_fn(|| self.jobs.try_recv().ok()));
            read_first = true;
        }
    }

    /// Returns the verdicts, or `None` if they must be reached again from a fresh read.
    async fn round(
        &mut self,
        batch: &[Job],
        read_first: bool,
    ) -> Result<Option<Vec<Verdict>>, Unavailable> {
        let base = match read_first {
            true => self.keep(self.shared.store.read(&self.desk.quota).await?),
            false => self.desk.latest(&self.shared),
        };
        let mut next = Stored::clone(&base);
        let (fold, epoch) = self.count(&mut next);
        let is_due = fold != Fold::Routine || Instant::now() >= self.fold_after;
        let verdicts: Vec<_> = batch.iter().map(|job| job.apply(&mut next)).collect();
        if next == *base {
            return Ok((read_first || batch.is_empty()).then_some(verdicts));
        }
        if !is_due && batch.is_empty() {
            self.wake = Some(self.fold_after);
            return Ok(Some(verdicts));
        }
        let written = self.shared.store.write(&self.desk.quota, next).await?;
        self.shared.metrics.ledger_write(if written.is_some() { "written" } else { "conflict" });
        let Some(written) = written else { return Ok(None) };
        self.keep(written);
        self.fold_after = Instant::now() + ROUTINE_FOLD_PAUSE;
        if let Some(claim) = epoch {
            self.shared.count(|counter| counter.claimed(&self.desk.quota, claim, base.exists()));
        }
        Ok(Some(verdicts))
    }

    /// On the leader, folds the count into the ledger or else claims it. Returns a claim's epoch.
    fn count(&mut self, next: &mut Stored) -> (Fold, Option<u64>) {
        let (quota, now) = (&self.desk.quota, Instant::now());
        let Some(owner) = self.shared.quota(quota).map(|quota| quota.as_owner()) else {
            return (Fold::Unknown, None);
        };
        let fold =
            self.shared.count(|counter| counter.fold(quota, &mut next.ledger, now.into_std()));
        let fold = fold.unwrap_or(Fold::Unknown);
        match fold {
            Fold::Unknown => {}
            Fold::Fenced => {
                tracing::warn!(quota, "the ledger has another epoch; counting has stopped");
                self.claim_after = now + FENCED_PAUSE;
                self.wake = Some(self.claim_after);
            }
            Fold::Unclaimed if now < self.claim_after => self.wake = Some(self.claim_after),
            Fold::Unclaimed => {
                next.owner = Some(owner);
                let millis = jiff::Timestamp::now().as_millisecond().unsigned_abs();
                return (fold, Some(next.ledger.raise_epoch(millis)));
            }
            Fold::Routine | Fold::Urgent => next.owner = Some(owner),
        }
        (fold, None)
    }

    fn keep(&self, stored: Stored) -> Arc<Stored> {
        let stored = Arc::new(stored);
        *self.desk.own_copy.lock() = stored.clone();
        stored
    }
}

fn answer(batch: Vec<Job>, answers: impl Iterator<Item = Result<Verdict, Unavailable>>) {
    for (job, answer) in batch.into_iter().zip(answers) {
        let _ = job.answer.send(answer);
    }
}
