//! The loop of the one thread that talks to the database.

use purser_service::error_chain;
use purser_stats_core::{Admission, Batch, Micros};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::database::{Access, Fault};
use super::ledger::Ledger;
use super::{Meters, StoreError};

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
    /// The last transaction's, so that an outage is logged once.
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
        let _ = self.attempt(Access::Write, |ledger, _| ledger.fold());
        // The database is closed before the inbox, which is what `close` waits for.
        drop(self);
    }

    fn commit(&mut self, reports: Vec<Report>) {
        let timer = self.meters.commit_seconds.start_timer();
        let outcome = self.attempt(Access::Write, |ledger, now| {
            ledger.report(reports.iter().map(|report| &report.batch), now)
        });
        timer.observe_duration();
        for (index, report) in reports.into_iter().enumerate() {
            let _ = report.reply.send(match &outcome {
                Ok(admissions) => admissions[index].map_err(StoreError::from),
                Err(error) => Err(error.clone()),
            });
        }
        // After the replies, so that senders prepare their next batches meanwhile.
        self.ledger.add_up();
    }

    pub(super) fn attempt<T>(
        &mut self,
        access: Access,
        job: impl FnOnce(&mut Ledger, Micros) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        let previous = self.failure.take();
        self.ledger.transact(access, job).map_err(|fault| {
            let error = match fault {
                Fault::Request(refusal) => return refusal,
                fault => error_chain(&fault),
            };
            self.meters.failures.inc();
            if previous.as_ref() != Some(&error) {
                tracing::error!(error, "the store failed");
            }
            self.failure = Some(error.clone());
            StoreError::Failed(error)
        })
    }
}
