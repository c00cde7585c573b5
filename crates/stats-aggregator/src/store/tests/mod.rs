//! One suite for both engines. PostgreSQL is a real server, installed at first use.

use std::sync::Arc;
use std::time::Duration;

use purser_service::metrics::Metrics;
use purser_stats_core::{
    Batch, Cause, Collector, Count, Engine, GatekeeperEvent, Micros, Policy, PolicyKey, Receipt,
    Samples, Source, SourceLease, Stat, Summary, Tally, Window,
};
use purser_tests::Postgres;
use tempfile::TempDir;
use tokio::sync::oneshot;

use super::database::{Access, DbError};
use super::handle::MAX_WAITING_BYTES;
use super::location::Location;
use super::state::StoreState;
use super::writer::{Command, Writer};
use super::*;

const MINUTE: Micros = 60_000_000;
pub(super) const NOON: Micros = 29_000_000 * MINUTE;

macro_rules! on_both_engines {
    ($($test:ident),* $(,)?) => {
        mod on_sqlite {
            $(#[test] fn $test() { super::$test(&crate::store::tests::Place::sqlite()) })*
        }
        mod on_postgres {
            $(#[test] fn $test() { super::$test(&crate::store::tests::Place::postgres()) })*
        }
    };
}

mod history;

on_both_engines!(
    windows_slide_and_totals_stay_through_restarts,
    a_resend_is_recognised_after_a_restart,
    a_removed_policy_leaves_nothing_to_the_one_that_takes_its_number,
    a_policy_retires_only_once_it_is_idle,
    a_failed_transaction_leaves_neither_totals_nor_baselines,
    baselines_outlive_restarts_and_removals_until_they_expire,
    a_reading_is_refused_once_its_lease_has_passed_on,
    a_backup_moves_everything_to_the_other_engine,
    a_bad_backup_changes_nothing,
    reports_past_the_queues_size_are_refused_and_the_rest_are_kept,
);

/// An empty store.
enum Place {
    Sqlite(TempDir),
    Postgres(Box<Postgres>),
}

/// Drives the writer by hand, at times of the test's choosing.
pub(super) struct Replica(pub(super) Writer);

impl Place {
    fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    fn postgres() -> Self {
        Self::Postgres(Postgres::start_with(&[], &["fsync=off"]).into())
    }

    fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => format!("sqlite://{}/stats.db", folder.path().display()),
            Self::Postgres(server) => server.url(),
        }
    }

    fn try_open(&self) -> Result<Replica, OpenError> {
        self.open_with(options())
    }

    fn open_with(&self, options: StoreOptions) -> Result<Replica, OpenError> {
        Ok(Replica(Writer::new(Location::parse(&self.url())?.open(options, metrics())?, metrics())))
    }

    /// Runs a statement behind the store's back. `@` begins the name of a table.
    fn sql(&self, sql: &str) {
        match self {
            Self::Sqlite(folder) => {
                let db = rusqlite::Connection::open(folder.path().join("stats.db")).unwrap();
                db.execute_batch(&sql.replace("@records", "purser_records").replace('@', ""))
                    .unwrap();
            }
            Self::Postgres(server) => _ = server.sql(&sql.replace('@', "purser_")).unwrap(),
        }
    }

    fn open(&self) -> Replica {
        self.try_open().unwrap()
    }

    /// Restarts as after a crash: nothing is folded.
    fn restart(&self, replica: Replica) -> Replica {
        drop(replica);
        self.open()
    }
}

impl Replica {
    fn write<T>(
        &mut self,
        job: impl FnOnce(&mut StoreState) -> Result<T, DbError>,
    ) -> Result<T, StoreError> {
        self.0.attempt(Access::Write, |state, _| job(state))
    }

    pub(super) fn report(&mut self, batch: &Batch, now: Micros) -> Result<Receipt, StoreError> {
        Ok(self.write(|state| state.report([batch].into_iter(), now))?[0]?)
    }

    fn observe(&mut self, denials: u32, lease: Option<SourceLease>) -> Result<u64, StoreError> {
        self.write(|state| state.observe(&samples(denials), lease, NOON))?
    }

    pub(super) fn policies(&mut self) -> Vec<Policy> {
        self.0.attempt(Access::Read, |state, _| state.policies()).unwrap()
    }

    /// A count in total, in the last five minutes and in the last hour.
    fn counts(&mut self, key: Arc<PolicyKey>, count: Count, now: Micros) -> [u64; 3] {
        let (keys, parts) = ([key], Window::ALL.map(|window| (Cause::Admission, window)));
        let records = self.0.attempt(Access::Read, |state, _| state.read(&keys, &parts, now));
        let record = records.unwrap().remove(0);
        let of =
            |tally: &Tally| Summary::new(&keys[0], &tally.figures, &tally.figures).count(count);
        parts.map(|part| record.part(part).map_or(0, of))
    }

    pub(super) fn evaluations(&mut self, policy: &str, now: Micros) -> [u64; 3] {
        self.counts(key(policy), Count::Evaluations, now)
    }

    fn denials(&mut self) -> u64 {
        self.counts(constraint(), Count::Blocked, NOON)[0]
    }

    fn export(&mut self) -> Vec<u8> {
        self.0.attempt(Access::Read, |state, _| state.export()).unwrap().file
    }
}

pub(super) fn options() -> StoreOptions {
    StoreOptions { max_policies: 100, history: Default::default(), omits_personal_data: false }
}

pub(super) fn metrics() -> StoreMetrics {
    StoreMetrics::new(&Metrics::default()).unwrap()
}

fn key(name: &str) -> Arc<PolicyKey> {
    Arc::new(PolicyKey { name: name.into(), engine: "".into(), cluster: "east".into() })
}

fn constraint() -> Arc<PolicyKey> {
    Engine::Gatekeeper.key("", "Kind", "name").into()
}

pub(super) fn batch(policy: &str, sequence: u64, stats: usize) -> Batch {
    let stat = Stat { policy, nanos: [0, 1_000_000, 0], ..Stat::default() };
    let batch = Batch::new("sen\0der", sequence, std::iter::repeat_n(Ok(stat), stats));
    batch.unwrap().in_cluster("east").unwrap()
}

fn samples(denials: u32) -> Samples {
    let policies = Default::default();
    let mut collector = Collector::new(Source::GatekeeperEvents, "", Duration::ZERO, &policies);
    collector.add_violation(&GatekeeperEvent {
        subject: "subject".into(),
        created: NOON as u64 * 1000,
        count: denials,
        reason: "FailedAdmission".into(),
        constraint_kind: "Kind".into(),
        constraint_name: "name".into(),
        resource_namespace: "team".into(),
    });
    collector.finish().0
}

fn windows_slide_and_totals_stay_through_restarts(place: &Place) {
    let mut replica = place.open();
    for minute in 0..=130 {
        let now = NOON + minute * MINUTE;
        replica.report(&batch("p", minute as u64 + 1, 1), now).unwrap();
        if minute % 17 == 0 {
            replica = place.restart(replica);
        }
        let so_far = minute as u64 + 1;
        let expected = [so_far, so_far.min(6), so_far.min(61 + minute as u64 % 5)];
        assert_eq!(replica.evaluations("p", now), expected);
    }
    assert_eq!(replica.evaluations("p", NOON + 135 * MINUTE), [131, 1, 56]);
    assert_eq!(replica.evaluations("p", NOON + 136 * MINUTE), [131, 0, 56]);
    assert_eq!(replica.evaluations("p", NOON + 195 * MINUTE), [131, 0, 0]);
}

fn a_resend_is_recognised_after_a_restart(place: &Place) {
    let (mut replica, name) = (place.open(), "'); \0 é --");
    assert_eq!(replica.report(&batch(name, 2, 3), NOON), Ok(Receipt::New));
    replica = place.restart(replica);
    assert_eq!(replica.report(&batch(name, 2, 3), NOON), Ok(Receipt::Duplicate));
    assert_eq!(replica.report(&batch(name, 1, 4), NOON), Ok(Receipt::New));
    assert_eq!(replica.evaluations(name, NOON), [7, 7, 7]);
}

fn a_removed_policy_leaves_nothing_to_the_one_that_takes_its_number(place: &Place) {
    let mut replica = place.open();
    replica.report(&batch("old", 1, 5), NOON).unwrap();
    assert_eq!(replica.write(|state| state.remove(&key("old"), NOON)), Ok(true));
    assert_eq!(replica.write(|state| state.remove(&key("old"), NOON)), Ok(false));
    replica.report(&batch("new", 2, 1), NOON).unwrap();

    replica = place.restart(replica);
    assert_eq!(replica.policies().len(), 1);
    assert_eq!(replica.evaluations("new", NOON), [1, 1, 1]);
}

fn a_policy_retires_only_once_it_is_idle(place: &Place) {
    let mut replica = place.open();
    replica.report(&batch("p", 1, 1), NOON).unwrap();
    replica.report(&batch("p", 2, 1), NOON + MINUTE).unwrap();
    replica.write(StoreState::fold).unwrap();
    replica = place.restart(replica);
    assert_eq!(replica.write(|state| state.remove(&key("p"), NOON)), Ok(false));
    assert_eq!(replica.write(|state| state.remove(&key("p"), NOON + MINUTE)), Ok(true));
}

fn a_failed_transaction_leaves_neither_totals_nor_baselines(place: &Place) {
    let mut replica = place.open();
    let failed = replica.write(|state| {
        state.observe(&samples(5), None, NOON)??;
        Err::<(), _>(DbError::Timeout)
    });
    assert!(matches!(failed, Err(StoreError::Failed(_))));
    assert_eq!(replica.policies(), []);
    replica.observe(5, None).unwrap();
    assert_eq!(replica.denials(), 5);
}

fn baselines_outlive_restarts_and_removals_until_they_expire(place: &Place) {
    let mut replica = place.open();
    replica.observe(5, None).unwrap();
    replica = place.restart(replica);
    replica.observe(7, None).unwrap();
    assert_eq!(replica.denials(), 7);

    replica.write(|state| state.remove(&constraint(), NOON)).unwrap();
    let days = |days: Micros| NOON + days * 24 * 60 * MINUTE;
    replica.write(|state| state.forget_expired(days(34))).unwrap();
    replica.observe(7, None).unwrap();
    assert_eq!(replica.policies(), []);

    replica.write(|state| state.forget_expired(days(35))).unwrap();
    replica.observe(7, None).unwrap();
    assert_eq!(replica.denials(), 7);
}

fn a_reading_is_refused_once_its_lease_has_passed_on(place: &Place) {
    let mut replica = place.open();
    let [first, second] = [1, 2]
        .map(|id| SourceLease::new("", Source::GatekeeperEvents, id, Duration::from_secs(60)));
    let take = |replica: &mut Replica, lease, now| replica.write(|it| it.take_lease(lease, now));
    assert_eq!(take(&mut replica, first, NOON), Ok(true));
    assert_eq!(take(&mut replica, second, NOON + MINUTE - 1), Ok(false));
    assert_eq!(replica.observe(1, Some(first)), Ok(0));

    assert_eq!(take(&mut replica, second, NOON + MINUTE), Ok(true));
    assert_eq!(replica.observe(9, Some(first)), Err(StoreError::LeaseLost));
    assert_eq!(replica.denials(), 1);
    assert_eq!(take(&mut replica, second.released(), NOON + MINUTE), Ok(true));
    assert_eq!(take(&mut replica, first, NOON + MINUTE), Ok(true));
}

fn a_backup_moves_everything_to_the_other_engine(place: &Place) {
    let mut from = place.open();
    from.report(&batch("p", 1, 2), NOON - 10 * MINUTE).unwrap();
    from.report(&batch("p", 2, 3), NOON).unwrap();
    from.observe(5, None).unwrap();
    let file = from.export();

    let other = if matches!(place, Place::Sqlite(_)) { Place::postgres() } else { Place::sqlite() };
    let mut to = other.open();
    to.report(&batch("in the way", 3, 1), NOON).unwrap();
    assert_eq!(to.write(|state| state.import(&file, false)), Err(StoreError::NotEmpty(1)));
    assert_eq!(to.write(|state| state.import(&file, true)), Ok(2));

    to = other.restart(to);
    assert_eq!(to.policies(), from.policies());
    assert_eq!(to.report(&batch("p", 2, 3), NOON), Ok(Receipt::Duplicate));
    assert_eq!(to.evaluations("p", NOON), [5, 3, 5]);
    to.observe(6, None).unwrap();
    assert_eq!(to.denials(), 6);
}

fn a_bad_backup_changes_nothing(place: &Place) {
    let mut replica = place.open();
    replica.report(&batch("p", 1, 2), NOON).unwrap();
    let file = replica.export();
    replica.report(&batch("p", 2, 1), NOON).unwrap();

    let mut flipped = file.clone();
    flipped[file.len() - 6] ^= 1;
    let cases: [(&[u8], _); 5] = [
        (b"", "is not one that"),
        (b"purser stats backup, format 99\n", "has format 99"),
        (&file[..file.len() / 2 + 15], "cut short"),
        (&file[..file.len() - 1], "cut short"),
        (&flipped, "damaged"),
    ];
    for (bad, expected) in cases {
        let error = replica.write(|state| state.import(bad, true)).unwrap_err().to_string();
        assert!(error.starts_with("the backup") && error.contains(expected), "{error}");
        assert_eq!(replica.evaluations("p", NOON)[0], 3);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn reports_past_the_queues_size_are_refused_and_the_rest_are_kept(place: &Place) {
    let store = Store::open(&place.url(), options(), metrics()).await.unwrap();
    let (resume, paused) = std::sync::mpsc::channel::<()>();
    let (entered, is_paused) = oneshot::channel();
    let pause = move |_: &mut Writer| _ = (entered.send(()), paused.recv());
    store.commands.send(Command::Job(Box::new(pause))).unwrap();
    is_paused.await.unwrap();

    let replies: Vec<_> =
        (1..=30).map(|sequence| store.report(batch("p", sequence, 10_000))).collect();
    drop(resume);
    let replies = futures::future::join_all(replies).await;
    let stored = replies.iter().take_while(|reply| **reply == Ok(Receipt::New)).count();
    assert_eq!(stored, MAX_WAITING_BYTES / batch("p", 1, 10_000).bytes());
    assert!(
        stored < 30 && replies[stored..].iter().all(|reply| *reply == Err(StoreError::Overloaded))
    );
    assert_eq!(store.report(batch("p", 30, 1)).await, Ok(Receipt::New));
    store.close().await;
}

#[test]
fn replicas_agree_after_every_step_whichever_takes_it() {
    let place = Place::postgres();
    let mut replicas = [place.open(), place.open(), place.open()];
    let (mut expected, mut sequence) = ([0; 3], 0);
    for step in 0..90 {
        let (now, policy) = (NOON + step as Micros * MINUTE / 7, step * 5 % 7 % 3);
        let (name, at) = (format!("p{policy}"), step * step % 11 % 3);
        if step % 13 == 12 {
            replicas[at].write(|state| state.remove(&key(&name), now)).unwrap();
            expected[policy] = 0;
        }
        sequence += 1;
        let batch = batch(&name, sequence, step + 1);
        assert_eq!(replicas[(at + 1) % 3].report(&batch, now), Ok(Receipt::New));
        assert_eq!(replicas[at].report(&batch, now), Ok(Receipt::Duplicate));
        expected[policy] += step as u64 + 1;

        // The third often misses several steps.
        let answers: Vec<_> = (replicas.iter_mut().take(2 + usize::from(step % 10 == 9)))
            .map(|replica| (replica.evaluations(&name, now), replica.policies()))
            .collect();
        assert_eq!(answers[0].0[0], expected[policy]);
        assert!(answers.iter().all(|answer| *answer == answers[0]), "step {step}: {answers:?}");
    }
}

#[test]
fn a_url_reads_however_the_file_of_its_secret_was_saved() {
    let location = Location::parse("\u{feff}\r\npostgres://u@db:1\r\n\r\n");
    assert!(matches!(location, Ok(Location::Postgres(settings)) if settings.describe() == "db:1"));
}

#[test]
fn a_newer_or_foreign_database_is_refused_untouched() {
    let place = Place::postgres();
    let Place::Postgres(server) = &place else { unreachable!() };
    let refusal = || purser_service::error_chain(&place.try_open().err().unwrap());
    let tables = "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'purser%'";

    server.sql("CREATE TABLE purser_slots (theirs int)").unwrap();
    assert!(refusal().contains("\"purser_slots\" already exists"), "{}", refusal());
    assert_eq!(server.sql(tables).unwrap(), "1");

    server.sql("DROP TABLE purser_slots").unwrap();
    let mut running = place.open();
    server.sql("UPDATE purser_head SET format = 99").unwrap();
    assert!(refusal().contains("has store format 99"), "{}", refusal());
    assert!(running.report(&batch("p", 1, 1), NOON).unwrap_err().to_string().contains("format 99"));
    assert_eq!(server.sql("SELECT version FROM purser_head").unwrap(), "0");
}
