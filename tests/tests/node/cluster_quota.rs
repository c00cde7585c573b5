//! A ClusterQuota behind a real Service, through a rolling update and an uninstall.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use kube::Client;
use purser_service::Cluster;
use purser_tests::quota_cluster::path;
use purser_tests::{eventually, send};
use serde_json::{Value, json};

use crate::harness::images::TOOLBOX;
use crate::harness::{KUBECONFIG, Node, on_a_node};

const WEBHOOK_CONFIG: &str = "validatingwebhookconfiguration purser-cluster-quotas";

/// Creates and deletes pods until `done`, and returns how many. Every create must succeed.
async fn keep_creating(node: &Node, done: &Cell<bool>) -> usize {
    // No scheduler has this name, which spares the node.
    let overrides = r#"--overrides={"spec":{"schedulerName":"none"}}"#;
    let mut created = 0;
    while !done.get() {
        let pod = format!("passing-{created} -n team-{}", created % 2);
        node.kubectl(&format!("run {pod} --image={TOOLBOX} {overrides}")).await.success();
        node.kubectl(&format!("delete pod {pod} --wait=false")).await.success();
        created += 1;
    }
    created
}

/// Dry runs reach the webhook and reserve nothing, so they can come fast enough to meet a connection
/// that is just being closed.
async fn keep_trying(client: &Client, done: &Cell<bool>) {
    while !done.get() {
        send(client, "POST", &path("team-0", "pods?dryRun=All"), &pod("tried")).await.unwrap();
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn pod(name: &str) -> Value {
    let spec = json!({"schedulerName": "none", "containers": [{"name": "app", "image": TOOLBOX}]});
    json!({"metadata": {"name": name}, "spec": spec})
}

async fn a_burst_stops_exactly_at_ten(node: &Node, client: &Client) {
    node.await_field("clusterquota team", "/status/used/pods", "0").await;
    let create = async |number: usize| {
        let pods = path(&format!("team-{}", number % 2), "pods");
        send(client, "POST", &pods, &pod(&format!("burst-{number}"))).await.err()
    };
    let refusals: Vec<_> = join_all((0..80).map(create)).await.into_iter().flatten().collect();
    assert_eq!(refusals.len(), 70, "{refusals:?}");
    assert!(refusals.iter().all(|it| it.to_string().contains("exceeded quota")), "{refusals:?}");
    for namespace in ["team-0", "team-1"] {
        node.kubectl(&format!("delete pods --all -n {namespace}")).await.success();
    }
}

#[test]
#[ignore = "needs root: run tests/node"]
fn a_cluster_quota_holds_through_a_rolling_update_and_goes_with_an_uninstall() {
    on_a_node(async |node| {
        let values =
            |round| json!({"quotaSync": {"replicas": 2, "podAnnotations": {"round": round}}});
        let purser = node.install(values("one")).await;
        let client = Cluster::from_kubeconfig(Path::new(KUBECONFIG)).await.unwrap().client;
        for name in ["team-0", "team-1"] {
            let metadata = json!({"name": name, "labels": {"team": "a"}});
            node.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
                .await;
            node.await_field(
                &format!("serviceaccount default -n {name}"),
                "/metadata/name",
                "default",
            )
            .await;
        }
        let set_limit = async |pods: u32| {
            let spec = json!({"namespaceSelector": {"matchLabels": {"team": "a"}}, "hard": {"pods": pods}});
            let metadata = json!({"name": "team"});
            node.apply(json!({"apiVersion": "purser.dev/v1alpha1", "kind": "ClusterQuota", "metadata": metadata, "spec": spec})).await;
            node.await_field("clusterquota team", "/status/hard/pods", pods.to_string()).await;
            node.await_field("clusterquota team", "/status/conditions/0/status", "True").await;
        };
        // Before the rollout: a pod that comes and goes between two leaders holds its quota for 40 s.
        set_limit(10).await;
        a_burst_stops_exactly_at_ten(node, &client).await;

        // With no leader a delete frees nothing, so there is room for the change of leader.
        set_limit(500).await;
        let config = node.get(WEBHOOK_CONFIG).await;

        let (old_pods, done) = (purser.parts("pods", "quota-sync").await, Cell::new(false));
        let roll = async {
            purser.upgrade(values("two")).await;
            eventually("every old pod to be gone", async || {
                let pods = purser.parts("pods", "quota-sync").await;
                let is_old = |pod: &Value| {
                    old_pods.iter().any(|old| old["metadata"]["uid"] == pod["metadata"]["uid"])
                };
                if pods.iter().any(is_old) { Err("one is left") } else { Ok(()) }
            })
            .await;
            done.set(true);
        };
        let tries = join_all((0..3).map(|_| keep_trying(&client, &done)));
        let (created, ..) = tokio::join!(keep_creating(node, &done), tries, roll);
        assert!(created >= 5, "only {created} creates met the rollout");
        assert_eq!(node.get(WEBHOOK_CONFIG).await, config);

        // A Deployment that was refused meanwhile would back off for longer still.
        eventually("those pods' reservations to expire", async || {
            let ledger = node.get("configmap purser-ledger-team -n purser").await["data"].take();
            let is_empty = ledger["ledger.json"].as_str().unwrap().contains(r#""reservations":{}"#);
            if is_empty { Ok(()) } else { Err(ledger) }
        })
        .await;
        set_limit(3).await;
        for namespace in ["team-0", "team-1"] {
            node.kubectl(&format!(
                "create deployment web -n {namespace} --image={TOOLBOX} --replicas=2"
            ))
            .await
            .success();
        }
        eventually("the refusal", async || {
            let events = node.kubectl("get events -A --field-selector=reason=FailedCreate").await;
            if events.stdout.contains("exceeded quota: team") { Ok(()) } else { Err(events) }
        })
        .await;
        node.await_field("clusterquotashare team -n team-0", "/status/used/pods", "3").await;
        assert_eq!(node.list("pods -A -l app=web").await.len(), 3);
        purser.assert_nothing_was_forbidden();

        purser.uninstall().await;
        eventually("the webhook configuration to go", async || {
            let found = node.kubectl(&format!("get {WEBHOOK_CONFIG}")).await;
            if found.stderr.contains("NotFound") { Ok(()) } else { Err(found) }
        })
        .await;
    });
}
