//! The SQLite store: one thread owns the file, and commits together whatever arrived meanwhile.

mod ledger;
mod schema;
mod tables;
#[cfg(test)]
mod tests;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use purser_stats_core::{Admission, Batch, Corrupt, Micros, Policy, PolicyKey};
use tokio::sync::{Semaphore, mpsc, oneshot};

use self::ledger::Ledger;
use self::writer::{Command, Report, Writer};
use super::{Meters, OpenError, Part, Record, Store, StoreError};

const MAX_WAITING_BYTES: usize = 16 << 20;
/// Reads share the writer's thread, so only a few may stand between two commits.
const MAX_WAITING_READS: usize = 2;

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Column(#[from] rusqlite::types::FromSqlError),
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
}

pub(super) struct SqliteStore {
    /// Unbounded, but every command holds a permit from one of the semaphores.
    commands: mpsc::UnboundedSender<Command>,
    waiting_bytes: Arc<Semaphore>,
    waiting_reads: Arc<Semaphore>,
}

impl SqliteStore {
    pub(super) async fn open(
        path: PathBuf,
        max_policies: usize,
        meters: Meters,
    ) -> Result<Self, OpenError> {
        let (commands, inbox) = mpsc::unbounded_channel();
        let (opened, outcome) = oneshot::channel();
        let thread = std::thread::Builder::new().name("store".into()).spawn({
            let path = path.clone();
            move || match Ledger::open(&path, max_policies, meters.clone()) {
                Ok(ledger) => {
                    let _ = opened.send(Ok(()));
                    Writer::new(ledger, meters).run(inbox);
                }
                Err(error) => _ = opened.send(Err(error)),
            }
        });
        thread.map_err(|error| OpenError::Other { path: path.clone(), source: error.into() })?;
        outcome.await.map_err(|error| OpenError::Other { path, source: error.into() })??;
        Ok(Self {
            commands,
            waiting_bytes: Arc::new(Semaphore::new(MAX_WAITING_BYTES)),
            waiting_reads: Arc::new(Semaphore::new(MAX_WAITING_READS)),
        })
    }

    async fn on_writer<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Ledger, Micros) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, StoreError> {
        let turn = self.waiting_reads.clone().acquire_owned().await;
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(Command::Job(Box::new(move |writer| {
            let _ = reply.send(writer.attempt(job));
            drop(turn);
        })));
        answer.await.unwrap_or(Err(StoreError::Closed))
    }
}

#[tonic::async_trait]
impl Store for SqliteStore {
    fn report(&self, batch: Batch) -> BoxFuture<'static, Result<Admission, StoreError>> {
        let Ok(room) = self.waiting_bytes.clone().try_acquire_many_owned(batch.bytes() as u32)
        else {
            return std::future::ready(Err(StoreError::Overloaded)).boxed();
        };
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(Command::Report(Report { batch, reply, _room: room }));
        answer.map(|answer| answer.unwrap_or(Err(StoreError::Closed))).boxed()
    }

    async fn policies(&self) -> Result<Vec<Policy>, StoreError> {
        self.on_writer(|ledger, _| Ok(ledger.policies())).await
    }

    async fn read(
        &self,
        keys: Vec<Arc<PolicyKey>>,
        parts: Vec<Part>,
    ) -> Result<Vec<Record>, StoreError> {
        self.on_writer(move |ledger, now| ledger.read(&keys, &parts, now)).await
    }

    async fn remove(&self, key: Arc<PolicyKey>) -> Result<bool, StoreError> {
        self.on_writer(move |ledger, _| ledger.remove(&key)).await
    }

    async fn heartbeat(&self) {
        // One is on its way at a time, so it needs no permit and does not wait for one.
        let (reply, answer) = oneshot::channel();
        let _ = self.commands.send(Command::Job(Box::new(move |_| _ = reply.send(()))));
        let _ = answer.await;
    }

    async fn stopped(&self) {
        self.commands.closed().await;
    }

    async fn close(&self) {
        let _ = self.commands.send(Command::Close);
        self.stopped().await;
    }
}
