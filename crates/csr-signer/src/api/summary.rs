//! Totals for each signer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use purser_certs_core::rotation::{Phase, Source};
use purser_certs_core::{SignerConfig, Signing};
use purser_proto::certs::v1::{self as proto, Outcome, RequestState};

use super::time;
use crate::context::Context;
use crate::signers::{OTHER_SIGNERS, ServedSigner, SignerRegistry};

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
    let names = registry.configs.keys().map(String::as_str).chain([OTHER_SIGNERS]);
    let mut all = BTreeMap::from_iter(names.clone().map(|name| (name, RequestCounts::default())));
    let mut count = |signer_name: &str, state, open_since: Option<Timestamp>| {
        if let Some(counts) = all.get_mut(registry.label(signer_name)) {
            *counts.states.entry(state).or_default() += 1;
            counts.oldest_open = counts.oldest_open.into_iter().chain(open_since).min();
        }
    };
    context.requests.read(|csrs| {
        for csr in csrs.values() {
            count(&csr.signer_name, csr.state, csr.history.created.filter(|_| csr.open.is_some()));
        }
    });
    context.pod_requests(|requests| {
        for it in requests.values() {
            count(&it.signer_name, it.state, it.created.filter(|_| it.is_pending()));
        }
    });
    names.map(|it| signer(context, &registry, it, all.remove(it).unwrap_or_default())).collect()
}

fn rotation(served: &ServedSigner) -> Option<proto::Rotation> {
    let stored = served.stored.as_ref()?;
    let phase = match stored.phase() {
        Phase::Steady => proto::RotationPhase::Steady,
        Phase::Publishing => proto::RotationPhase::Publishing,
        Phase::Retiring => proto::RotationPhase::Retiring,
    };
    Some(proto::Rotation {
        phase: phase.into(),
        managed: matches!(served.goal.source, Source::Managed { .. }),
        published: served.published.is_ok(),
        next_step_time: stored.next_step(&served.goal).map(time),
    })
}

fn warnings(served: &ServedSigner) -> impl Iterator<Item = String> {
    let pods = served.pods.as_ref().and_then(|(_, watched)| watched.as_ref().err());
    let trust = served.published.as_ref().err();
    (pods.map(|it| format!("pods are not served: {}", it.message)).into_iter())
        .chain(trust.map(|it| format!("its CAs are not published: {}", it.message)))
}

fn signer(
    context: &Context,
    registry: &SignerRegistry,
    name: &str,
    counts: RequestCounts,
) -> proto::SignerSummary {
    let (config, served) = (registry.configs.get(name), registry.served.get(name));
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
        rotation: served.and_then(rotation),
        warnings: served.into_iter().flat_map(warnings).collect(),
        oldest_pending_time: counts.oldest_open.map(time),
        outcomes: OUTCOMES
            .map(|kind| proto::OutcomeCount { outcome: kind.into(), count: total(kind) })
            .into(),
    }
}
