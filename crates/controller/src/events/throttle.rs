//! Keeps one object from filling the cluster with Events, or from using up the others' share.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

use tokio::time::Instant;

use crate::bucket::TokenBucket;

const REPEAT_AFTER: Duration = Duration::from_secs(600);
const PER_CHANGE: Duration = Duration::from_secs(60);
const CHANGES_BURST: u32 = 5;
const MAX_TOPICS: usize = 4096;

/// Remembers hashes only, so its size does not depend on what users write.
#[derive(Default)]
pub(super) struct Throttle {
    topics: HashMap<u64, Topic>,
    hasher: RandomState,
}

struct Topic {
    note: u64,
    sent: Instant,
    changes: TokenBucket,
}

impl Throttle {
    /// Whether an Event may go out: a repeated note after a while, a changed one unless it keeps
    /// changing.
    pub(super) fn allows(&mut self, topic: impl Hash, note: &str, now: Instant) -> bool {
        let (topic, note) = (self.hasher.hash_one(topic), self.hasher.hash_one(note));
        if self.topics.len() >= MAX_TOPICS {
            // Forgetting only lets a repeat through early, and the shared rate still holds.
            self.topics.clear();
        }
        let topic = self.topics.entry(topic).or_insert_with(|| Topic {
            note: !note,
            sent: now,
            changes: TokenBucket::new(PER_CHANGE, CHANGES_BURST, now),
        });
        let is_repeat = topic.note == note && now < topic.sent + REPEAT_AFTER;
        if is_repeat || !topic.changes.try_take(now) {
            return false;
        }
        (topic.note, topic.sent) = (note, now);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_held_back_and_changed_notes_are_not() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        assert!(throttle.allows("pod", "first", now));
        assert!(!throttle.allows("pod", "first", now));
        assert!(throttle.allows("pod", "second", now));
        assert!(throttle.allows("other pod", "second", now));
        assert!(throttle.allows("pod", "second", now + REPEAT_AFTER));
    }

    #[test]
    fn a_note_that_keeps_changing_is_limited() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        assert_eq!((0..100).filter(|n| throttle.allows("pod", &n.to_string(), now)).count(), 5);
    }

    #[test]
    fn memory_is_bounded() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        assert!((0..3 * MAX_TOPICS).all(|topic| throttle.allows(topic, "note", now)));
        assert!(throttle.topics.len() <= MAX_TOPICS);
    }
}
