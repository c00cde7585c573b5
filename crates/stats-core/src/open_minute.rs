//! The running sum of the journals that have not been folded into slots.

use crate::histogram::Timing;
use crate::increase::Increase;
use crate::journal::Entries;
use crate::{Cause, Corrupt, Micros, Outcome, PolicyId, PolicyRegistry, Slot, Stat, Tally, Window};

/// Bounds the store's size, and the replay after a crash.
const MAX_JOURNAL_BYTES: usize = 128 << 20;
/// How many stats are decoded before they are added.
const RUN: usize = 512;

/// All of its journals are from one minute.
#[derive(Debug, Default)]
pub struct OpenMinute {
    /// The time of the latest journal.
    time: Option<Micros>,
    journal_bytes: usize,
    /// The size of the journals that are stored, and have not been added.
    unread_bytes: usize,
    /// The tallies, by cause, then by the policy's number.
    tallies: [Vec<Tally>; Cause::ALL.len()],
}

/// Adding a stat waits on memory far longer than it computes. Split into these, it runs in short
/// loops without branches, where the processor overlaps the waits.
#[derive(Default)]
struct Run {
    counts: Vec<(Cause, PolicyId, Outcome, u32, bool)>,
    timings: Vec<(Cause, PolicyId, u8, Timing)>,
}

impl OpenMinute {
    /// Whether this must be folded before a journal from `now` is added.
    pub fn is_due(&self, now: Micros) -> bool {
        let minute = |time| Window::LastFiveMinutes.slot_at(time);
        self.time.is_some_and(|time| minute(time) != minute(now))
            || self.journal_bytes + self.unread_bytes >= MAX_JOURNAL_BYTES
    }

    /// Notes journals that are added later, if at all, so that the fold still comes in time.
    pub fn note_unread(&mut self, time: Micros, bytes: usize) {
        self.time = Some(time);
        self.unread_bytes += bytes;
    }

    /// Call this before the unread journals are added.
    pub fn forget_unread(&mut self) {
        self.unread_bytes = 0;
    }

    /// The time of the latest journal; `None` while this is empty.
    pub fn time(&self) -> Option<Micros> {
        self.time
    }

    /// Adds a committed journal, whether it is fresh or replayed at start.
    pub fn add(
        &mut self,
        journal: &[u8],
        time: Micros,
        registry: &mut PolicyRegistry,
    ) -> Result<(), Corrupt> {
        self.time = Some(time);
        self.journal_bytes += journal.len();
        let (mut entries, mut run) = (Entries(journal), Run::default());
        while !entries.0.is_empty() {
            for entry in entries.by_ref().take(RUN) {
                let (policy, stat) = entry?;
                self.split(policy, &stat, registry, &mut run)?;
            }
            for (_, policy, ..) in &run.counts {
                registry.get_mut(*policy).ok_or(Corrupt::PolicyNumber(*policy))?.last_report = time;
            }
            for (cause, policy, outcome, rules_applied, blocked) in run.counts.drain(..) {
                self.tallies[cause as usize][policy as usize].figures.count(
                    outcome,
                    rules_applied,
                    blocked,
                );
            }
            for (cause, policy, phase, timing) in run.timings.drain(..) {
                self.tallies[cause as usize][policy as usize].figures.phases[usize::from(phase)]
                    .record(timing);
            }
        }
        Ok(())
    }

    /// Adds the observed figures that were committed with a journal.
    pub fn add_increases(
        &mut self,
        mut increases: &[u8],
        time: Micros,
        registry: &mut PolicyRegistry,
    ) -> Result<(), Corrupt> {
        self.time = Some(time);
        self.journal_bytes += increases.len();
        while !increases.is_empty() {
            let Increase { policy, cause, is_report, tally } = Increase::take_from(&mut increases)?;
            let known = registry.get_mut(policy).ok_or(Corrupt::PolicyNumber(policy))?;
            if is_report {
                known.last_report = time;
            }
            let tallies = &mut self.tallies[cause as usize];
            tallies.resize_with(tallies.len().max(policy as usize + 1), Tally::default);
            tallies[policy as usize].merge(&tally);
        }
        Ok(())
    }

    #[inline]
    fn split(
        &mut self,
        policy: PolicyId,
        stat: &Stat<'_>,
        registry: &PolicyRegistry,
        run: &mut Run,
    ) -> Result<(), Corrupt> {
        let tallies = &mut self.tallies[stat.cause as usize];
        if tallies.len() <= policy as usize {
            registry.get(policy).ok_or(Corrupt::PolicyNumber(policy))?;
            tallies.resize_with(policy as usize + 1, Tally::default);
        }
        tallies[policy as usize].break_down(stat);
        run.counts.push((stat.cause, policy, stat.outcome, stat.rules_applied, stat.blocked));
        for (phase, nanos) in (0..).zip(stat.nanos).filter(|(_, nanos)| *nanos > 0) {
            run.timings.push((stat.cause, policy, phase, Timing::new(nanos)));
        }
        Ok(())
    }

    /// The slot of `window` that this belongs in; `None` while this is empty.
    pub fn slot(&self, window: Window) -> Option<Slot> {
        Some(window.slot_at(self.time?))
    }

    pub fn get(&self, policy: PolicyId, cause: Cause) -> Option<&Tally> {
        self.tallies[cause as usize].get(policy as usize).filter(|tally| !tally.figures.is_empty())
    }

    /// The tallies, in the order of the policies' numbers.
    pub fn tallies(&self) -> impl Iterator<Item = (PolicyId, Cause, &Tally)> {
        let policies = self.tallies.iter().map(Vec::len).max().unwrap_or(0) as PolicyId;
        let places = (0..policies).flat_map(|policy| Cause::ALL.map(|cause| (policy, cause)));
        places.filter_map(|(policy, cause)| Some((policy, cause, self.get(policy, cause)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Batch, Journal};

    #[test]
    fn a_journal_adds_up_by_policy_and_cause() {
        let admitted = Stat {
            policy: "a",
            rule: "r",
            namespace: "ns",
            blocked: true,
            nanos: [1, 0, 3],
            ..Stat::default()
        };
        let scanned = Stat { cause: Cause::BackgroundScan, outcome: Outcome::Fail, ..admitted };
        let stats = [admitted, scanned, admitted].repeat(RUN);
        let batch = Batch::new("", 0, stats.into_iter().map(Ok)).unwrap();
        let (mut registry, mut journal, mut open) =
            (PolicyRegistry::new(9), Journal::default(), OpenMinute::default());
        journal.append(&batch, &mut registry, 5);
        open.add(journal.bytes(), 5, &mut registry).unwrap();

        let sum = |stat, times| {
            let mut tally = Tally::default();
            (0..times).for_each(|_| tally.record(stat));
            tally
        };
        assert_eq!(open.get(0, Cause::Admission), Some(&sum(&admitted, 2 * RUN)));
        assert_eq!(open.get(0, Cause::BackgroundScan), Some(&sum(&scanned, RUN)));
        assert!(!open.is_due(59_999_999) && open.is_due(60_000_000));

        let unknown = OpenMinute::default().add(journal.bytes(), 5, &mut PolicyRegistry::new(9));
        assert!(matches!(unknown, Err(Corrupt::PolicyNumber(0))));
    }

    #[test]
    fn a_journal_of_128_mib_is_due_within_its_minute() {
        let is_due =
            |journal_bytes| OpenMinute { journal_bytes, ..OpenMinute::default() }.is_due(0);
        assert_eq!([(128 << 20) - 1, 128 << 20].map(is_due), [false, true]);
    }
}
