//! What one tenant keeps retrying costs the others nothing. The retries are the stock controllers'.

use std::collections::HashMap;

use futures::future::join_all;
use purser_tests::quota_cluster::{
    PairCluster, QuotaCluster, Refuser, Workload, assert_refused, ledger_path, path, pod,
};
use purser_tests::{Process, eventually, scenarios};
use serde_json::{Value, json};

scenarios! {
    InTurn on Fixture:
    three_workloads_stuck_at_a_resource_quota_leave_40_cpu,
    three_workloads_stuck_at_a_webhook_leave_40_cpu,
    twenty_deployments_stuck_at_a_resource_quota_refuse_no_other,
    twenty_deployments_stuck_at_a_webhook_refuse_no_other,
    honest_workloads_fill_their_quota,
    creating_what_exists_writes_no_ledger,
}

struct Fixture {
    _controllers: Process,
    cluster: PairCluster,
}

impl Fixture {
    async fn start() -> Self {
        let cluster = PairCluster::start().await;
        Self { _controllers: cluster.workload_controllers(), cluster }
    }
}

async fn three_workloads_stuck_at_a_resource_quota_leave_40_cpu(Fixture { cluster, .. }: &Fixture) {
    three_stuck_workloads(cluster, "three-quota", Refuser::ResourceQuota, 0).await;
}

async fn three_workloads_stuck_at_a_webhook_leave_40_cpu(Fixture { cluster, .. }: &Fixture) {
    three_stuck_workloads(cluster, "three-webhook", Refuser::Webhook, 2).await;
}

async fn twenty_deployments_stuck_at_a_resource_quota_refuse_no_other(
    Fixture { cluster, .. }: &Fixture,
) {
    twenty_stuck_deployments(cluster, "twenty-quota", Refuser::ResourceQuota, 0).await;
}

async fn twenty_deployments_stuck_at_a_webhook_refuse_no_other(Fixture { cluster, .. }: &Fixture) {
    twenty_stuck_deployments(cluster, "twenty-webhook", Refuser::Webhook, 2).await;
}

/// Waits until the controllers have been refused so often, and returns the most that one workload holds.
async fn most_held(
    cluster: &QuotaCluster,
    quota: &str,
    namespace: &str,
    workloads: usize,
) -> usize {
    eventually("every workload to be refused three times", async || {
        let mut refusals = HashMap::<_, u64>::new();
        for event in cluster.failed_creates(namespace).await {
            *refusals.entry(event["involvedObject"]["uid"].to_string()).or_default() +=
                event["count"].as_u64().unwrap();
        }
        if refusals.values().filter(|it| **it >= 3).count() == workloads {
            Ok(())
        } else {
            Err(refusals)
        }
    })
    .await;
    let mut held = HashMap::<_, usize>::new();
    for reservation in
        cluster.reservations(quota).await.iter().filter(|it| it["namespace"] == namespace)
    {
        *held.entry(reservation["workload"].to_string()).or_default() += 1;
    }
    held.into_values().max().unwrap_or(0)
}

async fn three_stuck_workloads(cluster: &QuotaCluster, team: &str, by: Refuser, pods_held: usize) {
    let namespaces = cluster.team(team, 2, json!({"hard": {"requests.cpu": 64}})).await;
    let (stuck, neighbour) = (&namespaces[0], &namespaces[1]);
    cluster.start_workload(Workload::Deployment, neighbour, "running", 6, "2").await;
    cluster.expect_pods(neighbour, "running", 6).await;
    cluster.refuse_later(by, stuck).await;
    for (kind, name) in Workload::ALL.into_iter().zip(["a", "b", "c"]) {
        cluster.start_workload(kind, stuck, name, 10, "2").await;
    }
    assert_eq!(most_held(cluster, team, stuck, 3).await, pods_held);
    for _ in 0..20 {
        cluster.create(neighbour, "pods", pod("large", "40")).await.unwrap();
        cluster.delete(&path(neighbour, "pods/large")).await;
        eventually("its quota to be free", async || {
            cluster.create(neighbour, "pods?dryRun=All", pod("", "40")).await
        })
        .await;
    }
    assert!(most_held(cluster, team, stuck, 3).await <= pods_held);
}

async fn twenty_stuck_deployments(
    cluster: &QuotaCluster,
    team: &str,
    by: Refuser,
    pods_held: usize,
) {
    let namespaces = cluster.team(team, 2, json!({"hard": {"requests.cpu": 32}})).await;
    let (stuck, neighbour) = (&namespaces[0], &namespaces[1]);
    cluster.refuse_later(by, stuck).await;
    for number in 0..20 {
        cluster
            .start_workload(Workload::Deployment, stuck, &format!("stuck-{number}"), 3, "1")
            .await;
    }
    assert!(most_held(cluster, team, stuck, 20).await <= pods_held);
    let outside = format!("{team}-outside");
    cluster.namespace(&outside, json!({})).await;
    for namespace in [&outside, neighbour] {
        for (kind, name) in Workload::ALL.into_iter().zip(["a", "b", "c"]) {
            cluster.start_workload(kind, namespace, name, 5, "1").await;
            cluster.expect_pods(namespace, name, 5).await;
        }
        assert_eq!(cluster.failed_creates(namespace).await, Vec::<Value>::new());
    }
}

async fn honest_workloads_fill_their_quota(Fixture { cluster, .. }: &Fixture) {
    cluster.team("honest", 2, json!({"hard": {"pods": 400}})).await;
    let workloads = [
        (Workload::Deployment, "a", 300),
        (Workload::ReplicaSet, "b", 50),
        (Workload::Job, "c", 50),
    ];
    for (kind, name, pods) in workloads {
        cluster.start_workload(kind, "honest-0", name, pods, "10m").await;
    }
    for (_, name, pods) in workloads {
        cluster.expect_pods("honest-0", name, pods).await;
    }
    assert_eq!(cluster.failed_creates("honest-0").await, Vec::<Value>::new());
    assert_refused(
        cluster.create_pod("honest-1", "").await,
        403,
        "used: pods=400, limited: pods=400;",
    );
}

async fn creating_what_exists_writes_no_ledger(Fixture { cluster, .. }: &Fixture) {
    let namespaces = cluster.team("again", 5, json!({"hard": {"configmaps": 5, "pods": 1}})).await;
    let create = async |namespace: &str| {
        cluster.create(namespace, "configmaps", json!({"metadata": {"name": "a"}})).await
    };
    for namespace in &namespaces[..4] {
        create(namespace).await.unwrap();
    }
    cluster.expect_settled("again", json!({"configmaps": "4", "pods": "0"})).await;
    let ledger = cluster.get(&ledger_path("again")).await.unwrap();
    let repeat = async |namespace: &String| {
        for _ in 0..250 {
            assert_refused(create(namespace).await, 409, r#"configmaps "a" already exists"#);
        }
    };
    join_all(namespaces[..4].iter().map(repeat)).await;
    assert_eq!(cluster.get(&ledger_path("again")).await.unwrap(), ledger);
    let again = cluster.kubectl(
        &["create", "-n", "again-0", "-f-"],
        r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}"#,
    );
    assert!(again.await.failure().contains("(AlreadyExists)"));
    create(&namespaces[4]).await.unwrap();
    cluster.create_pod(&namespaces[4], "").await.unwrap();
}
