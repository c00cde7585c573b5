//! Delivers the records of issued certificates to the aggregator, and tells it of those that were dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use purser_proto::stats::v1::record_service_client::RecordServiceClient;
use purser_proto::stats::v1::{IssuedCertificate, ReportCertificatesRequest};
use purser_service::{Backoff, Channel, Shutdown, error_chain};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};

/// What may wait while the aggregator is away: some 20,000 usual records.
const BUFFERED_BYTES: usize = 12 << 20;
const MAX_RECORD_BYTES: usize = 16 << 10;
/// This many of the largest records fit in one message.
const BATCH: usize = 200;
const LINGER: Duration = Duration::from_millis(100);
/// The aggregator takes a longer silence for a crash.
const HEARTBEAT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));

pub(crate) struct Inventory {
    buffer: mpsc::UnboundedSender<IssuedCertificate>,
    shared: Arc<Shared>,
}

struct Shared {
    free_bytes: Semaphore,
    dropped: AtomicU64,
    closing: Shutdown,
    finished: Shutdown,
}

impl Inventory {
    pub(crate) fn start(service: &str, aggregator: Channel) -> Self {
        let (buffer, waiting) = mpsc::unbounded_channel();
        let (dropped, closing, finished) = Default::default();
        let shared = Arc::new(Shared {
            free_bytes: Semaphore::new(BUFFERED_BYTES),
            dropped,
            closing,
            finished,
        });
        let request = ReportCertificatesRequest {
            sender: format!("{service}-{:032x}", rand::random::<u128>()),
            start_time: Some(SystemTime::now().into()),
            ..Default::default()
        };
        tokio::spawn(deliver(
            RecordServiceClient::new(aggregator),
            request,
            waiting,
            shared.clone(),
        ));
        Self { buffer, shared }
    }

    pub(crate) fn record(&self, mut certificate: IssuedCertificate) {
        certificate.subject.truncate(certificate.subject.floor_char_boundary(MAX_RECORD_BYTES / 4));
        while bytes(&certificate) > MAX_RECORD_BYTES && certificate.names.pop().is_some() {}
        let room = self
            .shared
            .free_bytes
            .try_acquire_many(bytes(&certificate).min(BUFFERED_BYTES + 1) as u32);
        if room.map(|it| it.forget()).is_err() || self.buffer.send(certificate).is_err() {
            self.count_dropped();
        }
    }

    pub(crate) fn count_dropped(&self) {
        self.shared.dropped.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) async fn finish(&self, deadline: Duration) {
        self.shared.closing.cancel();
        if timeout(deadline, self.shared.finished.cancelled()).await.is_err() {
            tracing::warn!("the aggregator did not take the last records of certificates in time");
        }
    }
}

fn bytes(certificate: &IssuedCertificate) -> usize {
    let IssuedCertificate { serial, subject, names, requester, signer, ca, request, .. } =
        certificate;
    let texts = [serial, subject, requester, signer, ca, request].into_iter().chain(names);
    size_of::<IssuedCertificate>() + texts.map(|it| it.len() + size_of::<String>()).sum::<usize>()
}

async fn deliver(
    mut aggregator: RecordServiceClient<Channel>,
    mut request: ReportCertificatesRequest,
    mut waiting: mpsc::UnboundedReceiver<IssuedCertificate>,
    shared: Arc<Shared>,
) {
    loop {
        let mut backoff = BACKOFF;
        loop {
            request.dropped = shared.dropped.load(Ordering::Relaxed);
            match timeout(CALL_TIMEOUT, aggregator.report_certificates(request.clone())).await {
                Ok(Ok(_)) => break,
                Ok(Err(error)) if backoff == BACKOFF && !request.certificates.is_empty() => {
                    tracing::warn!(
                        error = error_chain(&error),
                        "records of certificates are waiting for the aggregator"
                    );
                }
                _ => {}
            }
            backoff.pause().await;
        }
        shared.free_bytes.add_permits(request.certificates.drain(..).map(|it| bytes(&it)).sum());
        if request.is_last {
            return shared.finished.cancel();
        }
        let next = async {
            sleep(if waiting.len() < BATCH { LINGER } else { Duration::ZERO }).await;
            timeout(HEARTBEAT, waiting.recv_many(&mut request.certificates, BATCH)).await == Ok(0)
        };
        if shared.closing.run_until_cancelled(next).await.is_none_or(|is_closed| is_closed) {
            waiting.close();
            waiting.recv_many(&mut request.certificates, BATCH).await;
            request.is_last = waiting.is_empty();
        }
    }
}
