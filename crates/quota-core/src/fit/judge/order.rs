//! The way there: whether everything gets its quota in whichever order the controllers act.

use std::collections::BTreeMap;

use super::{Account, Draw};
use crate::Quantity;
use crate::fit::Fit;
use crate::fit::demand::Way;

/// Each round ends a chain of rollouts that wait for each other. Longer chains count as stalled.
const MAX_ROUNDS: usize = 32;

/// `accounts` are those whose limits hold once everything runs.
pub(super) fn check(accounts: &[Account<'_>], fit: &mut Fit) {
    accounts.iter().for_each(|it| check_direct_requests(it, fit));
    let stalled = stalled(accounts);
    // The others only wait for the quota that these would free.
    let is_cause = |draw: &Draw<'_>| draw.levels.need > Some(draw.levels.end);
    let has_cause = stalled.iter().any(|it| is_cause(it.1));
    for (account, draw, lack) in stalled.iter().filter(|it| is_cause(it.1) || !has_cause) {
        refuse_rollout(account, draw, *lack, fit);
    }
    if stalled.is_empty() {
        accounts.iter().for_each(|it| note_surges(it, fit));
    }
}

/// A client's request is made once, before any controller has freed quota, and after some have taken it.
fn check_direct_requests(Account { limit, used, draws }: &Account<'_>, fit: &mut Fit) {
    let mut level = *used;
    for Draw { demand, levels, .. } in draws {
        let position = if matches!(demand.way, Way::Beforehand) { 0 } else { demand.position };
        let hard = limit.hard_at(position);
        let lack = match (&demand.way, levels.need) {
            (Way::Direct, _) => {
                level += levels.end - levels.now;
                levels.need.map(|_| level - hard)
            }
            (Way::Beforehand, need) => need.map(|need| *used - levels.now + need - hard),
            _ => {
                level += levels.peak - levels.now;
                None
            }
        };
        if let Some(lack) = lack.filter(|it| it.is_positive()).map(|it| it.spelt_like(limit.hard)) {
            let (source, name, title) = (&demand.source, &limit.name, limit.title());
            let event = if hard < limit.hard {
                "the limit is raised"
            } else {
                "the other objects have freed their quota"
            };
            let message = format!(
                "{source} is created before {event}, and then lacks {lack} of {name} in {title}"
            );
            fit.refuse(
                &title,
                message,
                format!("apply it after the others, or raise {name} by {lack}"),
            );
        }
    }
}

/// The demands that may never finish, each with a limit and what it lacks of that. A demand finishes if
/// it has room even while each unfinished one holds the most that it can.
fn stalled<'a>(accounts: &'a [Account<'a>]) -> Vec<(&'a Account<'a>, &'a Draw<'a>, Quantity)> {
    let held = |it: &Account<'_>| {
        it.used + it.draws.iter().map(|it| it.levels.stalled - it.levels.now).sum()
    };
    let mut levels = Vec::from_iter(accounts.iter().map(held));
    let mut unfinished = BTreeMap::<usize, Vec<(usize, &Draw<'_>)>>::new();
    for (number, account) in accounts.iter().enumerate() {
        let of_controllers = account
            .draws
            .iter()
            .filter(|it| !matches!(it.demand.way, Way::Direct | Way::Beforehand));
        of_controllers
            .for_each(|draw| unfinished.entry(draw.index).or_default().push((number, draw)));
    }
    let lack = |levels: &[Quantity], (number, draw): (usize, &Draw<'_>)| {
        let hard = accounts[number].limit.hard;
        Some((levels[number] - draw.levels.stalled + draw.levels.need? - hard).spelt_like(hard))
            .filter(|it| it.is_positive())
    };
    for _ in 0..MAX_ROUNDS {
        unfinished.retain(|_, draws| {
            let is_stalled = draws.iter().any(|it| lack(&levels, *it).is_some());
            for (number, draw) in draws.iter().filter(|_| !is_stalled) {
                levels[*number] += draw.levels.end - draw.levels.stalled;
            }
            is_stalled
        });
    }
    let draws = unfinished.into_values().flatten();
    draws
        .filter_map(|(number, draw)| {
            Some((&accounts[number], draw, lack(&levels, (number, draw))?))
        })
        .collect()
}

fn refuse_rollout(account: &Account<'_>, draw: &Draw<'_>, lack: Quantity, fit: &mut Fit) {
    let (source, name, title) = (&draw.demand.source, &account.limit.name, account.limit.title());
    if let Some(why) = &draw.demand.unread {
        return fit.doubt(source, format!("a rollout would lack {lack} of {name} in {title}, and whether it starts one is not known: {why}"));
    }
    let others_move =
        account.draws.iter().any(|it| it.index != draw.index && it.levels.stalled != it.levels.now);
    let outcome = if others_move { "can stall beside the other changes" } else { "stalls" };
    let (why, otherwise) = match draw.demand.way {
        Way::Rolling { max_unavailable: 0, .. } => (
            "no old pod may go before a new one runs",
            ", or let maxUnavailable be at least one pod",
        ),
        Way::Rolling { .. } => {
            ("too few old pods may go before a new one runs", ", or raise maxUnavailable")
        }
        Way::BlueGreen => ("all old pods stay until all new ones run", ""),
        Way::InOrder(_) => (
            "it adds pods before it replaces any, and replaces them from the last",
            ", or scale up afterwards",
        ),
        _ => ("it waits for quota that the others hold", ""),
    };
    let message = format!(
        "the rollout of {source} {outcome}: {why}, and it then lacks {lack} of {name} in {title}"
    );
    fit.refuse(
        &title,
        message,
        format!("free {lack} of {name} or raise the limit by that{otherwise}"),
    );
}

fn note_surges(Account { limit, used, draws }: &Account<'_>, fit: &mut Fit) {
    let highest = *used + draws.iter().map(|it| it.levels.peak - it.levels.now).sum();
    let surges = |it: &&Draw<'_>| {
        matches!(it.demand.way, Way::Rolling { .. })
            && it.levels.need.is_some()
            && it.levels.peak > it.levels.end.max(it.levels.now)
    };
    for Draw { demand, .. } in draws.iter().filter(surges).filter(|_| highest > limit.hard) {
        let (source, title) = (&demand.source, limit.title());
        fit.notes.push(format!(
            "the rollout of {source} can finish, but slowly: {title} has no room for its full surge"
        ));
    }
}
