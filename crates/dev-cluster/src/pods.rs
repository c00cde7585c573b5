//! Stands in for kubelets, so that workloads roll out in a cluster that has none.

use std::convert::Infallible;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

const PATCHES_AT_ONCE: usize = 8;

/// Marks each pod as running and ready, unless it has a scheduling gate. No container runs.
pub async fn mark_pods_running(client: Client) -> Infallible {
    let is_waiting = |pod: &Pod| {
        let is_gated =
            pod.spec.iter().flat_map(|it| &it.scheduling_gates).flatten().next().is_some();
        !is_gated && pod.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Pending")
    };
    let mark = async |pod: watcher::Result<Pod>| {
        let Some(pod) = pod.ok().filter(is_waiting) else { return };
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let conditions = ["PodScheduled", "Ready"]
            .map(|it| json!({"type": it, "status": "True", "lastTransitionTime": now}));
        let status =
            Patch::Merge(json!({"status": {"phase": "Running", "conditions": conditions}}));
        let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        // The pod may be gone already.
        let _ = pods.patch_status(&pod.name_any(), &PatchParams::default(), &status).await;
    };
    let pods = watcher(Api::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .applied_objects();
    pods.for_each_concurrent(PATCHES_AT_ONCE, |it| mark(it)).await;
    std::future::pending().await
}
