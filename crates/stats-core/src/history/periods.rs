//! A policy's figures for five minutes, or for an hour.

use prost::Message;

use super::{PolicyName, Record, RecordKind, tag, timed_id};
use crate::window::floor;
use crate::{Cause, Corrupt, DAY, HOUR, MINUTE, Micros, PolicyKey, Stored, Tally, TimeRange};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    FiveMinutes,
    Hour,
}

#[derive(Debug)]
pub struct PeriodFigures {
    pub policy: PolicyKey,
    pub cause: Cause,
    pub start: Micros,
    pub tally: Tally,
}

#[derive(Message)]
struct Value {
    #[prost(message, required, tag = "1")]
    policy: PolicyName,
    #[prost(bool, tag = "2")]
    is_background_scan: bool,
    /// A [`Tally`], as store format 2 writes it. A later form takes a new tag.
    #[prost(bytes, tag = "3")]
    tally: Vec<u8>,
}

impl Resolution {
    pub const ALL: [Self; 2] = [Self::FiveMinutes, Self::Hour];
    /// How far back the finer one reaches.
    pub const FINE_FOR: Micros = 2 * DAY;

    pub fn step(self) -> Micros {
        match self {
            Self::FiveMinutes => 5 * MINUTE,
            Self::Hour => HOUR,
        }
    }

    pub fn kind(self) -> RecordKind {
        match self {
            Self::FiveMinutes => RecordKind::FiveMinutes,
            Self::Hour => RecordKind::Hour,
        }
    }

    /// The start of the period that holds `time`.
    pub fn start(self, time: Micros) -> Micros {
        floor(time, self.step())
    }

    /// The fewest records that add up to the periods of `covered`: whole hours are read as such. Where
    /// more was `asked` for than has happened, the last hour is as good as whole.
    pub fn stretches(self, covered: TimeRange, asked: TimeRange) -> Vec<(Self, TimeRange)> {
        let TimeRange { since, until } = covered;
        let last = floor(asked.until, HOUR).min(covered.aligned(HOUR).until);
        let hours = TimeRange { since: floor(self.start(since) + HOUR - 1, HOUR), until: last };
        let mut all = match self {
            Self::FiveMinutes if hours.until - hours.since > HOUR => vec![
                (self, TimeRange { since: hours.until, until }),
                (Self::Hour, hours),
                (self, TimeRange { since, until: hours.since }),
            ],
            _ => vec![(self, covered)],
        };
        all.retain(|it| !it.1.is_empty());
        all
    }

    pub fn id(self, policy: &PolicyKey, cause: Cause, time: Micros) -> i64 {
        let [name, engine, cluster] = policy.names();
        let cause = ["admission", "scan"][cause as usize];
        timed_id(time.div_euclid(self.step()), tag(&[name, engine, cluster, cause]))
    }

    /// The ids of a policy's periods that overlap `range`, earliest first.
    pub fn ids(self, policy: &PolicyKey, cause: Cause, range: TimeRange) -> Vec<i64> {
        let starts = (self.start(range.since)..range.until).step_by(self.step() as usize);
        starts.map(|start| self.id(policy, cause, start)).collect()
    }
}

impl PeriodFigures {
    pub fn decode(record: &Record) -> Result<Self, Corrupt> {
        let Value { policy, is_background_scan, tally } = Value::decode(&*record.value)?;
        let (cause, tally) =
            (Cause::ALL[usize::from(is_background_scan)], Tally::from_bytes(&tally)?);
        Ok(Self { policy: policy.into(), cause, start: record.first, tally })
    }

    pub fn to_record(&self, resolution: Resolution) -> Record {
        let Self { policy, cause, start, tally } = self;
        let is_background_scan = *cause == Cause::BackgroundScan;
        let value = Value { policy: policy.into(), is_background_scan, tally: tally.to_bytes() };
        let id = resolution.id(policy, *cause, *start);
        let record = Record::new(resolution.kind(), id, *start, value.encode_to_vec());
        Record { last: start + resolution.step() - 1, ..record }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_stretches_hold_each_past_period_once(since in 0..300_i64, length in 1..400_i64, now in 300..600_i64) {
            let (fine, now) = (Resolution::FiveMinutes, now * MINUTE + 1);
            let asked = TimeRange { since: since * MINUTE, until: (since + length) * MINUTE }.aligned(fine.step());
            let covered = TimeRange { since: since * MINUTE, until: asked.until.min(now) };
            let starts = |it: TimeRange| (it.since..it.until.min(now)).step_by(fine.step() as usize);
            let read = fine.stretches(covered, asked).into_iter().rev().flat_map(|(by, it)| starts(it.aligned(by.step())));
            prop_assert_eq!(Vec::from_iter(read), Vec::from_iter(starts(asked)));
        }
    }
}
