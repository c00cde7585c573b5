//! Acknowledged means stored, once.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use purser_tests::{binary, eventually, run};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::{Aggregator, batch, millis, stat};

const SENDERS: usize = 8;
const POLICIES: u64 = 20;
const KILLS: usize = 12;

#[tokio::test(flavor = "multi_thread")]
async fn totals_are_exact_after_repeated_kill_9_under_load() {
    let mut aggregator = Aggregator::start(&[]).await;
    let (stop, acknowledged, resends) =
        (AtomicBool::new(false), AtomicU64::new(0), AtomicU64::new(0));
    let request = |sender: usize, sequence| {
        batch(
            &format!("sender-{sender}"),
            sequence,
            (0..POLICIES).map(|policy| stat(&format!("p{policy}"), policy + 1)),
        )
    };
    let senders = (0..SENDERS).map(|sender| (sender, aggregator.client())).collect::<Vec<_>>();
    let senders = senders.into_iter().map(async |(sender, mut client)| {
        let mut sequence = 0;
        while !stop.load(Relaxed) {
            sequence += 1;
            eventually("an acknowledgement", async || {
                client
                    .report(request(sender, sequence))
                    .await
                    .inspect_err(|_| _ = resends.fetch_add(1, Relaxed))
            })
            .await;
            acknowledged.fetch_add(1, Relaxed);
        }
        sequence
    });
    let killer = async {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..KILLS {
            let enough = acknowledged.load(Relaxed) + 20;
            eventually("load", async || {
                (acknowledged.load(Relaxed) > enough).then_some(()).ok_or("too little")
            })
            .await;
            tokio::time::sleep(Duration::from_millis(random.random_range(0..50))).await;
            aggregator.service.restart().await;
        }
        stop.store(true, Relaxed);
    };
    let (last_sequences, ()) = tokio::join!(futures::future::join_all(senders), killer);
    assert!(resends.load(Relaxed) >= KILLS as u64, "the kills hit no call");

    aggregator.service.restart().await;
    for (sender, sequence) in last_sequences.into_iter().enumerate() {
        assert!(aggregator.send(request(sender, sequence)).await.unwrap().duplicate);
    }
    // The second time round, the figures come from the rows that a clean stop leaves.
    for _ in 0..2 {
        for policy in 0..POLICIES {
            let (total, batches) =
                (aggregator.total(&format!("p{policy}")).await, acknowledged.load(Relaxed));
            assert_eq!(
                (total.evaluations(), total.validation.unwrap().sum),
                (batches, millis(batches * (policy + 1)))
            );
        }
        assert!(aggregator.service.terminate().await.success());
        aggregator.service.restart().await;
    }
}

#[tokio::test]
async fn a_store_that_is_in_use_or_not_ours_stops_the_start() {
    let first = Aggregator::start(&[]).await;
    for (file, reason) in
        [("purser-stats.db", "in use by another process"), ("log", "is not a purser store")]
    {
        let store =
            format!("--store=sqlite://{}", first.service.folder.path().join(file).display());
        let args = [&*store, "--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"];
        let error = run(binary("stats-aggregator"), &args, "").await.failure();
        assert!(error.contains(reason) && error.contains(file), "{error}");
    }
    first.record([stat("still-working", 1)]).await;
}
