//! Policy statistics as text.

use clap::ValueEnum;
use prost_types::Duration;
use purser_proto::seconds;
use purser_proto::stats::v1::{
    Activity, BlockedNamespace, Figures, Latency, ListPolicyStatsResponse, PolicyStats,
    WatchPolicyStatsResponse,
};

use crate::output::{self, printable, table};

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
        let shown = table(headings, listed.policies.iter().map(|stats| self.row(stats)));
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
        let (policy, engine) = (printable(&stats.policy), printable(or_dash(&stats.engine)));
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
        sections
            .into_iter()
            .filter(|section| section.contains('\n'))
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    fn row(self, stats: &PolicyStats) -> [String; 8] {
        let figures = self.figures(stats);
        let cell = |show: fn(&Figures) -> String| figures.map_or_else(|| "-".into(), show);
        [
            stats.policy.clone(),
            or_dash(&stats.engine).into(),
            cell(|figures| figures.evaluations.to_string()),
            cell(|figures| figures.blocked.to_string()),
            cell(|figures| {
                mean(figures.phases().filter_map(|(_, latency)| latency.sum), figures.evaluations)
            }),
            cell(|figures| p99(figures.mutation.as_ref())),
            cell(|figures| p99(figures.validation.as_ref())),
            cell(|figures| p99(figures.generation.as_ref())),
        ]
    }

    fn activity(self, stats: &PolicyStats) -> Option<&Activity> {
        if self.background { stats.background_scan.as_ref() } else { stats.admission.as_ref() }
    }

    fn figures(self, stats: &PolicyStats) -> Option<&Figures> {
        let activity = self.activity(stats)?;
        match self.window {
            Window::Total => activity.total.as_ref(),
            Window::LastFiveMinutes => activity.last_five_minutes.as_ref(),
            Window::LastHour => activity.last_hour.as_ref(),
        }
    }
}

fn summary(figures: &Figures) -> String {
    let results = figures
        .results
        .iter()
        .map(|count| format!("{} {}", count.evaluations, count.result().label()));
    format!(
        "Since:         {}\nEvaluations:   {}\nResults:       {}\nRules applied: {}\nBlocked:       {}",
        output::time(figures.since),
        figures.evaluations,
        or_dash(&results.collect::<Vec<_>>().join(", ")),
        figures.rules_applied,
        figures.blocked,
    )
}

fn latencies(figures: &Figures) -> String {
    let rows = figures.phases().map(|(phase, latency)| {
        let [mean, p50, p90, p99, max] =
            [latency.mean, latency.p50, latency.p90, latency.p99, latency.max].map(shown);
        [phase.into(), latency.count.to_string(), mean, p50, p90, p99, max]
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
    let row = |BlockedNamespace { namespace, blocked_at_least: least, blocked_at_most: most }: &BlockedNamespace| {
        [namespace.clone(), if least == most { least.to_string() } else { format!("{least} to {most}") }]
    };
    table(["NAMESPACE (IN TOTAL)", ">BLOCKED"], activity.most_blocked_namespaces.iter().map(row))
}

/// A policy that reports no times has an unknown cost, not a cost of zero.
fn mean(times: impl IntoIterator<Item = Duration>, evaluations: u64) -> String {
    let total: f64 = times.into_iter().map(seconds).sum();
    if total > 0.0 { output::latency(total / evaluations as f64) } else { "-".into() }
}

fn p99(latency: Option<&Latency>) -> String {
    shown(latency.and_then(|latency| latency.p99))
}

fn shown(time: Option<Duration>) -> String {
    time.map_or_else(|| "-".into(), |time| output::latency(seconds(time)))
}

fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}
