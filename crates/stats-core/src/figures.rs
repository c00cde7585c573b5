//! What is added up for a policy. Everything here merges, in any order.
//!
//! Sums saturate, since an imported backup can hold any number.

use serde::{Deserialize, Serialize};

use crate::histogram::Timing;
use crate::logged::{Logged, LoggedNamespaces};
use crate::observed::{Observed, ObservedTotals, add_each};
use crate::violations::{Action, Witness};
use crate::{BlockedNamespaces, Count, Histogram, Outcome, PHASES, Rules, Stat, Stored};

/// The times of one phase, in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub count: u64,
    pub sum: u128,
    pub max: u64,
    pub histogram: Histogram,
}

impl Latency {
    #[inline]
    pub(crate) fn record(&mut self, timing: Timing) {
        self.count = self.count.saturating_add(1);
        self.sum = self.sum.saturating_add(timing.nanos.into());
        self.max = self.max.max(timing.nanos);
        self.histogram.record(timing);
    }

    fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.sum = self.sum.saturating_add(other.sum);
        self.max = self.max.max(other.max);
        self.histogram.merge(&other.histogram);
    }

    pub fn mean(&self) -> u128 {
        self.sum.checked_div(self.count.into()).unwrap_or(0)
    }

    /// The smallest time that `percent` of all are no greater than, within 5%.
    pub fn percentile(&self, percent: u8) -> u64 {
        let rank = (u128::from(self.count) * u128::from(percent)).div_ceil(100) as u64;
        if rank >= self.count {
            return self.max;
        }
        (self.histogram.nanos_at_rank(rank).round() as u64).min(self.max)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    by_outcome: [u64; Outcome::ALL.len()],
    pub rules_applied: u64,
    pub blocked: u64,
    pub phases: [Latency; PHASES],
    /// What is above was reported. [`Summary`](crate::Summary) reads that and these two.
    pub(crate) observed: Option<Box<Observed>>,
    pub(crate) logged: Option<Box<Logged>>,
}

impl Stored for Figures {}

impl Figures {
    pub fn is_empty(&self) -> bool {
        self.evaluations() == 0 && self.observed.is_none() && self.logged.is_none()
    }

    pub fn evaluations(&self) -> u64 {
        self.by_outcome.into_iter().fold(0, u64::saturating_add)
    }

    pub(crate) fn evaluations_with(&self, outcome: Outcome) -> u64 {
        self.by_outcome[outcome as usize]
    }

    #[inline]
    pub(crate) fn count(&mut self, outcome: Outcome, rules_applied: u32, blocked: bool) {
        let evaluations = &mut self.by_outcome[outcome as usize];
        *evaluations = evaluations.saturating_add(1);
        self.rules_applied = self.rules_applied.saturating_add(rules_applied.into());
        self.blocked = self.blocked.saturating_add(blocked.into());
    }

    pub fn merge(&mut self, other: &Self) {
        add_each(&mut self.by_outcome, &other.by_outcome);
        self.rules_applied = self.rules_applied.saturating_add(other.rules_applied);
        self.blocked = self.blocked.saturating_add(other.blocked);
        self.phases.iter_mut().zip(&other.phases).for_each(|(sum, latency)| sum.merge(latency));
        if let Some(observed) = &other.observed {
            self.observed.get_or_insert_default().merge(observed);
        }
        if let Some(logged) = &other.logged {
            self.logged.get_or_insert_default().merge(logged);
        }
    }
}

/// Figures with their breakdowns, which the recent windows lack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// First, so that a stored tally also reads as [`Figures`].
    pub figures: Figures,
    pub rules: Rules,
    pub namespaces: BlockedNamespaces,
    pub(crate) observed: Option<Box<ObservedTotals>>,
    pub(crate) logged: Option<Box<LoggedNamespaces>>,
}

impl Stored for Tally {}

impl From<Figures> for Tally {
    fn from(figures: Figures) -> Self {
        Self { figures, ..Self::default() }
    }
}

impl Tally {
    pub fn record(&mut self, stat: &Stat<'_>) {
        self.figures.count(stat.outcome, stat.rules_applied, stat.blocked);
        let phases = self.figures.phases.iter_mut().zip(stat.nanos);
        phases
            .filter(|(_, nanos)| *nanos > 0)
            .for_each(|(latency, nanos)| latency.record(Timing::new(nanos)));
        self.break_down(stat);
    }

    #[inline]
    pub(crate) fn break_down(&mut self, stat: &Stat<'_>) {
        if !stat.rule.is_empty() {
            self.rules.record(stat);
        }
        if stat.namespace.is_empty() {
            return;
        }
        if stat.blocked {
            self.namespaces.record(stat.namespace);
        } else if stat.outcome == Outcome::Warn {
            self.add_namespace(Action::Warn, Witness::Engine, stat.namespace, 1);
        }
    }

    pub(crate) fn add_namespace(
        &mut self,
        action: Action,
        by: Witness,
        namespace: &str,
        count: u64,
    ) {
        self.logged.get_or_insert_default().add(action, by, namespace, count);
    }

    /// The namespaces with the most of a count, of which there are `in_all`, each with the least and
    /// the most that it can have.
    pub fn namespaces_of(&self, count: Count, in_all: u64) -> Vec<(&str, u64, u64)> {
        let own = Some(&self.namespaces).filter(|_| count == Count::Blocked);
        // A witness that saw more than there were is not believed.
        let logged =
            self.logged.iter().flat_map(|it| it.of(count)).filter(|it| it.total() <= in_all);
        match (own, logged.max_by_key(|it| it.total())) {
            (Some(own), logged) if logged.is_none_or(|it| it.total() <= own.total()) => {
                own.ranked(in_all)
            }
            (_, logged) => logged.map(|it| it.ranked_part(in_all)).unwrap_or_default(),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.figures.merge(&other.figures);
        self.rules.merge(&other.rules);
        self.namespaces.merge(&other.namespaces);
        if let Some(observed) = &other.observed {
            self.observed.get_or_insert_default().merge(observed);
        }
        if let Some(logged) = &other.logged {
            self.logged.get_or_insert_default().merge(logged);
        }
    }

    /// Like [`merge`](Self::merge), for a period. A backlog belongs to none, and is in the breakdowns.
    pub fn merge_recent(&mut self, other: &Self) {
        let before = self.observed.clone();
        self.merge(other);
        if other.figures.observed.as_ref().is_some_and(|it| it.has_backlog) {
            self.observed = before;
        }
    }

    /// Readies a total to be read: takes in the backlog, and keeps the fuller breakdowns.
    pub fn settle(&mut self) {
        if let (Some(totals), Some(observed)) = (&self.observed, &mut self.figures.observed) {
            observed.merge(&totals.backlog);
            observed.has_backlog = false;
        }
        self.settle_breakdowns();
    }

    /// Readies periods to be read.
    pub fn settle_breakdowns(&mut self) {
        let reported = (self.figures.evaluations(), self.figures.blocked);
        let (Some(totals), Some(observed)) = (self.observed.take(), &self.figures.observed) else {
            return;
        };
        if (observed.count(Count::Evaluations), observed.count(Count::Blocked)) > reported {
            (self.rules, self.namespaces) = (totals.rules, totals.namespaces);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn validations(times: &[u64]) -> Tally {
        let mut tally = Tally::default();
        times
            .iter()
            .for_each(|nanos| tally.record(&Stat { nanos: [0, *nanos, 0], ..Stat::default() }));
        tally
    }

    fn times() -> impl Strategy<Value = Vec<u64>> {
        vec((0.0..46f64).prop_map(|power| power.exp2() as u64), 1..300)
    }

    #[test]
    fn a_phase_that_did_not_run_does_not_lower_its_mean() {
        let figures = validations(&[100, 0, 0, 200, 600]).figures;
        assert_eq!(figures.evaluations(), 5);
        assert_eq!((figures.phases[1].count, figures.phases[1].mean()), (3, 300));
        assert_eq!(figures.phases[0], Latency::default());
    }

    #[test]
    fn figures_saturate() {
        let mut tally = validations(&[5]);
        tally.record(&Stat { blocked: true, outcome: Outcome::Fail, ..Stat::default() });
        (0..130).for_each(|_| tally.merge(&tally.clone()));
        tally.record(&Stat { nanos: [0, 5, 0], blocked: true, ..Stat::default() });
        let (figures, latency) = (&tally.figures, &tally.figures.phases[1]);
        assert_eq!([figures.evaluations(), figures.blocked, latency.count], [u64::MAX; 3]);
        assert_eq!((latency.sum, latency.percentile(50)), (u128::MAX, 5));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn percentiles_are_within_five_percent(mut times in times()) {
            let latency = validations(&times).figures.phases[1].clone();
            times.sort_unstable();
            for percent in [50, 90, 99] {
                let truth = times[(times.len() * usize::from(percent)).div_ceil(100) - 1] as f64;
                let error = (latency.percentile(percent) as f64 - truth).abs();
                // Half a nanosecond is the rounding of the answer.
                prop_assert!(error <= truth * 0.044 + 0.5, "p{percent} of {times:?}");
            }
        }

        #[test]
        fn merging_stored_parts_equals_recording_the_whole(first in times(), second in times()) {
            let mut merged = Tally::from_bytes(&validations(&first).to_bytes()).unwrap();
            merged.merge(&validations(&second));
            let whole = validations(&[first, second].concat());
            prop_assert_eq!(Figures::from_bytes(&merged.to_bytes()).unwrap(), whole.figures);
        }
    }
}
