//! The `purser_policy_*` families. A figure that is unavailable has no series.

#[cfg(test)]
mod tests;
mod times;
mod webhooks;

use purser_api_helpers::{FiguresExt, Pages, PrecisionExt, ResultExt};
use purser_proto::stats::v1::{
    Activity, Figures, ListPolicyStatsRequest, ListPolicyStatsResponse, PolicyStats, SourceStatus,
};
use purser_service::Channel;
use tonic::Status;

use self::times::{add_times, seconds};
use self::webhooks::Webhooks;
use crate::exposition::{Family, Labels};

const PAGE_SIZE: u32 = 500;

pub(super) async fn collect(channel: Channel) -> Result<Vec<Family>, Status> {
    let request =
        ListPolicyStatsRequest { page_size: PAGE_SIZE, totals_only: true, ..Default::default() };
    let (mut pages, mut families) = (Pages::new(channel, request), Families::new());
    let mut next = pages.next().await?;
    while let Some(page) = next {
        let written = tokio::task::spawn_blocking(move || families.with_page(&page));
        // The aggregator prepares the next page while this one is written.
        next = pages.next().await?;
        families = written.await.map_err(|error| Status::internal(error.to_string()))?;
    }
    Ok(families.into_vec())
}

/// Each counter's name and help, in the order of [`Figures::counts`].
const COUNTS: [(&str, &str); 7] = [
    ("purser_policy_evaluations_total", "Admission requests that the policy evaluated."),
    ("purser_policy_rules_applied_total", "Rules that the policy applied at admission."),
    ("purser_policy_blocked_total", "Resources that the policy refused."),
    ("purser_policy_warned_total", "Violations of the policy that gave the client a warning."),
    ("purser_policy_audited_total", "Violations of the policy that were only recorded."),
    ("purser_policy_errors_total", "Evaluations at admission that broke."),
    ("purser_policy_failed_open_total", "Errors after which the request was let through."),
];

struct Families {
    counts: [Family; COUNTS.len()],
    results: Family,
    duration: Family,
    precision: Family,
    scans: Family,
    scan_results: Family,
    scan_seconds: Family,
    engine_overflow: Family,
    sources: Family,
    webhooks: Webhooks,
}

impl Families {
    fn new() -> Self {
        Self {
            counts: COUNTS.map(|(name, help)| Family::counter(name, help)),
            results: Family::counter(
                "purser_policy_results_total",
                "Evaluations at admission that stated a result.",
            ),
            duration: Family::histogram(
                "purser_policy_duration_seconds",
                "Time that the policy took at admission, by phase.",
            ),
            precision: Family::gauge(
                "purser_policy_precision_info",
                "Whether each figure at admission is exact, at_least, at_most, an estimate or unavailable.",
            ),
            scans: Family::counter(
                "purser_policy_scan_evaluations_total",
                "Evaluations in background scans.",
            ),
            scan_results: Family::counter(
                "purser_policy_scan_results_total",
                "Evaluations in background scans that stated a result.",
            ),
            scan_seconds: Family::counter(
                "purser_policy_scan_seconds_total",
                "Time that the policy took in background scans.",
            ),
            engine_overflow: Family::counter(
                "purser_policy_engine_overflow_total",
                "Evaluations that the engine's own metrics could not keep apart.",
            ),
            sources: Family::gauge(
                "purser_policy_source_up",
                "Whether an engine is being read in full. If not, its policies' counters stand still.",
            ),
            webhooks: Webhooks::new(),
        }
    }

    fn with_page(mut self, page: &ListPolicyStatsResponse) -> Self {
        page.policies.iter().for_each(|policy| self.add(policy));
        page.sources.iter().for_each(|source| self.add_source(source));
        self
    }

    fn add(&mut self, policy: &PolicyStats) {
        let optional = [("engine", &policy.engine), ("cluster", &policy.cluster)];
        let with_origin = |labels: Labels| {
            let given = optional.into_iter().filter(|(_, value)| !value.is_empty());
            given.fold(labels, |labels, (name, value)| labels.with(name, value))
        };
        let labels = with_origin(Labels::new([("policy", &policy.policy)]));
        match total(&policy.admission) {
            // These two count requests that policies count too, so they are families of their own.
            Some(figures) if policy.webhook => {
                self.webhooks
                    .add(&with_origin(Labels::new([("webhook", &policy.policy)])), figures);
            }
            Some(figures) if policy.overflow && !policy.engine.is_empty() => {
                self.engine_overflow.sample(&with_origin(Labels::default()), figures.evaluations());
            }
            Some(figures) => self.add_admission(&labels, figures),
            None => {}
        }
        if let Some(figures) = total(&policy.background_scan) {
            self.add_scans(&labels, figures);
        }
    }

    fn add_source(&mut self, SourceStatus { source, cluster, up, .. }: &SourceStatus) {
        let labels = Labels::new([("source", source)]);
        let labels = if cluster.is_empty() { labels } else { labels.with("cluster", cluster) };
        self.sources.sample(&labels, u8::from(*up));
    }

    fn add_admission(&mut self, labels: &Labels, figures: &Figures) {
        let mut precisions = labels.clone();
        for (family, (name, count, precision)) in self.counts.iter_mut().zip(figures.counts()) {
            precisions = precisions.with(name, precision.label());
            if precision.is_available() {
                family.sample(labels, count);
            }
        }
        self.precision.sample(&precisions.with("time", figures.precisions().time().label()), 1);
        add_results(&mut self.results, labels, figures);
        for (phase, latency) in figures.phases() {
            add_times(&mut self.duration, &labels.clone().with("phase", phase), latency);
        }
    }

    fn add_scans(&mut self, labels: &Labels, figures: &Figures) {
        self.scans.sample(labels, figures.evaluations());
        add_results(&mut self.scan_results, labels, figures);
        if figures.precisions().time().is_available() {
            let time = figures.phases().fold(0.0, |sum, (_, latency)| sum + seconds(latency));
            self.scan_seconds.sample(labels, time);
        }
    }

    fn into_vec(self) -> Vec<Family> {
        let admission = [self.results, self.duration, self.precision];
        let rest =
            [self.scans, self.scan_results, self.scan_seconds, self.engine_overflow, self.sources];
        self.counts.into_iter().chain(admission).chain(rest).chain(self.webhooks.0).collect()
    }
}

fn total(activity: &Option<Activity>) -> Option<&Figures> {
    activity.as_ref()?.total.as_deref()
}

fn add_results(family: &mut Family, labels: &Labels, figures: &Figures) {
    for count in &figures.results {
        family.sample(&labels.clone().with("result", count.result().label()), count.evaluations);
    }
}
