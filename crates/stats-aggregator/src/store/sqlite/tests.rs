use std::fs;

use purser_service::metrics::Metrics;
use purser_stats_core::{Cause, Stat, Window};
use rusqlite::Connection;
use tempfile::TempDir;

use super::*;

const MINUTE: Micros = 60_000_000;
const NOON: Micros = 29_000_000 * MINUTE;

fn meters() -> Meters {
    Meters::new(&Metrics::default()).unwrap()
}

fn open(folder: &TempDir) -> Result<Ledger, OpenError> {
    Ledger::open(&folder.path().join("stats.db"), 100, meters())
}

fn key(name: &str) -> Arc<PolicyKey> {
    Arc::new(PolicyKey { name: name.into(), engine: "".into() })
}

fn batch(policy: &str, sequence: u64, stats: usize) -> Batch {
    let stat = Stat { policy, nanos: [0, 1_000_000, 0], ..Stat::default() };
    Batch::new("sender", sequence, std::iter::repeat_n(Ok(stat), stats)).unwrap()
}

fn store(ledger: &mut Ledger, batch: &Batch, now: Micros) -> Result<Admission, Fault> {
    let admission = ledger.commit([batch].into_iter(), now)?[0].unwrap();
    ledger.add_up().map(|()| admission)
}

/// In total, in the last five minutes and in the last hour.
fn evaluations(ledger: &Ledger, policy: &str, now: Micros) -> [u64; 3] {
    let parts = Window::ALL.map(|window| (Cause::Admission, window));
    let record = ledger.read(&[key(policy)], &parts, now).unwrap().remove(0);
    parts.map(|part| record.part(part).map_or(0, |tally| tally.figures.evaluations()))
}

#[test]
fn windows_slide_and_totals_stay_through_restarts() {
    let folder = TempDir::new().unwrap();
    let mut ledger = open(&folder).unwrap();
    for minute in 0..=130 {
        let now = NOON + minute * MINUTE;
        store(&mut ledger, &batch("p", minute as u64 + 1, 1), now).unwrap();
        if minute % 17 == 0 {
            drop(ledger);
            ledger = open(&folder).unwrap();
        }
        let so_far = minute as u64 + 1;
        assert_eq!(
            evaluations(&ledger, "p", now),
            [so_far, so_far.min(6), so_far.min(61 + minute as u64 % 5)]
        );
    }
    assert_eq!(evaluations(&ledger, "p", NOON + 135 * MINUTE), [131, 1, 56]);
    assert_eq!(evaluations(&ledger, "p", NOON + 136 * MINUTE), [131, 0, 56]);
    assert_eq!(evaluations(&ledger, "p", NOON + 195 * MINUTE), [131, 0, 0]);
}

#[test]
fn a_removed_policy_leaves_nothing_to_the_one_that_takes_its_number() {
    let folder = TempDir::new().unwrap();
    let mut ledger = open(&folder).unwrap();
    store(&mut ledger, &batch("old", 1, 5), NOON).unwrap();
    assert!(ledger.remove(&key("old")).unwrap());
    assert!(!ledger.remove(&key("old")).unwrap());
    store(&mut ledger, &batch("new", 2, 1), NOON).unwrap();
    drop(ledger);

    let ledger = open(&folder).unwrap();
    assert_eq!(ledger.policies().len(), 1);
    assert_eq!(evaluations(&ledger, "new", NOON), [1, 1, 1]);
}

#[test]
fn a_batch_that_met_a_full_disk_counts_when_it_is_resent() {
    let folder = TempDir::new().unwrap();
    let mut writer = Writer::new(open(&folder).unwrap(), meters());
    let limit_pages = |writer: &mut Writer, pages: u32| {
        writer
            .attempt(|ledger, _| Ok(ledger.db.pragma_update(None, "max_page_count", pages)?))
            .unwrap();
    };
    let large = batch("p", 1, 10_000);

    limit_pages(&mut writer, 1);
    let failure = writer.attempt(|ledger, _| store(ledger, &large, NOON)).unwrap_err();
    assert!(failure.to_string().contains("disk is full"), "{failure}");
    assert_eq!(writer.attempt(|ledger, _| Ok(ledger.policies())), Ok(Vec::new()));

    limit_pages(&mut writer, 1000);
    assert_eq!(writer.attempt(|ledger, _| store(ledger, &large, NOON)), Ok(Admission::New));
    assert_eq!(writer.attempt(|ledger, _| Ok(evaluations(ledger, "p", NOON)[0])), Ok(10_000));
}

#[tokio::test]
async fn reports_past_the_queues_size_are_refused_and_the_rest_are_kept() {
    let folder = TempDir::new().unwrap();
    let store = SqliteStore::open(folder.path().join("stats.db"), 100, meters()).await.unwrap();
    let (resume, paused) = std::sync::mpsc::channel::<()>();
    let (entered, is_paused) = oneshot::channel();
    let pause = move |_: &mut Writer| _ = (entered.send(()), paused.recv());
    store.commands.send(Command::Job(Box::new(pause))).unwrap();
    is_paused.await.unwrap();

    let replies: Vec<_> =
        (1..=30).map(|sequence| store.report(batch("p", sequence, 10_000))).collect();
    drop(resume);
    let replies = futures::future::join_all(replies).await;
    let stored = replies.iter().take_while(|reply| **reply == Ok(Admission::New)).count();
    assert_eq!(stored, MAX_WAITING_BYTES / batch("p", 1, 10_000).bytes());
    assert!(
        stored < 30 && replies[stored..].iter().all(|reply| *reply == Err(StoreError::Overloaded))
    );
    assert_eq!(store.report(batch("p", 30, 1)).await, Ok(Admission::New));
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
        let ledger = open(&folder).unwrap();
        ledger.db.pragma_update(None, "user_version", 99).unwrap();
        ledger
            .db
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, crashed)
            .unwrap();
        drop(ledger);
        assert_refused_untouched(&folder, "has store format 99");
    }
}

#[tokio::test]
async fn a_heartbeat_passes_only_while_the_writer_turns() {
    let folder = TempDir::new().unwrap();
    let store = SqliteStore::open(folder.path().join("stats.db"), 100, meters()).await.unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    store.commands.send(Command::Job(Box::new(move |_| _ = released.recv()))).unwrap();
    let mut heartbeat = store.heartbeat();
    let brief = std::time::Duration::from_millis(100);
    assert!(tokio::time::timeout(brief, &mut heartbeat).await.is_err());
    drop(release);
    heartbeat.await;
}
