//! Policies' figures by period, and what an answer about a range rests on.

use std::sync::Arc;

use purser_stats_core::history::{
    Coverage, Dropped, Lookup, PeriodFigures, RecordKind, Resolution, Selection, Watched,
};
use purser_stats_core::{Cause, MINUTE, Micros, PolicyKey, Tally, TimeRange};

use super::StoreState;
use crate::store::database::{DbError, Deletion};

const MAX_SOURCES: usize = 1000;
const MAX_NAMESPACES_NAMED: usize = 5;

impl StoreState {
    /// Adds to the periods that hold `time`.
    pub(super) fn add_to_periods(
        &mut self,
        tallies: &[(Arc<PolicyKey>, Cause, &Tally)],
        time: Micros,
    ) -> Result<(), DbError> {
        for resolution in Resolution::ALL {
            // Should two policies ever share an id, one row takes both.
            let mut by_id =
                Vec::from_iter(tallies.iter().map(|it| (resolution.id(&it.0, it.1, time), it)));
            by_id.sort_unstable_by_key(|it| it.0);
            let groups = Vec::from_iter(by_id.chunk_by(|one, next| one.0 == next.0));
            let ids = Vec::from_iter(groups.iter().map(|it| it[0].0));
            let stored = self.records(resolution.kind(), &ids, PeriodFigures::decode)?;
            let records = groups.into_iter().zip(stored).map(|(group, stored)| {
                let mut tally = stored.map(|it| it.tally).unwrap_or_default();
                group.iter().for_each(|(_, (.., more))| tally.merge_recent(more));
                let (_, (policy, cause, _)) = group[0];
                PeriodFigures {
                    policy: (**policy).clone(),
                    cause: *cause,
                    start: resolution.start(time),
                    tally,
                }
                .to_record(resolution)
            });
            self.put_records(resolution.kind(), &Vec::from_iter(records))?;
        }
        Ok(())
    }

    pub(in crate::store) fn forget_periods(
        &mut self,
        policy: &PolicyKey,
        now: Micros,
    ) -> Result<(), DbError> {
        for resolution in Resolution::ALL {
            let range = TimeRange {
                since: now - self.options.history.kept(resolution.kind()),
                until: now + 1,
            };
            let ids = Cause::ALL.map(|cause| resolution.ids(policy, cause, range)).concat();
            self.db.delete(Deletion::Records(resolution.kind(), &ids))?;
        }
        Ok(())
    }

    /// The finest periods that reach back far enough, and what they cover of `asked`.
    pub(in crate::store) fn cover_figures(
        &mut self,
        asked: TimeRange,
        now: Micros,
    ) -> Result<(Coverage, Resolution), DbError> {
        let watched = self.watched()?;
        let since = Coverage::new(asked, watched.clone(), now).range.since;
        let [fine, coarse] = Resolution::ALL.map(|it| self.dropped(it.kind(), ""));
        let (fine, coarse) =
            (fine?.max(self.dropped(RecordKind::FiveMinutes, Dropped::EXPIRED)?), coarse?);
        // A client's "two days ago" is a moment before ours.
        let is_fine = since >= now - Resolution::FINE_FOR - 5 * MINUTE
            && fine.is_none_or(|until| until < since);
        let (resolution, dropped) =
            if is_fine { (Resolution::FiveMinutes, None) } else { (Resolution::Hour, coarse) };

        let mut range = asked.aligned(resolution.step());
        range.since = range.since.max(resolution.start(now - self.options.history.retention));
        range.since = range.since.max(self.kept_since(resolution.kind())?);
        let is_cut = dropped.is_some_and(|until| until >= range.since.max(since));
        range.since = range.since.max(dropped.map_or(Micros::MIN, |until| until + 1));
        let mut coverage = Coverage::new(range, watched, now);
        coverage.notes.extend(
            is_cut
                .then(|| "earlier figures were dropped, to stay within --max-history-size".into()),
        );
        Ok((coverage, resolution))
    }

    pub(in crate::store) fn cover_violations(
        &mut self,
        mut asked: TimeRange,
        namespace: Option<&str>,
        now: Micros,
    ) -> Result<Coverage, DbError> {
        let kind = RecordKind::Violation;
        asked.since =
            asked.since.max(now - self.options.history.kept(kind)).max(self.kept_since(kind)?);
        let mut coverage = Coverage::new(asked, self.watched()?, now);
        let mut selection = Selection::all(RecordKind::Dropped, MAX_NAMESPACES_NAMED);
        (selection.by, selection.range.since) =
            (Some(Lookup::Owner(kind as i64)), coverage.range.since);
        let names = match namespace {
            Some(namespace) => {
                let until =
                    self.dropped(kind, namespace)?.filter(|until| *until >= coverage.range.since);
                coverage.range.since =
                    until.map_or(coverage.range.since, |it| (it + 1).min(coverage.range.until));
                until.map(|_| format!("the namespace {namespace:?}"))
            }
            None => {
                let names = Vec::from_iter(
                    self.select(selection, Dropped::from_record)?.values().map(|it| it.namespace),
                );
                (!names.is_empty()).then(|| format!("namespaces such as {names:?}"))
            }
        };
        coverage.notes.extend(names.map(|it| {
            format!("the oldest violations of {it} were dropped, to stay within --max-history-size")
        }));
        Ok(coverage)
    }

    fn kept_since(&mut self, kind: RecordKind) -> Result<Micros, DbError> {
        Ok(self
            .dropped(kind, Dropped::EXPIRED)?
            .map_or(Micros::MIN, |until| until.saturating_add(1)))
    }

    pub(super) fn watched(&mut self) -> Result<Vec<Watched>, DbError> {
        Ok(self
            .select(Selection::all(RecordKind::Watched, MAX_SOURCES), Watched::from_record)?
            .values()
            .collect())
    }

    /// The time up to which records were dropped for lack of space.
    pub(super) fn dropped(
        &mut self,
        kind: RecordKind,
        namespace: &str,
    ) -> Result<Option<Micros>, DbError> {
        let found = self.records(
            RecordKind::Dropped,
            &[Dropped::id(kind, namespace)],
            Dropped::from_record,
        )?;
        Ok(found.into_iter().flatten().next().map(|it| it.until))
    }
}
