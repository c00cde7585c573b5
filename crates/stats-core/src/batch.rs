//! A checked batch, packed into two allocations so that it is cheap to queue and to free.

use purser_stats_model::{MAX_LABEL_BYTES, check_cluster, check_length};

use crate::violations::Violation;
use crate::{Cause, InvalidField, Outcome, PHASES, Stat};

const MAX_STATS: usize = 10_000;

/// Identifies a batch, so that a resend is recognised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub sender: String,
    pub sequence: u64,
}

#[derive(Debug)]
pub struct Batch {
    origin: Option<Origin>,
    cluster: Box<str>,
    text: String,
    stats: Vec<Packed>,
    /// Stored in the same commit as the stats, and so counted once by the same sequence.
    pub violations: Vec<Violation>,
}

#[derive(Debug)]
struct Packed {
    /// The lengths of the policy, engine, namespace and rule, which are adjacent in the batch's text.
    lengths: [u16; 4],
    nanos: [u64; PHASES],
    rules_applied: u32,
    blocked: bool,
    outcome: Outcome,
    cause: Cause,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidBatch {
    #[error("stats[{index}].{field}")]
    Stat { index: usize, field: InvalidField },
    #[error(transparent)]
    Sender(InvalidField),
    #[error(transparent)]
    Cluster(InvalidField),
    #[error("sequence: must be at least 1 when a sender is given")]
    NoSequence,
    #[error("stats: has {0} entries, and a batch holds at most {MAX_STATS}")]
    TooMany(usize),
}

impl Batch {
    /// Refuses the whole batch at its first fault. An empty `sender` means none.
    pub fn new<'a>(
        sender: &str,
        sequence: u64,
        stats: impl ExactSizeIterator<Item = Result<Stat<'a>, InvalidField>>,
    ) -> Result<Self, InvalidBatch> {
        check_length("sender", sender, MAX_LABEL_BYTES).map_err(InvalidBatch::Sender)?;
        let origin = match (sender, sequence) {
            ("", _) => None,
            // A client that forgot to number its batches would lose all but the first.
            (_, 0) => return Err(InvalidBatch::NoSequence),
            _ => Some(Origin { sender: sender.to_owned(), sequence }),
        };
        if stats.len() > MAX_STATS {
            return Err(InvalidBatch::TooMany(stats.len()));
        }
        let text = String::with_capacity(stats.len() * 40);
        let mut batch = Self {
            origin,
            cluster: Box::default(),
            text,
            stats: Vec::with_capacity(stats.len()),
            violations: Vec::new(),
        };
        for (index, stat) in stats.enumerate() {
            stat.and_then(|stat| batch.push(&stat))
                .map_err(|field| InvalidBatch::Stat { index, field })?;
        }
        Ok(batch)
    }

    pub fn in_cluster(self, cluster: &str) -> Result<Self, InvalidBatch> {
        check_cluster(cluster).map_err(InvalidBatch::Cluster)?;
        Ok(Self { cluster: cluster.into(), ..self })
    }

    pub(crate) fn cluster(&self) -> &str {
        &self.cluster
    }

    #[inline]
    fn push(&mut self, stat: &Stat<'_>) -> Result<(), InvalidField> {
        stat.check_names()?;
        // Only refusals and warnings are counted by namespace.
        let namespace =
            if stat.blocked || stat.outcome == Outcome::Warn { stat.namespace } else { "" };
        let texts = [stat.policy, stat.engine, namespace, stat.rule];
        texts.iter().filter(|text| !text.is_empty()).for_each(|text| self.text.push_str(text));
        self.stats.push(Packed {
            lengths: texts.map(|text| text.len() as u16),
            nanos: stat.nanos,
            rules_applied: stat.rules_applied,
            blocked: stat.blocked,
            outcome: stat.outcome,
            cause: stat.cause,
        });
        Ok(())
    }

    /// Gives `caller` its own sender ids, so that it cannot use up another's sequences.
    pub fn scope_sender(&mut self, caller: &str) {
        if let Some(origin) = &mut self.origin {
            origin.sender = format!("{caller}/{}", origin.sender);
        }
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    #[inline]
    pub fn stats(&self) -> impl ExactSizeIterator<Item = Stat<'_>> {
        let mut rest = self.text.as_str();
        self.stats.iter().map(move |packed| {
            let mut next_text = |index: usize| {
                let text;
                (text, rest) = rest.split_at(packed.lengths[index].into());
                text
            };
            Stat {
                policy: next_text(0),
                engine: next_text(1),
                namespace: next_text(2),
                rule: next_text(3),
                nanos: packed.nanos,
                rules_applied: packed.rules_applied,
                blocked: packed.blocked,
                outcome: packed.outcome,
                cause: packed.cause,
            }
        })
    }

    /// About how much memory the batch holds.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + MAX_LABEL_BYTES
            + self.cluster.len()
            + self.text.capacity()
            + size_of_val(self.stats.as_slice())
            + self.violations.iter().map(Violation::bytes).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch_of(sender: &str, sequence: u64, stats: &[Stat<'_>]) -> Result<Batch, String> {
        Batch::new(sender, sequence, stats.iter().copied().map(Ok))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn stats_come_out_as_they_went_in() {
        let full = Stat {
            policy: "pölicy",
            engine: "e",
            namespace: "ns",
            rule: "r",
            blocked: true,
            ..Stat::default()
        };
        let stats = [full, Stat { policy: "bare", nanos: [1, 2, 3], ..Stat::default() }, full];
        assert_eq!(batch_of("", 0, &stats).unwrap().stats().collect::<Vec<_>>(), stats);
    }

    #[test]
    fn a_refusal_names_the_field_and_the_index() {
        let good = Stat { policy: "p", ..Stat::default() };
        let refusal =
            |sender, sequence, stats: &[_]| batch_of(sender, sequence, stats).unwrap_err();
        assert_eq!(refusal("", 0, &[good, Stat::default()]), "stats[1].policy: must not be empty");
        assert!(refusal("s", 0, &[good]).starts_with("sequence:"));
        assert!(refusal("", 0, &vec![good; MAX_STATS + 1]).starts_with("stats: has 10001"));
        assert!(batch_of("", 0, &vec![good; MAX_STATS]).is_ok());
        assert!(batch_of(&"s".repeat(256), 1, &[good]).is_ok());
        assert!(batch_of(&"s".repeat(257), 1, &[good]).unwrap_err().starts_with("sender:"));
    }
}
