use std::fs;
use std::path::PathBuf;

use purser_stats_core::Receipt;
use tempfile::TempDir;

use super::*;
use crate::store::Store;
use crate::store::state::StoreState;
use crate::store::tests::{NOON, Replica, batch, metrics};
use crate::store::writer::{Command, Writer};

fn open(folder: &TempDir) -> Result<Sqlite, OpenError> {
    Sqlite::open(&folder.path().join("stats.db"))
}

#[test]
fn a_batch_that_met_a_full_disk_counts_when_it_is_resent() {
    let folder = TempDir::new().unwrap();
    let db = open(&folder).unwrap();
    let pages: u32 = db.0.pragma_query_value(None, "page_count", |row| row.get(0)).unwrap();
    db.0.pragma_update(None, "max_page_count", pages).unwrap();
    let mut replica =
        Replica(Writer::new(StoreState::new(Box::new(db), 100, metrics()), metrics()));

    let failure = replica.report(&batch("p", 1, 10_000), NOON).unwrap_err();
    assert!(failure.to_string().contains("disk is full"), "{failure}");
    assert_eq!(replica.policies(), []);

    assert_eq!(replica.report(&batch("p", 1, 10), NOON), Ok(Receipt::New));
    assert_eq!(replica.evaluations("p", NOON)[0], 10);
}

fn files(folder: &TempDir) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect();
    files.sort();
    files
}

#[track_caller]
fn assert_refused_untouched(folder: &TempDir, reason: &str) {
    let before = files(folder);
    let error = open(folder).err().unwrap().to_string();
    assert!(error.contains(reason) && error.contains("stats.db"), "{error}");
    assert!(files(folder) == before, "the files changed");
}

#[test]
fn a_foreign_file_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("stats.db");
    fs::write(&path, "notes").unwrap();
    assert_refused_untouched(&folder, "is not a purser store");

    fs::remove_file(&path).unwrap();
    Connection::open(&path)
        .unwrap()
        .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)")
        .unwrap();
    assert_refused_untouched(&folder, "is not a purser store");
}

#[test]
fn a_newer_format_is_refused_untouched_even_if_its_writer_crashed() {
    for crashed in [false, true] {
        let folder = TempDir::new().unwrap();
        let db = open(&folder).unwrap();
        db.0.pragma_update(None, "user_version", 99).unwrap();
        db.0.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, crashed)
            .unwrap();
        drop(db);
        assert_refused_untouched(&folder, "has store format 99");
    }
}

#[tokio::test]
async fn a_heartbeat_passes_only_while_the_writer_turns() {
    let folder = TempDir::new().unwrap();
    let url = format!("sqlite://{}/stats.db", folder.path().display());
    let store = Store::open(&url, 100, metrics()).await.unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    store.commands.send(Command::Job(Box::new(move |_| _ = released.recv()))).unwrap();
    let mut heartbeat = std::pin::pin!(store.heartbeat());
    let brief = std::time::Duration::from_millis(100);
    assert!(tokio::time::timeout(brief, &mut heartbeat).await.is_err());
    drop(release);
    heartbeat.await;
}
