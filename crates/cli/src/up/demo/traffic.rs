//! Made-up admission requests.

use std::time::Duration;

use purser_stats_client::{Outcome, Stat};

const NAMESPACES: [&str; 4] = ["demo-shop", "demo-shop", "demo-batch", "demo-web"];

struct Policy {
    name: &'static str,
    rules: &'static [&'static str],
    phase: fn(Stat, Duration) -> Stat,
    typical_millis: f64,
    block_rate: f64,
}

const POLICIES: [Policy; 5] = [
    Policy {
        name: "demo-require-labels",
        rules: &["team", "cost-centre"],
        phase: Stat::validation_time,
        typical_millis: 0.8,
        block_rate: 0.15,
    },
    Policy {
        name: "demo-verify-images",
        rules: &["signature"],
        phase: Stat::validation_time,
        typical_millis: 120.0,
        block_rate: 0.03,
    },
    Policy {
        name: "demo-no-privileged",
        rules: &["containers", "host-paths"],
        phase: Stat::validation_time,
        typical_millis: 2.5,
        block_rate: 0.06,
    },
    Policy {
        name: "demo-add-sidecar",
        rules: &["inject"],
        phase: Stat::mutation_time,
        typical_millis: 6.0,
        block_rate: 0.0,
    },
    Policy {
        name: "demo-default-network-policy",
        rules: &["deny-all"],
        phase: Stat::generation_time,
        typical_millis: 25.0,
        block_rate: 0.0,
    },
];

/// What each policy makes of one request, or now and then of one background scan.
pub fn one_request() -> impl Iterator<Item = Stat> {
    let (namespace, is_scan) = (pick(&NAMESPACES), rand::random_bool(0.1));
    POLICIES.iter().map(move |policy| {
        let fails = rand::random_bool(policy.block_rate);
        let spread = 4f64.powf(rand::random::<f64>() - rand::random::<f64>());
        let stat = (policy.phase)(
            Stat::new(policy.name),
            Duration::from_secs_f64(policy.typical_millis * spread / 1e3),
        )
        .engine("demo")
        .namespace(namespace)
        .rule(pick(policy.rules))
        .rules_applied(policy.rules.len() as u32)
        .outcome(if fails { Outcome::Fail } else { Outcome::Pass });
        match (is_scan, fails) {
            (true, _) => stat.background_scan(),
            (false, true) => stat
                .blocked(true)
                .workload("Deployment/demo")
                .user("demo")
                .message("a sample refusal"),
            (false, false) => stat,
        }
    })
}

fn pick(choices: &[&'static str]) -> &'static str {
    choices[rand::random_range(0..choices.len())]
}
