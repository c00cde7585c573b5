//! Kubernetes quantities, with exact arithmetic.

mod parse;
mod spell;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

pub use parse::QuantityError;

/// The suffixes that a quantity is spelt with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Family {
    /// `Ki`, `Mi`, `Gi` and so on.
    Binary,
    /// `m`, no suffix, `k`, `M` and so on.
    #[default]
    Decimal,
    /// `e3`, `e6` and so on.
    Exponent,
}

/// An amount such as `250m` or `1Gi`. Comparisons go by value, whatever the spelling.
///
/// It is held in thousandths, to which the API server rounds every resource amount up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    milli: i128,
    family: Family,
}

impl Quantity {
    pub const ZERO: Self = Self::whole(0);
    pub const ONE: Self = Self::whole(1);
    /// 10^30. Larger inputs count as this much, which leaves room to add 170,000 of them exactly.
    pub(crate) const MAX: Self = Self::from_milli(10_i128.pow(33), Family::Exponent);

    pub const fn whole(count: i64) -> Self {
        Self::from_milli(count as i128 * 1000, Family::Decimal)
    }

    pub(crate) const fn from_milli(milli: i128, family: Family) -> Self {
        Self { milli, family }
    }

    pub(crate) fn milli(self) -> i128 {
        self.milli
    }

    pub(crate) fn family(self) -> Family {
        self.family
    }

    pub fn is_zero(self) -> bool {
        self.milli == 0
    }

    pub fn is_positive(self) -> bool {
        self.milli > 0
    }

    /// The nearest float, for metrics and display.
    pub fn to_f64(self) -> f64 {
        self.milli as f64 / 1000.0
    }

    /// The same value, in the suffixes of `other`.
    pub fn spelt_like(self, other: Self) -> Self {
        Self::from_milli(self.milli, other.family)
    }

    pub(crate) fn times(self, count: u64) -> Self {
        Self::from_milli(self.milli.saturating_mul(count.into()), self.family)
    }

    pub(crate) fn rounded_up_to_whole(self) -> Self {
        let shortfall = (1000 - self.milli.rem_euclid(1000)) % 1000;
        Self::from_milli(self.milli.saturating_add(shortfall), self.family)
    }

    /// What reads back after this is written: the API server caps binary spellings at 2^63-1.
    pub(crate) fn as_stored(self) -> Self {
        if self.milli <= parse::BINARY_CAP {
            return self;
        }
        self.to_string().parse().unwrap_or(self)
    }

    /// A result takes the family of its first term that is not zero.
    fn combined(self, other: Self, milli: i128) -> Self {
        let first = if self.is_zero() { other } else { self };
        Self::from_milli(milli, first.family)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combined(other, self.milli.saturating_add(other.milli))
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combined(other, self.milli.saturating_sub(other.milli))
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.milli == other.milli
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.milli.cmp(&other.milli)
    }
}
