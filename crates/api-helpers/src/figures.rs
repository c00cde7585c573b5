//! Conveniences for whatever shows figures to people.

use std::fmt::Display;

use easy_ext::ext;
use purser_proto::stats::v1::{self, Figures, Latency, Precision, Precisions};

#[ext(FiguresExt)]
pub impl Figures {
    fn precisions(&self) -> Precisions {
        self.precision.unwrap_or_default()
    }

    /// Each count by the name of its field, with its precision.
    fn counts(&self) -> [(&'static str, u64, Precision); 7] {
        let precision = self.precisions();
        [
            ("evaluations", self.evaluations(), precision.evaluations()),
            ("rules_applied", self.rules_applied(), precision.rules_applied()),
            ("blocked", self.blocked(), precision.blocked()),
            ("warned", self.warned(), precision.warned()),
            ("audited", self.audited(), precision.audited()),
            ("errors", self.errors(), precision.errors()),
            ("failed_open", self.failed_open(), precision.failed_open()),
        ]
    }

    /// The time of all phases for one evaluation, in seconds; `None` where that is unavailable.
    fn mean_seconds(&self) -> Option<f64> {
        let time: f64 = self.phases().filter_map(|(_, latency)| latency.sum).map(seconds).sum();
        (time > 0.0 && self.evaluations() > 0).then(|| time / self.evaluations() as f64)
    }

    /// The phases that ran, by name.
    fn phases(&self) -> impl Iterator<Item = (&'static str, &Latency)> {
        let phases = [
            ("mutation", &self.mutation),
            ("validation", &self.validation),
            ("generation", &self.generation),
        ];
        phases.into_iter().filter_map(|(phase, latency)| Some((phase, latency.as_ref()?)))
    }
}

#[ext(LatencyExt)]
pub impl Latency {
    /// An engine's buckets only bound a quantile; our own histogram is within 5%.
    fn quantile_precision(&self) -> Precision {
        if self.buckets.is_some() { Precision::AtMost } else { Precision::Exact }
    }
}

#[ext(SourceStatusExt)]
pub impl v1::SourceStatus {
    /// A sentence for people, unless it is up.
    fn warning(&self) -> Option<String> {
        let Self { source, cluster, problem, .. } = self;
        let of = if cluster.is_empty() { String::new() } else { format!(" of {cluster}") };
        (!self.up)
            .then(|| format!("The source {source}{of} is down, so figures lack it: {problem}"))
    }
}

#[ext(ResultExt)]
pub impl v1::Result {
    /// `pass`, `fail` and so on.
    fn label(self) -> &'static str {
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

#[ext(PrecisionExt)]
pub impl Precision {
    /// `exact`, `at_least` and so on.
    fn label(self) -> &'static str {
        match self {
            Self::Exact => "exact",
            Self::AtLeast => "at_least",
            Self::AtMost => "at_most",
            Self::Estimate => "estimate",
            Self::Unspecified | Self::Unavailable => "unavailable",
        }
    }

    fn is_available(&self) -> bool {
        !matches!(self, Self::Unspecified | Self::Unavailable)
    }

    /// Like [`mark`](Self::mark), but at most none is plainly none.
    fn mark_count(self, count: u64) -> String {
        if (self, count) == (Self::AtMost, 0) { "0".into() } else { self.mark(count) }
    }

    /// A figure as people read it: `12`, `≥12`, `≤12`, `~12`, or `n/a`.
    fn mark(self, figure: impl Display) -> String {
        match self {
            Self::Exact => figure.to_string(),
            Self::AtLeast => format!("≥{figure}"),
            Self::AtMost => format!("≤{figure}"),
            Self::Estimate => format!("~{figure}"),
            Self::Unspecified | Self::Unavailable => "n/a".into(),
        }
    }
}

pub fn seconds(time: prost_types::Duration) -> f64 {
    time.seconds as f64 + f64::from(time.nanos) / 1e9
}

/// Three significant digits: `840µs`, `1.25ms`, `12.0s`.
pub fn latency_text(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds >= size * 0.9995).unwrap_or((1e-9, "ns"));
    let value = seconds / size;
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}{unit}")
}

/// A time span in the largest unit of which there are at least two: `90s`, `5m`, `47h`, `3d`.
pub fn span_text(seconds: i64) -> String {
    let units = [(365 * 86_400, "y"), (86_400, "d"), (3600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "s"));
    format!("{}{unit}", seconds.max(0) / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_in_its_largest_unit() {
        assert_eq!([-5, 119, 120, 7200, 259_200].map(span_text), ["0s", "119s", "2m", "2h", "3d"]);
    }
}
