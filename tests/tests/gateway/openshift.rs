//! Clusters that have a ClusterVersion and ClusterOperators.

use purser_tests::{Running, eventually};
use serde_json::{Value, json};

use crate::support::{Cluster, assert_promtool_accepts, at, condition, expect, unix_seconds};
use crate::updates::GraphServer;

const GROUP: &str = "config.openshift.io";
const VERSION: &str = "/apis/config.openshift.io/v1/clusterversions/version";

#[tokio::test]
async fn the_families_follow_a_cluster_version_that_is_installed_later() {
    let cluster = Cluster::start().await;
    let graph = GraphServer::start(&cluster).await;
    let gateway = cluster.gateway(&graph.flags().each_ref().map(String::as_str)).await;
    eventually("a poll", async || graph.queries().pop().ok_or("none yet")).await;

    let versions = cluster.define(GROUP, "ClusterVersion", "Cluster").await;
    let operators = cluster.define(GROUP, "ClusterOperator", "Cluster").await;
    let created = cluster.create(&versions, object("ClusterVersion", "version", json!({}))).await;
    let created = unix_seconds(&created["metadata"]["creationTimestamp"]);

    install_upgrade_failure_and_rollback(&cluster, &gateway, created).await;
    updates_are_the_operators_own(&cluster, &gateway, &graph).await;
    the_installer_comes_from_either_config_map(&cluster, &gateway).await;
    operators_are_up_by_either_rule(&cluster, &gateway, &operators).await;
    assert!(!gateway.process.log().contains("forbidden"), "{}", gateway.process.log());

    let blind = cluster.gateway_as("nobody", &[]).await;
    let refused = "purser_watch_error{purpose='version',group='config.openshift.io',";
    expect(&blind, refused, &["kind='ClusterVersion',scope='name=version',cause='forbidden'} 1"])
        .await;
    expect(&blind, "cluster_", &[]).await;
}

fn object(kind: &str, name: &str, status: Value) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": {"name": name}, "status": status})
}

fn release(version: &str) -> Value {
    json!({"version": version, "image": format!("r:{version}")})
}

fn entry(version: &str, started: i64, completed: Option<i64>) -> Value {
    let mut entry = release(version);
    entry["state"] = if completed.is_some() { "Completed" } else { "Partial" }.into();
    entry["startedTime"] = at(started).into();
    entry["completionTime"] = completed.map(at).into();
    entry
}

/// Each row is its type, version, from_version and value.
async fn expect_rows(gateway: &Running, rows: &[(&str, &str, &str, i64)]) {
    let line = |(kind, version, from, time): &(&str, &str, &str, i64)| {
        format!(
            "type='{kind}',version='{version}',image='r:{version}',from_version='{from}'}} {time}"
        )
    };
    let lines: Vec<_> = rows.iter().map(line).collect();
    expect(gateway, "cluster_version{", &lines.iter().map(String::as_str).collect::<Vec<_>>())
        .await;
}

async fn install_upgrade_failure_and_rollback(cluster: &Cluster, gateway: &Running, created: i64) {
    let step = async |wanted: &str, running: &str, history: &[&Value], failing: Value| {
        let status =
            json!({"desired": release(running), "history": history, "conditions": [failing]});
        let spec = json!({"desiredUpdate": release(wanted)});
        cluster.patch(VERSION, json!({"spec": spec, "status": status})).await;
    };
    let fine = || condition("Failing", "False", "", 1);
    let initial = ("initial", "1", "", created);
    let current = |version, from| ("current", version, from, 0);
    let whole = |version, from| ("cluster", version, from, created);

    step("1", "1", &[&entry("1", 10, None)], fine()).await;
    expect_rows(gateway, &[current("1", ""), whole("1", ""), initial, ("updating", "1", "", 10)])
        .await;

    let (first, done) = (entry("1", 10, Some(20)), ("completed", "1", "", 20));
    step("1", "1", &[&first], fine()).await;
    expect_rows(gateway, &[current("1", "1"), whole("1", "1"), initial, done]).await;

    // The update is asked for, and its image cannot be verified.
    let later = created + 500;
    step("2", "1", &[&first], condition("Failing", "True", "ImageVerificationFailed", later)).await;
    let (desired, failure) = (("desired", "2", "1", later), ("failure", "2", "1", later));
    expect_rows(gateway, &[current("1", "1"), whole("1", "1"), initial, done, desired, failure])
        .await;

    step("2", "2", &[&entry("2", 30, None), &first], fine()).await;
    let updating = ("updating", "2", "1", 30);
    expect_rows(gateway, &[current("2", "1"), whole("2", "1"), initial, done, updating]).await;

    let (second, done) = (entry("2", 30, Some(40)), ("completed", "2", "1", 40));
    let third = entry("3", 50, None);
    step("3", "3", &[&third, &second, &first], condition("Failing", "True", "Stuck", 60)).await;
    let (updating, failure) = (("updating", "3", "2", 50), ("failure", "3", "2", 60));
    expect_rows(gateway, &[current("3", "2"), whole("3", "1"), initial, done, updating, failure])
        .await;
    let of_version = "cluster_operator_conditions{name='version',";
    expect(gateway, of_version, &["condition='Failing',reason='Stuck'} 1"]).await;

    step("2", "2", &[&entry("2", 70, Some(80)), &third, &second, &first], fine()).await;
    let done = ("completed", "2", "2", 80);
    expect_rows(gateway, &[current("2", "2"), whole("2", "1"), initial, done]).await;
}

async fn updates_are_the_operators_own(cluster: &Cluster, gateway: &Running, graph: &GraphServer) {
    let polls = graph.queries().len();
    expect(gateway, "cluster_version_available_updates", &[]).await;
    let status = json!({"availableUpdates": [release("3"), release("4"), release("5")]});
    cluster.patch(VERSION, json!({"spec": {"channel": "fast"}, "status": status})).await;
    let counted = "{upstream='<default>',channel='fast'} 3";
    expect(gateway, "cluster_version_available_updates", &[counted]).await;
    expect(gateway, "cluster_version_operator_update_retrieval", &[]).await;

    // One that starts here must not poll even once.
    let second = cluster.gateway(&graph.flags().each_ref().map(String::as_str)).await;
    expect(&second, "cluster_version_available_updates", &[counted]).await;
    assert!(graph.queries().len() <= polls + 1, "only a poll that was under way may arrive");
}

async fn the_installer_comes_from_either_config_map(cluster: &Cluster, gateway: &Running) {
    let leave = async |name: &str, data: Value| {
        let config_map = json!({"metadata": {"name": name}, "data": data});
        cluster.create("/api/v1/namespaces/openshift-config/configmaps", config_map).await;
    };
    expect(gateway, "cluster_installer", &["{type='',version='',invoker=''} 1"]).await;
    leave("openshift-install-manifests", json!({"version": "v4"})).await;
    expect(gateway, "cluster_installer", &["{type='other',version='v4',invoker='<missing>'} 1"])
        .await;
    leave("openshift-install", json!({"version": "v5", "invoker": "ci"})).await;
    let preferred = "{type='openshift-install',version='v5',invoker='ci'} 1";
    expect(gateway, "cluster_installer", &[preferred]).await;
}

async fn operators_are_up_by_either_rule(cluster: &Cluster, gateway: &Running, operators: &str) {
    let conditions = |degraded, reason| {
        let unknown = condition("Upgradeable", "Unknown", "", 1);
        json!([
            condition("Available", "True", "Ok", 1),
            condition("Degraded", degraded, reason, 1),
            unknown
        ])
    };
    let versions =
        json!([{"name": "coredns", "version": "9"}, {"name": "operator", "version": "2"}]);
    let status = json!({"versions": versions, "conditions": conditions("False", "Ok")});
    cluster.create(operators, object("ClusterOperator", "dns", status)).await;
    expect(gateway, "cluster_operator_up", &["{name='dns',version='2'} 1"]).await;

    let dns = format!("{operators}/dns");
    for (degraded, reason) in [("True", "A"), ("False", "Ok"), ("True", "A"), ("True", "B")] {
        cluster.patch(&dns, json!({"status": {"conditions": conditions(degraded, reason)}})).await;
    }
    let stated = ["'Available',reason='Ok'} 1", "'Degraded',reason='B'} 1"];
    expect(gateway, "cluster_operator_conditions{name='dns',condition=", &stated).await;
    let counts = ["'Available'} 0", "'Degraded'} 3", "'Upgradeable'} 0"];
    expect(gateway, "cluster_operator_condition_transitions{name='dns',condition=", &counts).await;
    expect(gateway, "cluster_operator_up", &["{name='dns',version='2'} 0"]).await;
    assert_promtool_accepts(gateway).await;

    let config = cluster.write_file("config.yaml", "operators: {up: available}");
    let lenient = cluster.gateway(&["--config", &config]).await;
    expect(&lenient, "cluster_operator_up", &["{name='dns',version='2'} 1"]).await;

    cluster.delete(&dns).await;
    expect(gateway, "cluster_operator_up", &[]).await;
    expect(gateway, "cluster_operator_condition_transitions", &[]).await;
}
