//! Client certificates and tokens from a file.

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_tests::Pki;
use purser_tests::{binary, eventually, openssl, run, tool, v1_certificate};

use crate::*;

const TOKENS: &str = "s3cret-1,engine,1,purser:report\ns3cret-2,other,2,\"purser:report,staff\"\n";

#[tokio::test]
async fn a_certificates_groups_give_separate_rights_and_a_bad_one_gives_none() {
    let (pki, stranger) = (Pki::new(), Pki::new());
    let service = pki.serve("stats-aggregator", &["--client-ca-file=@ca.crt"]).await;
    let ask = async |credentials| answers(&connect(&service, &credentials)).await;

    for (group, expected) in [
        ("purser:report", REPORT_ONLY),
        ("purser:read", READ_ONLY),
        ("purser:remove", REMOVE_ONLY),
        ("system:masters", NO_RIGHTS),
    ] {
        assert_eq!(ask(pki.issue("caller", group, 4000)).await, expected);
    }
    assert_eq!(ask(pki.anonymous()).await, UNKNOWN);
    assert!(is_cut_off(ask(pki.issue("expired", "purser:read", 2001)).await));
    assert!(is_cut_off(
        ask(stranger.issue("caller", "purser:read", 4000).ca_file(pki.path("ca.crt"))).await
    ));
    assert!(is_cut_off(
        ask(pki.issue("wary", "purser:read", 4000).ca_file(stranger.path("ca.crt"))).await
    ));
    assert!(is_cut_off(answers(&service.channel().into()).await), "plain text got through");
    assert_eq!(
        service.metric(r#"purser_auth_refusals_total{reason="unauthenticated"}"#).await,
        Some(3.0)
    );
}

#[tokio::test]
async fn a_v1_certificate_proves_a_caller_and_no_server() {
    let pki = Pki::new();
    let folder = std::path::PathBuf::from(pki.path(""));
    for ca in ["clients", "forged"] {
        v1_certificate(&folder, ca, "/CN=clients", &format!("-key {ca}.key -days 2")).await;
    }
    let service = pki.serve("stats-aggregator", &["--client-ca-file=@clients.crt"]).await;
    let ask = async |name: &str, ca: &str, more: &str| {
        let signing = format!("-CA {ca}.crt -CAkey {ca}.key {more}");
        v1_certificate(&folder, name, "/CN=caller/O=purser:read", &signing).await;
        let [certificate, key] = ["crt", "key"].map(|it| pki.path(&format!("{name}.{it}")));
        answers(&connect(&service, &pki.anonymous().certificate_files(certificate, key))).await
    };
    assert_eq!(ask("caller", "clients", "-days 1").await, READ_ONLY);
    assert!(is_cut_off(ask("stranger", "forged", "-days 1").await));
    assert!(is_cut_off(ask("weak", "clients", "-days 1 -sha1").await));
    // A caller's certificate does not say that it is no CA.
    let both = openssl(&folder, "x509 -in caller.crt").await;
    ask("child", "caller", "-days 1").await;
    pki.write("chain.crt", &(openssl(&folder, "x509 -in child.crt").await + &both));
    let chained = pki.anonymous().certificate_files(pki.path("chain.crt"), pki.path("child.key"));
    assert!(is_cut_off(answers(&connect(&service, &chained)).await));

    let args = pki.expand(&["--tls-cert-file=@caller.crt", "--tls-private-key-file=@caller.key"]);
    let error = run(binary("stats-aggregator"), &[&args[0], &args[1]], "").await.failure();
    assert!(error.contains("X.509 v1") && error.contains("subjectAltName"), "{error}");
}

#[tokio::test]
async fn tokens_rotate_on_both_sides_and_never_reach_the_log() {
    let pki = Pki::new();
    pki.write("tokens.csv", TOKENS);
    let service = pki.serve("stats-aggregator", &["--token-auth-file=@tokens.csv"]).await;
    let channel = connect(&service, &pki.with_token("token", "s3cret-1"));
    assert_eq!(answers(&channel).await, REPORT_ONLY);

    pki.write("tokens.csv", "s3cret-3,engine,1,purser:read");
    comes_to(&channel, UNKNOWN).await;
    pki.write("token", "s3cret-3");
    comes_to(&channel, READ_ONLY).await;

    pki.write("tokens.csv", "s3cret-half-written");
    eventually("the bad file to be noticed, and the last good one kept", async || {
        assert_eq!(answers(&channel).await, READ_ONLY);
        service.process.log().contains("tokens.csv: line 1").then_some(()).ok_or("not yet")
    })
    .await;
    assert!(!service.process.log().contains("s3cret"));
}

#[tokio::test]
async fn one_caller_cannot_use_up_anothers_sequences() {
    let pki = Pki::new();
    pki.write("tokens.csv", TOKENS);
    let service = pki.serve("stats-aggregator", &["--token-auth-file=@tokens.csv"]).await;
    let mut duplicates = Vec::new();
    for token in ["s3cret-1", "s3cret-2", "s3cret-1"] {
        let mut client =
            StatsServiceClient::new(connect(&service, &pki.with_token("token", token)));
        duplicates.push(client.report(report("same-sender")).await.unwrap().into_inner().duplicate);
    }
    assert_eq!(duplicates, [false, false, true]);
}

#[tokio::test]
async fn grpcurl_reports_with_a_token_and_only_health_is_open() {
    let pki = Pki::new();
    pki.write("tokens.csv", TOKENS);
    let service = pki.serve("stats-aggregator", &["--token-auth-file=@tokens.csv"]).await;
    let (ca, address) = (pki.clean_copy("ca.crt"), service.grpc.to_string());

    let call = [
        "-cacert",
        &ca,
        "-H",
        "authorization: Bearer s3cret-1",
        "-d",
        r#"{"stats": [{"policy": "p"}]}"#,
        &address,
        "purser.stats.v1.StatsService/Report",
    ];
    assert!(run(tool("grpcurl"), &call, "").await.success().contains(r#""counted": 1"#));
    assert!(
        run(tool("grpcurl"), &["-cacert", &ca, &address, "list"], "")
            .await
            .failure()
            .contains("Unauthenticated")
    );

    let mut health =
        tonic_health::pb::health_client::HealthClient::new(connect(&service, &pki.anonymous()));
    health.check(tonic_health::pb::HealthCheckRequest::default()).await.unwrap();
}

#[tokio::test]
async fn services_and_the_cli_follow_a_new_ca_without_a_restart() {
    let mut pki = Pki::new();
    let _ = pki.issue("reader", "purser:read", 4000);
    let as_reader =
        ["--peer-ca-file=@ca.crt", "--peer-cert-file=@reader.crt", "--peer-key-file=@reader.key"];
    let mut aggregator = pki.serve("stats-aggregator", &["--client-ca-file=@ca.crt"]).await;
    let source = ["--client-ca-file=@ca.crt", "--stats-aggregator", &https(&aggregator)];
    let gateway = pki.serve("metrics-gateway", &[source, as_reader].concat()).await;
    let all_ready = async |pki: &Pki| {
        eventually("the CLI to see the aggregator through the gateway", async || {
            let mut purser = binary("purser");
            purser
                .args(["status", "--metrics-gateway", &https(&gateway)])
                .args(pki.expand(&as_reader));
            Some(run(purser, &[], "").await)
                .filter(|output| output.code != Some(0))
                .map_or(Ok(()), Err)
        })
        .await;
    };
    all_ready(&pki).await;
    let metrics = gateway.metrics().await;
    let [start, end] = ["start", "expiration"].map(|bound| {
        let name = format!("purser_component_certificate_{bound}_timestamp_seconds");
        purser_tests::sample(&metrics, &format!("{name}{{component=\"stats-aggregator\"}}"))
    });
    let now = Some(jiff::Timestamp::now().as_second() as f64);
    assert!(start.is_some() && start < now && now < end, "{metrics}");

    pki.rotate();
    let _ = pki.issue("reader", "purser:read", 4000);
    // So that the gateway, which keeps running, must also connect with its new files.
    aggregator.restart().await;
    all_ready(&pki).await;
}
