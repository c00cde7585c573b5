//! The core's [`Replica`], shared by the watches, the calls and the ledgers' writers.

use parking_lot::Mutex;
use purser_quota_core::Now;
use purser_quota_core::cluster_quota::{Effects, Replica};
use tokio::sync::Notify;

use crate::context::now;

pub(super) struct SharedReplica {
    replica: Mutex<Replica>,
    changed: Notify,
}

impl SharedReplica {
    pub(super) fn new(replica: Replica) -> Self {
        Self { replica: replica.into(), changed: Notify::new() }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Replica) -> T) -> T {
        read(&self.replica.lock())
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Replica, Now) -> T) -> T {
        let mut replica = self.replica.lock();

        self.changed.notify_one();
        change(&mut replica, now())
    }

    /// Waits for an update, and returns what follows from all updates so far.
    pub(super) async fn next_effects(&self) -> Effects {
        self.changed.notified().await;
        self.replica.lock().take_effects()
    }
}
