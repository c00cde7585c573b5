//! Finds the workload that owns a ReplicaSet or a Job. Where that fails, the name's form has to do.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::batch::v1::Job;
use kube::{Api, Client};
use purser_kubernetes_core::is_dns_name;
use purser_stats_core::violations::{EventSighting, InvolvedObject};

/// Anyone can forge Events, so they must not decide how hard the API server works.
const LOOKUPS_A_COMMIT: usize = 25;
const LOOKUPS_AT_ONCE: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_KNOWN: usize = 10_000;

pub(super) struct Owners {
    client: Client,
    /// The kind and the name of each one's top workload, if it could be read.
    known: HashMap<InvolvedObject, Option<(String, String)>>,
}

impl Owners {
    pub(super) fn new(client: Client) -> Self {
        Self { client, known: HashMap::new() }
    }

    pub(super) async fn resolve(&mut self, events: &mut [EventSighting]) {
        if self.known.len() > MAX_KNOWN {
            self.known.clear();
        }
        let may_be_owned = |it: &&InvolvedObject| {
            ["ReplicaSet", "Job"].contains(&&*it.kind) && is_dns_name(&it.name)
        };
        let unknown = events
            .iter()
            .map(|it| &it.creator)
            .filter(may_be_owned)
            .filter(|it| !self.known.contains_key(it));
        let lookups = HashSet::<_>::from_iter(unknown.cloned()).into_iter().take(LOOKUPS_A_COMMIT);
        let lookups = Vec::from_iter(lookups.map(|it| look_up(self.client.clone(), it)));
        self.known.extend(
            stream::iter(lookups).buffer_unordered(LOOKUPS_AT_ONCE).collect::<Vec<_>>().await,
        );
        for event in events {
            if let Some(Some((kind, name))) = self.known.get(&event.creator) {
                event.resolve(kind, name);
            }
        }
    }
}

async fn look_up(
    client: Client,
    object: InvolvedObject,
) -> (InvolvedObject, Option<(String, String)>) {
    let InvolvedObject { kind, namespace, name } = &object;
    let metadata = async {
        match kind.as_str() {
            "Job" => Api::<Job>::namespaced(client, namespace)
                .get_metadata(name)
                .await
                .map(|it| it.metadata),
            _ => Api::<ReplicaSet>::namespaced(client, namespace)
                .get_metadata(name)
                .await
                .map(|it| it.metadata),
        }
    };
    let top =
        tokio::time::timeout(TIMEOUT, metadata).await.ok().and_then(Result::ok).map(|metadata| {
            let owner = metadata
                .owner_references
                .into_iter()
                .flatten()
                .find(|it| it.controller == Some(true));
            owner.map_or_else(|| (kind.clone(), name.clone()), |it| (it.kind, it.name))
        });
    (object, top)
}
