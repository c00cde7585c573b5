//! The webhook fails closed, and still cannot lock a cluster.

use std::collections::HashSet;
use std::time::Duration;

use purser_tests::site::{QUOTAS, REGISTRATION, Site, assert_refused, path, pod};
use purser_tests::{
    Port, Running, Signal, binary, controller_manager, eventually, eventually_within,
};
use serde_json::{Value, json};

use crate::faults::QUICK_ELECTION;

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/purser/deployments/any-name";

async fn expect_unregistered(site: &Site) {
    eventually("the registration to go", async || {
        site.get(REGISTRATION).await.err().ok_or("it is there")
    })
    .await;
}

#[tokio::test]
async fn the_registration_covers_no_more_than_it_must() {
    let site = Site::start().await;
    let nowhere = Port::reserve().unwrap();
    let mut deaf =
        site.replica_with(binary("quota-sync"), Some(&format!("https://{nowhere}")), &[]).await;
    deaf.leads().await;
    assert_refused(site.get(REGISTRATION).await, 404, "not found");

    // It is not ready while the API server cannot reach the webhook.
    site.namespace("cni", json!({})).await;
    site.add_quota("all", json!({"allNamespaces": true, "hard": {"pods": 0}})).await;
    let condition = site.expect_reason("all", "WebhookUnreachable").await;
    assert!(condition["message"].as_str().unwrap().contains("connection refused"), "{condition}");
    let unchecked = site.create_pod("default", "").await;
    assert!(unchecked.is_ok(), "only the probe is registered until it arrives: {unchecked:?}");
    assert!(deaf.service.terminate().await.success());
    assert_refused(site.get(REGISTRATION).await, 404, "not found");
    site.expect_reason("all", "Stopped").await;

    let mut replica = site.replica(&["--exempt-namespaces=cni", "--resource-quotas=off"]).await;
    site.expect_reason("all", "Enforcing").await;
    assert_refused(site.create_pod("default", "").await, 403, "exceeded quota: all");
    the_emergency_command_holds_until_it_is_undone(&site).await;
    a_second_installation_leaves_the_registration_and_the_status_alone(&site).await;

    replica.service.process.kill();
    assert_refused(site.create_pod("default", "").await, 500, "failed calling webhook");
    for exempt in ["kube-system", "kube-node-lease", "purser", "cni"] {
        site.create_pod(exempt, "").await.unwrap();
    }
    site.create("default", "configmaps", json!({"metadata": {"name": "a"}})).await.unwrap();
    site.delete("/apis/coordination.k8s.io/v1/namespaces/purser/leases/purser-quota-sync").await;
    replica.service.restart().await;
    site.delete(&format!("{QUOTAS}/all")).await;
    expect_unregistered(&site).await;
}

#[tokio::test]
async fn a_new_address_that_cannot_be_reached_fails_no_create() {
    let site = Site::start().await;
    let mut old = site.replica(&QUICK_ELECTION).await;
    site.team("team", 1, json!({"hard": {"pods": 1}})).await;
    let secret = path("purser", "secrets/purser-quota-webhook");
    let served = async || site.get(&secret).await.unwrap()["data"]["tls.crt"].take();
    let first = served().await;

    let nowhere = Port::reserve().unwrap();
    let url = format!("https://localhost:{}", nowhere.address().port());
    let new = site.replica_with(binary("quota-sync"), Some(&url), &QUICK_ELECTION).await;
    old.service.process.signal(Signal::STOP);
    new.leads().await;
    old.service.process.signal(Signal::CONT);
    let create = async || site.create("team-0", "pods?dryRun=All", pod("", "1")).await.unwrap();
    eventually("a certificate for the new host", async || {
        create().await;
        (served().await != first).then_some(()).ok_or("the first is served")
    })
    .await;
    site.expect_reason("team", "WebhookUnreachable").await;
    for _ in 0..20 {
        create().await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// An installation in another namespace, once it has seen the first.
async fn second_installation(site: &Site, port: &Port) -> Running {
    let flags = [
        format!("--kubeconfig={}", site.plane.kubeconfig().display()),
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
async fn an_abandoned_registration_is_taken_over_and_the_limit_holds() {
    let site = Site::start().await;
    let mut first = site.replica(&[]).await;
    let namespaces = site.team("team", 2, json!({"hard": {"pods": 3}})).await;
    assert!(site.burst(&namespaces, 2).await.is_empty());
    let port = Port::reserve().unwrap();
    let _second = second_installation(&site, &port).await;
    first.service.process.kill();
    assert_refused(site.create_pod("team-0", "").await, 500, "failed calling webhook");
    let create = async || site.create_pod("team-0", "").await;
    eventually_within(Duration::from_secs(180), "the takeover", create).await;
    assert_refused(create().await, 403, "exceeded quota: team");
}

async fn a_second_installation_leaves_the_registration_and_the_status_alone(site: &Site) {
    let (registration, port) = (site.get(REGISTRATION).await.unwrap(), Port::reserve().unwrap());
    let mut second = second_installation(site, &port).await;
    assert!(second.terminate().await.success());
    assert_eq!(site.get(REGISTRATION).await.unwrap(), registration);
    site.expect_reason("all", "Enforcing").await;
}

async fn the_emergency_command_holds_until_it_is_undone(site: &Site) {
    let docs = include_str!("../../../docs/cluster-quota.md");
    let command =
        docs.lines().find_map(|line| line.strip_prefix("kubectl patch validating")).unwrap();
    let words: Vec<_> = command.split(' ').skip(1).map(|word| word.trim_matches('\'')).collect();
    site.kubectl(&[&["patch", "validatingwebhookconfiguration"], &words[..]].concat(), "")
        .await
        .success();
    site.expect_reason("all", "Disabled").await;
    eventually("an unchecked pod", async || site.create_pod("default", "").await).await;

    site.delete(REGISTRATION).await;
    site.expect_reason("all", "Enforcing").await;
    assert_refused(site.create_pod("default", "").await, 403, "exceeded quota: all");
}

#[tokio::test]
async fn a_rollout_changes_only_the_certificate_and_going_down_removes_the_registration() {
    let site = Site::start().await;
    let owner = json!({"metadata": {"name": "purser-quota-sync-owner"}});
    site.send("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", owner).await.unwrap();
    let mut in_pod = binary("quota-sync");
    in_pod.env("POD_NAME", "quota-sync-0");
    let args = ["--webhook-cert-rotation=3s", "--webhook-owner=purser-quota-sync-owner"];
    let mut replica = site.replica_with(in_pod, None, &args).await;

    // It cannot find its pod, so it does not know whether it is being replaced.
    site.namespaces("old", 1).await;
    site.add_quota("old", json!({"hard": {"pods": 1000}})).await;
    site.expect_reason("old", "RegistrationPaused").await;
    assert_refused(site.get(REGISTRATION).await, 404, "not found");
    pretend_to_be_deployed(&site).await;
    site.expect_reason("old", "Enforcing").await;

    let hooks = async || site.get(REGISTRATION).await.unwrap()["webhooks"].take();
    let before = hooks().await;
    set_replicas(&site, 2).await;
    site.add_quota("new", json!({"hard": {"pods": 1}})).await;
    site.expect_reason("new", "RegistrationPaused").await;
    // Each new bundle makes the API server connect anew, so these creates meet each certificate.
    let mut bundles = HashSet::new();
    while bundles.len() < 5 {
        site.create_pod("old-0", "").await.unwrap();
        bundles.insert(hooks().await[0]["clientConfig"]["caBundle"].to_string());
        tokio::time::sleep(Duration::from_millis(150)).await;
    }
    assert!(replica.service.terminate().await.success());
    assert_eq!(without_bundles(hooks().await), without_bundles(before));

    set_replicas(&site, 1).await;
    replica.service.restart().await;
    site.expect_reason("new", "Enforcing").await;
    site.patch(DEPLOYMENT, json!({"spec": {"replicas": 0}})).await.unwrap();
    assert!(replica.service.terminate().await.success());
    assert_refused(site.get(REGISTRATION).await, 404, "not found");

    // With no replica running, the registration goes with its owner.
    site.patch(DEPLOYMENT, json!({"spec": {"replicas": 1}})).await.unwrap();
    set_replicas(&site, 1).await;
    replica.service.restart().await;
    site.expect_reason("new", "Enforcing").await;
    replica.service.process.kill();
    let _collector = controller_manager(&site.plane, "garbagecollector", &[]);
    site.delete("/apis/rbac.authorization.k8s.io/v1/clusterroles/purser-quota-sync-owner").await;
    expect_unregistered(&site).await;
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
async fn pretend_to_be_deployed(site: &Site) {
    let mut pod = pod("quota-sync-0", "1");
    let labels = json!({"app": "quota-sync"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod["spec"]}});
    let mut owners = json!([]);
    for collection in ["deployments", "replicasets"] {
        let workload =
            json!({"metadata": {"name": "any-name", "ownerReferences": owners}, "spec": spec});
        let made = site
            .send("POST", &format!("/apis/apps/v1/namespaces/purser/{collection}"), workload)
            .await
            .unwrap();
        owners = json!([{"apiVersion": "apps/v1", "kind": made["kind"], "name": "any-name", "uid": made["metadata"]["uid"], "controller": true}]);
    }
    pod["metadata"]["ownerReferences"] = owners;
    site.send("POST", &path("purser", "pods"), pod).await.unwrap();
    set_replicas(site, 1).await;
}

/// More than one is a rollout.
async fn set_replicas(site: &Site, count: u32) {
    let generation = site.get(DEPLOYMENT).await.unwrap()["metadata"]["generation"].take();
    let status = json!({"observedGeneration": generation, "replicas": count, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    site.patch(&format!("{DEPLOYMENT}/status"), json!({"status": status})).await.unwrap();
}
