//! What AKS and OpenShift do to the webhook and the ledgers, on a real API server.

use std::time::Duration;

use purser_tests::quota_cluster::{QUOTAS, QuotaCluster, WEBHOOK_CONFIG, assert_refused};
use purser_tests::{Options, binary, eventually};
use serde_json::{Value, json};

/// Applies `edit` to every entry, for as long as `work` takes. Returns how often that changed any.
async fn while_editing(
    cluster: &QuotaCluster,
    edit: impl Fn(&mut Value),
    work: impl Future<Output = ()>,
) -> usize {
    let mut edits = 0;
    let editing = async {
        loop {
            let mut config = cluster.get(WEBHOOK_CONFIG).await.unwrap();
            let before = config.clone();
            config["webhooks"].as_array_mut().unwrap().iter_mut().for_each(&edit);
            if config != before && cluster.send("PUT", WEBHOOK_CONFIG, config).await.is_ok() {
                edits += 1;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        () = editing => {}
        () = work => {}
    }
    edits
}

fn aks_terms() -> [Value; 2] {
    [("control-plane", "true"), ("kubernetes.azure.com/managedby", "aks")]
        .map(|(key, value)| json!({"key": key, "operator": "NotIn", "values": [value]}))
}

fn add_aks_terms(entry: &mut Value) {
    let terms = entry["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap();
    let missing = Vec::from_iter(aks_terms().into_iter().filter(|it| !terms.contains(it)));
    terms.extend(missing);
}

#[tokio::test]
async fn a_platforms_terms_are_kept_and_other_changes_are_repaired_ever_more_slowly() {
    let cluster = QuotaCluster::start().await;
    let _replica = cluster.replica(&[]).await;
    cluster.team("team", 2, json!({"hard": {"pods": 0}})).await;
    let config = cluster.get(WEBHOOK_CONFIG).await.unwrap();
    assert_eq!(config["metadata"]["annotations"]["admissions.enforcer/disabled"], "true");

    let edits = while_editing(&cluster, add_aks_terms, async {
        let label = async |value| {
            let labels = json!({"metadata": {"labels": {"control-plane": value}}});
            cluster.patch("/api/v1/namespaces/team-1", labels).await.unwrap();
        };
        label(json!("true")).await;
        let condition = cluster.expect_reason("team", "NamespacesNotCovered").await;
        assert!(condition["message"].as_str().unwrap().contains("such as team-1: "), "{condition}");
        cluster.team("other", 1, json!({"hard": {"secrets": 0}})).await;
        assert_refused(cluster.create_pod("team-0", "").await, 403, "exceeded quota: team");
        label(Value::Null).await;
        cluster.expect_reason("team", "Enforcing").await;
    })
    .await;
    assert_eq!(edits, 1, "the terms were taken out, or new entries lacked them");

    let distrust =
        |entry: &mut Value| _ = entry["clientConfig"].as_object_mut().unwrap().remove("caBundle");
    let edits = while_editing(&cluster, distrust, async {
        cluster.expect_reason("team", "WebhookModified").await;
        tokio::time::sleep(Duration::from_secs(4)).await;
    })
    .await;
    assert!((2..=12).contains(&edits), "{edits}");
    // The status may still speak of the repair before the last edit, so only a request can tell.
    eventually("the last repair", async || {
        let refusal = cluster.create_pod("team-1", "").await.unwrap_err();
        if refusal.message.contains("exceeded quota: team") { Ok(()) } else { Err(refusal) }
    })
    .await;
    cluster.expect_reason("team", "Enforcing").await;
    for entry in cluster.get(WEBHOOK_CONFIG).await.unwrap()["webhooks"].as_array().unwrap() {
        assert!(
            entry["namespaceSelector"]["matchExpressions"]
                .as_array()
                .unwrap()
                .ends_with(&aks_terms())
        );
    }
}

#[tokio::test]
async fn a_configuration_that_keeps_being_deleted_is_made_ever_more_slowly() {
    let cluster = QuotaCluster::start().await;
    let _replica = cluster.replica(&[]).await;
    cluster.team("team", 1, json!({"hard": {"pods": 0}})).await;
    let deleting = async {
        loop {
            if cluster.get(WEBHOOK_CONFIG).await.is_ok() {
                cluster.delete(WEBHOOK_CONFIG).await;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        () = deleting => {}
        _ = cluster.expect_reason("team", "WebhookModified") => {}
    }
    cluster.expect_reason("team", "Enforcing").await;
}

#[tokio::test]
async fn a_quota_that_is_made_again_takes_over_its_ledger_where_owners_are_guarded() {
    let apiserver_args =
        vec!["--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into()];
    let options = Options { apiserver_args, ..Options::default() };
    let cluster = QuotaCluster::start_with(&options, binary("purser")).await;
    let _replica = cluster.replica(&[]).await;
    cluster.team("team", 1, json!({"hard": {"pods": 5}})).await;
    // No garbage collector runs, so the ledger stays.
    cluster.delete(&format!("{QUOTAS}/team")).await;
    cluster.add_quota("team", json!({"hard": {"pods": 0}})).await;
    cluster.expect_reason("team", "Enforcing").await;
    assert_refused(cluster.create_pod("team-0", "").await, 403, "exceeded quota: team");
}
