//! Figures that were read from an engine's own metrics, and not reported one by one.

mod buckets;
mod precision;
mod summary;

use serde::{Deserialize, Serialize};

pub use self::buckets::Buckets;
pub(crate) use self::buckets::add_each;
pub use self::precision::Precision;
pub use self::summary::{Summary, Times};
use crate::{BlockedNamespaces, Micros, PHASES, Rules};

const COUNTS: usize = Count::Skipped as usize + 1;

/// The order of the variants is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Evaluations,
    RulesApplied,
    Blocked,
    Warned,
    Audited,
    Errors,
    FailedOpen,
    Passed,
    Failed,
    Skipped,
}

/// The counts that one series adds to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Counts(u16);

impl Counts {
    #[must_use]
    pub(crate) fn with(self, count: Count, applies: bool) -> Self {
        Self(self.0 | u16::from(applies) << count as u16)
    }

    pub(crate) fn contains(self, count: Count) -> bool {
        self.0 >> count as u16 & 1 == 1
    }
}

/// Engines count the same evaluation in a histogram and in a counter, and either can be turned off
/// or overflow. Each is added up by itself, and the higher is believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum InstrumentKind {
    Histogram,
    Counter,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Observed {
    by_witness: [[u64; COUNTS]; 2],
    pub(crate) phases: [Buckets; PHASES],
    /// Something happened that these figures lack.
    pub(crate) incomplete: bool,
    /// Some of this period may be in the backlog, which only the totals take in.
    pub(crate) has_backlog: bool,
    /// The earliest time that they may reach back to.
    pub(crate) since: Option<Micros>,
}

impl Observed {
    pub(crate) fn add(&mut self, instrument_kind: InstrumentKind, counts: Counts, amount: u64) {
        for (index, sum) in self.by_witness[instrument_kind as usize].iter_mut().enumerate() {
            if counts.0 >> index & 1 == 1 {
                *sum = sum.saturating_add(amount);
            }
        }
    }

    pub(crate) fn reach_back(&mut self, time: Option<Micros>) {
        self.since = self.since.into_iter().chain(time).min();
    }

    pub(crate) fn count(&self, count: Count) -> u64 {
        let [timed, counted] = self.by_witness.map(|counts| counts[count as usize]);
        timed.max(counted)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        add_each(self.by_witness.as_flattened_mut(), other.by_witness.as_flattened());
        self.phases.iter_mut().zip(&other.phases).for_each(|(sum, buckets)| sum.merge(buckets));
        self.incomplete |= other.incomplete;
        self.has_backlog |= other.has_backlog;
        self.reach_back(other.since);
    }
}

/// The observed figures that are kept for totals only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ObservedTotals {
    pub(crate) rules: Rules,
    pub(crate) namespaces: BlockedNamespaces,
    /// What built up unread for so long that it fits no recent window.
    pub(crate) backlog: Observed,
}

impl ObservedTotals {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.rules.merge(&other.rules);
        self.namespaces.merge(&other.namespaces);
        self.backlog.merge(&other.backlog);
    }
}
