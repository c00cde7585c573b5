//! Kyverno's instruments from the real OpenTelemetry SDK, pushed and scraped.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{Patch, PatchParams};
use purser_api_helpers::{FiguresExt, seconds};
use purser_proto::stats::v1::Precision;
use purser_tests::{ControlPlane, Pki, Port, Running, control_plane, crd, http_get, sample};
use serde_json::{Value, json};
use tonic::Code;

use crate::engine::{Kyverno, cel, classic};
use crate::support::*;

const GZIP: (&str, &str) = ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
const DELTA: (&str, &str) = ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta");

#[tokio::test]
async fn pushes_from_replicas_that_look_alike_count_once_through_restarts() {
    let mut aggregator = Running::start(AGGREGATOR, &[]).await;
    let push = format!("--push={}", aggregator.grpc);
    let mut replicas = [&[][..], &[GZIP], &[GZIP, DELTA]].map(|how| Kyverno::start(&[&push], how));
    let work = [
        classic("labels", 2, json!({})),
        classic("labels", 5, json!({"rule_result": "pass"})),
        classic("labels", 1, json!({"dry_run": "true"})),
        classic("labels", 4, json!({"rule_execution_cause": "background_scan"})),
        cel("validating_policy", "labels", 3, json!({})),
        cel(
            "mutating_policy",
            "defaults",
            1,
            json!({"result": "pass", "policy_namespace": "team-a"}),
        ),
        cel(
            "generating_policy",
            "quota",
            1,
            json!({"result": "pass", "execution_cause": "background_scan"}),
        ),
    ];
    for replica in &mut replicas {
        replica.evaluate(&work).await;
    }
    aggregator.restart().await;
    replicas[0] = Kyverno::start(&[&push], &[]);
    for replica in &mut replicas {
        replica.evaluate(&work).await;
        replica.evaluate(&[]).await;
    }

    let classic = stats(&aggregator, "kyverno", "labels").await.unwrap();
    assert_eq!(classic.background_scan.unwrap().total.unwrap().evaluations(), 6 * 4);
    let admission = classic.admission.unwrap();
    assert_eq!(admission.most_blocked_namespaces[0].blocked_at_least, 6 * 2);
    assert_eq!((&*admission.rules[0].rule, admission.rules[0].blocked), ("check", 6 * 2));
    assert_eq!(admission.last_five_minutes.unwrap().blocked(), 6 * 2);
    let figures = admission.total.unwrap();
    assert_eq!((figures.evaluations(), figures.rules_applied(), figures.blocked()), (48, 48, 12));
    assert_eq!(figures.precisions().blocked(), Precision::AtMost);
    let times = figures.validation.unwrap();
    assert_eq!((times.count, times.sum.map(seconds), times.max), (48, Some(0.096), None));
    assert_eq!(times.p99.map(seconds), Some(0.005), "the bucket's end, and no guess within it");

    let figures = total(&aggregator, "kyverno-vpol", "labels").await.unwrap();
    assert_eq!((figures.blocked(), figures.precisions().blocked()), (18, Precision::Exact));
    let mutating = total(&aggregator, "kyverno-mpol", "team-a/defaults").await.unwrap();
    assert_eq!((mutating.mutation.unwrap().count, mutating.validation), (6, None));
    assert_eq!(stats(&aggregator, "kyverno-gpol", "quota").await.unwrap().admission, None);

    let listed = purser_stats(&aggregator, &["--name-contains=labels"]).await.success();
    let rows: Vec<_> =
        listed.lines().map(|row| Vec::from_iter(row.split_whitespace()).join(" ")).collect();
    assert_eq!(rows[1], "labels kyverno-vpol 18 18 - 0 40.0ms - ≤50.0ms -");
    assert_eq!(rows[2], "labels kyverno ≤48 ≤12 - ≤18 ≥2.00ms - ≤5.00ms -");
    assert!(rows[4].starts_with("≥ at least, ≤ at most"), "{listed}");
}

#[tokio::test]
async fn a_large_push_is_taken_but_for_its_malformed_points_and_its_overflow_is_shown() {
    let aggregator = Running::start(AGGREGATOR, &[]).await;
    let mut kyverno = Kyverno::start(&["--push", &aggregator.grpc.to_string()], &[]);
    // The SDK keeps 2,000 attribute sets, as Kyverno's does. Padded, they are over 5 MiB.
    let in_namespace =
        |n| json!({"resource_namespace": format!("ns-{n}"), "padding": "x".repeat(2600)});
    let mut work = vec![classic("", 1, json!({}))];
    work.extend((0..2500).map(|n| classic("p", 1, in_namespace(n))));
    kyverno.evaluate(&work).await;

    let rejected = r#"purser_stats_points_total{outcome="rejected",source="kyverno-otlp"}"#;
    assert_eq!(aggregator.metric(rejected).await, Some(2.0));
    assert_eq!(blocked(&aggregator, "kyverno", "p").await, Ok(2500), "the histogram has them all");
    let overflow = total(&aggregator, "kyverno", "(overflow)").await.unwrap().evaluations();
    assert!((501..=502).contains(&overflow), "{overflow}");
}

#[tokio::test]
async fn a_kyverno_that_has_never_pushed_is_down_everywhere_and_has_no_zeros() {
    let cluster = control_plane().await;
    install_policies(&cluster).await;
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
    let flags = [&kubeconfig, "--watch-kyverno-policies", QUICKLY];
    let aggregator = Running::start(AGGREGATOR, &flags).await;
    let (gateway, up) =
        (gateway(&aggregator).await, r#"purser_policy_source_up{source="kyverno-otlp"}"#);
    becomes(Some(0.0), async || gateway.metric(up).await).await;
    assert_eq!(blocked(&aggregator, "kyverno-vpol", "cel").await, Err(Code::NotFound));
    let page = http_get(&gateway.http_url("/")).await.unwrap();
    for shown in [page, purser_stats(&aggregator, &[]).await.success()] {
        assert!(shown.contains("The source kyverno-otlp is down"), "{shown}");
        assert!(!shown.contains("Nothing was refused"), "{shown}");
    }

    let mut kyverno = Kyverno::start(&["--push", &aggregator.grpc.to_string()], &[]);
    kyverno.evaluate(&[classic("labels", 1, json!({}))]).await;
    becomes(Some(1.0), async || gateway.metric(up).await).await;
    becomes(Ok(0), async || blocked(&aggregator, "kyverno-vpol", "cel").await).await;
}

#[tokio::test]
async fn pods_are_scraped_and_policies_start_at_zero_and_retire() {
    let cluster = control_plane().await;
    let kubeconfig = with_documented_rights(&cluster, "--scrape-kyverno").await;
    let flags = [
        &kubeconfig,
        "--scrape-kyverno",
        "--kyverno-namespace=default",
        "--retire-after=2s",
        QUICKLY,
    ];
    let mut aggregator = Running::start(AGGREGATOR, &flags).await;
    let up = r#"purser_stats_source_up{source="kyverno-scrape"}"#;
    becomes(Some(0.0), async || aggregator.metric(up).await).await;

    install_policies(&cluster).await;
    let ports = [Port::reserve().unwrap(), Port::reserve().unwrap()];
    let serve = ports.each_ref().map(|port| format!("--serve={}", port.address().port()));
    let pki = Pki::new();
    let [certificate, key] = ["server.crt", "server.key"].map(|it| pki.clean_copy(it));
    let mut first = Kyverno::start(&[&serve[0]], &[]);
    let mut second = Kyverno::start(&[&serve[1], "--tls", &certificate, &key], &[]);
    for (name, port) in ["first", "second", "twin-of-second"].into_iter().zip([0, 1, 1]) {
        let args = [&[][..], &["--metricsTLSSecretName=pair"]][port];
        run_pod(&cluster, name, &ports[port], args).await;
    }
    let gateway = gateway(&aggregator).await;
    for series in [
        r#""labels",engine="kyverno""#,
        r#""default/own",engine="kyverno""#,
        r#""cel",engine="kyverno-vpol""#,
    ] {
        let series = format!("purser_policy_blocked_total{{policy={series}}}");
        becomes(Some(0.0), async || gateway.metric(&series).await).await;
    }

    let work = [
        classic("labels", 3, json!({})),
        classic("labels", 1, json!({"rule_result": "error"})),
        classic("own", 1, json!({"rule_result": "error", "policy_namespace": "default"})),
    ];
    first.evaluate(&work).await;
    second.evaluate(&work).await;
    more_rounds(&aggregator, "kyverno-scrape", 1).await;
    assert_eq!(blocked(&aggregator, "kyverno", "labels").await, Ok(6), "it ignores errors");
    assert_eq!(blocked(&aggregator, "kyverno", "default/own").await, Ok(2));

    // The new process also pushes, as if a collector scraped it for us.
    aggregator.restart().await;
    more_rounds(&aggregator, "kyverno-scrape", 1).await;
    first.kill().await;
    becomes(Some(0.0), async || aggregator.metric(up).await).await;
    let mut first = Kyverno::start(&[&serve[0], "--push", &aggregator.grpc.to_string()], &[]);
    first.evaluate(&[classic("labels", 7, json!({}))]).await;
    more_rounds(&aggregator, "kyverno-scrape", 1).await;
    assert_eq!(blocked(&aggregator, "kyverno", "labels").await, Ok(13));
    let shadowed = r#"purser_stats_points_total{outcome="shadowed",source="kyverno-otlp"}"#;
    assert_eq!(sample(&aggregator.metrics().await, shadowed), Some(2.0));

    delete(&cluster, "clusterpolicy/labels").await;
    becomes(Err(Code::NotFound), async || blocked(&aggregator, "kyverno", "labels").await).await;
    more_rounds(&aggregator, "kyverno-scrape", 2).await;
    assert_eq!(blocked(&aggregator, "kyverno", "labels").await, Err(Code::NotFound));
    assert_eq!(blocked(&aggregator, "kyverno", "default/own").await, Ok(2));
}

async fn install_policies(cluster: &ControlPlane) {
    let crds = [
        crd("kyverno.io", "v1", "ClusterPolicy", "clusterpolicies", "Cluster"),
        crd("kyverno.io", "v1", "Policy", "policies", "Namespaced"),
        crd("policies.kyverno.io", "v1beta1", "ValidatingPolicy", "validatingpolicies", "Cluster"),
    ];
    apply(cluster, &crds).await;
    let policy = |version: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let policies = [
        policy("kyverno.io/v1", "ClusterPolicy", "labels", json!({"failurePolicy": "Ignore"})),
        policy("kyverno.io/v1", "Policy", "own", json!({})),
        policy("policies.kyverno.io/v1beta1", "ValidatingPolicy", "cel", json!({})),
    ];
    apply(cluster, &policies).await;
}

async fn run_pod(cluster: &ControlPlane, name: &str, port: &Port, args: &[&str]) {
    let ports = json!([{"name": "metrics-port", "containerPort": port.address().port()}]);
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/part-of": "kyverno"}},
        "spec": {"containers": [{"name": "kyverno", "image": "kyverno", "args": args, "ports": ports}]},
    });
    apply(cluster, &[pod]).await;
    let status = Patch::Merge(json!({"status": {"phase": "Running", "podIP": "127.0.0.1"}}));
    let pods = Api::<Pod>::namespaced(cluster.client(), "default");
    pods.patch_status(name, &PatchParams::default(), &status).await.unwrap();
}
