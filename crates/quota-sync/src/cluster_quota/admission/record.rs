//! What a decision leaves behind: a stat for each quota, and an Event for each would-be refusal.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use purser_controller::{Controller, EventKind};
use purser_quota_core::cluster_quota::{Answer, Decision, Finding, Request};
use purser_stats_client::{Outcome, Stat};

use super::review::{ObjectKind, Origin};

/// The owners whose pods a stock controller creates. An audit event names no other owner.
const WORKLOADS: [&str; 7] = [
    "ReplicaSet",
    "Job",
    "StatefulSet",
    "DaemonSet",
    "ReplicationController",
    "Deployment",
    "CronJob",
];

/// One quota's finding.
pub(super) fn finding(
    controller: &Controller,
    (request, Origin { kind, user }): (&Request, &Origin),
    (quota, finding): (&str, &Finding),
    took: Duration,
) {
    let (outcome, rule, blocked) = match finding {
        Finding::Within => (Outcome::Pass, "within", false),
        Finding::Warned(refusal, _) => (Outcome::Warn, refusal.cause(), false),
        Finding::Refused(refusal) => (Outcome::Fail, refusal.cause(), true),
        Finding::Failed { blocked } => (Outcome::Error, "error", *blocked),
        Finding::Skipped(cause) => (Outcome::Skip, *cause, false),
    };
    let stat = Stat::new(format!("clusterquota/{quota}")).namespace(request.namespace()).rule(rule);
    let mut stat = stat.validation_time(took).rules_applied((outcome != Outcome::Skip).into());
    if let Finding::Warned(refusal, _) | Finding::Refused(refusal) = finding {
        let workload = match request.owner().filter(|it| WORKLOADS.contains(&&*it.kind)) {
            Some(owner) => format!("{}/{}", owner.kind, owner.name),
            None => format!("{}/{}", kind.kind, request.name()),
        };
        let message = refusal.message(quota, request.namespace());
        stat = stat.workload(&workload).user(user).message(&message).dry_run(request.is_dry_run());
    }
    controller.record(stat.outcome(outcome).blocked(blocked));
    if let (Finding::Warned(_, warning), false) = (finding, request.is_dry_run()) {
        // A controller drops the API server's warnings, so nobody would see this one.
        let note = format!(
            "With enforcement: Deny, {} {} would be refused: {warning}",
            kind.kind,
            request.name()
        );
        controller.events.publish(
            workload(request, kind),
            EventKind::Warning,
            "WouldExceedQuota",
            &note,
        );
    }
}

/// The result of the call as a whole.
pub(super) fn outcome(decision: &Decision) -> Outcome {
    match &decision.answer {
        Answer::Admit(warnings) if !warnings.is_empty() => Outcome::Warn,
        Answer::Admit(_) if decision.findings.iter().any(|it| it.1 == Finding::Within) => {
            Outcome::Pass
        }
        Answer::Admit(_) | Answer::AlreadyExists(_) => Outcome::Skip,
        Answer::Refuse(_) => Outcome::Fail,
        Answer::Fail(_) | Answer::Unknown(_) => Outcome::Error,
    }
}

/// The controlling owner, where a refusal's `FailedCreate` would be, or else the object itself.
fn workload(
    request: &Request,
    ObjectKind { group, version, kind }: &ObjectKind,
) -> ObjectReference {
    let own_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
    let [api_version, kind, name, uid] = match request.owner() {
        Some(owner) => [&*owner.api_version, &owner.kind, &owner.name, &owner.uid],
        None => [&*own_version, kind, request.name(), request.uid()],
    }
    .map(|it| Some(it.to_owned()));
    let namespace = Some(request.namespace().into());
    ObjectReference { api_version, kind, name, uid, namespace, ..ObjectReference::default() }
}
