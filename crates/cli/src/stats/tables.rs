//! Policy statistics as text.

use clap::ValueEnum;
use prost_types::Duration;
use purser_api_helpers::{
    FiguresExt, LatencyExt, PrecisionExt, ResultExt, SourceStatusExt, coverage_lines, seconds,
};
use purser_proto::stats::v1::{
    Activity, Figures, Latency, ListPolicyStatsResponse, NamespaceCount, PolicyStats, Precision,
    Precisions, SourceStatus, WatchPolicyStatsResponse,
};

use crate::output::{self, or_dash, printable, table};

const LEGEND: &str =
    "≥ at least, ≤ at most, ~ an estimate, n/a not known: the engine's own metrics say no more.";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Window {
    Total,
    #[value(name = "5m")]
    LastFiveMinutes,
    #[value(name = "1h")]
    LastHour,
}

/// Which of a policy's figures are shown.
#[derive(Clone, Copy)]
pub struct View {
    pub window: Window,
    pub background: bool,
}

pub type Row = [String; 10];

/// `listed` is the rest of the answer that gave the rows.
pub fn list(rows: Vec<Row>, listed: &ListPolicyStatsResponse) -> String {
    let mut lines = coverage_lines(listed.coverage.as_ref(), &listed.notes, &listed.damaged);
    lines.extend(listed.sources.iter().filter_map(SourceStatus::warning).map(|it| printable(&it)));
    if rows.is_empty() {
        return crate::output::under("No policies found.".into(), &lines);
    }
    let headings = [
        "POLICY",
        "ENGINE",
        ">EVALUATIONS",
        ">BLOCKED",
        ">WARNED",
        ">AUDITED",
        ">MEAN",
        ">MUTATE P99",
        ">VALIDATE P99",
        ">GENERATE P99",
    ];
    let more = (listed.total_size as usize).saturating_sub(rows.len());
    let shown = with_legend(table(headings, rows));
    crate::output::under(
        if more == 0 { shown } else { format!("{shown}\n... and {more} more") },
        &lines,
    )
}

impl View {
    pub fn event(self, event: &WatchPolicyStatsResponse) -> String {
        let Some(stats) = &event.stats else { return String::new() };
        let [policy, engine, evaluations, blocked, _, _, mean, ..] =
            self.row(stats).map(|cell| printable(&cell));
        if event.removed {
            format!("{policy} engine={engine} removed")
        } else {
            format!(
                "{policy} engine={engine} evaluations={evaluations} blocked={blocked} mean={mean}"
            )
        }
    }

    pub fn details(self, stats: &PolicyStats) -> String {
        let (policy, engine) =
            (printable(&stats.policy), printable(&origin(&stats.engine, &stats.cluster)));
        let mut heading = format!("Policy:        {policy}\nEngine:        {engine}");
        heading.extend(
            stats.last_report_time.map(|it| format!("\nLast report:   {}", output::time(Some(it)))),
        );
        heading.extend(stats.standing_violations.map(|it| format!("\nViolating now: {it}")));
        if !stats.damaged.is_empty() && self.activity(stats).is_none() {
            return heading;
        }
        let (Some(activity), Some(figures)) = (self.activity(stats), self.figures(stats)) else {
            let other = if self.background {
                "admission requests: leave out"
            } else {
                "background scans: add"
            };
            return format!("{heading}\n\nIt has only been reported for {other} --background.");
        };
        let sections = [
            format!("{heading}\n{}", summary(figures)),
            latencies(figures),
            rules(activity),
            namespaces(activity),
            counted(">WARNED", &activity.most_warned_namespaces, activity, Precisions::warned),
            counted(">AUDITED", &activity.most_audited_namespaces, activity, Precisions::audited),
            periods(activity),
        ];
        // A table with no rows is one line.
        let sections = sections.into_iter().filter(|section| section.contains('\n'));
        with_legend(sections.collect::<Vec<_>>().join("\n\n"))
    }

    pub fn row(self, stats: &PolicyStats) -> Row {
        let figures = self.figures(stats);
        let cell = |show: fn(&Figures) -> String| figures.map_or_else(|| "-".into(), show);
        [
            stats.policy.clone(),
            origin(&stats.engine, &stats.cluster),
            cell(|figures| figures.precisions().evaluations().mark_count(figures.evaluations())),
            cell(|figures| figures.precisions().blocked().mark_count(figures.blocked())),
            cell(|figures| if_any(figures.precisions().warned(), figures.warned)),
            cell(|figures| if_any(figures.precisions().audited(), figures.audited)),
            cell(|figures| match figures.mean_seconds() {
                Some(mean) => figures.precisions().mean().mark(output::latency(mean)),
                None => untimed(figures),
            }),
            cell(|figures| p99(figures, figures.mutation.as_ref())),
            cell(|figures| p99(figures, figures.validation.as_ref())),
            cell(|figures| p99(figures, figures.generation.as_ref())),
        ]
    }

    fn activity(self, stats: &PolicyStats) -> Option<&Activity> {
        if self.background { stats.background_scan.as_ref() } else { stats.admission.as_ref() }
    }

    fn figures(self, stats: &PolicyStats) -> Option<&Figures> {
        let activity = self.activity(stats)?;
        match self.window {
            Window::Total => activity.total.as_deref(),
            Window::LastFiveMinutes => activity.last_five_minutes.as_deref(),
            Window::LastHour => activity.last_hour.as_deref(),
        }
    }
}

/// The engine, and the cluster if it has a name.
pub fn origin(engine: &str, cluster: &str) -> String {
    match cluster {
        "" => or_dash(engine).into(),
        cluster => format!("{}@{cluster}", or_dash(engine)),
    }
}

/// Most engines have no such mode, so a dash and not `n/a` stands for a count that they lack.
fn if_any(precision: Precision, count: Option<u64>) -> String {
    count.map_or_else(|| "-".into(), |it| precision.mark_count(it))
}

fn with_legend(shown: String) -> String {
    let is_marked = |word: &str| word == "n/a" || word.starts_with(['≥', '≤', '~']);
    if shown.split_whitespace().any(is_marked) { format!("{shown}\n\n{LEGEND}") } else { shown }
}

fn summary(figures: &Figures) -> String {
    let precision = figures.precisions().evaluations();
    let results = (figures.results.iter())
        .map(|count| format!("{} {}", precision.mark(count.evaluations), count.result().label()));
    let [evaluations, rules_applied, blocked, rest @ ..] = figures.counts();
    let [evaluations, rules_applied, blocked] = [evaluations, rules_applied, blocked]
        .map(|(_, count, precision)| precision.mark_count(count));
    let mut summary = format!(
        "Since:         {}\nEvaluations:   {evaluations}\nResults:       {}\nRules applied: {rules_applied}\nBlocked:       {blocked}",
        output::time(figures.since),
        or_dash(&results.collect::<Vec<_>>().join(", ")),
    );
    let headings = ["Warned:", "Audited:", "Errors:", "Failed open:"];
    for (heading, (_, count, precision)) in headings.into_iter().zip(rest) {
        if precision.is_available() {
            summary += &format!("\n{heading:15}{}", precision.mark_count(count));
        }
    }
    summary
}

fn latencies(figures: &Figures) -> String {
    let rows = figures.phases().map(|(phase, latency)| {
        let [p50, p90, p99] =
            [latency.p50, latency.p90, latency.p99].map(|time| quantile(latency, time));
        let runs = figures.precisions().time().mark(latency.count);
        [phase.into(), runs, shown(latency.mean), p50, p90, p99, shown(latency.max)]
    });
    table(["PHASE", ">RUNS", ">MEAN", ">P50", ">P90", ">P99", ">MAX"], rows)
}

fn rules(activity: &Activity) -> String {
    let rows = activity.rules.iter().map(|rule| {
        [
            rule.rule.clone(),
            rule.evaluations.to_string(),
            rule.blocked.to_string(),
            mean(rule.time, rule.evaluations),
        ]
    });
    table(["RULE (IN TOTAL)", ">EVALUATIONS", ">BLOCKED", ">MEAN"], rows)
}

fn namespaces(activity: &Activity) -> String {
    let counts = activity.most_blocked_namespaces.iter().cloned().map(|it| NamespaceCount {
        namespace: it.namespace,
        at_least: it.blocked_at_least,
        at_most: it.blocked_at_most,
    });
    counted(">BLOCKED", &Vec::from_iter(counts), activity, Precisions::blocked)
}

fn counted(
    heading: &str,
    counts: &[NamespaceCount],
    activity: &Activity,
    precision: fn(&Precisions) -> Precision,
) -> String {
    let precision =
        precision(&activity.total.as_deref().map(Figures::precisions).unwrap_or_default());
    let rows = counts.iter().map(|NamespaceCount { namespace, at_least: least, at_most: most }| {
        let count = match precision {
            Precision::Exact if least != most => format!("{least} to {most}"),
            Precision::AtMost => precision.mark(most),
            _ => precision.mark(least),
        };
        [namespace.clone(), count]
    });
    table(["NAMESPACE (IN TOTAL)", heading], rows)
}

fn periods(activity: &Activity) -> String {
    let rows = activity.periods.iter().map(|figures| {
        let precisions = figures.precisions();
        [
            output::time(figures.since),
            precisions.evaluations().mark_count(figures.evaluations()),
            precisions.blocked().mark_count(figures.blocked()),
            if_any(precisions.warned(), figures.warned),
            if_any(precisions.audited(), figures.audited),
            figures
                .mean_seconds()
                .map_or_else(|| untimed(figures), |it| precisions.mean().mark(output::latency(it))),
        ]
    });
    table(["PERIOD", ">EVALUATIONS", ">BLOCKED", ">WARNED", ">AUDITED", ">MEAN"], rows)
}

/// A policy that reports no times has an unknown cost, not a cost of zero.
fn mean(times: impl IntoIterator<Item = Duration>, evaluations: u64) -> String {
    let total: f64 = times.into_iter().map(seconds).sum();
    if total > 0.0 { output::latency(total / evaluations as f64) } else { "-".into() }
}

fn p99(figures: &Figures, latency: Option<&Latency>) -> String {
    latency.map_or_else(|| untimed(figures), |latency| quantile(latency, latency.p99))
}

/// A dash means that it did not run.
fn untimed(figures: &Figures) -> String {
    if figures.precisions().time().is_available() { "-".into() } else { shown(None) }
}

/// One that lies beyond an engine's last bucket is at least that bucket's end.
fn quantile(latency: &Latency, time: Option<Duration>) -> String {
    match (time, latency.buckets.as_ref().and_then(|buckets| buckets.upper_bounds.last())) {
        (Some(_), _) => latency.quantile_precision().mark(shown(time)),
        (None, Some(last)) => Precision::AtLeast.mark(shown(Some(*last))),
        (None, None) => shown(None),
    }
}

fn shown(time: Option<Duration>) -> String {
    time.map_or_else(|| "n/a".into(), |time| output::latency(seconds(time)))
}
