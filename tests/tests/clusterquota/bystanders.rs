//! What one tenant keeps retrying costs the others nothing. The retries are the stock controllers'.

use std::collections::HashMap;

use futures::future::join_all;
use purser_tests::eventually;
use purser_tests::site::{Refuser, Site, Workload, assert_refused, ledger_path, path, pod};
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
    let site = Site::start().await;
    let (_replicas, _alternator) = site.pair(&[]).await;
    let _controllers = site.workload_controllers();
    three_stuck_workloads_leave_40_cpu_to_a_neighbour(&site, by, pods_held).await;
    twenty_stuck_deployments_refuse_no_other(&site, by, pods_held).await;
}

/// Waits until the controllers have been refused so often, and returns the most that one workload holds.
async fn most_held(site: &Site, quota: &str, namespace: &str, workloads: usize) -> usize {
    eventually("every workload to be refused three times", async || {
        let mut refusals = HashMap::<_, u64>::new();
        for event in site.failed_creates(namespace).await {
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
        site.reservations(quota).await.iter().filter(|it| it["namespace"] == namespace)
    {
        *held.entry(reservation["workload"].to_string()).or_default() += 1;
    }
    held.into_values().max().unwrap_or(0)
}

async fn three_stuck_workloads_leave_40_cpu_to_a_neighbour(
    site: &Site,
    by: Refuser,
    pods_held: usize,
) {
    site.team("three", 2, json!({"hard": {"requests.cpu": 64}})).await;
    site.start_workload(Workload::Deployment, "three-1", "running", 6, "2").await;
    site.expect_pods("three-1", "running", 6).await;
    site.refuse_later(by, "three-0").await;
    for (kind, name) in Workload::ALL.into_iter().zip(["a", "b", "c"]) {
        site.start_workload(kind, "three-0", name, 10, "2").await;
    }
    assert_eq!(most_held(site, "three", "three-0", 3).await, pods_held);
    for _ in 0..20 {
        site.create("three-1", "pods", pod("large", "40")).await.unwrap();
        site.delete(&path("three-1", "pods/large")).await;
        eventually("its quota to be free", async || {
            site.create("three-1", "pods?dryRun=All", pod("", "40")).await
        })
        .await;
    }
    assert!(most_held(site, "three", "three-0", 3).await <= pods_held);
}

async fn twenty_stuck_deployments_refuse_no_other(site: &Site, by: Refuser, pods_held: usize) {
    site.team("twenty", 2, json!({"hard": {"requests.cpu": 32}})).await;
    site.refuse_later(by, "twenty-0").await;
    for number in 0..20 {
        site.start_workload(Workload::Deployment, "twenty-0", &format!("stuck-{number}"), 3, "1")
            .await;
    }
    assert!(most_held(site, "twenty", "twenty-0", 20).await <= pods_held);
    for namespace in ["default", "twenty-1"] {
        for (kind, name) in Workload::ALL.into_iter().zip(["a", "b", "c"]) {
            site.start_workload(kind, namespace, name, 5, "1").await;
            site.expect_pods(namespace, name, 5).await;
        }
        assert_eq!(site.failed_creates(namespace).await, [json!(0); 0]);
    }
}

#[tokio::test]
async fn honest_workloads_and_creates_of_what_exists_refuse_nobody() {
    let site = Site::start().await;
    let (_replicas, _alternator) = site.pair(&[]).await;
    let _controllers = site.workload_controllers();
    honest_workloads_fill_their_quota(&site).await;
    creating_what_exists_writes_no_ledger(&site).await;
}

async fn honest_workloads_fill_their_quota(site: &Site) {
    site.team("honest", 2, json!({"hard": {"pods": 400}})).await;
    let workloads = [
        (Workload::Deployment, "a", 300),
        (Workload::ReplicaSet, "b", 50),
        (Workload::Job, "c", 50),
    ];
    for (kind, name, pods) in workloads {
        site.start_workload(kind, "honest-0", name, pods, "10m").await;
    }
    for (_, name, pods) in workloads {
        site.expect_pods("honest-0", name, pods).await;
    }
    assert_eq!(site.failed_creates("honest-0").await, [json!(0); 0]);
    assert_refused(
        site.create_pod("honest-1", "").await,
        403,
        "used: pods=400, limited: pods=400;",
    );
}

async fn creating_what_exists_writes_no_ledger(site: &Site) {
    let namespaces = site.team("again", 5, json!({"hard": {"configmaps": 5, "pods": 1}})).await;
    let create = async |namespace: &str| {
        site.create(namespace, "configmaps", json!({"metadata": {"name": "a"}})).await
    };
    for namespace in &namespaces[..4] {
        create(namespace).await.unwrap();
    }
    site.expect_settled("again", json!({"configmaps": "4", "pods": "0"})).await;
    let ledger = site.get(&ledger_path("again")).await.unwrap();
    let repeat = async |namespace: &String| {
        for _ in 0..250 {
            assert_refused(create(namespace).await, 409, r#"configmaps "a" already exists"#);
        }
    };
    join_all(namespaces[..4].iter().map(repeat)).await;
    assert_eq!(site.get(&ledger_path("again")).await.unwrap(), ledger);
    let again = site.kubectl(
        &["create", "-n", "again-0", "-f-"],
        r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}"#,
    );
    assert!(again.await.failure().contains("(AlreadyExists)"));
    create(&namespaces[4]).await.unwrap();
    site.create_pod(&namespaces[4], "").await.unwrap();
}
