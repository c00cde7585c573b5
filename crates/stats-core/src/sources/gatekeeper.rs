//! What Gatekeeper's admission Events mean. Its metrics name no constraint.
//!
//! It writes an Event for each violation. Those of one constraint, resource and second are one request.

use super::Engine;
use super::point::{Malformed, SeriesMapping};
use crate::Count;
use crate::observed::Counts;

/// The reasons of the Events that `--emit-admission-events` writes.
pub const GATEKEEPER_REASONS: [&str; 3] =
    ["FailedAdmission", "WarningAdmission", "DryrunViolation"];

/// One Event. Its count rises when the same violation happens again.
#[derive(Clone, Debug, PartialEq)]
pub struct GatekeeperEvent {
    /// Names the reason, the constraint and the resource. One request can break a constraint in
    /// several ways, so Events with one subject that were created together count once.
    pub subject: String,
    /// When the count began, in nanoseconds since 1970.
    pub created: u64,
    pub count: u32,
    pub reason: String,
    pub constraint_kind: String,
    pub constraint_name: String,
    pub resource_namespace: String,
}

impl GatekeeperEvent {
    pub(super) fn mapping(&self, cluster: &str) -> Result<SeriesMapping, Malformed> {
        let reason = GATEKEEPER_REASONS.iter().position(|reason| *reason == self.reason);
        let count = [Count::Blocked, Count::Warned, Count::Audited]
            [reason.ok_or(Malformed::Unknown("reason"))?];
        let policy = Engine::Gatekeeper.key(cluster, &self.constraint_kind, &self.constraint_name);
        Ok(SeriesMapping::new(Engine::Gatekeeper, policy, Counts::default().with(count, true)))
    }
}
