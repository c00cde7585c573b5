//! The status of each ClusterQuota. It is for people: admission goes by the ledger.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::{Patch, PatchParams};
use purser_quota_core::cluster_quota::{Limits, UsageReconciler};
use purser_quota_core::{KindState, Measure};
use purser_service::error_chain;
use serde_json::json;
use tokio::time::sleep;

use super::{NotReady, WebhookStatus};
use crate::cluster_quota::ClusterQuotas;
use crate::cluster_quota::resources::{
    self, API_VERSION, ClusterQuota, FIELD_MANAGER, QUOTA_KIND, QuotaStatus,
};

/// Between two writes of usage alone, so that a busy quota costs the API server little.
const USAGE_PACE: Duration = Duration::from_secs(1);
const PACE: Duration = Duration::from_millis(100);

pub(super) async fn keep_published(
    shared: &ClusterQuotas,
    standings: &WebhookStatus,
) -> Infallible {
    let mut changed = shared.usage_changed.subscribe();
    loop {
        let (mut pause, mut failed) = (PACE, false);
        for quota in shared.all_quotas().into_iter().filter(|_| standings.are_ours()) {
            let status = status(shared, &quota, standings);
            if status == quota.status {
                continue;
            }
            if let Err(error) = write(shared, &quota, &status).await {
                tracing::warn!(
                    quota = quota.name,
                    error = error_chain(&error),
                    "cannot write a ClusterQuota's status"
                );
                failed = true;
            }
            if failed || status.conditions == quota.status.conditions {
                pause = USAGE_PACE;
            }
        }
        sleep(pause).await;
        if !failed {
            let _ = changed.changed().await;
        }
    }
}

/// Says in each quota that nothing enforces it any more.
pub(in crate::cluster_quota) async fn mark_stopped(shared: &ClusterQuotas) -> kube::Result<()> {
    for quota in shared.all_quotas() {
        let conditions = vec![condition(&quota, Err(NotReady::stopped()))];
        write(shared, &quota, &QuotaStatus { conditions, ..quota.status.clone() }).await?;
    }
    Ok(())
}

/// Whether the ledger holds the quota's current terms, and all the namespaces that it can.
pub(in crate::cluster_quota) fn is_counted(shared: &ClusterQuotas, quota: &ClusterQuota) -> bool {
    let stored = shared.ledger(&quota.name);
    let selected = shared.read_counter(|counter| counter.selected(&quota.name)).unwrap_or(0);
    stored.owner.as_ref().is_some_and(|owner| owner.uid == quota.uid)
        && stored.ledger.generation() == quota.generation
        && stored.ledger.terms() == quota.spec.as_ref().ok().map(|spec| &spec.terms)
        // A namespace that joins later waits by itself, and the quota stays ready.
        && (quota.is_ready() || stored.ledger.members().len() >= selected.min(UsageReconciler::MAX_NAMESPACES))
}

fn status(shared: &ClusterQuotas, quota: &ClusterQuota, standings: &WebhookStatus) -> QuotaStatus {
    let ledger = &shared.ledger(&quota.name).ledger;
    let hard = ledger.terms().map(|terms| terms.hard.clone()).unwrap_or_default();
    let conditions = match readiness(shared, quota, standings) {
        Some(readiness) => vec![condition(quota, readiness)],
        None => quota.status.conditions.clone(),
    };
    QuotaStatus {
        summary: resources::summary(ledger.used(), &hard),
        hard,
        used: ledger.used().clone(),
        namespace_count: ledger.members().len(),
        conditions,
    }
}

/// The message of a true condition, or why it is false. `None` while a new leader cannot tell.
fn readiness(
    shared: &ClusterQuotas,
    quota: &ClusterQuota,
    standings: &WebhookStatus,
) -> Option<Result<String, NotReady>> {
    let terms = match &quota.spec {
        Ok(spec) => &spec.terms,
        Err(error) => return Some(Err(NotReady::new("InvalidSpec", error))),
    };
    let message = match shared.read_counter(|counter| countable(counter, &quota.name, terms))? {
        Ok(message) => message,
        Err(why) => return Some(Err(why)),
    };
    let ledger = &shared.ledger(&quota.name).ledger;
    if !(is_counted(shared, quota)
        && terms.measures().keys().all(|it| ledger.used().contains_key(it)))
    {
        return Some(Err(NotReady::counting()));
    }
    match standings.get(quota) {
        Some(standing) => Some(standing.map(|()| message)),
        None if quota.is_ready() => None,
        None => Some(Err(NotReady::counting())),
    }
}

fn countable(counter: &UsageReconciler, quota: &str, terms: &Limits) -> Result<String, NotReady> {
    let measures = terms.measures();
    if measures.is_empty() {
        return Err(NotReady::new("InvalidSpec", "nothing counts any name in hard"));
    }
    if counter.selected(quota) > UsageReconciler::MAX_NAMESPACES {
        let message =
            format!("namespaces beyond the first {} are refused", UsageReconciler::MAX_NAMESPACES);
        return Err(NotReady::new("TooManyNamespaces", message));
    }
    for kind in measures.values().map(Measure::kind) {
        if let Some(KindState::Stalled(fault)) = counter.state(kind) {
            return Err(NotReady::new(
                "KindStalled",
                format!("cannot count {kind}: {}", fault.message),
            ));
        }
    }
    let is_idle = |name: &&String| {
        measures.get(*name).is_none_or(|it| counter.state(it.kind()) == Some(&KindState::NotServed))
    };
    let idle: Vec<_> = terms.hard.keys().filter(is_idle).map(String::as_str).collect();
    Ok(match idle.as_slice() {
        [] => "the webhook is in force".into(),
        _ => format!(
            "the webhook is in force; this cluster has nothing to count for {}",
            idle.join(", ")
        ),
    })
}

fn condition(quota: &ClusterQuota, readiness: Result<String, NotReady>) -> Condition {
    let (status, reason, message) = match readiness {
        Ok(message) => ("True", "Enforcing", message),
        Err(NotReady { reason, message }) => ("False", reason, message),
    };
    let since = quota
        .ready_condition()
        .filter(|it| it.status == status)
        .map(|it| it.last_transition_time.clone());
    Condition {
        type_: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: Some(quota.generation),
        last_transition_time: since.unwrap_or_else(|| Time(jiff::Timestamp::now())),
    }
}

async fn write(
    shared: &ClusterQuotas,
    quota: &ClusterQuota,
    status: &QuotaStatus,
) -> kube::Result<()> {
    // With the uid, this cannot land on a new quota of the same name.
    let metadata = json!({"name": quota.name, "uid": quota.uid});
    let applied = json!({"apiVersion": API_VERSION, "kind": QUOTA_KIND, "metadata": metadata, "status": status});
    let (api, params) =
        (resources::quotas(shared.state.client()), PatchParams::apply(FIELD_MANAGER).force());
    match api.patch_status(&quota.name, &params, &Patch::Apply(applied)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        written => written.map(drop),
    }
}
