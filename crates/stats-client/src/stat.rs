//! One evaluation of one policy, as a caller states it.

use std::time::{Duration, SystemTime};

use purser_proto::stats::v1::{self, PolicyStat, ViolationDetails};
use purser_stats_model::{
    InvalidField, MAX_LABEL_BYTES, MAX_MESSAGE_BYTES, MAX_WORKLOAD_BYTES, phase_nanos, shortened,
};

/// One evaluation of one policy. A phase that is given no time did not run.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Stat(pub(crate) PolicyStat);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    Pass,
    Fail,
    Warn,
    Error,
    Skip,
}

impl Stat {
    pub fn new(policy: impl Into<String>) -> Self {
        Self(PolicyStat { policy: policy.into(), ..PolicyStat::default() })
    }

    pub fn mutation_time(mut self, time: Duration) -> Self {
        self.0.mutation_time = Some(saturating(time));
        self
    }

    pub fn validation_time(mut self, time: Duration) -> Self {
        self.0.validation_time = Some(saturating(time));
        self
    }

    pub fn generation_time(mut self, time: Duration) -> Self {
        self.0.generation_time = Some(saturating(time));
        self
    }

    pub fn rules_applied(mut self, rules: u32) -> Self {
        self.0.rules_applied = rules;
        self
    }

    pub fn blocked(mut self, blocked: bool) -> Self {
        self.0.blocked = blocked;
        self
    }

    pub fn engine(mut self, engine: impl Into<String>) -> Self {
        self.0.engine = engine.into();
        self
    }

    /// The namespace of the resource that was evaluated.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.0.namespace = namespace.into();
        self
    }

    /// The rule that decided.
    pub fn rule(mut self, rule: impl Into<String>) -> Self {
        self.0.rule = rule.into();
        self
    }

    pub fn outcome(mut self, outcome: Outcome) -> Self {
        self.0.set_result(match outcome {
            Outcome::Pass => v1::Result::Pass,
            Outcome::Fail => v1::Result::Fail,
            Outcome::Warn => v1::Result::Warn,
            Outcome::Error => v1::Result::Error,
            Outcome::Skip => v1::Result::Skip,
        });
        self
    }

    /// Keeps this stat out of the admission figures.
    pub fn background_scan(mut self) -> Self {
        self.0.set_cause(v1::Cause::BackgroundScan);
        self
    }

    /// Who asked. With this, [`workload`](Self::workload) or [`message`](Self::message), a stat that is
    /// blocked, or whose outcome is not a pass or a skip, is also stored as a violation.
    pub fn user(mut self, user: &str) -> Self {
        self.violation().user = shortened(user, MAX_LABEL_BYTES);
        self
    }

    /// The resource, or its owner, as `Kind/name`.
    pub fn workload(mut self, workload: &str) -> Self {
        self.violation().workload = shortened(workload, MAX_WORKLOAD_BYTES);
        self
    }

    /// What the policy said. It is cut at 1024 bytes.
    pub fn message(mut self, message: &str) -> Self {
        self.violation().message = shortened(message, MAX_MESSAGE_BYTES);
        self
    }

    /// Says of a violation whether its request was a dry run.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.violation().dry_run = dry_run;
        self
    }

    fn violation(&mut self) -> &mut ViolationDetails {
        let now = || {
            Box::new(ViolationDetails {
                time: Some(SystemTime::now().into()),
                ..Default::default()
            })
        };
        self.0.violation.get_or_insert_with(now)
    }

    /// Fails as the aggregator would.
    pub(crate) fn check(&self) -> Result<(), InvalidField> {
        let PolicyStat { policy, engine, namespace, rule, .. } = &self.0;
        let times = [
            ("mutation_time", self.0.mutation_time),
            ("validation_time", self.0.validation_time),
            ("generation_time", self.0.generation_time),
        ];
        for (field, time) in times {
            time.map(|time| phase_nanos(field, time.seconds, time.nanos)).transpose()?;
        }
        purser_stats_model::Stat { policy, engine, namespace, rule, ..Default::default() }
            .check_names()
    }
}

fn saturating(time: Duration) -> prost_types::Duration {
    time.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}
