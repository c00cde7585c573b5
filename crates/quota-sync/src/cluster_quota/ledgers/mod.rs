//! The ledgers of all quotas: a copy and one writer for each, and the watch that they share.

mod config_maps;
mod handle;
mod writer;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use purser_controller::{Change, Collection, Informer, ObjectKey};
use purser_quota_core::cluster_quota::{Job, Ledger, MemberList, Verdict};
use purser_service::{Cluster, Shutdown};
use tokio::sync::{Notify, Semaphore, mpsc, watch};
use tokio::time::timeout;

use self::config_maps::{ConfigMaps, Document, LedgerConfigMap, Stored};
use self::handle::{LedgerHandle, MAX_WAITING, Snapshot};
use self::writer::{Backend, LedgerWriter};
use super::metrics::WebhookMetrics;
use super::replica::SharedReplica;
use super::resources::QUOTA_LABEL;

/// A new leader writes every ledger. Rounds that a call is waiting for do not count.
const MAX_BACKGROUND_ROUNDS: usize = 16;

pub(super) struct Ledgers {
    pub(super) watched: Informer<LedgerConfigMap>,
    /// Cancelled once the last call has been answered, which is later than shutdown.
    pub(super) stopped: Shutdown,
    backend: Arc<Backend>,
    handles: Mutex<HashMap<Arc<str>, Arc<LedgerHandle>>>,
}

impl Ledgers {
    pub(super) fn new(
        cluster: &Cluster,
        replica: Arc<SharedReplica>,
        metrics: WebhookMetrics,
    ) -> Self {
        let config_maps =
            ConfigMaps { client: cluster.client.clone(), namespace: cluster.namespace.clone() };
        let background_rounds = Semaphore::new(MAX_BACKGROUND_ROUNDS);
        Self {
            watched: Informer::default(),
            stopped: Shutdown::new(),
            backend: Arc::new(Backend { config_maps, replica, metrics, background_rounds }),
            handles: Mutex::default(),
        }
    }

    /// Starts the writer of a quota's ledger, unless it runs.
    pub(super) fn open(&self, quota: &str, uid: &str) {
        if self.handle(quota).is_some() {
            return;
        }
        let (inbox, jobs) = mpsc::channel(MAX_WAITING);
        let handle = Arc::new(LedgerHandle {
            quota: quota.into(),
            uid: uid.into(),
            latest: watch::Sender::default(),
            is_dirty: Notify::new(),
            closed: Shutdown::new(),
            inbox,
        });
        self.handles.lock().insert(handle.quota.clone(), handle.clone());
        for prefix in [MemberList::PREFIX, Ledger::PREFIX] {
            let key =
                ObjectKey::new(&self.backend.config_maps.namespace, &format!("{prefix}{quota}"));
            self.watched.get(&key).into_iter().for_each(|it| self.keep(quota, &it, None));
        }
        self.wake(quota);
        let writer = LedgerWriter::new(self.backend.clone(), handle.clone(), jobs);
        let work = handle.closed.clone().run_until_cancelled_owned(writer.run());
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(work));
    }

    pub(super) fn close(&self, quota: &str) {
        self.handles.lock().remove(quota).into_iter().for_each(|handle| handle.closed.cancel());
    }

    /// The newest ledger of a quota that this replica knows of.
    pub(super) fn latest(&self, quota: &str) -> Snapshot {
        self.handle(quota).map(|handle| handle.latest.borrow().clone()).unwrap_or_default()
    }

    pub(super) async fn submit(&self, quota: &str, job: Job) -> Result<Verdict, String> {
        let Some(handle) = self.handle(quota) else { return Ok(Verdict::Free) };
        handle.submit(job).await
    }

    /// Returns when a quota's ledger or objects change, or else after `at_most`.
    pub(super) async fn changed(&self, quota: &str, at_most: Duration) {
        let Some(handle) = self.handle(quota) else { return tokio::time::sleep(at_most).await };
        let _ = timeout(at_most, handle.latest.subscribe().changed()).await;
    }

    /// Has a quota's waiting calls look again, and the leader reconcile its ledger.
    pub(super) fn wake(&self, quota: &str) {
        let Some(handle) = self.handle(quota) else { return };
        handle.latest.send_modify(|_| ());
        if self.backend.replica.read(|replica| replica.is_leading()) {
            handle.is_dirty.notify_one();
        }
    }

    /// Keeps the copies up to date, and reports each quota's ledger before and after a change.
    pub(super) async fn watch(&self, on_change: impl Fn(&str, &Ledger, &Ledger)) -> Infallible {
        let on_change = |Change { key, old, new }: Change<LedgerConfigMap>| {
            let mut prefixes = [Ledger::PREFIX, MemberList::PREFIX].into_iter();
            let Some(quota) = prefixes.find_map(|it| key.name.strip_prefix(it)) else { return };
            match (old.as_deref(), new.as_deref()) {
                (_, Some(new)) => self.keep(quota, new, None),
                (Some(LedgerConfigMap::Ledger(_)), None) => {
                    self.keep(
                        quota,
                        &LedgerConfigMap::Ledger(Stored::default()),
                        Some(&self.latest(quota).version),
                    );
                }
                (_, None) => {
                    let held = self.latest(quota).member_list.version;
                    self.keep(quota, &LedgerConfigMap::MemberList(Stored::default()), Some(&held));
                }
            }
            self.wake(quota);
            let ledger = |it: Option<Arc<LedgerConfigMap>>| match it.as_deref() {
                Some(LedgerConfigMap::Ledger(stored)) => stored.value.clone(),
                _ => Arc::default(),
            };
            on_change(quota, &ledger(old), &ledger(new));
        };
        let ConfigMaps { client, namespace } = &self.backend.config_maps;
        let ours = Collection::of::<ConfigMap>(client, Some(namespace)).labels(QUOTA_LABEL);
        self.watched.run(ours.json(), |it, _| LedgerConfigMap::of(it), on_change).await
    }

    fn keep(&self, quota: &str, watched: &LedgerConfigMap, outdated: Option<&str>) {
        let Some(handle) = self.handle(quota) else { return };
        match watched {
            LedgerConfigMap::Ledger(stored) => handle.keep_ledger(stored.clone(), outdated),
            LedgerConfigMap::MemberList(stored) => {
                handle.keep_member_list(stored.clone(), outdated)
            }
        }
        let latest = handle.latest.borrow().ledger.clone();
        self.backend.replica.update(|replica, now| replica.observe(quota, &latest, now.instant));
    }

    fn handle(&self, quota: &str) -> Option<Arc<LedgerHandle>> {
        self.handles.lock().get(quota).cloned()
    }
}
