//! The stats that are sent.
//!
//! Policies come in random order, and times vary by up to four times around each policy's own.
//! `--scattered` is the worst case: no optional fields, and times from 50 µs to 50 ms.

use purser_proto::stats::v1::{self, PolicyStat};
use rand::RngExt;
use rand::rngs::StdRng;

/// Policies come in random order, all equally often. Every stat has a validation time, half have a
/// mutation time and a tenth a generation time; 5% are blocked.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub policies: usize,
    /// Each policy usually has a typical time, and varies by up to four times either way. Scattered,
    /// each has times from 50 µs to 50 ms, which touches the most memory, and the optional fields
    /// are left out, which makes decoding the smallest share of the work.
    pub scattered: bool,
}

impl Workload {
    pub fn stat(self, random: &mut StdRng) -> PolicyStat {
        let policy = random.random_range(0..self.policies);
        let mut time = |share| {
            let (a, b): (f64, f64) = random.random();
            let (level, spread) = if self.scattered {
                (a, 0.0)
            } else {
                (policy as f64 / self.policies as f64, a - b)
            };
            let nanos = (50_000.0 * 1000f64.powf(level) * 4f64.powf(spread)) as i32;
            random.random_bool(share).then_some(prost_types::Duration { seconds: 0, nanos })
        };
        let mut stat = PolicyStat {
            mutation_time: time(0.5),
            validation_time: time(1.0),
            generation_time: time(0.1),
            policy: format!("require-labels-{policy}"),
            rules_applied: random.random_range(1..5),
            blocked: random.random_bool(0.05),
            ..PolicyStat::default()
        };
        if !self.scattered {
            stat.engine = "kyverno".into();
            stat.namespace = format!("team-{}", random.random_range(0..10));
            stat.set_result(if stat.blocked { v1::Result::Fail } else { v1::Result::Pass });
        }
        stat
    }
}
