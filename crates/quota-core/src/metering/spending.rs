//! What a quota has spent of its budget.
//!
//! The sums and the time up to which they count are stored together. Whoever carries on from any stored
//! version, however old, counts each second once.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Meter;
use crate::cluster_quota::{Budget, Exhausted, Limits, schema};

/// The budget, and what is spent of it in the present period.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    #[serde(flatten)]
    pub budget: Budget,
    /// The start of the period, or later if the budget was added or its period changed since.
    #[schemars(schema_with = "schema::time")]
    pub counted_since: Timestamp,
    /// Hours up to this time are in spent.
    #[schemars(schema_with = "schema::time")]
    pub counted_until: Timestamp,
    /// When spent returns to zero.
    #[schemars(schema_with = "schema::time")]
    pub period_end: Timestamp,
    /// For how long pods were not watched in this period. Those that came and went then are not in spent.
    pub unseen_seconds: i64,
    /// For each resource, cores, bytes or pods times hours.
    pub spent: BTreeMap<String, f64>,
    /// What is left of each.
    pub remaining: BTreeMap<String, f64>,
    /// When each will be spent if the present pods go on, if that is before the period ends.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub runs_out_at: BTreeMap<String, Timestamp>,
    /// New pods that use these are over the budget.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub exhausted: BTreeSet<String>,
}

impl BudgetStatus {
    /// Carries on from `last`. `None` without a budget, or before the meter has listed the pods.
    pub fn advance(
        last: Option<&Self>,
        limits: &Limits,
        namespaces: &[&str],
        meter: &Meter,
        now: i64,
    ) -> Option<Self> {
        let (budget, settled, time) =
            (limits.budget.clone()?, meter.settled_until(now)?, Timestamp::from_second(now).ok()?);
        let period = budget.period_at(time)?;
        let afresh = |since| Self { counted_since: since, counted_until: since, ..Self::default() };
        let last = match last {
            Some(last) if period.start <= last.counted_since => last.clone(),
            Some(last) => afresh(last.counted_until.max(period.start)),
            None => afresh(time),
        };
        let (measures, since) = (limits.budget_measures(), last.counted_until.as_second());
        let range = since..settled.max(since);
        let held = |range| {
            meter.held(namespaces, &range, |it| {
                measures.iter().map(|(name, measure)| (name, measure.amount(&it.pod)))
            })
        };
        // What has not settled is left out of the sums, but already stops new pods.
        let [settled, recent, present] =
            [range.clone(), range.end..now.max(range.end), now..now].map(held);
        let mut next = Self {
            counted_since: last.counted_since,
            counted_until: Timestamp::from_second(range.end).ok()?,
            period_end: period.end,
            unseen_seconds: meter
                .unseen(&range)
                .iter()
                .fold(last.unseen_seconds, |sum, it| sum.saturating_add(it.end - it.start)),
            ..Self::default()
        };
        for name in measures.keys() {
            let [settled, recent, present] =
                [&settled, &recent, &present].map(|it| it.get(name).copied().unwrap_or_default());
            let spent = last.spent.get(name).unwrap_or(&0.0) + settled.hours;
            let hours = budget.hours[name].to_f64();
            let left = hours - spent - recent.hours;
            next.spent.insert(name.clone(), spent);
            next.remaining.insert(name.clone(), if left > 0.0 { hours - spent } else { 0.0 });
            if left <= 0.0 {
                next.exhausted.insert(name.clone());
            } else if let Ok(end) = Timestamp::from_second(
                now.saturating_add((3600.0 * left / present.peak).ceil() as i64),
            ) {
                next.runs_out_at.extend((end < period.end).then(|| (name.clone(), end)));
            }
        }
        Some(Self { budget, ..next })
    }

    /// As people read it. A millionth of an hour is under 4 ms.
    #[must_use]
    pub fn rounded(mut self) -> Self {
        self.spent
            .values_mut()
            .chain(self.remaining.values_mut())
            .for_each(|it| *it = (*it * 1e6).round() / 1e6);
        self
    }

    pub fn to_exhausted(&self) -> Exhausted {
        match self.exhausted.clone() {
            names if names.is_empty() => Exhausted::default(),
            names => Exhausted { names, until: self.period_end },
        }
    }
}
