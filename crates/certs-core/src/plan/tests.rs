use std::sync::Arc;

use purser_kubernetes_core::{WatchCause, WatchError};

use super::*;
use crate::Problem;
use crate::custom::{Policy, Spec};
use crate::serving::tests::{Cluster, policy};
use crate::testing::{self, at, request_pem, strings};

const NODE: &str = "system:node:a";

/// The step, and the rule that failed first, for a request from the node `a` in a given state.
fn outcome(
    signer: Option<&SignerConfig>,
    names: &[&str],
    state: &str,
    approvers: &Approvers<'_>,
) -> String {
    let rules = signer.map(|it| &it.rules);
    let is_custom = matches!(rules, Some(Rules::Custom(_)));
    let pem = if is_custom {
        request_pem("", &[], names)
    } else {
        request_pem(NODE, &["system:nodes"], names)
    };
    let purpose = if names.is_empty() { "client auth" } else { "server auth" };
    let spec = RequestSpec {
        pem: if state.ends_with("garbled") { b"" } else { pem.as_bytes() },
        signer_name: "any",
        usages: &strings(&["digital signature", purpose]),
        lifetime: None,
        requester: Requester { username: NODE, groups: &strings(&["system:nodes"]) },
        is_approved: state.starts_with("approved"),
    };
    let mut plan = Plan::new(spec, signer, approvers);
    plan.verify();
    let step = format!("{:?}", plan.step);
    let rule = plan.checks.first_failure().map_or("-", |check| check.rule);
    format!("{} {rule}", step.split('(').next().unwrap())
}

fn with_ca(rules: Rules, year: i16) -> SignerConfig {
    let ca = Ca(testing::Ca::root("ca").authority().into());
    SignerConfig::with_ca(rules, ca, Duration::from_hours(1), at(year))
}

#[test]
fn each_state_of_a_request_and_its_signer_has_its_step() {
    let client = || Rules::Builtin(BuiltinSigner::KubeletClient);
    let custom = |approved: &str| {
        let (usages, dns_names) =
            (&strings(&["digital signature", "server auth"]), &strings(&["ok"]));
        let spec =
            Spec { usages, dns_names, approved_users: &strings(&[approved]), ..Spec::default() };
        Rules::Custom(Arc::new(Policy::new(&spec).unwrap()))
    };
    let (ready, expired) = (with_ca(client(), 2030), with_ca(client(), 5000));
    let [off, starting] =
        [Signing::Off, Signing::Starting].map(|it| SignerConfig::without_ca(client(), it));
    let [naming, other] = [NODE, "other"].map(|user| with_ca(custom(user), 2030));
    let broken =
        Signing::Stalled(Problem { reason: "CannotWatch", message: String::new(), remedy: "" });
    let stale =
        SignerConfig { has_stale_rules: true, ..SignerConfig::without_ca(custom(NODE), broken) };
    let approvers = Approvers { node_clients: true, ..Approvers::default() };
    let cases: [(_, &[&str], _, _); _] = [
        (&ready, &[], "pending", "Authorize -"),
        (&ready, &["a"], "pending", "Refuse dns-names"),
        (&ready, &[], "approved", "Sign -"),
        (&ready, &["a"], "approved", "Fail dns-names"),
        (&ready, &[], "approved, garbled", "Fail request"),
        (&expired, &[], "approved", "Stall ca"),
        (&expired, &["a"], "approved", "Fail dns-names"),
        (&off, &["a"], "approved", "Wait dns-names"),
        (&starting, &[], "approved", "Wait ca"),
        (&naming, &["ok"], "pending", "Approve -"),
        (&naming, &["bad"], "pending", "Refuse dns-names"),
        (&other, &["ok"], "pending", "Refuse approval"),
        (&other, &["ok"], "approved", "Sign -"),
        (&other, &["bad"], "approved", "Fail dns-names"),
        (&stale, &["bad"], "approved", "Stall ca"),
        (&stale, &["bad"], "pending", "Stall ca"),
    ];
    for (row, (signer, names, state, expected)) in cases.into_iter().enumerate() {
        assert_eq!(outcome(Some(signer), names, state, &approvers), expected, "row {row}");
    }
    assert_eq!(outcome(None, &[], "approved", &approvers), "Wait signer");
    assert_eq!(outcome(Some(&ready), &[], "pending", &Approvers::default()), "Wait approval");
}

#[test]
fn a_serving_request_is_judged_only_by_current_hosts() {
    let (signer, policy) =
        (with_ca(Rules::Builtin(BuiltinSigner::KubeletServing), 2030), policy(&[]));
    let stale =
        SyncState::Stale(WatchError { cause: WatchCause::Forbidden, message: String::new() });
    for (state, name, expected) in [
        (SyncState::Synced, "a", "Approve -"),
        (SyncState::Synced, "b", "Refuse node-dns-name"),
        (SyncState::Loading, "a", "Wait inventory"),
        (stale, "a", "Stall inventory"),
    ] {
        let approvers =
            Approvers { node_clients: false, kubelet_serving: Some((&policy, &Cluster, state)) };
        assert_eq!(outcome(Some(&signer), &[name], "pending", &approvers), expected);
    }
}
