//! OTLP on the wire: limits, partial success, clusters and size.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use purser_proto::otlp::ExportMetricsServiceResponse;
use purser_proto::otlp::metrics_service_client::MetricsServiceClient;
use purser_stats_client::{Stat, StatsClient};
use purser_tests::{KyvernoExport, Running, sample};
use tonic::{Code, Status};

use crate::support::*;

const START: u64 = 1_700_000_000_000_000_000;

pub async fn push(
    to: &Running,
    export: KyvernoExport,
) -> Result<ExportMetricsServiceResponse, Status> {
    Ok(MetricsServiceClient::new(to.channel()).export(export.into_request()).await?.into_inner())
}

pub fn refusals(policy: &str, count: u64) -> KyvernoExport {
    let mut export = KyvernoExport::new(START);
    export.refused(policy, [("team-a".into(), count)]);
    export
}

/// The status of a call whose one message claims to be `length` bytes of `encoding`.
async fn send(to: &Running, encoding: &str, length: usize, message: &[u8]) -> Status {
    let prefix = [&[u8::from(encoding != "identity")][..], &(length as u32).to_be_bytes()].concat();
    let path = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
    let request = http::Request::post(to.grpc_url() + path)
        .header("content-type", "application/grpc")
        .header("grpc-encoding", encoding)
        .body(Full::new(Bytes::from([&prefix, message].concat())));
    let client = Client::builder(TokioExecutor::new()).http2_only(true).build_http();
    Status::from_header_map(client.request(request.unwrap()).await.unwrap().headers()).unwrap()
}

#[tokio::test]
async fn an_export_that_cannot_be_read_is_refused_with_its_cause() {
    let aggregator = Running::start(AGGREGATOR, &[]).await;
    let mut zeros = GzEncoder::new(Vec::new(), Compression::fast());
    zeros.write_all(&vec![0; (64 << 20) + 1]).unwrap();
    let zeros = zeros.finish().unwrap();
    let cases: [(_, _, &[u8], _, _); 6] = [
        ("gzip", zeros.len(), &zeros, Code::ResourceExhausted, "at most 64 MiB"),
        ("identity", (64 << 20) + 1, b"", Code::ResourceExhausted, "at most 64 MiB"),
        ("gzip", 4, b"text", Code::InvalidArgument, "gzip is damaged"),
        ("identity", 2, b"\x0a\x7f", Code::InvalidArgument, "not valid OTLP"),
        ("identity", 9, b"short", Code::InvalidArgument, "exactly one message"),
        ("zstd", 0, b"", Code::Unimplemented, "only gzip"),
    ];
    for (encoding, length, message, code, cause) in cases {
        let status = send(&aggregator, encoding, length, message).await;
        assert!(status.code() == code && status.message().contains(cause), "{status}");
    }
    let too_large = r#"purser_stats_otlp_exports_total{outcome="too_large"}"#;
    assert_eq!(aggregator.metric(too_large).await, Some(2.0));
}

#[tokio::test]
async fn a_malformed_point_is_a_partial_success_and_an_overflow_is_shown() {
    let aggregator = Running::start(AGGREGATOR, &[]).await;
    let mut export = refusals("good", 3);
    export.refused("bad", [("team-a".into(), 1)]);
    export.results[1].value = None;
    export.times[1].count = 2;
    export.overflowed(40);
    let partial = push(&aggregator, export).await.unwrap().partial_success.unwrap();
    assert_eq!(partial.rejected_data_points, 2);
    assert_eq!(partial.error_message, "kyverno_policy_results: has no value or sum");
    assert_eq!(blocked(&aggregator, "kyverno", "good").await, Ok(3));
    assert_eq!(blocked(&aggregator, "kyverno", "bad").await, Err(Code::NotFound));

    assert!(stats(&aggregator, "kyverno", "(overflow)").await.unwrap().overflow);
    let overflow = r#"purser_policy_engine_overflow_total{engine="kyverno"}"#;
    assert_eq!(gateway(&aggregator).await.metric(overflow).await, Some(40.0));
}

#[tokio::test]
async fn kyvernos_brackets_around_a_host_name_are_accepted() {
    let aggregator = Running::start(AGGREGATOR, &[]).await;
    let authority = "http://[purser-stats.purser.svc]:7070".parse().unwrap();
    let channel = tonic::transport::Endpoint::new(aggregator.grpc_url()).unwrap().origin(authority);
    let mut client = MetricsServiceClient::new(channel.connect_lazy());
    let answer = client.export(refusals("p", 1).into_request()).await.unwrap();
    assert_eq!(answer.into_inner().partial_success, None);
}

#[tokio::test]
async fn clusters_are_kept_apart() {
    let aggregator = Running::start(AGGREGATOR, &["--cluster=home"]).await;
    let mut away = refusals("p", 2);
    away.resource.push(("k8s.cluster.name", "away"));
    for export in [refusals("p", 1), away] {
        push(&aggregator, export).await.unwrap();
    }
    let client = StatsClient::builder("test").cluster("third").start(aggregator.channel());
    (0..3).for_each(|_| client.record(Stat::new("p").engine("kyverno").blocked(true)));
    client.shutdown(Duration::from_secs(90)).await.unwrap();

    let page = gateway(&aggregator).await.metrics().await;
    let blocked = ["home", "away", "third"].map(|cluster| {
        let labels = format!(r#"policy="p",engine="kyverno",cluster="{cluster}""#);
        sample(&page, &format!("purser_policy_blocked_total{{{labels}}}"))
    });
    assert_eq!(blocked, [1.0, 2.0, 3.0].map(Some));
    let ambiguous = purser_stats(&aggregator, &["get", "p"]).await.failure();
    assert!(
        ambiguous.contains(r#"cluster: is needed"#) && ambiguous.contains("away"),
        "{ambiguous}"
    );
    let shown = purser_stats(&aggregator, &["--cluster=away"]).await.success();
    assert!(shown.contains("kyverno@away") && !shown.contains("home"), "{shown}");
}

/// Each replica serves a third of the namespaces here, and all of them in `tests/bench sources`.
#[tokio::test]
async fn twenty_policies_over_six_thousand_namespaces_export_few_series() {
    let aggregator = Running::start(AGGREGATOR, &[]).await;
    let count = |namespace: u64| if namespace % 2000 == 7 { namespace / 2 + 1000 } else { 1 };
    for replica in 0..3 {
        let mut export = KyvernoExport::new(START + replica);
        for policy in 0..20 {
            let namespaces =
                (replica * 2000..(replica + 1) * 2000).map(|n| (format!("ns-{n}"), count(n)));
            export.refused(&format!("policy-{policy}"), namespaces);
        }
        assert_eq!(push(&aggregator, export).await.unwrap().partial_success, None);
    }
    let page = gateway(&aggregator).await.metrics().await;
    let series = page.lines().filter(|line| line.starts_with("purser_policy_")).count();
    assert!((20..1500).contains(&series), "{series} series");

    let admission = stats(&aggregator, "kyverno", "policy-19").await.unwrap().admission.unwrap();
    assert_eq!(admission.total.unwrap().blocked(), (0..6000).map(count).sum::<u64>());
    assert!(admission.most_blocked_namespaces.len() <= 32);
    for (place, n) in [4007, 2007, 7].into_iter().enumerate() {
        let found = &admission.most_blocked_namespaces[place];
        assert_eq!(found.namespace, format!("ns-{n}"));
        assert!((found.blocked_at_least..=found.blocked_at_most).contains(&count(n)), "{found:?}");
    }
}
