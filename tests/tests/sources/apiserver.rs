//! Real ValidatingAdmissionPolicies and webhooks on a real API server.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::{Api, Client};
use purser_api_helpers::FiguresExt;
use purser_api_helpers::seconds;
use purser_proto::stats::v1::Precision;
use purser_tests::{
    ControlPlane, Options, Port, Process, Running, control_plane, run, sample, tool,
};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn config_maps() -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}])
}

/// Refuses what is labelled `check: deny`, and likewise for `warn` and `audit`.
pub async fn install_policy(cluster: &ControlPlane, name: &str) {
    let policy = json!({
        "apiVersion": ADMISSION, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name},
        "spec": {"matchConstraints": {"resourceRules": config_maps()}, "validations": [{"expression": "false"}]},
    });
    // The refusing one comes last, so that once it works the others do.
    let [warn, audit, deny] = ["Warn", "Audit", "Deny"].map(|action| {
        let selector = json!({"matchLabels": {"check": action.to_lowercase()}});
        json!({
            "apiVersion": ADMISSION, "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": format!("{name}-{}", action.to_lowercase())},
            "spec": {"policyName": name, "validationActions": [action], "matchResources": {"objectSelector": selector}},
        })
    });
    apply(cluster, &[policy, warn, audit, deny]).await;
}

/// Whether a dry run is admitted.
pub async fn admits(client: &Client, name: &str, check: &str) -> bool {
    let object = json!({"metadata": {"name": name, "labels": {"check": check}}});
    let object: ConfigMap = serde_json::from_value(object).unwrap();
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match Api::namespaced(client.clone(), "default").create(&dry_run, &object).await {
        Ok(_) => true,
        Err(kube::Error::Api(status))
            if status.message.contains("denied") || status.message.contains("webhook") =>
        {
            false
        }
        Err(error) => panic!("{error}"),
    }
}

/// Has exactly this many requests refused, however long the policy takes to work.
pub async fn refuse(client: &Client, times: usize) {
    for _ in 0..times {
        becomes(false, async || admits(client, "any", "deny").await).await;
    }
}

#[tokio::test]
async fn policies_and_webhooks_count_once_from_zero_until_they_retire() {
    let mut cluster = control_plane().await;
    let kubeconfig = with_documented_rights(&cluster, "--scrape-apiserver").await;
    let flags = [&kubeconfig, "--scrape-apiserver", "--retire-after=2s", QUICKLY];
    let mut aggregator = Running::start(AGGREGATOR, &flags).await;
    let gateway = gateway(&aggregator).await;

    install_policy(&cluster, "require-owner").await;
    let series = |name| {
        format!(r#"purser_policy_{name}_total{{policy="require-owner",engine="apiserver"}}"#)
    };
    becomes(Some(0.0), async || gateway.metric(&series("blocked")).await).await;
    refuse(&cluster.client(), 3).await;
    for check in ["warn", "warn", "audit", "none"] {
        assert!(admits(&cluster.client(), "any", check).await);
    }
    let counts = async || {
        let page = gateway.metrics().await;
        ["blocked", "warned", "audited", "evaluations"].map(|name| sample(&page, &series(name)))
    };
    becomes([Some(3.0), Some(2.0), Some(1.0), None], counts).await;
    unknown_is_never_shown_as_zero(&aggregator, &gateway).await;
    webhooks_are_counted(&cluster, &aggregator, &gateway).await;

    aggregator.restart().await;
    more_rounds(&aggregator, "apiserver", 1).await;
    assert_eq!(blocked(&aggregator, "apiserver", "require-owner").await, Ok(3));
    aggregator.process.kill();
    cluster.restart_apiserver().await.unwrap();
    // More than before, so that only the new start time shows the restart.
    refuse(&cluster.client(), 4).await;
    aggregator.restart().await;
    becomes(Ok(7), async || blocked(&aggregator, "apiserver", "require-owner").await).await;

    delete(&cluster, "validatingadmissionpolicy/require-owner").await;
    becomes([None; 4], counts).await;
    more_rounds(&aggregator, "apiserver", 2).await;
    assert_eq!(blocked(&aggregator, "apiserver", "require-owner").await, Err(Code::NotFound));
    assert_eq!(blocked(&aggregator, "validating-webhook", "open.example.com").await, Ok(2));
    a_source_without_rights_says_so_and_shows_no_zeros(&cluster).await;
}

async fn unknown_is_never_shown_as_zero(aggregator: &Running, gateway: &Running) {
    let table = purser_stats(aggregator, &[]).await.success();
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace()).join(" ");
    assert_eq!(row, "require-owner apiserver n/a ≤3 ≤2 ≤1 n/a n/a n/a n/a");

    let json = purser_stats(aggregator, &["get", "require-owner", "-o", "json"]).await.success();
    let total = &serde_json::from_str::<Value>(&json).unwrap()["admission"]["total"];
    assert_eq!(
        [total.get("evaluations"), total.get("blocked")],
        [Some(&json!(null)), Some(&json!(3))]
    );
    assert_eq!(total["precision"]["blocked"], "PRECISION_AT_MOST");
    let precision = r#"evaluations="unavailable",rules_applied="unavailable",blocked="at_most""#;
    assert!(gateway.metrics().await.contains(precision));
}

async fn webhooks_are_counted(cluster: &ControlPlane, aggregator: &Running, gateway: &Running) {
    let (port, client) = (Port::reserve().unwrap(), cluster.client());
    let mut command = tool("python3");
    command.arg(script("webhook.py")).arg(port.address().port().to_string());
    command.args(["apiserver.crt", "apiserver.key"]).current_dir(cluster.folder());
    let server = Process::spawn(&mut command, &cluster.folder().join("webhook.log")).unwrap();
    becomes(true, async || std::net::TcpStream::connect(port.address()).is_ok()).await;
    install_webhooks(cluster, &port).await;

    let calls = |hook: &str| server.log().matches(&format!("called /{hook}\n")).count() as f64;
    let all_work =
        async || admits(&client, "pass", "hooks").await && calls("open").min(calls("mutate")) > 0.0;
    becomes(true, all_work).await;
    for (name, admitted) in [("slow", true), ("deny", false), ("deny", false), ("break", false)] {
        assert_eq!(admits(&client, name, "hooks").await, admitted, "{name}");
    }

    let expected = [
        ("closed", "validating", [3, 1, 0]),
        ("open", "validating", [2, 1, 1]),
        ("mutate", "mutating", [0, 1, 1]),
    ];
    for (hook, kind, [blocked, errors, failed_open]) in expected {
        let labels = format!(r#"{{webhook="{hook}.example.com",engine="{kind}-webhook"}}"#);
        let read = async || {
            let page = gateway.metrics().await;
            [
                "calls_total",
                "duration_seconds_count",
                "blocked_total",
                "errors_total",
                "failed_open_total",
            ]
            .map(|name| sample(&page, &format!("purser_webhook_{name}{labels}")))
        };
        let expected =
            [calls(hook), calls(hook), blocked.into(), errors.into(), failed_open.into()];
        becomes(expected.map(Some), read).await;
    }
    let times = total(aggregator, "mutating-webhook", "mutate.example.com").await.unwrap().mutation;
    assert!(times.unwrap().sum.map(seconds).unwrap() >= 0.3);
    let page = gateway.metrics().await;
    assert!(!page.contains(r#"policy="closed.example.com""#), "a webhook is not added to policies");
    run(tool("promtool"), &["check", "metrics"], &page).await.success();
    run(tool("promtool"), &["check", "metrics"], &aggregator.metrics().await).await.success();
}

async fn install_webhooks(cluster: &ControlPlane, port: &Port) {
    let ca = ByteString(std::fs::read(cluster.ca_cert_file()).unwrap());
    let hook = |name: &str, failure_policy: &str| {
        json!({
            "name": format!("{name}.example.com"), "failurePolicy": failure_policy, "rules": config_maps(),
            "clientConfig": {"url": format!("https://{port}/{name}"), "caBundle": ca},
            "objectSelector": {"matchLabels": {"check": "hooks"}},
            "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        })
    };
    let configuration = |kind: &str, webhooks: &[Value]| json!({"apiVersion": ADMISSION, "kind": kind, "metadata": {"name": "test"}, "webhooks": webhooks});
    let configurations = [
        configuration(
            "ValidatingWebhookConfiguration",
            &[hook("closed", "Fail"), hook("open", "Ignore")],
        ),
        configuration("MutatingWebhookConfiguration", &[hook("mutate", "Ignore")]),
    ];
    apply(cluster, &configurations).await;
}

async fn a_source_without_rights_says_so_and_shows_no_zeros(cluster: &ControlPlane) {
    let kubeconfig = cluster.kubeconfig_as("nobody", &["system:authenticated"]).unwrap();
    let flags = ["--scrape-apiserver", QUICKLY, "--kubeconfig", kubeconfig.to_str().unwrap()];
    let aggregator = Running::start(AGGREGATOR, &flags).await;
    becomes(true, async || aggregator.process.log().contains("403 Forbidden")).await;
    assert_eq!(aggregator.metric(r#"purser_stats_source_up{source="apiserver"}"#).await, Some(0.0));
    assert_eq!(
        purser_stats(&aggregator, &[]).await.success(),
        "No policies found.\n\nThe source apiserver is down, so figures lack it: /metrics answered 403 Forbidden\n"
    );
}

#[tokio::test]
async fn mutating_policies_have_times_and_a_static_policy_is_never_retired() {
    let gates = [
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
    let options = Options { apiserver_args: gates.map(String::from).into(), ..Options::default() };
    let cluster = ControlPlane::start(&options).await.unwrap();
    let kubeconfig = with_documented_rights(&cluster, "--scrape-apiserver").await;
    let aggregator = Running::start(
        AGGREGATOR,
        &[&kubeconfig, "--scrape-apiserver", "--retire-after=1s", QUICKLY],
    )
    .await;
    let (version, engine) = ("admissionregistration.k8s.io/v1beta1", "apiserver-mutating");
    // 1.34 reads no policy from a file. One of such a name that is deleted looks the same to us.
    let policies = [
        ("adds", "'yes'", "Fail"),
        ("lenient", "object.data.absent", "Ignore"),
        ("broken.static.k8s.io", "object.data.absent", "Fail"),
    ];
    for (name, value, on_failure) in policies {
        let expression = format!(
            "Object{{metadata: Object.metadata{{annotations: {{'seen': string({value})}}}}}}"
        );
        let spec = json!({
            "matchConstraints": {"resourceRules": config_maps(), "objectSelector": {"matchLabels": {"check": name}}},
            "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}],
            "failurePolicy": on_failure, "reinvocationPolicy": "Never",
        });
        let object = |kind, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        apply(
            &cluster,
            &[
                object("MutatingAdmissionPolicy", spec),
                object("MutatingAdmissionPolicyBinding", json!({"policyName": name})),
            ],
        )
        .await;
        becomes(Ok(0), async || blocked(&aggregator, engine, name).await).await;
    }
    // Once the last policy works, the others do.
    let (client, [adds, lenient, broken]) = (cluster.client(), policies.map(|it| it.0));
    becomes(false, async || admits(&client, "any", broken).await).await;
    for check in [adds, adds, adds, lenient] {
        assert!(admits(&client, "any", check).await);
    }
    more_rounds(&aggregator, "apiserver", 1).await;
    for (name, expected) in [(adds, [3, 0, 0]), (lenient, [1, 0, 1]), (broken, [1, 1, 0])] {
        let figures = total(&aggregator, engine, name).await.unwrap();
        assert_eq!(
            [figures.evaluations(), figures.blocked(), figures.failed_open()],
            expected,
            "{name}"
        );
        assert_eq!(figures.precisions().time(), Precision::Exact);
        let times = figures.mutation.unwrap();
        assert!(times.count == expected[0] && times.sum.map(seconds) > Some(0.0), "{times:?}");
    }

    for name in [broken, adds] {
        delete(&cluster, &format!("mutatingadmissionpolicy/{name}")).await;
    }
    becomes(Err(Code::NotFound), async || blocked(&aggregator, engine, adds).await).await;
    more_rounds(&aggregator, "apiserver", 2).await;
    assert_eq!(blocked(&aggregator, engine, broken).await, Ok(1));
}
