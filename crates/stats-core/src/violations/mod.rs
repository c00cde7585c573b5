//! Who was refused, warned or audited, when and why.
//!
//! Audit events, Events and clients each give [`Violation`]s. Those that say the same are one stored
//! row, which counts by [`Witness`], so that a request that several saw is still counted once.
//!
//! An audit event or an Event that comes again is recognised for seven days, or about 300,000 requests.
//! A policy that is known only from violations gets figures while under half of `--max-policies` are in
//! use. An Event that a tenant could have written adds only to the API server's own checks.

mod audit;
mod events;
mod impact;
mod query;
mod refusal;
mod standing;
mod stored;
mod tallies;
#[cfg(test)]
mod tests;
mod workload;

pub use self::audit::{AuditBatch, AuditReader};
pub use self::events::{EVENT_REASONS, EventSighting, InvolvedObject};
pub use self::impact::{Evidence, Impact, Verdict};
pub use self::query::{ViolationFilter, ViolationRow};
pub use self::refusal::{LIMIT_RANGE, RESOURCE_QUOTA, refusing_policies};
pub use self::standing::{Report, StandingIndex, StandingViolation};
pub use self::stored::{Changes, StoredViolation};
pub use self::tallies::{Tallies, resolve_policies};
pub use self::workload::Workload;
use crate::history::{Resolution, Watermark};
use crate::{Count, Micros, PolicyKey, Stat};

/// The discriminants are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Deny = 0,
    Warn = 1,
    Audit = 2,
    FailOpen = 3,
}

/// What saw a request. The discriminants are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Witness {
    Audit = 0,
    /// The policy's engine, by a report or its metrics.
    Engine = 1,
    FailedCreateEvent = 2,
    GatekeeperEvent = 3,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    pub policy: PolicyKey,
    pub action: Action,
    pub message: String,
    pub request: Request,
    pub witness: Witness,
    /// How many requests it stands for.
    pub count: u64,
    /// When the first of them may have been made. The request's time is that of the last.
    pub began: Micros,
    /// An earlier violation of the same request names the same policy.
    pub is_further: bool,
    /// A Gatekeeper Event that is not in Gatekeeper's own namespace.
    pub is_from_tenant: bool,
}

/// What a violation says of the request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub time: Micros,
    pub namespace: String,
    pub workload: Workload,
    pub user: String,
    pub is_dry_run: bool,
}

/// The violations of one audit event or Event, which may be read more than once.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub watermark: Watermark,
    pub violations: Vec<Violation>,
}

impl Action {
    pub const ALL: [Self; 4] = [Self::Deny, Self::Warn, Self::Audit, Self::FailOpen];

    pub fn name(self) -> &'static str {
        ["deny", "warn", "audit", "fail-open"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    /// What a reported stat says was done; `None` if it found no fault.
    pub fn of(stat: &Stat<'_>) -> Option<Self> {
        match stat.outcome {
            _ if stat.cause != crate::Cause::Admission => None,
            _ if stat.blocked => Some(Self::Deny),
            crate::Outcome::Warn => Some(Self::Warn),
            crate::Outcome::Fail => Some(Self::Audit),
            crate::Outcome::Error => Some(Self::FailOpen),
            _ => None,
        }
    }

    pub fn count(self) -> Count {
        [Count::Blocked, Count::Warned, Count::Audited, Count::FailedOpen][self as usize]
    }

    pub(crate) fn counted_as(count: Count) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.count() == count)
    }
}

impl Sighting {
    /// The violations of the part that is above what was counted, and when that was.
    pub fn above(self, (level, counted_at): (u64, Micros)) -> impl Iterator<Item = Violation> {
        let count = self.watermark.level.saturating_sub(level);
        self.violations.into_iter().filter(move |_| count > 0).map(move |it| {
            let (began, time) = (it.began.max(counted_at), it.request.time);
            let is_backlog = count > 1 && time - began > Resolution::FiveMinutes.step();
            Violation { count, began: if is_backlog { began } else { time }, ..it }
        })
    }
}

impl Witness {
    pub(crate) const COUNT: usize = 4;
}

impl Violation {
    /// Cuts what is too long. `None` if the policy or the namespace cannot be a name.
    pub fn new(
        policy: PolicyKey,
        action: Action,
        message: &str,
        request: &Request,
        witness: Witness,
    ) -> Option<Self> {
        use purser_stats_model::{MAX_LABEL_BYTES, MAX_MESSAGE_BYTES, shortened};
        let namespace = &request.namespace;
        Stat { policy: &policy.name, namespace, ..Stat::default() }.check_names().ok()?;
        let (message, user) = (
            shortened(message.trim(), MAX_MESSAGE_BYTES),
            shortened(&request.user, MAX_LABEL_BYTES),
        );
        let request = Request {
            user,
            namespace: namespace.clone(),
            workload: request.workload.clone(),
            ..*request
        };
        Some(Self {
            began: request.time,
            policy,
            action,
            message,
            request,
            witness,
            count: 1,
            is_further: false,
            is_from_tenant: false,
        })
    }

    pub fn remove_personal_data(&mut self) {
        self.message.clear();
        self.request.user.clear();
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let Request { namespace, workload, user, .. } = &self.request;
        let texts = [&*self.message, namespace, user, &workload.shown, &workload.shown];
        size_of::<Self>()
            + texts.iter().chain(&self.policy.names()).map(|it| it.len()).sum::<usize>()
    }
}

/// A policy's name without its namespace or its kind.
fn bare(policy: &str) -> &str {
    policy.rsplit('/').next().unwrap_or(policy)
}

fn time(text: &str) -> Option<Micros> {
    Some(text.parse::<jiff::Timestamp>().ok()?.as_microsecond())
}
