//! The run: rounds of every fault in a seeded order, each followed by every check.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use purser_tests::median;
use purser_tests::quota_cluster::{QuotaCluster, path};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::Value;

use crate::checks::Checker;
use crate::fleet::{Fleet, QUICK_ELECTION, Release};
use crate::inject::{cluster, stores, upgrade};
use crate::load::Load;
use crate::load::pods::LIMIT;
use crate::load::tenants::ENOUGH_CREATES;
use crate::{TIMEOUT, grows_by, until};

/// What `tests/faults` passes on from its flags.
fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_promise_holds_through_every_fault() {
    let (seed, minutes) = (setting("FAULTS_SEED", 1), setting("FAULTS_MINUTES", 0));
    let mut random = StdRng::seed_from_u64(seed);
    let release =
        if std::env::var_os("FIRST_RELEASE").is_some() { Release::First } else { Release::Present };
    let mut fleet = Fleet::start("run", release, QUICK_ELECTION, &mut random).await;
    let (load, checker) = (Load::prepare(&fleet).await, Checker::start(&fleet.replicas));
    if release == Release::First {
        println!("Upgrading from the first release");
        load.during(release, &mut random, upgrade::inject(&fleet.replicas, &fleet.cluster, &load))
            .await;
    }
    load.await_queue(&fleet.cluster).await;
    let (began, first_certificate) = (Instant::now(), webhook_certificate(&fleet.cluster).await);

    let rounds = async {
        for rounds in 1.. {
            round(&mut fleet, &load, &mut random, began).await;
            let findings = checker.findings(&fleet.cluster, &load, TIMEOUT).await;
            assert!(findings.is_empty(), "seed {seed}, round {rounds}: {findings:#?}");
            say(began, format_args!("round {rounds} passed every check"));
            if began.elapsed() >= Duration::from_mins(minutes) {
                break;
            }
        }
    };
    tokio::select! {
        () = Box::pin(rounds) => {}
        () = checker.restarts.first() => {
            panic!("seed {seed}: NoRestart: {:#?}", checker.restarts.until_now().await)
        }
        never = checker.levels.keep_sampling() => never,
    }

    // Without these, a check would have had nothing to catch.
    assert_eq!(load.pods.peak.until_now(&fleet.cluster).await, LIMIT);
    assert!(load.queue.released.get() > 0 && load.queue.refused_ungatings.get() > 0);
    assert!(load.rotation.counts().1 > 1);
    assert!(load.tenants.seconds.lock().len() >= ENOUGH_CREATES);
    assert!(!fleet.cluster.failed_creates("mixed-2").await.is_empty());
    assert!(load.postgres.duplicates.get() > 0 && load.sqlite.duplicates.get() > 0);
    let is_rotated = async || webhook_certificate(&fleet.cluster).await != first_certificate;
    until("the webhook's certificate to rotate", is_rotated).await;
    println!("\nSeed {seed}, {:.1} minutes", began.elapsed().as_secs_f64() / 60.0);
    print_counts(&load, &checker);
}

/// The two sets of faults go on side by side, so that faults also meet each other.
async fn round(fleet: &mut Fleet, load: &Load, random: &mut StdRng, began: Instant) {
    let Fleet { replicas, cluster, database, pki, .. } = fleet;
    let (mut in_cluster, mut in_stores) = (cluster::Fault::ALL, stores::Fault::ALL);
    in_cluster.shuffle(random);
    in_stores.shuffle(random);
    let in_cluster = async {
        for fault in in_cluster {
            say(began, fault);
            Box::pin(fault.inject(replicas, cluster, load)).await;
            load.flows_through_the_cluster().await;
        }
    };
    let in_stores = async {
        for fault in in_stores {
            say(began, fault);
            Box::pin(fault.inject(replicas, database, pki, load)).await;
            load.flows_through_the_stores().await;
        }
    };
    let faults = async {
        let refused = || load.pods.refused_at_the_limit.get();
        tokio::join!(
            grows_by(1, "a refusal at the limit", refused),
            until("the limit to be reached", async || load.pods.peak.so_far() >= LIMIT),
            load.flows_through_the_stores()
        );
        tokio::join!(in_cluster, in_stores);
        load.flows_through_the_stores().await;
    };
    load.during(Release::Present, random, Box::pin(faults)).await;
}

async fn webhook_certificate(cluster: &QuotaCluster) -> Value {
    let secret = cluster.get(&path("purser", "secrets/purser-quota-webhook")).await;
    secret.unwrap()["data"]["tls.crt"].take()
}

fn say(began: Instant, what: impl Debug) {
    println!("{:>5} s  {what:?}", began.elapsed().as_secs());
}

fn print_counts(
    Load { postgres, sqlite, pods, queue, tenants, certificates, rotation, scrapes }: &Load,
    checker: &Checker,
) {
    for (name, store) in [("PostgreSQL", postgres), ("SQLite", sqlite)] {
        let [batches, failed, duplicates] =
            [&store.batches, &store.failed_calls, &store.duplicates].map(|count| count.get());
        let stats = store.stats();
        println!(
            "  {name}: {stats} stats in {batches} batches, {failed} failed calls, {duplicates} duplicates"
        );
    }
    let [created, refused, failed] =
        [&pods.created, &pods.refused_at_the_limit, &pods.failed_calls].map(|count| count.get());
    println!(
        "  pods: {created} created, {refused} refused at the limit of {LIMIT}, {failed} failed calls"
    );
    println!(
        "  queue: {} released, {} refused to a tenant who took the gate off",
        queue.released.get(),
        queue.refused_ungatings.get()
    );
    println!(
        "  certificates: {} from {} CAs",
        certificates.issued.get(),
        certificates.cas.lock().len()
    );
    let (issued, cas) = rotation.counts();
    println!("  under a managed CA: {issued} from {cas} CAs");
    let seconds = tenants.seconds.lock().clone();
    println!(
        "  the bystander: {} pods, in a median of {:.0} ms",
        seconds.len(),
        median(seconds.clone()) * 1e3
    );
    println!(
        "  whole scrapes: {}; liveness probes: {}",
        scrapes.whole.get(),
        checker.restarts.probes.get()
    );
    checker.levels.print();
}
