//! What must hold for anything that a source sends, whichever protocol carried it.

use std::time::Duration;

use purser_stats_core::{
    Collector, Directory, KyvernoPolicies, Micros, OpenMinute, Reading, Source, check_cluster,
};

const NOW: Micros = 1_798_171_200_000_000;

/// The reading, and how many points were rejected.
pub fn read(source: Source, collect: impl FnOnce(&mut Collector<'_>)) -> (Reading, u64) {
    let policies = KyvernoPolicies::default();
    let mut collector = Collector::new(source, "", Duration::from_secs(60), &policies);
    collect(&mut collector);
    let (reading, rejections) = collector.finish();
    (reading, rejections.points)
}

/// Commits a reading to an empty store, checks that a resend counts nothing, and returns the journal.
pub fn commit_twice(reading: &Reading) -> Vec<u8> {
    let (keys, mut directory) = (reading.note_keys(), Directory::new(100));
    let account = reading.account(vec![None; keys.len()], NOW).unwrap();
    let note = |key| account.notes.iter().find(|note| note.key == key);
    let stored = keys.into_iter().map(|key| Some(note(key)?.value.clone())).collect();
    let journal = reading.journal(account, &mut directory, NOW);
    OpenMinute::default().add_increases(&journal, NOW, &mut directory).unwrap();
    for policy in directory.policies() {
        check_cluster(&policy.key.cluster).unwrap();
        assert!((1..=512).contains(&policy.key.name.len()));
    }
    let resend = reading.account(stored, NOW + 1).unwrap();
    assert_eq!(reading.journal(resend, &mut directory, NOW + 1), []);
    journal
}
