//! Carries out one [`Round`] of a ledger at a time, each for all the jobs that are waiting.

use std::sync::Arc;
use std::time::Duration;

use purser_quota_core::cluster_quota::{Job, Ledger, MemberList, Round, RoundInput, RoundStep};
use purser_service::error_chain;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::config_maps::{ConfigMaps, Stored};
use super::handle::{LedgerHandle, Reply, Snapshot};
use crate::cluster_quota::linger::linger;
use crate::cluster_quota::metrics::WebhookMetrics;
use crate::cluster_quota::replica::SharedReplica;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// Writes may follow each other for this long before other replicas are given a turn.
const LONGEST_RUN: Duration = Duration::from_millis(100);
const MAX_YIELD: Duration = Duration::from_millis(50);

/// What the writers of all ledgers share.
pub(super) struct Backend {
    pub(super) config_maps: ConfigMaps,
    pub(super) replica: Arc<SharedReplica>,
    pub(super) metrics: WebhookMetrics,
    pub(super) background_rounds: Semaphore,
}

pub(super) struct LedgerWriter {
    backend: Arc<Backend>,
    handle: Arc<LedgerHandle>,
    jobs: mpsc::Receiver<(Job, Reply)>,
}

impl LedgerWriter {
    pub(super) fn new(
        backend: Arc<Backend>,
        handle: Arc<LedgerHandle>,
        jobs: mpsc::Receiver<(Job, Reply)>,
    ) -> Self {
        Self { backend, handle, jobs }
    }

    pub(super) async fn run(mut self) {
        let (backend, mut again_at, mut busy_since) = (self.backend.clone(), None, None);
        loop {
            let background_turn = async {
                let is_dirty = self.handle.is_dirty.notified();
                match again_at {
                    Some(at) => drop(timeout_at(at, is_dirty).await),
                    None => is_dirty.await,
                }
                backend.background_rounds.acquire().await
            };
            let (first, turn) = tokio::select! {
                biased;
                job = self.jobs.recv() => (job, None),
                turn = background_turn => (None, Some(turn)),
            };
            let (began, jobs) = (Instant::now(), self.jobs.len() + usize::from(first.is_some()));
            // Boxed, so that a quota which is idle costs little memory.
            again_at = Box::pin(self.run_round(first)).await;
            drop(turn);
            if self.jobs.is_empty() && jobs <= 1 {
                busy_since = None;
            } else if busy_since.get_or_insert(began).elapsed() > LONGEST_RUN {
                // With less, our writes would beat every other replica's read and write for ever.
                busy_since = None;
                sleep(began.elapsed().mul_f64(rand::random_range(1.0..3.0)).min(MAX_YIELD)).await;
            } else {
                sleep(linger(began.elapsed())).await;
            }
        }
    }

    /// Returns when to run another, even if nothing happens.
    async fn run_round(&mut self, first: Option<(Job, Reply)>) -> Option<Instant> {
        let (mut round, mut replies) = (Round::new(self.handle.quota.clone()), Vec::new());
        self.take_jobs(first, &mut round, &mut replies);
        let mut base = self.handle.latest.borrow().clone();
        let mut input = RoundInput::Cached(base.ledger.clone());
        loop {
            input = match self.backend.replica.update(|it, now| round.advance(input, it, now)) {
                RoundStep::Read { pause, member_list } => {
                    if !pause.is_zero() {
                        sleep(pause).await;
                    }
                    // Whoever has come meanwhile can share the read.
                    self.take_jobs(None, &mut round, &mut replies);
                    in_time(self.read(&mut base, member_list)).await
                }
                RoundStep::Write(ledger) => in_time(self.write(&base, ledger)).await,
                RoundStep::WriteMemberList(list) => {
                    in_time(self.write_member_list(&mut base, list)).await
                }
                RoundStep::Done { verdicts, again_at } => {
                    if let Err(error) = &verdicts {
                        tracing::warn!(quota = &*self.handle.quota, error, "cannot use the ledger");
                        self.backend.metrics.ledger_write("failed");
                    }
                    for (index, reply) in replies.into_iter().enumerate() {
                        let _ = reply.send(
                            verdicts.as_ref().map(|it| it[index].clone()).map_err(Clone::clone),
                        );
                    }
                    return again_at.map(Instant::from_std);
                }
            };
        }
    }

    fn take_jobs(
        &mut self,
        first: Option<(Job, Reply)>,
        round: &mut Round,
        replies: &mut Vec<Reply>,
    ) {
        for (job, reply) in
            first.into_iter().chain(std::iter::from_fn(|| self.jobs.try_recv().ok()))
        {
            if matches!(job, Job::Cancel(_)) || !reply.is_closed() {
                round.add(job);
                replies.push(reply);
            }
        }
    }

    async fn read(&self, base: &mut Snapshot, member_list: bool) -> kube::Result<RoundInput> {
        let (config_maps, handle) = (&self.backend.config_maps, &self.handle);
        let before = handle.latest.borrow().clone();
        let ledger = config_maps.read::<Ledger>(&handle.quota).await?;
        *base = handle.latest.borrow().with_ledger(ledger.clone());
        if member_list || base.ledger.lacks_member_list() {
            let list = config_maps.read::<MemberList>(&handle.quota).await?;
            *base = base.with_member_list(list.clone());
            handle.keep_member_list(list, Some(&before.member_list.version));
        }
        handle.keep_ledger(ledger, Some(&before.version));
        Ok(RoundInput::Read(base.ledger.clone()))
    }

    async fn write(&self, base: &Snapshot, ledger: Ledger) -> kube::Result<RoundInput> {
        // Only the leader is sure of the quota's uid, and a wrong owner has the ledger collected.
        let is_leading = self.backend.replica.read(|replica| replica.is_leading());
        let owner = if is_leading { Some(self.handle.uid.clone()) } else { base.owner.clone() };
        let next = Stored { value: ledger.into(), owner, version: base.version.clone() };
        let written = self.backend.config_maps.write(&self.handle.quota, next).await?;
        self.backend.metrics.ledger_write(if written.is_some() { "written" } else { "conflict" });
        let Some(written) = written else { return Ok(RoundInput::Conflict) };
        self.handle.keep_ledger(written, Some(&base.version));
        Ok(RoundInput::Written)
    }

    async fn write_member_list(
        &self,
        base: &mut Snapshot,
        list: Arc<MemberList>,
    ) -> kube::Result<RoundInput> {
        let (owner, version) = (Some(self.handle.uid.clone()), base.member_list.version.clone());
        let next = Stored { value: list, owner, version: version.clone() };
        let written = self.backend.config_maps.write(&self.handle.quota, next).await?;
        let Some(written) = written else { return Ok(RoundInput::Conflict) };
        *base = base.with_member_list(written.clone());
        self.handle.keep_member_list(written, Some(&version));
        Ok(RoundInput::Written)
    }
}

async fn in_time(call: impl Future<Output = kube::Result<RoundInput>>) -> RoundInput {
    match timeout(CALL_TIMEOUT, call).await {
        Ok(outcome) => outcome.unwrap_or_else(|error| RoundInput::Failed(error_chain(&error))),
        Err(_) => RoundInput::Failed("the API server did not answer in time".into()),
    }
}
