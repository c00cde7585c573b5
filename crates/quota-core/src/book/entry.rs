//! One quota, and how events change what we know about it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::drift::Difference;
use super::plan::{Timers, WATCH_PATIENCE};
use crate::account::Account;
use crate::inventory::Inventory;
use crate::ledger::{Change, Ledger};
use crate::object::Footprint;
use crate::quota::Status;
use crate::{Fault, Kind, Measure, Now, Object, Quantity, Quota, Settings, Ticket};

/// One tracked name of a quota.
#[derive(Debug)]
pub(crate) struct Line {
    pub(crate) measure: Measure,
    /// Open from the first count until we stop writing.
    pub(super) account: Option<Account>,
    pub(super) difference: Option<Difference>,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) quota: Quota,
    pub(crate) lines: BTreeMap<String, Line>,
    pub(super) listed: bool,
    /// Given to credits until the next read or write takes it.
    pub(super) ticket: Ticket,
    /// The status that we last tried to write over this version.
    pub(super) sent: Option<(Status, Ticket)>,
    /// A version that a live read returned and the watch has yet to reach.
    pub(super) awaited: Option<(String, Ticket)>,
    pub(super) timers: Timers,
    /// The stalls already reported.
    pub(super) stalls: BTreeMap<Kind, Fault>,
}

impl Entry {
    pub(super) fn new(quota: Quota, inventory: &mut Inventory) -> Self {
        Self {
            lines: lines(&quota, inventory),
            quota,
            listed: true,
            ticket: Ticket::default(),
            sent: None,
            awaited: None,
            timers: Timers::default(),
            stalls: BTreeMap::new(),
        }
    }

    pub(super) fn close(self, inventory: &mut Inventory) {
        self.lines.values().for_each(|line| inventory.release(&line.measure));
    }

    pub(super) fn close_accounts(&mut self) {
        self.lines.values_mut().for_each(|line| line.account = None);
        self.stalls.clear();
    }

    pub(super) fn names(&self, kind: &Kind) -> bool {
        self.lines.values().any(|line| line.measure.kind() == kind)
    }

    /// Moves to the very next version, so each change in `used` has one writer.
    pub(super) fn advance(
        &mut self,
        next: Quota,
        settings: &Settings,
        inventory: &mut Inventory,
        now: Now,
    ) {
        let charges = next.charges_since(&self.quota, &settings.admission_managers);
        // Without managedFields our own raise has no writer either, and must not feed on itself.
        let admitted = charges.values().any(|(_, stamp)| stamp.is_some());
        let ours = self.sent.take().filter(|(sent, _)| !admitted && *sent == next.status);
        for (name, line) in &mut self.lines {
            let Some(account) = &mut line.account else { continue };
            if let Some((_, ticket)) = &ours {
                account.written(*ticket);
            } else if let Some((amount, stamp)) = charges.get(name) {
                account.charge(*amount, stamp.unwrap_or(now.unix_seconds), now.instant);
                self.timers.charged = Some(now.instant);
            } else if next.recorded(name) != self.quota.recorded(name) {
                account.edited();
            }
        }
        self.replace(next, inventory);
    }

    /// Moves to a version from a list, which may be many writes ahead.
    pub(super) fn skip_to(&mut self, next: Quota, inventory: &mut Inventory) {
        if next.version != self.quota.version {
            self.accounts().for_each(Account::lose_history);
            self.awaited = None;
            self.replace(next, inventory);
        }
    }

    fn replace(&mut self, next: Quota, inventory: &mut Inventory) {
        let rescoped = next.scopes != self.quota.scopes;
        if rescoped || !next.hard.keys().eq(self.quota.hard.keys()) {
            // The new lines come first, so that a kind which both name is never let go.
            for (name, old) in std::mem::replace(&mut self.lines, lines(&next, inventory)) {
                inventory.release(&old.measure);
                if let Some(line) = self.lines.get_mut(&name) {
                    (line.account, line.difference) = (old.account, old.difference);
                }
            }
        }
        if rescoped {
            self.accounts().for_each(Account::fall);
        }
        self.quota = next;
        self.sent = None;
        self.timers.superseded = None;
        if let Some((version, ticket)) = self.awaited.take() {
            self.read_back(ticket, &version);
        }
    }

    /// Takes note of a change in an object, and says whether it matters to this quota.
    pub(super) fn count(&mut self, kind: &Kind, change: &Change) -> bool {
        let mut matters = false;
        for line in self.lines.values_mut().filter(|it| it.measure.kind() == kind) {
            let amount = |footprint: &Option<Arc<Footprint>>| {
                footprint.as_ref().map_or(Quantity::ZERO, |it| line.measure.amount(it))
            };
            let rise = amount(&change.after) - amount(&change.before);
            matters |= !rise.is_zero();
            match &mut line.account {
                Some(account) if rise.is_positive() => {
                    account.rise(rise, change.created, self.ticket)
                }
                Some(account) if !rise.is_zero() => account.fall(),
                _ => {}
            }
        }
        matters
    }

    pub(super) fn superseded(&mut self, version: &str, now: Now) -> Option<Duration> {
        self.timers.superseded = Some(now.instant).filter(|_| self.quota.version == version);
        self.timers.superseded.map(|_| WATCH_PATIENCE)
    }

    pub(super) fn read_back(&mut self, ticket: Ticket, version: &str) {
        if has_reached(&self.quota.version, version) {
            self.accounts().for_each(|account| account.confirm(ticket));
        } else {
            // Keep the earliest target, or a watch that always lags would never reach one.
            self.awaited.get_or_insert_with(|| (version.to_owned(), ticket));
        }
    }

    pub(super) fn expire(
        &mut self,
        kind: &Kind,
        began: Instant,
        listed: &[Object],
        ledger: &Ledger,
    ) {
        for line in self.lines.values_mut().filter(|it| it.measure.kind() == kind) {
            let Line { measure, account: Some(account), .. } = line else {
                continue;
            };
            let unseen = |object: &Object, stamp| match ledger.charged_for(object) {
                Some(known) => measure.amount(&object.footprint) - measure.amount(known),
                None if object.created <= stamp => measure.amount(&object.footprint),
                None => Quantity::ZERO,
            };
            account.expire(began, |stamp| {
                listed.iter().map(|it| unseen(it, stamp).max(Quantity::ZERO)).sum()
            });
        }
    }

    pub(super) fn accounts(&mut self) -> impl Iterator<Item = &mut Account> {
        self.lines.values_mut().filter_map(|line| line.account.as_mut())
    }
}

fn lines(quota: &Quota, inventory: &mut Inventory) -> BTreeMap<String, Line> {
    let line = |name: &String| {
        let measure = Measure::of(name, &quota.scopes)?;
        inventory.retain(&measure);
        Some((name.clone(), Line { measure, account: None, difference: None }))
    };
    quota.hard.keys().filter_map(line).collect()
}

/// Versions of one object are increasing integers; where they are not, only equality tells.
fn has_reached(version: &str, target: &str) -> bool {
    match (version.parse::<u128>(), target.parse::<u128>()) {
        (Ok(version), Ok(target)) => version >= target,
        _ => version == target,
    }
}
