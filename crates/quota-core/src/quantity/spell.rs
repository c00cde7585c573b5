use std::fmt;

use super::{Family, Quantity};

/// Suffixes by power of 1000, from 10^-9.
pub(super) const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Suffixes by power of 1024.
pub(super) const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The canonical spelling: a whole number with the largest suffix of the family that divides it.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        let whole_kibis = self.milli % 1000 == 0 && self.milli.unsigned_abs() >= 1_024_000;
        if self.family == Family::Binary && whole_kibis {
            let (number, power) = factor_out(self.milli / 1000, 1024, BINARY_SUFFIXES.len() - 1);
            return write!(f, "{number}{}", BINARY_SUFFIXES[power]);
        }
        let (number, power) = factor_out(self.milli, 1000, usize::MAX);
        match DECIMAL_SUFFIXES.get(power + 2) {
            Some(suffix) if self.family != Family::Exponent || suffix.is_empty() => {
                write!(f, "{number}{suffix}")
            }
            // Also past the last suffix, where the API server would store `1000E` as `1`.
            _ => write!(f, "{number}e{}", 3 * power as i64 - 3),
        }
    }
}

fn factor_out(mut number: i128, base: i128, most: usize) -> (i128, usize) {
    let mut power = 0;
    while power < most && number % base == 0 {
        number /= base;
        power += 1;
    }
    (number, power)
}
