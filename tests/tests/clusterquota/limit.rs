//! The limit holds, with two replicas that take turns.

use std::time::Duration;

use futures::future::join_all;
use purser_tests::eventually;
use purser_tests::site::Peak;
use purser_tests::site::{
    QUOTAS, Refuser, Site, assert_refused, ledger_path, path, pod, share_path,
};
use serde_json::json;

#[tokio::test]
async fn two_replicas_that_alternate_hold_one_limit() {
    let site = Site::start().await;
    let (replicas, _alternator) = site.pair(&[]).await;
    // The first waits 40 s for leaks to expire, and the others use that time.
    let others = async {
        eighty_parallel_creates_admit_exactly_ten(&site).await;
        racing_deletes_never_pass_the_limit(&site).await;
        a_refusal_by_one_quota_leaves_no_reservation_in_another(&site).await;
        a_relabelled_namespace_brings_its_pods_and_takes_them_away(&site).await;
        dry_runs_and_duplicates_reserve_nothing(&site).await;
    };
    tokio::join!(a_retry_loop_starves_no_other_namespace_and_its_leaks_expire(&site), others);
    let reviews = join_all(replicas.iter().map(|replica| replica.reviews("pass"))).await;
    assert!(reviews.iter().all(|count| *count > 20.0), "{reviews:?}");
}

async fn eighty_parallel_creates_admit_exactly_ten(site: &Site) {
    let namespaces = site.team("burst", 4, json!({"hard": {"pods": 10}})).await;
    let peak = Peak::watch(site, "burst").await;
    for round in 0..10 {
        let refusals = site.burst(&namespaces[..1 + round % 4], 80).await;
        assert_eq!(refusals.len(), 70, "round {round}: {refusals:?}");
        let stock_words = "exceeded quota: burst, requested: pods=1, used: pods=";
        assert!(refusals.iter().all(|it| it.message.contains(stock_words)), "{refusals:?}");
        site.delete_pods(&namespaces).await;
        site.expect_settled("burst", json!({"pods": "0"})).await;
    }
    assert_eq!(peak.until_now(site).await, 10);
}

/// Creates pods and deletes them a moment later, for ever. Only `codes` may refuse them.
pub async fn churn(site: &Site, namespaces: &[String], codes: &[u16]) {
    let client = async |index: usize| loop {
        let namespace = &namespaces[index % namespaces.len()];
        let created = site.create_pod(namespace, "").await;
        tokio::time::sleep(Duration::from_millis(rand::random_range(20..200))).await;
        match created {
            Ok(pod) => {
                site.delete(&path(
                    namespace,
                    &format!("pods/{}", pod["metadata"]["name"].as_str().unwrap()),
                ))
                .await
            }
            Err(refusal) => assert!(codes.contains(&refusal.code), "{refusal:?}"),
        }
    };
    join_all((0..20).map(client)).await;
}

async fn racing_deletes_never_pass_the_limit(site: &Site) {
    let namespaces = site.team("race", 4, json!({"hard": {"pods": 10}})).await;
    let peak = Peak::watch(site, "race").await;
    assert!(site.burst(&namespaces, 10).await.is_empty());
    site.delete_pods(&namespaces[..2]).await;
    tokio::select! {
        () = churn(site, &namespaces, &[403]) => {}
        () = peak.after(120) => {}
    }
    assert_eq!(peak.until_now(site).await, 10);
}

async fn a_refusal_by_one_quota_leaves_no_reservation_in_another(site: &Site) {
    // The roomy quota comes first by name, so it reserves before the tight one refuses.
    let selector = json!({"matchLabels": {"team": "both"}});
    site.add_quota("both-tight", json!({"namespaceSelector": selector, "hard": {"pods": 4}})).await;
    let namespaces = site.team("both", 2, json!({"hard": {"pods": 100}})).await;
    site.expect_reason("both-tight", "Enforcing").await;

    let refusals = site.burst(&namespaces, 40).await;
    assert_eq!(refusals.len(), 36);
    assert!(
        refusals.iter().all(|it| it.message.contains("exceeded quota: both-tight,")),
        "{refusals:?}"
    );
    // Read at once, long before anything could expire.
    for reservation in site.reservations("both").await {
        let [namespace, name] = ["namespace", "name"].map(|it| reservation[it].as_str().unwrap());
        site.get(&path(namespace, &format!("pods/{name}"))).await.unwrap();
    }
    site.expect_settled("both", json!({"pods": "4"})).await;
}

async fn a_relabelled_namespace_brings_its_pods_and_takes_them_away(site: &Site) {
    let members = site.team("move", 2, json!({"hard": {"pods": 10, "cpu": 8}})).await;
    let peak = Peak::watch(site, "move").await;
    let (late, its_path) = (["move-late".to_owned()], "/api/v1/namespaces/move-late");
    site.namespace(&late[0], json!({})).await;
    assert!(site.burst(&members, 4).await.is_empty() && site.burst(&late, 3).await.is_empty());

    let label = async |team| {
        site.patch(its_path, json!({"metadata": {"labels": {"team": team}}})).await.unwrap()
    };
    label(json!("move")).await;
    // The API server reviews nothing until its own cache has the label, which is a stated limit.
    eventually("a review", async || {
        site.create(&late[0], "pods?dryRun=All", pod("", "9")).await.err().ok_or("not reviewed")
    })
    .await;
    assert_eq!(site.burst(&late, 30).await.len(), 27);
    assert_eq!(peak.until_now(site).await, 10);

    label(json!(null)).await;
    site.expect_settled("move", json!({"pods": "4", "cpu": "400m"})).await;
    assert!(site.burst(&late, 10).await.is_empty());
}

async fn dry_runs_and_duplicates_reserve_nothing(site: &Site) {
    let namespace = &site.team("twice", 1, json!({"hard": {"pods": 3}})).await[0];
    let before = site.get(&ledger_path("twice")).await.unwrap();
    for _ in 0..12 {
        site.create(namespace, "pods?dryRun=All", pod("", "1")).await.unwrap();
    }
    assert_eq!(site.get(&ledger_path("twice")).await.unwrap(), before);

    site.create_pod(namespace, "one").await.unwrap();
    for duplicate in join_all((0..20).map(|_| site.create_pod(namespace, "one"))).await {
        assert_refused(duplicate, 409, "already exists");
    }
    site.expect_settled("twice", json!({"pods": "1"})).await;
    assert!(site.burst(std::slice::from_ref(namespace), 2).await.is_empty());
    assert_refused(
        site.create(namespace, "pods?dryRun=All", pod("", "1")).await,
        403,
        "exceeded quota",
    );
}

async fn a_retry_loop_starves_no_other_namespace_and_its_leaks_expire(site: &Site) {
    let namespaces = site.team("leak", 4, json!({"hard": {"pods": 10}})).await;
    let (looping, honest) = namespaces.split_at(1);
    site.refuse_later(Refuser::Webhook, &looping[0]).await;

    for _ in 0..15 {
        site.create_pod(&looping[0], "").await.unwrap_err();
    }
    assert_eq!(site.reservations("leak").await.len(), 5);
    let words = "used: pods=5, limited: pods=10, reserved: pods=5";
    site.expect_value(
        &format!("{QUOTAS}/leak"),
        "/status/summary",
        json!("pods: 0/10 (+5 reserved)"),
    )
    .await;
    site.expect_value(&share_path(&looping[0], "leak"), "/status/shareReserved/pods", json!("5"))
        .await;
    site.expect_value(&share_path(&honest[0], "leak"), "/status/reserved/pods", json!("5")).await;
    assert!(site.burst(&honest[..1], 5).await.is_empty());
    assert_refused(site.create_pod(&honest[0], "").await, 403, words);

    site.expect_settled("leak", json!({"pods": "5"})).await;
    assert_eq!(site.burst(honest, 20).await.len(), 15);
}
