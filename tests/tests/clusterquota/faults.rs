//! The limit holds while replicas die and leaders pause.

use purser_tests::site::Peak;
use purser_tests::site::{Site, assert_refused, ledger_path};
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
    let site = Site::start().await;
    let ([mut first, mut second], alternator) = site.pair(&QUICK_ELECTION).await;
    let [to_first, to_second] = [&first, &second].map(|replica| replica.webhook.address());
    let route = |backends: &[_]| *alternator.backends.lock().unwrap() = backends.to_vec();
    let namespaces = site.team("team", 4, json!({"hard": {"pods": 10}})).await;
    let peak = Peak::watch(&site, "team").await;
    let epoch = async || site.ledger("team").await["epoch"].as_u64().unwrap();

    // The old leader sleeps with a count of none, and wakes when the budget is spent.
    let old_epoch = epoch().await;
    route(&[to_second]);
    first.service.process.signal(Signal::STOP);
    second.leads().await;
    assert_eq!(site.burst(&namespaces, 30).await.len(), 20);
    site.expect_settled("team", json!({"pods": "10"})).await;
    assert!(epoch().await > old_epoch);
    route(&[to_first, to_second]);
    first.service.process.signal(Signal::CONT);
    assert_eq!(site.burst(&namespaces, 80).await.len(), 80);
    site.delete_pods(&namespaces[..2]).await;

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
        () = churn(&site, &namespaces, &[403, 500]) => {}
        () = faults => {}
    }
    assert_eq!(peak.until_now(&site).await, 10);
}

#[tokio::test]
async fn nothing_gets_past_a_ledger_that_is_not_counted() {
    let site = Site::start().await;
    let ([mut leader, follower], alternator) =
        site.pair(&["--leader-elect-lease-duration=10m"]).await;
    let namespaces = site.team("team", 2, json!({"hard": {"pods": 3}})).await;
    assert!(site.burst(&namespaces, 3).await.is_empty());

    // A ledger that is lost or damaged is counted again.
    site.delete(&ledger_path("team")).await;
    assert_eq!(site.burst(&namespaces, 10).await.len(), 10);
    site.patch(&ledger_path("team"), json!({"data": {"ledger.json": "{"}})).await.unwrap();
    assert_eq!(site.burst(&namespaces, 10).await.len(), 10);
    site.delete_pods(&namespaces).await;
    site.expect_settled("team", json!({"pods": "0"})).await;

    // With no counter, a namespace that gets the label is refused although there is room.
    *alternator.backends.lock().unwrap() = vec![follower.webhook.address()];
    leader.service.process.signal(Signal::STOP);
    site.namespace("team-late", json!({"team": "team"})).await;
    let refused = site.create_pod("team-late", "").await;
    assert_refused(refused, 403, "namespace team-late has not been counted yet");
    site.create_pod(&namespaces[0], "").await.unwrap();
    leader.service.process.signal(Signal::CONT);
    eventually("the namespace to be counted", async || site.create_pod("team-late", "").await)
        .await;
}
