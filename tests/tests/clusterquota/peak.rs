//! An independent witness of how many pods existed.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{PartialObjectMeta, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use purser_tests::eventually;
use tokio::task::JoinHandle;

use crate::support::Site;

/// The most pods that existed at once in the namespaces of a team, by a watch of our own.
pub struct Peak {
    team: String,
    created: Arc<AtomicUsize>,
    task: JoinHandle<usize>,
}

impl Peak {
    pub async fn watch(site: &Site, team: &str) -> Self {
        let pods = Api::<PartialObjectMeta<Pod>>::all(site.client.clone());
        let listed = pods.list(&Default::default()).await.unwrap();
        let (prefix, created) = (format!("{team}-"), Arc::<AtomicUsize>::default());
        let is_ours =
            move |pod: &PartialObjectMeta<Pod>| pod.namespace().unwrap().starts_with(&prefix);
        let mut alive: HashSet<_> =
            listed.items.iter().filter(|it| is_ours(it)).map(|it| it.uid()).collect();
        let version = listed.metadata.resource_version.unwrap();
        let mut events = pods.watch(&WatchParams::default(), &version).await.unwrap().boxed();
        let (end, counter) = (format!("end-of-{team}"), created.clone());
        let task = tokio::spawn(async move {
            let mut peak = alive.len();
            loop {
                match events.try_next().await.unwrap().expect("the watch to last") {
                    WatchEvent::Added(pod) if pod.name_any() == end => return peak,
                    WatchEvent::Added(pod) if is_ours(&pod) => {
                        alive.insert(pod.uid());
                        counter.fetch_add(1, Ordering::Relaxed);
                    }
                    WatchEvent::Deleted(pod) => drop(alive.remove(&pod.uid())),
                    WatchEvent::Error(error) => panic!("{error:?}"),
                    _ => {}
                }
                peak = peak.max(alive.len());
            }
        });
        Self { team: team.into(), created, task }
    }

    /// Waits until so many more pods have been created.
    pub async fn after(&self, more: usize) {
        let goal = self.created.load(Ordering::Relaxed) + more;
        eventually("more pods", async || {
            (self.created.load(Ordering::Relaxed) >= goal).then_some(()).ok_or("too few")
        })
        .await;
    }

    /// The peak, once the watch has shown everything up to now.
    pub async fn end(self, site: &Site) -> usize {
        site.create_pod("kube-system", &format!("end-of-{}", self.team)).await.unwrap();
        self.task.await.unwrap()
    }
}
