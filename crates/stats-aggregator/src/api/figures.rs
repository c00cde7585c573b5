//! One window's figures as the API's message.

use prost_types::{Duration, Timestamp};
use purser_proto::stats::v1;
use purser_stats_core::{Buckets, Count, Histogram, Latency, Micros, Precision, Summary, Times};

/// The longest that protobuf allows.
const MAX_SECONDS: u128 = 315_576_000_000;
const RESULTS: [(v1::Result, Count); 5] = [
    (v1::Result::Pass, Count::Passed),
    (v1::Result::Fail, Count::Failed),
    (v1::Result::Warn, Count::Warned),
    (v1::Result::Error, Count::Errors),
    (v1::Result::Skip, Count::Skipped),
];

pub(super) fn figures(summary: Summary<'_>, since: Micros) -> v1::Figures {
    let is_known = |count| summary.precision(count) != Precision::Unavailable;
    let known = |count| is_known(count).then(|| summary.count(count));
    let results =
        RESULTS.into_iter().filter(|_| is_known(Count::Evaluations)).map(|(result, count)| {
            v1::ResultCount { result: result.into(), evaluations: summary.count(count) }
        });
    let [mutation, validation, generation] = summary.phases().map(|times| match times? {
        Times::Reported(latency) => Some(reported(latency)),
        Times::Observed(buckets) => Some(observed(buckets)),
    });
    v1::Figures {
        since: Some(timestamp(since)),
        evaluations: known(Count::Evaluations),
        rules_applied: known(Count::RulesApplied),
        blocked: known(Count::Blocked),
        warned: known(Count::Warned),
        audited: known(Count::Audited),
        errors: known(Count::Errors),
        failed_open: known(Count::FailedOpen),
        mutation,
        validation,
        generation,
        results: results.filter(|count| count.evaluations > 0).collect(),
        precision: Some(precisions(summary)),
    }
}

fn precisions(summary: Summary<'_>) -> v1::Precisions {
    let of = |count| precision(summary.precision(count));
    v1::Precisions {
        evaluations: of(Count::Evaluations),
        rules_applied: of(Count::RulesApplied),
        blocked: of(Count::Blocked),
        warned: of(Count::Warned),
        audited: of(Count::Audited),
        errors: of(Count::Errors),
        failed_open: of(Count::FailedOpen),
        time: precision(summary.time_precision()),
        mean: precision(summary.mean_precision()),
    }
}

pub(super) fn precision(precision: Precision) -> i32 {
    i32::from(match precision {
        Precision::Exact => v1::Precision::Exact,
        Precision::AtLeast => v1::Precision::AtLeast,
        Precision::AtMost => v1::Precision::AtMost,
        Precision::Estimate => v1::Precision::Estimate,
        Precision::Unavailable => v1::Precision::Unavailable,
    })
}

fn reported(latency: &Latency) -> v1::Latency {
    let (offset, counts) = latency.histogram.buckets();
    v1::Latency {
        count: latency.count,
        sum: duration(latency.sum),
        max: duration(latency.max.into()),
        mean: duration(latency.mean()),
        p50: duration(latency.percentile(50).into()),
        p90: duration(latency.percentile(90).into()),
        p99: duration(latency.percentile(99).into()),
        histogram: Some(v1::Histogram { scale: Histogram::SCALE, offset, counts: counts.into() }),
        buckets: None,
    }
}

fn observed(buckets: &Buckets) -> v1::Latency {
    let (bounds, counts) = buckets.buckets();
    let upper_bounds = bounds.iter().filter_map(|bound| duration((*bound).into())).collect();
    let percentile = |percent| duration(buckets.percentile_at_most(percent)?.into());
    v1::Latency {
        count: buckets.count(),
        sum: duration(buckets.sum()),
        max: None,
        mean: buckets.sum().checked_div(buckets.count().into()).and_then(duration),
        p50: percentile(50),
        p90: percentile(90),
        p99: percentile(99),
        histogram: None,
        buckets: Some(v1::Buckets { upper_bounds, counts: counts.into() }),
    }
}

pub(super) fn duration(nanos: u128) -> Option<Duration> {
    Some(Duration {
        seconds: (nanos / 1_000_000_000).min(MAX_SECONDS) as i64,
        nanos: (nanos % 1_000_000_000) as i32,
    })
}

pub(super) fn timestamp(micros: Micros) -> Timestamp {
    Timestamp {
        seconds: micros.div_euclid(1_000_000),
        nanos: micros.rem_euclid(1_000_000) as i32 * 1000,
    }
}
