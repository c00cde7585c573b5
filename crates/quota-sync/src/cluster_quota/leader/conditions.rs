//! The conditions of a ClusterQuota.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use purser_quota_core::SyncState;
use purser_quota_core::cluster_quota::{ClusterView, Enforcement, Limits, MAX_NAMESPACES};

use super::nodes::NodeResources;
use crate::cluster_quota::resources::{ClusterQuota, EFFECTIVE, QUEUEING, READY};
use crate::cluster_quota::state::ClusterQuotas;
use crate::cluster_quota::webhook_config::{NotReady, WebhookStatus};

/// `None` while a new leader cannot tell.
pub(super) fn ready(
    quotas: &ClusterQuotas,
    quota: &ClusterQuota,
    webhook: &WebhookStatus,
    has_counted_hours: bool,
) -> Option<Condition> {
    Some(match readiness(quotas, quota, webhook, has_counted_hours)? {
        Ok(()) => condition(quota, READY, "True", "Enforcing", "the webhook is in force".into()),
        Err(why) => not_ready(quota, why),
    })
}

pub(super) fn not_ready(quota: &ClusterQuota, NotReady { reason, message }: NotReady) -> Condition {
    condition(quota, READY, "False", reason, message)
}

fn readiness(
    quotas: &ClusterQuotas,
    quota: &ClusterQuota,
    webhook: &WebhookStatus,
    has_counted_hours: bool,
) -> Option<Result<(), NotReady>> {
    let limits = match &quota.spec {
        Ok(spec) => &spec.limits,
        Err(error) => return Some(Err(NotReady::new("InvalidSpec", error))),
    };
    if let Err(why) = quotas.replica.read(|it| check_countable(it.view(), &quota.name, limits)) {
        return Some(Err(why));
    }
    if let Some(budget) = &limits.budget {
        if let Some(zone) = budget.unknown_time_zone() {
            return Some(Err(NotReady::new(
                "UnknownTimeZone",
                format!("there is no time zone {zone:?}, so the budget's periods are in UTC"),
            )));
        } else if let Some(error) = quotas.context.meter.read(|it| it.problem().map(String::from)) {
            return Some(Err(NotReady::new(
                "KindStalled",
                format!("cannot count the hours of pods: {error}"),
            )));
        } else if !(has_counted_hours || quota.is_ready()) {
            return Some(Err(NotReady::counting()));
        }
    }
    let ledger = quotas.ledger_of(&quota.name);
    let has_all_names = limits.measures().keys().all(|name| ledger.used().contains_key(name));
    // A namespace that joins later waits by itself, and the quota stays ready.
    let has_all_namespaces = || {
        quota.is_ready()
            || quotas
                .replica
                .read(|it| it.view().selected(&quota.name).all(|it| ledger.has_member(it)))
    };
    if !(quotas.is_counted(quota) && has_all_names && has_all_namespaces()) {
        return Some(Err(NotReady::counting()));
    }
    webhook.get(quota).or_else(|| (!quota.is_ready()).then(|| Err(NotReady::counting())))
}

fn check_countable(view: &ClusterView, quota: &str, limits: &Limits) -> Result<(), NotReady> {
    let measures = limits.measures();
    let metered = limits.budget_measures();
    if measures.is_empty() && metered.is_empty() {
        return Err(NotReady::new("InvalidSpec", "nothing counts any name in hard"));
    }
    if view.selected(quota).len() > MAX_NAMESPACES {
        let message = format!("namespaces beyond the first {MAX_NAMESPACES} are refused");
        return Err(NotReady::new("TooManyNamespaces", message));
    }
    if let Some(name) =
        limits.budget.iter().flat_map(|it| it.hours.keys()).find(|it| !metered.contains_key(*it))
    {
        return Err(NotReady::new(
            "UncountedResource",
            format!("no pod has hours of {name}; other limits are enforced"),
        ));
    }
    limits.hard.keys().try_for_each(|name| {
        match measures.get(name).map(|it| (it, view.state_of(it))) {
            Some((_, Some((kind, SyncState::Stale(error))))) => {
                Err(NotReady::new("KindStalled", format!("cannot count {kind}: {}", error.message)))
            }
            Some((measure, state)) if state.is_some() || view.state(measure.kind()).is_none() => {
                Ok(())
            }
            _ => Err(NotReady::new(
                "UncountedResource",
                format!("{}; other limits are enforced", uncounted(name)),
            )),
        }
    })
}

/// `None` for a quota that does not ask for Queue.
pub(super) fn queueing(quota: &ClusterQuota, webhook: &WebhookStatus) -> Option<Condition> {
    match webhook.queueing() {
        _ if quota.enforcement() != Enforcement::Queue => None,
        None => quota.condition(QUEUEING).cloned(),
        Some(Ok(())) => {
            Some(condition(quota, QUEUEING, "True", "Gating", "pods that do not fit wait".into()))
        }
        Some(Err(NotReady { reason, message })) => Some(condition(
            quota,
            QUEUEING,
            "False",
            reason,
            format!("no new pod can wait: {message}"),
        )),
    }
}

fn uncounted(name: &str) -> String {
    format!("{name} limits nothing: no quota counts it on this version of Kubernetes")
}

/// `None` while something is still being listed, or for an invalid spec.
pub(super) fn effective(
    quotas: &ClusterQuotas,
    quota: &ClusterQuota,
    nodes: &NodeResources,
) -> Option<Condition> {
    let (limits, used) = (quota.limits()?, quotas.ledger_of(&quota.name).used().clone());
    let (selects_none, mut unknown) = quotas.replica.read(|replica| {
        let view = Some(replica.view()).filter(|it| it.has_all_namespaces())?;
        Some((view.selected(&quota.name).len() == 0, names_of_no_kind(view, limits)?))
    })?;
    let mut unreadable = None;
    // What pods are using is no misspelling, even while its Nodes are scaled to zero.
    let unused = |(name, _): &(String, String)| !used.get(name).is_some_and(|it| it.is_positive());
    for (name, resource) in limits.node_resources().into_iter().filter(unused) {
        if quotas.replica.read(|it| it.view().has_device_class_for(&resource)) {
            continue;
        }
        match nodes.has(&resource)? {
            Ok(true) => {}
            Ok(false) => unknown.push(format!("{name} limits nothing: no Node has {resource}")),
            Err(error) => {
                unreadable = Some(format!("cannot tell whether a Node has {resource}: {error}"))
            }
        }
    }
    let (status, reason, message) = if selects_none {
        unknown.insert(0, "its selector matches no namespace that is not exempt".into());
        ("False", "NoNamespaces", unknown.join("; "))
    } else if !unknown.is_empty() {
        ("False", "UnknownResource", unknown.join("; "))
    } else if let Some(message) = unreadable {
        ("Unknown", "NodesUnreadable", message)
    } else {
        ("True", "Limiting", "it selects namespaces, and the cluster has each resource".into())
    };
    Some(condition(quota, EFFECTIVE, status, reason, format!("{message:.4000}")))
}

/// A sentence for each. `None` while a kind is being listed.
fn names_of_no_kind(view: &ClusterView, limits: &Limits) -> Option<Vec<String>> {
    let (measures, mut unknown) = (limits.measures(), Vec::new());
    for name in limits.hard.keys() {
        let Some((kind, state)) = measures.get(name).and_then(|it| view.state_of(it)) else {
            unknown.push(uncounted(name));
            continue;
        };
        match state {
            SyncState::Loading => return None,
            SyncState::NotInstalled if kind.group().is_empty() => unknown.push(format!(
                "{name} limits nothing: the core API group has no such namespaced kind; name the \
                 group, as in count/deployments.apps"
            )),
            SyncState::NotInstalled => {
                unknown.push(format!(
                    "{name} limits nothing: the cluster has no namespaced kind {kind}"
                ));
            }
            SyncState::Synced | SyncState::Stale(_) => {}
        }
    }
    Some(unknown)
}

fn condition(
    quota: &ClusterQuota,
    type_: &str,
    status: &str,
    reason: &str,
    message: String,
) -> Condition {
    let unchanged = quota.condition(type_).filter(|it| it.status == status);
    Condition {
        type_: type_.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: Some(quota.generation),
        last_transition_time: unchanged
            .map_or_else(|| Time(jiff::Timestamp::now()), |it| it.last_transition_time.clone()),
    }
}
