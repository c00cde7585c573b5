use std::fs;
use std::path::PathBuf;

use purser_stats_core::Receipt;
use purser_stats_core::history::{Lookup, RecordKind, Selection, TAGS};
use tempfile::TempDir;

use super::*;
use crate::store::Store;
use crate::store::state::StoreState;
use crate::store::tests::{NOON, Replica, batch, metrics, options};
use crate::store::writer::{Command, Writer};

fn open(folder: &TempDir) -> Result<Sqlite, OpenError> {
    Sqlite::open(&folder.path().join("stats.db"))
}

#[test]
fn a_batch_that_met_a_full_disk_counts_when_it_is_resent() {
    let folder = TempDir::new().unwrap();
    let db = open(&folder).unwrap();
    let pages: u32 = db.db.pragma_query_value(None, "page_count", |row| row.get(0)).unwrap();
    db.db.pragma_update(None, "max_page_count", pages).unwrap();
    let mut replica =
        Replica(Writer::new(StoreState::new(Box::new(db), options(), metrics()), metrics()));

    let failure = replica.report(&batch("p", 1, 10_000), NOON).unwrap_err();
    assert!(failure.to_string().contains("disk is full"), "{failure}");
    assert_eq!(replica.policies(), []);

    assert_eq!(replica.report(&batch("p", 1, 10), NOON), Ok(Receipt::New));
    assert_eq!(replica.evaluations("p", NOON)[0], 10);
}

#[test]
fn each_query_of_records_uses_its_own_index() {
    let (folder, kind) = (TempDir::new().unwrap(), RecordKind::Violation);
    let db = open(&folder).unwrap();
    let select = |by| Query::select(Selection { by, ..Selection::all(kind, 1) });
    let by_tag = (0..TAGS).map(|it| (select(Some(Lookup::Tag(it, 1))), format!("tag{}", it + 1)));
    let others = [
        (select(None), "time"),
        (Query::expired(kind, 0, 1), "time"),
        (select(Some(Lookup::Owner(1))), "owner"),
        (Query::sizes(kind), "owner"),
        (Query::oldest_of(kind, 1, 1), "owner"),
        (Query::delete_of(kind, 1, 1), "owner"),
    ];
    for (Query { sql, values }, index) in by_tag.chain(others.map(|it| (it.0, it.1.into()))) {
        let explain = format!("EXPLAIN QUERY PLAN {sql}");
        let plan: String =
            db.db.query_row(&explain, params_from_iter(values), |it| it.get(3)).unwrap();
        assert!(plan.contains(&format!("INDEX purser_records_{index} ")), "{sql}: {plan}");
    }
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
        db.db.pragma_update(None, "user_version", 99).unwrap();
        db.db
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, crashed)
            .unwrap();
        drop(db);
        assert_refused_untouched(&folder, "has store format 99");
    }
}

#[tokio::test]
async fn a_heartbeat_passes_only_while_the_writer_turns() {
    let folder = TempDir::new().unwrap();
    let url = format!("sqlite://{}/stats.db", folder.path().display());
    let store = Store::open(&url, options(), metrics()).await.unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    store.commands.send(Command::Job(Box::new(move |_| _ = released.recv()))).unwrap();
    let mut heartbeat = std::pin::pin!(store.heartbeat());
    let brief = std::time::Duration::from_millis(100);
    assert!(tokio::time::timeout(brief, &mut heartbeat).await.is_err());
    drop(release);
    heartbeat.await;
}

#[test]
fn a_wrong_index_fails_one_commit_and_is_then_mended() {
    let folder = TempDir::new().unwrap();
    let replica = || {
        Replica(Writer::new(
            StoreState::new(Box::new(open(&folder).unwrap()), options(), metrics()),
            metrics(),
        ))
    };
    let (mut first, minute) = (replica(), purser_stats_core::MINUTE);
    (0..2).for_each(|it| {
        _ = first.report(&batch("p", 1 + it as u64, 1), NOON + it * minute).unwrap()
    });
    drop(first);
    let redefine = "PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(sql, 'id, first_time', 'id, checksum') WHERE name = 'purser_records_time'";
    Connection::open(folder.path().join("stats.db")).unwrap().execute_batch(redefine).unwrap();

    let (mut second, next) = (replica(), batch("p", 3, 1));
    assert!(second.report(&next, NOON + 2 * minute).unwrap_err().to_string().contains("malformed"));
    assert_eq!(second.report(&next, NOON + 2 * minute), Ok(Receipt::New));
    assert_eq!(second.evaluations("p", NOON)[0], 3);
}
