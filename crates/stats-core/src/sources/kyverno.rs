//! What Kyverno's instruments mean. None of them states that a request was blocked.
//!
//! Rules and times come from its histograms, and namespaces from its counters; either alone gives the
//! counts. The counters overflow first, which only widens the bounds for namespaces.
//!
//! The mode attribute hides overrides and `verifyImages`, and says `enforce` if any rule does. Only a
//! watch of the policies corrects that, and shows `failurePolicy: Ignore`. Kyverno 1.16 to 1.18 omit a
//! ValidatingPolicy's namespace, so a result that fits several policies counts for none. Kyverno 1.18
//! records an ImageValidatingPolicy twice.

use super::point::{Malformed, Phase, Point, SeriesMapping, Shape};
use super::{Engine, KnownPolicies, PolicySettings};
use crate::observed::Counts;
use crate::{Cause, Count, OVERFLOW_NAME, PolicyKey};

/// Reads a name as it is pushed or as it is scraped.
pub(super) fn instrument(metric: &str) -> Option<(Engine, Shape)> {
    let (kind, instrument) = metric.strip_prefix("kyverno_")?.split_once("policy_")?;
    let engine = match kind {
        "" => Engine::Kyverno,
        "validating_" => Engine::KyvernoValidating,
        "mutating_" => Engine::KyvernoMutating,
        "generating_" => Engine::KyvernoGenerating,
        "image_validating_" => Engine::KyvernoImageValidating,
        _ => return None,
    };
    match instrument {
        "results" | "results_total" => Some((engine, Shape::Counter)),
        "execution_duration_seconds" => Some((engine, Shape::Histogram)),
        "rule_info" | "rule_info_total" => Some((engine, Shape::Gauge)),
        _ => None,
    }
}

pub(super) fn policy(
    cluster: &str,
    engine: Engine,
    point: &Point<'_>,
) -> Result<PolicyKey, Malformed> {
    let namespace = Some(point.label("policy_namespace")).filter(|namespace| *namespace != "-");
    Ok(engine.key(cluster, namespace.unwrap_or_default(), point.required("policy_name")?))
}

/// The one point into which the SDK folds every attribute set past its cap.
pub(super) fn overflow(cluster: &str, engine: Engine, point: &Point<'_>) -> Option<SeriesMapping> {
    let flags = ["otel.metric.overflow", "otel_metric_overflow"];
    flags.iter().any(|flag| point.label(flag) == "true").then(|| {
        let counts = Counts::default().with(Count::Evaluations, true);
        SeriesMapping::new(engine, engine.key(cluster, "", OVERFLOW_NAME), counts)
    })
}

pub(super) fn mapping(
    cluster: &str,
    engine: Engine,
    point: &Point<'_>,
    policies: &KnownPolicies,
) -> Result<SeriesMapping, Malformed> {
    let ((policy, namesakes), cause) = (owners(cluster, engine, point, policies)?, cause(point)?);
    let (result, phase) = (result(engine, point)?, phase(engine, point));
    let unknown =
        PolicySettings { may_audit_unseen: engine == Engine::Kyverno, ..Default::default() };
    let (settings, rule) = (policies.get(&policy).unwrap_or(&unknown), point.label("rule_name"));

    let at_admission = cause == Cause::Admission;
    let mode = point.label("policy_validation_mode");
    let enforces = (mode.eq_ignore_ascii_case("enforce") || mode.eq_ignore_ascii_case("deny"))
        && !settings.audits(rule);
    let violates = result == Count::Failed && phase == Phase::Validation;
    let breaks = result == Count::Errors;
    let breaks_closed = breaks && !settings.ignores_errors && phase != Phase::Generation;
    let blocks = match engine {
        Engine::Kyverno if point.label("dry_run") == "true" => false,
        Engine::Kyverno => breaks_closed || violates && (enforces || settings.may_enforce_unseen),
        Engine::KyvernoMutating | Engine::KyvernoGenerating => breaks_closed,
        _ => enforces && (violates || breaks),
    };
    let counts = Counts::default()
        .with(Count::Evaluations, true)
        .with(result, true)
        .with(Count::RulesApplied, matches!(result, Count::Passed | Count::Failed))
        .with(Count::Blocked, at_admission && blocks)
        .with(Count::Audited, at_admission && violates && (!enforces || settings.may_audit(rule)));
    let rule = rule.into();
    Ok(SeriesMapping {
        cause,
        phase,
        rule,
        namesakes,
        ..SeriesMapping::new(engine, policy, counts)
    })
}

/// The policy of a point, and others that it may be instead. Before 1.19 the CEL kinds name no
/// namespace. A namespaced policy sees only the resources of its own, but Kyverno's chart drops that
/// label too by default.
fn owners(
    cluster: &str,
    engine: Engine,
    point: &Point<'_>,
    policies: &KnownPolicies,
) -> Result<(PolicyKey, Vec<PolicyKey>), Malformed> {
    let named = policy(cluster, engine, point)?;
    let has = |label: &str| point.labels.iter().any(|(name, _)| *name == label);
    if has("policy_namespace") || engine == Engine::Kyverno {
        return Ok((named, Vec::new()));
    }
    let in_namespace = |namespace: &str| engine.key(cluster, namespace, &named.name);
    let mut candidates = if has("resource_namespace") {
        Vec::from_iter(["", point.label("resource_namespace")].map(in_namespace))
    } else {
        let is_namesake = |it: &&PolicyKey| match it.name.split_once('/') {
            Some((namespace, name)) => *name == *named.name && **it == in_namespace(namespace),
            None => **it == named,
        };
        policies.keys().filter(is_namesake).cloned().collect()
    };
    candidates.retain(|it| policies.contains_key(it));
    candidates.dedup();
    Ok((candidates.pop().unwrap_or(named), candidates))
}

fn cause(point: &Point<'_>) -> Result<Cause, Malformed> {
    // Classic policies also used the second name, in 1.16.0 and 1.16.1.
    match point.required("rule_execution_cause").or_else(|_| point.required("execution_cause"))? {
        "admission_request" => Ok(Cause::Admission),
        "background_scan" => Ok(Cause::BackgroundScan),
        _ => Err(Malformed::Unknown("execution_cause")),
    }
}

fn result(engine: Engine, point: &Point<'_>) -> Result<Count, Malformed> {
    let name = if engine == Engine::Kyverno { "rule_result" } else { "result" };
    match point.required(name)? {
        "pass" => Ok(Count::Passed),
        "fail" => Ok(Count::Failed),
        "warn" => Ok(Count::Warned),
        "error" => Ok(Count::Errors),
        "skip" => Ok(Count::Skipped),
        _ => Err(Malformed::Unknown(name)),
    }
}

fn phase(engine: Engine, point: &Point<'_>) -> Phase {
    match (engine, point.label("rule_type")) {
        (Engine::KyvernoMutating, _) | (Engine::Kyverno, "mutate") => Phase::Mutation,
        (Engine::KyvernoGenerating, _) | (Engine::Kyverno, "generate") => Phase::Generation,
        _ => Phase::Validation,
    }
}
