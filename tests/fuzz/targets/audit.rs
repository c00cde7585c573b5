//! Whatever audit input is taken can be stored, and reads back within the limits.

#![no_main]

use purser_stats_core::violations::{AuditReader, Changes, StoredViolation, ViolationFilter};
use purser_stats_core::{Micros, TimeRange};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut reader = AuditReader::new("");
    reader.read_text(text);
    let batch = reader.finish();
    assert!(
        batch.sightings.len() as u64 <= batch.taken
            && batch.problem.is_some() == (batch.refused > 0)
    );

    let violations = Vec::from_iter(batch.sightings.into_iter().flat_map(|it| it.violations));
    let (changes, all_time) =
        (Changes::of(&violations), TimeRange { since: Micros::MIN, until: Micros::MAX });
    let records = changes.apply(vec![None; changes.ids().len()], Micros::MIN, 0);
    let stored = records.iter().map(|it| StoredViolation::from_record(it).unwrap());
    let rows =
        Vec::from_iter(stored.map(|it| ViolationFilter::default().row(it, all_time).unwrap()));
    assert_eq!(rows.iter().map(|it| it.count).sum::<u64>(), violations.len() as u64);
    assert!(
        rows.iter()
            .all(|it| it.message.len() <= 1024 && it.user.len() <= 256 && it.workload.len() <= 320)
    );
});
