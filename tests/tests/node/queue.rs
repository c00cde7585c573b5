//! A queue with a real scheduler and kubelet, and what an uninstall does with the pods that wait.

use std::path::Path;

use purser_service::Cluster;
use purser_tests::eventually;
use purser_tests::quota_cluster::{Peak, is_waiting};
use serde_json::{Value, json};

use crate::harness::images::TOOLBOX;
use crate::harness::{KUBECONFIG, on_a_node};

fn job(name: &str, pods: usize, seconds: &str) -> Value {
    let container = json!({"name": "app", "image": TOOLBOX, "command": ["sleep", seconds]});
    let template = json!({"spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]}});
    let spec = json!({"parallelism": pods, "completions": pods, "template": template});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": "ci-0"}, "spec": spec})
}

#[test]
#[ignore = "needs root: run tests/node"]
fn a_job_of_twenty_passes_through_room_for_three_and_an_uninstall_strands_no_pod() {
    on_a_node(async |node| {
        let purser =
            node.install(json!({"quotaSync": {"clusterQuotas": {"queueing": true}}})).await;
        node.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ci-0", "labels": {"team": "ci"}}})).await;
        node.await_field("serviceaccount default -n ci-0", "/metadata/name", "default").await;
        let budget = json!({"timeZone": "Europe/Berlin", "hours": {"pods": 100}});
        let spec = json!({"namespaceSelector": {"matchLabels": {"team": "ci"}}, "enforcement": "Queue", "hard": {"pods": 3}, "budget": budget});
        node.apply(json!({"apiVersion": "purser.dev/v1alpha1", "kind": "ClusterQuota", "metadata": {"name": "ci"}, "spec": spec})).await;
        node.await_field("clusterquota ci", "/status/conditions/0/status", "True").await;

        let peak = Peak::watch_with(
            &Cluster::from_kubeconfig(Path::new(KUBECONFIG)).await.unwrap().client,
            "ci",
        )
        .await;
        node.apply(job("build", 20, "1")).await;
        for finished in [7, 14, 20] {
            eventually("the Job's pods", async || {
                let status = node.get("job build -n ci-0").await["status"].take();
                if status["succeeded"].as_u64() >= Some(finished) { Ok(()) } else { Err(status) }
            })
            .await;
        }
        assert_eq!(peak.so_far(), 3);
        assert_eq!(
            node.list("events -n ci-0 --field-selector=reason=FailedCreate").await,
            [Value::Null; 0]
        );
        let spent = node.get("clusterquota ci").await["status"]["budget"]["spent"]["pods"].as_f64();
        assert!(spent > Some(0.0) && spent < Some(1.0), "{spent:?}");

        node.apply(job("endless", 5, "600")).await;
        node.await_field("clusterquota ci", "/status/queue/waitingPods", 2).await;
        purser.assert_nothing_was_forbidden();
        let without_queues = purser.try_upgrade(json!({})).await;
        assert!(without_queues.stderr.contains("pre-upgrade hooks failed"), "{without_queues:?}");
        purser.uninstall().await;
        assert!(!node.list("pods -n ci-0").await.iter().any(is_waiting));
        node.await_field("job endless -n ci-0", "/status/ready", 5).await;
        eventually("the webhook configurations to go", async || {
            let left =
                node.list("validatingwebhookconfigurations,mutatingwebhookconfigurations").await;
            if left.is_empty() { Ok(()) } else { Err(left) }
        })
        .await;
    });
}
