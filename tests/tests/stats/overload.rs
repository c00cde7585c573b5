//! Overload is refused, and does not grow memory.

use futures::future::join_all;
use purser_tests::peak_memory_mib;
use tonic::Code;

use crate::{Aggregator, batch, stat};

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_large_batches_is_partly_refused_in_bounded_memory() {
    let aggregator = Aggregator::start(&[]).await;
    let policy = "x".repeat(500);
    // 100 calls of 3.6 MB, on one connection, so that they all arrive interleaved.
    let (client, large) = (aggregator.client(), batch("", 0, vec![stat(&policy, 1); 7_000]));
    let calls = (0..100)
        .map(|_| (client.clone(), large.clone()))
        .map(async |(mut client, large)| client.report(large).await);
    let (stored, refused): (Vec<_>, Vec<_>) =
        join_all(calls).await.into_iter().partition(Result::is_ok);

    assert!(!stored.is_empty() && !refused.is_empty(), "{} stored", stored.len());
    for refusal in refused.into_iter().map(Result::unwrap_err) {
        assert_eq!(refusal.code(), Code::ResourceExhausted, "{refusal}");
    }
    assert_eq!(aggregator.total(&policy).await.evaluations(), 7_000 * stored.len() as u64);
    let peak = peak_memory_mib(aggregator.service.process.id());
    assert!(peak < 200.0, "{peak} MiB");
    assert_eq!(aggregator.send(large).await.unwrap().counted, 7_000);
}
