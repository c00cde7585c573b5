//! Reads a reported stat by the core's rules, so that client and server refuse the same ones.

use purser_stats_core::{Cause, InvalidField, Outcome, Stat, phase_nanos};

use crate::stats::v1::{self, PolicyStat};

impl PolicyStat {
    /// The stat that this message states, or the first time or enum that is wrong.
    #[doc(hidden)]
    #[inline]
    pub fn to_stat(&self) -> Result<Stat<'_>, InvalidField> {
        let nanos = |field, time: Option<prost_types::Duration>| {
            time.map_or(Ok(0), |time| phase_nanos(field, time.seconds, time.nanos))
        };
        Ok(Stat {
            policy: &self.policy,
            engine: &self.engine,
            namespace: &self.namespace,
            rule: &self.rule,
            nanos: [
                nanos("mutation_time", self.mutation_time)?,
                nanos("validation_time", self.validation_time)?,
                nanos("generation_time", self.generation_time)?,
            ],
            rules_applied: self.rules_applied,
            blocked: self.blocked,
            outcome: v1::Result::try_from(self.result)
                .map_err(|_| InvalidField::unknown("result", self.result))?
                .into(),
            cause: v1::Cause::try_from(self.cause)
                .map_err(|_| InvalidField::unknown("cause", self.cause))?
                .into(),
        })
    }
}

impl From<v1::Cause> for Cause {
    fn from(cause: v1::Cause) -> Self {
        match cause {
            v1::Cause::Unspecified | v1::Cause::Admission => Self::Admission,
            v1::Cause::BackgroundScan => Self::BackgroundScan,
        }
    }
}

impl From<v1::Result> for Outcome {
    fn from(result: v1::Result) -> Self {
        match result {
            v1::Result::Unspecified => Self::Unstated,
            v1::Result::Pass => Self::Pass,
            v1::Result::Fail => Self::Fail,
            v1::Result::Warn => Self::Warn,
            v1::Result::Error => Self::Error,
            v1::Result::Skip => Self::Skip,
        }
    }
}

impl From<Outcome> for v1::Result {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Unstated => Self::Unspecified,
            Outcome::Pass => Self::Pass,
            Outcome::Fail => Self::Fail,
            Outcome::Warn => Self::Warn,
            Outcome::Error => Self::Error,
            Outcome::Skip => Self::Skip,
        }
    }
}
