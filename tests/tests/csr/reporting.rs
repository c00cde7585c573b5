//! What people see of decisions: the audit log, policy stats, gRPC, the gateway and the CLI.

use jiff::Timestamp;
use purser_proto::certs::v1::certs_service_client::CertsServiceClient;
use purser_proto::certs::v1::{ExplainRequestRequest, ListRequestsRequest};
use purser_tests::certs::requests::{CLIENT, Draft, KUBELET_CLIENT};
use purser_tests::certs::x509::Certificate;
use purser_tests::{Output, Running, binary, eventually, run, sample, scenarios, tool};
use serde_json::{Value, json};
use tonic::Code;

use crate::cluster::{Cluster, audit};

scenarios! {
    SideBySide on Fixture:
    the_gateway_counts,
    the_audit_line_identifies_the_certificate,
    the_api_pages,
    a_refusal_is_in_the_history,
    the_cli_lists_and_explains,
}

/// One request of each outcome.
struct Fixture {
    /// What was issued.
    pem: Vec<u8>,
    gateway: Running,
    signer: Running,
    aggregator: Running,
    cluster: Cluster,
}

impl Fixture {
    async fn start() -> Self {
        let cluster = Cluster::start().await;
        let aggregator = Running::start("stats-aggregator", &["--store=sqlite://stats.db"]).await;
        let stats = format!("--stats-aggregator={}", aggregator.grpc_url());
        let signer = cluster
            .signer(Some(&cluster.ca()), &[&stats, "--approve-node-clients", "--clean-requests"])
            .await;
        let gateway = Running::start(
            "metrics-gateway",
            &[&stats, &format!("--csr-signer={}", signer.grpc_url())],
        )
        .await;

        cluster.ask("foreign", &Draft::named("elsewhere.example/x", "a", None, &[])).await;
        cluster.ask_as("stranger", &[], "unauthorized", &Draft::kubelet("a", &[])).await;
        cluster.approved("invalid", &Draft::invalid()).await;
        cluster
            .approved(
                "good",
                &Draft::named(CLIENT, "alice", Some("dev"), &["a.example.com", "10.0.0.1"]),
            )
            .await;
        let pem = cluster.issued("good").await;
        eventually("its audit line", async || audit(&signer, "issued").pop().ok_or("none")).await;
        eventually("the other's", async || audit(&signer, "failed").pop().ok_or("none")).await;
        eventually("the refusal", async || audit(&signer, "refused").pop().ok_or("none")).await;
        Self { pem, gateway, signer, aggregator, cluster }
    }
}

async fn the_gateway_counts(Fixture { gateway, cluster, .. }: &Fixture) {
    let expiry = cluster.ca().read().parsed().not_after as f64;
    let policy = |name: &str, policy: &str| {
        format!(r#"purser_policy_{name}_total{{policy="{policy}",engine="csr-signer"}}"#)
    };
    let expected = [
        (format!(r#"purser_csr_decisions_total{{signer="{CLIENT}",outcome="issued"}}"#), 1.0),
        (format!(r#"purser_csr_decisions_total{{signer="{CLIENT}",outcome="failed"}}"#), 1.0),
        (
            format!(r#"purser_csr_decisions_total{{signer="{KUBELET_CLIENT}",outcome="refused"}}"#),
            1.0,
        ),
        (format!(r#"purser_csr_requests{{signer="{CLIENT}",state="issued"}}"#), 1.0),
        (format!(r#"purser_csr_requests{{signer="{CLIENT}",state="failed"}}"#), 1.0),
        (r#"purser_csr_requests{signer="other",state="pending"}"#.to_owned(), 1.0),
        (format!(r#"purser_csr_oldest_pending_age_seconds{{signer="{CLIENT}"}}"#), 0.0),
        (format!(r#"purser_csr_ca_ready{{signer="{CLIENT}"}}"#), 1.0),
        (format!(r#"purser_csr_ca_expiration_timestamp_seconds{{signer="{CLIENT}"}}"#), expiry),
        (policy("evaluations", &format!("csr-sign/{CLIENT}")), 2.0),
        (policy("blocked", &format!("csr-sign/{CLIENT}")), 1.0),
        (policy("blocked", &format!("csr-approve/{KUBELET_CLIENT}")), 1.0),
    ];
    let age = format!(r#"purser_csr_oldest_pending_age_seconds{{signer="{KUBELET_CLIENT}"}}"#);
    let page = eventually("the gateway's series", async || {
        let page = gateway.metrics().await;
        match expected.iter().find(|(series, value)| sample(&page, series) != Some(*value)) {
            None if sample(&page, &age) >= Some(1.0) => Ok(page),
            wrong => Err(format!("{wrong:?} in {page}")),
        }
    })
    .await;
    run(tool("promtool"), &["check", "metrics"], &page).await.success();
}

async fn the_audit_line_identifies_the_certificate(Fixture { signer, pem, .. }: &Fixture) {
    let expiry = Timestamp::from_second(Certificate::first(pem).not_after).unwrap();
    let serial = run(tool("openssl"), &["x509", "-noout", "-serial"], str::from_utf8(pem).unwrap())
        .await
        .success();
    let [issued] = audit(signer, "issued").try_into().unwrap();
    for (field, value) in [
        ("request", "good"),
        ("requester", "admin"),
        ("signer", CLIENT),
        ("subject", r#"O="dev", CN="alice""#),
        ("names", "DNS:a.example.com IP:10.0.0.1"),
        ("serial", serial.trim().trim_start_matches("serial=")),
        ("expiry", &expiry.to_string()),
        ("reason", "Approved"),
    ] {
        assert_eq!(issued[field], value, "{issued}");
    }
    let [failed] = audit(signer, "failed").try_into().unwrap();
    assert_eq!([&failed["request"], &failed["rule"]], ["invalid", "usages"]);
    run(tool("promtool"), &["check", "metrics"], &signer.metrics().await).await.success();
}

async fn a_refusal_is_in_the_history(Fixture { aggregator, .. }: &Fixture) {
    let args = ["violations", "--user=stranger", "--stats-aggregator", &aggregator.grpc_url()];
    eventually("the violation", async || {
        let shown = run(binary("purser"), &args, "").await.stdout;
        shown.contains("CertificateSigningRequest/unauthorized").then_some(()).ok_or(shown)
    })
    .await;
}

async fn the_api_pages(Fixture { signer, .. }: &Fixture) {
    let mut client = CertsServiceClient::new(signer.channel());
    let mut query = ListRequestsRequest { page_size: 2, ..ListRequestsRequest::default() };
    for expected in [["foreign", "good"], ["invalid", "unauthorized"]] {
        let page = client.list_requests(query.clone()).await.unwrap().into_inner();
        assert_eq!(page.requests.iter().map(|request| &request.name).collect::<Vec<_>>(), expected);
        query.page_token = page.next_page_token;
    }
    assert_eq!(query.page_token, "");
    for (name, code) in [("absent", Code::NotFound), ("../nodes", Code::InvalidArgument)] {
        let answer = client.explain_request(ExplainRequestRequest { name: name.into() }).await;
        assert_eq!(answer.unwrap_err().code(), code);
    }
}

#[track_caller]
fn assert_line(output: &Output, words: &[&str]) {
    let found = output.stdout.lines().any(|line| words.iter().all(|word| line.contains(word)));
    assert!(found, "no line with {words:?} in\n{}{}", output.stdout, output.stderr);
}

async fn the_cli_lists_and_explains(Fixture { signer, .. }: &Fixture) {
    let address = signer.grpc_url();
    let csr = async |args: &[&str]| {
        run(binary("purser"), &[&["csr", "--csr-signer", &address], args].concat(), "").await
    };

    let listed = csr(&[]).await;
    assert_line(&listed, &["good", "Issued", "expires 20"]);
    assert_line(&listed, &["invalid", "Failed", "invalid usage"]);
    assert_line(&listed, &["unauthorized", "stranger", "Pending", "not been authorized"]);
    let filtered = csr(&["--state=pending,failed", "--signer", CLIENT, "-ojson"]).await.success();
    let filtered: Value = serde_json::from_str(&filtered).unwrap();
    assert_eq!(
        filtered["requests"].as_array().unwrap().iter().map(|r| &r["name"]).collect::<Vec<_>>(),
        [&json!("invalid")]
    );
    assert_line(&csr(&["signers"]).await, &[KUBELET_CLIENT, "yes", "2099-01-01"]);

    let good = csr(&["explain", "good"]).await;
    assert_line(&good, &["Deleted at:"]);
    assert_eq!(good.code, Some(0));
    for (name, rule, remedy) in [
        ("unauthorized", "authorization", "bind it to the ClusterRole"),
        ("invalid", "usages", "ask for client auth"),
        ("foreign", "signer", "--signer-domains"),
    ] {
        let explained = csr(&["explain", name]).await;
        assert_line(&explained, &[rule, "FAIL"]);
        assert_line(&explained, &["To fix:", remedy]);
        assert_eq!(explained.code, Some(1));
    }
    assert_line(&csr(&["explain", "invalid"]).await, &["Deleted at:"]);
    assert_line(&csr(&["explain", "unauthorized"]).await, &["organization", "pass"]);
    assert!(csr(&["explain", "absent"]).await.failure().contains("not found"));
}
