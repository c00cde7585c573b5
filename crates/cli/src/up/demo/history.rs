//! A made-up day, with one bad hour and one gap.

use std::ops::Range;

use anyhow::Context;
use clap::Parser;
use prost_types::Timestamp;
use purser_proto::stats::v1::{TimeRange, Usage};
use purser_stats_aggregator::{Flags, PastReports, backfill};

use super::teams::{CI, CI_CPU, CPU, TEAM, TEAM_CPU};
use super::traffic;

const HOUR: i64 = 3600;
const STEP: i64 = 300;
const REQUESTS_IN_STEP: usize = 30;
/// Seconds ago.
const TROUBLE: Range<i64> = 9 * HOUR..10 * HOUR;
const GAP: Range<i64> = 15 * HOUR..15 * HOUR + 8 * STEP;

pub async fn write(store: &str, now: i64) -> anyhow::Result<()> {
    let past = steps(now).map(|step| {
        let trouble = if TROUBLE.contains(&(now - step.start)) { 8.0 } else { 1.0 };
        let [since, until] =
            [step.start, step.end].map(|seconds| Some(Timestamp { seconds, nanos: 0 }));
        let stats = (0..REQUESTS_IN_STEP).flat_map(|_| traffic::one_request(trouble)).collect();
        PastReports { range: TimeRange { since, until }, stats, usage: usage(&step) }
    });
    let flags = Flags::try_parse_from(["stats-aggregator", &format!("--store={store}")])?;
    backfill(flags, past).await.context("cannot write the demo's history")
}

/// The cpu hours that the CI team has held since a time.
pub fn ci_hours(since: i64, now: i64) -> f64 {
    steps(now)
        .filter(|it| it.start >= since)
        .map(|it| ci_demand(it.start).min(CI_CPU) * hours(&it))
        .sum()
}

pub fn began(now: i64) -> i64 {
    (now - 24 * HOUR).div_euclid(HOUR) * HOUR
}

fn steps(now: i64) -> impl Iterator<Item = Range<i64>> {
    let starts =
        (began(now)..now).step_by(STEP as usize).filter(move |it| !GAP.contains(&(now - it)));
    starts.map(move |it| it..now.min(it + STEP))
}

fn hours(step: &Range<i64>) -> f64 {
    (step.end - step.start) as f64 / HOUR as f64
}

/// Pods of one core each.
fn ci_demand(time: i64) -> f64 {
    (time / HOUR * 5 % 9) as f64
}

fn usage(step: &Range<i64>) -> Vec<Usage> {
    let (shop, demand) =
        (1.0 + (step.start / HOUR % 24 - 12).abs() as f64 / 4.0, ci_demand(step.start));
    let batch = demand.min(CI_CPU);
    let rows = [
        (["demo-shop", "", ""], CPU, shop, None),
        (["demo-shop", "", "Deployment/web"], CPU, shop, None),
        (["demo-shop", "", ""], "pods", 4.0 * shop, None),
        (["", TEAM, ""], CPU, shop, Some(TEAM_CPU)),
        (["demo-batch", "", ""], CPU, batch, None),
        (["demo-batch", "", "Job/train"], CPU, batch, None),
        (["demo-batch", "", ""], "pods", batch, None),
        (["", CI, ""], CPU, batch, Some(CI_CPU)),
        (["", CI, ""], "waiting-pods", demand - batch, None),
    ];
    let row = |(names, resource, peak, limit): ([&str; 3], &str, f64, _)| {
        let [namespace, quota, workload] = names.map(String::from);
        Usage {
            namespace,
            quota,
            workload,
            resource: resource.into(),
            hours: peak * hours(step),
            peak,
            limit,
            ..Usage::default()
        }
    };
    rows.into_iter().filter(|it| it.2 > 0.0).map(row).collect()
}
