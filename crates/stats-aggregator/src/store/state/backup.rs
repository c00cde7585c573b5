//! The whole store as one file, the same from either engine.
//!
//! The file is a line that names its format, then gzip of frames: a four-byte length, and rows.
//! It is held in memory, so that the store never waits for a slow client. A migration is an export
//! and an import in one transaction, so that older stores and older backups take the same way.

use std::io::{self, BufRead, BufReader, Read, Write};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use purser_stats_core::history::{RecordKind, Selection};
use purser_stats_core::migration::{FORMAT, upgraded};
use purser_stats_core::{Policy, Row};

use super::{StoreState, slots};
use crate::store::StoreError;
use crate::store::database::{DbError, Deletion, Rows, Table};
use crate::store::record_sql::Query;

pub(crate) const MAX_BACKUP_BYTES: usize = 1 << 30;
const HEADING: &str = "purser stats backup, format ";
const FRAME_BYTES: usize = 256 << 10;
/// A frame ends with the row that fills it, and no row is this large.
const MAX_FRAME_BYTES: u32 = 256 << 20;

pub(crate) struct Backup {
    pub(crate) file: Vec<u8>,
    pub(crate) policies: usize,
}

/// A file that is being written.
struct Draft {
    file: GzEncoder<Vec<u8>>,
    frame: Vec<u8>,
}

impl Draft {
    fn new(format: u32) -> Self {
        let heading = format!("{HEADING}{format}\n").into_bytes();
        Self { file: GzEncoder::new(heading, Compression::fast()), frame: Vec::new() }
    }

    fn add(&mut self, row: &Row<'_>) -> Result<(), DbError> {
        row.append_to(&mut self.frame);
        if self.frame.len() >= FRAME_BYTES { self.end_frame() } else { Ok(()) }
    }

    fn end_frame(&mut self) -> Result<(), DbError> {
        write_frame(&mut self.file, &mut self.frame)
    }

    fn finish(mut self) -> Result<Vec<u8>, DbError> {
        self.end_frame()?;
        self.file.finish().map_err(damaged)
    }
}

impl StoreState {
    /// Leaves out the rows that are damaged, and holds the records that say so.
    pub(in crate::store) fn export(&mut self) -> Result<Backup, DbError> {
        let Self { db, registry, damage, .. } = self;
        let mut draft = Draft::new(FORMAT);
        for table in Table::OF_TOTALS.into_iter().chain([Table::Records]) {
            db.scan(table, Rows::All, &mut |row, is_intact| match (
                damage.check(&row, is_intact, registry, check),
                &row,
            ) {
                (Some(()), _) => draft.add(&row),
                (None, &Row::Policy { id, .. }) => {
                    draft.add(&Row::Policy { id, policy: Policy::damaged(id) })
                }
                (None, _) => Ok(()),
            })?;
        }
        // No key may come twice in a frame.
        draft.end_frame()?;
        damage.unsaved_records().try_for_each(|row| draft.add(&row))?;
        Ok(Backup { file: draft.finish()?, policies: registry.count() })
    }

    /// Returns how many policies the store then holds.
    pub(in crate::store) fn import(
        &mut self,
        file: &[u8],
        replace: bool,
    ) -> Result<usize, DbError> {
        after_heading(file)?;
        let mut has = |kind| {
            Ok::<_, DbError>(self.select(Selection::all(kind, 1), |_| Ok(()))?.next.is_some())
        };
        let has_history = has(RecordKind::Violation)?
            || has(RecordKind::Hour)?
            || has(RecordKind::Usage)?
            || has(RecordKind::Certificate)?;
        if !replace && (has_history || self.registry.count() > 0) {
            return Err(StoreError::NotEmpty(self.registry.count()).into());
        }
        self.db.delete(Deletion::RecordsWhere(&Query::delete_all()))?;
        self.damage.saved();
        self.replace_totals(file, |row| check(row).map_err(damaged))?;
        RecordKind::ALL.into_iter().try_for_each(|kind| self.trim(kind))?;
        Ok(self.registry.count())
    }

    /// Brings the store from an older format to this one. Records stay as they are.
    pub(super) fn migrate(&mut self, from: u32) -> Result<(), DbError> {
        tracing::info!(from, to = FORMAT, "migrating the store");
        self.db.upgrade_tables(from)?;
        let mut draft = Draft::new(from);
        for table in Table::OF_TOTALS {
            // Format 1 has no checksums.
            self.db.scan(table, Rows::All, &mut |row, is_intact| {
                if is_intact || from == 1 {
                    return draft.add(&row);
                }
                self.damage.note(&row, &self.registry);
                Ok(())
            })?;
        }
        self.replace_totals(&draft.finish()?, |_| Ok(()))
    }

    fn replace_totals(
        &mut self,
        file: &[u8],
        check: impl Fn(&Row<'_>) -> Result<(), DbError>,
    ) -> Result<(), DbError> {
        let (format, rest) = after_heading(file)?;
        let mut frames = BufReader::new(GzDecoder::new(rest));
        self.db.delete(Deletion::Totals)?;
        // gzip compares its checksum when it is read to the end.
        while !frames.fill_buf().map_err(damaged)?.is_empty() {
            let frame = read_frame(&mut frames).map_err(damaged)?;
            upgraded(&rows_of(&frame)?, format, |rows| {
                rows.iter().try_for_each(&check)?;
                self.db.put(rows)
            })?;
        }
        self.load(Rows::All)?;
        self.settle_damage()
    }
}

fn write_frame(file: &mut GzEncoder<Vec<u8>>, frame: &mut Vec<u8>) -> Result<(), DbError> {
    file.write_all(&(frame.len() as u32).to_le_bytes()).map_err(damaged)?;
    file.write_all(frame).map_err(damaged)?;
    frame.clear();
    if file.get_ref().len() > MAX_BACKUP_BYTES {
        return Err(StoreError::BackupTooLarge.into());
    }
    Ok(())
}

fn read_frame(frames: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut length, mut frame) = ([0; 4], Vec::new());
    frames.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length > MAX_FRAME_BYTES
        || frames.take(length.into()).read_to_end(&mut frame)? < length as usize
    {
        return Err(io::Error::other("a part is not as long as it says"));
    }
    Ok(frame)
}

/// A row takes many times its bytes in memory, so a frame may have no more than fill it.
fn rows_of(frame: &[u8]) -> Result<Vec<Row<'_>>, DbError> {
    let mut each = Row::each_in(frame);
    let rows = each.by_ref().take(FRAME_BYTES).collect::<Result<_, _>>().map_err(damaged)?;
    each.next().map_or(Ok(rows), |_| Err(damaged("a part has too many rows")))
}

fn after_heading(file: &[u8]) -> Result<(u32, &[u8]), StoreError> {
    let parsed = file.strip_prefix(HEADING.as_bytes()).and_then(|rest| {
        let (format, rest) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
        Some((str::from_utf8(format).ok()?.trim_end().parse::<u32>().ok()?, &rest[1..]))
    });
    match parsed {
        Some((found @ 1..=FORMAT, rest)) => Ok((found, rest)),
        Some((found, _)) => Err(StoreError::BadBackup(format!(
            "has format {found}, and this release reads up to format {FORMAT}"
        ))),
        None => {
            let cause = "is not one that `purser stats export` wrote, or was saved as text, as \
                         PowerShell's > does";
            Err(StoreError::BadBackup(cause.into()))
        }
    }
}

/// Slots are not read when the store is loaded, so a bad one would only show later.
fn check(row: &Row<'_>) -> Result<(), purser_stats_core::Corrupt> {
    if matches!(row, Row::Slot { .. }) { slots::decode(row).map(drop) } else { Ok(()) }
}

fn damaged(cause: impl std::fmt::Display) -> DbError {
    StoreError::BadBackup(format!("is cut short or damaged ({cause})")).into()
}
