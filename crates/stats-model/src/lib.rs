//! One evaluation of one policy, and what makes it valid.
//!
//! The client and the aggregator both check by these rules, so they refuse the same stats.

use serde::{Deserialize, Serialize};

/// Names the entry that takes whatever arrives past a cap.
pub const OVERFLOW_NAME: &str = "(overflow)";
/// Mutation, validation and generation, in that order.
pub const PHASES: usize = 3;

pub const MAX_LABEL_BYTES: usize = 256;
/// A violation's message is cut to this.
pub const MAX_MESSAGE_BYTES: usize = 1024;
/// A violation's workload is cut to this, which holds any kind and name.
pub const MAX_WORKLOAD_BYTES: usize = 320;
const MAX_POLICY_BYTES: usize = 512;
const NANOS_PER_SECOND: u64 = 1_000_000_000;
const MAX_PHASE_NANOS: u64 = 24 * 3600 * NANOS_PER_SECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stat<'a> {
    pub policy: &'a str,
    pub engine: &'a str,
    pub namespace: &'a str,
    pub rule: &'a str,
    /// Zero where the phase did not run.
    pub nanos: [u64; PHASES],
    pub rules_applied: u32,
    pub blocked: bool,
    pub outcome: Outcome,
    pub cause: Cause,
}

/// The discriminants are stored.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum Cause {
    #[default]
    Admission = 0,
    BackgroundScan = 1,
}

impl Cause {
    pub const ALL: [Self; 2] = [Self::Admission, Self::BackgroundScan];
}

/// The discriminants are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Unstated = 0,
    Pass = 1,
    Fail = 2,
    Warn = 3,
    Error = 4,
    Skip = 5,
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::Unstated, Self::Pass, Self::Fail, Self::Warn, Self::Error, Self::Skip];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct InvalidField {
    field: &'static str,
    problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Problem {
    #[error("must not be empty")]
    Empty,
    #[error("is longer than {0} bytes")]
    TooLong(usize),
    #[error("the name {OVERFLOW_NAME} is reserved")]
    Reserved,
    #[error("must not be negative")]
    Negative,
    #[error("nanos must be under one second")]
    NanosOutOfRange,
    #[error("is longer than 24 hours")]
    TooSlow,
    #[error("{0} is not a known value")]
    Unknown(i32),
}

impl InvalidField {
    pub fn unknown(field: &'static str, value: i32) -> Self {
        Self { field, problem: Problem::Unknown(value) }
    }
}

impl Stat<'_> {
    #[inline]
    pub fn check_names(&self) -> Result<(), InvalidField> {
        match self.policy {
            "" => {
                return Err(InvalidField { field: "policy", problem: Problem::Empty });
            }
            OVERFLOW_NAME => {
                return Err(InvalidField { field: "policy", problem: Problem::Reserved });
            }
            policy => check_length("policy", policy, MAX_POLICY_BYTES)?,
        }
        check_length("engine", self.engine, MAX_LABEL_BYTES)?;
        check_length("namespace", self.namespace, MAX_LABEL_BYTES)?;
        check_length("rule", self.rule, MAX_LABEL_BYTES)
    }
}

pub fn check_cluster(cluster: &str) -> Result<(), InvalidField> {
    check_length("cluster", cluster, MAX_LABEL_BYTES)
}

#[inline]
pub fn check_length(field: &'static str, text: &str, limit: usize) -> Result<(), InvalidField> {
    if text.len() > limit {
        return Err(InvalidField { field, problem: Problem::TooLong(limit) });
    }
    Ok(())
}

/// At most `limit` bytes, which end in an ellipsis if some were cut.
pub fn shortened(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))])
}

/// A phase's time in nanoseconds, from the two halves of a protobuf duration.
#[inline]
pub fn phase_nanos(field: &'static str, seconds: i64, nanos: i32) -> Result<u64, InvalidField> {
    let problem = match (u64::try_from(seconds), u64::try_from(nanos)) {
        (Ok(seconds), Ok(nanos)) if nanos < NANOS_PER_SECOND => {
            match seconds.saturating_mul(NANOS_PER_SECOND).saturating_add(nanos) {
                total @ ..=MAX_PHASE_NANOS => return Ok(total),
                _ => Problem::TooSlow,
            }
        }
        (Ok(_), Ok(_)) => Problem::NanosOutOfRange,
        _ => Problem::Negative,
    };
    Err(InvalidField { field, problem })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_bounded_on_both_sides() {
        let read = |seconds, nanos| phase_nanos("time", seconds, nanos).map_err(|e| e.to_string());
        assert_eq!(read(1, 5), Ok(1_000_000_005));
        assert_eq!(read(86_400, 0), Ok(MAX_PHASE_NANOS));
        assert_eq!(read(86_400, 1).unwrap_err(), "time: is longer than 24 hours");
        assert_eq!(read(i64::MAX, 0).unwrap_err(), "time: is longer than 24 hours");
        assert_eq!(read(0, -1).unwrap_err(), "time: must not be negative");
        assert_eq!(read(-1, 0).unwrap_err(), "time: must not be negative");
        assert_eq!(read(0, 1_000_000_000).unwrap_err(), "time: nanos must be under one second");
    }

    #[test]
    fn names_are_bounded() {
        let check = |stat: Stat<'_>| stat.check_names().map_err(|error| error.to_string());
        let named = |policy| Stat { policy, ..Stat::default() };
        let text = "x".repeat(513);
        assert_eq!(check(named(&text[..512])), Ok(()));
        assert_eq!(check(named(&text)).unwrap_err(), "policy: is longer than 512 bytes");
        assert_eq!(check(named("")).unwrap_err(), "policy: must not be empty");
        assert!(check(named(OVERFLOW_NAME)).unwrap_err().contains("reserved"));
        let each = |name| {
            let stat = named("p");
            [
                Stat { engine: name, ..stat },
                Stat { namespace: name, ..stat },
                Stat { rule: name, ..stat },
            ]
            .map(check)
        };
        assert_eq!(each(&text[..256]), [Ok(()), Ok(()), Ok(())]);
        let too_long = |field| Err(format!("{field}: is longer than 256 bytes"));
        assert_eq!(each(&text[..257]), ["engine", "namespace", "rule"].map(too_long));
    }
}
