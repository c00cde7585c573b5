//! Times that an engine counted in its own buckets.

use serde::{Deserialize, Serialize};

/// An engine's histogram, in nanoseconds. Count and sum are exact; buckets are never made finer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "(u128, Vec<u64>, Vec<u64>)")]
pub struct Buckets {
    sum: u128,
    /// Rising, and each includes its upper end.
    bounds: Vec<u64>,
    /// One more than the bounds, or none while this is empty.
    counts: Vec<u64>,
}

impl TryFrom<(u128, Vec<u64>, Vec<u64>)> for Buckets {
    type Error = &'static str;

    fn try_from((sum, bounds, counts): (u128, Vec<u64>, Vec<u64>)) -> Result<Self, Self::Error> {
        let fits = counts.len() == bounds.len() + 1 || counts.is_empty() && bounds.is_empty();
        let is_valid = fits && bounds.is_sorted_by(|lower, higher| lower < higher);
        is_valid
            .then_some(Self { sum, bounds, counts })
            .ok_or("the buckets do not fit their bounds")
    }
}

impl Buckets {
    /// Where the bounds differ, only those that both have are kept, so that every count stays true.
    pub(crate) fn add(&mut self, sum: u128, bounds: &[u64], counts: &[u64]) {
        if counts.is_empty() {
            return;
        }
        self.sum = self.sum.saturating_add(sum);
        if self.counts.is_empty() {
            (self.bounds, self.counts) = (bounds.into(), counts.into());
        } else if self.bounds == bounds {
            add_each(&mut self.counts, counts);
        } else {
            let shared: Vec<_> =
                bounds.iter().copied().filter(|bound| self.bounds.contains(bound)).collect();
            self.counts = regroup(&self.bounds, &self.counts, &shared);
            add_each(&mut self.counts, &regroup(bounds, counts, &shared));
            self.bounds = shared;
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.add(other.sum, &other.bounds, &other.counts);
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().fold(0, |sum, count| sum.saturating_add(*count))
    }

    pub fn sum(&self) -> u128 {
        self.sum
    }

    pub fn buckets(&self) -> (&[u64], &[u64]) {
        (&self.bounds, &self.counts)
    }

    /// The end of the bucket that holds the percentile; `None` if that bucket has no end.
    pub fn percentile_at_most(&self, percent: u8) -> Option<u64> {
        let rank = (u128::from(self.count()) * u128::from(percent)).div_ceil(100);
        let mut seen = 0;
        let bucket = self.counts.iter().position(|count| {
            seen += u128::from(*count);
            seen >= rank
        });
        self.bounds.get(bucket?).copied()
    }
}

fn regroup(bounds: &[u64], counts: &[u64], fewer: &[u64]) -> Vec<u64> {
    let mut grouped = vec![0u64; fewer.len() + 1];
    for (index, count) in counts.iter().enumerate() {
        let place =
            bounds.get(index).map_or(fewer.len(), |end| fewer.partition_point(|bound| bound < end));
        grouped[place] = grouped[place].saturating_add(*count);
    }
    grouped
}

pub(crate) fn add_each(sums: &mut [u64], more: &[u64]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;

    use super::*;

    fn counted(times: &[u64], bounds: &[u64]) -> Buckets {
        let mut counts = vec![0; bounds.len() + 1];
        times.iter().for_each(|time| counts[bounds.partition_point(|bound| bound < time)] += 1);
        Buckets { sum: times.iter().sum::<u64>().into(), bounds: bounds.into(), counts }
    }

    #[test]
    fn a_percentile_beyond_the_last_bound_is_unknown() {
        let buckets = counted(&[1, 1, 7, 99], &[5, 10]);
        assert_eq!([50, 75, 99].map(|p| buckets.percentile_at_most(p)), [Some(5), Some(10), None]);
    }

    #[test]
    fn stored_buckets_must_fit_their_bounds() {
        let reads_back = |bounds: &[u64], counts: &[u64]| {
            let buckets = Buckets { sum: 1, bounds: bounds.into(), counts: counts.into() };
            postcard::from_bytes(&postcard::to_stdvec(&buckets).unwrap()) == Ok(buckets)
        };
        assert!(reads_back(&[], &[]) && reads_back(&[1, 2], &[0, 1, 0]));
        assert!(!reads_back(&[1, 2], &[0, 1]) && !reads_back(&[2, 1], &[0, 1, 0]));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn merging_other_buckets_equals_counting_in_the_shared_ones(
            (first, second) in (vec(0..24u64, 1..50), vec(0..24u64, 1..50)),
            (ours, theirs) in (btree_set(0..20u64, 0..12), btree_set(0..20u64, 0..12)),
        ) {
            let mut merged = counted(&first, &Vec::from_iter(ours.clone()));
            merged.merge(&counted(&second, &Vec::from_iter(theirs.clone())));
            let shared: Vec<_> = ours.intersection(&theirs).copied().collect();
            prop_assert_eq!(merged, counted(&[first, second].concat(), &shared));
        }
    }
}
