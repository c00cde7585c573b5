//! Reads policies from the store as the API's messages.

use std::sync::Arc;

use prost_types::{Duration, Timestamp};
use purser_proto::stats::v1;
use purser_stats_core::{Cause, Figures, Histogram, Latency, Micros, Outcome, PolicyKey, Window};

use super::error::ApiError;
use crate::store::{Record, Store};

/// How many policies one turn of the store reads, so that reports do not wait long behind it.
pub(super) const CHUNK: usize = 250;
/// The longest that protobuf allows.
const MAX_SECONDS: u128 = 315_576_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Full,
    TotalsOnly,
}

pub(super) async fn read(
    store: &dyn Store,
    keys: Vec<Arc<PolicyKey>>,
    detail: Detail,
) -> Result<Vec<v1::PolicyStats>, ApiError> {
    let windows: &[Window] = if detail == Detail::Full { &Window::ALL } else { &[Window::Total] };
    let parts =
        Cause::ALL.into_iter().flat_map(|cause| windows.iter().map(move |window| (cause, *window)));
    let records = store.read(keys, parts.collect()).await?;
    Ok(records.iter().map(|record| policy_stats(record, detail)).collect())
}

pub(super) fn name_only(key: &PolicyKey) -> v1::PolicyStats {
    v1::PolicyStats {
        policy: key.name.to_string(),
        engine: key.engine.to_string(),
        overflow: key.is_overflow(),
        ..v1::PolicyStats::default()
    }
}

fn policy_stats(record: &Record, detail: Detail) -> v1::PolicyStats {
    v1::PolicyStats {
        last_report_time: Some(timestamp(record.policy.last_report)),
        admission: activity(record, Cause::Admission, detail),
        background_scan: activity(record, Cause::BackgroundScan, detail),
        ..name_only(&record.policy.key)
    }
}

fn activity(record: &Record, cause: Cause, detail: Detail) -> Option<v1::Activity> {
    let total = record.part((cause, Window::Total))?;
    let of = |window: Window| {
        let since = window.start(record.read_at).max(record.policy.first_report);
        Some(figures(
            record.part((cause, window)).map_or(&Figures::default(), |tally| &tally.figures),
            since,
        ))
    };
    if detail == Detail::TotalsOnly {
        return Some(v1::Activity { total: of(Window::Total), ..v1::Activity::default() });
    }
    let rules = total.rules.iter().map(|(rule, figures)| v1::RuleFigures {
        rule: rule.into(),
        evaluations: figures.evaluations,
        blocked: figures.blocked,
        time: duration(figures.nanos),
    });
    let namespaces = total.namespaces.ranked().into_iter().map(
        |(namespace, blocked_at_least, blocked_at_most)| v1::BlockedNamespace {
            namespace: namespace.into(),
            blocked_at_least,
            blocked_at_most,
        },
    );
    Some(v1::Activity {
        total: of(Window::Total),
        last_five_minutes: of(Window::LastFiveMinutes),
        last_hour: of(Window::LastHour),
        rules: rules.collect(),
        most_blocked_namespaces: namespaces.collect(),
    })
}

fn figures(figures: &Figures, since: Micros) -> v1::Figures {
    let [mutation, validation, generation] = figures.phases.each_ref().map(latency);
    let results =
        Outcome::ALL.into_iter().filter(|outcome| *outcome != Outcome::Unstated).map(|outcome| {
            v1::ResultCount {
                result: v1::Result::from(outcome).into(),
                evaluations: figures.evaluations_with(outcome),
            }
        });
    v1::Figures {
        since: Some(timestamp(since)),
        evaluations: figures.evaluations(),
        rules_applied: figures.rules_applied,
        blocked: figures.blocked,
        mutation,
        validation,
        generation,
        results: results.filter(|count| count.evaluations > 0).collect(),
        precision: Some(v1::Precisions {
            evaluations: v1::Precision::Exact.into(),
            rules_applied: v1::Precision::Exact.into(),
            blocked: v1::Precision::Exact.into(),
            time: v1::Precision::Exact.into(),
            mean: v1::Precision::Exact.into(),
            ..v1::Precisions::default()
        }),
        ..v1::Figures::default()
    }
}

fn latency(latency: &Latency) -> Option<v1::Latency> {
    let (offset, counts) = latency.histogram.buckets();
    (latency.count > 0).then(|| v1::Latency {
        count: latency.count,
        sum: duration(latency.sum),
        max: duration(latency.max.into()),
        mean: duration(latency.mean()),
        p50: duration(latency.percentile(50).into()),
        p90: duration(latency.percentile(90).into()),
        p99: duration(latency.percentile(99).into()),
        histogram: Some(v1::Histogram { scale: Histogram::SCALE, offset, counts: counts.into() }),
        buckets: None,
    })
}

fn duration(nanos: u128) -> Option<Duration> {
    Some(Duration {
        seconds: (nanos / 1_000_000_000).min(MAX_SECONDS) as i64,
        nanos: (nanos % 1_000_000_000) as i32,
    })
}

fn timestamp(micros: Micros) -> Timestamp {
    Timestamp {
        seconds: micros.div_euclid(1_000_000),
        nanos: micros.rem_euclid(1_000_000) as i32 * 1000,
    }
}
