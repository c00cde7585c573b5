//! The aggregator's pods on PostgreSQL with every source on, and quota-sync on its node's network.

use purser_tests::Postgres;
use serde_json::{Value, json};

use crate::harness::{Release, images, on_a_node};

const KYVERNO_PAGE: &str = "kyverno_policy_results_total{policy_name=\"labels\",rule_result=\"fail\",\
    rule_execution_cause=\"admission_request\",policy_validation_mode=\"enforce\"} 7\n";

fn object(kind: &str, name: &str, namespace: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (json!("v1"), json!(kind));
    fields["metadata"] = json!({"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/part-of": "kyverno"}});
    fields
}

#[test]
#[ignore = "needs root: run tests/node"]
fn pods_on_postgresql_read_every_source_and_the_webhook_works_on_the_host_network() {
    on_a_node(async |node| {
        let hosts = ("pg_hba.conf", "host all all all scram-sha-256");
        let database = Postgres::start_with(&[hosts], &["listen_addresses=127.0.0.1,192.0.2.1"]);
        let url = database.url().replace("127.0.0.1", "192.0.2.1");
        node.kubectl("create namespace purser").await.success();
        node.apply(object("Secret", "db", "purser", json!({"stringData": {"uri": url}}))).await;
        node.apply(object(
            "ConfigMap",
            "page",
            "default",
            json!({"data": {"metrics": KYVERNO_PAGE}}),
        ))
        .await;
        let container = json!({
            "name": "kyverno", "image": images::TOOLBOX, "imagePullPolicy": "Never",
            "command": ["busybox", "httpd", "-f", "-p", "8000", "-h", "/page"],
            "ports": [{"name": "metrics", "containerPort": 8000}],
            "volumeMounts": [{"name": "page", "mountPath": "/page"}],
        });
        let spec = json!({"containers": [container], "volumes": [{"name": "page", "configMap": {"name": "page"}}]});
        node.apply(object("Pod", "kyverno", "default", json!({"spec": spec}))).await;

        let sources = json!({
            "apiserver": true, "interval": "1s",
            "kyverno": {"mode": "scrape", "namespace": "default"},
            "gatekeeper": {"enabled": true, "namespace": "default"},
        });
        let purser = Release { node, name: "purser", namespace: "purser" };
        purser.upgrade(json!({
            "statsAggregator": {"replicas": 2, "sources": sources, "postgresql": {"urlSecret": {"name": "db"}}},
            "quotaSync": {"replicas": 1, "hostNetwork": true, "clusterQuotas": {"webhookPort": 10260}},
        }))
        .await;
        for source in ["apiserver", "kyverno-scrape", "gatekeeper-events"] {
            purser
                .await_metric(&format!("purser_policy_source_up{{source=\"{source}\"}}"), 1.0)
                .await;
        }
        purser
            .await_metric(r#"purser_policy_blocked_total{policy="labels",engine="kyverno"}"#, 7.0)
            .await;
        assert_ne!(database.sql("SELECT count(*) FROM purser_policies").unwrap(), "0");

        assert_eq!(purser.parts("pods", "quota-sync").await[0]["status"]["podIP"], "192.0.2.1");
        let spec = json!({"allNamespaces": true, "hard": {"services": 0}});
        node.apply(json!({"apiVersion": "purser.dev/v1alpha1", "kind": "ClusterQuota", "metadata": {"name": "all"}, "spec": spec})).await;
        node.await_field("clusterquota all", "/status/conditions/0/reason", "Enforcing").await;
        let refusal = node.kubectl("create service clusterip web --tcp=80").await.failure();
        assert!(refusal.contains("exceeded quota: all"), "{refusal}");
        purser.assert_nothing_was_forbidden();
    });
}
