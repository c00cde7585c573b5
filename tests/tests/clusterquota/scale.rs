//! Many quotas and wide ones: what is stored stays small, and nothing stops being enforced.

use futures::{StreamExt, stream};
use purser_tests::eventually;
use purser_tests::quota_cluster::{
    QUOTAS, QuotaCluster, WEBHOOK_CONFIG, assert_refused, ledger_path, path, pod, share_path,
};
use serde_json::{Value, json};

use crate::faults::QUICK_ELECTION;

/// More than the first release could enforce. The benchmark has 1,000.
const TEAMS: usize = 200;

async fn expect_all_ready(cluster: &QuotaCluster, count: usize) {
    eventually("every quota to be ready", async || {
        let is_ready = |quota: &&Value| {
            let ready = &quota["status"]["conditions"][0];
            ready["status"] == "True"
                && ready["observedGeneration"] == quota["metadata"]["generation"]
        };
        let ready = cluster.items(QUOTAS).await.iter().filter(is_ready).count();
        if ready == count { Ok(()) } else { Err(ready) }
    })
    .await;
}

async fn entries(cluster: &QuotaCluster) -> Vec<Value> {
    cluster.get(WEBHOOK_CONFIG).await.unwrap()["webhooks"].as_array().unwrap().clone()
}

async fn too_large(
    cluster: &QuotaCluster,
    namespace: &str,
) -> Result<Value, purser_tests::quota_cluster::Refused> {
    cluster.create(namespace, "pods?dryRun=All", pod("", "5")).await
}

#[tokio::test]
async fn many_quotas_share_their_entries_and_stay_enforced_through_an_edit_and_a_failover() {
    let cluster = QuotaCluster::start().await;
    let ([mut first, mut second], alternator) = cluster.pair(&QUICK_ELECTION).await;
    let teams = Vec::from_iter((0..TEAMS).map(|number| format!("t{number}")));
    let add = async |team: &String| {
        cluster.namespaces(team, 1).await;
        cluster.add_quota(team, json!({"hard": {"requests.cpu": 2}})).await;
    };
    stream::iter(&teams).for_each_concurrent(8, add).await;
    expect_all_ready(&cluster, TEAMS).await;
    assert_eq!(entries(&cluster).await.len(), 3, "one for creates, one for resizes, and the probe");
    let expect_enforced = async || {
        for team in &teams {
            assert_refused(
                too_large(&cluster, &format!("{team}-0")).await,
                403,
                &format!("exceeded quota: {team},"),
            );
        }
    };

    let edit = json!({"spec": {"hard": {"requests.cpu": 3, "configmaps": 0}}});
    cluster.patch(&format!("{QUOTAS}/t7"), edit).await.unwrap();
    expect_enforced().await;
    expect_all_ready(&cluster, TEAMS).await;
    let config_map = async |namespace| {
        cluster.create(namespace, "configmaps", json!({"metadata": {"name": "a"}})).await
    };
    assert_refused(config_map("t7-0").await, 403, "limited: configmaps=0");

    let (config, epoch) =
        (cluster.get(WEBHOOK_CONFIG).await.unwrap(), cluster.ledger("t7").await["epoch"].take());
    *alternator.backends.lock().unwrap() = vec![second.webhook.address()];
    first.service.process.kill();
    second.leads().await;
    expect_enforced().await;
    cluster.create_pod("t7-0", "").await.unwrap();
    cluster.expect_settled("t7", json!({"requests.cpu": "100m", "configmaps": "0"})).await;
    assert_ne!(cluster.ledger("t7").await["epoch"], epoch);
    assert_eq!(cluster.get(WEBHOOK_CONFIG).await.unwrap(), config);

    second.service.process.kill();
    assert_refused(cluster.create_pod("t8-0", "").await, 500, "failed calling webhook");
    config_map("t8-0").await.unwrap();
    cluster.namespace("other", json!({"team": "none"})).await;
    cluster.create_pod("other", "").await.unwrap();
}

#[tokio::test]
async fn selectors_of_any_shape_cost_one_call_and_hold_for_a_namespace_that_was_just_labelled() {
    let cluster = QuotaCluster::start().await;
    let mut replica = cluster.replica(&[]).await;
    let add = async |key: &str, cpu: u32| {
        let selector = json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
        cluster.add_quota(key, json!({"namespaceSelector": selector, "hard": {"cpu": cpu}})).await;
    };
    cluster.namespace("both", json!({"roomy": "", "tight": ""})).await;
    tokio::join!(add("roomy", 100), add("tight", 2));
    expect_all_ready(&cluster, 2).await;
    assert_refused(too_large(&cluster, "both").await, 403, "exceeded quota: tight,");
    assert_eq!(replica.reviews("fail").await, 1.0);

    // The API server calls for one quota, and the other must hold before any watch shows its label.
    let label_and_create = async |namespace: &str| {
        cluster.namespace(namespace, json!({"roomy": ""})).await;
        eventually("a review", async || {
            cluster.create(namespace, "pods?dryRun=All", pod("", "101")).await.err().ok_or("none")
        })
        .await;
        cluster
            .patch(
                &format!("/api/v1/namespaces/{namespace}"),
                json!({"metadata": {"labels": {"tight": ""}}}),
            )
            .await
            .unwrap();
        assert_refused(too_large(&cluster, namespace).await, 403, "quota: tight,");
    };
    for number in 0..10 {
        label_and_create(&format!("late-{number}")).await;
    }

    // With a key for each quota, the entries name the namespaces.
    stream::iter(0..60)
        .for_each_concurrent(8, async |number| add(&format!("key-{number}"), 1).await)
        .await;
    expect_all_ready(&cluster, 62).await;
    assert_eq!(entries(&cluster).await.len(), 5);
    label_and_create("later").await;
    cluster.namespace("keyed", json!({"key-59": ""})).await;
    assert_refused(too_large(&cluster, "keyed").await, 403, "quota: key-59,");
    eventually("the namespace to be named", async || {
        Some(entries(&cluster).await)
            .filter(|it| !json!(it).to_string().contains("keyed"))
            .map_or(Ok(()), Err)
    })
    .await;
    replica.service.process.kill();
    eventually("it to fail closed", async || {
        too_large(&cluster, "keyed").await.err().ok_or("admitted")
    })
    .await;
    cluster.create_pod("default", "").await.unwrap();
}

#[tokio::test]
async fn a_quota_over_a_thousand_namespaces_has_a_small_ledger() {
    let cluster = QuotaCluster::start().await;
    let (_replicas, _alternator) = cluster.pair(&[]).await;
    let namespaces = cluster.team("wide", 1000, json!({"hard": {"pods": 10}})).await;
    let some: Vec<_> = namespaces.into_iter().step_by(25).collect();
    assert_eq!(cluster.burst(&some, 40).await.len(), 30);
    cluster.expect_settled("wide", json!({"pods": "10"})).await;
    let bytes = cluster.get(&ledger_path("wide")).await.unwrap().to_string().len();
    assert!(bytes < 1024, "{bytes} bytes");

    // A list that is lost is made again, and lets nothing through meanwhile.
    cluster.delete(&path("purser", "configmaps/purser-members-wide")).await;
    assert_eq!(cluster.burst(&some, 40).await.len(), 40);
    cluster.delete_pods(&some).await;
    eventually("a pod", async || cluster.create_pod("wide-999", "").await).await;
    cluster.expect_value(&format!("{QUOTAS}/wide"), "/status/namespaceCount", json!(1000)).await;
    cluster.expect_value(&share_path("wide-999", "wide"), "/status/share/pods", json!("1")).await;

    cluster
        .patch("/api/v1/namespaces/wide-999", json!({"metadata": {"labels": {"team": null}}}))
        .await
        .unwrap();
    cluster.expect_settled("wide", json!({"pods": "0"})).await;
    eventually("its share to go", async || {
        cluster.get(&share_path("wide-999", "wide")).await.err().ok_or("it is there")
    })
    .await;
}
