//! The API, the gateway's metrics, the aggregator's stats and `purser quota`.

use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_proto::quota::v1::{CheckFitRequest, GetQuotaRequest};
use purser_tests::{
    ControlPlane, Output, Running, binary, control_plane, controller_manager, eventually, kubectl,
    run, scenarios,
};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::{Namespace, manager, object, pod, quota, quota_sync};

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/cases/quota/manifests/shop.yaml");

async fn purser_quota(service: &Running, args: &[&str], stdin: &str) -> Output {
    run(binary("purser"), &[&["quota", "--quota-sync", &service.grpc_url()], args].concat(), stdin)
        .await
}

scenarios! {
    SideBySide on Fixture:
    a_deleted_pod_lowers_a_quota_for_all_to_see,
    a_check_foretells_what_the_real_controllers_create,
    bad_requests_are_refused_with_the_cause,
    a_mode_that_cannot_answer_says_so,
}

struct Fixture {
    service: Running,
    aggregator: Running,
    cluster: ControlPlane,
}

impl Fixture {
    async fn start() -> Self {
        let cluster = control_plane().await;
        let aggregator = Running::start("stats-aggregator", &[]).await;
        let service = manager(&cluster, &["--stats-aggregator", &aggregator.grpc_url()]).await;
        Self { service, aggregator, cluster }
    }
}

async fn a_mode_that_cannot_answer_says_so(Fixture { cluster, .. }: &Fixture) {
    let off = quota_sync(cluster.kubeconfig(), &["--resource-quotas=off"]).await;
    assert!(purser_quota(&off, &[], "").await.failure().contains("--resource-quotas=off"));
    let refusal = run(binary("quota-sync"), &["--strict-quotas"], "").await.failure();
    assert!(refusal.contains("without --resource-quotas=manage"), "{refusal}");
}

async fn a_deleted_pod_lowers_a_quota_for_all_to_see(
    Fixture { cluster, service, aggregator }: &Fixture,
) {
    let team = Namespace::new(cluster, "team").await;
    for (name, cpu) in [("small", "250m"), ("large", "1"), ("doomed", "2")] {
        team.create(&pod(name, cpu)).await;
    }
    team.create(&quota("q", json!({"cpu": "4", "pods": "10"}))).await;
    team.expect_used("q", json!({"cpu": "3250m", "pods": "3"})).await;
    team.delete_pod("doomed").await;
    team.expect_used("q", json!({"cpu": "1250m", "pods": "2"})).await;

    let gateway = Running::start("metrics-gateway", &["--quota-sync", &service.grpc_url()]).await;
    for (family, value) in [("used", 1.25), ("hard", 4.0), ("counted", 1.25), ("drift", 0.0)] {
        let series =
            format!(r#"purser_quota_{family}{{namespace="team",quota="q",resource="cpu"}}"#);
        eventually(&series, async || {
            gateway.metric(&series).await.filter(|it| *it == value).ok_or("it differs")
        })
        .await;
    }
    let expected = "\
NAMESPACE   QUOTA   RESOURCE   USED   HARD                               NOTE
team        q       cpu        1.25      4   ██████░░░░░░░░░░░░░░  31%
team        q       pods          2     10   ████░░░░░░░░░░░░░░░░  20%

NAMESPACE   QUOTA   RESOURCE   USES   LARGEST OBJECTS   OWNER
team        q       cpu           1   pods/large
team        q       cpu        0.25   pods/small
";
    assert_eq!(purser_quota(service, &["-n=team"], "").await.success(), expected);

    let args =
        ["stats", "--stats-aggregator", &aggregator.grpc_url(), "--engine=quota-sync", "-o=json"];
    eventually("both writes to be reported", async || {
        let stats: Value = run(binary("purser"), &args, "").await.success().parse().unwrap();
        let policy = &stats["policies"][0];
        // A slow first list of pods adds a write of `hard` alone.
        let writes = policy["admission"]["total"]["evaluations"].as_u64();
        let reported = policy["policy"] == "resource-quota" && writes >= Some(2);
        if reported { Ok(()) } else { Err(stats) }
    })
    .await;
}

async fn a_check_foretells_what_the_real_controllers_create(
    Fixture { cluster, service, .. }: &Fixture,
) {
    let shop = Namespace::new(cluster, "shop").await;
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "200m"}}]});
    shop.create(&object("v1", "LimitRange", "defaults", limits)).await;
    let needed = json!({
        "cpu": "2", "memory": "3712Mi", "pods": "6", "requests.storage": "20Gi",
        "services.nodeports": "1", "count/replicasets.apps": "1",
    });
    shop.create(&quota("q", needed.clone())).await;
    let nothing: Value = needed.as_object().unwrap().keys().map(|name| (name, "0")).collect();
    shop.expect_used("q", nothing).await;

    let answer =
        purser_quota(service, &["check", "-n=shop", "-f", SHOP, "-o=json"], "").await.success();
    let limits = answer.parse::<Value>().unwrap()["limits"].take();
    let requested = |limit: &Value| {
        (limit["resource"].as_str().unwrap().to_owned(), limit["requested"]["text"].clone())
    };
    assert_eq!(limits.as_array().unwrap().iter().map(requested).collect::<Value>(), needed);

    // No kubelet makes a pod ready here, so the StatefulSet must not wait for one.
    let manifest = std::fs::read_to_string(SHOP)
        .unwrap()
        .replace("  replicas: 2", "  replicas: 2\n  podManagementPolicy: Parallel");
    let _controllers = controller_manager(cluster, "deployment,replicaset,statefulset,job", &[]);
    run(kubectl(cluster.kubeconfig()), &["apply", "-n=shop", "-f=-"], &manifest).await.success();
    shop.expect_used("q", needed).await;

    let check = async |manifest: &str| {
        purser_quota(service, &["check", "-n=shop", "-f", "-"], manifest).await
    };
    eventually("a second apply to fit", async || {
        Some(check(&manifest).await).filter(|it| it.code != Some(0)).map_or(Ok(()), Err)
    })
    .await;
    let larger = check(&manifest.replace("replicas: 3", "replicas: 4")).await;
    let expected = "\
NAMESPACE   QUOTA   RESOURCE                    USED   REQUESTED      HARD   RESULT
shop        q       count/replicasets.apps         1           0         1   fits
shop        q       cpu                            2         0.5         2   over by 0.5
shop        q       memory                   3.625Gi       0.5Gi   3.625Gi   over by 0.5Gi
shop        q       pods                           6           1         6   over by 1
shop        q       requests.storage            20Gi         0Gi      20Gi   fits
shop        q       services.nodeports             1           0         1   fits

It does not fit.
";
    assert_eq!((larger.code, larger.stdout.as_str()), (Some(1), expected));

    for (manifest, cause) in [
        ("", "no objects"),
        ("a: [", "line 1"),
        (&manifest.replace("512Mi", "512MB"), "Deployment/web: \"512MB\""),
    ] {
        let refused = check(manifest).await;
        assert!(refused.code == Some(2) && refused.stderr.contains(cause), "{refused:?}");
    }
}

async fn bad_requests_are_refused_with_the_cause(Fixture { cluster, service, .. }: &Fixture) {
    let namespace = Namespace::new(cluster, "asked").await;
    namespace.create(&quota("q", json!({"pods": "10"}))).await;
    namespace.expect_used("q", json!({"pods": "0"})).await;
    let mut client = QuotaServiceClient::new(service.channel());
    for (name, top_consumers, code) in [
        ("q", 100, Code::Ok),
        ("q", 101, Code::InvalidArgument),
        ("", 0, Code::InvalidArgument),
        ("other", 0, Code::NotFound),
    ] {
        let answer = client
            .get_quota(GetQuotaRequest {
                namespace: "asked".into(),
                name: name.into(),
                top_consumers,
            })
            .await;
        assert_eq!(answer.err().map_or(Code::Ok, |status| status.code()), code);
    }
    let pods = |count| CheckFitRequest {
        objects: (0..count).map(|it| pod(&format!("p{it}"), "1m").to_string()).collect(),
        namespace: "asked".into(),
        ..Default::default()
    };
    assert!(!client.check_fit(pods(10_000)).await.unwrap().into_inner().fits);
    assert!(
        client
            .check_fit(pods(10_001))
            .await
            .unwrap_err()
            .message()
            .contains("the most in one check is 10000")
    );
}
