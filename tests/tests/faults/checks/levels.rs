//! Whether memory and descriptors stay level in the processes that live through the whole run.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use purser_tests::{descriptors, median, own_memory_mib};

use crate::fleet::Replicas;
use crate::replica::Replica;

/// A leader has more watches and more pooled connections than a standby.
const SPARE_DESCRIPTORS: f64 = 24.0;
const SPARE_MIB: f64 = 4.0;

pub struct Levels(Vec<Gauge>);

struct Gauge {
    replica: Arc<Replica>,
    unit: &'static str,
    read: fn(u32) -> Option<f64>,
    spare: f64,
    samples: Mutex<Vec<f64>>,
}

impl Gauge {
    /// The median of the second quarter, which is after the warm-up, and the least of the last
    /// quarter: a burst passes, but a leak raises the floor.
    fn early_and_late(&self) -> (f64, f64) {
        let samples = self.samples.lock();
        let quarter = samples.len() / 4;
        assert!(quarter > 0, "too few samples of {}", self.replica.name);
        let last = samples[samples.len() - quarter..].iter().copied();
        (median(samples[quarter..2 * quarter].iter().copied()), last.fold(f64::MAX, f64::min))
    }
}

impl fmt::Display for Gauge {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (early, late) = self.early_and_late();
        write!(
            formatter,
            "{} of {} went from {early:.1} to {late:.1}",
            self.unit, self.replica.name
        )
    }
}

impl Levels {
    pub fn of(replicas: &Replicas) -> Self {
        let gauges = replicas.never_killed().flat_map(|replica| {
            let gauge = |unit, read, spare| Gauge {
                replica: replica.clone(),
                unit,
                read,
                spare,
                samples: Mutex::default(),
            };
            [
                gauge("MiB", own_memory_mib as fn(_) -> _, SPARE_MIB),
                gauge("descriptors", |pid| Some(descriptors(pid)? as f64), SPARE_DESCRIPTORS),
            ]
        });
        Self(gauges.collect())
    }

    pub fn sample(&self) {
        for gauge in &self.0 {
            gauge.samples.lock().extend((gauge.read)(gauge.replica.pid()));
        }
    }

    pub async fn keep_sampling(&self) -> ! {
        loop {
            self.sample();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub fn rises(&self) -> Vec<String> {
        let risen = self.0.iter().filter(|gauge| {
            let (early, late) = gauge.early_and_late();
            late > early + gauge.spare
        });
        risen.map(Gauge::to_string).collect()
    }

    pub fn print(&self) {
        self.0.iter().for_each(|gauge| println!("  {gauge}"));
    }
}
