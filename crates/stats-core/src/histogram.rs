//! A histogram of times with eight buckets to each power of two of seconds.
//!
//! This is OpenTelemetry's exponential histogram at scale 3. Any two merge exactly, and a bucket's
//! ends differ by 9%, so a point in its middle is within 4.4% of everything in it.

use serde::{Deserialize, Serialize};

use crate::observed::add_each;

const PER_OCTAVE: i32 = 1 << Histogram::SCALE;
const MANTISSA_BITS: u32 = 52;
const EXPONENT_BIAS: i32 = 1023;
/// 2^(1/8) to 2^(7/8).
const INNER_BOUNDS: [f64; 7] = [
    1.090_507_732_665_257_7,
    1.189_207_115_002_721,
    1.296_839_554_651_009_6,
    std::f64::consts::SQRT_2,
    1.542_210_825_407_940_7,
    1.681_792_830_507_429,
    1.834_008_086_409_342_4,
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    offset: i16,
    counts: Vec<u64>,
}

/// A time with its bucket worked out.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub(crate) nanos: u64,
    bucket: i32,
}

impl Timing {
    #[inline]
    pub(crate) fn new(nanos: u64) -> Self {
        Self { nanos, bucket: bucket_of(nanos) }
    }
}

impl Histogram {
    pub const SCALE: i32 = 3;

    #[inline]
    pub(crate) fn record(&mut self, Timing { bucket, .. }: Timing) {
        match self.counts.get_mut((bucket - i32::from(self.offset)) as usize) {
            Some(count) => *count = count.saturating_add(1),
            None => self.add(bucket, &[1]),
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        let (first, counts) = other.buckets();
        self.add(first, counts);
    }

    /// The index of the first bucket in use, and the counts from there to the last.
    pub fn buckets(&self) -> (i32, &[u64]) {
        let Some(first) = self.counts.iter().position(|count| *count > 0) else { return (0, &[]) };
        let last = self.counts.iter().rposition(|count| *count > 0).unwrap_or(first);
        (i32::from(self.offset) + first as i32, &self.counts[first..=last])
    }

    /// An estimate of the `rank`th smallest time, counting from 1.
    pub(crate) fn nanos_at_rank(&self, rank: u64) -> f64 {
        let mut seen = 0u64;
        let index = self.counts.iter().position(|count| {
            seen = seen.saturating_add(*count);
            seen >= rank
        });
        let bucket = i32::from(self.offset) + index.unwrap_or(self.counts.len()) as i32;
        let (low, high) = (lower_bound(bucket), lower_bound(bucket + 1));
        // The harmonic mean is equally far, in proportion, from both ends.
        2e9 * low * high / (low + high)
    }

    #[cold]
    fn add(&mut self, first: i32, counts: &[u64]) {
        if counts.is_empty() {
            return;
        }
        self.cover(first, first + counts.len() as i32);
        let start = (first - i32::from(self.offset)) as usize;
        add_each(self.counts.get_mut(start..).unwrap_or_default(), counts);
    }

    /// Grows by whole octaves and no further, since there are tens of thousands of these.
    fn cover(&mut self, first: i32, end: i32) {
        let first = first & -PER_OCTAVE;
        let old_first = if self.counts.is_empty() { first } else { self.offset.into() };
        let old_end = old_first + self.counts.len() as i32;
        let (first, end) =
            (first.min(old_first), ((end + PER_OCTAVE - 1) & -PER_OCTAVE).max(old_end));
        if (first, end) != (old_first, old_end) {
            let mut counts = vec![0; (end - first) as usize];
            counts[(old_first - first) as usize..][..self.counts.len()]
                .copy_from_slice(&self.counts);
            *self = Self { offset: first as i16, counts };
        }
    }
}

/// Reads the octave from the float's exponent, which is exact where a logarithm is not.
#[inline]
fn bucket_of(nanos: u64) -> i32 {
    // One step down, because a bucket includes its upper end.
    let bits = (nanos as i64 as f64 / 1e9).to_bits().saturating_sub(1);
    let octave = (bits >> MANTISSA_BITS) as i32 - EXPONENT_BIAS;
    let within = f64::from_bits(bits & ((1 << MANTISSA_BITS) - 1) | 1f64.to_bits());
    octave * PER_OCTAVE + INNER_BOUNDS.iter().map(|bound| i32::from(within >= *bound)).sum::<i32>()
}

fn lower_bound(bucket: i32) -> f64 {
    (f64::from(bucket) / f64::from(PER_OCTAVE)).exp2()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_bucket_includes_its_upper_end() {
        assert_eq!([bucket_of(1_000_000_000), bucket_of(1_000_000_001)], [-1, 0]);
        assert_eq!([bucket_of(125_000_000), bucket_of(125_000_001)], [-25, -24]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_time_lies_within_its_bucket(power in 0.0..46f64) {
            let nanos = power.exp2() as u64;
            let (seconds, bucket) = (nanos as f64 / 1e9, bucket_of(nanos));
            prop_assert!(lower_bound(bucket) < seconds && seconds <= lower_bound(bucket + 1));
        }
    }
}
