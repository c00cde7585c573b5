//! Holds the system against the run's own record.
//!
//! - Every aggregator's totals and violations equal what was acknowledged.
//! - Each quota's status and ledger equal a recount, and no ClusterQuota was ever exceeded.
//! - No pod waits while its quota has space, and a budget has spent exactly what its pod held.
//! - A bystander beside stuck tenants was never refused, and was not held by the webhook between faults.
//! - The trust bundle covered each certificate of a rotating CA, from the first moment to the last.
//! - Each request got a certificate for its key, from one of the run's CAs.
//! - No process exited or failed `/livez` unless the run made it.
//! - Memory and descriptors end within 4 MiB and 24 of the second quarter's median.

mod levels;
mod restarts;

use std::sync::Arc;
use std::time::{Duration, Instant};

use purser_tests::quota_cluster::QuotaCluster;

use self::levels::Levels;
use self::restarts::Restarts;
use crate::fleet::Replicas;
use crate::load::Load;
use crate::load::{pods, queue};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    StatsCountedOnce,
    QuotasEqualRecount,
    ClusterQuotaNeverPassed,
    NoPodStranded,
    HoursCountedOnce,
    BystanderUnharmed,
    RequestsIssued,
    CertificatesTrusted,
    NoRestart,
    UsageLevel,
}

pub struct Checker {
    pub restarts: Arc<Restarts>,
    pub levels: Levels,
}

impl Checker {
    pub fn start(replicas: &Replicas) -> Self {
        Self { restarts: Restarts::watch(replicas), levels: Levels::of(replicas) }
    }

    /// What is wrong, once the load has stopped. Controllers have `time_limit` to catch up; an
    /// acknowledged stat gets none.
    pub async fn findings(
        &self,
        cluster: &QuotaCluster,
        load: &Load,
        time_limit: Duration,
    ) -> Vec<(Check, String)> {
        let stats = [load.postgres.miscounts().await, load.sqlite.miscounts().await].concat();
        let (quotas, stranded, hours, requests) = tokio::join!(
            lasting(time_limit, async || load.pods.miscounts(cluster).await),
            lasting(time_limit, async || load.queue.stranded(cluster).await),
            lasting(time_limit, async || load.queue.miscounted_hours(cluster).await),
            lasting(time_limit, async || load.certificates.unissued().await),
        );
        let mut passed = Vec::new();
        for (peak, limit) in [(&load.pods.peak, pods::LIMIT), (&load.queue.peak, queue::LIMIT)] {
            let peak = peak.until_now(cluster).await;
            passed.extend(
                (peak > limit)
                    .then(|| format!("{peak} pods existed at once, under a limit of {limit}")),
            );
        }
        let all = [
            (Check::StatsCountedOnce, stats),
            (Check::QuotasEqualRecount, quotas),
            (Check::ClusterQuotaNeverPassed, passed),
            (Check::NoPodStranded, stranded),
            (Check::HoursCountedOnce, hours),
            (Check::BystanderUnharmed, load.tenants.harm()),
            (Check::RequestsIssued, requests),
            (Check::CertificatesTrusted, load.rotation.untrusted().await),
            (Check::NoRestart, self.restarts.until_now().await),
            (Check::UsageLevel, self.levels.rises()),
        ];
        all.into_iter()
            .flat_map(|(check, found)| found.into_iter().map(move |it| (check, it)))
            .collect()
    }
}

async fn lasting(time_limit: Duration, find: impl AsyncFn() -> Vec<String>) -> Vec<String> {
    let deadline = Instant::now() + time_limit;
    loop {
        let found = find().await;
        if found.is_empty() || Instant::now() >= deadline {
            return found;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
