//! Reads policies from the store as the API's messages.

use std::sync::Arc;

use purser_proto::stats::v1;
use purser_stats_core::{
    Cause, Count, Engine, Figures, PolicyKey, SourceStatus, Summary, Tally, Window,
};

use super::error::ApiError;
use super::figures::{duration, figures, timestamp};
use crate::store::{Reading, Store};

/// How many policies one turn of the store reads, so that reports do not wait long behind it.
pub(super) const CHUNK: usize = 250;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Full,
    TotalsOnly,
}

pub(super) async fn read(
    store: &Store,
    keys: Vec<Arc<PolicyKey>>,
    detail: Detail,
) -> Result<Vec<v1::PolicyStats>, ApiError> {
    let windows: &[Window] = if detail == Detail::Full { &Window::ALL } else { &[Window::Total] };
    let parts =
        Cause::ALL.into_iter().flat_map(|cause| windows.iter().map(move |window| (cause, *window)));
    let readings = store.read(keys, parts.collect()).await?;
    Ok(readings.iter().map(|reading| policy_stats(reading, detail)).collect())
}

pub(super) fn name_only(key: &PolicyKey) -> v1::PolicyStats {
    v1::PolicyStats {
        policy: key.name.to_string(),
        engine: key.engine.to_string(),
        cluster: key.cluster.to_string(),
        overflow: key.is_overflow(),
        webhook: Engine::named(&key.engine).is_some_and(Engine::is_webhook),
        ..v1::PolicyStats::default()
    }
}

pub(super) fn source_status(status: SourceStatus) -> v1::SourceStatus {
    v1::SourceStatus {
        source: status.source.name().into(),
        cluster: status.cluster.into(),
        up: status.problem.is_none(),
        problem: status.problem.unwrap_or_default(),
        last_whole_time: status.last_whole.map(timestamp),
    }
}

fn policy_stats(reading: &Reading, detail: Detail) -> v1::PolicyStats {
    v1::PolicyStats {
        last_report_time: Some(timestamp(reading.policy.last_report)),
        admission: activity(reading, Cause::Admission, detail),
        background_scan: activity(reading, Cause::BackgroundScan, detail),
        damaged: reading.damaged.clone(),
        ..name_only(&reading.policy.key)
    }
}

fn activity(reading: &Reading, cause: Cause, detail: Detail) -> Option<v1::Activity> {
    let total = reading.part((cause, Window::Total))?;
    let (key, first_report) = (&reading.policy.key, reading.policy.first_report);
    let in_total = Summary::new(key, &total.figures, &total.figures);
    let start = in_total.observed_since().map_or(first_report, |since| since.min(first_report));
    let (quiet, now) = (Figures::default(), reading.read_at);
    let of = |window: Window| {
        let within = reading.part((cause, window)).map_or(&quiet, |tally| &tally.figures);
        let summary = Summary::new(key, within, &total.figures)
            .behind(reading.is_behind || !reading.damaged.is_empty());
        Some(Box::new(figures(summary, window.start(now).max(start))))
    };
    if detail == Detail::TotalsOnly {
        return Some(v1::Activity { total: of(Window::Total), ..v1::Activity::default() });
    }
    Some(v1::Activity {
        total: of(Window::Total),
        last_five_minutes: of(Window::LastFiveMinutes),
        last_hour: of(Window::LastHour),
        ..breakdowns(total, in_total)
    })
}

/// An activity with only its rules and namespaces.
pub(super) fn breakdowns(tally: &Tally, summary: Summary<'_>) -> v1::Activity {
    let rules = tally.rules.iter().map(|(rule, figures)| v1::RuleFigures {
        rule: rule.into(),
        evaluations: figures.evaluations,
        blocked: figures.blocked,
        time: duration(figures.nanos),
    });
    let namespaces = |count| tally.namespaces_of(count, summary.count(count)).into_iter();
    let blocked =
        namespaces(Count::Blocked).map(|(namespace, blocked_at_least, blocked_at_most)| {
            v1::BlockedNamespace { namespace: namespace.into(), blocked_at_least, blocked_at_most }
        });
    let [most_warned_namespaces, most_audited_namespaces] =
        [Count::Warned, Count::Audited].map(|count| {
            namespaces(count)
                .map(|(name, at_least, at_most)| v1::NamespaceCount {
                    namespace: name.into(),
                    at_least,
                    at_most,
                })
                .collect()
        });
    v1::Activity {
        rules: rules.collect(),
        most_blocked_namespaces: blocked.collect(),
        most_warned_namespaces,
        most_audited_namespaces,
        ..v1::Activity::default()
    }
}
