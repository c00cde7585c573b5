//! One policy's figures, as the store reads them.

use purser_stats_core::{Cause, Micros, Policy, Tally, Window};

pub(crate) type Part = (Cause, Window);

#[derive(Debug)]
pub(crate) struct Reading {
    pub(crate) policy: Policy,
    pub(crate) read_at: Micros,
    /// The policy's source is down.
    pub(crate) is_behind: bool,
    /// What the store has lost of its figures.
    pub(crate) damaged: Vec<String>,
    /// Parts in which nothing was reported are left out. Only totals have breakdowns.
    pub(crate) parts: Vec<(Part, Tally)>,
}

impl Reading {
    pub(crate) fn part(&self, wanted: Part) -> Option<&Tally> {
        self.parts.iter().find(|(part, _)| *part == wanted).map(|(_, tally)| tally)
    }
}
