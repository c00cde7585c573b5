//! What every gRPC port limits, and the limits of reporting and watching.

use futures::future::join_all;
use prost::Message;
use purser_proto::stats::v1::{PolicyStat, ReportRequest};
use purser_stats_client::{Stat, StatsClient};
use purser_tests::{Running, eventually};
use tonic::Code;

use crate::wire::{Method, framed, padded, prefix, refusal};
use crate::{MIB, aggregator, assert_peak_under};

const REPORT: &str = "purser.stats.v1.StatsService/Report";

async fn refusals(service: &Running, limit: &str) -> Option<f64> {
    service.metric(&format!("purser_limit_refusals_total{{limit=\"{limit}\"}}")).await
}

#[tokio::test]
async fn a_message_past_its_size_is_refused_by_its_first_bytes() {
    let service = aggregator().await;
    let stats = vec![PolicyStat { policy: "p".into(), ..Default::default() }];
    let report = ReportRequest { stats, ..Default::default() }.encode_to_vec();
    for (path, message, most) in
        [(REPORT, report, 4 * MIB), ("grpc.health.v1.Health/Check", Vec::new(), 4096)]
    {
        let method = Method::new(&service, path);
        assert_eq!(method.call(framed(&padded(message, most))).await.code(), Code::Ok);
        for length in [most + 1, u32::MAX as usize] {
            let status = refusal(&method.begin(prefix(0, length), false).await).unwrap();
            assert_eq!(status.code(), Code::OutOfRange, "{path}: {status}");
        }
    }
    assert_peak_under(&service, 150.0);
}

#[tokio::test]
async fn requests_being_received_share_32_mib() {
    let service = aggregator().await;
    for status in Method::new(&service, REPORT).overbook(8, 4 * MIB).await {
        assert_eq!(status.code(), Code::ResourceExhausted, "{status}");
    }
    assert_eq!(refusals(&service, "grpc_bytes").await, Some(2.0));
}

#[tokio::test]
async fn open_calls_are_limited_and_one_that_ends_makes_room() {
    let service = aggregator().await;
    for (path, most, message, ends) in [
        ("purser.stats.v1.StatsService/WatchPolicyStats", 32, framed(&[]), true),
        ("grpc.health.v1.Health/Watch", 512, framed(&[]), true),
        ("purser.stats.v1.StatsService/ReportStream", 2048, Vec::new(), false),
    ] {
        let service = if ends { &service } else { &aggregator().await };
        let connections: Vec<_> = (0..16).map(|_| Method::new(service, path)).collect();
        let begin = |number: usize| connections[number % 16].begin(message.clone(), ends);
        let mut open = join_all((0..16).map(begin)).await;
        open.extend(join_all((16..most).map(begin)).await);
        assert!(open.iter().all(|answer| refusal(answer).is_none()), "{path}");

        let status = refusal(&begin(most).await).expect(path);
        assert_eq!(status.code(), Code::ResourceExhausted, "{path}: {status}");
        assert_peak_under(service, 250.0);
        if ends {
            open.pop();
            eventually("room", async || refusal(&begin(most).await).map_or(Ok(()), Err)).await;
        } else {
            assert_eq!(refusals(service, "grpc_calls").await, Some(1.0));
        }
    }
}

/// This runtime has one thread, so nothing is sent until the test waits.
#[tokio::test]
async fn the_client_buffers_65_536_stats() {
    let service = aggregator().await;
    let client = StatsClient::builder("test").start(service.channel());
    (0..=65_536).for_each(|_| client.record(Stat::new("p")));
    client.shutdown(std::time::Duration::from_secs(90)).await.unwrap();
    assert_eq!((client.delivered(), client.dropped()), (65_536, 1));
}
