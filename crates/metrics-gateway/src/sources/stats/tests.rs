use purser_proto::stats::v1::{
    self, Buckets, Histogram, Latency, Precision, Precisions, ResultCount,
};

use super::*;

const EXACT: Precision = Precision::Exact;

fn precision(of: [Precision; 4]) -> Option<Precisions> {
    let [evaluations, rules_applied, blocked, time] = of.map(i32::from);
    Some(Precisions { evaluations, rules_applied, blocked, time, ..Precisions::default() })
}

#[test]
fn a_policy_becomes_these_series() {
    let figures = Figures {
        evaluations: Some(7),
        rules_applied: Some(9),
        blocked: Some(1),
        results: vec![ResultCount { result: v1::Result::Fail.into(), evaluations: 1 }],
        validation: Some(Latency {
            count: 7,
            sum: Some(prost_types::Duration { seconds: 3, nanos: 500_000_000 }),
            // Two buckets that end at or below 0.5 s, and one above.
            histogram: Some(Histogram { scale: 3, offset: -10, counts: vec![1, 2, 4] }),
            ..Latency::default()
        }),
        precision: precision([EXACT; 4]),
        ..Figures::default()
    };
    let activity = Some(Activity { total: Some(figures.into()), ..Activity::default() });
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

#[test]
fn what_is_read_from_engines_becomes_these_series() {
    let millis = |millis: i32| prost_types::Duration { seconds: 0, nanos: millis * 1_000_000 };
    let buckets =
        Some(Buckets { upper_bounds: vec![millis(5), millis(25)], counts: vec![1, 2, 4] });
    let latency = Latency { count: 7, sum: Some(millis(900)), buckets, ..Latency::default() };
    let entry = |policy: &str, engine: &str, total| PolicyStats {
        policy: policy.into(),
        engine: engine.into(),
        cluster: "east".into(),
        admission: Some(Activity { total: Some(Box::new(total)), ..Activity::default() }),
        ..PolicyStats::default()
    };
    let (unknown, counted) =
        (Precision::Unavailable, Figures { evaluations: Some(7), ..Figures::default() });
    let precision = precision([unknown, unknown, Precision::AtMost, unknown]);
    let calls = Figures { blocked: Some(2), validation: Some(latency), ..counted.clone() };

    let mut families = Families::new();
    families.add(&entry(
        "p",
        "apiserver",
        Figures { blocked: Some(3), precision, ..Figures::default() },
    ));
    families.add(&PolicyStats { overflow: true, ..entry("(overflow)", "kyverno", counted) });
    families.add(&PolicyStats { webhook: true, ..entry("w", "validating-webhook", calls) });
    insta::assert_snapshot!(crate::exposition::render(families.into_vec()));
}
