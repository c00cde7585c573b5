//! Measures the time from a leader's end to the other replica's first write, with the default lease.

use std::time::{Duration, Instant};

use purser_tests::quota_cluster::{QuotaCluster, path};
use purser_tests::{Signal, median};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use crate::TIMEOUT;
use crate::fleet::{Fleet, Release, Two};
use crate::inject::cluster::roles;
use crate::load::Load;
use crate::load::certificates::Certificates;
use crate::load::pods::add_roomy_quota;
use crate::replica::Replica;

const TRIALS: usize = 7;
const WORK_EVERY: Duration = Duration::from_millis(100);
const POLL_EVERY: Duration = Duration::from_millis(25);
/// Outside the ClusterQuota, so that no create waits for a dead replica's webhook.
const NAMESPACE: &str = "default";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "a measurement: tests/faults --failover"]
async fn measure() {
    let mut random = StdRng::seed_from_u64(1);
    let fleet = Fleet::start("failover", Release::Present, &[], &mut random).await;
    let (load, replicas) = (Load::prepare(&fleet).await, &fleet.replicas);
    add_roomy_quota(&fleet.cluster, NAMESPACE).await;

    println!("\n{:<12}{:<10}{:>9}{:>9}{:>9}", "Service", "Signal", "Median", "Worst", "Target");
    let quota_sync = trials("quota-sync", &replicas.quota_syncs, statuses_written, &mut random);
    tokio::select! {
        () = quota_sync => {}
        never = keep_freeing_quota(&fleet.cluster) => never,
    }
    let signer = trials("csr-signer", &replicas.signers, certificates_issued, &mut random);
    tokio::select! {
        () = signer => {}
        never = keep_approving(&load.certificates) => never,
    }
}

async fn trials(
    service: &str,
    two: &Two,
    work_done: impl AsyncFn(&Replica) -> f64,
    random: &mut StdRng,
) {
    for (name, signal, target) in [("SIGTERM", Signal::TERM, 2), ("SIGKILL", Signal::KILL, 20)] {
        let mut seconds = Vec::new();
        for _ in 0..TRIALS {
            // At any point between two renewals.
            sleep(Duration::from_millis(random.random_range(2000..3000))).await;
            let (leader, standby) = roles(two).await;
            let (before, began) = (work_done(standby).await, Instant::now());
            leader.hit(signal);
            while work_done(standby).await <= before {
                assert!(began.elapsed() < TIMEOUT, "{} does no work", standby.name);
                sleep(POLL_EVERY).await;
            }
            seconds.push(began.elapsed().as_secs_f64());
            leader.replace().await;
        }
        let (worst, median) = (seconds.iter().copied().fold(0.0, f64::max), median(seconds));
        println!("{service:<12}{name:<10}{median:>7.2} s{worst:>7.2} s{target:>7} s");
    }
}

async fn statuses_written(replica: &Replica) -> f64 {
    replica.metric(r#"purser_quota_status_writes_total{result="written"}"#).await.unwrap_or(0.0)
}

async fn certificates_issued(replica: &Replica) -> f64 {
    replica.log().matches(r#"decision="issued""#).count() as f64
}

async fn keep_freeing_quota(cluster: &QuotaCluster) -> ! {
    loop {
        if cluster.create_pod(NAMESPACE, "brief").await.is_ok() {
            cluster.delete(&path(NAMESPACE, "pods/brief")).await;
        }
        sleep(WORK_EVERY).await;
    }
}

async fn keep_approving(certificates: &Certificates) -> ! {
    loop {
        certificates.ask(false).await;
        sleep(WORK_EVERY).await;
    }
}
