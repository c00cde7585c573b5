//! What one quota says about one request, and the words for it.

use std::time::Duration;

use super::budget::Exhausted;
use super::limits::{Amounts, spell};
use super::queue::GATE;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The request adds nothing to this quota.
    Free,
    Admit,
    /// Admitted by a quota that only warns.
    Warn(Refusal),
    Refuse(Refusal),
    /// Ask again when the ledger or the watches have moved.
    Wait(Delay),
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Refusal {
    Exceeded(Box<Excess>),
    /// Limited names, each with the containers that give no value for it.
    Unspecified(Vec<(String, Vec<String>)>),
    /// Earlier requests were admitted, and their objects have not appeared.
    Unconfirmed(Box<Unconfirmed>),
    /// The namespace's reservations have kept expiring, so it may not take most of what remains.
    Restrained,
    HoursSpent(Box<Exhausted>),
    /// A pod that would wait for ever, since it is above the whole limit.
    TooLarge(Box<Excess>),
    /// So many pods of the namespace wait already.
    QueueFull(usize),
    /// A pod comes with the gate, and none of its quotas would release it.
    NoQueue,
    /// The request waited for too long.
    Delayed(Delay),
}

/// The names that a request would take past their limits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Excess {
    pub(super) requested: Amounts,
    pub(super) used: Amounts,
    pub(super) limited: Amounts,
    /// Held for objects that have not appeared. Zeros are left out.
    pub(super) reserved: Amounts,
    /// When the last of those reservations expires.
    pub(super) returns_in: Duration,
}

impl Excess {
    /// The names of which more is needed than the whole limit.
    pub(super) fn over_whole(hard: &Amounts, needs: &Amounts) -> Option<Self> {
        let mut requested = needs.clone();
        requested.retain(|name, amount| *amount > hard[name]);
        let limited = requested.keys().map(|name| (name.clone(), hard[name])).collect();
        (!requested.is_empty()).then(|| Self { requested, limited, ..Self::default() })
    }
}

/// The overdue reservations that keep a workload or a namespace from making more.
#[derive(Clone, Debug, PartialEq)]
pub struct Unconfirmed {
    /// The reservations are those of the request's own workload, and not of its whole namespace.
    pub(super) of_workload: bool,
    pub(super) count: usize,
    pub(super) reserved: Amounts,
    pub(super) returns_in: Duration,
    /// The name and uid of the latest. If that object exists, the watch is only behind.
    pub(super) latest: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Delay {
    /// The objects of the namespace are not in the total.
    NotCounted,
    /// The usage of these names is not known.
    Unknown(Vec<String>),
    /// The answer depends on whether the objects of other requests appear.
    InFlight,
    /// The ledger has no space for another reservation.
    LedgerFull,
}

impl Refusal {
    /// A ClusterQuota's refusal: the stock words, what is reserved, and where a tenant can see more.
    pub fn message(&self, quota: &str, namespace: &str) -> String {
        let (words, share) =
            (self.stock_message(quota, namespace), "kubectl get clusterquotashare");
        match self {
            Self::Exceeded(excess) if !excess.reserved.is_empty() => format!(
                "{words}, reserved: {} (for admitted requests that were not stored; returns within \
                 {}s); see `{share} {quota} -n {namespace}`",
                spell(&excess.reserved),
                seconds(excess.returns_in)
            ),
            Self::Delayed(_) => words,
            _ => format!("{words}; see `{share} {quota} -n {namespace}`"),
        }
    }

    /// The refusal in the words of the stock admission plugin, where it has any.
    pub(super) fn stock_message(&self, quota: &str, namespace: &str) -> String {
        match self {
            Self::Exceeded(it) => {
                let [requested, used, limited] = [&it.requested, &it.used, &it.limited].map(spell);
                format!(
                    "exceeded quota: {quota}, requested: {requested}, used: {used}, limited: {limited}"
                )
            }
            Self::HoursSpent(it) => format!("exceeded quota: {quota}, which has spent its {it}"),
            Self::TooLarge(it) => format!(
                "exceeded quota: {quota}, requested: {}, limited: {}, so the pod would wait for ever",
                spell(&it.requested),
                spell(&it.limited)
            ),
            Self::QueueFull(most) => {
                format!(
                    "exceeded quota: {quota}, {most} pods are waiting in namespace {namespace} already"
                )
            }
            Self::NoQueue => format!(
                "failed quota: {quota}: the pod has the scheduling gate {GATE}, and no quota of \
                 namespace {namespace} queues pods"
            ),
            Self::Unspecified(omissions) => {
                let each =
                    omissions.iter().map(|(name, it)| format!("{name} for: {}", it.join(",")));
                format!("failed quota: {quota}: must specify {}", Vec::from_iter(each).join("; "))
            }
            Self::Unconfirmed(it) => format!(
                "failed quota: {quota}: requests admitted {} have not been stored, so a later check \
                 may be refusing them; requests: {}, reserved: {} (returns within {}s)",
                if it.of_workload { "for this workload" } else { "in this namespace" },
                it.count,
                spell(&it.reserved),
                seconds(it.returns_in)
            ),
            Self::Restrained => format!(
                "failed quota: {quota}: requests admitted in namespace {namespace} have kept failing a \
                 later check, so it may reserve only half of what remains, until 5 minutes at most \
                 after that ends"
            ),
            Self::Delayed(Delay::Unknown(names)) => {
                format!("status unknown for quota: {quota}, resources: {}", names.join(","))
            }
            Self::Delayed(Delay::NotCounted) => format!(
                "status unknown for quota: {quota}, namespace {namespace} has not been counted yet"
            ),
            Self::Delayed(Delay::InFlight | Delay::LedgerFull) => {
                format!(
                    "failed quota: {quota}: too many admitted requests have not been counted yet"
                )
            }
        }
    }

    /// One word, fit to be a label.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::Exceeded(_) | Self::TooLarge(_) => "exceeded",
            Self::HoursSpent(_) => "budget",
            Self::QueueFull(_) | Self::NoQueue => "queue",
            Self::Unspecified(_) => "unspecified",
            Self::Delayed(Delay::NotCounted | Delay::Unknown(_)) => "uncounted",
            Self::Unconfirmed(_) | Self::Restrained | Self::Delayed(_) => "unconfirmed",
        }
    }
}

/// Rounded up, with a second for the leader to notice the expiry.
fn seconds(duration: Duration) -> u64 {
    duration.as_secs() + 2
}
