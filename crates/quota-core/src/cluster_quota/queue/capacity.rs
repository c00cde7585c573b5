//! What the leader expects the validating webhook to say about a pod.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::LedgerOf;
use super::backlog::Needs;
use crate::cluster_quota::ledger::charged_once;
use crate::cluster_quota::reconciler::UsageReconciler;
use crate::cluster_quota::selection::Name;
use crate::cluster_quota::verdict::Excess;
use crate::cluster_quota::{Amounts, ClusterView, Exhausted, Ledger};
use crate::object::{ObjectUsage, hash_uid};
use crate::{Measure, Quantity};

/// A pod that the leader has let through, and that its watch has not shown as such.
#[derive(Clone, Debug)]
pub(super) struct Promise {
    pub(super) namespace: Name,
    pub(super) needs: Arc<Needs>,
    /// A pod that is still being created has no uid.
    pub(super) id: Option<u64>,
}

/// Why one quota keeps a pod waiting.
#[derive(Debug)]
pub(super) enum Obstacle {
    /// The names of which too little remains.
    Full(Amounts),
    /// It would fit, but for what is kept for the larger pod with this id.
    HeldBack(u64),
    TooLarge(Box<Excess>),
    HoursSpent(Exhausted),
    NotCounted,
}

/// One quota that refuses.
struct Account {
    ledger: Arc<Ledger>,
    measures: BTreeMap<String, Measure>,
    /// A name whose usage is unknown is absent.
    remaining: Amounts,
    kept: Option<(u64, Amounts)>,
}

pub(super) struct Capacity<'a> {
    view: &'a ClusterView,
    leader: &'a UsageReconciler,
    ledger_of: LedgerOf<'a>,
    /// Worked out at first use.
    accounts: HashMap<&'a Name, Option<Account>>,
}

impl<'a> Capacity<'a> {
    pub(super) fn new(
        view: &'a ClusterView,
        leader: &'a UsageReconciler,
        ledger_of: LedgerOf<'a>,
    ) -> Self {
        Self { view, leader, ledger_of, accounts: HashMap::new() }
    }

    /// Empty if the pod fits all of its quotas.
    pub(super) fn obstacles(
        &mut self,
        namespace: &str,
        pod: &ObjectUsage,
    ) -> Vec<(&'a Name, Obstacle)> {
        let quotas = self.view.selection.quotas_of(namespace).iter();
        quotas
            .filter_map(|quota| Some((quota, self.account(quota)?.obstacle(namespace, pod)?)))
            .collect()
    }

    /// Whether any quota of a namespace could keep a pod waiting.
    pub(super) fn is_limited(&mut self, namespace: &str) -> bool {
        self.view.selection.quotas_of(namespace).iter().any(|it| self.account(it).is_some())
    }

    pub(super) fn take(&mut self, namespace: &str, pod: &ObjectUsage) {
        for quota in self.view.selection.quotas_of(namespace) {
            self.account(quota).into_iter().for_each(|it| it.subtract(&needs(&it.measures, pod)));
        }
    }

    pub(super) fn remaining(&mut self, quota: &'a Name) -> Amounts {
        self.account(quota).map(|it| it.remaining.clone()).unwrap_or_default()
    }

    /// Keeps what a pod needs of a quota from the pods after it, unless an earlier one does.
    pub(super) fn keep_for(&mut self, quota: &'a Name, id: u64, pod: &ObjectUsage) {
        if let Some(Account { kept, measures, .. }) = self.account(quota) {
            kept.get_or_insert_with(|| (id, needs(measures, pod)));
        }
    }

    fn account(&mut self, quota: &'a Name) -> Option<&mut Account> {
        let Self { view, leader, ledger_of, accounts } = self;
        accounts
            .entry(quota)
            .or_insert_with(|| Account::open(quota, ledger_of(quota), view, leader))
            .as_mut()
    }
}

impl Account {
    fn open(
        quota: &str,
        ledger: Arc<Ledger>,
        view: &ClusterView,
        leader: &UsageReconciler,
    ) -> Option<Self> {
        let spec = &view.quotas.get(quota)?.spec;
        let limits = ledger.limits().or(spec.was_counted.then_some(&spec.limits))?;
        if !(limits.enforcement.refuses() && limits.can_hold_pods()) {
            return None;
        }
        let mut measures = limits.measures();
        measures.retain(|_, it| it.spares_waiting());
        // The ledger and the watch of pods are two streams, so either may be ahead.
        let totals = leader.quotas.get(quota).and_then(|it| it.totals.as_ref());
        let pending =
            Vec::from_iter(ledger.reservations.values().filter(|it| !view.objects.has_counted(it)));
        let remaining = measures.keys().filter_map(|name| {
            let by_ledger = *ledger.used.get(name)? + ledger.reserved(name);
            let by_watch = totals
                .and_then(|it| it.get(name))
                .map(|it| *it + charged_once(pending.iter().copied(), name));
            Some((name.clone(), limits.hard[name] - by_ledger.max(by_watch.unwrap_or_default())))
        });
        let mut account =
            Self { remaining: remaining.collect(), ledger: ledger.clone(), measures, kept: None };

        // A promise that has become a reservation is not taken twice.
        let reserved = HashSet::<u64>::from_iter(pending.iter().map(|it| hash_uid(&it.uid)));
        let mut creates = Vec::from_iter(pending.iter().filter(|it| it.old_resource_version == 0));
        for promise in leader.releaser.promises().filter(|it| view.selects(quota, &it.namespace)) {
            let needs = needs(&account.measures, &promise.needs.usage);
            let is_reserved = match promise.id {
                Some(id) => reserved.contains(&id),
                None => {
                    let alike = creates.iter().position(|it| {
                        it.namespace == *promise.namespace
                            && needs.iter().all(|(name, need)| it.amount(name) == *need)
                    });
                    alike.map(|it| creates.swap_remove(it)).is_some()
                }
            };
            if !is_reserved {
                account.subtract(&needs);
            }
        }
        Some(account)
    }

    fn subtract(&mut self, needs: &Amounts) {
        for (name, remaining) in &mut self.remaining {
            *remaining -= needs.get(name).copied().unwrap_or_default();
        }
    }

    fn obstacle(&self, namespace: &str, pod: &ObjectUsage) -> Option<Obstacle> {
        let (needs, Some(limits)) = (needs(&self.measures, pod), self.ledger.limits()) else {
            return Some(Obstacle::NotCounted);
        };
        if let Some(excess) = Excess::over_whole(&limits.hard, &needs) {
            return Some(Obstacle::TooLarge(excess.into()));
        } else if let Some(exhausted) = self.ledger.exhausted_for(|it| it.amount(pod).is_positive())
        {
            return Some(Obstacle::HoursSpent(exhausted));
        } else if !needs
            .keys()
            .all(|it| self.remaining.contains_key(it) && self.ledger.has_member(namespace))
        {
            return Some(Obstacle::NotCounted);
        }
        let mut lacking = needs.clone();
        lacking.retain(|name, need| *need > self.remaining[name]);
        if !lacking.is_empty() {
            return Some(Obstacle::Full(lacking));
        }
        let (holder, kept) = self.kept.as_ref()?;
        let is_kept = |(name, need): (&String, &Quantity)| {
            kept.get(name).is_some_and(|it| *need + *it > self.remaining[name])
        };
        needs.iter().any(is_kept).then_some(Obstacle::HeldBack(*holder))
    }
}

fn needs(measures: &BTreeMap<String, Measure>, pod: &ObjectUsage) -> Amounts {
    let amounts = measures.iter().map(|(name, it)| (name, it.amount(pod)));
    amounts.filter(|it| it.1.is_positive()).map(|(name, it)| (name.clone(), it)).collect()
}
