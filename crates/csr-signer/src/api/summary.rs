//! Totals for each signer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use purser_certs_core::{SignerConfig, Signing};
use purser_proto::certs::v1::{self as proto, Outcome, RequestState};

use super::time;
use crate::context::Context;
use crate::signers::OTHER_SIGNERS;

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
struct RequestCounts {
    states: BTreeMap<RequestState, u64>,
    oldest_open: Option<Timestamp>,
}

pub(super) fn signers(context: &Context) -> Vec<proto::SignerSummary> {
    let registry = context.signers();
    context.requests.read(|all| {
        let mut all_counts = BTreeMap::<&str, RequestCounts>::new();
        for csr in all.values() {
            let counts = all_counts.entry(registry.label(&csr.signer_name)).or_default();
            *counts.states.entry(csr.state).or_default() += 1;
            let created = csr.history.created.filter(|_| csr.open.is_some());
            counts.oldest_open = counts.oldest_open.into_iter().chain(created).min();
        }
        let names = registry.configs.keys().map(String::as_str).chain([OTHER_SIGNERS]);
        let summary = |name| {
            signer(
                context,
                name,
                registry.configs.get(name),
                all_counts.remove(name).unwrap_or_default(),
            )
        };
        names.map(summary).collect()
    })
}

fn signer(
    context: &Context,
    name: &str,
    config: Option<&SignerConfig>,
    counts: RequestCounts,
) -> proto::SignerSummary {
    let count = |state| counts.states.get(&state).copied().unwrap_or_default();
    let total = |outcome| context.totals.get(name, outcome);
    proto::SignerSummary {
        signer_name: name.to_owned(),
        signs: config.is_some_and(|config| config.signing != Signing::Off),
        approves: config.is_some_and(|config| context.approvers().cover(config)),
        ready: config.is_some_and(SignerConfig::is_ready),
        problem: config.and_then(SignerConfig::problem).unwrap_or_default().to_owned(),
        ca_expire_time: config.and_then(|config| config.ca_not_after).map(time),
        requests: STATES
            .map(|state| proto::StateCount { state: state.into(), count: count(state) })
            .into(),
        oldest_pending_time: counts.oldest_open.map(time),
        outcomes: OUTCOMES
            .map(|kind| proto::OutcomeCount { outcome: kind.into(), count: total(kind) })
            .into(),
    }
}
