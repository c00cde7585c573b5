//! Waiting pods are released, beside a plain client that takes another gate off as many with no quota.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use purser_tests::quota_cluster::{QUOTAS, QuotaCluster, is_waiting, path, pod};
use purser_tests::{cpu_time, median, peak_memory_mib};
use serde_json::{Value, json};

const ROOM: usize = 3;
const SINGLE_RELEASES: usize = 30;
/// As many as quota-sync makes.
const RELEASES_AT_ONCE: usize = 32;
const OTHER_GATE: &str = "example.com/other";

pub async fn run() {
    println!(
        "\n| Waiting pods | Delete to release, ms | Releases a second | The plain client's | Ratio | CPU a pod, ms | Of that, to release | Peak MiB |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|");
    for count in [500, 5000] {
        let cluster = QuotaCluster::start().await;
        cluster.allow_queues().await;
        let replica = cluster.replica(&[]).await;
        let cpu_ms =
            || cpu_time(replica.service.process.id()).as_secs_f64() * 1000.0 / count as f64;
        cluster.queued_team("team", 1, json!({"hard": {"pods": ROOM}})).await;
        let at_start = cpu_ms();
        create(&cluster, "team-0", pod("", "100m"), ROOM).await;
        cluster.expect_settled("team", json!({"pods": ROOM.to_string()})).await;
        create(&cluster, "team-0", pod("", "100m"), count).await;
        let latency = median(single_releases(&cluster).await);
        create(&cluster, "team-0", pod("", "100m"), SINGLE_RELEASES - 1).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        create(&cluster, "team-0", pod("last", "100m"), 1).await;
        cluster
            .expect_value(&format!("{QUOTAS}/team"), "/status/queue/waitingPods", json!(count))
            .await;

        let (began, before) = (Instant::now(), cpu_ms());
        cluster
            .patch(&format!("{QUOTAS}/team"), json!({"spec": {"hard": {"pods": 100_000}}}))
            .await
            .unwrap();
        while is_waiting(&cluster.get(&path("team-0", "pods/last")).await.unwrap()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let ours = count as f64 / began.elapsed().as_secs_f64();
        cluster.expect_settled("team", json!({"pods": (ROOM + count).to_string()})).await;
        let after = cpu_ms();
        let memory = peak_memory_mib(replica.service.process.id());
        assert!(!cluster.items(&path("team-0", "pods")).await.iter().any(is_waiting));
        drop(replica);
        let plain = plain_rate(&cluster, count).await;
        println!(
            "| {count} | {latency:.0} | {ours:.0} | {plain:.0} | {:.2} | {:.2} | {:.2} | {memory:.0} |",
            ours / plain,
            after - at_start,
            after - before
        );
    }
}

async fn create(cluster: &QuotaCluster, namespace: &str, pod: Value, count: usize) -> Vec<Value> {
    let create =
        async |_| cluster.create(namespace, "pods", pod.clone()).await.unwrap()["metadata"].take();
    stream::iter(0..count).map(create).buffer_unordered(8).collect().await
}

/// Milliseconds from sending a delete until a watch shows the next pod without its gate.
async fn single_releases(cluster: &QuotaCluster) -> Vec<f64> {
    let mut started = cluster.started_and_waiting("team-0").await[0][0].clone();
    let version =
        cluster.get(&path("team-0", "pods?limit=1")).await.unwrap()["metadata"]["resourceVersion"]
            .take();
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), "team-0");
    let mut events =
        pods.watch(&WatchParams::default(), version.as_str().unwrap()).await.unwrap().boxed();
    let mut times = Vec::new();
    for _ in 0..SINGLE_RELEASES {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let began = Instant::now();
        cluster.delete(&path("team-0", &format!("pods/{started}"))).await;
        started = loop {
            match events.try_next().await.unwrap().unwrap() {
                WatchEvent::Modified(pod) if pod.name_any() != started => break pod.name_any(),
                _ => {}
            }
        };
        times.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    times
}

async fn plain_rate(cluster: &QuotaCluster, count: usize) -> f64 {
    cluster.namespace("plain", json!({})).await;
    let mut gated = pod("", "100m");
    gated["spec"]["schedulingGates"] = json!([{"name": OTHER_GATE}]);
    let pods = create(cluster, "plain", gated, count).await;
    let release = async |metadata: Value| {
        let patch = json!({"metadata": {"uid": metadata["uid"]}, "spec": {"schedulingGates": [{"name": OTHER_GATE, "$patch": "delete"}]}});
        let request = http::Request::patch(path(
            "plain",
            &format!("pods/{}", metadata["name"].as_str().unwrap()),
        ))
        .header("content-type", "application/strategic-merge-patch+json")
        .header("accept", "application/vnd.kubernetes.protobuf");
        let response = cluster
            .client
            .send(request.body(patch.to_string().into_bytes().into()).unwrap())
            .await
            .unwrap();
        assert!(response.status().is_success());
        response.into_body().collect_bytes().await.unwrap();
    };
    let began = Instant::now();
    stream::iter(pods).for_each_concurrent(RELEASES_AT_ONCE, release).await;
    count as f64 / began.elapsed().as_secs_f64()
}
