//! Deleting old requests. A test can date a condition, but not an object's creation, so the day
//! that an undecided request is kept is left to the unit tests.

use std::fs;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use kube::api::{Patch, PatchParams};
use purser_tests::certs::ca::Ca;
use purser_tests::certs::requests::Draft;
use purser_tests::{ControlPlane, Options, eventually};
use rcgen::date_time_ymd;
use serde_json::{Value, json};

use crate::cluster::{Cluster, assert_nothing_forbidden, audit};

const HOUR: i64 = 3600;

fn ago(seconds: i64) -> String {
    (Timestamp::now() - SignedDuration::from_secs(seconds)).strftime("%FT%TZ").to_string()
}

async fn decided(cluster: &Cluster, name: &str, decision: &str, at: &str) {
    cluster.ask(name, &Draft::named("elsewhere.example/any", name, None, &[])).await;
    cluster.decide(name, decision, Some(at)).await;
}

async fn set_status(cluster: &Cluster, name: &str, status: Value) {
    let patch = Patch::Merge(json!({"status": status}));
    cluster.requests.patch_status(name, &PatchParams::default(), &patch).await.unwrap();
}

async fn issued(cluster: &Cluster, name: &str, age: i64, until_year: i32) {
    decided(cluster, name, "Approved", &ago(age)).await;
    let pem =
        Ca::make(name, None, |leaf| leaf.not_after = date_time_ymd(until_year, 1, 1)).certificate;
    set_status(cluster, name, json!({"certificate": ByteString(pem.into())})).await;
}

async fn only_these_remain(cluster: &Cluster, names: &[&str]) {
    eventually("the cleaner", async || {
        let left: Vec<_> = cluster.list().await.into_keys().collect();
        if left == names { Ok(()) } else { Err(left) }
    })
    .await;
}

async fn cluster_that_logs_deletes(folder: &Path) -> Cluster {
    let rule = json!({"level": "Request", "verbs": ["delete"], "resources": [{"group": "certificates.k8s.io"}]});
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
    fs::write(folder.join("policy"), policy.to_string()).unwrap();
    let apiserver_args = vec![
        format!("--audit-policy-file={}/policy", folder.display()),
        format!("--audit-log-path={}/deletes", folder.display()),
    ];
    Cluster::on(
        ControlPlane::start(&Options { apiserver_args, ..Options::default() }).await.unwrap(),
    )
    .await
}

async fn each_delete_named_a_uid(folder: &Path, deleted: &[Value]) {
    eventually("the API server's audit log", async || {
        let log = fs::read_to_string(folder.join("deletes")).unwrap();
        let calls = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let named: Vec<_> =
            calls.map(|call| call["requestObject"]["preconditions"]["uid"].clone()).collect();
        let found =
            deleted.iter().all(|line| line["uid"].is_string() && named.contains(&line["uid"]));
        if found { Ok(()) } else { Err(log) }
    })
    .await;
}

#[tokio::test]
async fn requests_go_when_their_time_comes_and_only_if_asked() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = cluster_that_logs_deletes(folder.path()).await;
    issued(&cluster, "old-issued", HOUR + 1, 3000).await;
    issued(&cluster, "old-expired", 0, 2020).await;
    decided(&cluster, "old-denied", "Denied", &ago(HOUR + 1)).await;
    decided(&cluster, "old-unissued", "Approved", &ago(24 * HOUR + 1)).await;
    cluster.ask("old-failed", &Draft::client()).await;
    let failed = json!({"type": "Failed", "status": "True", "lastUpdateTime": ago(HOUR + 1)});
    set_status(&cluster, "old-failed", json!({"conditions": [failed]})).await;
    issued(&cluster, "young-issued", HOUR / 2, 3000).await;
    decided(&cluster, "young-denied", "Denied", &ago(HOUR / 2)).await;
    decided(&cluster, "young-unissued", "Approved", &ago(23 * HOUR)).await;
    cluster.ask("young-pending", &Draft::client()).await;

    let mut idle = cluster.signer(Some(&cluster.ca()), &[]).await;
    cluster.approved("young-signed", &Draft::client()).await;
    cluster.issued("young-signed").await;
    idle.terminate().await;
    assert_eq!(cluster.list().await.len(), 10);

    let mut cleaner = cluster.signer(None, &["--clean-requests"]).await;
    let young = ["young-denied", "young-issued", "young-pending", "young-signed", "young-unissued"];
    only_these_remain(&cluster, &young).await;

    let denied = ago(HOUR - 3);
    decided(&cluster, "soon", "Denied", &denied).await;
    only_these_remain(&cluster, &young).await;
    assert!(
        Timestamp::now() >= denied.parse::<Timestamp>().unwrap() + SignedDuration::from_hours(1)
    );

    cleaner.terminate().await;
    let said = |line: &Value| format!("{} {}", line["request"], line["reason"]).replace('"', "");
    let mut deleted: Vec<_> = audit(&cleaner, "deleted").iter().map(said).collect();
    deleted.sort();
    assert_eq!(
        deleted,
        [
            "old-denied Denied",
            "old-expired Expired",
            "old-failed Failed",
            "old-issued Issued",
            "old-unissued NeverIssued",
            "soon Denied"
        ]
    );
    assert_nothing_forbidden(&cleaner);
    each_delete_named_a_uid(folder.path(), &audit(&cleaner, "deleted")).await;
}
