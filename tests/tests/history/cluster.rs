//! A real API server that writes an audit log and calls the webhook backend, with the stock controllers.

use std::fs;

use purser_tests::quota_cluster::{QuotaCluster, Workload, pod};
use purser_tests::{Options, Port, checkout, controller_manager, with_documented_rights};
use serde_json::json;
use tempfile::TempDir;

use crate::*;

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Makes a policy about the pods of one namespace.
async fn add_policy(
    cluster: &QuotaCluster,
    name: &str,
    namespace: &str,
    action: &str,
    expression: &str,
) {
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]);
    let spec = json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": expression, "message": "no"}]});
    let policy = json!({"metadata": {"name": name}, "spec": spec});
    cluster
        .send("POST", &format!("{ADMISSION}/validatingadmissionpolicies"), policy)
        .await
        .unwrap();
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let spec = json!({"policyName": name, "validationActions": [action], "matchResources": {"namespaceSelector": selector}});
    let binding = json!({"metadata": {"name": name}, "spec": spec});
    cluster
        .send("POST", &format!("{ADMISSION}/validatingadmissionpolicybindings"), binding)
        .await
        .unwrap();
}

async fn counted(aggregator: &Running, policy: &str, count: &str) -> Result<u64, String> {
    let answer = purser(aggregator, &format!("stats get {policy} -o json")).await;
    let figures = answer.stdout.parse::<Value>().map_err(|_| answer.stderr)?;
    figures["admission"]["total"][count].as_u64().ok_or_else(|| figures.to_string())
}

struct Audited {
    cluster: QuotaCluster,
    log: String,
    /// Where the webhook backend posts.
    port: Port,
    _folder: TempDir,
}

async fn audited_cluster() -> Audited {
    let (folder, port) = (TempDir::new().unwrap(), Port::reserve().unwrap());
    let (log, backend) =
        (folder.path().join("audit.log").display().to_string(), folder.path().join("backend"));
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "a",
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{port}/audit")}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    });
    fs::write(&backend, kubeconfig.to_string()).unwrap();
    let apiserver_args = vec![
        format!("--audit-policy-file={}", checkout("docs/examples/audit-policy.yaml").display()),
        format!("--audit-log-path={log}"),
        "--audit-log-maxsize=1".into(),
        format!("--audit-webhook-config-file={}", backend.display()),
        "--audit-webhook-batch-max-wait=200ms".into(),
        "--audit-webhook-initial-backoff=1s".into(),
    ];
    let cluster = QuotaCluster::start_with(
        &Options { apiserver_args, ..Options::default() },
        binary("purser"),
    )
    .await;
    Audited { cluster, log, port, _folder: folder }
}

#[tokio::test]
async fn each_source_alone_and_all_together_count_a_refusal_once() {
    let Audited { cluster, log, port, _folder } = audited_cluster().await;
    let (log, events) = (
        format!("--audit-log={log}"),
        with_documented_rights(&cluster.plane, "--watch-events").await,
    );
    let of_backend = Running::start_on(AGGREGATOR, &[], port).await;
    let of_events = Running::start(AGGREGATOR, &[&events, "--watch-events"]).await;
    let mut of_all = Running::start(AGGREGATOR, &[&events, "--watch-events", &log]).await;
    let _quota_sync = cluster.replica(&["--stats-aggregator", &of_all.grpc_url()]).await;

    let spec = |it: Value| json!({"metadata": {"name": "own"}, "spec": it});
    for namespace in ["shop", "full", "ranged"] {
        cluster.namespace(namespace, json!({})).await;
    }
    cluster.namespace("locked", json!({"pod-security.kubernetes.io/enforce": "restricted"})).await;
    cluster.team("team", 1, json!({"hard": {"pods": 0}})).await;
    cluster.create("full", "resourcequotas", spec(json!({"hard": {"pods": 0}}))).await.unwrap();
    cluster
        .create(
            "ranged",
            "limitranges",
            spec(json!({"limits": [{"type": "Pod", "max": {"cpu": "1m"}}]})),
        )
        .await
        .unwrap();
    add_policy(&cluster, "no-pods", "shop", "Deny", "false").await;
    eventually("the policy", async || {
        cluster
            .send("POST", "/api/v1/namespaces/shop/pods?dryRun=All", pod("probe", "1"))
            .await
            .err()
            .ok_or("admitted")
    })
    .await;
    let mut controllers =
        controller_manager(&cluster.plane, "deployment,replicaset,job,resourcequota", &[]);
    cluster
        .expect_value("/api/v1/namespaces/full/resourcequotas/own", "/status/used/pods", json!("0"))
        .await;
    for namespace in ["shop", "full", "ranged", "locked", "team-0"] {
        cluster.start_workload(Workload::Deployment, namespace, "web", 1, "1").await;
    }
    let expected = [
        "full full/own",
        "locked restricted",
        "ranged ranged",
        "shop no-pods",
        "team-0 clusterquota/team",
    ];
    expect_violations(&of_events, "--workload Deployment/web", "namespace policy", &expected).await;
    expect_violations(&of_all, "--workload Deployment/web", "namespace policy", &expected).await;
    controllers.kill();

    // Enough for the API server to rotate its log.
    let name = "x".repeat(200);
    for _ in 0..600 {
        cluster.create_pod("shop", &name).await.unwrap_err();
    }
    of_all.restart().await;
    for aggregator in [&of_backend, &of_all] {
        expect_violations(
            aggregator,
            &format!("--workload {name}"),
            "count precision",
            &["600 PRECISION_EXACT"],
        )
        .await;
    }
    assert!(fs::read_dir(&_folder).unwrap().count() > 2, "the log was not rotated");
    let sum = async |aggregator, namespace| {
        violations(aggregator, &format!("-n {namespace}"), "count")
            .await
            .iter()
            .map(|it| it.parse::<u64>().unwrap())
            .sum::<u64>()
    };
    for namespace in ["shop", "full", "ranged", "locked", "team-0"] {
        let (audited, all, events) = (
            sum(&of_backend, namespace).await,
            sum(&of_all, namespace).await,
            sum(&of_events, namespace).await,
        );
        assert!(audited == all && events <= all, "{namespace}: {audited} {all} {events}");
    }
    assert_eq!(counted(&of_all, "full/own", "blocked").await, Ok(sum(&of_all, "full").await));
}

#[tokio::test]
async fn impact_names_who_would_be_refused_and_is_not_fooled_by_a_hidden_policy() {
    let Audited { cluster, port, _folder, .. } = audited_cluster().await;
    let kubeconfig = with_documented_rights(&cluster.plane, "--scrape-apiserver").await;
    let aggregator = Running::start_on(
        AGGREGATOR,
        &[&kubeconfig, "--scrape-apiserver", "--scrape-interval=300ms"],
        port,
    )
    .await;
    cluster.namespace("shop", json!({"pod-security.kubernetes.io/audit": "restricted"})).await;
    for (name, expression) in [("one", "false"), ("other", "false"), ("harmless", "true")] {
        add_policy(&cluster, name, "shop", "Audit", expression).await;
    }
    eventually("both to be counted", async || {
        cluster
            .send("POST", "/api/v1/namespaces/shop/pods?dryRun=All", pod("web", "1"))
            .await
            .unwrap();
        let counts = [
            counted(&aggregator, "one", "audited").await?,
            counted(&aggregator, "other", "audited").await?,
        ];
        counts.iter().all(|it| *it > 1).then_some(()).ok_or(format!("{counts:?}"))
    })
    .await;
    let impact = async |policy: &str, code: i32, words: &str| {
        eventually(words, async || {
            let output = purser(&aggregator, &format!("impact {policy}")).await;
            if output.code == Some(code) && output.stdout.contains(words) {
                Ok(())
            } else {
                Err(output)
            }
        })
        .await;
    };
    // The API server evaluates its policies in no fixed order, so either may be the hidden one.
    eventually("one to be named and one hidden", async || {
        let outputs =
            [purser(&aggregator, "impact one").await, purser(&aggregator, "impact other").await];
        let is_said = |words: &str| outputs.iter().any(|it| it.stdout.contains(words));
        let is_unsafe = outputs.iter().all(|it| it.code == Some(1));
        (is_unsafe && is_said("Pod/web") && is_said("another policy may hide this one"))
            .then_some(())
            .ok_or(outputs)
    })
    .await;
    impact("restricted", 1, "Pod/web").await;
    assert!(counted(&aggregator, "restricted", "audited").await.unwrap() > 1);
    impact("harmless", 2, "the source audit was not read from").await;
    impact("harmless --since 2s", 0, "Deny is safe").await;
    cluster.delete(&format!("{ADMISSION}/validatingadmissionpolicybindings/harmless")).await;
    impact("harmless --since 2s", 2, "no binding audits").await;
}
