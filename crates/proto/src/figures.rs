//! Conveniences for whatever shows figures to people.

use crate::stats::v1::{self, Figures, Latency};

impl Figures {
    /// The phases that ran, by name.
    pub fn phases(&self) -> impl Iterator<Item = (&'static str, &Latency)> {
        let phases = [
            ("mutation", &self.mutation),
            ("validation", &self.validation),
            ("generation", &self.generation),
        ];
        phases.into_iter().filter_map(|(phase, latency)| Some((phase, latency.as_ref()?)))
    }
}

impl v1::Result {
    /// `pass`, `fail` and so on.
    pub fn label(self) -> &'static str {
        match self {
            Self::Unspecified => "unspecified",
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Warn => "warn",
            Self::Error => "error",
            Self::Skip => "skip",
        }
    }
}

pub fn seconds(time: prost_types::Duration) -> f64 {
    time.seconds as f64 + f64::from(time.nanos) / 1e9
}
