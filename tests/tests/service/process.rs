//! Flags, logs, health and shutdown.

use std::fs;

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{PolicyStat, ReportRequest, WatchPolicyStatsRequest};
use purser_tests::{Running, Signal, binary, binary_after, eventually, http_get, run, tool};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

const ANY_PORTS: [&str; 2] = ["--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"];

#[tokio::test]
async fn flags_come_from_the_environment_and_logs_can_be_json() {
    let mut command = binary("stats-aggregator");
    command.env("PURSER_LOG_FORMAT", "json").env("PURSER_STORE", "sqlite://new/folder/named.db");
    let mut service = Running::spawn(command, &[]);
    service.ready().await;
    assert!(service.terminate().await.success());

    assert!(service.folder.path().join("new/folder/named.db").exists());
    let lines: Vec<Value> =
        service.process.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().any(|line| line["message"] == "listening"), "{lines:?}");
}

#[tokio::test]
async fn a_full_disk_under_standard_error_stops_nothing() {
    let on_a_full_disk = |name| binary_after("exec 2>/dev/full", name);
    let mut service = Running::spawn(on_a_full_disk("stats-aggregator"), &[]);
    service.ready().await;
    let export = ["stats", "export", "-", "--stats-aggregator", &service.grpc_url()];
    assert_ne!(run(on_a_full_disk("purser"), &export, "").await.success(), "");
    assert!(service.terminate().await.success());
    assert_eq!(run(on_a_full_disk("purser"), &export, "").await.code, Some(2));
}

#[tokio::test]
async fn health_reflection_and_request_metrics_are_served() {
    let service = Running::start("stats-aggregator", &[]).await;
    let address = service.grpc.to_string();
    let grpcurl = async |what| run(tool("grpcurl"), &["-plaintext", &address, what], "").await;

    let listed = grpcurl("list").await.success();
    assert!(
        listed.contains("purser.stats.v1.StatsService") && !listed.contains("QuotaService"),
        "{listed}"
    );
    assert!(grpcurl("grpc.health.v1.Health/Check").await.success().contains(r#""SERVING""#));
    assert!(http_get(&service.http_url("/readyz?verbose")).await.unwrap().contains("[+]store ok"));

    grpcurl("purser.stats.v1.StatsService/ListPolicyStats").await.success();
    grpcurl("purser.stats.v1.StatsService/GetPolicyStats").await.failure();
    for (code, method) in [("Ok", "ListPolicyStats"), ("InvalidArgument", "GetPolicyStats")] {
        let series = format!(
            r#"purser_grpc_requests_total{{code="{code}",method="purser.stats.v1.StatsService/{method}"}}"#
        );
        eventually(&series, async || {
            service.metric(&series).await.filter(|count| *count == 1.0).ok_or("absent")
        })
        .await;
    }
}

#[tokio::test]
async fn no_cluster_is_used_unless_one_is_named_and_a_bad_kubeconfig_is_not_quoted() {
    let home = TempDir::new().unwrap();
    let kubeconfig = home.path().join(".kube/config");
    fs::create_dir(kubeconfig.parent().unwrap()).unwrap();
    fs::write(&kubeconfig, "users:\n- name: me\n  user: {token: s3cret, ]\n").unwrap();

    let mut unnamed = binary("quota-sync");
    unnamed.env("HOME", home.path());
    assert!(run(unnamed, &ANY_PORTS, "").await.failure().contains("quota-sync needs a cluster"));

    let mut named = binary("quota-sync");
    named.env("KUBECONFIG", &kubeconfig);
    let error = run(named, &ANY_PORTS, "").await.failure();
    assert!(error.contains("at line 3") && !error.contains("s3cret"), "{error}");
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let first = Running::start("metrics-gateway", &[]).await;
    let taken = format!("--http-listen={}", first.http);
    let error = run(binary("metrics-gateway"), &[ANY_PORTS[0], &taken], "").await.failure();
    assert!(error.contains(&format!("cannot listen on {} (--http-listen)", first.http)), "{error}");
}

/// A gateway that has been told to stop, and a client that holds up its drain.
async fn held_up(timeout: &str) -> (Running, TcpStream) {
    let mut service = Running::start("metrics-gateway", &["--shutdown-timeout", timeout]).await;
    let mut client = TcpStream::connect(service.grpc.address()).await.unwrap();
    // HTTP/2's opening, from a client that will never acknowledge the server's goodbye.
    client.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await.unwrap();
    client.peek(&mut [0]).await.unwrap();
    service.process.signal(Signal::TERM);
    (service, client)
}

#[tokio::test]
async fn a_drain_ends_at_its_deadline_or_at_a_second_signal() {
    let (mut service, _client) = held_up("1s").await;
    assert_eq!(service.exited().await.code(), Some(1));
    assert!(service.process.log().contains("--shutdown-timeout"));

    let (mut service, _client) = held_up("1h").await;
    eventually("readiness to say so", async || {
        match http_get(&service.http_url("/readyz")).await {
            Err(error) if error.contains("draining") => Ok(()),
            other => Err(other),
        }
    })
    .await;
    assert_eq!(service.terminate().await.code(), Some(1));
    assert!(service.process.log().contains("second signal"));
}

#[tokio::test]
async fn idle_and_slow_connections_cannot_shut_others_out() {
    purser_service::process::raise_descriptor_limit();
    let service = Running::start("stats-aggregator", &[]).await;
    let mut client = StatsServiceClient::new(service.channel());
    let mut watch =
        client.watch_policy_stats(WatchPolicyStatsRequest::default()).await.unwrap().into_inner();
    let mut held = Vec::new();
    for address in [service.http.address(), service.grpc.address()] {
        for index in 0..1100 {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(&b"P"[..index % 2]).await.unwrap();
            held.push(stream);
        }
    }
    run(binary("purser"), &["stats", "--stats-aggregator", &service.grpc_url()], "")
        .await
        .success();
    let open = service.metric("process_open_fds").await.unwrap();
    assert!(open < 2.0 * 1024.0 + 50.0, "{open} descriptors are open");

    let stats = vec![PolicyStat { policy: "p".into(), ..Default::default() }];
    client.report(ReportRequest { stats, ..Default::default() }).await.unwrap();
    assert!(watch.message().await.expect("the watch was closed to make room").is_some());
}

#[tokio::test]
async fn every_binary_names_its_commit() {
    let head = run(tool("git"), &["rev-parse", "--short=12", "HEAD"], "").await.stdout;
    let commit = option_env!("PURSER_COMMIT").or(head.lines().next()).unwrap_or("unknown");
    for name in ["purser", "stats-aggregator", "quota-sync", "csr-signer", "metrics-gateway"] {
        let expected = format!("{name} {} (commit {commit})\n", env!("CARGO_PKG_VERSION"));
        assert_eq!(run(binary(name), &["--version"], "").await.success(), expected);
    }
}
