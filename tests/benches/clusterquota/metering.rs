//! Two copies of quota-sync see the same pods come, change and go. Only one meters them.

use std::time::Duration;

use futures::{StreamExt, stream};
use purser_tests::quota_cluster::{QuotaCluster, path, pod};
use purser_tests::{Running, binary, cpu_time, eventually, peak_memory_mib, run as run_program};
use serde_json::json;

const PODS: usize = 10_000;
/// A create, a change of status, and the two writes of a delete.
const EVENTS_A_POD: usize = 4;
const IDLE: Duration = Duration::from_secs(20);

pub async fn run() {
    let (cluster, aggregator) =
        tokio::join!(QuotaCluster::start(), Running::start("stats-aggregator", &[]));
    let namespaces = cluster.namespaces("team", 20).await;
    // One quota on pods has all of them watched.
    cluster
        .create(
            "default",
            "resourcequotas",
            json!({"metadata": {"name": "own"}, "spec": {"hard": {"pods": "1"}}}),
        )
        .await
        .unwrap();
    let (kubeconfig, address) = (
        format!("--kubeconfig={}", cluster.kubeconfig.display()),
        format!("--stats-aggregator={}", aggregator.grpc_url()),
    );
    let plain = Running::start("quota-sync", &[&kubeconfig, "--namespace=purser"]).await;
    let metering =
        Running::start("quota-sync", &[&kubeconfig, "--namespace=purser", &address]).await;
    let cpu = || [&plain, &metering].map(|it| cpu_time(it.process.id()).as_secs_f64());
    let pods = || stream::iter(0..PODS).map(|it| (it, &namespaces[it % namespaces.len()]));

    let at_start = cpu();
    pods().for_each_concurrent(8, async |(number, namespace)| {
        let mut pod = pod(&format!("pod-{number}"), "100m");
        pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": format!("set-{}", number % 500), "uid": "1", "controller": true}]);
        (pod["spec"]["nodeName"], pod["spec"]["terminationGracePeriodSeconds"]) = (json!("one"), json!(0));
        cluster.create(namespace, "pods", pod).await.unwrap();
        cluster.patch(&path(namespace, &format!("pods/pod-{number}/status")), json!({"status": {"phase": "Running"}})).await.unwrap();
    })
    .await;
    let before_idling = cpu();
    tokio::time::sleep(IDLE).await;
    let after_idling = cpu();
    pods()
        .for_each_concurrent(8, async |(number, namespace)| {
            cluster.delete(&path(namespace, &format!("pods/pod-{number}"))).await
        })
        .await;
    let at_end = cpu();
    let usage = async || run_program(binary("purser"), &["usage", &address], "").await.success();
    eventually("the usage", async || usage().await.contains("team-19").then_some(()).ok_or("none"))
        .await;

    let idle = [0, 1].map(|it| after_idling[it] - before_idling[it]);
    let busy = [0, 1]
        .map(|it| (at_end[it] - at_start[it] - idle[it]) * 1e6 / (PODS * EVENTS_A_POD) as f64);
    let memory = [&plain, &metering].map(|it| peak_memory_mib(it.process.id()));
    println!("\n| {PODS} pods of 500 workloads | Without metering | With |\n|---|--:|--:|");
    println!(
        "| CPU a pod event, µs | {:.1} | {:.1} ({:+.0}%) |",
        busy[0],
        busy[1],
        (busy[1] / busy[0] - 1.0) * 100.0
    );
    println!(
        "| CPU in {IDLE:?} with no change, ms | {:.0} | {:.0} |",
        idle[0] * 1000.0,
        idle[1] * 1000.0
    );
    println!("| Peak memory, MiB | {:.1} | {:.1} |", memory[0], memory[1]);
}
