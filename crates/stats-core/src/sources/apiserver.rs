//! What the API server's admission metrics mean.

use super::point::{Malformed, Phase, Point, SeriesMapping, Shape};
use super::{Engine, KnownPolicies};
use crate::observed::Counts;
use crate::{Count, PolicyKey};

const POLICY_CHECKS: &str = "apiserver_validating_admission_policy_check_total";
const MUTATIONS: &str = "apiserver_mutating_admission_policy_check_total";
const MUTATION_TIMES: &str = "apiserver_mutating_admission_policy_check_duration_seconds";
const POD_SECURITY: &str = "pod_security_evaluations_total";
const WEBHOOK_TIMES: &str = "apiserver_admission_webhook_admission_duration_seconds";
const WEBHOOK_CALLS: &str = "apiserver_admission_webhook_request_total";
const WEBHOOK_REJECTIONS: &str = "apiserver_admission_webhook_rejection_count";
const WEBHOOK_FAIL_OPENS: &str = "apiserver_admission_webhook_fail_open_count";

/// A validating policy's times are left out: they cover failed expressions only, and not its cost.
pub(super) fn shape(metric: &str) -> Option<Shape> {
    match metric {
        POLICY_CHECKS | MUTATIONS | POD_SECURITY | WEBHOOK_CALLS | WEBHOOK_REJECTIONS
        | WEBHOOK_FAIL_OPENS => Some(Shape::Counter),
        MUTATION_TIMES | WEBHOOK_TIMES => Some(Shape::Histogram),
        _ => None,
    }
}

/// Whether a policy is one of quota-sync's webhook entries. Each ClusterQuota reports its own
/// decisions, so their refusals would count twice. Their calls and failures are kept, for the alerts.
pub(crate) fn is_own_webhook(policy: &PolicyKey) -> bool {
    is_own_probe(policy)
        || (is_validating(policy) && policy.name.ends_with(".clusterquota.purser.dev"))
}

/// Whether a policy says nothing: quota-sync's probe refuses every call, and `privileged` none.
pub(super) fn is_left_out(policy: &PolicyKey) -> bool {
    is_own_probe(policy)
        || (&*policy.name, &*policy.engine) == ("privileged", Engine::PodSecurity.name())
}

fn is_own_probe(policy: &PolicyKey) -> bool {
    is_validating(policy) && &*policy.name == "probe.purser.dev"
}

fn is_validating(policy: &PolicyKey) -> bool {
    *policy.engine == *Engine::ValidatingWebhook.name()
}

pub(super) fn mapping(
    cluster: &str,
    point: &Point<'_>,
    policies: &KnownPolicies,
) -> Result<SeriesMapping, Malformed> {
    match point.metric {
        POLICY_CHECKS => policy(cluster, point),
        POD_SECURITY => pod_security(cluster, point),
        MUTATIONS | MUTATION_TIMES => mutation(cluster, point, policies),
        _ => webhook(cluster, point),
    }
}

/// The modes `audit` and `warn` record only their violations.
fn pod_security(cluster: &str, point: &Point<'_>) -> Result<SeriesMapping, Malformed> {
    let (mode, violates) = (point.required("mode")?, point.required("decision")? == "deny");
    let counts = Counts::default()
        .with(Count::Evaluations, mode == "enforce")
        .with(if violates { Count::Failed } else { Count::Passed }, mode == "enforce")
        .with(Count::Blocked, violates && mode == "enforce")
        .with(Count::Audited, violates && mode == "audit")
        .with(Count::Warned, violates && mode == "warn");
    let policy = Engine::PodSecurity.key(cluster, "", point.required("policy_level")?);
    Ok(SeriesMapping::new(Engine::PodSecurity, policy, counts))
}

fn mutation(
    cluster: &str,
    point: &Point<'_>,
    policies: &KnownPolicies,
) -> Result<SeriesMapping, Malformed> {
    let engine = Engine::ApiServerMutating;
    let policy = engine.key(cluster, "", point.required("policy")?);
    let failed = point.required("error_type")? != "no_error";
    let is_ignored = policies.get(&policy).is_some_and(|it| it.ignores_errors);
    let counts = Counts::default()
        .with(Count::Evaluations, true)
        .with(if failed { Count::Errors } else { Count::Passed }, true)
        .with(if is_ignored { Count::FailedOpen } else { Count::Blocked }, failed);
    Ok(SeriesMapping { phase: Phase::Mutation, ..SeriesMapping::new(engine, policy, counts) })
}

fn policy(cluster: &str, point: &Point<'_>) -> Result<SeriesMapping, Malformed> {
    let count = match point.required("enforcement_action")? {
        "deny" => Count::Blocked,
        "warn" => Count::Warned,
        "audit" => Count::Audited,
        // An error that failurePolicy ignored. Passes are never recorded.
        "allow" => Count::FailedOpen,
        _ => return Err(Malformed::Unknown("enforcement_action")),
    };
    let policy = Engine::ApiServer.key(cluster, "", point.required("policy")?);
    Ok(SeriesMapping::new(Engine::ApiServer, policy, Counts::default().with(count, true)))
}

fn webhook(cluster: &str, point: &Point<'_>) -> Result<SeriesMapping, Malformed> {
    let (engine, phase) = match point.required("type")? {
        "validating" => (Engine::ValidatingWebhook, Phase::Validation),
        "admit" => (Engine::MutatingWebhook, Phase::Mutation),
        _ => return Err(Malformed::Unknown("type")),
    };
    let (none, rejected) = (Counts::default(), point.label("rejected") == "true");
    let policy = engine.key(cluster, "", point.required("name")?);
    let counts_refusals = !is_own_webhook(&policy);
    let counts = match point.metric {
        WEBHOOK_TIMES => {
            none.with(Count::Evaluations, true).with(Count::Blocked, rejected && counts_refusals)
        }
        // A call that failed open is not rejected either, but has the error's code.
        WEBHOOK_CALLS => none.with(Count::Passed, !rejected && point.label("code") == "200"),
        WEBHOOK_REJECTIONS if point.label("error_type") == "no_error" => {
            none.with(Count::Failed, counts_refusals)
        }
        WEBHOOK_REJECTIONS => none.with(Count::Errors, true),
        _ => none.with(Count::Errors, true).with(Count::FailedOpen, true),
    };
    Ok(SeriesMapping { phase, ..SeriesMapping::new(engine, policy, counts) })
}
