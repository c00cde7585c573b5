//! Rolling upgrades, as a reporting pod, Prometheus and the services themselves see them.

use std::fs;
use std::path::Path;

use purser_tests::chart::{SERVICES, merged};
use purser_tests::{Process, eventually, http_get, tool};
use serde_json::{Value, json};

use crate::harness::images::TOOLBOX;
use crate::harness::{FOLDER, Release, on_a_node, signing};

/// Starts a pod in the namespace default that reports with its ServiceAccount's token.
async fn start_reporter(purser: &Release<'_>) {
    let ca = purser.node.get("configmap purser-ca -n purser").await["data"].take();
    let metadata = json!({"name": "reporter"});
    purser
        .node
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": ca}))
        .await;
    let token = json!({"serviceAccountToken": {"path": "token", "audience": "purser"}});
    let spec = json!({
        "containers": [{
            "name": "reporter",
            "image": TOOLBOX,
            "command": ["sh", "-c", include_str!("files/reporter.sh").replace('$', "$$")],
            "env": [{"name": "AGGREGATOR", "value": "purser-stats-aggregator.purser.svc:7070"}],
            "volumeMounts": (["ca", "token", "data"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}))),
        }],
        "volumes": [
            {"name": "ca", "configMap": {"name": "reporter"}},
            {"name": "token", "projected": {"sources": [token]}},
            {"name": "data", "emptyDir": {}},
        ],
    });
    purser
        .node
        .apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await;
}

async fn start_prometheus(purser: &Release<'_>) -> Process {
    let targets = [purser.address("metrics-gateway", "http").await];
    let job = json!({"job_name": "purser", "scrape_interval": "1s", "static_configs": [{"targets": targets}]});
    fs::write(format!("{FOLDER}/prometheus.yml"), json!({"scrape_configs": [job]}).to_string())
        .unwrap();
    let mut command = tool("prometheus");
    command.current_dir(FOLDER).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=prometheus",
        "--web.listen-address=127.0.0.1:9090",
    ]);
    Process::spawn(&mut command, Path::new("/var/log/prometheus.log")).unwrap()
}

/// Waits until `expression` has a value in Prometheus that is `wanted`, and returns it.
async fn await_query(expression: &str, wanted: impl Fn(u64) -> bool) -> u64 {
    let escaped: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
    eventually(expression, async || {
        let body = http_get(&format!("http://127.0.0.1:9090/api/v1/query?query={escaped}")).await?;
        let answer: Value = serde_json::from_str(&body).unwrap();
        let value = answer["data"]["result"][0]["value"][1].as_str().and_then(|it| it.parse().ok());
        value.filter(|value| wanted(*value)).ok_or(body)
    })
    .await
}

async fn pod_names(purser: &Release<'_>) -> Vec<String> {
    let pods =
        purser.kubectl("get pods -o name -l app.kubernetes.io/component!=tls").await.success();
    pods.lines().map(String::from).collect()
}

#[test]
#[ignore = "needs root: run tests/node"]
fn a_pods_stats_reach_prometheus_once_each_through_an_upgrade_of_all_four() {
    const COUNT: &str = r#"purser_policy_evaluations_total{policy="from-a-pod"}"#;
    on_a_node(async |node| {
        let access = json!({"access": {"report": [{"namespace": "default", "name": "default"}]}});
        let values = merged(signing(), access);
        let purser = node.install(values.clone()).await;
        let _prometheus = start_prometheus(&purser).await;
        start_reporter(&purser).await;
        await_query(COUNT, |count| count >= 3).await;
        let (old_pods, ca) =
            (pod_names(&purser).await, node.get("secret purser-ca -n purser").await);

        purser.upgrade(merged(values, json!({"podAnnotations": {"round": "two"}}))).await;
        eventually("every old pod to be gone", async || {
            let pods = pod_names(&purser).await;
            if pods.iter().any(|pod| old_pods.contains(pod)) { Err(pods) } else { Ok(()) }
        })
        .await;
        let after_upgrade = await_query(COUNT, |_| true).await;
        await_query(COUNT, |count| count >= after_upgrade + 3).await;

        node.await_serving_kubelet().await;
        node.kubectl("exec reporter -- touch /data/stop").await.success();
        let sent: u64 = eventually("the reporter to stop", async || {
            node.kubectl("exec reporter -- cat /data/total").await.stdout.trim().parse()
        })
        .await;
        // Nothing is in flight now, so a count that is too high cannot pass on its way up.
        purser.await_metric(COUNT, sent as f64).await;
        await_query(COUNT, |count| count == sent).await;
        assert_eq!(await_query(&format!("resets({COUNT}[1h])"), |_| true).await, 0);
        let log = node.kubectl("logs reporter").await.success();
        assert!(log.contains("waiting to send"), "the reporter never met the restart");

        assert_eq!(node.get("secret purser-ca -n purser").await["data"], ca["data"]);
        purser.assert_nothing_was_forbidden();
    });
}

#[test]
#[ignore = "needs root: run tests/node"]
fn rolling_update_and_going_down_are_reported_truly() {
    on_a_node(async |node| {
        let quick = json!({"extraArgs": ["--heartbeat-interval=1s"]});
        let values = json!({"statsAggregator": quick, "quotaSync": quick, "csrSigner": quick, "metricsGateway": quick});
        let purser = node.install(values).await;
        // Those of `services` are in the state `fact`, and the others are not.
        let await_only = async |fact: &str, services: &[&str]| {
            for service in SERVICES {
                let series = format!("purser_component_{fact}{{component=\"{service}\"}}");
                purser.await_metric(&series, services.contains(&service).into()).await;
            }
        };
        for fact in ["rolling_update", "going_down", "debug_mode"] {
            await_only(fact, &[]).await;
        }

        // An image that is not there holds the rollout open.
        purser.kubectl("set image deployment/purser-quota-sync *=localhost/absent").await.success();
        await_only("rolling_update", &["quota-sync"]).await;
        await_only("going_down", &[]).await;
        purser.kubectl("rollout undo deployment/purser-quota-sync").await.success();
        await_only("rolling_update", &[]).await;

        // A finalizer holds the deletion open, and the pod runs on.
        let hold = r#"{"metadata":{"finalizers":["example.com/hold"]}}"#;
        purser.kubectl(&format!("patch deployment purser-csr-signer -p {hold}")).await.success();
        purser.kubectl("delete deployment purser-csr-signer --wait=false").await.success();
        await_only("going_down", &["csr-signer"]).await;
        purser.assert_nothing_was_forbidden();
    });
}
