//! Stands in for kubelets, so that workloads roll out in a cluster that has none.

use std::convert::Infallible;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

const PATCHES_AT_ONCE: usize = 8;

/// Marks each pod as running and ready, unless it has a scheduling gate. No container runs. With a
/// `node`, each is first bound to it, and is later removed as its kubelet would.
pub async fn mark_pods_running(client: Client, node: Option<&str>) -> Infallible {
    let is_waiting = |pod: &Pod| {
        let is_gated =
            pod.spec.iter().flat_map(|it| &it.scheduling_gates).flatten().next().is_some();
        !is_gated && pod.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Pending")
    };
    let mark = async |pod: watcher::Result<Pod>| {
        let Ok(pod) = pod else { return };
        let (pods, name) = (
            Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default()),
            pod.name_any(),
        );
        // Each call may fail because the pod is gone already.
        if pod.metadata.deletion_grace_period_seconds > Some(0) {
            let at_once = DeleteParams::default()
                .grace_period(0)
                .preconditions(Preconditions { uid: pod.uid(), resource_version: None });
            let _ = pods.delete(&name, &at_once).await;
            return;
        } else if !is_waiting(&pod) {
            return;
        } else if let Some(node) =
            node.filter(|_| pod.spec.as_ref().is_some_and(|it| it.node_name.is_none()))
        {
            let binding = json!({"metadata": {"name": name}, "target": {"name": node}});
            let _ = pods
                .create_subresource::<_, Value>("binding", &name, &PostParams::default(), &binding)
                .await;
        }
        let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let conditions = ["PodScheduled", "Ready"]
            .map(|it| json!({"type": it, "status": "True", "lastTransitionTime": now}));
        let status =
            Patch::Merge(json!({"status": {"phase": "Running", "conditions": conditions}}));
        let _ = pods.patch_status(&name, &PatchParams::default(), &status).await;
    };
    let pods = watcher(Api::all(client.clone()), watcher::Config::default())
        .default_backoff()
        .applied_objects();
    pods.for_each_concurrent(PATCHES_AT_ONCE, |it| mark(it)).await;
    std::future::pending().await
}
