//! A quantity is worth what its text says, and its spelling reads back.

#![no_main]

use purser_quota_core::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(quantity) = text.parse::<Quantity>() else { return };
    let spelt = quantity.to_string();
    let again: Quantity = spelt.parse().unwrap();
    assert_eq!(again, quantity);
    // Digits alone do not show their family, so the first spelling may not be the last.
    let settled = again.to_string();
    assert_eq!(settled.parse::<Quantity>().unwrap().to_string(), settled);

    let digits = text.trim_start_matches(['+', '-']);
    let positive: Quantity = format!("+000{digits}").parse().unwrap();
    let negative: Quantity = format!("-{digits}").parse().unwrap();
    assert!((positive + negative).is_zero());

    // Rounding up adds at most a thousandth.
    let (ours, float) = (positive.to_f64(), as_float(digits));
    let error = float * 1e-9;
    assert!((float - error..=float + error + 0.001).contains(&ours), "{ours} is not {float}");
});

/// The value by Rust's own parser, with the same caps and width of exponent.
fn as_float(text: &str) -> f64 {
    for (suffix, power) in ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..) {
        if let Some(number) = text.strip_suffix(suffix) {
            return (number.parse::<f64>().unwrap() * 1024f64.powi(power)).min(i64::MAX as f64);
        }
    }
    let mut suffixes = "num_kMGTPE".chars().zip((-9..).step_by(3));
    let spelt =
        suffixes.find_map(|(suffix, ten)| Some(format!("{}e{ten}", text.strip_suffix(suffix)?)));
    let wrapped = || {
        let (number, exponent) = text.split_once(['e', 'E'])?;
        Some(format!("{number}e{}", exponent.parse::<i64>().unwrap() as i32))
    };
    spelt.or_else(wrapped).as_deref().unwrap_or(text).parse::<f64>().unwrap().min(1e30)
}
