//! Stores usage, and how far it has come for each cluster.

use std::collections::BTreeMap;

use purser_stats_core::history::{Coverage, Held, RecordKind, USAGE, UsageDay, UsageKey, Watched};
use purser_stats_core::{HOUR, Micros, TimeRange};

use super::StoreState;
use crate::store::database::DbError;

pub(crate) struct UsageReport {
    pub(crate) cluster: String,
    /// Absent if the sender only asks how far it has come.
    pub(crate) range: Option<TimeRange>,
    pub(crate) usage: Vec<(UsageKey, Held)>,
    /// In order.
    pub(crate) unseen: Vec<TimeRange>,
    pub(crate) is_partial: bool,
}

impl StoreState {
    pub(in crate::store) fn add_usage(
        &mut self,
        report: UsageReport,
    ) -> Result<Option<Micros>, DbError> {
        let new = Watched::new(&report.cluster, USAGE, 0);
        let mut watched = self
            .records(RecordKind::Watched, &[new.id()], Watched::from_record)?
            .pop()
            .flatten()
            .unwrap_or(new);
        let Some(range) = report.range.filter(|it| Some(it.since) >= watched.last()) else {
            return Ok(watched.last());
        };
        let mut days = BTreeMap::<i64, (UsageDay, Vec<_>)>::new();
        for (key, held) in report.usage {
            let day = UsageDay::of(&key, range.since);
            days.entry(day.id()).or_insert((day, Vec::new())).1.push((key, held));
        }
        let stored = self.records(
            RecordKind::Usage,
            &Vec::from_iter(days.keys().copied()),
            UsageDay::from_record,
        )?;
        let records = days.into_values().zip(stored).map(|((empty, usage), stored)| {
            let mut day = stored.unwrap_or(empty);
            day.add(range, usage);
            day.to_record()
        });
        self.put_records(RecordKind::Usage, &Vec::from_iter(records))?;
        if !report.is_partial {
            let mut since = range.since;
            for unseen in
                report.unseen.iter().chain([&TimeRange { since: range.until, until: range.until }])
            {
                watched
                    .add_range(TimeRange { since, until: unseen.since.clamp(since, range.until) });
                since = unseen.until.clamp(since, range.until);
            }
            self.put_records(RecordKind::Watched, &[watched.to_record()])?;
        }
        Ok(watched.last())
    }

    pub(in crate::store) fn cover_usage(
        &mut self,
        asked: TimeRange,
        now: Micros,
    ) -> Result<Coverage, DbError> {
        let (kind, mut watched, mut range) =
            (RecordKind::Usage, self.watched()?, asked.aligned(HOUR));
        watched.retain(|it| it.source == USAGE);
        let dropped = self.dropped(kind, "")?.filter(|until| *until >= range.since);
        let oldest = (now - self.options.history.kept(kind)).div_euclid(HOUR) * HOUR;
        range.since = range.since.max(oldest).max(dropped.map_or(0, |it| it + 1));
        let last = watched.iter().filter_map(Watched::last).max();
        let mut coverage = Coverage::new(range, watched, last.unwrap_or(now) - 1);
        coverage.notes.extend(
            dropped.map(|_| "earlier usage was dropped, to stay within --max-history-size".into()),
        );
        coverage.notes.extend(
            last.is_none().then(|| {
                "no quota-sync has reported usage here; give it --stats-aggregator".into()
            }),
        );
        Ok(coverage)
    }
}
