//! Plain Kubernetes, with no ClusterVersion.

use purser_tests::{Running, scenarios};
use serde_json::{Value, json};

use crate::conditions::{
    a_kind_may_be_missing_then_forbidden_then_served_then_removed,
    conditions_are_read_as_real_objects_have_them, nodes_are_watched_by_default,
};
use crate::support::{Cluster, at, condition, deployment, expect, lines, unix_seconds};
use crate::updates::{
    an_update_graph_gives_a_count_only_while_it_answers, https_needs_a_trusted_certificate,
};

const HISTORY: &str = "/api/v1/namespaces/purser/configmaps/purser-version-history";

scenarios! {
    SideBySide on Cluster:
    deployments_and_aggregated_apis_are_operators,
    an_update_graph_gives_a_count_only_while_it_answers,
    https_needs_a_trusted_certificate,
    nodes_are_watched_by_default,
    conditions_are_read_as_real_objects_have_them,
    a_kind_may_be_missing_then_forbidden_then_served_then_removed,
}

async fn stored_history(cluster: &Cluster) -> Value {
    let config_map = cluster.get(HISTORY).await.unwrap();
    serde_json::from_str(config_map["data"]["history.json"].as_str().unwrap()).unwrap()
}

/// On a cluster of its own, since any other gateway would write the history too.
#[tokio::test]
async fn the_history_is_kept_in_the_cluster() {
    let cluster = &Cluster::start().await;
    let info = cluster.get("/version").await.unwrap();
    let (running, built) = (info["gitVersion"].as_str().unwrap(), unix_seconds(&info["buildDate"]));
    let system = cluster.get("/api/v1/namespaces/kube-system").await.unwrap();
    let created = unix_seconds(&system["metadata"]["creationTimestamp"]);
    let row = |kind, version, from, time| {
        format!("'{kind}',version='{version}',image='',from_version='{from}'}} {time}")
    };

    let mut gateway = cluster.gateway(&["--version-settle-time=1h"]).await;
    let first_seen = unix_seconds(&stored_history(cluster).await[0]["completionTime"]);
    let rows = [
        row("current", running, running, built),
        row("cluster", running, running, created),
        row("initial", running, "", created),
        row("completed", running, "", first_seen),
    ];
    assert_eq!(lines(&gateway.metrics().await, "cluster_version{type="), rows);
    for unknown in ["cluster_installer", "cluster_version_", "purser_watch_error"] {
        expect(&gateway, unknown, &[]).await;
    }

    // As if the API server had been upgraded while the gateway was away.
    let old = json!([{"version": "v1.0.0", "state": "Completed", "completionTime": at(5)}]);
    cluster.patch(HISTORY, json!({"data": {"history.json": old.to_string()}})).await;
    gateway.restart().await;
    let started = unix_seconds(&stored_history(cluster).await[0]["startedTime"]);
    let mut rows = vec![
        row("current", running, "v1.0.0", built),
        row("cluster", running, "v1.0.0", created),
        row("initial", "v1.0.0", "", created),
        row("completed", "v1.0.0", "", 5),
        row("updating", running, "v1.0.0", started),
    ];
    assert_eq!(lines(&gateway.metrics().await, "cluster_version{type="), rows);

    let second = cluster.gateway(&["--version-settle-time=0s"]).await;
    let ended = unix_seconds(&stored_history(cluster).await[0]["completionTime"]);
    rows[0] = row("current", running, running, built);
    rows.splice(3.., [row("completed", running, "v1.0.0", ended)]);
    let rows: Vec<_> = rows.iter().map(String::as_str).collect();
    for replica in [&gateway, &second] {
        expect(replica, "cluster_version{type=", &rows).await;
    }

    cluster.patch(HISTORY, json!({"data": {"history.json": "[oops"}})).await;
    expect(&gateway, "cluster_version{type=", &[&row("current", running, "", built)]).await;
    expect(&gateway, "purser_poll_up{poll='version-history'}", &[" 0"]).await;
    assert_eq!(cluster.get(HISTORY).await.unwrap()["data"]["history.json"], "[oops");
    cluster.delete(HISTORY).await;
    expect(&gateway, "purser_poll_up{poll='version-history'}", &[" 1"]).await;
}

async fn deployments_and_aggregated_apis_are_operators(cluster: &Cluster) {
    let gateway = cluster.gateway(&[]).await;
    let path = |namespace| format!("/apis/apps/v1/namespaces/{namespace}/deployments");
    let set_progress = async |namespace, status, reason| {
        let conditions =
            [condition("Available", "True", "Ok", 1), condition("Progressing", status, reason, 1)];
        let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "conditions": conditions});
        cluster.patch(&format!("{}/dns/status", path(namespace)), json!({"status": status})).await;
    };
    for namespace in ["kube-system", "purser", "default"] {
        cluster.create(&path(namespace), deployment("dns", 1, "dns:1.2")).await;
        set_progress(namespace, "True", "NewReplicaSetAvailable").await;
    }
    set_progress("purser", "False", "ProgressDeadlineExceeded").await;
    let spec = json!({
        "group": "absent.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "service": {"namespace": "default", "name": "absent"},
    });
    let aggregated = json!({"metadata": {"name": "v1.absent.test"}, "spec": spec});
    cluster.create("/apis/apiregistration.k8s.io/v1/apiservices", aggregated).await;

    let up = [
        "'kube-system/dns',version='1.2'} 1",
        "'purser/dns',version='1.2'} 0",
        "'v1.absent.test',version='v1'} 0",
    ];
    expect(&gateway, "cluster_operator_up{name=", &up).await;
    let conditions = |name| format!("cluster_operator_conditions{{name='{name}',condition=");
    let at_rest = [
        "'Available',reason='Ok'} 1",
        "'Degraded',reason='AsExpected'} 0",
        "'Progressing',reason='AsExpected'} 0",
    ];
    expect(&gateway, &conditions("kube-system/dns"), &at_rest).await;
    let unavailable = ["'Available',reason='ServiceNotFound'} 0"];
    expect(&gateway, &conditions("v1.absent.test"), &unavailable).await;
    cluster.delete("/apis/apiregistration.k8s.io/v1/apiservices/v1.absent.test").await;

    let overlapping = "operators:\n  deployments: [{namespace: default}, {matchLabels: {}}]\n";
    let chosen = cluster.gateway(&["--config", &cluster.write_file("all.yaml", overlapping)]).await;
    let default = "'default/dns',version='1.2'} 1";
    expect(&chosen, "cluster_operator_up{name=", &[default, up[0], up[1]]).await;
    daemon_sets_and_stateful_sets_are_judged_by_their_counts(cluster, &gateway).await;
}

async fn daemon_sets_and_stateful_sets_are_judged_by_their_counts(
    cluster: &Cluster,
    gateway: &Running,
) {
    let counts = |wanted: u32, up: u32| {
        json!({
            "observedGeneration": 1, "desiredNumberScheduled": wanted, "numberAvailable": up,
            "replicas": wanted, "readyReplicas": up, "availableReplicas": up,
        })
    };
    for (plural, name, wanted, up) in [
        ("daemonsets", "cni", 3, 0),
        ("daemonsets", "dns", 100, 99),
        ("daemonsets", "gpu", 0, 0),
        ("statefulsets", "store", 2, 0),
    ] {
        let (path, mut workload) = (
            format!("/apis/apps/v1/namespaces/kube-system/{plural}"),
            deployment(name, wanted, "a:1"),
        );
        workload["spec"].as_object_mut().unwrap().remove("strategy");
        cluster.create(&path, workload).await;
        cluster
            .patch(&format!("{path}/{name}/status"), json!({"status": counts(wanted, up)}))
            .await;
    }
    let up = [
        "cni',version='1'} 0",
        "dns',version='1.2'} 1",
        "dns (DaemonSet)',version='1'} 1",
        "gpu',version='1'} 1",
        "store',version='1'} 0",
    ];
    expect(gateway, "cluster_operator_up{name='kube-system/", &up).await;
}
