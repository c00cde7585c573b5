//! The tracker, for people and for metrics.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Bound;
use std::sync::Arc;

use super::pending_charges::PendingCharges;
use super::{QuotaTracker, TrackedQuota};
use crate::{Kind, KindReport, Measure, ObjectKey, Quantity, Scope, SyncState};

/// One quota.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuotaReport {
    pub key: ObjectKey,
    pub scopes: Arc<[Scope]>,
    pub resources: Vec<ResourceReport>,
}

/// One name in a quota's `spec.hard`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ResourceReport {
    pub name: String,
    /// The kind that it counts, unless nothing tracks the name.
    pub kind: Option<(Kind, SyncState)>,
    pub hard: Quantity,
    /// What `status.used` says.
    pub recorded: Option<Quantity>,
    /// What the objects really use.
    pub counted: Option<Quantity>,
    /// Charged by admission for objects not seen yet. Only the writer knows.
    pub pending: Option<Quantity>,
    /// Recorded less counted once that has lasted, and zero until then.
    pub drift: Option<Quantity>,
    /// Largest first.
    pub top: Vec<Consumer>,
}

/// An object and its share.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Consumer {
    pub name: String,
    pub owner: Option<String>,
    pub amount: Quantity,
}

impl QuotaTracker {
    pub fn kinds(&self) -> impl Iterator<Item = KindReport> {
        self.cache.reports()
    }

    /// The quotas in one namespace or in all, in order, starting after a given one.
    pub fn quota_keys<'a>(
        &'a self,
        namespace: Option<&'a str>,
        after: Option<&'a ObjectKey>,
    ) -> impl Iterator<Item = &'a ObjectKey> {
        let first = namespace.or(after.map(|key| key.namespace.as_ref()));
        let first = first.map_or(Bound::Unbounded, Bound::Included);
        (self.quotas.range::<str, _>((first, Bound::Unbounded)))
            .take_while(move |(name, _)| namespace.is_none_or(|only| only == name.as_ref()))
            .flat_map(|(_, entries)| entries.values().map(|entry| &entry.quota.key))
            .filter(move |key| after.is_none_or(|after| *key > after))
    }

    /// Describes a quota, with up to `top` consumers of each resource.
    pub fn report(&self, key: &ObjectKey, top: usize) -> Option<QuotaReport> {
        let entry = self.entry(key)?;
        let resources = (entry.quota.hard.iter())
            .map(|(name, hard)| self.resource_report(entry, name, hard.value, top));
        Some(QuotaReport {
            key: key.clone(),
            scopes: entry.quota.scopes.clone(),
            resources: resources.collect(),
        })
    }

    fn resource_report(
        &self,
        entry: &TrackedQuota,
        name: &str,
        hard: Quantity,
        top: usize,
    ) -> ResourceReport {
        let namespace = &entry.quota.key.namespace;
        let tracked = entry.resources.get(name);
        let measure = tracked.map(|tracked| &tracked.measure);
        let recorded = entry.quota.recorded(name);
        let counted = measure.and_then(|it| self.cache.counted(namespace, it));
        let lasting = tracked.and_then(|tracked| tracked.difference).is_some_and(|it| it.lasting);
        let drift =
            |counted| if lasting { recorded.unwrap_or_default() - counted } else { Quantity::ZERO };
        let state = measure.and_then(|it| self.cache.state_of(it));

        ResourceReport {
            name: name.to_owned(),
            kind: state.map(|(kind, state)| (kind.clone(), state.clone())),
            hard,
            recorded,
            counted,
            pending: tracked
                .and_then(|tracked| tracked.pending.as_ref())
                .map(PendingCharges::total),
            drift: counted.map(drift),
            top: measure.map_or_else(Vec::new, |it| self.top_consumers(namespace, it, top)),
        }
    }

    fn top_consumers(&self, namespace: &str, measure: &Measure, most: usize) -> Vec<Consumer> {
        let Some(indexes) = self.cache.indexes(measure).filter(|_| most > 0) else {
            return Vec::new();
        };
        let mut largest = BinaryHeap::new();
        let objects =
            indexes.flat_map(|(kind, it)| it.objects(namespace).map(move |it| (kind, it)));
        for (kind, (name, object_usage)) in objects {
            let amount = measure.amount(object_usage);
            if amount.is_positive() {
                largest.push((Reverse(amount), name, kind, &object_usage.owner));
            }
            if largest.len() > most {
                largest.pop();
            }
        }
        (largest.into_sorted_vec().into_iter())
            .map(|(Reverse(amount), name, kind, owner)| Consumer {
                name: if kind == measure.kind() {
                    name.into()
                } else {
                    format!("{}/{name}", kind.resource())
                },
                owner: owner.clone(),
                amount,
            })
            .collect()
    }
}
