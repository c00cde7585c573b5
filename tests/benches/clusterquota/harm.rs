//! What stuck Deployments cost a bystander, and how fast an honest one rolls at its limit.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use purser_tests::quota_cluster::{QuotaCluster, Refuser, Workload, path};
use purser_tests::{controller_manager, median, sample};
use serde_json::json;
use tokio::time::sleep;

use crate::load::add_stock_quota;

const STUCK: usize = 20;
const BYSTANDERS: usize = 15;
const REPLICAS: usize = 300;
const ROLLOUTS: usize = 5;

pub async fn run() {
    println!(
        "\n| {STUCK} Deployments refused by | ClusterQuota | A bystander's first pod, median ms | Slowest, ms | Calls | Over 0.1 s | Over 1 s |"
    );
    println!("|---|---|--:|--:|--:|--:|--:|");
    for by in [Refuser::ResourceQuota, Refuser::Webhook] {
        for has_quota in [false, true] {
            beside_stuck_deployments(by, has_quota).await;
        }
    }
    roll_at_the_limit().await;
}

/// The first bystander comes straight after the stuck Deployments, when they retry most often.
async fn beside_stuck_deployments(by: Refuser, has_quota: bool) {
    let cluster = QuotaCluster::start().await;
    let (replicas, _alternator) = cluster.pair(&["--resource-quotas=off"]).await;
    match has_quota {
        true => cluster.team("team", 2, json!({"hard": {"requests.cpu": 32}})).await,
        false => cluster.namespaces("team", 2).await,
    };
    cluster.refuse_later(by, "team-0").await;
    let _controllers = cluster.workload_controllers();
    first_pod(&cluster, "warm-up").await;
    for number in 0..STUCK {
        cluster
            .start_workload(Workload::Deployment, "team-0", &format!("stuck-{number}"), 3, "250m")
            .await;
    }
    let mut waits = Vec::new();
    for number in 0..BYSTANDERS {
        waits.push(first_pod(&cluster, &format!("bystander-{number}")).await);
        sleep(Duration::from_millis(200)).await;
    }
    let pages = join_all(replicas.iter().map(|it| it.service.metrics())).await;
    let within = |bound: &str| {
        let series = |result| {
            format!(
                r#"purser_cluster_quota_review_duration_seconds_bucket{{result="{result}",le="{bound}"}}"#
            )
        };
        let counts = |page| ["pass", "fail", "skip", "error"].map(|it| sample(page, &series(it)));
        pages.iter().flat_map(|page| counts(page)).flatten().fold(0.0, |sum, it| sum + it)
    };
    let (calls, slowest) = (within("+Inf"), waits.iter().copied().fold(0.0, f64::max));
    let [slow, slower] = ["0.1", "1"].map(|bound| calls - within(bound));
    println!(
        "| {by:?} | {has_quota} | {:.0} | {slowest:.0} | {calls} | {slow} | {slower} |",
        median(waits)
    );
}

/// The milliseconds from a Deployment's create, under no quota, to its pod.
async fn first_pod(cluster: &QuotaCluster, name: &str) -> f64 {
    let (pods, began) =
        (path("default", &format!("pods?labelSelector=app%3D{name}")), Instant::now());
    cluster.start_workload(Workload::Deployment, "default", name, 1, "1").await;
    while cluster.items(&pods).await.is_empty() {
        sleep(Duration::from_millis(5)).await;
    }
    began.elapsed().as_secs_f64() * 1000.0
}

async fn roll_at_the_limit() {
    let cluster = QuotaCluster::start().await;
    let (_replicas, _alternator) = cluster.pair(&["--resource-quotas=off"]).await;
    let _controllers =
        controller_manager(&cluster.plane, "deployment,replicaset,resourcequota", &[]);
    cluster.team("cluster", 2, json!({"hard": {"pods": REPLICAS}})).await;
    add_stock_quota(
        &cluster,
        &cluster.namespaces("stock", 1).await[0],
        json!({"pods": REPLICAS.to_string()}),
    )
    .await;
    let rollouts = async {
        let mut seconds = [Vec::new(), Vec::new()];
        for generation in 1..=ROLLOUTS + 1 {
            for (namespace, seconds) in ["stock-0", "cluster-0"].into_iter().zip(&mut seconds) {
                let took = roll(&cluster, namespace, generation).await;
                seconds.extend((generation > 1).then_some(took));
            }
        }
        seconds
    };
    let [stock, cluster] = tokio::select! {
        seconds = rollouts => seconds,
        never = mark_pods_ready(&cluster) => match never {},
    };
    println!(
        "\nRollouts of {REPLICAS} pods at the limit, s: stock {stock:.1?}, ClusterQuota {cluster:.1?}"
    );
    println!("Ratio of the medians: {:.2}x", median(cluster) / median(stock));
}

/// The seconds until a generation of the Deployment has all its pods ready, and no others.
async fn roll(cluster: &QuotaCluster, namespace: &str, generation: usize) -> f64 {
    let (deployment, began) =
        (format!("{}/web", Workload::Deployment.collection(namespace)), Instant::now());
    if generation == 1 {
        cluster.start_workload(Workload::Deployment, namespace, "web", REPLICAS, "10m").await;
    } else {
        let template = json!({"metadata": {"labels": {"generation": generation.to_string()}}});
        cluster.patch(&deployment, json!({"spec": {"template": template}})).await.unwrap();
    }
    loop {
        let live = cluster.get(&deployment).await.unwrap();
        let counts =
            ["replicas", "updatedReplicas", "availableReplicas"].map(|it| &live["status"][it]);
        if live["status"]["observedGeneration"] == live["metadata"]["generation"]
            && counts.iter().all(|it| **it == REPLICAS)
        {
            return began.elapsed().as_secs_f64();
        }
        assert!(began.elapsed() < Duration::from_secs(120), "the rollout is stuck: {live}");
        sleep(Duration::from_millis(50)).await;
    }
}

/// Stands in for the kubelets.
async fn mark_pods_ready(cluster: &QuotaCluster) -> Infallible {
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let mark = async |pod: Pod| {
        if pod.status.as_ref().and_then(|it| it.phase.as_deref()) == Some("Pending") {
            let status =
                path(&pod.namespace().unwrap(), &format!("pods/{}/status", pod.name_any()));
            // It may have been deleted already.
            let _ = cluster.patch(&status, json!({"status": ready})).await;
        }
        Ok(())
    };
    let pods = watcher(Api::all(cluster.client.clone()), watcher::Config::default());
    panic!("the watch ended: {:?}", pods.applied_objects().try_for_each_concurrent(8, mark).await)
}
