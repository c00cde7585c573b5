//! The stored state of one ClusterQuota.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Amounts, Limits};
use crate::{Kind, Quantity};

/// Everything that a decision needs, in one object, so that one compare-and-swap guards it all.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    /// Raised by each counter before it lists.
    pub(super) epoch: u64,
    /// The generation of the quota that `terms` come from.
    pub(super) generation: i64,
    /// What `used` was counted for. Absent until the first count.
    pub(super) terms: Option<Limits>,
    /// What the objects of the members use. A name whose usage is unknown is absent.
    pub(super) used: Amounts,
    pub(super) members: BTreeSet<String>,
    /// Members that keep booking what they never store.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) restrained: BTreeSet<String>,
    /// By the call that made each.
    pub(super) reservations: BTreeMap<String, Reservation>,
}

/// A request that was admitted, and whose object has not been counted.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Reservation {
    pub(super) group: String,
    pub(super) resource: String,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    /// Any later version of the object shows that the request is over.
    pub(super) basis: u64,
    pub(super) amounts: Amounts,
}

impl Reservation {
    pub(super) fn kind(&self) -> Kind {
        Kind::new(&self.group, &self.resource)
    }

    /// Of the requests that share this, at most one object exists at a time.
    pub(super) fn slot(&self) -> (&str, &str, u64) {
        (&self.namespace, &self.name, self.basis)
    }

    pub(super) fn amount(&self, name: &str) -> Quantity {
        self.amounts.get(name).copied().unwrap_or_default()
    }
}

impl Ledger {
    pub fn terms(&self) -> Option<&Limits> {
        self.terms.as_ref()
    }

    pub fn generation(&self) -> i64 {
        self.generation
    }

    pub fn used(&self) -> &Amounts {
        &self.used
    }

    pub fn members(&self) -> &BTreeSet<String> {
        &self.members
    }

    #[cfg(test)]
    pub(super) fn reservations(&self) -> usize {
        self.reservations.len()
    }

    /// What is held for requests in flight.
    pub fn reserved(&self, name: &str) -> Quantity {
        charged_once(self.reservations.values(), name)
    }

    /// Takes back what a call booked, when its request is refused after all.
    pub fn cancel(&mut self, call: &str) {
        self.reservations.remove(call);
    }

    /// Fences off every earlier counter. The clock keeps epochs apart if a ledger is made anew.
    pub fn raise_epoch(&mut self, unix_millis: u64) -> u64 {
        self.epoch = self.epoch.saturating_add(1).max(unix_millis);
        self.epoch
    }
}

/// The sum over slots of the largest reservation in each.
pub(super) fn charged_once<'a>(
    reservations: impl Iterator<Item = &'a Reservation>,
    name: &str,
) -> Quantity {
    let mut slots = HashMap::<_, Quantity>::new();
    for reservation in reservations {
        let largest = slots.entry(reservation.slot()).or_default();
        *largest = reservation.amount(name).max(*largest);
    }
    slots.into_values().sum()
}
