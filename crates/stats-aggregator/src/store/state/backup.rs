//! The whole store as one file, the same from either engine.
//!
//! The file is a line that names its format, then gzip of frames: a four-byte length, and rows.
//! It is held in memory, so that the store never waits for a slow client.

use std::io::{self, BufRead, BufReader, Read, Write};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use purser_stats_core::{Figures, Row, Stored, Tally};

use super::StoreState;
use crate::store::StoreError;
use crate::store::database::{DbError, Deletion, FORMAT, Rows, Table};

pub(crate) const MAX_BACKUP_BYTES: usize = 1 << 30;
const HEADING: &str = "purser stats backup, format ";
const FRAME_BYTES: usize = 256 << 10;
/// A frame ends with the row that fills it, and no row is this large.
const MAX_FRAME_BYTES: u32 = 256 << 20;

pub(crate) struct Backup {
    pub(crate) file: Vec<u8>,
    pub(crate) policies: usize,
}

impl StoreState {
    pub(in crate::store) fn export(&mut self) -> Result<Backup, DbError> {
        let heading = format!("{HEADING}{FORMAT}\n").into_bytes();
        let (mut file, mut frame) = (GzEncoder::new(heading, Compression::fast()), Vec::new());
        for table in Table::ALL {
            self.db.scan(table, Rows::All, &mut |row| {
                row.append_to(&mut frame);
                if frame.len() >= FRAME_BYTES { write_frame(&mut file, &mut frame) } else { Ok(()) }
            })?;
        }
        write_frame(&mut file, &mut frame)?;
        Ok(Backup { file: file.finish().map_err(damaged)?, policies: self.registry.count() })
    }

    /// Returns how many policies the store then holds.
    pub(in crate::store) fn import(
        &mut self,
        file: &[u8],
        replace: bool,
    ) -> Result<usize, DbError> {
        let mut frames = BufReader::new(GzDecoder::new(after_heading(file)?));
        if !replace && self.registry.count() > 0 {
            return Err(StoreError::NotEmpty(self.registry.count()).into());
        }
        self.db.delete(Deletion::Everything)?;
        // gzip compares its checksum when it is read to the end.
        while !frames.fill_buf().map_err(damaged)?.is_empty() {
            let frame = read_frame(&mut frames).map_err(damaged)?;
            let rows = rows_of(&frame)?;
            rows.iter().try_for_each(check)?;
            self.db.put(&rows)?;
        }
        self.load(Rows::All).map_err(|error| match error {
            DbError::Corrupt(cause) => damaged(cause),
            other => other,
        })?;
        Ok(self.registry.count())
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

fn after_heading(file: &[u8]) -> Result<&[u8], StoreError> {
    let parsed = file.strip_prefix(HEADING.as_bytes()).and_then(|rest| {
        let (format, rest) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
        Some((str::from_utf8(format).ok()?.trim_end().parse::<u32>().ok()?, &rest[1..]))
    });
    match parsed {
        Some((FORMAT, rest)) => Ok(rest),
        Some((found, _)) => Err(StoreError::BadBackup(format!(
            "has format {found}, and this release reads format {FORMAT}"
        ))),
        None => {
            let cause = "is not one that `purser stats export` wrote, or was saved as text, as \
                         PowerShell's > does";
            Err(StoreError::BadBackup(cause.into()))
        }
    }
}

/// Slots are not read when the store is loaded, so a bad one would only show later.
fn check(row: &Row<'_>) -> Result<(), DbError> {
    match row {
        Row::Slot { place, figures } if place.position == 0 => Tally::from_bytes(figures).map(drop),
        Row::Slot { figures, .. } => Figures::from_bytes(figures).map(drop),
        _ => Ok(()),
    }
    .map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> DbError {
    StoreError::BadBackup(format!("is cut short or damaged ({cause})")).into()
}
