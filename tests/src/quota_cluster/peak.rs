//! An independent witness of how many pods existed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::task::AbortHandle;

use super::{QuotaCluster, path};
use crate::eventually;

/// An API server that dies in mid-delete leaves a marked pod behind, which a ClusterQuota charges for
/// this long. The test pods have no node, and so no grace period.
const CHARGED_AFTER_DELETION: SignedDuration = SignedDuration::from_secs(5);

/// The most pods that existed at once in the namespaces of a team, by a watch of our own. It misses
/// no moment, even across a restart of the API server. Gated and finished pods do not count.
pub struct Peak {
    witness: Arc<Witness>,
    task: AbortHandle,
}

struct Witness {
    pods: Api<Pod>,
    prefix: String,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    version: u64,
    /// The pods by uid, each with the time of its deletion.
    alive: HashMap<Option<String>, Option<Timestamp>>,
    created: usize,
    peak: usize,
}

impl Peak {
    pub async fn watch(cluster: &QuotaCluster, team: &str) -> Self {
        Self::watch_with(&cluster.client, team).await
    }

    pub async fn watch_with(client: &Client, team: &str) -> Self {
        let (pods, prefix) = (Api::all(client.clone()), format!("{team}-"));
        let witness = Arc::new(Witness { pods, prefix, seen: Mutex::default() });
        witness.list(&ListParams::default()).await.unwrap();
        Self { task: tokio::spawn(witness.clone().follow()).abort_handle(), witness }
    }

    /// Waits until so many more pods have been created.
    pub async fn after(&self, more: usize) {
        let created = || self.witness.seen.lock().unwrap().created;
        let goal = created() + more;
        eventually("more pods", async || (created() >= goal).then_some(()).ok_or("too few")).await;
    }

    /// The peak as far as the watch has come.
    pub fn so_far(&self) -> usize {
        self.witness.seen.lock().unwrap().peak
    }

    /// The peak, once the watch has shown everything up to now.
    pub async fn until_now(&self, cluster: &QuotaCluster) -> usize {
        let marker = cluster.create_pod("kube-system", "").await.unwrap()["metadata"].take();
        cluster
            .delete(&path("kube-system", &format!("pods/{}", marker["name"].as_str().unwrap())))
            .await;
        let now = number(marker["resourceVersion"].as_str());
        eventually("the witness to catch up", async || {
            let seen = self.witness.seen.lock().unwrap();
            if seen.version >= now { Ok(seen.peak) } else { Err(seen.version) }
        })
        .await
    }
}

impl Drop for Peak {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Witness {
    async fn follow(self: Arc<Self>) {
        loop {
            let version = self.seen.lock().unwrap().version;
            let outcome = match self.watch(version).await {
                // A new API server cannot replay the changes, but etcd still has each revision.
                Err(kube::Error::Api(status)) if status.code == 410 => {
                    let next = (self.seen.lock().unwrap().version + 1).to_string();
                    self.list(&ListParams::default().at(&next).matching(VersionMatch::Exact)).await
                }
                outcome => outcome,
            };
            if outcome.is_err() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }

    async fn list(&self, params: &ListParams) -> kube::Result<()> {
        let listed = self.pods.list(params).await?;
        let mut seen = self.seen.lock().unwrap();
        seen.alive = listed.iter().filter(|pod| self.is_ours(pod)).map(entry).collect();
        seen.reach(listed.metadata.resource_version.as_deref());
        Ok(())
    }

    async fn watch(&self, from: u64) -> kube::Result<()> {
        let mut events = self.pods.watch(&WatchParams::default(), &from.to_string()).await?.boxed();
        while let Some(event) = events.try_next().await? {
            let mut seen = self.seen.lock().unwrap();
            let version = match event {
                WatchEvent::Added(pod) if self.is_ours(&pod) => {
                    seen.alive.extend([entry(&pod)]);
                    seen.created += 1;
                    pod.resource_version()
                }
                WatchEvent::Modified(pod) if self.is_ours(&pod) => {
                    seen.alive.extend([entry(&pod)]);
                    pod.resource_version()
                }
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) | WatchEvent::Deleted(pod) => {
                    seen.alive.remove(&pod.uid());
                    pod.resource_version()
                }
                WatchEvent::Bookmark(bookmark) => Some(bookmark.metadata.resource_version),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
            seen.reach(version.as_deref());
        }
        Ok(())
    }

    fn is_ours(&self, pod: &Pod) -> bool {
        let is_gated = pod.spec.as_ref().is_some_and(|it| it.scheduling_gates.is_some());
        let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
        pod.namespace().unwrap().starts_with(&self.prefix)
            && !is_gated
            && !matches!(phase, Some("Succeeded" | "Failed"))
    }
}

impl Seen {
    fn reach(&mut self, version: Option<&str>) {
        self.version = number(version);
        let since = Timestamp::now() - CHARGED_AFTER_DELETION;
        let charged = self.alive.values().filter(|deleted| deleted.is_none_or(|at| at > since));
        self.peak = self.peak.max(charged.count());
    }
}

fn entry(pod: &Pod) -> (Option<String>, Option<Timestamp>) {
    (pod.uid(), pod.metadata.deletion_timestamp.as_ref().map(|time| time.0))
}

fn number(version: Option<&str>) -> u64 {
    version.unwrap().parse().unwrap()
}
