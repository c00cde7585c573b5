//! Stats as they are committed, and their running sum.
//!
//! A commit that rewrote the figures of every policy in it would cost thousands of rows. Appending
//! a few bytes for each stat costs one, and the rows are rewritten about once a minute.

use serde::{Deserialize, Serialize};

use crate::encoding::append;
use crate::{
    Batch, Cause, Corrupt, Directory, Micros, Outcome, PHASES, PolicyId, Slot, Stat, Tally, Window,
};

/// Bounds the store's size, and the replay after a crash.
const MAX_OPEN_BYTES: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    policy: PolicyId,
    cause: Cause,
    outcome: Outcome,
    blocked: bool,
    rules_applied: u32,
    nanos: [u64; PHASES],
    #[serde(borrow)]
    rule_and_namespace: Option<(&'a str, &'a str)>,
}

/// The stats of one commit.
#[derive(Debug, Default)]
pub struct Journal(Vec<u8>);

impl Journal {
    pub fn append(&mut self, batch: &Batch, directory: &mut Directory, now: Micros) {
        for stat in batch.stats() {
            let is_plain = stat.rule.is_empty() && stat.namespace.is_empty();
            let entry = Entry {
                policy: directory.resolve(stat.policy, stat.engine, now),
                cause: stat.cause,
                outcome: stat.outcome,
                blocked: stat.blocked,
                rules_applied: stat.rules_applied,
                nanos: stat.nanos,
                rule_and_namespace: (!is_plain).then_some((stat.rule, stat.namespace)),
            };
            append(&entry, &mut self.0);
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// The sum of the journals that have not been folded into slots. All are from one minute.
#[derive(Debug, Default)]
pub struct OpenMinute {
    /// Of the latest journal.
    time: Option<Micros>,
    journal_bytes: usize,
    tallies: Vec<[Option<Box<Tally>>; Cause::ALL.len()]>,
}

impl OpenMinute {
    /// Whether this must be folded before a journal from `now` is added.
    pub fn is_due(&self, now: Micros) -> bool {
        let minute = |time| Window::LastFiveMinutes.slot_at(time);
        self.time.is_some_and(|time| minute(time) != minute(now))
            || self.journal_bytes >= MAX_OPEN_BYTES
    }

    /// Adds a committed journal, whether it is fresh or replayed at start.
    pub fn add(
        &mut self,
        mut journal: &[u8],
        time: Micros,
        directory: &mut Directory,
    ) -> Result<(), Corrupt> {
        self.time = Some(time);
        self.journal_bytes += journal.len();
        while !journal.is_empty() {
            let entry: Entry<'_>;
            (entry, journal) = postcard::take_from_bytes(journal)?;
            directory
                .get_mut(entry.policy)
                .ok_or(Corrupt::PolicyNumber(entry.policy))?
                .last_report = time;
            self.record(&entry);
        }
        Ok(())
    }

    #[inline]
    fn record(&mut self, entry: &Entry<'_>) {
        let index = entry.policy as usize;
        if self.tallies.len() <= index {
            self.tallies.resize_with(index + 1, Default::default);
        }
        let (rule, namespace) = entry.rule_and_namespace.unwrap_or_default();
        self.tallies[index][entry.cause as usize].get_or_insert_default().record(&Stat {
            rule,
            namespace,
            nanos: entry.nanos,
            rules_applied: entry.rules_applied,
            blocked: entry.blocked,
            outcome: entry.outcome,
            ..Stat::default()
        });
    }

    /// The slot of `window` that this belongs in; `None` while this is empty.
    pub fn slot(&self, window: Window) -> Option<Slot> {
        Some(window.slot_at(self.time?))
    }

    pub fn get(&self, policy: PolicyId, cause: Cause) -> Option<&Tally> {
        self.tallies.get(policy as usize)?[cause as usize].as_deref()
    }

    /// In the order of the policies' numbers.
    pub fn tallies(&self) -> impl Iterator<Item = (PolicyId, Cause, &Tally)> {
        let places = (0..self.tallies.len() as PolicyId)
            .flat_map(|policy| Cause::ALL.map(|cause| (policy, cause)));
        places.filter_map(|(policy, cause)| Some((policy, cause, self.get(policy, cause)?)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_journal_adds_up_by_policy_and_cause() {
        let admitted = Stat {
            policy: "a",
            rule: "r",
            namespace: "ns",
            blocked: true,
            nanos: [1, 2, 3],
            ..Stat::default()
        };
        let scanned = Stat { cause: Cause::BackgroundScan, outcome: Outcome::Fail, ..admitted };
        let batch = Batch::new("", 0, [admitted, scanned, admitted].map(Ok).into_iter()).unwrap();
        let (mut directory, mut journal, mut open) =
            (Directory::new(9), Journal::default(), OpenMinute::default());
        journal.append(&batch, &mut directory, 5);
        open.add(journal.bytes(), 5, &mut directory).unwrap();

        let sum = |stats: &[Stat<'_>]| {
            let mut tally = Tally::default();
            stats.iter().for_each(|stat| tally.record(stat));
            tally
        };
        assert_eq!(open.get(0, Cause::Admission), Some(&sum(&[admitted, admitted])));
        assert_eq!(open.get(0, Cause::BackgroundScan), Some(&sum(&[scanned])));
        assert!(!open.is_due(59_999_999) && open.is_due(60_000_000));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_journal_that_names_no_known_policy_is_corrupt(bytes in vec(any::<u8>(), 1..60)) {
            prop_assert!(OpenMinute::default().add(&bytes, 0, &mut Directory::new(9)).is_err());
        }
    }
}
