//! How long each kind of record is kept, and what goes when it outgrows its share.

use prost::Message;

use super::{Record, RecordKind, Resolution, Watermark, tag};
use crate::{Corrupt, DAY, HOUR, Micros};

const VIOLATIONS_KEPT: Micros = 30 * DAY;
/// Thirteen months, whichever they are.
const USAGE_KEPT: Micros = 397 * DAY;

#[derive(Clone, Copy, Debug)]
pub struct HistoryLimits {
    pub retention: Micros,
    /// For all kinds together.
    pub bytes: u64,
}

/// Says that records were dropped for lack of space.
#[derive(Clone, PartialEq, Message)]
pub struct Dropped {
    /// A [`RecordKind`].
    #[prost(uint32, tag = "1")]
    pub kind: u32,
    #[prost(string, tag = "2")]
    pub namespace: String,
    /// Nothing later than this was dropped.
    #[prost(int64, tag = "3")]
    pub until: Micros,
}

impl Default for HistoryLimits {
    fn default() -> Self {
        Self { retention: 90 * DAY, bytes: 1 << 30 }
    }
}

impl HistoryLimits {
    /// How long after its last time a record is kept.
    pub fn kept(self, kind: RecordKind) -> Micros {
        match kind {
            RecordKind::FiveMinutes => self.retention.min(Resolution::FINE_FOR + HOUR),
            RecordKind::Violation | RecordKind::SetAside => self.retention.min(VIOLATIONS_KEPT),
            RecordKind::Watermark => Watermark::KEPT,
            // Its last time says how long it matters.
            RecordKind::Damage => 0,
            RecordKind::Usage => USAGE_KEPT,
            RecordKind::Watched | RecordKind::Dropped => self.retention.max(USAGE_KEPT),
            RecordKind::Hour | RecordKind::Certificate | RecordKind::Delivery => self.retention,
        }
    }

    /// The bytes that a kind may take. `None` for the few that say what the others lack.
    pub fn share(self, kind: RecordKind) -> Option<i64> {
        let percent = match kind {
            RecordKind::Violation => 48,
            RecordKind::Hour | RecordKind::Usage => 14,
            RecordKind::FiveMinutes => 9,
            RecordKind::Watermark | RecordKind::Certificate => 6,
            RecordKind::Dropped | RecordKind::SetAside | RecordKind::Delivery => 1,
            RecordKind::Watched | RecordKind::Damage => return None,
        };
        Some((self.bytes / 100 * percent) as i64)
    }
}

/// How many bytes each owner must give up, if all together are over `share`. The largest are cut to
/// one size, so an owner loses nothing while another has more. A tenth is freed, so that this is rare.
pub fn excess(mut sizes: Vec<(i64, i64)>, share: i64) -> Vec<(i64, i64)> {
    if sizes.iter().map(|(_, bytes)| bytes).sum::<i64>() <= share {
        return Vec::new();
    }
    sizes.sort_unstable_by_key(|(_, bytes)| *bytes);
    let (mut left, mut owners) = (share / 10 * 9, sizes.len() as i64);
    let cut = sizes.into_iter().filter_map(|(owner, bytes)| {
        let kept = bytes.min(left / owners);
        (left, owners) = (left - kept, owners - 1);
        (kept < bytes).then_some((owner, bytes - kept))
    });
    cut.collect()
}

impl Dropped {
    /// In place of a namespace, for what was dropped for its age.
    pub const EXPIRED: &str = "(expired)";

    pub fn id(kind: RecordKind, namespace: &str) -> i64 {
        tag(&[kind.name(), namespace])
    }

    pub fn from_record(record: &Record) -> Result<Self, Corrupt> {
        Ok(Self::decode(&*record.value)?)
    }

    /// Keeps a longer retention from passing what has expired for a quiet time.
    pub fn expired(kind: RecordKind, until: Micros, now: Micros) -> Record {
        Record { last: now, owner: 0, ..Self::record(kind, Self::EXPIRED.into(), until) }
    }

    pub fn record(kind: RecordKind, namespace: String, until: Micros) -> Record {
        let id = Self::id(kind, &namespace);
        let value = Self { kind: kind as u32, namespace, until }.encode_to_vec();
        let record = Record::new(RecordKind::Dropped, id, until, value);
        Record { first: 0, owner: kind as i64, ..record }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_shares_add_up_to_the_limit() {
        let limits = HistoryLimits { bytes: 1000, ..HistoryLimits::default() };
        assert_eq!(RecordKind::ALL.iter().filter_map(|it| limits.share(*it)).sum::<i64>(), 1000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_left_fits_and_nobody_is_cut_below_an_equal_part(
            sizes in prop::collection::vec(0..1000i64, 1..20),
            share in 0..5000i64,
        ) {
            let mut left = sizes.clone();
            for (owner, bytes) in excess((0..).zip(sizes.iter().copied()).collect(), share) {
                left[owner as usize] -= bytes;
            }
            prop_assert!(left.iter().sum::<i64>() <= share);
            let equal = share / 10 * 9 / sizes.len() as i64;
            prop_assert!(left.iter().zip(&sizes).all(|(left, size)| *left >= equal.min(*size)));
        }
    }
}
