use purser_stats_core::history::{
    HistoryLimits, PeriodFigures, RecordKind, Resolution, Selection, Watched,
};
use purser_stats_core::violations::{
    Action, Request, StoredViolation, Violation, ViolationFilter, ViolationRow, Witness, Workload,
};
use purser_stats_core::{DAY, HOUR, TimeRange};

use super::*;

on_both_engines!(
    figures_are_kept_by_five_minutes_and_then_by_the_hour,
    a_noisy_namespace_loses_its_own_oldest_violations_and_nothing_else,
    a_damaged_row_of_any_table_is_named_and_stops_nothing,
    a_backup_holds_the_history,
    a_longer_retention_does_not_cover_what_has_expired,
);

const ALL_TIME: TimeRange = TimeRange { since: 0, until: Micros::MAX / 2 };

impl Replica {
    fn read<T>(&mut self, job: impl FnOnce(&mut StoreState) -> Result<T, DbError>) -> T {
        self.0.attempt(Access::Read, |state, _| job(state)).unwrap()
    }

    fn refuse(&mut self, namespace: &str, workloads: std::ops::Range<i64>, now: Micros) {
        let mut batch = Batch::new("", 0, std::iter::empty()).unwrap();
        batch.violations.extend(workloads.filter_map(|number| {
            let workload = Workload::stated(&format!("Pod/{number}"), "dev");
            let request = Request {
                time: now - 10_000 + number,
                namespace: namespace.into(),
                workload,
                user: "dev".into(),
                is_dry_run: false,
            };
            Violation::new((*key("p")).clone(), Action::Deny, "no", &request, Witness::Engine)
        }));
        self.report(&batch, now).unwrap();
    }

    fn violations(&mut self, namespace: &str) -> Vec<ViolationRow> {
        let filter = ViolationFilter { namespace: Some(namespace.into()), ..Default::default() };
        let selection =
            Selection { by: filter.lookup(), ..Selection::all(RecordKind::Violation, 100_000) };
        let stored = self.read(|state| state.select(selection, StoredViolation::from_record));
        stored.values().filter_map(|it| filter.row(it, ALL_TIME)).collect()
    }

    /// The periods' length, and each one's evaluations.
    fn periods(&mut self, since: Micros, now: Micros) -> (Resolution, Vec<u64>) {
        self.write(StoreState::fold).unwrap();
        let (coverage, resolution) =
            self.read(|state| state.cover_figures(TimeRange { since, ..ALL_TIME }, now));
        let selection =
            Selection { range: coverage.range, ..Selection::all(resolution.kind(), 1000) };
        let periods = self.read(|state| state.select(selection, PeriodFigures::decode)).values();
        (resolution, periods.map(|it| it.tally.figures.evaluations()).collect())
    }

    fn damage(&mut self) -> String {
        let damage = self.0.attempt(Access::Read, |state, now| state.damage(now)).unwrap();
        Vec::from_iter(damage.into_iter().map(|it| it.what)).join("; ")
    }

    fn expire(&mut self, now: Micros) {
        for kind in RecordKind::ALL {
            self.write(|state| state.expire(kind, now)).unwrap();
        }
    }
}

fn figures_are_kept_by_five_minutes_and_then_by_the_hour(place: &Place) {
    let (mut replica, start) = (place.open(), NOON - NOON % HOUR);
    let running = Watched::new("", "aggregator", 100 * DAY).at(start).at(start + 99 * DAY);
    replica.write(|state| state.watch(running, start + 99 * DAY)).unwrap();
    for (sequence, minute) in (1..).zip([0, 4, 5, 59, 60]) {
        replica.report(&batch("p", sequence, sequence as usize), start + minute * MINUTE).unwrap();
        replica = place.restart(replica);
    }
    replica.refuse("team", 0..1, start + HOUR);
    assert_eq!(replica.periods(start, start + DAY), (Resolution::FiveMinutes, vec![5, 4, 3, 3]));
    assert_eq!(
        replica.periods(start + 6 * MINUTE, start + DAY),
        (Resolution::FiveMinutes, vec![5, 4, 3])
    );

    replica.write(|state| state.remove(&key("p"), Micros::MAX)).unwrap();
    replica.expire(start + 29 * DAY);
    assert_eq!(
        (replica.periods(start, start + 29 * DAY), replica.violations("team").len()),
        ((Resolution::Hour, vec![5, 10]), 1)
    );
    replica.expire(start + 90 * DAY + HOUR);
    assert_eq!(
        (replica.periods(0, start + 2 * DAY + HOUR), replica.violations("team").len()),
        ((Resolution::Hour, vec![5]), 0)
    );
}

fn a_longer_retention_does_not_cover_what_has_expired(place: &Place) {
    let history = HistoryLimits { retention: 7 * DAY, ..HistoryLimits::default() };
    let (mut replica, now) =
        (place.open_with(StoreOptions { history, ..options() }).unwrap(), NOON + 10 * DAY);
    replica
        .write(|state| {
            state.watch(Watched::new("", "aggregator", 100 * DAY).at(NOON - DAY).at(now), now)
        })
        .unwrap();
    replica.report(&batch("p", 1, 1), NOON).unwrap();
    replica.refuse("team", 0..1, NOON);
    replica.write(StoreState::fold).unwrap();
    replica.expire(now);
    replica = place.restart(replica);
    let figures = replica.read(|state| state.cover_figures(ALL_TIME, now)).0;
    let violations = replica.read(|state| state.cover_violations(ALL_TIME, None, now));
    assert!([figures, violations].iter().all(|it| it.range.since > NOON - 10_000));
}

fn a_noisy_namespace_loses_its_own_oldest_violations_and_nothing_else(place: &Place) {
    let history = HistoryLimits { bytes: 1 << 20, ..HistoryLimits::default() };
    let mut replica = place.open_with(StoreOptions { history, ..options() }).unwrap();
    replica.report(&batch("p", 1, 1), NOON).unwrap();
    replica.refuse("quiet", 0..100, NOON);
    (0..10)
        .for_each(|round| replica.refuse("noisy", round * 500..(round + 1) * 500, NOON + MINUTE));

    let noisy = replica.violations("noisy");
    assert!((500..1500).contains(&noisy.len()), "{}", noisy.len());
    assert_eq!(noisy.last().unwrap().workload, format!("Pod/{}", 5000 - noisy.len()));
    assert_eq!(
        (replica.violations("quiet").len(), replica.periods(0, NOON + MINUTE).1),
        (100, vec![1])
    );
    let notes = [None, Some("noisy"), Some("quiet")].map(|it| {
        replica.read(|state| state.cover_violations(ALL_TIME, it, NOON + MINUTE)).notes.concat()
    });
    assert_eq!(notes.map(|it| it.contains("noisy") && it.contains("dropped")), [true, true, false]);
}

fn a_damaged_row_of_any_table_is_named_and_stops_nothing(place: &Place) {
    let mut replica = place.open();
    replica.report(&batch("p", 1, 2), NOON).unwrap();
    replica.report(&batch("bystander", 2, 7), NOON).unwrap();
    replica.observe(5, None).unwrap();
    replica.refuse("team", 0..3, NOON);
    replica.write(StoreState::fold).unwrap();
    replica.report(&batch("p", 3, 1), NOON).unwrap();
    let whole = replica.export();
    let cut = |table: &str, column: &str| {
        format!("UPDATE @{table} SET {column} = substr({column}, 1, length({column}) - 1)")
    };
    for (sql, lost, rows) in [
        (cut("slots", "figures") + " WHERE policy = 0", "figures of the policy p", 3),
        ("UPDATE @slots SET start = 1 WHERE policy = 0".into(), "figures of the policy p", 3),
        (cut("journal", "stats"), "stats of one commit", 3),
        (cut("senders", "sequences"), "sender's sequences", 3),
        (cut("notes", "value"), "baseline", 3),
        (cut("policies", "name") + " WHERE id = 2", "name of a policy", 3),
        (cut("records", "value") + " WHERE kind = 2", "a period", 3),
        (
            cut("records", "value") + &format!(" WHERE kind = 3 AND last_time = {}", NOON - 10_000),
            "stored violation",
            2,
        ),
    ] {
        drop(replica);
        place.sql(&sql);
        replica = place.open();
        replica.report(&batch("p", 4, 1), NOON + MINUTE).unwrap();
        replica.observe(5, None).unwrap();
        assert!(
            replica.write(StoreState::fold).is_ok() && replica.violations("team").len() == rows,
            "{sql}"
        );
        assert_eq!(replica.evaluations("bystander", NOON)[0], 7);
        assert!(lost.contains("name") || replica.denials() == 5, "{sql}");

        let file = replica.export();
        replica.write(|state| state.import(&file, true)).unwrap();
        replica = place.restart(replica);
        assert!(replica.damage().contains(lost), "{sql}: {}", replica.damage());
        replica.write(|state| state.import(&whole, true)).unwrap();
        assert_eq!(replica.damage(), "");
    }
}

fn a_backup_holds_the_history(place: &Place) {
    let mut from = place.open();
    from.report(&batch("p", 1, 2), NOON).unwrap();
    from.refuse("team", 0..3, NOON);
    let (periods, file) = (from.periods(0, NOON), from.export());
    let other = if matches!(place, Place::Sqlite(_)) { Place::postgres() } else { Place::sqlite() };
    let mut to = other.open();
    to.write(|state| state.import(&file, false)).unwrap();
    assert_eq!((to.periods(0, NOON), to.violations("team")), (periods, from.violations("team")));
    assert_eq!((to.periods(0, NOON).1, to.violations("team").len()), (vec![2], 3));
}
