//! What is counted, and what is refused.

use futures::{StreamExt, stream};
use purser_api_helpers::seconds;
use purser_proto::stats::v1::{self, Cause, PolicyStat};
use tonic::Code;

use crate::{Aggregator, batch, blocked, millis, stat};

#[tokio::test]
async fn phases_are_kept_apart_with_true_means_and_close_quantiles() {
    let aggregator = Aggregator::start(&[]).await;
    aggregator
        .record((1..=1000).map(|time| PolicyStat { rules_applied: 2, ..stat("p", time) }))
        .await;
    aggregator
        .record([PolicyStat {
            mutation_time: millis(7),
            generation_time: millis(0),
            blocked: true,
            ..stat("p", 0)
        }])
        .await;

    let activity = aggregator.get("p").await.unwrap().admission.unwrap();
    let total = activity.total.unwrap();
    assert_eq!((total.evaluations(), total.rules_applied(), total.blocked()), (1001, 2000, 1));
    assert_eq!(total.generation, None);
    assert_eq!(
        total.mutation.as_ref().map(|latency| (latency.count, latency.mean)),
        Some((1, millis(7)))
    );
    let validation = total.validation.as_ref().unwrap();
    assert_eq!(
        (validation.count, validation.sum, validation.max),
        (1000, millis(500_500), millis(1000))
    );
    assert_eq!(seconds(validation.mean.unwrap()), 0.5005);
    for (estimate, truth) in [(validation.p50, 0.5), (validation.p90, 0.9), (validation.p99, 0.99)]
    {
        assert!(
            (seconds(estimate.unwrap()) / truth - 1.0).abs() < 0.05,
            "{estimate:?} for {truth}"
        );
    }
    assert!(total.since.is_some());
    assert_eq!(activity.last_five_minutes.as_ref(), Some(&total));
    assert_eq!(activity.last_hour.as_ref(), Some(&total));
}

#[tokio::test]
async fn scans_results_rules_and_namespaces_are_broken_out() {
    let aggregator = Aggregator::start(&[]).await;
    let failed =
        PolicyStat { rule: "team".into(), result: v1::Result::Fail.into(), ..stat("p", 2) };
    let scanned = PolicyStat { cause: Cause::BackgroundScan.into(), ..stat("p", 900) };
    aggregator
        .record([
            blocked(failed.clone(), "a"),
            blocked(failed.clone(), "b"),
            blocked(failed, "b"),
            scanned,
        ])
        .await;

    let stats = aggregator.get("p").await.unwrap();
    assert_eq!(stats.background_scan.unwrap().total.unwrap().evaluations(), 1);
    let admission = stats.admission.unwrap();
    let total = admission.total.unwrap();
    assert_eq!((total.evaluations(), total.validation.unwrap().max), (3, millis(2)));
    assert_eq!((total.results[0].result(), total.results[0].evaluations), (v1::Result::Fail, 3));
    assert_eq!(
        (&*admission.rules[0].rule, admission.rules[0].blocked, admission.rules[0].time),
        ("team", 3, millis(6))
    );
    let namespaces = admission
        .most_blocked_namespaces
        .iter()
        .map(|n| (&*n.namespace, n.blocked_at_least, n.blocked_at_most));
    assert_eq!(namespaces.collect::<Vec<_>>(), [("b", 2, 2), ("a", 1, 1)]);
}

#[tokio::test]
async fn a_batch_counts_once_in_any_order_and_an_old_one_is_refused() {
    let aggregator = Aggregator::start(&[]).await;
    let send =
        async |sender, sequence| aggregator.send(batch(sender, sequence, [stat("p", 1)])).await;
    let mut replies = Vec::new();
    for (sender, sequence) in
        [("a", 3), ("a", 1), ("a", 3), ("b", 3), ("a", 2), ("a", 1), ("", 1), ("", 1), ("a", 5000)]
    {
        let reply = send(sender, sequence).await.unwrap();
        assert_eq!((reply.sequence, reply.counted), (sequence, u32::from(!reply.duplicate)));
        replies.push(reply.duplicate);
    }
    assert_eq!(replies, [false, false, true, false, false, true, false, false, false]);

    let refusal = send("a", 4).await.unwrap_err();
    assert_eq!(refusal.code(), Code::OutOfRange);
    assert!(refusal.message().contains("from 905 on"), "{refusal}");

    let racing = futures::future::join_all((0..20).map(|_| send("c", 1))).await;
    assert_eq!(racing.into_iter().filter(|reply| !reply.as_ref().unwrap().duplicate).count(), 1);
    assert_eq!(aggregator.total("p").await.evaluations(), 8);
}

#[tokio::test]
async fn a_bad_batch_is_refused_whole_and_keeps_its_sequence_free() {
    let aggregator = Aggregator::start(&[]).await;
    let negative = Some(prost_types::Duration { seconds: -1, nanos: 0 });
    for (bad, message) in [
        (stat("", 1), "stats[1].policy: must not be empty"),
        (
            PolicyStat { mutation_time: negative, ..stat("p", 1) },
            "stats[1].mutation_time: must not be negative",
        ),
        (
            PolicyStat { engine: "e".repeat(257), ..stat("p", 1) },
            "stats[1].engine: is longer than 256 bytes",
        ),
        (PolicyStat { cause: 9, ..stat("p", 1) }, "stats[1].cause: 9 is not a known value"),
    ] {
        let refusal = aggregator.send(batch("s", 1, [stat("good", 1), bad])).await.unwrap_err();
        assert_eq!((refusal.code(), refusal.message()), (Code::InvalidArgument, message));
    }
    let too_many = aggregator.send(batch("s", 1, vec![stat("good", 1); 10_001])).await.unwrap_err();
    assert!(too_many.message().contains("at most 10000"), "{too_many}");
    let too_large =
        aggregator.send(batch("s", 1, vec![stat(&"x".repeat(500), 1); 9_000])).await.unwrap_err();
    assert_eq!(too_large.code(), Code::OutOfRange, "{too_large}");

    assert_eq!(aggregator.get("good").await.unwrap_err().code(), Code::NotFound);
    assert_eq!(
        aggregator.send(batch("s", 1, vec![stat("good", 1); 10_000])).await.unwrap().counted,
        10_000
    );
}

#[tokio::test]
async fn a_stream_answers_in_order_and_stores_nothing_after_a_bad_batch() {
    let aggregator = Aggregator::start(&[]).await;
    let good = (1..=50).chain([7]).map(|sequence| batch("s", sequence, [stat("p", 1)]));
    let requests = good.chain([batch("s", 51, [stat("", 1)]), batch("s", 52, [stat("p", 1)])]);
    let replies =
        aggregator.client().report_stream(stream::iter(requests)).await.unwrap().into_inner();
    let mut replies: Vec<_> = replies.collect().await;

    assert_eq!(replies.pop().unwrap().unwrap_err().code(), Code::InvalidArgument);
    let replies: Vec<_> = replies
        .into_iter()
        .map(|reply| reply.map(|r| (r.sequence, r.duplicate)).unwrap())
        .collect();
    assert_eq!(
        replies,
        (1..=50).map(|sequence| (sequence, false)).chain([(7, true)]).collect::<Vec<_>>()
    );
    assert_eq!(aggregator.total("p").await.evaluations(), 50);
}

#[tokio::test]
async fn policies_past_the_cap_add_up_in_a_visible_entry() {
    let aggregator = Aggregator::start(&["--max-policies=2"]).await;
    aggregator.record(["a", "b", "c", "d", "a"].map(|policy| stat(policy, 1))).await;
    assert_eq!(aggregator.total("a").await.evaluations(), 2);
    assert_eq!(aggregator.get("c").await.unwrap_err().code(), Code::NotFound);
    assert!(aggregator.get("(overflow)").await.unwrap().overflow);
    assert_eq!(aggregator.total("(overflow)").await.evaluations(), 2);
    assert_eq!(aggregator.service.metric("purser_stats_overflowed_total").await, Some(2.0));
}
