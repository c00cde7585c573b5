//! Showing the amounts of one limit in one unit.

use purser_api_helpers::is_bytes;
use purser_proto::quota::v1::Quantity;

const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];
const BAR_CELLS: usize = 20;

#[derive(Clone, Copy)]
pub struct Unit {
    size: f64,
    suffix: &'static str,
}

impl Unit {
    /// The largest unit that the limit fills, among the suffixes that it was written with.
    pub fn of(resource: &str, hard: &Quantity) -> Self {
        if resource.ends_with("cpu") && hard.value > 0.0 && hard.value < 1.0 {
            return Self { size: 0.001, suffix: "m" };
        }
        if !is_bytes(resource) {
            return Self { size: 1.0, suffix: "" };
        }
        let is_decimal = hard.text.ends_with(['k', 'M', 'G', 'T', 'P', 'E']);
        let (base, suffixes) = if is_decimal { (1000_f64, DECIMAL) } else { (1024.0, BINARY) };
        let units =
            (0..).zip(suffixes).map(|(power, suffix)| Self { size: base.powi(power), suffix });
        units
            .take_while(|unit| unit.size <= hard.value)
            .last()
            .unwrap_or(Self { size: 1024.0 * 1024.0, suffix: "Mi" })
    }

    /// Up to three decimals, and `-` for unknown.
    pub fn show(self, amount: Option<&Quantity>) -> String {
        let Some(amount) = amount else { return "-".into() };
        let number = format!("{:.3}", amount.value / self.size);
        match number.trim_end_matches('0').trim_end_matches('.') {
            "0" | "-0" if amount.value != 0.0 => amount.text.clone(),
            number => format!("{number}{}", self.suffix),
        }
    }
}

/// Empty only when nothing is used, and full only when nothing is left.
pub fn bar(used: f64, hard: f64) -> String {
    let share = if hard > 0.0 { used / hard } else { 1.0 };
    let filled = match (share * BAR_CELLS as f64).round() as usize {
        _ if share >= 1.0 => BAR_CELLS,
        cells => cells.clamp(usize::from(used > 0.0), BAR_CELLS - 1),
    };
    let percent =
        if hard > 0.0 { format!("{:.0}%", (share * 100.0 + 1e-9).floor()) } else { "-".into() };
    format!("{}{} {percent:>4}", "█".repeat(filled), "░".repeat(BAR_CELLS - filled))
}
