//! The rows of an export read back as they were written, and their figures can be added and read.

#![no_main]

use purser_stats_core::history::{PeriodFigures, Record, Watched};
use purser_stats_core::migration::upgraded;
use purser_stats_core::violations::{StoredViolation, ViolationFilter};
use purser_stats_core::{
    Count, OpenMinute, Origin, PolicyKey, PolicyRegistry, Row, SenderWindow, Senders, Stored,
    Summary, Tally, TimeRange, Times,
};

/// A higher number only costs the room that a store of so many policies needs.
const MOST_POLICIES: u32 = 100;

libfuzzer_sys::fuzz_target!(|frame: &[u8]| {
    let Ok(rows) = Row::each_in(frame).collect::<Result<Vec<_>, _>>() else { return };
    let mut written = Vec::new();
    rows.iter().for_each(|row| row.append_to(&mut written));
    assert_eq!(Row::each_in(&written).map(Result::unwrap).collect::<Vec<_>>(), rows);

    assert_eq!(upgraded(&rows, 1, |it| it.len()), rows.len());

    let (mut registry, mut open, mut sum) =
        (PolicyRegistry::new(10), OpenMinute::default(), Tally::default());
    for row in rows {
        match row {
            Row::Policy { id, policy } => _ = registry.restore(id % MOST_POLICIES, policy),
            Row::Sender { name, sequences } => counts_once(name, sequences),
            Row::Slot { figures, .. } => {
                Tally::from_bytes(figures).iter().for_each(|it| sum.merge(it))
            }
            Row::Journal { time, stats, increases } => {
                let _ = open.add_increases(increases, time, &mut registry);
                let _ = open.add(stats, time, &mut registry);
                open.is_due(0);
            }
            Row::Record(record) => record_can_be_read(&record, &mut sum),
            Row::KvEntry { .. } => {}
        }
    }
    open.tallies().for_each(|(.., tally)| sum.merge(tally));
    can_be_read(sum);
});

fn record_can_be_read(record: &Record, sum: &mut Tally) {
    let range = TimeRange { since: 0, until: 1 << 60 };
    PeriodFigures::decode(record).iter().for_each(|it| sum.merge(&it.tally));
    if let Ok(watched) = Watched::from_record(record) {
        assert!(watched.at(1 << 50).gaps(range).iter().all(|it| range.contains(it.since)));
    }
    let row = StoredViolation::from_record(record)
        .ok()
        .and_then(|it| ViolationFilter::default().row(it, range));
    assert!(row.is_none_or(|it| it.count > 0));
}

fn counts_once(sender: &str, stored: &[u8]) {
    let Ok(window) = SenderWindow::from_bytes(stored) else { return };
    let (mut senders, origin) = (Senders::default(), Origin { sender: sender.into(), sequence: 9 });
    senders.restore(sender, window);
    if senders.admit(&origin, 0).is_ok() {
        assert_eq!(senders.admit(&origin, 0), Ok(purser_stats_core::Receipt::Duplicate));
    }
}

fn can_be_read(mut tally: Tally) {
    assert_eq!(Tally::from_bytes(&tally.to_bytes()).unwrap(), tally);
    tally.settle();
    let key = PolicyKey { name: "p".into(), engine: "kyverno".into(), cluster: "".into() };
    let summary = Summary::new(&key, &tally.figures, &tally.figures);
    assert!(summary.count(Count::Evaluations) >= tally.figures.evaluations());
    summary.mean_precision();
    for times in summary.phases().into_iter().flatten() {
        match times {
            Times::Reported(latency) => assert!(latency.percentile(50) <= latency.max),
            Times::Observed(buckets) => {
                let (bounds, counts) = buckets.buckets();
                assert!(counts.len() == bounds.len() + 1 && bounds.is_sorted());
            }
        }
    }
}
