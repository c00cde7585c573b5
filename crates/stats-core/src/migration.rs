//! Brings the rows of an older store format up to this one, in a store or in a backup alike.
//!
//! Records have tagged values and need no step here. Any change to another stored type does.
//!
//! Totals are stored as postcard, which has no field names. A new format needs a step here and in each
//! engine's `schema.rs`. Keep the old `tests/released/store-FORMAT`, raise `NEWEST_FORMAT` in
//! `tests/tests/compatibility/stores.rs`, and run `tests/run --test compatibility -- --ignored`.

use crate::observed::{Observed, ObservedTotals};
use crate::{BlockedNamespaces, Cause, Corrupt, Latency, Outcome, PHASES, PolicyId, Row, Rules};

/// The format of the tables, the stored values and backups alike.
pub const FORMAT: u32 = 2;

/// A step gives a row's value in the next format, if it differs.
type Step = fn(&Row<'_>) -> Result<Option<Vec<u8>>, Corrupt>;

/// The first step leads from format 1.
const STEPS: [Step; FORMAT as usize - 1] = [with_logged_figures];

/// Calls `then` with the rows as this format has them. A value that its own format cannot read is
/// passed on, and shows as damage when it is next used.
pub fn upgraded<T>(rows: &[Row<'_>], from: u32, then: impl FnOnce(&[Row<'_>]) -> T) -> T {
    let Some(step) = STEPS.get(from.saturating_sub(1) as usize) else { return then(rows) };
    let values = Vec::from_iter(rows.iter().map(|row| step(row).ok().flatten()));
    let rows = rows.iter().zip(&values).map(|(row, value)| match (row, value) {
        (&Row::Slot { place, .. }, Some(figures)) => Row::Slot { place, figures },
        (&Row::Journal { time, stats, .. }, Some(increases)) => {
            Row::Journal { time, stats, increases }
        }
        _ => row.clone(),
    });
    upgraded(&Vec::from_iter(rows), from + 1, then)
}

type FiguresIn1 = ([u64; Outcome::ALL.len()], u64, u64, [Latency; PHASES], Option<Observed>);
type BreakdownsIn1 = (Rules, BlockedNamespaces, Option<ObservedTotals>);
const NONE: u8 = 0;

/// Format 2 ends both the figures and the breakdowns with one more optional field.
fn with_logged_figures(row: &Row<'_>) -> Result<Option<Vec<u8>>, Corrupt> {
    let mut new = Vec::new();
    match *row {
        Row::Slot { place, figures: mut old } => {
            extend::<FiguresIn1>(&mut old, &mut new)?;
            if place.position == 0 {
                extend::<BreakdownsIn1>(&mut old, &mut new)?;
            }
        }
        Row::Journal { increases: mut old, .. } => {
            while !old.is_empty() {
                extend::<(PolicyId, Cause, bool, FiguresIn1)>(&mut old, &mut new)?;
                extend::<BreakdownsIn1>(&mut old, &mut new)?;
            }
        }
        _ => return Ok(None),
    }
    Ok(Some(new))
}

/// Moves a `T` from `old` to `new`, and puts an absent field after it.
fn extend<T: serde::de::DeserializeOwned>(
    old: &mut &[u8],
    new: &mut Vec<u8>,
) -> Result<(), Corrupt> {
    let (_, rest) = postcard::take_from_bytes::<T>(old)?;
    new.extend(&old[..old.len() - rest.len()]);
    new.push(NONE);
    *old = rest;
    Ok(())
}
