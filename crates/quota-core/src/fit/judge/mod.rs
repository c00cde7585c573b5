//! Holds the demands to the limits: once everything runs, and on the way there.

mod draws;
mod levels;
mod order;
mod queues;

use std::collections::{BTreeMap, HashMap};

use self::draws::{Draw, Uncertain};
use super::demand::{Demand, Way};
use super::limits::{Bound, Limit};
use super::{Fit, FitLine, Snapshot};
use crate::Quantity;
use crate::cluster_quota::Enforcement;

/// One limit, with what draws on it.
struct Account<'a> {
    limit: &'a Limit,
    used: Quantity,
    /// In the order of the manifest.
    draws: Vec<Draw<'a>>,
}

/// With `may_wait`, a pod that would only wait in a queue is worth a note. Without, it is over the limit.
pub(super) fn judge(
    limits: &[Limit],
    demands: &[Demand<'_>],
    snapshot: &Snapshot,
    may_wait: bool,
    fit: &mut Fit,
) {
    let mut by_namespace = HashMap::<_, Vec<_>>::new();
    demands
        .iter()
        .enumerate()
        .for_each(|it| by_namespace.entry(&*it.1.namespace).or_default().push(it));
    let within = |limit: &Limit| {
        Vec::from_iter(limit.namespaces().filter_map(|it| by_namespace.get(it)).flatten().copied())
    };
    let judge = |limits: &[&Limit], fit: &mut Fit| {
        let (amounts, hours): (Vec<&Limit>, Vec<_>) =
            limits.iter().partition(|it| it.bound == Bound::Amount);
        hours.iter().for_each(|limit| queues::judge_hours(limit, &within(limit), fit));
        let accounts =
            amounts.iter().filter_map(|limit| Account::open(limit, &within(limit), snapshot, fit));
        settle(accounts.collect(), fit);
    };
    let only_delays = |it: &Limit| {
        may_wait && it.enforcement == Enforcement::Queue && queues::only_delays(it, &within(it))
    };
    let (refusing, others): (Vec<_>, Vec<_>) =
        limits.iter().partition(|it| it.enforcement.refuses() && !only_delays(it));
    judge(&refusing, fit);
    for limits in others.chunk_by(|one, other| one.quota == other.quota) {
        let (mut found, queues) = (Fit::default(), limits[0].enforcement == Enforcement::Queue);
        judge(limits, &mut found);
        let (over, within): (Vec<_>, Vec<_>) =
            found.lines.into_iter().partition(|it| it.excess.is_positive());
        if queues {
            fit.lines.extend(within);
            fit.doubts.extend(found.doubts);
        }
        let over = over.iter().map(|it| format!("{} would be over by {}", it.resource, it.excess));
        let remarks = over.chain(found.refusals.into_iter().map(|it| it.message));
        let effect = if queues { "will have pods wait" } else { "only warns" };
        fit.notes.extend(remarks.map(|it| format!("{} {effect}: {it}", limits[0].title())));
    }
}

fn settle(mut accounts: Vec<Account<'_>>, fit: &mut Fit) {
    add_old_pods(&mut accounts);
    for account in &accounts {
        let line = account.line();
        match account.unread().filter(|_| line.excess.is_positive()) {
            Some((source, why)) => {
                let (name, title) = (&account.limit.name, account.limit.title());
                fit.doubt(
                    source,
                    format!(
                        "{name} of {title} suffices only if it replaces objects that exist: {why}"
                    ),
                );
            }
            None => fit.lines.push(line),
        }
    }
    note_autoscalers(&accounts, fit);
    accounts.retain(|it| it.line().excess.is_zero());
    order::check(&accounts, fit);
}

impl<'a> Account<'a> {
    /// `None` if nothing draws on the limit, or its usage is not known.
    fn open(
        limit: &'a Limit,
        demands: &[(usize, &'a Demand<'a>)],
        snapshot: &Snapshot,
        fit: &mut Fit,
    ) -> Option<Self> {
        let (name, title, measure) = (&limit.name, limit.title(), &limit.measure);
        for (_, demand) in demands
            .iter()
            .filter(|(_, it)| it.unit.omits(measure) && !it.unit.lacks_class_for(measure))
        {
            let message = format!(
                "{} must specify {name} for every container, as {title} limits it",
                demand.source
            );
            fit.refuse(
                &title,
                message,
                format!(
                    "set {} in every container, or add a LimitRange with a default",
                    measure.key()
                ),
            );
        }
        let draws = Vec::from_iter(
            demands.iter().filter_map(|(index, it)| Draw::of(*index, it, limit, snapshot)),
        );
        let uncertain: Vec<Uncertain<'_>> =
            demands.iter().flat_map(|(_, it)| it.uncertain(measure)).collect();
        if draws.is_empty() && uncertain.is_empty() {
            return None;
        }
        let used = limit.doubt.clone().map_or_else(|| limit.used(snapshot), Err);
        let may_create = !uncertain.is_empty() || draws.iter().any(|it| it.levels.need.is_some());
        let used = used.map_err(|why| may_create.then(|| fit.doubt("", why))).ok()?;
        let account = Self { limit, used, draws };
        let highest = used + account.draws.iter().map(|it| it.levels.peak - it.levels.now).sum();
        let bounded = highest + uncertain.iter().filter_map(|it| it.at_most).sum();
        for it in uncertain.iter().filter(|it| it.at_most.is_none() || bounded > limit.hard) {
            fit.doubt(it.source, it.reason);
        }
        Some(account).filter(|it| !it.draws.is_empty())
    }

    fn requested(&self) -> Quantity {
        self.draws.iter().map(|it| it.levels.end - it.levels.now).sum()
    }

    /// What is left once everything runs.
    fn remaining(&self) -> Quantity {
        self.limit.hard - self.used - self.requested()
    }

    fn line(&self) -> FitLine {
        let Limit { quota, name, hard, .. } = self.limit;
        let creates = self.draws.iter().any(|it| it.levels.need.is_some());
        let excess = if creates {
            (Quantity::ZERO - self.remaining()).max(Quantity::ZERO)
        } else {
            Quantity::ZERO
        };
        let (hard, used, requested) = (*hard, self.used, self.requested());
        FitLine {
            quota: quota.clone(),
            resource: name.clone(),
            hard,
            used,
            requested,
            excess: excess.spelt_like(hard),
        }
    }

    /// A demand that is charged in full though its objects may exist, if the limit holds without all such.
    fn unread(&self) -> Option<(&'a str, &'a str)> {
        let unread = || {
            self.draws
                .iter()
                .filter(|it| it.demand.unread.is_some() && it.levels.end > it.levels.now)
        };
        let charged_again: Quantity = unread().map(|it| it.levels.end - it.levels.now).sum();
        let by_themselves: Quantity = self.draws.iter().map(|it| it.levels.end).sum();
        let others_create =
            self.draws.iter().any(|it| it.demand.unread.is_none() && it.levels.need.is_some());
        let is_sure = by_themselves > self.limit.hard
            || others_create && self.remaining() + charged_again < Quantity::ZERO;
        let demand = unread().next().filter(|_| !is_sure)?.demand;
        Some((&demand.source, demand.unread.as_deref()?))
    }
}

/// How many more objects of a size fit. It is negative if some must go.
fn fitting(room: Quantity, each: Quantity) -> Option<i128> {
    room.milli().checked_div_euclid(each.milli())
}

/// An old ReplicaSet that lacks pods creates as many as fit, and they are then in the new pods' way.
fn add_old_pods(accounts: &mut [Account<'_>]) {
    let mut counts = HashMap::<usize, i128>::new();
    for account in &*accounts {
        let freed = account
            .draws
            .iter()
            .map(|it| (it.levels.now - it.levels.end).max(it.amounts.terminating));
        let freed: Quantity = freed.sum();
        for draw in &account.draws {
            let Way::Rolling { max_unavailable, old_unit: Some(_), .. } = &draw.demand.way else {
                continue;
            };
            let Demand { count, current, old, .. } = draw.demand;
            let lacking = count
                .saturating_sub(*max_unavailable)
                .saturating_sub((current.len() + old.len()) as u64);
            let own =
                (draw.levels.now - draw.levels.end - draw.amounts.terminating).max(Quantity::ZERO);
            let room =
                fitting(account.limit.hard - account.used + freed - own, draw.amounts.more_old.1);
            let count = counts.entry(draw.index).or_insert(lacking.into());
            *count = room.unwrap_or(*count).clamp(0, *count);
        }
    }
    for draw in accounts.iter_mut().flat_map(|it| &mut it.draws) {
        if let Some(count) = counts.get(&draw.index).filter(|it| **it > 0) {
            draw.amounts.more_old.0 = u64::try_from(*count).unwrap_or(u64::MAX);
            draw.levels = draw.amounts.clone().levels(&draw.demand.way);
        }
    }
}

fn note_autoscalers(accounts: &[Account<'_>], fit: &mut Fit) {
    let mut tightest = BTreeMap::new();
    for account in accounts {
        let remaining = account.remaining();
        for draw in account.draws.iter().filter(|it| it.demand.autoscaler.is_some()) {
            let Some(more) = fitting(remaining, draw.amounts.new) else { continue };
            let found =
                (more.saturating_add(draw.demand.count.into()).max(0), account.limit, draw.demand);
            let least = tightest.entry(draw.index).or_insert(found);
            *least = if found.0 < least.0 { found } else { *least };
        }
    }
    for (room, limit, Demand { source, autoscaler, .. }) in tightest.into_values() {
        let Some((autoscaler, max)) = autoscaler else { continue };
        fit.notes.push(if room >= i128::from(*max) {
            format!("{source} has room for all {max} replicas that {autoscaler} may ask for")
        } else {
            format!("{source} has room for {room} of the {max} replicas that {autoscaler} may ask for, under {} of {}", limit.name, limit.title())
        });
    }
}
