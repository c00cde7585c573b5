//! The loop of the one thread that talks to the database.

use purser_service::error_chain;
use purser_stats_core::{Batch, Micros, Receipt};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::database::{Access, DbError};
use super::state::StoreState;
use super::{StoreError, StoreMetrics};

pub(super) enum Command {
    Report(Report),
    Job(Box<dyn FnOnce(&mut Writer) + Send>),
    Close,
}

pub(super) struct Report {
    pub(super) batch: Batch,
    pub(super) reply: oneshot::Sender<Result<Receipt, StoreError>>,
    pub(super) _room: OwnedSemaphorePermit,
}

pub(super) struct Writer {
    state: StoreState,
    metrics: StoreMetrics,
    /// The last transaction's, so that an outage is logged once.
    failure: Option<String>,
}

impl Writer {
    pub(super) fn new(state: StoreState, metrics: StoreMetrics) -> Self {
        Self { state, metrics, failure: None }
    }

    pub(super) fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Command>) {
        let (mut commands, mut closing) = (Vec::new(), false);
        while !closing && inbox.blocking_recv_many(&mut commands, usize::MAX) > 0 {
            let (mut reports, mut jobs) = (Vec::new(), Vec::new());
            for command in commands.drain(..) {
                match command {
                    Command::Report(report) => reports.push(report),
                    Command::Job(job) => jobs.push(job),
                    Command::Close => closing = true,
                }
            }
            if !reports.is_empty() {
                self.commit(reports);
            }
            jobs.into_iter().for_each(|job| job(&mut self));
        }
        // Spares the next start a replay. Nothing is lost if it fails.
        let _ = self.attempt(Access::Write, |state, _| state.fold());
        // The database is closed before the inbox, which is what `close` waits for.
        drop(self);
    }

    fn commit(&mut self, reports: Vec<Report>) {
        let timer = self.metrics.commit_seconds.start_timer();
        let outcome = self.attempt(Access::Write, |state, now| {
            state.report(reports.iter().map(|report| &report.batch), now)
        });
        timer.observe_duration();
        for (index, report) in reports.into_iter().enumerate() {
            let _ = report.reply.send(match &outcome {
                Ok(receipts) => receipts[index].map_err(StoreError::from),
                Err(error) => Err(error.clone()),
            });
        }
        // After the replies, so that senders prepare their next batches meanwhile.
        self.state.add_up();
    }

    pub(super) fn attempt<T>(
        &mut self,
        access: Access,
        job: impl FnOnce(&mut StoreState, Micros) -> Result<T, DbError>,
    ) -> Result<T, StoreError> {
        let previous = self.failure.take();
        self.state.transact(access, job).map_err(|error| {
            let error = match error {
                DbError::Request(refusal) => return refusal,
                error => error_chain(&error),
            };
            self.metrics.failures.inc();
            if previous.as_ref() != Some(&error) {
                tracing::error!(error, "the store failed");
            }
            self.failure = Some(error.clone());
            StoreError::Failed(error)
        })
    }
}
