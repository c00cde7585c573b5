//! Replaces a file whose pages are damaged with a copy of all that can still be read.
//!
//! A row's checksum shows a changed value. Only the structure of the pages shows a row that is gone.

use std::borrow::Cow;
use std::fs::{self, File};
use std::path::Path;

use purser_stats_core::history::{Damage, Damaged, HistoryLimits, RecordKind};
use purser_stats_core::{HOUR, Row, TimeRange, Window};
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, params_from_iter};
use tower::BoxError;

use super::{name, now, rows, schema};
use crate::store::database::Table;

/// A larger file is not kept beside its copy, since the two could fill the volume.
const MAX_KEPT_BYTES: u64 = 256 << 20;
const ROWS_A_PART: i64 = 500;
const MAX_PARTS: i64 = 10_000;

pub(super) fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

/// Checks one table, or with `None` the whole file.
pub(super) fn is_sound(db: &Connection, table: Option<Table>) -> rusqlite::Result<bool> {
    let check = format!("PRAGMA quick_check({})", table.map_or("1", name));
    match db.query_row(&check, [], |row| row.get::<_, String>(0)) {
        Err(error) if is_damage(&error) => Ok(false),
        verdict => verdict.map(|it| it == "ok"),
    }
}

/// The old file stays in place until the copy is whole, so a crash only starts this again.
pub(super) fn salvage(old: Connection, file: &Path, format: u32) -> Result<(), BoxError> {
    let beside = |suffix: &str| file.with_added_extension(suffix);
    let (draft, aside) = (beside("salvage"), beside("damaged"));
    let _ = (
        fs::remove_file(&draft),
        fs::remove_file(beside("salvage-journal")),
        fs::remove_file(&aside),
    );
    let new = Connection::open(&draft)?;
    schema::create(&new, format)?;

    // The copy counts only once it is renamed.
    new.pragma_update(None, "synchronous", "OFF")?;
    let note = |table| rows::put(&new, &Row::Record(Cow::Owned(damage(table).to_record())));
    let tables = Table::OF_TOTALS.into_iter().chain((format > 1).then_some(Table::Records));
    let mut lost = Vec::from_iter(tables.filter(|it| !is_sound(&old, Some(*it)).unwrap_or(false)));
    lost.iter().try_for_each(|table| note(*table))?;
    Table::OF_TOTALS.into_iter().try_for_each(|table| copy(&old, &new, table))?;
    // A new policy must not inherit the figures of one that is lost.
    new.execute("DELETE FROM slots WHERE policy NOT IN (SELECT id FROM policies)", [])?;
    copy_part(
        &old,
        &new,
        Table::Records,
        &format!(
            "kind IN ({}, {}, {})",
            RecordKind::Watched as u8,
            RecordKind::Dropped as u8,
            RecordKind::Damage as u8
        ),
    )?;

    // The totals are worth keeping even if the disk fills, and there must be space to say so then.
    new.execute_batch("CREATE TABLE spare (bytes); INSERT INTO spare VALUES (zeroblob(4000000))")?;
    let is_whole = format == 1 || copy(&old, &new, Table::Records).is_ok();
    new.execute_batch("PRAGMA journal_mode = MEMORY; DROP TABLE spare")?;
    if !is_whole {
        note(*lost.push_mut(Table::Records))?;
    }
    drop((old, new));
    File::open(&draft)?.sync_all()?;

    let is_kept =
        fs::metadata(file)?.len() <= MAX_KEPT_BYTES && fs::hard_link(file, &aside).is_ok();
    let mut log = file.as_os_str().to_owned();
    log.push("-wal");
    // Closing has removed it, unless that failed. It must not be applied to the copy.
    let _ = fs::remove_file(log);
    fs::rename(&draft, file)?;
    File::open(file.with_file_name("."))?.sync_all()?;
    let kept_as = is_kept.then(|| aside.display().to_string());
    tracing::error!(
        ?lost,
        kept_as,
        "the store's file was damaged, and what could be read was copied to a new one"
    );
    Ok(())
}

/// Goes part by part, newest first, so that a bad page costs only the rows on it.
fn copy(old: &Connection, new: &Connection, table: Table) -> rusqlite::Result<()> {
    let bound = |sql: String| old.query_row(&sql, [], |row| row.get::<_, i64>(0)).ok();
    let [first, last] =
        ["min", "max"].map(|it| bound(format!("SELECT {it}(rowid) FROM {}", name(table))));
    let parts: Vec<_> = match (table, first.zip(last)) {
        (Table::Slots, _) => Window::ALL
            .into_iter()
            .flat_map(|it| it.slots(0))
            .map(|it| format!("position = {}", it.position))
            .collect(),
        (_, Some((first, last))) => {
            let step = (last.saturating_sub(first) / MAX_PARTS).max(ROWS_A_PART);
            let part =
                |end: i64| format!("rowid > {} AND rowid <= {end}", end.saturating_sub(step));
            (first..=last).rev().step_by(step as usize).map(part).collect()
        }
        _ => vec!["true".into()],
    };
    parts.iter().try_for_each(|part| copy_part(old, new, table, part))
}

/// Reads from one end, and from the other too if that fails.
fn copy_part(
    old: &Connection,
    new: &Connection,
    table: Table,
    condition: &str,
) -> rusqlite::Result<()> {
    let backwards = match table {
        Table::Senders => "sender DESC",
        Table::Slots => "policy DESC, cause DESC",
        _ => "rowid DESC",
    };
    let transaction = new.unchecked_transaction()?;
    for order in [backwards.replace(" DESC", ""), backwards.into()] {
        let Ok(mut select) = old
            .prepare(&format!("SELECT * FROM {} WHERE {condition} ORDER BY {order}", name(table)))
        else {
            break;
        };
        let columns = select.column_count();
        let mut insert = new.prepare_cached(&format!(
            "INSERT OR IGNORE INTO {} VALUES ({})",
            name(table),
            vec!["?"; columns].join(", ")
        ))?;
        let mut found = select.query([])?;
        let is_whole = loop {
            let row = match found.next() {
                Ok(Some(row)) => row,
                end => break end.is_ok(),
            };
            let values = (0..columns).map(|column| row.get(column).unwrap_or(Value::Null));
            match insert.execute(params_from_iter(values)) {
                Err(error)
                    if !matches!(
                        error.sqlite_error_code(),
                        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch)
                    ) =>
                {
                    return Err(error);
                }
                _ => {}
            }
        };
        if is_whole {
            break;
        }
    }
    transaction.commit()
}

fn damage(table: Table) -> Damage {
    let now = now();
    let lately = TimeRange { since: now - HOUR, until: now };
    let damaged = match table {
        Table::Senders => Damaged::Sender,
        Table::Records => Damaged::Records(None, TimeRange { since: 0, until: now }),
        Table::Policies => {
            Damaged::AnyFigures("some policies, with their totals", TimeRange::default())
        }
        Table::Slots => Damaged::AnyFigures("the totals of some policies", TimeRange::default()),
        Table::Journal => Damaged::AnyFigures("some of the latest stats", lately),
        Table::KvEntries => Damaged::AnyFigures(Damage::BASELINES, lately),
    };
    Damage::new(damaged, HistoryLimits::default().retention, now)
}
