//! Stats as they are committed.
//!
//! A commit that rewrote the figures of every policy in it would cost thousands of rows. Appending
//! about twelve bytes for each stat costs one, and the rows are rewritten about once a minute.
//!
//! An entry is a six-byte little-endian header, then the rules applied and the three times, each in
//! as few bytes as it needs, then perhaps a rule and a namespace, each after a two-byte length.
//! The lengths sit in the header because varints cost a mispredicted branch apiece.

use crate::{Batch, Cause, Corrupt, Micros, Outcome, PHASES, PolicyId, PolicyRegistry, Stat};

const HEADER_BYTES: usize = 6;
// Where the header's fields start. The policy's number fills the bits below the first.
const CAUSE_BIT: u32 = 24;
const BLOCKED_BIT: u32 = 25;
const HAS_TEXT_BIT: u32 = 26;
const OUTCOME_BITS: u32 = 27;
/// Three bits for each number's length, which holds any valid time.
const LENGTH_BITS: [u32; 1 + PHASES] = [30, 33, 36, 39];

/// The stats of one commit.
#[derive(Debug, Default)]
pub struct Journal(Vec<u8>);

impl Journal {
    pub fn append(&mut self, batch: &Batch, registry: &mut PolicyRegistry, now: Micros) {
        let policies = registry.resolve_batch(batch, now);
        batch.stats().zip(policies).for_each(|(stat, policy)| self.push(policy, &stat));
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    fn push(&mut self, policy: PolicyId, stat: &Stat<'_>) {
        let has_text = !(stat.rule.is_empty() && stat.namespace.is_empty());
        let [mutation, validation, generation] = stat.nanos;
        let numbers = [stat.rules_applied.into(), mutation, validation, generation];
        let length = |number: u64| (u64::BITS - number.leading_zeros()).div_ceil(8);
        let mut header = u64::from(policy)
            | (stat.cause as u64) << CAUSE_BIT
            | u64::from(stat.blocked) << BLOCKED_BIT
            | u64::from(has_text) << HAS_TEXT_BIT
            | (stat.outcome as u64) << OUTCOME_BITS;
        for (number, at) in numbers.iter().zip(LENGTH_BITS) {
            header |= u64::from(length(*number)) << at;
        }
        self.put(header, HEADER_BYTES);
        for number in numbers {
            self.put(number, length(number) as usize);
        }
        if has_text {
            for text in [stat.rule, stat.namespace] {
                self.put(text.len() as u64, 2);
                self.0.extend_from_slice(text.as_bytes());
            }
        }
    }

    #[inline]
    fn put(&mut self, number: u64, length: usize) {
        let end = self.0.len() + length;
        self.0.extend_from_slice(&number.to_le_bytes());
        self.0.truncate(end);
    }
}

/// Reads entries back. Their stats have no names, since the number stands for those.
pub(crate) struct Entries<'a>(pub(crate) &'a [u8]);

impl<'a> Iterator for Entries<'a> {
    type Item = Result<(PolicyId, Stat<'a>), Corrupt>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.entry().ok_or(Corrupt::Journal))
    }
}

impl<'a> Entries<'a> {
    #[inline]
    fn entry(&mut self) -> Option<(PolicyId, Stat<'a>)> {
        let header = self.number(HEADER_BYTES)?;
        let field = |at: u32, bits: u32| (header >> at & ((1 << bits) - 1)) as usize;
        let mut number = |index: usize| self.number(field(LENGTH_BITS[index], 3));
        let mut stat = Stat {
            rules_applied: number(0)?.try_into().ok()?,
            nanos: [number(1)?, number(2)?, number(3)?],
            blocked: field(BLOCKED_BIT, 1) == 1,
            cause: Cause::ALL[field(CAUSE_BIT, 1)],
            outcome: *Outcome::ALL.get(field(OUTCOME_BITS, 3))?,
            ..Stat::default()
        };
        if field(HAS_TEXT_BIT, 1) == 1 {
            (stat.rule, stat.namespace) = (self.text()?, self.text()?);
        }
        Some((field(0, CAUSE_BIT) as PolicyId, stat))
    }

    /// `length` is under eight.
    #[inline]
    fn number(&mut self, length: usize) -> Option<u64> {
        let word = self.0.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 8];
            padded[..self.0.len()].copy_from_slice(self.0);
            padded
        });
        self.0 = self.0.get(length..)?;
        Some(u64::from_le_bytes(word) & ((1 << (8 * length)) - 1))
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = self.number(2)? as usize;
        str::from_utf8(self.0.split_off(..length)?).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_entry_reads_back_whole_and_never_when_cut(
            policy in 0..=PolicyRegistry::LIMIT as PolicyId,
            nanos in proptest::array::uniform3((0..47u32, any::<u64>()).prop_map(|(bits, n)| n % (1 << bits))),
            (rules_applied, blocked, cause, outcome) in (any::<u32>(), any::<bool>(), 0..2usize, 0..6usize),
            (rule, namespace) in ("|\\PC{1,9}", "|\\PC{1,9}"),
        ) {
            let (cause, outcome) = (Cause::ALL[cause], Outcome::ALL[outcome]);
            let stat = Stat { rule: &rule, namespace: &namespace, nanos, rules_applied, blocked, cause, outcome, ..Stat::default() };
            let mut journal = Journal::default();
            journal.push(policy, &stat);
            let length = journal.bytes().len();
            journal.push(policy, &stat);

            let entries: Vec<_> = Entries(journal.bytes()).map(Result::unwrap).collect();
            prop_assert_eq!(entries, [(policy, stat); 2]);
            prop_assert!((1..length).all(|cut| Entries(&journal.bytes()[..cut]).next().unwrap().is_err()));
        }

        #[test]
        fn any_bytes_give_an_entry_or_an_error(bytes in vec(any::<u8>(), 1..60)) {
            let mut entries = Entries(&bytes);
            prop_assert!(entries.next().unwrap().is_err() || entries.0.len() < bytes.len());
        }
    }
}
