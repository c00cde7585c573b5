//! Which key runs next, and when a failed one runs again. The clock is an argument.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use purser_service::Backoff;
use tokio::time::Instant;

use crate::bucket::TokenBucket;

const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1000);
const BACKOFF: Backoff = Backoff::new(FIRST_BACKOFF, LONGEST_BACKOFF);
const RETRY_SPACING: Duration = Duration::from_millis(100);
const RETRY_BURST: u32 = 100;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Running,
    RunningAndAddedAgain,
}

/// The serial number keeps timers of one instant apart, and in order.
type Timer = (Instant, u64);

pub(super) struct Schedule<K> {
    states: HashMap<K, State>,
    waiting: VecDeque<K>,
    timers: BTreeMap<Timer, K>,
    timer_of: HashMap<K, Timer>,
    timers_made: u64,
    failures: HashMap<K, Backoff>,
    retries: TokenBucket,
}

impl<K: Clone + Eq + Hash> Schedule<K> {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            states: HashMap::new(),
            waiting: VecDeque::new(),
            timers: BTreeMap::new(),
            timer_of: HashMap::new(),
            timers_made: 0,
            failures: HashMap::new(),
            retries: TokenBucket::new(RETRY_SPACING, RETRY_BURST, now),
        }
    }

    pub(super) fn add(&mut self, key: K) {
        match self.states.entry(key) {
            Entry::Vacant(entry) => {
                self.waiting.push_back(entry.key().clone());
                entry.insert(State::Waiting);
            }
            Entry::Occupied(mut entry) if *entry.get() == State::Running => {
                entry.insert(State::RunningAndAddedAgain);
            }
            Entry::Occupied(_) => {}
        }
    }

    /// A key has one timer, and the earlier time wins.
    pub(super) fn add_at(&mut self, key: K, due: Instant) {
        if self.timer_of.get(&key).is_some_and(|(existing, _)| *existing <= due) {
            return;
        }
        self.cancel_timer(&key);
        self.timers_made += 1;
        self.timer_of.insert(key.clone(), (due, self.timers_made));
        self.timers.insert((due, self.timers_made), key);
    }

    pub(super) fn cancel_timer(&mut self, key: &K) {
        if let Some(timer) = self.timer_of.remove(key) {
            self.timers.remove(&timer);
        }
    }

    /// Moves the keys that are due to the line, and says when the next one is.
    pub(super) fn release_due(&mut self, now: Instant) -> Option<Instant> {
        loop {
            let first = self.timers.first_entry()?;
            if first.key().0 > now {
                return Some(first.key().0);
            }
            let key = first.remove();
            self.timer_of.remove(&key);
            self.add(key);
        }
    }

    pub(super) fn start_next(&mut self) -> Option<K> {
        let key = self.waiting.pop_front()?;
        self.states.insert(key.clone(), State::Running);
        Some(key)
    }

    pub(super) fn succeeded(&mut self, key: K) {
        self.failures.remove(&key);
        self.finish(key);
    }

    /// Returns how long the retry waits.
    pub(super) fn failed(&mut self, key: K, at_least: Duration, now: Instant) -> Duration {
        let backoff = self.failures.entry(key.clone()).or_insert(BACKOFF).fail();
        let delay = backoff.max(at_least).min(LONGEST_BACKOFF).max(self.retries.reserve(now));
        self.add_at(key.clone(), now + delay);
        self.finish(key);
        delay
    }

    /// Puts back the keys whose runs were cut short.
    pub(super) fn abandon_running(&mut self) {
        for (key, state) in self.states.iter_mut().filter(|(_, state)| **state != State::Waiting) {
            *state = State::Waiting;
            self.waiting.push_front(key.clone());
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    fn finish(&mut self, key: K) {
        if self.states.remove(&key) == Some(State::RunningAndAddedAgain) {
            self.add(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_waits_once_and_never_runs_beside_itself() {
        let mut schedule = Schedule::new(Instant::now());
        ["a", "b", "a"].into_iter().for_each(|key| schedule.add(key));
        assert_eq!(schedule.start_next(), Some("a"));
        schedule.add("a");
        schedule.add("a");
        assert_eq!([schedule.start_next(), schedule.start_next()], [Some("b"), None]);
        schedule.succeeded("a");
        assert_eq!([schedule.start_next(), schedule.start_next()], [Some("a"), None]);
    }

    #[test]
    fn backoff_doubles_to_its_cap_and_success_forgets_it() {
        let mut now = Instant::now();
        let mut schedule = Schedule::new(now);
        let mut delays = Vec::new();
        for _ in 0..70 {
            let delay = schedule.failed("a", Duration::ZERO, now);
            now += delay;
            delays.push(delay.as_millis());
        }
        assert_eq!(delays[..4], [200, 400, 800, 1600]);
        assert_eq!(delays[12..14], [819_200, 1_000_000]);
        assert_eq!(delays[69], 1_000_000);
        schedule.succeeded("a");
        assert_eq!(schedule.failed("a", Duration::ZERO, now), FIRST_BACKOFF);
    }

    #[test]
    fn retries_of_all_keys_share_ten_a_second_after_a_hundred() {
        let now = Instant::now();
        let mut schedule = Schedule::new(now);
        let delays: Vec<_> =
            (0..150).map(|key| schedule.failed(key, Duration::ZERO, now)).collect();
        assert!(delays[..102].iter().all(|delay| *delay == FIRST_BACKOFF));
        assert_eq!(delays[149], Duration::from_secs(5));
        schedule.add(1000);
        assert_eq!(schedule.start_next(), Some(1000), "new work does not wait for the bucket");
    }

    #[test]
    fn the_earlier_timer_wins() {
        let now = Instant::now();
        let at = |seconds| now + Duration::from_secs(seconds);
        let mut schedule = Schedule::new(now);
        [5, 2, 9].into_iter().for_each(|seconds| schedule.add_at("a", at(seconds)));
        assert_eq!(schedule.release_due(at(1)), Some(at(2)));
        assert_eq!(schedule.waiting(), 0);
        assert_eq!(schedule.release_due(at(2)), None);
        assert_eq!(schedule.waiting(), 1);
    }
}
