//! The limit holds while replicas die and leaders pause.

use purser_tests::quota_cluster::Peak;
use purser_tests::quota_cluster::{QuotaCluster, assert_refused, ledger_path};
use purser_tests::{Signal, eventually};
use serde_json::json;

use crate::limit::churn;

pub const QUICK_ELECTION: [&str; 3] = [
    "--leader-elect-lease-duration=5s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=500ms",
];

#[tokio::test]
async fn the_limit_holds_through_a_paused_leader_and_a_killed_one() {
    let cluster = QuotaCluster::start().await;
    let ([mut first, mut second], alternator) = cluster.pair(&QUICK_ELECTION).await;
    let [to_first, to_second] = [&first, &second].map(|replica| replica.webhook.address());
    let route = |backends: &[_]| *alternator.backends.lock().unwrap() = backends.to_vec();
    let namespaces = cluster.team("team", 4, json!({"hard": {"pods": 10}})).await;
    let peak = Peak::watch(&cluster, "team").await;
    let epoch = async || cluster.ledger("team").await["epoch"].as_u64().unwrap();

    // The old leader sleeps with a count of none, and wakes when the budget is spent.
    let old_epoch = epoch().await;
    route(&[to_second]);
    first.service.process.signal(Signal::STOP);
    second.leads().await;
    assert_eq!(cluster.burst(&namespaces, 30).await.len(), 20);
    cluster.expect_settled("team", json!({"pods": "10"})).await;
    assert!(epoch().await > old_epoch);
    route(&[to_first, to_second]);
    first.service.process.signal(Signal::CONT);
    assert_eq!(cluster.burst(&namespaces, 80).await.len(), 80);
    cluster.delete_pods(&namespaces[..2]).await;

    // Calls that reach the dead replica fail closed.
    let faults = async {
        peak.after(20).await;
        second.service.process.kill();
        first.leads().await;
        peak.after(10).await;
        second.service.restart().await;
        peak.after(20).await;
    };
    tokio::select! {
        () = churn(&cluster, &namespaces, &[403, 500]) => {}
        () = faults => {}
    }
    assert_eq!(peak.until_now(&cluster).await, 10);
}

#[tokio::test]
async fn nothing_gets_past_a_ledger_that_is_not_counted() {
    let cluster = QuotaCluster::start().await;
    let ([mut leader, follower], alternator) =
        cluster.pair(&["--leader-elect-lease-duration=10m"]).await;
    let namespaces = cluster.team("team", 2, json!({"hard": {"pods": 3}})).await;
    assert!(cluster.burst(&namespaces, 3).await.is_empty());

    // A ledger that is lost or damaged is counted again.
    cluster.delete(&ledger_path("team")).await;
    assert_eq!(cluster.burst(&namespaces, 10).await.len(), 10);
    cluster.patch(&ledger_path("team"), json!({"data": {"ledger.json": "{"}})).await.unwrap();
    assert_eq!(cluster.burst(&namespaces, 10).await.len(), 10);
    cluster.delete_pods(&namespaces).await;
    cluster.expect_settled("team", json!({"pods": "0"})).await;

    // With no counter, a namespace that gets the label is refused although there is room.
    *alternator.backends.lock().unwrap() = vec![follower.webhook.address()];
    leader.service.process.signal(Signal::STOP);
    cluster.namespace("team-late", json!({"team": "team"})).await;
    let refused = cluster.create_pod("team-late", "").await;
    assert_refused(refused, 403, "namespace team-late has not been counted yet");
    cluster.create_pod(&namespaces[0], "").await.unwrap();
    leader.service.process.signal(Signal::CONT);
    eventually("the namespace to be counted", async || cluster.create_pod("team-late", "").await)
        .await;
}
