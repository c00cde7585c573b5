//! The stored state of one ClusterQuota.
//!
//! Replicas of the first release read and write the same JSON during an upgrade, and drop the fields
//! that they do not know. Every later field must be safe to lose.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::budget::Exhausted;
use super::limits::{Amounts, Limits};
use crate::Measure;
use crate::{Kind, Quantity};

/// Everything that a decision needs, in one object, so that one compare-and-swap guards it all.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    /// Raised by each leader before it lists.
    pub(super) epoch: u64,
    /// The generation of the quota that `limits` come from.
    pub(super) generation: i64,
    /// What `used` was counted for. Absent until the first count.
    #[serde(rename = "terms")]
    pub(super) limits: Option<Arc<Limits>>,
    /// What the objects of the members use. A name whose usage is unknown is absent.
    pub(super) used: Amounts,
    /// The namespaces that are counted, unless they are in a [`MemberList`].
    pub(super) members: Arc<BTreeSet<String>>,
    /// The version of the [`MemberList`] that was counted. If it is lost, no namespace is a member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) member_list_version: Option<u64>,
    /// Members that keep reserving what they never store.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) restrained: BTreeSet<String>,
    /// What the leader has found to be spent of the budget. The hours themselves are in the status.
    #[serde(skip_serializing_if = "Exhausted::is_empty")]
    pub(crate) exhausted: Exhausted,
    /// The reservations, by the call that made each.
    pub(super) reservations: BTreeMap<String, Reservation>,
    #[serde(skip)]
    pub(super) member_list: Option<Arc<MemberList>>,
}

/// The namespaces of a wide quota, stored apart so that a write of the ledger does not carry them.
/// It is written before the ledger that names it, and so must also answer for earlier versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct MemberList {
    pub(super) version: u64,
    /// Each namespace, with the version that added it.
    pub(super) namespaces: BTreeMap<String, u64>,
}

/// A request that was admitted, and whose object has not been counted.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Reservation {
    pub(super) group: String,
    pub(super) resource: String,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    /// 0 for a create. Any later version of the object shows that the request is over.
    #[serde(rename = "basis")]
    pub(super) old_resource_version: u64,
    pub(super) amounts: Amounts,
    /// A hash of the controlling owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) workload: Option<String>,
}

/// Of the requests that share a namespace, a name and an old version, at most one is stored at a time.
pub(super) type Slot<'a> = (&'a str, &'a str, u64);

impl Reservation {
    pub(super) fn kind(&self) -> Kind {
        Kind::new(&self.group, &self.resource)
    }

    pub(super) fn is_of(&self, kind: &Kind) -> bool {
        self.resource == kind.resource() && self.group == kind.group()
    }

    pub(super) fn slot(&self) -> Slot<'_> {
        (&self.namespace, &self.name, self.old_resource_version)
    }

    pub(super) fn amount(&self, name: &str) -> Quantity {
        self.amounts.get(name).copied().unwrap_or_default()
    }

    /// An upper bound on the length of the reservation's JSON.
    pub(super) fn bytes(&self) -> usize {
        const FIELD_NAMES_AND_UIDS: usize = 224;
        const LONGEST_QUANTITY: usize = 44;
        let escaped = self.name.bytes().filter(|it| matches!(it, ..0x20 | b'"' | b'\\')).count();
        let texts = [&self.group, &self.resource, &self.namespace, &self.name].map(String::len);
        let amounts = self.amounts.keys().map(|name| name.len() + LONGEST_QUANTITY);
        FIELD_NAMES_AND_UIDS + 5 * escaped + texts.into_iter().chain(amounts).sum::<usize>()
    }
}

impl Ledger {
    /// This ledger, with the newest list of its members that the replica has.
    #[must_use]
    pub fn with_member_list(self, member_list: Option<Arc<MemberList>>) -> Self {
        Self { member_list, ..self }
    }

    pub fn limits(&self) -> Option<&Limits> {
        self.limits.as_deref()
    }

    pub fn generation(&self) -> i64 {
        self.generation
    }

    pub fn used(&self) -> &Amounts {
        &self.used
    }

    /// Whether the objects of a namespace are in `used`.
    pub fn has_member(&self, namespace: &str) -> bool {
        match self.counted_list() {
            Some((list, counted)) => {
                list.namespaces.get(namespace).is_some_and(|it| *it <= counted)
            }
            None => self.members.contains(namespace),
        }
    }

    /// The namespaces that are counted, in order.
    pub fn members(&self) -> impl Iterator<Item = &String> {
        let listed = self.counted_list().into_iter().flat_map(|(list, counted)| {
            list.namespaces.iter().filter(move |(_, added)| **added <= counted).map(|it| it.0)
        });
        self.members.iter().chain(listed)
    }

    /// Whether the members are in a [`MemberList`], which the first release cannot read.
    pub fn uses_member_list(&self) -> bool {
        self.member_list_version.is_some()
    }

    /// Whether the [`MemberList`] that was given is missing or too old for this ledger.
    pub fn lacks_member_list(&self) -> bool {
        self.uses_member_list() && self.counted_list().is_none()
    }

    fn counted_list(&self) -> Option<(&MemberList, u64)> {
        let both = self.member_list.as_deref().zip(self.member_list_version);
        both.filter(|(list, counted)| list.version >= *counted)
    }

    /// What is held for requests that are not counted yet.
    pub fn reserved(&self, name: &str) -> Quantity {
        charged_once(self.reservations.values(), name)
    }

    /// The reserved amounts that are not zero: of one namespace, or of all.
    pub fn reserved_amounts(&self, namespace: Option<&str>) -> Amounts {
        let amount = |(name, hard): (&String, &Quantity)| {
            let all = self.reservations.values();
            let within = all.filter(|it| namespace.is_none_or(|only| it.namespace == only));
            let amount = charged_once(within, name).spelt_like(*hard);
            amount.is_positive().then(|| (name.clone(), amount))
        };
        self.limits.iter().flat_map(|limits| &limits.hard).filter_map(amount).collect()
    }

    /// The names whose hours are spent, and that a pod or a request `uses`.
    pub(super) fn exhausted_for(&self, uses: impl Fn(&Measure) -> bool) -> Option<Exhausted> {
        let measures = self.limits().filter(|_| !self.exhausted.is_empty())?.budget_measures();
        let mut exhausted = self.exhausted.clone();
        exhausted.names.retain(|name| measures.get(name).is_some_and(&uses));
        Some(exhausted).filter(|it| !it.is_empty())
    }

    /// The namespace of each reservation.
    pub fn reserving_namespaces(&self) -> impl Iterator<Item = &str> {
        self.reservations.values().map(|it| it.namespace.as_str())
    }
}

/// The sum over slots of the largest reservation in each.
pub(super) fn charged_once<'a>(
    reservations: impl IntoIterator<Item = &'a Reservation>,
    name: &str,
) -> Quantity {
    let mut slots = HashMap::<_, Quantity>::new();
    for reservation in reservations {
        let largest = slots.entry(reservation.slot()).or_default();
        *largest = reservation.amount(name).max(*largest);
    }
    slots.into_values().sum()
}
