//! The limit holds, with two replicas that take turns.

use std::time::Duration;

use futures::future::join_all;
use purser_tests::quota_cluster::{
    PairCluster, Peak, QUOTAS, QuotaCluster, Refuser, assert_refused, ledger_path, path, pod,
    share_path,
};
use purser_tests::{eventually, scenarios};
use serde_json::json;

scenarios! {
    SideBySide on PairCluster:
    eighty_parallel_creates_admit_exactly_ten,
    racing_deletes_never_pass_the_limit,
    a_refusal_by_one_quota_leaves_no_reservation_in_another,
    a_relabelled_namespace_brings_its_pods_and_takes_them_away,
    dry_runs_and_duplicates_reserve_nothing,
    a_retry_loop_starves_no_other_namespace_and_its_leaks_expire,
}

async fn eighty_parallel_creates_admit_exactly_ten(cluster: &PairCluster) {
    let namespaces = cluster.team("burst", 4, json!({"hard": {"pods": 10}})).await;
    let peak = Peak::watch(cluster, "burst").await;
    for round in 0..10 {
        let refusals = cluster.burst(&namespaces[..1 + round % 4], 80).await;
        assert_eq!(refusals.len(), 70, "round {round}: {refusals:?}");
        let stock_words = "exceeded quota: burst, requested: pods=1, used: pods=";
        assert!(refusals.iter().all(|it| it.message.contains(stock_words)), "{refusals:?}");
        cluster.delete_pods(&namespaces).await;
        cluster.expect_settled("burst", json!({"pods": "0"})).await;
    }
    assert_eq!(peak.until_now(cluster).await, 10);
    let reviews = join_all(cluster.replicas.iter().map(|replica| replica.reviews("pass"))).await;
    assert!(reviews.iter().all(|count| *count > 20.0), "{reviews:?}");
}

/// Creates pods and deletes them a moment later, for ever. Only `codes` may refuse them.
pub async fn churn(cluster: &QuotaCluster, namespaces: &[String], codes: &[u16]) {
    let client = async |index: usize| loop {
        let namespace = &namespaces[index % namespaces.len()];
        let created = cluster.create_pod(namespace, "").await;
        tokio::time::sleep(Duration::from_millis(rand::random_range(20..200))).await;
        match created {
            Ok(pod) => {
                cluster
                    .delete(&path(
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

async fn racing_deletes_never_pass_the_limit(cluster: &QuotaCluster) {
    let namespaces = cluster.team("race", 4, json!({"hard": {"pods": 10}})).await;
    let peak = Peak::watch(cluster, "race").await;
    assert!(cluster.burst(&namespaces, 10).await.is_empty());
    cluster.delete_pods(&namespaces[..2]).await;
    tokio::select! {
        () = churn(cluster, &namespaces, &[403]) => {}
        () = peak.after(120) => {}
    }
    assert_eq!(peak.until_now(cluster).await, 10);
}

async fn a_refusal_by_one_quota_leaves_no_reservation_in_another(cluster: &QuotaCluster) {
    // The roomy quota comes first by name, so it reserves before the tight one refuses.
    let selector = json!({"matchLabels": {"team": "both"}});
    cluster
        .add_quota("both-tight", json!({"namespaceSelector": selector, "hard": {"pods": 4}}))
        .await;
    let namespaces = cluster.team("both", 2, json!({"hard": {"pods": 100}})).await;
    cluster.expect_reason("both-tight", "Enforcing").await;

    let refusals = cluster.burst(&namespaces, 40).await;
    assert_eq!(refusals.len(), 36);
    assert!(
        refusals.iter().all(|it| it.message.contains("exceeded quota: both-tight,")),
        "{refusals:?}"
    );
    // Read at once, long before anything could expire.
    for reservation in cluster.reservations("both").await {
        let [namespace, name] = ["namespace", "name"].map(|it| reservation[it].as_str().unwrap());
        cluster.get(&path(namespace, &format!("pods/{name}"))).await.unwrap();
    }
    cluster.expect_settled("both", json!({"pods": "4"})).await;
}

async fn a_relabelled_namespace_brings_its_pods_and_takes_them_away(cluster: &QuotaCluster) {
    let members = cluster.team("move", 2, json!({"hard": {"pods": 10, "cpu": 8}})).await;
    let peak = Peak::watch(cluster, "move").await;
    let (late, its_path) = (["move-late".to_owned()], "/api/v1/namespaces/move-late");
    cluster.namespace(&late[0], json!({})).await;
    assert!(
        cluster.burst(&members, 4).await.is_empty() && cluster.burst(&late, 3).await.is_empty()
    );

    let label = async |team| {
        cluster.patch(its_path, json!({"metadata": {"labels": {"team": team}}})).await.unwrap()
    };
    label(json!("move")).await;
    // The API server reviews nothing until its own cache has the label, which is a stated limit.
    eventually("a review", async || {
        cluster.create(&late[0], "pods?dryRun=All", pod("", "9")).await.err().ok_or("not reviewed")
    })
    .await;
    assert_eq!(cluster.burst(&late, 30).await.len(), 27);
    assert_eq!(peak.until_now(cluster).await, 10);

    label(json!(null)).await;
    cluster.expect_settled("move", json!({"pods": "4", "cpu": "400m"})).await;
    assert!(cluster.burst(&late, 10).await.is_empty());
}

async fn dry_runs_and_duplicates_reserve_nothing(cluster: &QuotaCluster) {
    let namespace = &cluster.team("twice", 1, json!({"hard": {"pods": 3}})).await[0];
    let before = cluster.get(&ledger_path("twice")).await.unwrap();
    for _ in 0..12 {
        cluster.create(namespace, "pods?dryRun=All", pod("", "1")).await.unwrap();
    }
    assert_eq!(cluster.get(&ledger_path("twice")).await.unwrap(), before);

    cluster.create_pod(namespace, "one").await.unwrap();
    for duplicate in join_all((0..20).map(|_| cluster.create_pod(namespace, "one"))).await {
        assert_refused(duplicate, 409, "already exists");
    }
    cluster.expect_settled("twice", json!({"pods": "1"})).await;
    assert!(cluster.burst(std::slice::from_ref(namespace), 2).await.is_empty());
    assert_refused(
        cluster.create(namespace, "pods?dryRun=All", pod("", "1")).await,
        403,
        "exceeded quota",
    );
}

/// Waits for the real lifetime of a reservation, 40 s.
async fn a_retry_loop_starves_no_other_namespace_and_its_leaks_expire(cluster: &QuotaCluster) {
    let namespaces = cluster.team("leak", 4, json!({"hard": {"pods": 10}})).await;
    let (looping, honest) = namespaces.split_at(1);
    cluster.refuse_later(Refuser::Webhook, &looping[0]).await;

    for _ in 0..15 {
        cluster.create_pod(&looping[0], "").await.unwrap_err();
    }
    assert_eq!(cluster.reservations("leak").await.len(), 5);
    let words = "used: pods=5, limited: pods=10, reserved: pods=5";
    cluster
        .expect_value(
            &format!("{QUOTAS}/leak"),
            "/status/summary",
            json!("pods: 0/10 (+5 reserved)"),
        )
        .await;
    cluster
        .expect_value(&share_path(&looping[0], "leak"), "/status/shareReserved/pods", json!("5"))
        .await;
    cluster
        .expect_value(&share_path(&honest[0], "leak"), "/status/reserved/pods", json!("5"))
        .await;
    assert!(cluster.burst(&honest[..1], 5).await.is_empty());
    assert_refused(cluster.create_pod(&honest[0], "").await, 403, words);

    cluster.expect_settled("leak", json!({"pods": "5"})).await;
    assert_eq!(cluster.burst(honest, 20).await.len(), 15);
}
