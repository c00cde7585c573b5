//! Made-up admission requests.

use std::time::Duration;

use purser_proto::stats::v1::{self, Cause, PolicyStat, ViolationDetails};

/// A namespace, a workload and its user.
const CALLERS: [[&str; 3]; 4] = [
    ["demo-shop", "Deployment/web", "demo-deployer"],
    ["demo-shop", "Deployment/cart", "demo-deployer"],
    ["demo-batch", "Job/train", "demo-pipeline"],
    ["demo-web", "Deployment/blog", "demo-author"],
];

enum Phase {
    Mutation,
    Validation,
    Generation,
}

struct Policy {
    name: &'static str,
    rules: &'static [&'static str],
    phase: Phase,
    typical_millis: f64,
    failure_rate: f64,
    /// Otherwise it only warns.
    denies: bool,
    message: &'static str,
}

const VALIDATING: Policy = Policy {
    name: "",
    rules: &[],
    phase: Phase::Validation,
    typical_millis: 0.8,
    failure_rate: 0.0,
    denies: true,
    message: "",
};

const POLICIES: [Policy; 6] = [
    Policy {
        name: "demo-require-labels",
        rules: &["team", "cost-centre"],
        failure_rate: 0.08,
        message: "Sample: the label team is required",
        ..VALIDATING
    },
    Policy {
        name: "demo-verify-images",
        rules: &["signature"],
        typical_millis: 120.0,
        failure_rate: 0.02,
        message: "Sample: the image has no valid signature",
        ..VALIDATING
    },
    Policy {
        name: "demo-no-privileged",
        rules: &["containers", "host-paths"],
        typical_millis: 2.5,
        failure_rate: 0.03,
        message: "Sample: privileged containers are not allowed",
        ..VALIDATING
    },
    Policy {
        name: "demo-no-latest",
        rules: &["tag"],
        failure_rate: 0.1,
        denies: false,
        message: "Sample: pin the image's tag",
        ..VALIDATING
    },
    Policy {
        name: "demo-add-sidecar",
        rules: &["inject"],
        phase: Phase::Mutation,
        typical_millis: 6.0,
        ..VALIDATING
    },
    Policy {
        name: "demo-default-network-policy",
        rules: &["deny-all"],
        phase: Phase::Generation,
        typical_millis: 25.0,
        ..VALIDATING
    },
];

/// What each policy makes of one request, or now and then of one background scan. `trouble`
/// multiplies the failures and the times.
pub fn one_request(trouble: f64) -> impl Iterator<Item = PolicyStat> {
    let ([namespace, workload, user], is_scan) = (pick(&CALLERS), rand::random_bool(0.1));
    POLICIES.iter().map(move |policy| {
        let fails = rand::random_bool((policy.failure_rate * trouble).min(1.0));
        let spread = trouble.sqrt() * 4f64.powf(rand::random::<f64>() - rand::random::<f64>());
        let result = match (fails, policy.denies) {
            (false, _) => v1::Result::Pass,
            (true, true) => v1::Result::Fail,
            (true, false) => v1::Result::Warn,
        };
        let details = ViolationDetails {
            workload: workload.into(),
            user: user.into(),
            message: policy.message.into(),
            ..Default::default()
        };
        let mut stat = PolicyStat {
            policy: policy.name.into(),
            engine: "demo".into(),
            namespace: namespace.into(),
            rule: pick(policy.rules).into(),
            rules_applied: policy.rules.len() as u32,
            result: result.into(),
            cause: if is_scan { Cause::BackgroundScan } else { Cause::Admission }.into(),
            blocked: fails && policy.denies && !is_scan,
            violation: fails.then_some(details.into()),
            ..Default::default()
        };
        *match policy.phase {
            Phase::Mutation => &mut stat.mutation_time,
            Phase::Validation => &mut stat.validation_time,
            Phase::Generation => &mut stat.generation_time,
        } = Duration::from_secs_f64(policy.typical_millis * spread / 1e3).try_into().ok();
        stat
    })
}

fn pick<T: Copy>(choices: &[T]) -> T {
    choices[rand::random_range(0..choices.len())]
}
