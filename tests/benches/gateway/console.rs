//! The time to each view, the services' answers included.

use std::time::{Duration, Instant};

use clap::Parser;
use prost_types::Timestamp;
use purser_proto::stats::v1::{PolicyStat, TimeRange};
use purser_stats_aggregator::{Flags, PastReports, backfill};
use purser_tests::crowd::{Crowd, POLICIES, VIEWS};
use purser_tests::{http_get, median};
use tempfile::TempDir;

const ROUNDS: usize = 7;
const STEP_SECONDS: i64 = 15 * 60;
const STEPS_A_DAY: i64 = 24 * 4;

pub async fn run() {
    time_views("Each policy ran once", Crowd::start(&[]).await).await;

    let folder = TempDir::new().unwrap();
    let store = format!("--store=sqlite://{}", folder.path().join("stats.db").display());
    backfill(Flags::parse_from(["stats-aggregator", &store]), busy_day()).await.unwrap();
    time_views("Each policy ran all day", Crowd::start(&[&store]).await).await;
}

fn busy_day() -> impl Iterator<Item = PastReports> {
    let present = jiff::Timestamp::now().as_second() / STEP_SECONDS;
    (present - STEPS_A_DAY..present).map(|step| {
        let [since, until] =
            [step, step + 1].map(|it| Some(Timestamp { seconds: it * STEP_SECONDS, nanos: 0 }));
        let stats = (0..POLICIES).map(|number| PolicyStat {
            policy: format!("policy-{number}"),
            engine: "bulk".into(),
            validation_time: Duration::from_micros(100 << (step % 4)).try_into().ok(),
            ..Default::default()
        });
        PastReports { range: TimeRange { since, until }, stats: stats.collect(), usage: Vec::new() }
    })
}

async fn time_views(history: &str, crowd: Crowd) {
    println!("\n| {history} | Median of {ROUNDS}, ms | Slowest |\n|---|--:|--:|");
    for view in VIEWS {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            let began = Instant::now();
            let page = http_get(&crowd.gateway.http_url(&format!("/{view}"))).await.unwrap();
            times.push(began.elapsed().as_secs_f64() * 1e3);
            assert!(!page.contains("did not answer"), "{page}");
        }
        println!(
            "| /{view} | {:.0} | {:.0} |",
            median(times.clone()),
            times.into_iter().fold(0.0, f64::max)
        );
    }
}
