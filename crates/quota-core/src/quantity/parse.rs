use std::str::FromStr;

use super::spell::{BINARY_SUFFIXES, DECIMAL_SUFFIXES};
use super::{Family, Quantity};

pub(super) const BINARY_CAP: i128 = i64::MAX as i128 * 1000;

/// Text that is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity, such as 2, 250m, 1.5Gi or 12e6")]
pub struct QuantityError(String);

/// What a suffix multiplies by: `1024^kibi * 10^ten`.
struct Scale {
    family: Family,
    kibi: u32,
    ten: i64,
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse(text).ok_or_else(|| QuantityError(text.chars().take(40).collect()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, rest) = split_digits(unsigned);
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let scale = scale(suffix)?;
    let digits = whole.bytes().chain(fraction.bytes()).map(|b| b - b'0');
    let digits = multiply(digits, 1024_u128.pow(scale.kibi));
    let cap = match scale.family {
        Family::Binary => BINARY_CAP,
        Family::Decimal | Family::Exponent => Quantity::MAX.milli,
    };
    let milli = shift_rounding_up(&digits, scale.ten + 3 - fraction.len() as i64).min(cap);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some(Quantity::from_milli(sign * milli, scale.family))
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn scale(suffix: &str) -> Option<Scale> {
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    let (family, kibi, ten) = if let Some(index) = position(&DECIMAL_SUFFIXES) {
        (Family::Decimal, 0, 3 * index as i64 - 9)
    } else if let Some(index) = position(&BINARY_SUFFIXES) {
        (Family::Binary, index as u32, 0)
    } else {
        let ten = exponent(suffix.strip_prefix(['e', 'E'])?)?;
        (Family::Exponent, 0, ten.into())
    };
    Some(Scale { family, kibi, ten })
}

/// Kubernetes wraps it to 32 bits and stores the spelling, so `64e-4294967296` is 64 to a kubelet.
fn exponent(text: &str) -> Option<i32> {
    text.parse::<i64>().ok().map(|wide| wide as i32)
}

/// Long multiplication, so that any number of digits stays exact. The lowest digit comes first.
fn multiply(digits: impl DoubleEndedIterator<Item = u8>, factor: u128) -> Vec<u8> {
    let mut product = Vec::with_capacity(24);
    let mut digits = digits.rev().peekable();
    let mut carry = 0;
    while carry > 0 || digits.peek().is_some() {
        carry += u128::from(digits.next().unwrap_or(0)) * factor;
        product.push((carry % 10) as u8);
        carry /= 10;
    }
    product
}

/// `digits * 10^places`, rounded up and saturating.
fn shift_rounding_up(digits: &[u8], places: i64) -> i128 {
    let dropped = usize::try_from(-places).unwrap_or(0).min(digits.len());
    let (dropped, kept) = digits.split_at(dropped);
    let value = kept
        .iter()
        .rev()
        .fold(0_i128, |value, digit| value.saturating_mul(10).saturating_add((*digit).into()));
    value
        .saturating_mul(10_i128.saturating_pow(places.clamp(0, 64) as u32))
        .saturating_add(dropped.iter().any(|digit| *digit != 0).into())
}
