//! The one writer of a ledger in this replica.

mod writer;

use std::sync::Arc;

use parking_lot::Mutex;
use purser_quota_core::cluster_quota::{Request, Verdict};
use purser_service::{Shutdown, error_chain};
use tokio::sync::{Notify, mpsc, oneshot, watch};

use self::writer::LedgerWriter;
use super::ClusterQuotas;
use super::store::Stored;

const MAX_WAITING: usize = 4096;

/// The ledger could not be read or written.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unavailable(pub(super) String);

impl From<kube::Error> for Unavailable {
    fn from(error: kube::Error) -> Self {
        Self(error_chain(&error))
    }
}

struct Job {
    request: Arc<Request>,
    /// Take the request's booking back, rather than make one.
    cancel: bool,
    answer: oneshot::Sender<Result<Verdict, Unavailable>>,
}

pub(super) struct LedgerHandle {
    pub(super) quota: String,
    /// Tells of each new version of the ledger.
    pub(super) moved: watch::Sender<()>,
    /// The counter has something to fold.
    pub(super) poked: Notify,
    /// Its quota was deleted.
    closed: Shutdown,
    /// What we last read or wrote, which the watch may not have shown yet.
    own_copy: Mutex<Arc<Stored>>,
    inbox: mpsc::Sender<Job>,
}

impl LedgerHandle {
    pub(super) fn open(shared: &Arc<ClusterQuotas>, quota: &str) -> Arc<Self> {
        let (inbox, jobs) = mpsc::channel(MAX_WAITING);
        let desk = Arc::new(Self {
            quota: quota.into(),
            moved: watch::Sender::default(),
            poked: Notify::new(),
            closed: Shutdown::new(),
            own_copy: Mutex::default(),
            inbox,
        });
        let clerk = LedgerWriter::new(shared.clone(), desk.clone(), jobs);
        let work = desk.closed.clone().run_until_cancelled_owned(clerk.run());
        tokio::spawn(shared.stopped.clone().run_until_cancelled_owned(work));
        desk
    }

    /// The newest ledger that this replica knows of.
    pub(super) fn latest(&self, shared: &ClusterQuotas) -> Arc<Stored> {
        let own = self.own_copy.lock().clone();
        let watched = shared.ledgers.get(&shared.store.key(&self.quota));
        watched.filter(|watched| watched.age_rank() > own.age_rank()).unwrap_or(own)
    }

    /// Whatever waits for a quota that is gone is free of it.
    pub(super) fn close(&self) {
        self.closed.cancel();
    }

    /// The watch has shown that the ledger is gone.
    pub(super) fn forget(&self) {
        *self.own_copy.lock() = Arc::default();
    }

    pub(super) async fn admit(&self, request: &Arc<Request>) -> Result<Verdict, Unavailable> {
        self.submit(request, false).await
    }

    pub(super) async fn cancel(&self, request: &Arc<Request>) -> Result<(), Unavailable> {
        self.submit(request, true).await.map(drop)
    }

    async fn submit(&self, request: &Arc<Request>, cancel: bool) -> Result<Verdict, Unavailable> {
        let (answer, answered) = oneshot::channel();
        if let Err(mpsc::error::TrySendError::Full(_)) =
            self.inbox.try_send(Job { request: request.clone(), cancel, answer })
        {
            return Err(Unavailable(format!("{MAX_WAITING} requests are waiting already")));
        }
        answered.await.unwrap_or_else(|_| match self.closed.is_cancelled() {
            true => Ok(Verdict::Free),
            false => Err(Unavailable("its writer has stopped".into())),
        })
    }
}

impl Job {
    fn apply(&self, stored: &mut Stored) -> Verdict {
        if self.cancel {
            stored.ledger.cancel(self.request.call());
            return Verdict::Free;
        }
        stored.ledger.admit(&self.request)
    }
}
