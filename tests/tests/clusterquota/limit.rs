//! The limit holds, with two replicas that take turns.

use std::time::Duration;

use futures::future::join_all;
use purser_tests::eventually;
use purser_tests::site::Peak;
use purser_tests::site::{QUOTAS, Site, assert_refused, ledger_path, path, pod};
use serde_json::json;

#[tokio::test]
async fn two_replicas_that_alternate_hold_one_limit() {
    let site = Site::start().await;
    let (replicas, _alternator) = site.pair(&[]).await;
    // The first waits 40 s for leaks to expire, and the others use that time.
    let others = async {
        eighty_parallel_creates_admit_exactly_ten(&site).await;
        racing_deletes_never_pass_the_limit(&site).await;
        a_refusal_by_one_quota_leaves_no_booking_in_another(&site).await;
        a_relabelled_namespace_brings_its_pods_and_takes_them_away(&site).await;
        dry_runs_book_nothing_and_duplicates_book_once(&site).await;
    };
    tokio::join!(a_retry_loop_starves_no_other_namespace_and_its_leaks_expire(&site), others);
    let reviews = join_all(replicas.iter().map(|replica| replica.reviews("pass"))).await;
    assert!(reviews.iter().all(|count| *count > 20.0), "{reviews:?}");
    a_quota_over_a_thousand_namespaces_stays_small(&site).await;
}

async fn eighty_parallel_creates_admit_exactly_ten(site: &Site) {
    let namespaces = site.team("burst", 4, json!({"hard": {"pods": 10}})).await;
    let peak = Peak::watch(site, "burst").await;
    for round in 0..10 {
        let refusals = site.burst(&namespaces, 80).await;
        assert_eq!(refusals.len(), 70, "round {round}: {refusals:?}");
        let stock_words =
            "exceeded quota: burst, requested: pods=1, used: pods=10, limited: pods=10";
        assert!(refusals.iter().all(|it| it.message.ends_with(stock_words)), "{refusals:?}");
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

async fn a_refusal_by_one_quota_leaves_no_booking_in_another(site: &Site) {
    // The roomy quota comes first by name, so it is booked before the tight one refuses.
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
    let held = site.ledger("both").await;
    for reservation in held["reservations"].as_object().unwrap().values() {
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

async fn dry_runs_book_nothing_and_duplicates_book_once(site: &Site) {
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
    site.create_pod(namespace, "two").await.unwrap();
    assert_refused(
        site.create(namespace, "pods?dryRun=All", pod("", "1")).await,
        403,
        "exceeded quota",
    );
}

async fn a_retry_loop_starves_no_other_namespace_and_its_leaks_expire(site: &Site) {
    let namespaces = site.team("leak", 4, json!({"hard": {"pods": 10}})).await;
    let (looping, honest) = namespaces.split_at(1);
    // The namespace's own quota is checked after every webhook.
    let none = json!({"hard": {"pods": "0"}, "used": {"pods": "0"}});
    site.create(
        &looping[0],
        "resourcequotas",
        json!({"metadata": {"name": "own"}, "spec": {"hard": none["hard"]}}),
    )
    .await
    .unwrap();
    site.patch(&path(&looping[0], "resourcequotas/own/status"), json!({"status": none}))
        .await
        .unwrap();
    eventually("the namespace's quota", async || {
        site.create(&looping[0], "pods?dryRun=All", pod("", "1")).await.err().ok_or("admitted")
    })
    .await;

    let refusals = site.burst(looping, 15).await;
    let leaked = refusals.iter().filter(|it| it.message.contains("exceeded quota: own")).count();
    let held_back =
        refusals.iter().filter(|it| it.message.contains("have not been stored")).count();
    assert_eq!((leaked, held_back), (5, 10), "{refusals:?}");
    assert!(site.burst(&honest[..1], 5).await.is_empty());

    site.expect_settled("leak", json!({"pods": "5"})).await;
    assert_eq!(site.burst(honest, 20).await.len(), 15);
}

async fn a_quota_over_a_thousand_namespaces_stays_small(site: &Site) {
    let namespaces = site.team("wide", 1000, json!({"hard": {"pods": 10}})).await;
    let some: Vec<_> = namespaces.into_iter().step_by(25).collect();
    assert_eq!(site.burst(&some, 40).await.len(), 30);
    assert_eq!(site.ledger("wide").await["members"].as_array().unwrap().len(), 1000);
    for object in [ledger_path("wide"), format!("{QUOTAS}/wide")] {
        let bytes = site.get(&object).await.unwrap().to_string().len();
        assert!(bytes < 32 << 10, "{object} has {bytes} bytes");
    }
}
