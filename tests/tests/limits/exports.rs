//! OTLP exports, and exports of the store.

use std::fs;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use purser_proto::otlp::metrics_service_client::MetricsServiceClient;
use purser_proto::otlp::{AggregationTemporality, NumberDataPoint, metric};
use purser_proto::stats::v1::ImportStoreRequest;
use purser_proto::stats::v1::backup_service_client::BackupServiceClient;
use purser_tests::{KyvernoExport, Running, binary, run};
use tonic::Code;

use crate::wire::{Method, framed, padded, prefix};
use crate::{MIB, aggregator, assert_peak_under, capped};

const EXPORT: &str = "opentelemetry.proto.collector.metrics.v1.MetricsService/Export";

fn one_refusal() -> KyvernoExport {
    let mut export = KyvernoExport::new(1_700_000_000_000_000_000);
    export.refused("p", [("team-a".into(), 1)]);
    export
}

fn gzip(start: &[u8], bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(start.to_vec(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn an_otlp_export_may_be_64_mib_before_and_after_gzip() {
    let service = aggregator().await;
    let method = Method::new(&service, EXPORT);
    for (length, code) in [(64 * MIB, Code::Ok), (64 * MIB + 1, Code::ResourceExhausted)] {
        let message = padded(one_refusal().into_request().encode_to_vec(), length);
        let packed = gzip(&[], &message);
        let plain = if code == Code::Ok { framed(&message) } else { prefix(0, length) };
        for bytes in [plain, [prefix(1, packed.len()), packed].concat()] {
            assert_eq!(method.call(bytes).await.code(), code);
        }
    }
    assert_peak_under(&service, 250.0);
}

#[tokio::test]
async fn otlp_exports_being_received_share_128_mib() {
    let service = aggregator().await;
    for status in Method::new(&service, EXPORT).overbook(2, 64 * MIB).await {
        assert!(
            status.code() == Code::Unavailable && status.message().contains("128 MiB"),
            "{status}"
        );
    }
    let overloaded = r#"purser_stats_otlp_exports_total{outcome="overloaded"}"#;
    assert_eq!(service.metric(overloaded).await, Some(2.0));
}

#[tokio::test]
async fn the_store_takes_200_000_baselines() {
    let service = aggregator().await;
    let mut point = one_refusal().results.remove(0);
    let needed = ["policy_name", "rule_execution_cause", "rule_result"];
    point.attributes.retain(|attribute| needed.contains(&attribute.key.as_str()));
    // Each delta's end gets a baseline.
    let push = async |ends: std::ops::Range<u64>| {
        let mut export = KyvernoExport::new(1);
        let at = |end| NumberDataPoint { time_unix_nano: end, ..point.clone() };
        export.results = ends.map(at).collect();
        let mut request = export.into_request();
        let data = &mut request.resource_metrics[0].scope_metrics[0].metrics[0].data;
        let Some(metric::Data::Sum(sum)) = data else { panic!("{data:?}") };
        sum.aggregation_temporality = AggregationTemporality::Delta.into();
        let answer = MetricsServiceClient::new(service.channel()).export(request).await;
        answer.map(|answer| answer.into_inner().partial_success)
    };
    // The store's few notes about its sources share that room.
    for first in (1..199_990).step_by(10_000) {
        assert_eq!(push(first..199_990.min(first + 10_000)).await.unwrap(), None);
    }
    let refusal = push(199_990..200_002).await.unwrap_err();
    assert!(refusal.code() == Code::Unavailable && refusal.message().contains("baselines"));
    assert_eq!(push(7..8).await.unwrap(), None, "what has a baseline goes on");
    assert_peak_under(&service, 250.0);
}

async fn import(service: &Running, file: &std::path::Path) -> purser_tests::Output {
    let args =
        ["stats", "import", file.to_str().unwrap(), "--stats-aggregator", &service.grpc_url()];
    run(capped("purser", 200), &args, "").await
}

#[tokio::test]
async fn a_backup_past_1_gib_is_refused_unread() {
    let service = aggregator().await;
    let file = service.folder.path().join("backup");
    fs::File::create(&file).unwrap().set_len((1 << 30) + 1).unwrap();
    let error = import(&service, &file).await.failure();
    assert!(error.contains("at most 1 GiB"), "{error}");
}

#[tokio::test]
async fn the_server_takes_1_gib_of_a_backup_from_any_client() {
    let service = aggregator().await;
    for (extra, code) in [(0, Code::InvalidArgument), (1, Code::OutOfRange)] {
        let lengths = std::iter::repeat_n(MIB, 1024).chain([extra]);
        let chunks =
            lengths.map(|length| ImportStoreRequest { chunk: vec![0; length], replace: false });
        let mut client = BackupServiceClient::new(service.channel());
        let answers = client.import_store(futures::stream::iter(chunks)).await.unwrap();
        let refusal = answers.into_inner().message().await.unwrap_err();
        assert_eq!(refusal.code(), code, "{refusal}");
    }
    assert_peak_under(&service, 1250.0);
}

#[tokio::test]
async fn a_small_backup_of_millions_of_rows_is_refused_in_bounded_memory() {
    let service = aggregator().await;
    let frame = [&(42 * MIB as u32).to_le_bytes()[..], &vec![0; 42 * MIB]].concat();
    let file = service.folder.path().join("backup");
    fs::write(&file, gzip(b"purser stats backup, format 1\n", &frame)).unwrap();
    let error = import(&service, &file).await.failure();
    assert!(error.contains("too many rows"), "{error}");
    assert_peak_under(&service, 250.0);
}

#[tokio::test]
async fn a_backup_is_read_with_a_line_end_added_and_named_when_it_was_saved_as_text() {
    let service = aggregator().await;
    let file = service.folder.path().join("backup");
    let args =
        ["stats", "export", file.to_str().unwrap(), "--stats-aggregator", &service.grpc_url()];
    run(binary("purser"), &args, "").await.success();
    let clean = fs::read(&file).unwrap();
    let lines: Vec<_> = clean.splitn(2, |byte| *byte == b'\n').collect();
    for harmless in [[&clean[..], b"\r\n\r\n"].concat(), lines.join(&b"\r\n"[..])] {
        fs::write(&file, harmless).unwrap();
        import(&service, &file).await.success();
    }
    let text = format!("\u{feff}{}", String::from_utf8_lossy(&clean).replace('\n', "\r\n"));
    for resaved in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        fs::write(&file, resaved).unwrap();
        let error = import(&service, &file).await.failure();
        assert!(error.contains("was saved as text"), "{error}");
    }
}
