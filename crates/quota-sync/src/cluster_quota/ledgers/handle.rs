//! One quota's ledger in this replica: the newest copy, and the way to its writer.

use std::sync::Arc;

use purser_quota_core::cluster_quota::{Job, Ledger, MemberList, Verdict};
use purser_service::Shutdown;
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::config_maps::Stored;

pub(super) const MAX_WAITING: usize = 4096;

pub(super) type Reply = oneshot::Sender<Result<Verdict, String>>;

/// A ledger and its member list, with the versions that a write must name.
#[derive(Clone, Default)]
pub(in crate::cluster_quota) struct Snapshot {
    /// The ledger, with its member list attached.
    pub(in crate::cluster_quota) ledger: Arc<Ledger>,
    /// The uid of the quota that the ledger was written for.
    pub(in crate::cluster_quota) owner: Option<String>,
    pub(super) version: String,
    pub(super) member_list: Stored<MemberList>,
}

impl Snapshot {
    pub(super) fn new(stored: Stored<Ledger>, member_list: Stored<MemberList>) -> Self {
        let Stored { value, owner, version } = stored;
        let list = (!member_list.version.is_empty()).then(|| member_list.value.clone());
        let ledger = Arc::unwrap_or_clone(value).with_member_list(list).into();
        Self { ledger, owner, version, member_list }
    }

    pub(super) fn with_ledger(&self, stored: Stored<Ledger>) -> Self {
        Self::new(stored, self.member_list.clone())
    }

    pub(super) fn with_member_list(&self, member_list: Stored<MemberList>) -> Self {
        let Self { ledger, owner, version, .. } = self.clone();
        Self::new(Stored { value: ledger, owner, version }, member_list)
    }
}

pub(super) struct LedgerHandle {
    pub(super) quota: Arc<str>,
    pub(super) uid: String,
    /// Signalled when the ledger changes or the quota's objects do, which calls may be waiting for.
    pub(super) latest: watch::Sender<Snapshot>,
    /// Signalled on the leader when there may be something to reconcile.
    pub(super) is_dirty: Notify,
    /// Cancelled when the quota is deleted.
    pub(super) closed: Shutdown,
    pub(super) inbox: mpsc::Sender<(Job, Reply)>,
}

impl LedgerHandle {
    /// Keeps a version of the ledger if it is newer than the copy, or if the copy is `outdated`.
    pub(super) fn keep_ledger(&self, stored: Stored<Ledger>, outdated: Option<&str>) {
        self.latest.send_if_modified(|copy| {
            let is_news = replaces(&stored.version, &copy.version, outdated);
            is_news.then(|| *copy = copy.with_ledger(stored)).is_some()
        });
    }

    pub(super) fn keep_member_list(&self, stored: Stored<MemberList>, outdated: Option<&str>) {
        self.latest.send_if_modified(|copy| {
            let is_news = replaces(&stored.version, &copy.member_list.version, outdated);
            is_news.then(|| *copy = copy.with_member_list(stored)).is_some()
        });
    }

    pub(super) async fn submit(&self, job: Job) -> Result<Verdict, String> {
        let (reply, replied) = oneshot::channel();
        if let Err(mpsc::error::TrySendError::Full(_)) = self.inbox.try_send((job, reply)) {
            return Err(format!("{MAX_WAITING} requests are waiting already"));
        }
        // Whatever waits for a quota that is gone is free of it.
        replied.await.unwrap_or_else(|_| match self.closed.is_cancelled() {
            true => Ok(Verdict::Free),
            false => Err("its writer has stopped".into()),
        })
    }
}

/// Guesses whether a version is newer. A wrong guess costs a conflict, and the next read corrects it.
fn replaces(new: &str, held: &str, outdated: Option<&str>) -> bool {
    let rank = |version: &str| version.parse::<u64>().unwrap_or(0);
    new != held && (rank(new) > rank(held) || outdated == Some(held))
}
