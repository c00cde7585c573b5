//! Opens the file, creates it if it is new, and refuses it untouched if it is not ours to write.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use purser_stats_core::migration::FORMAT;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};

use super::salvage;
use crate::store::{OpenError, record_sql};

const FORMAT_AT: usize = 60;
const APPLICATION_ID: [u8; 4] = *b"PRSR";
const APPLICATION_ID_AT: usize = 68;
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

/// The tables of format 1, from which every store is upgraded.
///
/// `slots` is ordered by position first, so that a fold rewrites three runs of pages and not all.
const TABLES: &str = "
    CREATE TABLE policies (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL, engine TEXT NOT NULL, cluster TEXT NOT NULL,
        first_report INTEGER NOT NULL, last_report INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE slots (
        position INTEGER, policy INTEGER, cause INTEGER, start INTEGER NOT NULL, figures BLOB NOT NULL,
        PRIMARY KEY (position, policy, cause)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE senders (sender TEXT PRIMARY KEY, sequences BLOB NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE notes (key BLOB PRIMARY KEY, expires INTEGER NOT NULL, value BLOB NOT NULL) STRICT;
    CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time INTEGER NOT NULL, increases BLOB NOT NULL, stats BLOB NOT NULL
    ) STRICT;
";

/// What each later format changes, beside the records.
const UPGRADES: [&str; FORMAT as usize - 1] = ["
    ALTER TABLE policies ADD checksum INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE slots ADD checksum INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE senders ADD checksum INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE notes ADD checksum INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE journal ADD checksum INTEGER NOT NULL DEFAULT 0;
"];

/// Fixed figures for the query planner, which would otherwise take `kind` to be selective and find an
/// owner's records by their time. Each gives an index's rows, then the rows for a value of each column.
const STATISTICS: &str = "
    ANALYZE sqlite_schema;
    INSERT INTO sqlite_stat1 SELECT tbl_name, name,
        iif(name GLOB '*_owner' OR name GLOB '*_tag?', '1000000 500000 1000 1 1', '1000000 500000 1 1')
        FROM sqlite_schema WHERE tbl_name = 'purser_records' AND type = 'index';
    ANALYZE sqlite_schema;
";

/// `is_damaged` if a statement has said so, since a wrong index passes the check of the pages.
pub(super) fn open(path: &Path, is_damaged: bool) -> Result<Connection, OpenError> {
    let other = |source| OpenError::Other { place: path.display().to_string(), source };
    let failed = |error: rusqlite::Error| match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => OpenError::InUse(path.into()),
        _ => other(error.into()),
    };
    // Absolute, so that SQLite reads no special meaning into names such as ":memory:".
    let file = std::path::absolute(path).map_err(|error| other(error.into()))?;
    let newer = |found| OpenError::Newer { path: path.into(), found, known: FORMAT };
    match format_in_header(&file).map_err(|error| other(error.into()))? {
        None => return Err(OpenError::Foreign(path.into())),
        Some(found) if found > FORMAT => return Err(newer(found)),
        Some(_) => {}
    }
    // The header may be behind the log, so the format is checked again.
    let mut db = Connection::open(&file).map_err(failed)?;
    match lock_and_read_format(&db).map_err(failed)? {
        0 => create(&db, FORMAT).map_err(failed)?,
        found if found > FORMAT => return Err(newer(found)),
        _ if !is_damaged && salvage::is_sound(&db, None).map_err(failed)? => {}
        found => {
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false).map_err(failed)?;
            salvage::salvage(db, &file, found).map_err(other)?;
            db = Connection::open(&file).map_err(failed)?;
            lock_and_read_format(&db).map_err(failed)?;
        }
    }
    configure(&db).map_err(failed)?;
    Ok(db)
}

/// Reads the header itself, since SQLite may write to a file, or beside it, merely on opening it.
/// Zero for a new file, and `None` for a foreign one.
fn format_in_header(file: &Path) -> io::Result<Option<u32>> {
    let mut header = Vec::new();
    match File::open(file) {
        Ok(file) => _ = file.take(100).read_to_end(&mut header)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            _ = file.parent().map(fs::create_dir_all).transpose()?
        }
        Err(error) => return Err(error),
    }
    if header.is_empty() {
        return Ok(Some(0));
    }
    let field = |at: usize| header.get(at..)?.first_chunk().copied();
    let is_ours =
        header.starts_with(SQLITE_MAGIC) && field(APPLICATION_ID_AT) == Some(APPLICATION_ID);
    Ok(field(FORMAT_AT).filter(|_| is_ours).map(u32::from_be_bytes))
}

fn lock_and_read_format(db: &Connection) -> rusqlite::Result<u32> {
    // A newer release's log must not be folded into its file when we give up.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.busy_timeout(Duration::from_secs(2))?;
    // Memory holds part of the truth, so nobody else may write while we run.
    db.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    db.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// Before the log is turned on, so that the header in the file itself says whose it is.
pub(super) fn create(db: &Connection, format: u32) -> rusqlite::Result<()> {
    let (id, upgrades) =
        (i32::from_be_bytes(APPLICATION_ID), UPGRADES[..format.max(1) as usize - 1].concat());
    db.execute_batch(&format!(
        "PRAGMA page_size = 16384;
         BEGIN; PRAGMA application_id = {id}; PRAGMA user_version = {format}; {TABLES} {upgrades}"
    ))?;
    create_records(db)?;
    db.execute_batch("COMMIT")
}

pub(super) fn upgrade(db: &Connection, from: u32) -> rusqlite::Result<()> {
    db.execute_batch(&UPGRADES[from.max(1) as usize - 1..].concat())?;
    db.pragma_update(None, "user_version", FORMAT)?;
    create_records(db)
}

/// A salvage makes them in a store of any format, to say what was lost.
fn create_records(db: &Connection) -> rusqlite::Result<()> {
    if db.table_exists(None, "purser_records")? {
        Ok(())
    } else {
        db.execute_batch(&(record_sql::tables("BLOB") + STATISTICS))
    }
}

fn configure(db: &Connection) -> rusqlite::Result<()> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    db.pragma_update(None, "journal_mode", "WAL")?;
    // A commit returns only after its fsync.
    db.pragma_update(None, "synchronous", "FULL")?;
    db.pragma_update(None, "cell_size_check", true)?;
    // Otherwise the log keeps the size of the largest commit.
    db.pragma_update(None, "journal_size_limit", 64 << 20)?;
    db.set_prepared_statement_cache_capacity(64);
    db.pragma_update(None, "temp_store", "MEMORY")?;
    db.execute_batch("BEGIN IMMEDIATE; COMMIT;")
}
