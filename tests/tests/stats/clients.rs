//! The Rust client library, and the Python example.

use std::time::Duration;

use purser_stats_client::{Stat, StatsClient};
use purser_tests::{Signal, eventually, run, tool};

use crate::Aggregator;

const AMPLE: Duration = Duration::from_secs(90);
const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[tokio::test(flavor = "multi_thread")]
async fn the_client_delivers_each_stat_once_through_crashes() {
    let mut aggregator = Aggregator::start(&[]).await;
    let client =
        StatsClient::builder("test").linger(Duration::ZERO).start(aggregator.service.channel());
    for _ in 0..6 {
        let before = client.delivered();
        (0..10_000).for_each(|_| client.record(Stat::new("p")));
        eventually("progress", async || (client.delivered() > before).then_some(()).ok_or("none"))
            .await;
        aggregator.service.restart().await;
    }
    client.shutdown(AMPLE).await.unwrap();
    assert_eq!((client.delivered(), client.dropped()), (60_000, 0));
    assert_eq!(aggregator.total("p").await.evaluations(), 60_000);
}

#[tokio::test]
async fn shutdown_flushes_and_each_client_is_its_own_sender() {
    let aggregator = Aggregator::start(&[]).await;
    for _ in 0..2 {
        let client = StatsClient::builder("same-name")
            .linger(Duration::from_secs(3600))
            .start(aggregator.service.channel());
        client.record(Stat::new("p"));
        client.record(Stat::new(""));
        client.record(Stat::new("p").validation_time(Duration::MAX));
        tokio::task::yield_now().await;
        client.shutdown(AMPLE).await.unwrap();
        client.record(Stat::new("p"));
        assert_eq!((client.delivered(), client.dropped()), (1, 3));
    }
    assert_eq!(aggregator.total("p").await.evaluations(), 2);
}

#[tokio::test]
async fn a_frozen_aggregator_costs_drops_and_never_a_wait() {
    let mut aggregator = Aggregator::start(&[]).await;
    aggregator.service.process.signal(Signal::STOP);
    let client = StatsClient::builder("test").capacity(100).start(aggregator.service.channel());
    // Nothing else runs on this thread meanwhile, so a `record` that waited would never return.
    (0..1000).for_each(|_| client.record(Stat::new("p")));
    assert_eq!(client.dropped(), 900);
    assert_eq!(client.shutdown(Duration::from_millis(200)).await.unwrap_err().count, 100);
    assert_eq!(client.dropped(), 1000);
}

#[tokio::test]
async fn the_python_example_reports_from_the_proto() {
    let aggregator = Aggregator::start(&[]).await;
    let python = || {
        let mut python = tool("python3");
        python.current_dir(&aggregator.service.folder).env("PYTHONPATH", ".");
        python
    };
    let include = format!("-I{REPOSITORY}/proto");
    let generate = [
        "-m",
        "grpc_tools.protoc",
        &include,
        "--python_out=.",
        "--grpc_python_out=.",
        "purser/stats/v1/stats.proto",
    ];
    let generated = run(python(), &generate, "").await;
    assert_eq!(
        generated.code,
        Some(0),
        "use tests/run, which installs grpcio-tools: {}",
        generated.stderr
    );

    let example =
        [format!("{REPOSITORY}/docs/examples/report.py"), aggregator.service.grpc.to_string()];
    run(python(), &[&example[0], &example[1]], "").await.success();
    assert_eq!(
        run(python(), &[&example[0], &example[1]], "").await.success(),
        "require-labels: 2 evaluated, 2 blocked\n"
    );
}
