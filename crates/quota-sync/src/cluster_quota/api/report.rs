//! One ClusterQuota as a message. It comes from the replica's caches, and costs the API server nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use purser_proto::quota::v1;
use purser_quota_check::quantity;
use purser_quota_core::Quantity;
use purser_quota_core::cluster_quota::{Amounts, Enforcement, Ledger};
use purser_quota_core::metering::BudgetStatus;

use crate::cluster_quota::resources::{ClusterQuota, EFFECTIVE, QUEUEING, READY};
use crate::cluster_quota::state::ClusterQuotas;

/// What each namespace uses, and what it has reserved.
type Shares<'a> = BTreeMap<&'a str, (Amounts, Amounts)>;

impl ClusterQuotas {
    /// A quota's usage, with the share of one `namespace`, or else the `top` largest.
    pub(super) fn report(
        &self,
        quota: &ClusterQuota,
        namespace: Option<&str>,
        top: usize,
    ) -> v1::ClusterQuota {
        let ledger = self.ledger_of(&quota.name);
        let most = if namespace.is_some() { 1 } else { top };
        let members = ledger.members().map(String::as_str);
        let shown = members.filter(|it| most > 0 && namespace.is_none_or(|only| only == *it));
        let shares: Shares<'_> = self.replica.read(|replica| {
            let share = |it| {
                (it, (replica.view().share(&quota.name, it), ledger.reserved_amounts(Some(it))))
            };
            shown.map(share).collect()
        });
        let limits = quota.limits().cloned().unwrap_or_default();
        let resources = limits.hard.iter().map(|(name, hard)| v1::ClusterResource {
            shares: largest(&shares, name, most, namespace.is_some()),
            ..resource(&ledger, name, *hard)
        });
        let (ready, effective) =
            (quota.current_condition(READY), quota.current_condition(EFFECTIVE));
        let enforcement = match quota.enforcement() {
            Enforcement::Deny => v1::Enforcement::Deny,
            Enforcement::Warn => v1::Enforcement::Warn,
            Enforcement::Queue => v1::Enforcement::Queue,
        };
        let queue = self.replica.read(|it| it.view().queue_status(&quota.name, None));
        v1::ClusterQuota {
            name: quota.name.clone(),
            enforcement: enforcement.into(),
            ready: quota.is_ready(),
            reason: ready.map_or("Counting".into(), |it| it.reason.clone()),
            message: ready.map(|it| it.message.clone()).unwrap_or_default(),
            namespace_count: ledger.members().count() as u32,
            scopes: limits.scopes().iter().map(ToString::to_string).collect(),
            resources: resources.collect(),
            effective: effective.filter(|it| it.status != "Unknown").map(|it| it.status == "True"),
            effective_reason: effective.map(|it| it.reason.clone()).unwrap_or_default(),
            effective_message: effective.map(|it| it.message.clone()).unwrap_or_default(),
            queue: queue.map(|it| v1::Queue {
                waiting_pods: it.waiting_pods as u32,
                waiting_since: it.waiting_since.map(timestamp),
            }),
            queue_problem: quota
                .condition(QUEUEING)
                .filter(|it| it.status != "True")
                .map(|it| it.message.clone())
                .unwrap_or_default(),
            budget: quota.status.budget.as_ref().map(budget),
        }
    }
}

fn budget(status: &BudgetStatus) -> v1::Budget {
    let resources = status.budget.hours.iter().filter_map(|(name, hours)| {
        Some(v1::BudgetResource {
            name: name.clone(),
            hours: hours.to_f64(),
            spent: *status.spent.get(name)?,
            remaining: *status.remaining.get(name)?,
            runs_out_at: status.runs_out_at.get(name).copied().map(timestamp),
        })
    });
    v1::Budget {
        resources: resources.collect(),
        counted_since: Some(timestamp(status.counted_since)),
        counted_until: Some(timestamp(status.counted_until)),
        period_end: Some(timestamp(status.period_end)),
        unseen_seconds: status.unseen_seconds,
    }
}

fn timestamp(time: jiff::Timestamp) -> prost_types::Timestamp {
    std::time::SystemTime::from(time).into()
}

fn resource(ledger: &Ledger, name: &str, hard: Quantity) -> v1::ClusterResource {
    let used = ledger.used().get(name).copied();
    v1::ClusterResource {
        name: name.into(),
        hard: Some(quantity(hard)),
        used: used.map(quantity),
        reserved: used.map(|_| quantity(ledger.reserved(name).spelt_like(hard))),
        shares: Vec::new(),
    }
}

/// The largest shares, by what is used and reserved together.
fn largest(
    shares: &Shares<'_>,
    name: &str,
    most: usize,
    with_zeros: bool,
) -> Vec<v1::NamespaceShare> {
    let shares = shares.iter().filter_map(|(namespace, (used, reserved))| {
        let (used, reserved) = (*used.get(name)?, reserved.get(name).copied());
        Some((Reverse(used + reserved.unwrap_or_default()), *namespace, used, reserved))
    });
    let sorted: BTreeSet<_> =
        shares.filter(|(held, ..)| with_zeros || held.0.is_positive()).collect();
    let share = |(_, namespace, used, reserved): (_, &str, _, Option<_>)| v1::NamespaceShare {
        namespace: namespace.into(),
        used: Some(quantity(used)),
        reserved: reserved.map(quantity),
    };
    sorted.into_iter().take(most).map(share).collect()
}
