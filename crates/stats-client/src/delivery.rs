//! The background task: one batch in flight, resent under the same sequence until it is answered.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{PolicyStat, ReportRequest};
use purser_transport::{Backoff, Channel};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

/// This many of the largest valid stats still fit the server's 4 MiB.
const BATCH_STATS: usize = 1_300;
const NAME_BYTES: usize = 200;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));

/// What the handles and the background task share.
#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub(crate) delivered: AtomicU64,
    pub(crate) dropped: AtomicU64,
    pub(crate) unacknowledged: AtomicU64,
    pub(crate) closing: CancellationToken,
    pub(crate) abandoned: CancellationToken,
    pub(crate) finished: CancellationToken,
}

pub(crate) struct Delivery {
    aggregator: StatsServiceClient<Channel>,
    batch: ReportRequest,
    linger: Duration,
    waiting: mpsc::Receiver<PolicyStat>,
    shared: Arc<Shared>,
}

impl Delivery {
    pub(crate) fn new(
        (name, cluster): (String, String),
        linger: Duration,
        channel: Channel,
        waiting: mpsc::Receiver<PolicyStat>,
        shared: Arc<Shared>,
    ) -> Self {
        let name = &name[..name.floor_char_boundary(NAME_BYTES)];
        let sender = format!("{name}-{:032x}", rand::random::<u128>());
        let batch = ReportRequest { sender, cluster, ..ReportRequest::default() };
        Self { aggregator: StatsServiceClient::new(channel), batch, linger, waiting, shared }
    }

    pub(crate) async fn run(mut self) {
        let shared = self.shared.clone();
        shared.abandoned.run_until_cancelled(self.deliver_all()).await;
    }

    async fn deliver_all(&mut self) {
        while self.fill_batch().await {
            self.batch.sequence += 1;
            let counter = match self.send_until_answered().await {
                Ok(()) => &self.shared.delivered,
                Err(refusal) => {
                    tracing::warn!(%refusal, "the aggregator refused a batch of stats");
                    &self.shared.dropped
                }
            };
            counter.fetch_add(self.batch.stats.len() as u64, Ordering::Relaxed);
            self.batch.stats.clear();
        }
    }

    /// False once the client is shut down or dropped, and nothing is left.
    async fn fill_batch(&mut self) -> bool {
        let (stats, closing) = (&mut self.batch.stats, &self.shared.closing);
        if closing.run_until_cancelled(self.waiting.recv_many(stats, BATCH_STATS)).await.is_none() {
            self.waiting.close();
            self.waiting.recv_many(stats, BATCH_STATS).await;
            return !stats.is_empty();
        }
        let top_up = async {
            // Adds nothing once the batch is full or the buffer is closed.
            while self.waiting.recv_many(stats, BATCH_STATS - stats.len()).await > 0 {}
        };
        closing.run_until_cancelled(timeout(self.linger, top_up)).await;
        !stats.is_empty()
    }

    async fn send_until_answered(&mut self) -> Result<(), Status> {
        let mut backoff = BACKOFF;
        loop {
            let reply = timeout(CALL_TIMEOUT, self.aggregator.report(self.batch.clone())).await;
            let error = match reply.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer")))
            {
                Ok(_) => return Ok(()),
                Err(error) if matches!(error.code(), Code::InvalidArgument | Code::OutOfRange) => {
                    return Err(error);
                }
                Err(error) => error,
            };
            if backoff == BACKOFF {
                tracing::warn!(code = ?error.code(), error = error.message(), "stats are waiting for the aggregator");
            }
            backoff.pause().await;
        }
    }
}

/// Here, so that the count is also right when the runtime drops the task.
impl Drop for Delivery {
    fn drop(&mut self) {
        self.waiting.close();
        let left = (self.batch.stats.len() + self.waiting.len()) as u64;
        self.shared.unacknowledged.store(left, Ordering::Relaxed);
        self.shared.dropped.fetch_add(left, Ordering::Relaxed);
        self.shared.finished.cancel();
    }
}
