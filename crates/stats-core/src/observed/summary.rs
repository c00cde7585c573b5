//! One answer from figures that were reported, observed, or both.

use super::precision::Precisions;
use super::{Buckets, Count, Observed, Precision};
use crate::{Figures, Latency, Micros, Outcome, PHASES, PolicyKey};

/// A policy that is both reported and observed is taken to be the same traffic seen twice, so the
/// higher figure is given and not the sum.
#[derive(Clone, Copy)]
pub struct Summary<'a> {
    figures: &'a Figures,
    observed: Option<&'a Observed>,
    precisions: Precisions,
    /// Where the figures have ever come from.
    total: &'a Figures,
    /// Our own overflow entry holds many policies, so nothing in it is seen twice.
    adds_up: bool,
    is_behind: bool,
}

/// The times of a phase that ran.
#[derive(Clone, Copy)]
pub enum Times<'a> {
    Reported(&'a Latency),
    Observed(&'a Buckets),
}

impl<'a> Summary<'a> {
    /// `total` says where the policy's figures come from, which a quiet window cannot.
    pub fn new(key: &PolicyKey, figures: &'a Figures, total: &'a Figures) -> Self {
        Self {
            figures,
            observed: figures.observed.as_deref(),
            precisions: match total.observed {
                Some(_) => Precisions::observed(key),
                None if total.evaluations() == 0 && total.logged.is_some() => Precisions::NONE,
                None => Precisions::REPORTED,
            },
            total,
            adds_up: key.is_overflow() && key.engine.is_empty(),
            is_behind: false,
        }
    }

    /// While its source is down, what is happening now is missing.
    #[must_use]
    pub fn behind(self, is_behind: bool) -> Self {
        Self { is_behind, ..self }
    }

    pub fn count(self, count: Count) -> u64 {
        let with = |outcome| self.figures.evaluations_with(outcome);
        let reported = match count {
            Count::Evaluations => self.figures.evaluations(),
            Count::RulesApplied => self.figures.rules_applied,
            Count::Blocked => self.figures.blocked,
            Count::Passed => with(Outcome::Pass),
            Count::Failed => with(Outcome::Fail),
            Count::Warned => with(Outcome::Warn),
            Count::Errors => with(Outcome::Error),
            Count::Skipped => with(Outcome::Skip),
            Count::Audited | Count::FailedOpen => 0,
        };
        let observed = self.observed.map_or(0, |observed| observed.count(count));
        let own =
            if self.adds_up { reported.saturating_add(observed) } else { reported.max(observed) };
        // Anyone can forge an Event, so violations count only where the engine knows no better.
        let is_open =
            matches!(self.own_precision(count), Precision::Unavailable | Precision::AtLeast);
        own.max(self.figures.logged.as_ref().filter(|_| is_open).map_or(0, |it| it.count(count)))
    }

    pub fn precision(self, count: Count) -> Precision {
        let is_logged = self.total.logged.as_ref().is_some_and(|it| it.count(count) > 0);
        match self.own_precision(count) {
            Precision::Unavailable if is_logged => Precision::AtLeast,
            precision => self.qualify(precision, precision),
        }
    }

    /// The precision of what the engine reports or exports, while nothing is missing.
    fn own_precision(self, count: Count) -> Precision {
        match self.precisions.of(count) {
            Precision::Unavailable
                if count == Count::Warned && self.total.evaluations_with(Outcome::Warn) > 0 =>
            {
                Precision::Exact
            }
            Precision::Unavailable if self.total.evaluations() > 0 => {
                Precisions::REPORTED.of(count)
            }
            precision => precision,
        }
    }

    pub fn phases(self) -> [Option<Times<'a>>; PHASES] {
        let is_timed = self.precisions.of_time() != Precision::Unavailable;
        std::array::from_fn(|phase| {
            let reported = &self.figures.phases[phase];
            match self.observed.filter(|_| is_timed).map(|observed| &observed.phases[phase]) {
                Some(buckets) if buckets.count() > reported.count => Some(Times::Observed(buckets)),
                _ => (reported.count > 0).then_some(Times::Reported(reported)),
            }
        })
    }

    pub fn time_precision(self) -> Precision {
        let histogram_is_off = self.count(Count::Evaluations) > self.figures.evaluations()
            && self.phases().iter().all(Option::is_none);
        if histogram_is_off {
            return Precision::Unavailable;
        }
        self.qualify(self.precisions.of_time(), Precisions::REPORTED.of_time())
    }

    /// The time of all phases for one evaluation; `None` for a policy that states no times.
    pub fn mean(self) -> Option<u128> {
        let sums = self.phases().into_iter().flatten().map(|times| match times {
            Times::Reported(latency) => latency.sum,
            Times::Observed(buckets) => buckets.sum(),
        });
        let time = Some(sums.fold(0, u128::saturating_add)).filter(|time| *time > 0)?;
        time.checked_div(self.count(Count::Evaluations).into())
    }

    pub fn mean_precision(self) -> Precision {
        self.mean().map_or(Precision::Unavailable, |_| {
            self.time_precision().divided_by(self.precision(Count::Evaluations))
        })
    }

    /// How far back an engine's counters reached when they were read.
    pub fn observed_since(self) -> Option<Micros> {
        self.observed?.since
    }

    fn qualify(self, precision: Precision, as_reported: Precision) -> Precision {
        let has_holes = self.observed.is_some_and(|it| it.incomplete || it.has_backlog);
        match precision {
            Precision::Unavailable if self.total.evaluations() > 0 => as_reported,
            _ if has_holes || self.is_behind => precision.lacking_some(),
            _ => precision,
        }
    }
}
