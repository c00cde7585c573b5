//! What must hold for anything that a source sends, whichever protocol carried it.

use std::time::Duration;

use purser_stats_core::{
    Collector, KnownPolicies, Micros, OpenMinute, PolicyRegistry, Samples, Source, check_cluster,
};

const NOW: Micros = 1_798_171_200_000_000;

/// The samples, and how many points were rejected.
pub fn read(source: Source, collect: impl FnOnce(&mut Collector<'_>)) -> (Samples, u64) {
    let policies = KnownPolicies::default();
    let mut collector = Collector::new(source, "", Duration::from_secs(60), &policies);
    collect(&mut collector);
    let (samples, rejections) = collector.finish();
    (samples, rejections.points)
}

/// Commits a collection to an empty store, checks that a resend counts nothing, and returns the
/// journal.
pub fn commit_twice(samples: &Samples) -> Vec<u8> {
    let (keys, mut registry) = (samples.kv_keys(), PolicyRegistry::new(100));
    let deltas = samples.deltas(vec![None; keys.len()], NOW).unwrap();
    let kv_entry = |key| deltas.kv_entries.iter().find(|kv_entry| kv_entry.key == key);
    let stored = keys.into_iter().map(|key| Some(kv_entry(key)?.value.clone())).collect();
    let journal = samples.journal(deltas, &mut registry, NOW);
    OpenMinute::default().add_increases(&journal, NOW, &mut registry).unwrap();
    for policy in registry.policies() {
        check_cluster(&policy.key.cluster).unwrap();
        assert!((1..=512).contains(&policy.key.name.len()));
    }
    let resend = samples.deltas(stored, NOW + 1).unwrap();
    assert!(samples.journal(resend, &mut registry, NOW + 1).is_empty());
    journal
}
