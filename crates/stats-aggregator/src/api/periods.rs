//! Policies' figures for a range, added up from their periods.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use purser_proto::stats::v1;
use purser_stats_core::history::{Coverage, Gap, PeriodFigures, Resolution, Selection};
use purser_stats_core::{Cause, Figures, Micros, PolicyKey, Summary, Tally, TimeRange, Window};

use super::error::ApiError;
use super::figures::figures;
use super::{range, render};
use crate::store::{Reading, Store};

/// How many periods one turn of the store reads.
const PERIODS_AT_ONCE: usize = 2000;

/// By policy, and then by cause.
pub(super) type Sums = HashMap<Arc<PolicyKey>, [Tally; 2]>;

/// The periods that an answer is made from, and what they lack.
pub(super) struct Periods {
    pub(super) coverage: Coverage,
    /// Damage may have taken part of it out of the coverage.
    asked: TimeRange,
    /// The periods lack the open minute.
    is_behind: bool,
    resolution: Resolution,
    gaps: Vec<Gap>,
    pub(super) damaged: Vec<String>,
}

/// One policy in a range.
pub(super) struct History {
    /// The sums, by cause.
    pub(super) sums: [Tally; 2],
    periods: Vec<PeriodFigures>,
    /// Its totals, unless it is retired.
    pub(super) reading: Option<Reading>,
}

impl Periods {
    pub(super) async fn covering(
        store: &Store,
        asked: TimeRange,
        cluster: Option<&str>,
    ) -> Result<Self, ApiError> {
        let folded = store.fold().await;
        let (mut coverage, resolution) = store.cover_figures(asked).await?;
        coverage.notes.extend(
            folded.as_ref().err().map(|error| format!("the last minute is missing: {error}")),
        );
        Ok(Self {
            asked: asked.aligned(resolution.step()),
            is_behind: folded.is_err(),
            gaps: range::of_figures(&coverage, cluster),
            coverage,
            resolution,
            damaged: Vec::new(),
        })
    }

    /// The sums of each policy that `matches` and did anything, by cause.
    pub(super) async fn sum_all(
        &mut self,
        store: &Store,
        matches: impl Fn(&PolicyKey) -> bool,
    ) -> Result<Sums, ApiError> {
        let mut sums = Sums::new();
        for (resolution, range) in self.resolution.stretches(self.coverage.range, self.asked) {
            let mut after = Some((range.aligned(resolution.step()).until, i64::MIN));
            while after.is_some() {
                let selection = Selection {
                    range,
                    after,
                    ..Selection::all(resolution.kind(), PERIODS_AT_ONCE)
                };
                let selected = store.select(selection, PeriodFigures::decode).await?;
                after = selected.next;
                for period in selected.values().filter(|it| matches(&it.policy)) {
                    sums.entry(period.policy.into()).or_default()[period.cause as usize]
                        .merge(&period.tally);
                }
            }
        }
        sums.values_mut().flatten().for_each(Tally::settle_breakdowns);
        self.find_damage(store).await?;
        Ok(sums)
    }

    pub(super) async fn of_one(
        &mut self,
        store: &Store,
        key: &Arc<PolicyKey>,
    ) -> Result<History, ApiError> {
        let range = self.coverage.range;
        let periods = if range.is_empty() {
            Vec::new()
        } else {
            store.periods(key.clone(), self.resolution, range).await?
        };
        let mut sums: [Tally; 2] = Default::default();
        periods.iter().for_each(|it| sums[it.cause as usize].merge(&it.tally));
        sums.iter_mut().for_each(Tally::settle_breakdowns);
        let reading = store
            .read(vec![key.clone()], Cause::ALL.map(|it| (it, Window::Total)).into())
            .await?
            .pop();
        self.gaps.retain(|gap| gap.affects(key));
        self.find_damage(store).await?;
        Ok(History { sums, periods, reading })
    }

    async fn find_damage(&mut self, store: &Store) -> Result<(), ApiError> {
        let damage = store.damage().await?;
        let read = self
            .resolution
            .stretches(self.coverage.range, self.asked)
            .into_iter()
            .chain([(self.resolution, self.asked)]);
        let lost =
            read.flat_map(|(resolution, range)| range::damaged(&damage, resolution.kind(), range));
        self.damaged = BTreeSet::from_iter(lost).into_iter().collect();
        Ok(())
    }

    pub(super) fn to_message(&self) -> v1::Coverage {
        range::to_message(self.coverage.range, &self.gaps, Some(self.resolution))
    }

    /// `totals` say where the figures come from, which a quiet range cannot.
    pub(super) fn policy_stats(
        &self,
        key: &PolicyKey,
        sums: &[Tally; 2],
        totals: Option<&Reading>,
    ) -> v1::PolicyStats {
        let [admission, background_scan] = Cause::ALL.map(|cause| {
            let sum = &sums[cause as usize];
            let summary =
                self.summary(key, &sum.figures, origin(sum, cause, totals)?, self.coverage.range);
            let total = Some(Box::new(figures(summary, self.coverage.range.since)));
            Some(v1::Activity { total, ..render::breakdowns(sum, summary) })
        });
        v1::PolicyStats {
            admission,
            background_scan,
            damaged: self.damaged.clone(),
            ..render::name_only(key)
        }
    }

    pub(super) fn with_each_period(
        &self,
        key: &PolicyKey,
        History { sums, periods, reading }: &History,
    ) -> v1::PolicyStats {
        let mut stats = self.policy_stats(key, sums, reading.as_ref());
        for PeriodFigures { cause, start, tally, .. } in periods {
            let activity = if *cause == Cause::Admission {
                &mut stats.admission
            } else {
                &mut stats.background_scan
            };
            let Some((activity, total)) =
                activity.as_mut().zip(origin(&sums[*cause as usize], *cause, reading.as_ref()))
            else {
                continue;
            };
            let range = TimeRange { since: *start, until: start + self.resolution.step() };
            let since: Micros = self.coverage.range.since.max(*start);
            activity.periods.push(figures(self.summary(key, &tally.figures, total, range), since));
        }
        stats
    }

    fn summary<'a>(
        &self,
        key: &PolicyKey,
        within: &'a Figures,
        total: &'a Figures,
        range: TimeRange,
    ) -> Summary<'a> {
        let is_in_range =
            |gap: &&Gap| gap.range.since < range.until && range.since < gap.range.until;
        let lacks_some = self.gaps.iter().filter(is_in_range).any(|gap| gap.affects(key));
        Summary::new(key, within, total)
            .behind(self.is_behind || lacks_some || range.is_empty() || !self.damaged.is_empty())
    }
}

/// `None` if the policy has never had this cause.
fn origin<'a>(sum: &'a Tally, cause: Cause, totals: Option<&'a Reading>) -> Option<&'a Figures> {
    let total = totals.and_then(|it| it.part((cause, Window::Total))).unwrap_or(sum);
    Some(&total.figures).filter(|it| !it.is_empty())
}
