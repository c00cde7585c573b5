//! The HTTP port, as curl sees it.

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{PolicyStat, ReportRequest, ViolationDetails};
use purser_tests::{Pki, Port, Running, binary, eventually, run, tool};

/// The status code, or 000 if there was no answer.
async fn curl(pki: &Pki, service: &Running, scheme: &str, path: &str, args: &[&str]) -> String {
    let (ca, url) = (pki.clean_copy("ca.crt"), format!("{scheme}://{}{path}", service.http));
    run(
        tool("curl"),
        &[&["--cacert", &ca, "-o", "/dev/null", "-w", "%{http_code}", &url], args].concat(),
        "",
    )
    .await
    .stdout
}

#[tokio::test]
async fn one_port_speaks_both_protocols_and_its_certificate_reloads() {
    let mut pki = Pki::new();
    let gateway = pki.serve("metrics-gateway", &[]).await;
    assert_eq!(curl(&pki, &gateway, "http", "/metrics", &[]).await, "200");
    assert_eq!(curl(&pki, &gateway, "https", "/metrics", &[]).await, "200");

    pki.rotate();
    eventually("the new certificate", async || {
        (curl(&pki, &gateway, "https", "/metrics", &[]).await == "200")
            .then_some(())
            .ok_or("the old")
    })
    .await;

    pki.write("server.key", "half-written");
    eventually("the bad key to be noticed, and the last good pair kept", async || {
        assert_eq!(curl(&pki, &gateway, "https", "/metrics", &[]).await, "200");
        gateway
            .process
            .log()
            .contains("holds no valid PEM private key")
            .then_some(())
            .ok_or("not yet")
    })
    .await;
}

#[tokio::test]
async fn tls_only_refuses_plain_http() {
    let pki = Pki::new();
    let gateway = pki.serve("metrics-gateway", &["--tls-only"]).await;
    assert_eq!(curl(&pki, &gateway, "http", "/metrics", &[]).await, "400");
    assert_eq!(curl(&pki, &gateway, "https", "/metrics", &[]).await, "200");
}

#[tokio::test]
async fn pages_can_demand_the_read_right_while_probes_stay_open() {
    let pki = Pki::new();
    pki.write("tokens.csv", "reads,prometheus,1,purser:read\nreports,engine,2,purser:report");
    let _ = pki.issue("reader", "purser:read", 4000);
    let gateway = pki
        .serve(
            "metrics-gateway",
            &["--http-auth", "--token-auth-file=@tokens.csv", "--client-ca-file=@ca.crt"],
        )
        .await;
    let certificate =
        ["--cert", &pki.clean_copy("reader.crt"), "--key", &pki.clean_copy("reader.key")];

    for (scheme, path, args, expected) in [
        ("https", "/metrics", &[][..], "401"),
        ("https", "/", &[], "401"),
        ("https", "/metrics", &["--oauth2-bearer", "wrong"], "401"),
        ("https", "/metrics", &["--oauth2-bearer", "reports"], "403"),
        ("http", "/metrics", &["--oauth2-bearer", "reads"], "403"),
        ("https", "/metrics", &["--oauth2-bearer", "reads"], "200"),
        ("https", "/metrics", &["--user", "anyone:reads"], "200"),
        ("https", "/metrics", &certificate, "200"),
        ("http", "/livez", &[], "200"),
    ] {
        assert_eq!(
            curl(&pki, &gateway, scheme, path, args).await,
            expected,
            "{scheme} {path} {args:?}"
        );
    }
}

#[tokio::test]
async fn personal_views_need_a_login_or_a_listener_on_loopback() {
    let (pki, local) = (Pki::new(), Port::reserve().unwrap());
    pki.write("tokens.csv", "reads,person,1,purser:read\nreports,engine,2,purser:report");
    let aggregator = Running::start("stats-aggregator", &[]).await;
    let violation =
        Some(Box::new(ViolationDetails { user: "secret-user".into(), ..Default::default() }));
    let stats = vec![PolicyStat {
        policy: "strict".into(),
        namespace: "shop".into(),
        blocked: true,
        violation,
        ..Default::default()
    }];
    StatsServiceClient::new(aggregator.channel())
        .report(ReportRequest { stats, ..Default::default() })
        .await
        .unwrap();
    let flags =
        [format!("--stats-aggregator={}", aggregator.grpc), format!("--console-listen={local}")];
    let gateway = pki
        .serve("metrics-gateway", &["--token-auth-file=@tokens.csv", &flags[0], &flags[1]])
        .await;

    // A name that is not loopback's is treated as a listener elsewhere is.
    let (main, elsewhere) = (gateway.http.address(), "--header=Host: purser.example.com");
    for (url, args, status, is_shown) in [
        (format!("http://{main}/violations"), &[][..], "200", true),
        (format!("http://{local}/policy?name=strict"), &[], "200", true),
        (format!("http://{local}/"), &[elsewhere], "403", false),
        (format!("http://{main}/violations"), &[elsewhere, "--user=a:reads"], "403", false),
        (format!("https://{main}/violations"), &[elsewhere], "401", false),
        (format!("https://{main}/usage"), &[elsewhere, "--user=a:reports"], "403", false),
        (format!("https://{main}/policy?name=strict"), &[elsewhere], "200", false),
        (
            format!("https://{main}/namespace?name=shop"),
            &[elsewhere, "--user=a:wrong"],
            "401",
            false,
        ),
        (
            format!("https://{main}/namespace?name=shop"),
            &[elsewhere, "--user=a:reads"],
            "200",
            true,
        ),
    ] {
        let mut curl = tool("curl");
        curl.args(["--cacert", &pki.clean_copy("ca.crt"), "-w", "%{http_code}", &url])
            .args(args.iter().flat_map(|it| it.splitn(2, '=')));
        let page = run(curl, &[], "").await.stdout;
        assert_eq!(
            (&page[page.len() - 3..], page.contains("secret-user") || page.contains("shop")),
            (status, is_shown),
            "{url} {args:?}"
        );
    }

    let flags =
        ["--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", "--console-listen=0.0.0.0:0"];
    let refused = run(binary("metrics-gateway"), &flags, "").await;
    assert!(
        refused.stderr.contains("--console-listen serves personal data with no login"),
        "{refused:?}"
    );
}
