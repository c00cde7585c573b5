//! A service's status in words.

use easy_ext::ext;
use purser_proto::gateway::v1::{HealthLease, ServiceState};
use purser_proto::status::v1::{Check, GetStatusResponse};

#[ext(StatusExt)]
pub impl GetStatusResponse {
    /// `ready`, `not ready` or `not live`.
    fn state(&self) -> &'static str {
        match (self.live, self.ready) {
            (false, _) => "not live",
            (true, false) => "not ready",
            (true, true) => "ready",
        }
    }

    /// What its Deployment is doing, unless that is nothing.
    fn phase(&self) -> Option<&'static str> {
        let phases = [
            (self.debug_mode, "outside a pod"),
            (self.going_down, "going down"),
            (self.rolling_update, "rolling update"),
        ];
        phases.into_iter().find_map(|(holds, phase)| holds.then_some(phase))
    }

    /// Each failing check, and a failed lookup of the Deployment, with its reason.
    fn problems(&self) -> Vec<String> {
        let failing = self.checks.iter().filter(|check| !check.passing);
        let lookup = Some(&self.deployment_error).filter(|error| !error.is_empty());
        let problems =
            failing.map(problem).chain(lookup.map(|error| format!("deployment: {error}")));
        problems.chain(self.warnings.iter().cloned()).collect()
    }
}

#[ext(ServiceStateExt)]
pub impl ServiceState {
    fn is_well(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.live && status.ready)
    }
}

#[ext(HealthLeaseExt)]
pub impl HealthLease {
    /// Each failing check, with its reason.
    fn problems(&self) -> Vec<String> {
        self.failing_checks.iter().map(problem).collect()
    }
}

fn problem(check: &Check) -> String {
    format!("{}: {}", check.name, check.reason)
}
