//! Latencies as Prometheus histograms.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use purser_proto::stats::v1::{Histogram, Latency};

use crate::exposition::{Family, Labels};

/// 244 µs to 8 s. Powers of two are edges of the aggregator's own buckets, so the counts are exact.
const BOUND_POWERS: RangeInclusive<i32> = -12..=3;

static BOUNDS: LazyLock<Vec<(i32, String)>> =
    LazyLock::new(|| BOUND_POWERS.map(|power| (power, 2f64.powi(power).to_string())).collect());

/// An engine's own buckets are passed on as they are, since no others would be true.
pub(super) fn add_times(family: &mut Family, labels: &Labels, latency: &Latency) {
    let (sum, count) = (seconds(latency), latency.count);
    let Some(buckets) = &latency.buckets else {
        return family.distribution(
            labels,
            latency.histogram.iter().flat_map(cumulative),
            sum,
            count,
        );
    };
    let bounds =
        buckets.upper_bounds.iter().map(|bound| purser_api_helpers::seconds(*bound).to_string());
    let bounds: Vec<_> = bounds.collect();
    let running = buckets.counts.iter().scan(0u64, |below, count| {
        *below = below.saturating_add(*count);
        Some(*below)
    });
    family.distribution(labels, bounds.iter().map(String::as_str).zip(running), sum, count);
}

pub(super) fn seconds(latency: &Latency) -> f64 {
    latency.sum.map_or(0.0, purser_api_helpers::seconds)
}

pub(super) fn cumulative(histogram: &Histogram) -> impl Iterator<Item = (&'static str, u64)> {
    let (mut summed, mut at_most) = (0, 0u64);
    BOUNDS.iter().map(move |(power, bound)| {
        let first_above = i64::from(*power) << histogram.scale.clamp(0, 20);
        let within = usize::try_from(first_above - i64::from(histogram.offset)).unwrap_or(0);
        let within = within.min(histogram.counts.len());
        at_most = histogram.counts[summed..within]
            .iter()
            .fold(at_most, |sum, it| sum.saturating_add(*it));
        summed = within;
        (bound.as_str(), at_most)
    })
}
