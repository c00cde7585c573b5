//! Each limit of a collection, at its edge and just past it.

use super::*;

/// How many points are accepted and rejected, of one for each policy's name.
fn collect(metric: &str, policies: impl Iterator<Item = usize>) -> (u64, u64) {
    let settings = KnownPolicies::default();
    let mut collector = Collector::new(Source::KyvernoPush, "", Duration::ZERO, &settings);
    let mut labels: [Label<'_>; 3] = [
        ("policy_name", ""),
        ("rule_execution_cause", "admission_request"),
        ("rule_result", "pass"),
    ]
    .map(|(name, value)| (name, value.into()));
    for policy in policies {
        labels[0].1 = policy.to_string().into();
        let (period, value) = (Period::Since(STARTED), Value::Number(1.0));
        collector.add(&Point { metric, labels: &labels, period, value });
    }
    let (samples, rejections) = collector.finish();
    (samples.points(), rejections.points)
}

#[test]
fn a_reading_takes_500_000_points_of_any_kind() {
    for metric in [RESULTS, "kyverno_policy_rule_info"] {
        assert_eq!(collect(metric, std::iter::repeat_n(0, 500_001)), (500_000, 1), "{metric}");
    }
}

#[test]
fn past_100_000_rules_and_results_only_points_of_further_ones_are_rejected() {
    assert_eq!(collect(RESULTS, (0..100_001).chain([0, 99_999])), (100_002, 1));
}

#[test]
fn a_histogram_has_at_most_200_bounds() {
    let rejected = [200, 201].map(|count| {
        let (bounds, counts): (Vec<_>, _) =
            ((0..count).map(f64::from).collect(), vec![0; count as usize + 1]);
        let value = Value::Histogram { count: 0, sum: 0.0, bounds: &bounds, counts: &counts };
        TestStore::new().push(&[(TIMES, ENFORCED, Period::Since(STARTED), value)]).points
    });
    assert_eq!(rejected, [0, 1]);
}

#[test]
fn a_clusters_name_has_at_most_256_bytes_also_for_an_overflow() {
    let labels = &[("otel.metric.overflow", "true".into())];
    let (period, value) = (Period::Since(STARTED), Value::Number(1.0));
    let rejected = [256, 257].map(|bytes| {
        let rejections = TestStore::new().read(Source::KyvernoPush, |collector| {
            collector.begin_resource(&"c".repeat(bytes), &[]);
            collector.add(&Point { metric: RESULTS, labels, period, value });
        });
        rejections.points
    });
    assert_eq!(rejected, [0, 1]);
}

#[test]
fn a_baseline_has_at_most_two_million_series() {
    let settings = KnownPolicies::default();
    let mut collector = Collector::new(Source::ApiServer, "", Duration::ZERO, &settings);
    collector.add_api_server(API_SERVER, None).unwrap();
    let (samples, _) = collector.finish();
    let read = samples.streams.values().next().unwrap().series.len();
    let is_too_large = [2_000_000, 2_000_001].map(|total: usize| {
        // A baseline as it is stored: no times, series with the id 0, no values and none missed.
        let mut stored = Vec::new();
        crate::encoding::append(&(0u8, 0u8, total - read), &mut stored);
        stored.extend_from_slice(&vec![0; 9 * (total - read) + 2]);
        samples.deltas(vec![Some(stored)], NOW).unwrap().too_large
    });
    assert_eq!(is_too_large, [false, true]);
}
