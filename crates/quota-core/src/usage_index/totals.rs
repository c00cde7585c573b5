use std::collections::HashMap;

use crate::Quantity;
use crate::quantity::Family;
use crate::usage::{Key, Usage};

/// A sum that terms can leave again, and whose spelling does not depend on their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Total {
    milli: i128,
    binary_terms: i32,
    decimal_terms: i32,
}

impl Total {
    fn term(amount: Quantity, sign: i8) -> Self {
        let terms = |family| if amount.family() == family { sign.into() } else { 0 };
        Self {
            milli: amount.milli() * i128::from(sign),
            binary_terms: terms(Family::Binary),
            decimal_terms: terms(Family::Decimal),
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            milli: self.milli.saturating_add(other.milli),
            binary_terms: self.binary_terms + other.binary_terms,
            decimal_terms: self.decimal_terms + other.decimal_terms,
        }
    }

    pub(super) fn quantity(self) -> Quantity {
        let family = match (self.binary_terms, self.decimal_terms) {
            (1.., _) => Family::Binary,
            (_, 1..) => Family::Decimal,
            _ => Family::Exponent,
        };
        Quantity::from_milli(self.milli, family)
    }
}

/// The running totals of a set of objects.
#[derive(Debug, Default)]
pub(super) struct Totals(HashMap<Key, Total>);

impl Totals {
    /// Adds a usage when `sign` is 1, and takes it away when it is -1.
    pub(super) fn shift(&mut self, usage: &Usage, sign: i8) {
        for (key, amount) in usage.iter() {
            let total = self.get(key).plus(Total::term(amount, sign));
            if total == Total::default() {
                self.0.remove(key);
            } else {
                self.0.insert(key.clone(), total);
            }
        }
    }

    pub(super) fn get(&self, key: &str) -> Total {
        self.0.get(key).copied().unwrap_or_default()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
