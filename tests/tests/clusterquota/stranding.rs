//! No pod is left behind the gate, whatever happens to quota-sync or its rights.

use purser_tests::quota_cluster::{
    MUTATING_CONFIG, QUOTAS, QuotaCluster, WEBHOOK_CONFIG, assert_refused, is_waiting, path,
    share_path,
};
use purser_tests::{Output, binary, eventually, run};
use serde_json::json;

const QUICK_ELECTION: [&str; 3] = [
    "--leader-elect-lease-duration=3s",
    "--leader-elect-renew-deadline=2s",
    "--leader-elect-retry-period=300ms",
];

async fn release(cluster: &QuotaCluster, args: &[&str]) -> Output {
    let mut command = binary("purser");
    command.args(["quota", "release", "--kubeconfig"]).arg(&cluster.kubeconfig);
    run(command, args, "").await
}

async fn add_waiting(cluster: &QuotaCluster, name: &str) {
    cluster.expect_gating("team-0", true).await;
    eventually("a waiting pod", async || {
        cluster.create_pod("team-0", name).await.map(|it| assert!(is_waiting(&it)))
    })
    .await;
}

async fn expect_no_mutating_webhook(cluster: &QuotaCluster) {
    eventually("the mutating webhook to go", async || {
        cluster.get(MUTATING_CONFIG).await.err().ok_or("it is there")
    })
    .await;
}

#[tokio::test]
async fn a_queue_needs_its_rights_and_obeys_the_emergency_command() {
    let cluster = QuotaCluster::start().await;
    let _replica = cluster.replica(&[]).await;
    let quota = format!("{QUOTAS}/team");
    cluster.team("team", 1, json!({"enforcement": "Queue", "hard": {"pods": 1}})).await;
    let status =
        cluster.expect_value(&quota, "/status/conditions/2/reason", json!("Forbidden")).await;
    assert!(
        status["status"]["conditions"][2]["message"]
            .as_str()
            .unwrap()
            .contains("may not patch pods"),
        "{status}"
    );
    cluster.expect_value(&share_path("team-0", "team"), "/status/enforcement", json!("Deny")).await;
    cluster.create_pod("team-0", "a").await.unwrap();
    assert_refused(cluster.create_pod("team-0", "").await, 403, "exceeded quota: team");
    expect_no_mutating_webhook(&cluster).await;

    cluster.allow_queues().await;
    add_waiting(&cluster, "b").await;
    let entry = cluster.get(MUTATING_CONFIG).await.unwrap()["webhooks"][0].take();
    assert_eq!((&entry["failurePolicy"], &entry["timeoutSeconds"]), (&json!("Ignore"), &json!(1)));
    let off = json!({"metadata": {"annotations": {"purser.dev/disabled": "true"}}, "webhooks": []});
    cluster.patch(WEBHOOK_CONFIG, off.clone()).await.unwrap();
    cluster.expect_started("team-0", &["a", "b"]).await;
    expect_no_mutating_webhook(&cluster).await;

    cluster.delete(WEBHOOK_CONFIG).await;
    add_waiting(&cluster, "c").await;
    cluster.patch(MUTATING_CONFIG, off).await.unwrap();
    // An edit of the spec has the leader look at once.
    cluster.patch(&quota, json!({"spec": {"hard": {"pods": 3}}})).await.unwrap();
    cluster.expect_value(&quota, "/status/conditions/2/reason", json!("Disabled")).await;
    cluster.expect_started("team-0", &["a", "b", "c"]).await;
    assert_refused(cluster.create_pod("team-0", "").await, 403, "exceeded quota: team");
}

#[tokio::test]
async fn pods_are_released_after_an_outage_or_with_no_service_at_all() {
    let cluster = QuotaCluster::start().await;
    cluster.allow_queues().await;
    let mut replica = cluster.replica(&QUICK_ELECTION).await;
    let spec = json!({"enforcement": "Queue", "hard": {"pods": 1}});
    cluster.queued_team("team", 1, spec.clone()).await;
    assert!(
        !is_waiting(&cluster.create_pod("team-0", "a").await.unwrap()),
        "the leader gated a pod that fits"
    );
    add_waiting(&cluster, "b").await;
    replica.service.process.kill();
    cluster.delete(&format!("{QUOTAS}/team")).await;
    replica.service.restart().await;
    cluster.expect_started("team-0", &["a", "b"]).await;
    expect_no_mutating_webhook(&cluster).await;

    cluster.add_quota("team", spec).await;
    add_waiting(&cluster, "c").await;
    let refused = release(&cluster, &[]).await;
    assert!(
        refused.code == Some(1) && refused.stdout.contains("exceeded quota: team"),
        "{refused:?}"
    );
    replica.service.process.kill();
    cluster
        .patch(&path("team-0", "pods/c"), json!({"metadata": {"labels": {"not": "reviewed"}}}))
        .await
        .unwrap();
    assert_eq!(release(&cluster, &["--dry-run"]).await.success(), "team-0/c\n1 pod waiting.\n");
    let blocked = release(&cluster, &[]).await;
    assert!(
        blocked.code == Some(1)
            && blocked.stdout.contains("is in the way")
            && blocked.stdout.contains("add --turn-off"),
        "{blocked:?}"
    );
    assert!(
        release(&cluster, &["--turn-off"])
            .await
            .success()
            .starts_with("1 pod released.\nThe webhooks are off.")
    );
    assert!(!is_waiting(&cluster.create_pod("team-0", "d").await.unwrap()));
    cluster.expect_started("team-0", &["a", "b", "c", "d"]).await;
}
