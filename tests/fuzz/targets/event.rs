//! An Event that is taken has a violation, and a report never lists more than it counts.

#![no_main]

use purser_stats_core::violations::{EventSighting, Report, StandingIndex, ViolationFilter};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(Some(event)) = EventSighting::parse(text, "", "gatekeeper-system") {
        assert!(!event.sighting.violations.is_empty() && event.sighting.watermark.level > 0);
    }
    let Ok(value) = serde_json::from_str(text) else { return };
    let index = StandingIndex::new(&[
        Report::of_results("", None, &value),
        Report::of_constraint("", "Kind", "name", &value),
    ]);
    let total = index.policies().filter_map(|it| index.total(it)).fold(0, u64::saturating_add);
    assert!(index.find(&ViolationFilter::default()).count() as u64 <= total);
});
