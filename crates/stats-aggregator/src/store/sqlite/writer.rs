//! The writer thread's loop.

use std::time::{SystemTime, UNIX_EPOCH};

use purser_service::error_chain;
use purser_stats_core::{Admission, Batch, Micros};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::Fault;
use super::ledger::Ledger;
use crate::store::{Meters, StoreError};

pub(super) enum Command {
    Report(Report),
    Job(Box<dyn FnOnce(&mut Writer) + Send>),
    Close,
}

pub(super) struct Report {
    pub(super) batch: Batch,
    pub(super) reply: oneshot::Sender<Result<Admission, StoreError>>,
    pub(super) _room: OwnedSemaphorePermit,
}

pub(super) struct Writer {
    ledger: Ledger,
    meters: Meters,
    /// Memory may be ahead of the file after a failure, so it is read again before its next use.
    failure: Option<String>,
}

impl Writer {
    pub(super) fn new(ledger: Ledger, meters: Meters) -> Self {
        Self { ledger, meters, failure: None }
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
        let _ = self.attempt(|ledger, _| ledger.fold());
        // The file is closed before the inbox, which is what `close` waits for.
        drop(self);
    }

    fn commit(&mut self, reports: Vec<Report>) {
        let timer = self.meters.commit_seconds.start_timer();
        let outcome = self
            .attempt(|ledger, now| ledger.commit(reports.iter().map(|report| &report.batch), now));
        timer.observe_duration();
        for (index, report) in reports.into_iter().enumerate() {
            let _ = report.reply.send(match &outcome {
                Ok(admissions) => admissions[index].map_err(StoreError::from),
                Err(error) => Err(error.clone()),
            });
        }
        if outcome.is_ok() {
            // After the replies, so that senders prepare their next batches meanwhile.
            let _ = self.attempt(|ledger, _| ledger.add_up());
        }
    }

    pub(super) fn attempt<T>(
        &mut self,
        job: impl FnOnce(&mut Ledger, Micros) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        let previous = self.failure.take();
        let reloaded = if previous.is_some() { self.ledger.reload() } else { Ok(()) };
        reloaded.and_then(|()| job(&mut self.ledger, now())).map_err(|fault| {
            let error = error_chain(&fault);
            self.meters.failures.inc();
            if previous.as_ref() != Some(&error) {
                tracing::error!(error, "the store failed");
            }
            self.failure = Some(error.clone());
            StoreError::Failed(error)
        })
    }
}

fn now() -> Micros {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as Micros)
}
