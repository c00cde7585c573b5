//! A reported stat, from its protobuf message to the core's type.

use purser_proto::stats::v1::{self, PolicyStat};
use purser_stats_core::violations::{Action, Request, Violation, Witness, Workload};
use purser_stats_core::{Cause, InvalidField, Micros, Outcome, PolicyKey, Stat, phase_nanos};

/// The stat that a message states, or the first time or enum that is wrong.
#[inline]
pub(super) fn from_message(message: &PolicyStat) -> Result<Stat<'_>, InvalidField> {
    let nanos = |field, time: Option<prost_types::Duration>| {
        time.map_or(Ok(0), |time| phase_nanos(field, time.seconds, time.nanos))
    };
    Ok(Stat {
        policy: &message.policy,
        engine: &message.engine,
        namespace: &message.namespace,
        rule: &message.rule,
        nanos: [
            nanos("mutation_time", message.mutation_time)?,
            nanos("validation_time", message.validation_time)?,
            nanos("generation_time", message.generation_time)?,
        ],
        rules_applied: message.rules_applied,
        blocked: message.blocked,
        outcome: match v1::Result::try_from(message.result) {
            Ok(v1::Result::Unspecified) => Outcome::Unstated,
            Ok(v1::Result::Pass) => Outcome::Pass,
            Ok(v1::Result::Fail) => Outcome::Fail,
            Ok(v1::Result::Warn) => Outcome::Warn,
            Ok(v1::Result::Error) => Outcome::Error,
            Ok(v1::Result::Skip) => Outcome::Skip,
            Err(_) => return Err(InvalidField::unknown("result", message.result)),
        },
        cause: cause(
            v1::Cause::try_from(message.cause)
                .map_err(|_| InvalidField::unknown("cause", message.cause))?,
        ),
    })
}

pub(super) fn cause(cause: v1::Cause) -> Cause {
    match cause {
        v1::Cause::Unspecified | v1::Cause::Admission => Cause::Admission,
        v1::Cause::BackgroundScan => Cause::BackgroundScan,
    }
}

/// The violation that a stat states, if it states one. `now` stands in for a missing time.
pub(super) fn violation(message: &PolicyStat, cluster: &str, now: Micros) -> Option<Violation> {
    let (details, stat) = (message.violation.as_ref()?, from_message(message).ok()?);
    let request = Request {
        time: details.time.map_or(now, super::range::micros),
        namespace: stat.namespace.into(),
        workload: Workload::stated(&details.workload, &details.user),
        user: details.user.clone(),
        is_dry_run: details.dry_run,
    };
    let policy =
        PolicyKey { name: stat.policy.into(), engine: stat.engine.into(), cluster: cluster.into() };
    Violation::new(policy, Action::of(&stat)?, &details.message, &request, Witness::Engine)
}
