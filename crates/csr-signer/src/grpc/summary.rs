//! Totals for each signer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use purser_proto::certs::v1::{self as proto, Outcome, RequestState};

use super::time;
use crate::ledger::OTHER_SIGNERS;
use crate::signers::{Profile, Signing};
use crate::world::World;

const STATES: [RequestState; 5] = [
    RequestState::Pending,
    RequestState::Approved,
    RequestState::Issued,
    RequestState::Denied,
    RequestState::Failed,
];
const OUTCOMES: [Outcome; 6] = [
    Outcome::Approved,
    Outcome::Issued,
    Outcome::Failed,
    Outcome::Refused,
    Outcome::Stalled,
    Outcome::Deleted,
];

#[derive(Default)]
struct Tally {
    states: BTreeMap<RequestState, u64>,
    oldest_open: Option<Timestamp>,
}

pub(super) fn signers(world: &World) -> Vec<proto::SignerSummary> {
    let table = world.signers();
    world.requests.read(|all| {
        let mut tallies = BTreeMap::<&str, Tally>::new();
        for (_, csr) in all.range(..) {
            let tally = tallies.entry(table.label(&csr.signer_name)).or_default();
            *tally.states.entry(csr.state).or_default() += 1;
            let created = csr.history.created.filter(|_| csr.open.is_some());
            tally.oldest_open = tally.oldest_open.into_iter().chain(created).min();
        }
        let names = table.profiles.keys().map(String::as_str).chain([OTHER_SIGNERS]);
        let summary = |name| {
            signer(world, name, table.profiles.get(name), tallies.remove(name).unwrap_or_default())
        };
        names.map(summary).collect()
    })
}

fn signer(
    world: &World,
    name: &str,
    profile: Option<&Profile>,
    tally: Tally,
) -> proto::SignerSummary {
    let count = |state| tally.states.get(&state).copied().unwrap_or_default();
    let total = |outcome| world.totals.get(name, outcome);
    proto::SignerSummary {
        signer_name: name.to_owned(),
        signs: profile.is_some_and(|profile| profile.signing != Signing::Off),
        approves: profile.is_some_and(|profile| world.approves(profile)),
        ready: profile.is_some_and(Profile::is_ready),
        problem: profile.and_then(Profile::problem).unwrap_or_default().to_owned(),
        ca_expire_time: profile.and_then(|profile| profile.ca_not_after).map(time),
        requests: STATES
            .map(|state| proto::StateCount { state: state.into(), count: count(state) })
            .into(),
        oldest_pending_time: tally.oldest_open.map(time),
        outcomes: OUTCOMES
            .map(|kind| proto::OutcomeCount { outcome: kind.into(), count: total(kind) })
            .into(),
    }
}
