//! The webhook fails closed, and still cannot lock a cluster.

use std::collections::HashSet;
use std::time::Duration;

use purser_tests::quota_cluster::{
    QUOTAS, QuotaCluster, WEBHOOK_CONFIG, assert_refused, path, pod,
};
use purser_tests::{
    Port, Running, Signal, binary, controller_manager, eventually, eventually_within,
};
use serde_json::{Value, json};

use crate::faults::QUICK_ELECTION;

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/purser/deployments/any-name";

async fn expect_unregistered(cluster: &QuotaCluster) {
    eventually("the webhook configuration to go", async || {
        cluster.get(WEBHOOK_CONFIG).await.err().ok_or("it is there")
    })
    .await;
}

#[tokio::test]
async fn the_webhook_configuration_covers_no_more_than_it_must() {
    let cluster = QuotaCluster::start().await;
    let nowhere = Port::reserve().unwrap();
    let mut deaf =
        cluster.replica_with(binary("quota-sync"), Some(&format!("https://{nowhere}")), &[]).await;
    deaf.leads().await;
    assert_refused(cluster.get(WEBHOOK_CONFIG).await, 404, "not found");

    // It is not ready while the API server cannot reach the webhook.
    cluster.namespace("cni", json!({})).await;
    cluster.add_quota("all", json!({"allNamespaces": true, "hard": {"pods": 0}})).await;
    let condition = cluster.expect_reason("all", "WebhookUnreachable").await;
    assert!(condition["message"].as_str().unwrap().contains("connection refused"), "{condition}");
    let unchecked = cluster.create_pod("default", "").await;
    assert!(unchecked.is_ok(), "only the probe is registered until it arrives: {unchecked:?}");
    assert!(deaf.service.terminate().await.success());
    assert_refused(cluster.get(WEBHOOK_CONFIG).await, 404, "not found");
    cluster.expect_reason("all", "Stopped").await;

    let mut replica = cluster.replica(&["--exempt-namespaces=cni", "--resource-quotas=off"]).await;
    cluster.expect_reason("all", "Enforcing").await;
    assert_refused(cluster.create_pod("default", "").await, 403, "exceeded quota: all");
    the_emergency_command_holds_until_it_is_undone(&cluster).await;
    a_second_installation_leaves_the_webhook_configuration_and_the_status_alone(&cluster).await;

    replica.service.process.kill();
    assert_refused(cluster.create_pod("default", "").await, 500, "failed calling webhook");
    for exempt in ["kube-system", "kube-node-lease", "purser", "cni"] {
        cluster.create_pod(exempt, "").await.unwrap();
    }
    cluster.create("default", "configmaps", json!({"metadata": {"name": "a"}})).await.unwrap();
    cluster.delete("/apis/coordination.k8s.io/v1/namespaces/purser/leases/purser-quota-sync").await;
    replica.service.restart().await;
    cluster.delete(&format!("{QUOTAS}/all")).await;
    expect_unregistered(&cluster).await;
}

#[tokio::test]
async fn a_new_address_that_cannot_be_reached_fails_no_create() {
    let cluster = QuotaCluster::start().await;
    let mut old = cluster.replica(&QUICK_ELECTION).await;
    cluster.team("team", 1, json!({"hard": {"pods": 1}})).await;
    let secret = path("purser", "secrets/purser-quota-webhook");
    let served = async || cluster.get(&secret).await.unwrap()["data"]["tls.crt"].take();
    let first = served().await;

    let nowhere = Port::reserve().unwrap();
    let url = format!("https://localhost:{}", nowhere.address().port());
    let new = cluster.replica_with(binary("quota-sync"), Some(&url), &QUICK_ELECTION).await;
    old.service.process.signal(Signal::STOP);
    new.leads().await;
    old.service.process.signal(Signal::CONT);
    let create = async || cluster.create("team-0", "pods?dryRun=All", pod("", "1")).await.unwrap();
    eventually("a certificate for the new host", async || {
        create().await;
        (served().await != first).then_some(()).ok_or("the first is served")
    })
    .await;
    cluster.expect_reason("team", "WebhookUnreachable").await;
    for _ in 0..20 {
        create().await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// An installation in another namespace, once it has seen the first.
async fn second_installation(cluster: &QuotaCluster, port: &Port) -> Running {
    let flags = [
        format!("--kubeconfig={}", cluster.plane.kubeconfig().display()),
        format!("--webhook-listen={port}"),
        format!("--webhook-url=https://{port}"),
        "--namespace=kube-public".into(),
    ];
    let second = Running::start("quota-sync", &flags.each_ref().map(String::as_str)).await;
    eventually("it to stand back", async || {
        let log = second.process.log();
        if log.contains("another installation") { Ok(()) } else { Err(log) }
    })
    .await;
    second
}

#[tokio::test]
async fn an_abandoned_webhook_configuration_is_taken_over_and_the_limit_holds() {
    let cluster = QuotaCluster::start().await;
    let mut first = cluster.replica(&[]).await;
    let namespaces = cluster.team("team", 2, json!({"hard": {"pods": 3}})).await;
    assert!(cluster.burst(&namespaces, 2).await.is_empty());
    let port = Port::reserve().unwrap();
    let _second = second_installation(&cluster, &port).await;
    first.service.process.kill();
    assert_refused(cluster.create_pod("team-0", "").await, 500, "failed calling webhook");
    let create = async || cluster.create_pod("team-0", "").await;
    eventually_within(Duration::from_secs(180), "the takeover", create).await;
    assert_refused(create().await, 403, "exceeded quota: team");
}

async fn a_second_installation_leaves_the_webhook_configuration_and_the_status_alone(
    cluster: &QuotaCluster,
) {
    let (config, port) = (cluster.get(WEBHOOK_CONFIG).await.unwrap(), Port::reserve().unwrap());
    let mut second = second_installation(cluster, &port).await;
    assert!(second.terminate().await.success());
    assert_eq!(cluster.get(WEBHOOK_CONFIG).await.unwrap(), config);
    cluster.expect_reason("all", "Enforcing").await;
}

async fn the_emergency_command_holds_until_it_is_undone(cluster: &QuotaCluster) {
    let docs = include_str!("../../../docs/cluster-quota.md");
    let command =
        docs.lines().find_map(|line| line.strip_prefix("kubectl patch validating")).unwrap();
    let words: Vec<_> = command.split(' ').skip(1).map(|word| word.trim_matches('\'')).collect();
    cluster
        .kubectl(&[&["patch", "validatingwebhookconfiguration"], &words[..]].concat(), "")
        .await
        .success();
    cluster.expect_reason("all", "Disabled").await;
    eventually("an unchecked pod", async || cluster.create_pod("default", "").await).await;

    cluster.delete(WEBHOOK_CONFIG).await;
    cluster.expect_reason("all", "Enforcing").await;
    assert_refused(cluster.create_pod("default", "").await, 403, "exceeded quota: all");
}

#[tokio::test]
async fn a_rollout_changes_only_the_certificate_and_going_down_removes_the_registration() {
    let cluster = QuotaCluster::start().await;
    let owner = json!({"metadata": {"name": "purser-quota-sync-owner"}});
    cluster.send("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", owner).await.unwrap();
    let mut in_pod = binary("quota-sync");
    in_pod.env("POD_NAME", "quota-sync-0");
    let args = ["--webhook-cert-rotation=3s", "--webhook-owner=purser-quota-sync-owner"];
    let mut replica = cluster.replica_with(in_pod, None, &args).await;

    // It cannot find its pod, so it does not know whether it is being replaced.
    cluster.namespaces("old", 1).await;
    cluster.add_quota("old", json!({"hard": {"pods": 1000}})).await;
    cluster.expect_reason("old", "RegistrationPaused").await;
    assert_refused(cluster.get(WEBHOOK_CONFIG).await, 404, "not found");
    pretend_to_be_deployed(&cluster).await;
    cluster.expect_reason("old", "Enforcing").await;

    let hooks = async || cluster.get(WEBHOOK_CONFIG).await.unwrap()["webhooks"].take();
    let before = hooks().await;
    set_replicas(&cluster, 2).await;
    cluster.add_quota("new", json!({"hard": {"pods": 1}})).await;
    cluster.expect_reason("new", "RegistrationPaused").await;
    // Each new bundle makes the API server connect anew, so these creates meet each certificate.
    let mut bundles = HashSet::new();
    while bundles.len() < 5 {
        cluster.create_pod("old-0", "").await.unwrap();
        bundles.insert(hooks().await[0]["clientConfig"]["caBundle"].to_string());
        tokio::time::sleep(Duration::from_millis(150)).await;
    }
    assert!(replica.service.terminate().await.success());
    assert_eq!(without_bundles(hooks().await), without_bundles(before));

    set_replicas(&cluster, 1).await;
    replica.service.restart().await;
    cluster.expect_reason("new", "Enforcing").await;
    cluster.patch(DEPLOYMENT, json!({"spec": {"replicas": 0}})).await.unwrap();
    assert!(replica.service.terminate().await.success());
    assert_refused(cluster.get(WEBHOOK_CONFIG).await, 404, "not found");

    // With no replica running, the webhook configuration goes with its owner.
    cluster.patch(DEPLOYMENT, json!({"spec": {"replicas": 1}})).await.unwrap();
    set_replicas(&cluster, 1).await;
    replica.service.restart().await;
    cluster.expect_reason("new", "Enforcing").await;
    replica.service.process.kill();
    let _collector = controller_manager(&cluster.plane, "garbagecollector", &[]);
    cluster.delete("/apis/rbac.authorization.k8s.io/v1/clusterroles/purser-quota-sync-owner").await;
    expect_unregistered(&cluster).await;
}

fn without_bundles(mut hooks: Value) -> Value {
    hooks
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|hook| hook["clientConfig"]["caBundle"] = Value::Null);
    hooks
}

/// A Deployment of one replica, with its ReplicaSet and its pod.
async fn pretend_to_be_deployed(cluster: &QuotaCluster) {
    let mut pod = pod("quota-sync-0", "1");
    let labels = json!({"app": "quota-sync"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod["spec"]}});
    let mut owners = json!([]);
    for collection in ["deployments", "replicasets"] {
        let workload =
            json!({"metadata": {"name": "any-name", "ownerReferences": owners}, "spec": spec});
        let made = cluster
            .send("POST", &format!("/apis/apps/v1/namespaces/purser/{collection}"), workload)
            .await
            .unwrap();
        owners = json!([{"apiVersion": "apps/v1", "kind": made["kind"], "name": "any-name", "uid": made["metadata"]["uid"], "controller": true}]);
    }
    pod["metadata"]["ownerReferences"] = owners;
    cluster.send("POST", &path("purser", "pods"), pod).await.unwrap();
    set_replicas(cluster, 1).await;
}

/// More than one is a rollout.
async fn set_replicas(cluster: &QuotaCluster, count: u32) {
    let generation = cluster.get(DEPLOYMENT).await.unwrap()["metadata"]["generation"].take();
    let status = json!({"observedGeneration": generation, "replicas": count, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    cluster.patch(&format!("{DEPLOYMENT}/status"), json!({"status": status})).await.unwrap();
}
