//! What admission has charged to one name of one quota, for objects not yet counted.
//!
//! Admission adds to `status.used` before it stores an object, and leaves no trace of which object
//! it charged. So amounts are matched, not objects: an increase in `used` is a *charge*, and an
//! increase in
//! our count cancels charges. An increase in our count that comes first waits as a *credit*.
//!
//! A create lasts at most 34 s, so a charge is dropped after 40 s, once a consistent list shows no
//! object. Charges are matched by the second, so a leak can last while creates arrive every second.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::Settings;
use crate::{Now, Quantity};

/// Orders a read or write of a quota against the objects counted before and after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SyncToken(u64);

impl SyncToken {
    /// Returns this ticket, and leaves the next in its place.
    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self(self.0 + 1))
    }
}

#[derive(Debug)]
struct Charge {
    /// Unix seconds. Only an object created by then can be the one that was charged.
    stamp: i64,
    amount: Quantity,
    expires: Instant,
}

#[derive(Debug)]
struct Credit {
    created: i64,
    amount: Quantity,
    token: SyncToken,
}

/// Whether something has happened that explains a `used` above what we expect.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Lowering {
    Barred,
    Allowed,
    /// Allowed until the write that is on its way has gone through.
    Sent,
}

#[derive(Debug)]
pub(crate) struct PendingCharges {
    strict: bool,
    lifetime: Duration,
    /// Oldest first.
    charges: VecDeque<Charge>,
    credits: VecDeque<Credit>,
    lowering: Lowering,
    /// We have missed writes to the quota, so any part of `used` may be a charge.
    history_lost: bool,
}

impl PendingCharges {
    pub(crate) fn open(&Settings { strict, charge_lifetime, .. }: &Settings) -> Self {
        Self {
            strict,
            lifetime: charge_lifetime.0,
            charges: VecDeque::new(),
            credits: VecDeque::new(),
            // The stock controller also trusts its first count.
            lowering: if strict { Lowering::Barred } else { Lowering::Allowed },
            history_lost: true,
        }
    }

    /// Admission raised `used` at `stamp`.
    pub(crate) fn charge(&mut self, mut amount: Quantity, stamp: i64, now: Instant) {
        let credits = self.credits.iter_mut().filter(|it| it.created <= stamp);
        cancel(&mut amount, credits.map(|credit| &mut credit.amount));
        self.credits.retain(|credit| credit.amount.is_positive());
        self.hold(amount, stamp, now);
    }

    /// Our count rose, by a new object if `created` is given and else by one that grew.
    pub(crate) fn rise(&mut self, mut amount: Quantity, created: Option<i64>, token: SyncToken) {
        // Taking simply the oldest would hand a leak on to each new create, and it would never heal.
        let charges = self.charges.iter_mut();
        match created {
            Some(created) => {
                let possible = charges.filter(|charge| charge.stamp >= created);
                cancel(&mut amount, possible.map(|charge| &mut charge.amount));
            }
            None => cancel(&mut amount, charges.rev().map(|charge| &mut charge.amount)),
        }
        self.charges.retain(|charge| charge.amount.is_positive());
        self.credit(amount, created.unwrap_or(i64::MIN), token);
    }

    /// Our count fell. Like the stock controller, the default mode then trusts the count alone.
    pub(crate) fn fall(&mut self) {
        self.lowering = Lowering::Allowed;
        if !self.strict {
            self.charges.clear();
        }
    }

    /// Someone other than admission changed `used`.
    pub(crate) fn edited(&mut self) {
        self.lowering = Lowering::Allowed;
    }

    pub(crate) fn lose_history(&mut self) {
        self.history_lost = true;
    }

    /// The last target is being written.
    pub(crate) fn sending(&mut self) {
        if self.lowering == Lowering::Allowed {
            self.lowering = Lowering::Sent;
        }
    }

    /// Our write went through, so nothing else was written before it.
    pub(crate) fn written(&mut self, token: SyncToken) {
        self.confirm(token);
        if self.lowering == Lowering::Sent {
            self.lowering = Lowering::Barred;
        }
    }

    /// Every write to the quota from before `token` has been seen, so no charge is coming for
    /// the objects counted by then.
    pub(crate) fn confirm(&mut self, token: SyncToken) {
        self.credits.retain(|credit| credit.token > token);
    }

    /// What `used` should be. It is below `recorded` only when something explains the fall.
    pub(crate) fn target(
        &mut self,
        counted: Quantity,
        recorded: Quantity,
        now: Now,
        token: SyncToken,
    ) -> Quantity {
        if std::mem::take(&mut self.history_lost) {
            if self.strict {
                self.lowering = Lowering::Barred;
            }
            self.credits.clear();
            self.credit(counted + self.total() - recorded, i64::MIN, token);
        }
        let excess = recorded - counted - self.total();
        if self.lowering == Lowering::Barred {
            self.hold(excess, now.unix_seconds, now.instant);
        }
        // A credit can hide a fall until its charge arrives.
        let credited: Quantity = self.credits.iter().map(|credit| credit.amount).sum();
        if !(excess + credited).is_positive() {
            self.lowering = Lowering::Barred;
        }
        counted + self.total()
    }

    pub(crate) fn total(&self) -> Quantity {
        self.charges.iter().map(|charge| charge.amount).sum()
    }

    pub(crate) fn has_credits(&self) -> bool {
        !self.credits.is_empty()
    }

    pub(crate) fn next_expiry(&self) -> Option<Instant> {
        self.charges.iter().map(|charge| charge.expires).min()
    }

    /// Drops the charges that had expired when a consistent list `began`.
    ///
    /// `unseen(stamp)` is what that list holds, our watch has not shown, and a charge of that
    /// stamp could be for. So much is kept: a bare timer would free it while a watch is stalled.
    pub(crate) fn expire(&mut self, began: Instant, unseen: impl FnOnce(i64) -> Quantity) {
        let expired = self.charges.iter().filter(|it| it.expires <= began);
        let Some(stamp) = expired.map(|charge| charge.stamp).max() else {
            return;
        };
        let mut unseen = unseen(stamp);
        for charge in self.charges.iter_mut().rev().filter(|it| it.expires <= began) {
            let kept = charge.amount.min(unseen);
            if kept < charge.amount {
                self.lowering = Lowering::Allowed;
            }
            unseen -= kept;
            charge.amount = kept;
        }
        self.charges.retain(|charge| charge.amount.is_positive());
    }

    fn hold(&mut self, amount: Quantity, stamp: i64, now: Instant) {
        if !amount.is_positive() {
            return;
        }
        let expires = now + self.lifetime;
        let at = self.charges.partition_point(|charge| charge.stamp < stamp);
        match self.charges.get_mut(at) {
            Some(same) if same.stamp == stamp => {
                (same.amount, same.expires) = (same.amount + amount, expires)
            }
            _ => self.charges.insert(at, Charge { stamp, amount, expires }),
        }
    }

    fn credit(&mut self, amount: Quantity, created: i64, token: SyncToken) {
        match self.credits.back_mut() {
            _ if !amount.is_positive() => {}
            Some(last) if (last.created, last.token) == (created, token) => last.amount += amount,
            _ => self.credits.push_back(Credit { created, amount, token }),
        }
    }
}

/// Takes as much of `amount` as it can from each of `others` in turn.
fn cancel<'a>(amount: &mut Quantity, others: impl Iterator<Item = &'a mut Quantity>) {
    for other in others {
        if amount.is_zero() {
            break;
        }
        let common = (*amount).min(*other);
        *amount -= common;
        *other -= common;
    }
}
