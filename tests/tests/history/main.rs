//! Violations, figures by range, `purser impact`, and a store that is damaged or upgraded.

mod audit;
mod cluster;
mod damage;
mod migration;
mod queries;
mod standing;

use std::time::{Duration, SystemTime};

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{PolicyStat, ReportRequest};
use purser_tests::{Output, Running, binary, eventually, run};
use serde_json::Value;

const AGGREGATOR: &str = "stats-aggregator";

/// Runs a command whose words are parted by spaces.
async fn purser(aggregator: &Running, command: &str) -> Output {
    let args = format!("{command} --stats-aggregator={}", aggregator.grpc_url());
    run(binary("purser"), &Vec::from_iter(args.split_whitespace()), "").await
}

async fn json(aggregator: &Running, command: &str) -> Value {
    purser(aggregator, &format!("{command} -o json")).await.success().parse().unwrap()
}

/// The violations that match, each as some of its fields, in the order of that text.
async fn violations(aggregator: &Running, filter: &str, fields: &str) -> Vec<String> {
    let answer: Value =
        purser(aggregator, &format!("violations {filter} -o json")).await.stdout.parse().unwrap();
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let line = |row: &Value| Vec::from_iter(fields.split(' ').map(|it| text(&row[it]))).join(" ");
    let mut lines = Vec::from_iter(answer["violations"].as_array().unwrap().iter().map(line));
    lines.sort();
    lines
}

async fn expect_violations(aggregator: &Running, filter: &str, fields: &str, expected: &[&str]) {
    eventually(&format!("{filter} to give {expected:?}"), async || {
        let found = violations(aggregator, filter, fields).await;
        if found == expected { Ok(()) } else { Err(found) }
    })
    .await;
}

async fn report(
    aggregator: &Running,
    stats: impl IntoIterator<Item = PolicyStat>,
) -> Result<(), tonic::Status> {
    let request = ReportRequest { stats: stats.into_iter().collect(), ..Default::default() };
    StatsServiceClient::new(aggregator.channel()).report(request).await.map(drop)
}

fn stat(policy: &str) -> PolicyStat {
    PolicyStat {
        policy: policy.into(),
        validation_time: Duration::from_millis(1).try_into().ok(),
        ..Default::default()
    }
}

/// The recorded audit log, as if it had been written this many hours ago.
fn sample_log(hours_ago: u64) -> String {
    let then =
        jiff::Timestamp::try_from(SystemTime::now() - Duration::from_hours(hours_ago)).unwrap();
    include_str!("../../cases/stats/audit.jsonl").replace("2026-12-29T03", &then.to_string()[..13])
}
