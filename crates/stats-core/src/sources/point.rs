//! One value of one series, whichever protocol carried it.

use std::borrow::Cow;

use super::Engine;
use crate::observed::{Counts, InstrumentKind};
use crate::{Cause, InvalidField, PolicyKey};

const MAX_BUCKETS: usize = 200;
/// Above this, a float no longer counts in ones.
const MAX_COUNT: f64 = (1u64 << 53) as f64;

pub type Label<'a> = (&'a str, Cow<'a, str>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point<'a> {
    pub metric: &'a str,
    pub labels: &'a [Label<'a>],
    pub period: Period,
    pub value: Value<'a>,
}

/// What a value covers. Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Period {
    /// The life of the process that was scraped.
    Process,
    Since(u64),
    Between(u64, u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Number(f64),
    /// A histogram in seconds. `counts` are not cumulative; there is one more than bounds, or none.
    Histogram {
        count: u64,
        sum: f64,
        bounds: &'a [f64],
        counts: &'a [u64],
    },
}

/// Why a point was rejected.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    #[error("the attribute {0} is missing")]
    Missing(&'static str),
    #[error("the attribute {0} has an unknown value")]
    Unknown(&'static str),
    #[error(transparent)]
    Name(#[from] InvalidField),
    #[error("{0}")]
    Other(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Counter,
    Histogram,
    Gauge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    Mutation,
    Validation,
    Generation,
}

/// What an increase of one in a series says about a policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SeriesMapping {
    pub(super) policy: PolicyKey,
    /// Other policies that the series may be about. It then counts for none.
    pub(super) namesakes: Vec<PolicyKey>,
    pub(super) engine: Engine,
    pub(super) cause: Cause,
    pub(super) phase: Phase,
    pub(super) rule: Box<str>,
    pub(super) counts: Counts,
    pub(super) instrument_kind: InstrumentKind,
    /// A histogram's, in nanoseconds.
    pub(super) bounds: Vec<u64>,
}

impl SeriesMapping {
    /// A counter of validations at admission.
    pub(super) fn new(engine: Engine, policy: PolicyKey, counts: Counts) -> Self {
        Self {
            policy,
            namesakes: Vec::new(),
            engine,
            cause: Cause::Admission,
            phase: Phase::Validation,
            rule: Box::default(),
            counts,
            instrument_kind: InstrumentKind::Counter,
            bounds: Vec::new(),
        }
    }
}

impl Point<'_> {
    /// Empty if it is absent, as in Prometheus.
    pub(super) fn label(&self, name: &str) -> &str {
        self.labels.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value)
    }

    pub(super) fn required(&self, name: &'static str) -> Result<&str, Malformed> {
        Some(self.label(name)).filter(|value| !value.is_empty()).ok_or(Malformed::Missing(name))
    }
}

impl Value<'_> {
    /// Appends the count, then for a histogram the sum in nanoseconds and each bucket. Returns the
    /// bounds in nanoseconds. Nothing is appended if the value is malformed.
    pub(super) fn append_to(self, values: &mut Vec<u64>) -> Result<Vec<u64>, Malformed> {
        match self {
            Self::Number(number) => {
                values.push(whole(number)?);
                Ok(Vec::new())
            }
            Self::Histogram { count, sum, bounds, counts } => {
                let only = [count];
                let counts = if counts.is_empty() && bounds.is_empty() { &only } else { counts };
                let bounds = checked_bounds(bounds, counts, count)?;
                values.extend([whole(count as f64)?, nanos(sum)?]);
                values.extend(counts);
                Ok(bounds)
            }
        }
    }
}

fn checked_bounds(bounds: &[f64], counts: &[u64], count: u64) -> Result<Vec<u64>, Malformed> {
    if bounds.len() > MAX_BUCKETS {
        return Err(Malformed::Other("a histogram has at most 200 bounds"));
    }
    if counts.len() != bounds.len() + 1 {
        return Err(Malformed::Other("a histogram must have one more bucket than bounds"));
    }
    if counts.iter().try_fold(0u64, |sum, count| sum.checked_add(*count)) != Some(count) {
        return Err(Malformed::Other("the buckets do not add up to the count"));
    }
    let bounds = bounds.iter().copied().map(nanos).collect::<Result<Vec<_>, _>>()?;
    if !bounds.is_sorted_by(|lower, higher| lower < higher) {
        return Err(Malformed::Other("the bounds do not rise"));
    }
    Ok(bounds)
}

pub(super) fn whole(number: f64) -> Result<u64, Malformed> {
    if !(0.0..=MAX_COUNT).contains(&number) || number.fract() != 0.0 {
        return Err(Malformed::Other("a count must be a whole number from 0 to 2^53"));
    }
    Ok(number as u64)
}

fn nanos(seconds: f64) -> Result<u64, Malformed> {
    let nanos = (seconds * 1e9).round();
    if !(0.0..u64::MAX as f64).contains(&nanos) {
        return Err(Malformed::Other("a time must be a number of seconds from 0 to 584 years"));
    }
    Ok(nanos as u64)
}
