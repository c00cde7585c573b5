//! What one tenant keeps retrying costs the others nothing. The retries are the stock controllers'.

use std::collections::HashMap;

use futures::future::join_all;
use purser_tests::eventually;
use purser_tests::quota_cluster::{
    QuotaCluster, Refuser, Workload, assert_refused, ledger_path, path, pod,
};
use serde_json::json;

#[tokio::test]
async fn workloads_that_a_resource_quota_refuses_harm_nobody() {
    stuck_workloads_harm_nobody(Refuser::ResourceQuota, 0).await;
}

#[tokio::test]
async fn workloads_that_another_webhook_refuses_harm_nobody() {
    stuck_workloads_harm_nobody(Refuser::Webhook, 2).await;
}

async fn stuck_workloads_harm_nobody(by: Refuser, pods_held: usize) {
    let cluster = QuotaCluster::start().await;
    let (_replicas, _alternator) = cluster.pair(&[]).await;
    let _controllers = cluster.workload_controllers();
    three_stuck_workloads_leave_40_cpu_to_a_neighbour(&cluster, by, pods_held).await;
    twenty_stuck_deployments_refuse_no_other(&cluster, by, pods_held).await;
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

async fn three_stuck_workloads_leave_40_cpu_to_a_neighbour(
    cluster: &QuotaCluster,
    by: Refuser,
    pods_held: usize,
) {
    cluster.team("three", 2, json!({"hard": {"requests.cpu": 64}})).await;
    cluster.start_workload(Workload::Deployment, "three-1", "running", 6, "2").await;
    cluster.expect_pods("three-1", "running", 6).await;
    cluster.refuse_later(by, "three-0").await;
    for (kind, name) in Workload::ALL.into_iter().zip(["a", "b", "c"]) {
        cluster.start_workload(kind, "three-0", name, 10, "2").await;
    }
    assert_eq!(most_held(cluster, "three", "three-0", 3).await, pods_held);
    for _ in 0..20 {
        cluster.create("three-1", "pods", pod("large", "40")).await.unwrap();
        cluster.delete(&path("three-1", "pods/large")).await;
        eventually("its quota to be free", async || {
            cluster.create("three-1", "pods?dryRun=All", pod("", "40")).await
        })
        .await;
    }
    assert!(most_held(cluster, "three", "three-0", 3).await <= pods_held);
}

async fn twenty_stuck_deployments_refuse_no_other(
    cluster: &QuotaCluster,
    by: Refuser,
    pods_held: usize,
) {
    cluster.team("twenty", 2, json!({"hard": {"requests.cpu": 32}})).await;
    cluster.refuse_later(by, "twenty-0").await;
    for number in 0..20 {
        cluster
            .start_workload(Workload::Deployment, "twenty-0", &format!("stuck-{number}"), 3, "1")
            .await;
    }
    assert!(most_held(cluster, "twenty", "twenty-0", 20).await <= pods_held);
    for namespace in ["default", "twenty-1"] {
        for (kind, name) in Workload::ALL.into_iter().zip(["a", "b", "c"]) {
            cluster.start_workload(kind, namespace, name, 5, "1").await;
            cluster.expect_pods(namespace, name, 5).await;
        }
        assert_eq!(cluster.failed_creates(namespace).await, [json!(0); 0]);
    }
}

#[tokio::test]
async fn honest_workloads_and_creates_of_what_exists_refuse_nobody() {
    let cluster = QuotaCluster::start().await;
    let (_replicas, _alternator) = cluster.pair(&[]).await;
    let _controllers = cluster.workload_controllers();
    honest_workloads_fill_their_quota(&cluster).await;
    creating_what_exists_writes_no_ledger(&cluster).await;
}

async fn honest_workloads_fill_their_quota(cluster: &QuotaCluster) {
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
    assert_eq!(cluster.failed_creates("honest-0").await, [json!(0); 0]);
    assert_refused(
        cluster.create_pod("honest-1", "").await,
        403,
        "used: pods=400, limited: pods=400;",
    );
}

async fn creating_what_exists_writes_no_ledger(cluster: &QuotaCluster) {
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
