//! Policy statistics as text.

use clap::ValueEnum;
use prost_types::Duration;
use purser_api_helpers::{
    FiguresExt, LatencyExt, PrecisionExt, ResultExt, SourceStatusExt, seconds,
};
use purser_proto::stats::v1::{
    Activity, BlockedNamespace, Figures, Latency, ListPolicyStatsResponse, PolicyStats, Precision,
    SourceStatus, WatchPolicyStatsResponse,
};

use crate::output::{self, printable, table};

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

impl View {
    pub fn list(self, listed: &ListPolicyStatsResponse) -> String {
        let warnings = listed.sources.iter().filter_map(SourceStatus::warning);
        warnings.fold(self.policies(listed), |shown, it| format!("{shown}\n\n{}", printable(&it)))
    }

    fn policies(self, listed: &ListPolicyStatsResponse) -> String {
        if listed.policies.is_empty() {
            return "No policies found.".into();
        }
        let headings = [
            "POLICY",
            "ENGINE",
            ">EVALUATIONS",
            ">BLOCKED",
            ">MEAN",
            ">MUTATE P99",
            ">VALIDATE P99",
            ">GENERATE P99",
        ];
        let rows = listed.policies.iter().map(|stats| self.row(stats));
        let shown = with_legend(table(headings, rows));
        match (listed.total_size as usize).saturating_sub(listed.policies.len()) {
            0 => shown,
            more => format!("{shown}\n... and {more} more"),
        }
    }

    pub fn event(self, event: &WatchPolicyStatsResponse) -> String {
        let Some(stats) = &event.stats else { return String::new() };
        let [policy, engine, evaluations, blocked, mean, ..] =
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
        let (policy, engine) = (printable(&stats.policy), printable(&origin(stats)));
        let heading = format!(
            "Policy:        {policy}\nEngine:        {engine}\nLast report:   {}",
            output::time(stats.last_report_time)
        );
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
        ];
        // A table with no rows is one line.
        let sections = sections.into_iter().filter(|section| section.contains('\n'));
        with_legend(sections.collect::<Vec<_>>().join("\n\n"))
    }

    fn row(self, stats: &PolicyStats) -> [String; 8] {
        let figures = self.figures(stats);
        let cell = |show: fn(&Figures) -> String| figures.map_or_else(|| "-".into(), show);
        [
            stats.policy.clone(),
            origin(stats),
            cell(|figures| figures.precisions().evaluations().mark_count(figures.evaluations())),
            cell(|figures| figures.precisions().blocked().mark_count(figures.blocked())),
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
fn origin(stats: &PolicyStats) -> String {
    match stats.cluster.as_str() {
        "" => or_dash(&stats.engine).into(),
        cluster => format!("{}@{cluster}", or_dash(&stats.engine)),
    }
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
    let precision =
        activity.total.as_deref().map(Figures::precisions).unwrap_or_default().blocked();
    let rows = activity.most_blocked_namespaces.iter().map(|counted| {
        let BlockedNamespace { namespace, blocked_at_least: least, blocked_at_most: most } =
            counted;
        let blocked = match precision {
            Precision::Exact if least != most => format!("{least} to {most}"),
            Precision::AtMost => precision.mark(most),
            _ => precision.mark(least),
        };
        [namespace.clone(), blocked]
    });
    table(["NAMESPACE (IN TOTAL)", ">BLOCKED"], rows)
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

fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}
