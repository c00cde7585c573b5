//! Which extended resources and huge pages the Nodes have. They are watched only once a quota asks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;

use k8s_openapi::api::core::v1;
use parking_lot::Mutex;
use purser_controller::{Change, Collection, Informer, SyncState};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::Notify;

use crate::cluster_quota::state::ClusterQuotas;
use crate::cluster_quota::work_queues::WorkQueues;

#[derive(Default)]
pub(super) struct NodeResources {
    nodes: Informer<BTreeSet<String>>,
    /// How many Nodes have each resource.
    counts: Mutex<HashMap<String, usize>>,
    is_needed: Notify,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    capacity: BTreeMap<String, IgnoredAny>,
}

impl NodeResources {
    /// Whether some Node has a resource. `None` while they are being listed, or why they cannot be.
    pub(super) fn has(&self, resource: &str) -> Option<Result<bool, String>> {
        self.is_needed.notify_one();
        match self.nodes.state() {
            SyncState::Loading => None,
            SyncState::Stale(error) => Some(Err(error.message)),
            _ => Some(Ok(self.counts.lock().contains_key(resource))),
        }
    }

    pub(super) async fn watch(&self, quotas: &ClusterQuotas, queues: &WorkQueues) -> Infallible {
        self.is_needed.notified().await;
        let sync_statuses =
            || quotas.all().iter().for_each(|it| queues.statuses.add(it.name.as_str().into()));
        let project = |node: Node, _: Option<&_>| Some(node.status.capacity.into_keys().collect());
        let on_change = |Change { old, new, .. }: Change<BTreeSet<String>>| {
            if self.count(&old.unwrap_or_default(), &new.unwrap_or_default()) {
                sync_statuses();
            }
        };
        let on_state = async {
            let mut states = self.nodes.subscribe();
            loop {
                let _ = states.changed().await;
                sync_statuses();
            }
        };
        let nodes = Collection::of::<v1::Node>(quotas.client(), None).json();
        tokio::select! {
            never = self.nodes.run(nodes, project, on_change) => never,
            never = on_state => never,
        }
    }

    /// Returns whether a resource has come to the cluster or left it.
    fn count(&self, old: &BTreeSet<String>, new: &BTreeSet<String>) -> bool {
        let mut counts = self.counts.lock();
        let before = counts.len();
        (new - old).into_iter().for_each(|name| *counts.entry(name).or_default() += 1);
        let most = counts.len();
        (old - new).into_iter().for_each(|name| drop(counts.entry(name).and_modify(|it| *it -= 1)));
        counts.retain(|_, count| *count > 0);
        most != before || most != counts.len()
    }
}
