//! The `purser_policy_*` families.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{Figures, Histogram, Latency, ListPolicyStatsRequest, PolicyStats};
use purser_service::Channel;
use tonic::Status;

use crate::exposition::{Family, Labels};

/// 244 µs to 8 s. Powers of two are edges of the aggregator's own buckets, so the counts are exact.
const BOUND_POWERS: RangeInclusive<i32> = -12..=3;
static BOUNDS: LazyLock<Vec<(i32, String)>> =
    LazyLock::new(|| BOUND_POWERS.map(|power| (power, 2f64.powi(power).to_string())).collect());

pub(super) async fn collect(channel: Channel) -> Result<Vec<Family>, Status> {
    let mut client = StatsServiceClient::new(channel);
    let mut request =
        ListPolicyStatsRequest { page_size: 1000, totals_only: true, ..Default::default() };
    let mut families = Families::new();
    loop {
        let page = client.list_policy_stats(request.clone()).await?.into_inner();
        page.policies.iter().for_each(|policy| families.add(policy));
        if page.next_page_token.is_empty() {
            return Ok(families.into_vec());
        }
        request.page_token = page.next_page_token;
    }
}

struct Families {
    evaluations: Family,
    rules_applied: Family,
    blocked: Family,
    results: Family,
    duration: Family,
    scans: Family,
    scan_results: Family,
    scan_seconds: Family,
}

impl Families {
    fn new() -> Self {
        Self {
            evaluations: Family::counter(
                "purser_policy_evaluations_total",
                "Admission requests that the policy evaluated.",
            ),
            rules_applied: Family::counter(
                "purser_policy_rules_applied_total",
                "Rules that the policy applied at admission.",
            ),
            blocked: Family::counter(
                "purser_policy_blocked_total",
                "Resources that the policy refused.",
            ),
            results: Family::counter(
                "purser_policy_results_total",
                "Evaluations at admission that stated a result.",
            ),
            duration: Family::histogram(
                "purser_policy_duration_seconds",
                "Time that the policy took at admission, by phase.",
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
        }
    }

    fn add(&mut self, policy: &PolicyStats) {
        let mut labels = Labels::new([("policy", &policy.policy)]);
        if !policy.engine.is_empty() {
            labels = labels.with("engine", &policy.engine);
        }
        if let Some(figures) =
            policy.admission.as_ref().and_then(|activity| activity.total.as_ref())
        {
            self.evaluations.sample(&labels, figures.evaluations);
            self.rules_applied.sample(&labels, figures.rules_applied);
            self.blocked.sample(&labels, figures.blocked);
            add_results(&mut self.results, &labels, figures);
            for (phase, latency) in figures.phases() {
                let buckets = latency.histogram.iter().flat_map(cumulative);
                self.duration.distribution(
                    &labels.clone().with("phase", phase),
                    buckets,
                    seconds(latency),
                    latency.count,
                );
            }
        }
        if let Some(figures) =
            policy.background_scan.as_ref().and_then(|activity| activity.total.as_ref())
        {
            self.scans.sample(&labels, figures.evaluations);
            add_results(&mut self.scan_results, &labels, figures);
            self.scan_seconds.sample(
                &labels,
                figures.phases().fold(0.0, |sum, (_, latency)| sum + seconds(latency)),
            );
        }
    }

    fn into_vec(self) -> Vec<Family> {
        let Self {
            evaluations,
            rules_applied,
            blocked,
            results,
            duration,
            scans,
            scan_results,
            scan_seconds,
        } = self;
        vec![
            evaluations,
            rules_applied,
            blocked,
            results,
            duration,
            scans,
            scan_results,
            scan_seconds,
        ]
    }
}

fn add_results(family: &mut Family, labels: &Labels, figures: &Figures) {
    for count in &figures.results {
        family.sample(&labels.clone().with("result", count.result().label()), count.evaluations);
    }
}

fn seconds(latency: &Latency) -> f64 {
    latency.sum.map_or(0.0, purser_proto::seconds)
}

fn cumulative(histogram: &Histogram) -> impl Iterator<Item = (&'static str, u64)> {
    BOUNDS.iter().map(|(power, bound)| {
        let first_above = i64::from(*power) << histogram.scale.clamp(0, 20);
        let within = usize::try_from(first_above - i64::from(histogram.offset)).unwrap_or(0);
        (bound.as_str(), histogram.counts.iter().take(within).sum())
    })
}

#[cfg(test)]
mod tests {
    use purser_proto::stats::v1::{self, Activity, ResultCount};

    use super::*;

    #[test]
    fn a_policy_becomes_these_series() {
        let figures = Figures {
            evaluations: 7,
            rules_applied: 9,
            blocked: 1,
            results: vec![ResultCount { result: v1::Result::Fail.into(), evaluations: 1 }],
            validation: Some(Latency {
                count: 7,
                sum: Some(prost_types::Duration { seconds: 3, nanos: 500_000_000 }),
                // Two buckets that end at or below 0.5 s, and one above.
                histogram: Some(Histogram { scale: 3, offset: -10, counts: vec![1, 2, 4] }),
                ..Latency::default()
            }),
            ..Figures::default()
        };
        let activity = Some(Activity { total: Some(figures), ..Activity::default() });
        let mut families = Families::new();
        families.add(&PolicyStats {
            policy: "admits".into(),
            admission: activity.clone(),
            ..PolicyStats::default()
        });
        families.add(&PolicyStats {
            policy: "scans".into(),
            engine: "e".into(),
            background_scan: activity,
            ..PolicyStats::default()
        });
        insta::assert_snapshot!(crate::exposition::render(families.into_vec()));
    }
}
