//! The store as the rest of the process sees it. One thread owns the database, and commits together
//! whatever reports arrived meanwhile.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use purser_stats_core::{
    Batch, Micros, Policy, PolicyKey, Receipt, Samples, SourceLease, SourceStatus, Statuses,
};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::database::{Access, DbError};
use super::location::Location;
use super::state::StoreState;
use super::writer::{Command, Report, Writer};
use super::{Backup, OpenError, Part, Reading, StoreError, StoreMetrics, StoreOptions};

pub(super) const MAX_WAITING_BYTES: usize = 16 << 20;
/// Jobs share the writer's thread, so only a few may stand between two commits.
const MAX_WAITING_JOBS: usize = 2;

#[derive(Clone)]
pub(crate) struct Store {
    /// Unbounded, but every command holds a permit from one of the semaphores.
    pub(super) commands: mpsc::UnboundedSender<Command>,
    waiting_bytes: Arc<Semaphore>,
    waiting_jobs: Arc<Semaphore>,
    is_shared: bool,
    pub(crate) options: StoreOptions,
}

impl Store {
    pub(crate) async fn open(
        url: &str,
        options: StoreOptions,
        metrics: StoreMetrics,
    ) -> Result<Self, OpenError> {
        let location = Location::parse(url)?;
        let is_shared = matches!(location, Location::Postgres(_));
        let (commands, inbox) = mpsc::unbounded_channel();
        let (opened, outcome) = oneshot::channel();
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || match location
            .open(options, metrics.clone())
        {
            Ok(state) => {
                let _ = opened.send(Ok(()));
                Writer::new(state, metrics).run(inbox);
            }
            Err(error) => _ = opened.send(Err(error)),
        });
        thread.map_err(|error| OpenError::Thread(error.into()))?;
        outcome.await.map_err(|error| OpenError::Thread(error.into()))??;
        Ok(Self {
            commands,
            waiting_bytes: Arc::new(Semaphore::new(MAX_WAITING_BYTES)),
            waiting_jobs: Arc::new(Semaphore::new(MAX_WAITING_JOBS)),
            is_shared,
            options,
        })
    }

    /// Whether other replicas may use it too.
    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Takes the batch at once, so that calls keep their order, and resolves after its commit.
    pub(crate) fn report(&self, batch: Batch) -> BoxFuture<'static, Result<Receipt, StoreError>> {
        let Ok(room) = self
            .waiting_bytes
            .clone()
            .try_acquire_many_owned(batch.bytes().min(MAX_WAITING_BYTES) as u32)
        else {
            return std::future::ready(Err(StoreError::Overloaded)).boxed();
        };
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(Command::Report(Report { batch, reply, _room: room }));
        answer.map(|answer| answer.unwrap_or(Err(StoreError::Closed))).boxed()
    }

    /// Commits what rose since the stored baselines, if nobody else has taken `lease` meanwhile.
    /// Returns how many increases were left out because another source speaks for their policy.
    pub(crate) async fn observe(
        &self,
        samples: Samples,
        lease: Option<SourceLease>,
    ) -> Result<u64, StoreError> {
        let lease = lease.filter(|_| self.is_shared);
        self.run(Access::Write, move |state, now| state.observe(&samples, lease, now)).await?
    }

    /// Takes or renews it; false while another replica holds it.
    pub(crate) async fn take_lease(&self, lease: SourceLease) -> Result<bool, StoreError> {
        if !self.is_shared {
            return Ok(true);
        }
        self.run(Access::Write, move |state, now| state.take_lease(lease, now)).await
    }

    pub(crate) async fn statuses(&self) -> Result<Vec<SourceStatus>, StoreError> {
        self.run(Access::Read, |state, now| Ok(state.statuses()?.list(now))).await
    }

    pub(crate) async fn change_statuses<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Statuses, Micros) -> T + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(Access::Write, |state, now| state.change_statuses(|it| change(it, now))).await
    }

    /// Every policy, in no particular order.
    pub(crate) async fn policies(&self) -> Result<Vec<Policy>, StoreError> {
        self.run(Access::Read, |state, _| state.policies()).await
    }

    /// The policies that still exist, in the order given. They are read at one moment, and hold
    /// every acknowledged report. Ask for a few hundred at most.
    pub(crate) async fn read(
        &self,
        keys: Vec<Arc<PolicyKey>>,
        parts: Vec<Part>,
    ) -> Result<Vec<Reading>, StoreError> {
        self.run(Access::Read, move |state, now| state.read(&keys, &parts, now)).await
    }

    /// Forgets its history too. False if there was no such policy.
    pub(crate) async fn remove(&self, key: Arc<PolicyKey>) -> Result<bool, StoreError> {
        self.run(Access::Write, move |state, now| {
            let was_known = state.remove(&key, Micros::MAX)?;
            state.forget_periods(&key, now).map(|()| was_known)
        })
        .await
    }

    /// Removes a policy unless it was reported within `grace`. Its history stays.
    pub(crate) async fn retire(
        &self,
        key: Arc<PolicyKey>,
        grace: Duration,
    ) -> Result<bool, StoreError> {
        let grace = Micros::try_from(grace.as_micros()).unwrap_or(Micros::MAX);
        self.run(Access::Write, move |state, now| state.remove(&key, now - grace)).await
    }

    /// Deletes the baselines and leases that have expired.
    pub(crate) async fn forget_expired(&self) -> Result<(), StoreError> {
        self.run(Access::Write, StoreState::forget_expired).await
    }

    /// Reads what other replicas wrote, which also shows whether the database answers.
    pub(crate) async fn catch_up(&self) -> Result<(), StoreError> {
        self.run(Access::Read, |_, _| Ok(())).await
    }

    pub(crate) async fn export(&self) -> Result<Backup, StoreError> {
        // Slots are far smaller than the journal that they sum up, but a full disk must not stop this.
        let _ = self.fold().await;
        self.run(Access::Read, |state, _| state.export()).await
    }

    /// Returns how many policies the store then holds.
    pub(crate) async fn import(&self, file: Vec<u8>, replace: bool) -> Result<usize, StoreError> {
        self.run(Access::Write, move |state, _| state.import(&file, replace)).await
    }

    /// Resolves once the loop that takes reports has had a turn. Liveness rests on this, so it does
    /// not wait for a remote database, whose every call has a deadline of its own.
    pub(crate) async fn heartbeat(&self) {
        if self.is_shared {
            return;
        }
        // One is on its way at a time, so it needs no permit and does not wait for one.
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(Command::Job(Box::new(move |_| _ = reply.send(()))));
        let _ = answer.await;
    }

    /// Resolves if the store can never work again.
    pub(crate) async fn stopped(&self) {
        self.commands.closed().await;
    }

    pub(crate) async fn close(&self) {
        let _ = self.commands.send(Command::Close);
        self.stopped().await;
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        access: Access,
        job: impl FnOnce(&mut StoreState, Micros) -> Result<T, DbError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let turn = self.waiting_jobs.clone().acquire_owned().await;
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(Command::Job(Box::new(move |writer| {
            let _ = reply.send(writer.attempt(access, job));
            drop(turn);
        })));
        answer.await.unwrap_or(Err(StoreError::Closed))
    }
}
