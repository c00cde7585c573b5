//! Stores and exports that released versions wrote, in `tests/released/store-FORMAT`.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use purser_proto::otlp::metrics_service_client::MetricsServiceClient;
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{
    self, GetPolicyStatsRequest, PolicyStat, PolicyStats, ReportRequest,
};
use purser_tests::{KyvernoExport, Postgres, Running, binary, checkout, run, tool};
use tempfile::TempDir;

const NEWEST_FORMAT: u32 = 2;
const POLICY: &str = "require-lábels";

fn released(format: u32, file: &str) -> PathBuf {
    checkout(&format!("tests/released/store-{format}")).join(file)
}

async fn aggregator(store: &str) -> Running {
    Running::start("stats-aggregator", &["--store", store]).await
}

fn sqlite(path: &Path) -> String {
    format!("sqlite://{}", path.display())
}

async fn purser_stats(aggregator: &Running, action: &str, file: &Path) {
    let args =
        ["stats", action, file.to_str().unwrap(), "--stats-aggregator", &aggregator.grpc_url()];
    run(binary("purser"), &args, "").await.success();
}

fn millis(millis: u64) -> Option<prost_types::Duration> {
    Duration::from_millis(millis).try_into().ok()
}

/// Sends one batch and one push, and returns whether the batch was a duplicate.
async fn send(aggregator: &Running, round: u64) -> bool {
    let passed = PolicyStat {
        policy: POLICY.into(),
        mutation_time: millis(1),
        validation_time: millis(3 * round),
        rules_applied: 2,
        rule: "has-owner".into(),
        result: v1::Result::Pass.into(),
        ..PolicyStat::default()
    };
    let (namespace, result) = ("team-a".into(), v1::Result::Fail.into());
    let blocked = PolicyStat { blocked: true, namespace, result, ..passed.clone() };
    let scanned = PolicyStat { cause: v1::Cause::BackgroundScan.into(), ..passed.clone() };
    let (sender, stats) = ("engine-0-7f3a9c".into(), vec![passed, blocked, scanned]);
    let batch = ReportRequest { sender, sequence: round, stats, ..ReportRequest::default() };
    let reply = StatsServiceClient::new(aggregator.channel()).report(batch).await.unwrap();

    let mut export = KyvernoExport::new(1_700_000_000_000_000_000);
    export.resource.push(("k8s.cluster.name", "west"));
    export.refused("pushed", [("team-b".into(), 5 * round)]);
    MetricsServiceClient::new(aggregator.channel()).export(export.into_request()).await.unwrap();
    reply.into_inner().duplicate
}

async fn get(aggregator: &Running, policy: &str) -> PolicyStats {
    let request = GetPolicyStatsRequest { policy: policy.into(), ..Default::default() };
    let answer = StatsServiceClient::new(aggregator.channel()).get_policy_stats(request).await;
    answer.unwrap().into_inner().stats.unwrap()
}

/// What the rounds from 1 to `rounds` add up to.
async fn assert_holds(aggregator: &Running, rounds: u64) {
    let reported = get(aggregator, POLICY).await;
    assert_eq!(reported.background_scan.unwrap().total.unwrap().evaluations(), rounds);
    let v1::Activity { total, rules, most_blocked_namespaces, .. } = reported.admission.unwrap();
    let total = total.unwrap();
    let counts = [total.evaluations(), total.rules_applied(), total.blocked()];
    assert_eq!(counts, [2 * rounds, 4 * rounds, rounds]);
    assert_eq!(Vec::from_iter(total.results.iter().map(|it| it.evaluations)), [rounds; 2]);
    assert_eq!(total.mutation.unwrap().sum, millis(2 * rounds));
    let times = total.validation.unwrap();
    assert_eq!((times.sum, times.max), (millis(3 * rounds * (rounds + 1)), millis(3 * rounds)));
    assert_eq!(times.histogram.unwrap().counts.iter().sum::<u64>(), 2 * rounds);
    assert_eq!((&*rules[0].rule, rules[0].blocked), ("has-owner", rounds));
    let first = &most_blocked_namespaces[0];
    assert_eq!((&*first.namespace, first.blocked_at_least), ("team-a", rounds));

    let pushed = get(aggregator, "pushed").await;
    assert_eq!((&*pushed.engine, &*pushed.cluster), ("kyverno", "west"));
    let admission = pushed.admission.unwrap();
    assert_eq!(admission.most_blocked_namespaces[0].blocked_at_least, 5 * rounds);
    let total = admission.total.unwrap();
    assert_eq!((total.blocked(), total.validation.unwrap().sum), (5 * rounds, millis(15 * rounds)));
}

/// It has its figures, remembers its senders and baselines, and goes on counting.
async fn assert_is_whole(aggregator: &Running) {
    assert_eq!(get(aggregator, POLICY).await.damaged, [""; 0]);
    assert_holds(aggregator, 2).await;
    assert!(send(aggregator, 2).await, "a resent batch was counted");
    assert_holds(aggregator, 2).await;
    assert!(!send(aggregator, 3).await);
    assert_holds(aggregator, 3).await;
}

#[tokio::test]
async fn a_released_sqlite_store_opens_whole() {
    for format in 1..=NEWEST_FORMAT {
        let folder = TempDir::new().unwrap();
        let copy = folder.path().join("stats.db");
        fs::copy(released(format, "sqlite.db"), &copy).unwrap();
        assert_is_whole(&aggregator(&sqlite(&copy)).await).await;
    }
}

#[tokio::test]
async fn a_released_postgresql_store_opens_whole() {
    for format in 1..=NEWEST_FORMAT {
        let database = Postgres::start();
        database.sql(&fs::read_to_string(released(format, "postgresql.sql")).unwrap()).unwrap();
        assert_is_whole(&aggregator(&database.url()).await).await;
    }
}

#[tokio::test]
async fn a_released_export_imports_whole_into_either_engine() {
    for format in 1..=NEWEST_FORMAT {
        let database = Postgres::start();
        for store in ["sqlite://stats.db", &database.url()] {
            let aggregator = aggregator(store).await;
            purser_stats(&aggregator, "import", &released(format, "export.bin")).await;
            assert_is_whole(&aggregator).await;
        }
    }
}

#[tokio::test]
#[ignore = "run once for each new store format"]
async fn write_the_files_of_a_new_format() {
    fs::create_dir(released(NEWEST_FORMAT, "")).expect("a released format's files never change");
    let (folder, database) = (TempDir::new().unwrap(), Postgres::start());
    let file = folder.path().join("stats.db");
    for store in [sqlite(&file), database.url()] {
        let mut aggregator = aggregator(&store).await;
        send(&aggregator, 1).await;
        // An export moves the first round into slots. A kill leaves the second in the journal.
        purser_stats(&aggregator, "export", &folder.path().join("first")).await;
        fs::remove_file(folder.path().join("first")).unwrap();
        send(&aggregator, 2).await;
        aggregator.process.kill();
    }
    let checkpoint = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('PRAGMA wal_checkpoint(TRUNCATE)')";
    run(tool("python3"), &["-c", checkpoint, file.to_str().unwrap()], "").await.success();
    fs::copy(&file, released(NEWEST_FORMAT, "sqlite.db")).unwrap();
    let dump =
        run(tool("pg_dump"), &["--inserts", "--no-owner", &database.url()], "").await.success();
    let statements =
        dump.lines().filter(|line| !(line.is_empty() || line.starts_with(['\\', '-'])));
    let statements = String::from_iter(statements.flat_map(|line| [line, "\n"]));
    fs::write(released(NEWEST_FORMAT, "postgresql.sql"), statements).unwrap();
    purser_stats(
        &aggregator(&sqlite(&file)).await,
        "export",
        &released(NEWEST_FORMAT, "export.bin"),
    )
    .await;
}
