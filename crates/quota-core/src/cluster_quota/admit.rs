//! Deciding one request against a ledger.

use super::ledger::{Reservation, charged_once};
use super::{Amounts, Enforcement, Ledger, Request, spell};
use crate::Quantity;

/// These keep a ledger small when nothing folds it.
pub(super) const MAX_RESERVATIONS: usize = 1000;
pub(super) const MAX_RESERVATIONS_PER_NAMESPACE: usize = 250;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It adds nothing to this quota.
    Free,
    Admit,
    /// Admitted by a quota that only warns.
    Warn(Refusal),
    Refuse(Refusal),
    /// Ask again when the counter has written.
    Wait(Delay),
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Refusal {
    Exceeded {
        requested: Amounts,
        used: Amounts,
        limited: Amounts,
    },
    /// Limited names, each with the containers that give no value for it.
    Unspecified(Vec<(String, Vec<String>)>),
    /// It waited for too long.
    Delayed(Delay),
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Delay {
    /// The objects of the namespace are not in the total.
    NotCounted,
    /// The usage of these names is not known.
    Unknown(Vec<String>),
    /// The namespace holds its share of reservations.
    Unconfirmed,
}

impl Refusal {
    /// In the words of the stock admission plugin, where it has any.
    pub fn message(&self, quota: &str, namespace: &str) -> String {
        match self {
            Self::Exceeded { requested, used, limited } => {
                let [requested, used, limited] = [requested, used, limited].map(spell);
                format!(
                    "exceeded quota: {quota}, requested: {requested}, used: {used}, limited: {limited}"
                )
            }
            Self::Unspecified(omissions) => {
                let each =
                    omissions.iter().map(|(name, it)| format!("{name} for: {}", it.join(",")));
                format!("failed quota: {quota}: must specify {}", Vec::from_iter(each).join("; "))
            }
            Self::Delayed(Delay::Unknown(names)) => {
                format!("status unknown for quota: {quota}, resources: {}", names.join(","))
            }
            Self::Delayed(Delay::NotCounted) => {
                format!(
                    "status unknown for quota: {quota}, namespace {namespace} has not been counted yet"
                )
            }
            Self::Delayed(Delay::Unconfirmed) => format!(
                "failed quota: {quota}: too many requests admitted in namespace {namespace} have \
                 not been stored; a later check may be refusing them"
            ),
        }
    }

    /// One word, fit to be a label.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::Exceeded { .. } => "exceeded",
            Self::Unspecified(_) => "unspecified",
            Self::Delayed(Delay::NotCounted | Delay::Unknown(_)) => "uncounted",
            Self::Delayed(Delay::Unconfirmed) => "unconfirmed",
        }
    }
}

impl Ledger {
    /// Decides a request, and books it if it is admitted. The verdict holds only once this ledger
    /// has been written, or if it is unchanged and was read after the request came.
    pub fn admit(&mut self, request: &Request) -> Verdict {
        let (verdict, amounts) = self.weigh(request);
        if matches!(verdict, Verdict::Admit | Verdict::Warn(_))
            && !(request.dry_run || amounts.is_empty())
            && self.has_space_for(&request.namespace)
        {
            let reservation = Reservation {
                group: request.kind.group().into(),
                resource: request.kind.resource().into(),
                namespace: request.namespace.clone(),
                name: request.name.clone(),
                uid: request.uid.clone(),
                basis: request.basis,
                amounts,
            };
            self.reservations.insert(request.call.clone(), reservation);
        }
        verdict
    }

    /// What [`admit`](Self::admit) would say.
    pub fn preview(&self, request: &Request) -> Verdict {
        self.weigh(request).0
    }

    /// Whether the quota is known to have a say in a request.
    pub fn concerns(&self, request: &Request) -> bool {
        self.members.contains(&request.namespace)
            && self.terms.as_ref().is_some_and(|it| it.kinds().contains_key(&request.kind))
    }

    fn weigh(&self, request: &Request) -> (Verdict, Amounts) {
        let Some(terms) = &self.terms else {
            return (Verdict::Wait(Delay::NotCounted), Amounts::new());
        };
        let measures = terms.measures();
        let (charge, omissions) = (request.charge(&measures), request.omissions(&measures));
        let unknown: Vec<_> =
            charge.keys().filter(|it| !self.used.contains_key(*it)).cloned().collect();
        let verdict = if charge.is_empty() && omissions.is_empty() {
            Verdict::Free
        } else if !self.members.contains(&request.namespace) {
            Verdict::Wait(Delay::NotCounted)
        } else if !omissions.is_empty() {
            Verdict::Refuse(Refusal::Unspecified(omissions))
        } else if !unknown.is_empty() {
            Verdict::Wait(Delay::Unknown(unknown))
        } else if self.reservations.contains_key(&request.call) {
            // Booked by a write whose answer was lost.
            Verdict::Admit
        } else if let Some(excess) = self.excess(request, &charge, &terms.hard) {
            Verdict::Refuse(excess)
        } else if self.crowds_out_others(request, &charge, &terms.hard) {
            Verdict::Wait(Delay::Unconfirmed)
        } else {
            Verdict::Admit
        };
        match (terms.enforcement, verdict) {
            (Enforcement::Warn, Verdict::Refuse(refusal)) => (Verdict::Warn(refusal), charge),
            (Enforcement::Warn, Verdict::Wait(_)) => (Verdict::Admit, charge),
            (_, verdict) => (verdict, charge),
        }
    }

    fn excess(&self, request: &Request, charge: &Amounts, hard: &Amounts) -> Option<Refusal> {
        let (mut requested, mut used, mut limited) = <_>::default();
        for (name, amount) in charge {
            let (held, limit) = (self.used[name] + self.reserved(name), hard[name]);
            if held + self.added(request, name, *amount) > limit {
                Amounts::insert(&mut requested, name.clone(), *amount);
                Amounts::insert(&mut used, name.clone(), held.spelt_like(limit));
                Amounts::insert(&mut limited, name.clone(), limit);
            }
        }
        (!limited.is_empty()).then_some(Refusal::Exceeded { requested, used, limited })
    }

    /// A request that a later check refuses holds its room for 40 s. So a namespace books no more
    /// once it holds half of the room that the others leave it, and only its first reservation may
    /// take all that is left. An honest burst is let in as fast as it is counted.
    fn crowds_out_others(&self, request: &Request, charge: &Amounts, hard: &Amounts) -> bool {
        let namespace = &request.namespace;
        if request.dry_run {
            return false;
        }
        if !self.has_space_for(namespace) {
            return true;
        }
        let restrained = self.restrained.contains(namespace);
        self.members.len() > 1
            && charge.iter().any(|(name, amount)| {
                let own = charged_once(self.reservations_in(namespace), name);
                let added = self.added(request, name, *amount);
                let room = hard[name] - self.used[name] - self.reserved(name) + own;
                let is_too_much = match restrained {
                    true => (own + added).times(2) > room,
                    false => own.is_positive() && (own.times(2) >= room || own + added >= room),
                };
                added.is_positive() && is_too_much
            })
    }

    /// What a request adds to what its slot already holds.
    fn added(&self, request: &Request, name: &str, amount: Quantity) -> Quantity {
        let slot = (request.namespace.as_str(), request.name.as_str(), request.basis);
        let rivals = self.reservations.values().filter(|it| it.slot() == slot);
        (amount - charged_once(rivals, name)).max(Quantity::ZERO)
    }

    fn has_space_for(&self, namespace: &str) -> bool {
        self.reservations.len() < MAX_RESERVATIONS
            && self.reservations_in(namespace).count() < MAX_RESERVATIONS_PER_NAMESPACE
    }

    fn reservations_in(&self, namespace: &str) -> impl Iterator<Item = &Reservation> {
        self.reservations.values().filter(move |it| it.namespace == namespace)
    }
}
