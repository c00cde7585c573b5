//! Budgets of hours, and showback. A pod of 3,600 cores spends an hour each second.

use jiff::Timestamp;
use purser_tests::quota_cluster::{
    QUOTAS, QuotaCluster, assert_refused, is_waiting, ledger_path, path, pod, share_path,
};
use purser_tests::{Running, binary, eventually, run, sample};
use serde_json::{Value, json};

const CPU: &str = "requests.cpu";
const FLAGS: [&str; 4] = [
    "--usage-interval=2s",
    "--leader-elect-lease-duration=3s",
    "--leader-elect-renew-deadline=2s",
    "--leader-elect-retry-period=300ms",
];

fn seconds(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<Timestamp>().unwrap().as_second()
}

/// A day that does not end during the test.
fn budget(hours: u32) -> Value {
    let zone = if (6..18).contains(&(Timestamp::now().as_second() / 3600 % 24)) {
        "UTC"
    } else {
        "Etc/GMT+12"
    };
    json!({"period": "Day", "timeZone": zone, "hours": {CPU: hours}})
}

/// Returns when the pod was bound.
async fn start_pod(cluster: &QuotaCluster, namespace: &str, name: &str) -> i64 {
    let mut pod = pod(name, "3600");
    pod["spec"]["nodeName"] = json!("one");
    seconds(&cluster.create(namespace, "pods", pod).await.unwrap()["metadata"]["creationTimestamp"])
}

/// Returns when the pod ended.
async fn finish_pod(cluster: &QuotaCluster, namespace: &str, name: &str) -> i64 {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let container = json!({"name": "app", "image": "pause", "imageID": "", "ready": false, "restartCount": 0, "state": {"terminated": {"exitCode": 0, "finishedAt": now}}});
    let status = json!({"status": {"phase": "Succeeded", "containerStatuses": [container]}});
    cluster.patch(&path(namespace, &format!("pods/{name}/status")), status).await.unwrap();
    now.as_second()
}

async fn counted_past(cluster: &QuotaCluster, quota: &str, time: i64) -> Value {
    eventually("the hours to be stored", async || {
        let budget =
            cluster.get(&format!("{QUOTAS}/{quota}")).await.unwrap()["status"]["budget"].take();
        if seconds(&budget["countedUntil"]) >= time { Ok(budget) } else { Err(budget) }
    })
    .await
}

#[tokio::test]
async fn spent_hours_refuse_warn_or_queue_until_a_raise() {
    let cluster = QuotaCluster::start().await;
    cluster.allow_queues().await;
    let replica = cluster.replica(&[]).await;
    tokio::join!(
        cluster.team("deny", 1, json!({"budget": budget(2)})),
        cluster.team("warn", 1, json!({"enforcement": "Warn", "budget": budget(2)})),
        cluster.queued_team("queue", 1, json!({"budget": budget(2)})),
    );
    for team in ["deny", "warn", "queue"] {
        start_pod(&cluster, &format!("{team}-0"), "running").await;
    }
    let words = "which has spent its budget of requests.cpu hours until 20";
    for team in ["deny", "warn", "queue"] {
        cluster
            .expect_value(
                &share_path(&format!("{team}-0"), team),
                "/status/budget/exhausted",
                json!([CPU]),
            )
            .await;
    }
    assert_refused(cluster.create_pod("deny-0", "").await, 403, words);
    cluster.create("deny-0", "pods", pod("free", "0")).await.unwrap();
    let warned = cluster
        .kubectl(
            &["create", "--validate=false", "-n", "warn-0", "-f-"],
            &pod("late", "1").to_string(),
        )
        .await;
    assert!(warned.code == Some(0) && warned.stderr.contains(words), "{warned:?}");
    assert!(is_waiting(&cluster.create_pod("queue-0", "waiting").await.unwrap()));
    assert_refused(cluster.ungate("queue-0", "waiting").await, 403, words);
    let service = format!("--quota-sync={}", replica.service.grpc_url());
    let checked = run(
        binary("purser"),
        &["quota", "check", &service, "-n", "deny-0", "-f-"],
        &pod("one", "1").to_string(),
    )
    .await;
    assert!(
        checked.code == Some(1) && checked.stdout.contains("has spent its budget"),
        "{checked:?}"
    );

    cluster.delete(&ledger_path("deny")).await;
    eventually("the new ledger", async || {
        let refusal = cluster.create_pod("deny-0", "").await.unwrap_err();
        if refusal.message.contains(words) { Ok(()) } else { Err(refusal) }
    })
    .await;
    cluster
        .patch(&format!("{QUOTAS}/queue"), json!({"spec": {"budget": {"hours": {CPU: 3600}}}}))
        .await
        .unwrap();
    cluster.expect_started("queue-0", &["running", "waiting"]).await;
    let gateway = Running::start("metrics-gateway", &[&service]).await;
    eventually("the budget's metrics", async || {
        let metrics = gateway.metrics().await;
        let found = ["spent_hours", "remaining_hours", "runs_out_timestamp_seconds"].map(|it| {
            sample(
                &metrics,
                &format!("purser_cluster_quota_budget_{it}{{quota=\"queue\",resource=\"{CPU}\"}}"),
            )
        });
        let [Some(spent), Some(remaining), Some(runs_out)] = found else { return Err(found) };
        assert_eq!(spent + remaining, 3600.0);
        assert!(
            (3000.0..3600.0).contains(&(runs_out - Timestamp::now().as_second() as f64)),
            "{found:?}"
        );
        Ok(())
    })
    .await;
    let listed = run(binary("purser"), &["quota", &service], "").await.success();
    assert!(listed.contains("spent until 20") && listed.contains("runs out at 20"), "{listed}");

    cluster
        .patch(&format!("{QUOTAS}/warn"), json!({"spec": {"budget": {"timeZone": "Mars/Olympus"}}}))
        .await
        .unwrap();
    cluster.expect_reason("warn", "UnknownTimeZone").await;
    let bad = json!({"spec": {"budget": {"hours": {"services": 1}}}});
    assert_refused(
        cluster.patch(&format!("{QUOTAS}/warn"), bad).await,
        422,
        "services: each name must be pods or a request",
    );
}

#[tokio::test]
async fn hours_are_counted_once_through_a_failover_an_outage_and_a_lost_aggregator() {
    let (cluster, mut aggregator) =
        tokio::join!(QuotaCluster::start(), Running::start("stats-aggregator", &[]));
    let address = format!("--stats-aggregator={}", aggregator.grpc_url());
    let ([mut first, mut second], _alternator) =
        cluster.pair(&[&FLAGS[..], &[&*address]].concat()).await;
    cluster.team("team", 1, json!({"hard": {CPU: 9000}, "budget": budget(100_000)})).await;
    cluster.namespace("unlimited", json!({})).await;
    let began = start_pod(&cluster, "team-0", "steady").await;
    let outsider_began = start_pod(&cluster, "unlimited", "outsider").await;
    let usage = async |by: &str, format: &str| {
        run(binary("purser"), &["usage", &address, "--since=2h", "--by", by, "-o", format], "")
            .await
            .success()
    };
    eventually("the first usage", async || {
        usage("quota", "table").await.contains("team").then_some(()).ok_or("none")
    })
    .await;

    // This pod comes and goes while only the follower can see it, and nothing can be reported.
    let brief_began = start_pod(&cluster, "team-0", "brief").await;
    first.service.process.kill();
    aggregator.process.kill();
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    let brief_ended = finish_pod(&cluster, "team-0", "brief").await;
    cluster.delete(&path("team-0", "pods/brief")).await;
    let counted = counted_past(&cluster, "team", brief_ended).await;
    let expected = |until: i64| (until - began + brief_ended - brief_began) as f64;
    assert_eq!(
        (counted["spent"][CPU].as_f64(), &counted["unseenSeconds"]),
        (Some(expected(seconds(&counted["countedUntil"]))), &json!(0))
    );
    aggregator.restart().await;
    let rows = async |by: &str| serde_json::from_str::<Value>(&usage(by, "json").await).unwrap();
    let expect_hours = async |by: &str, key: &str, name: &str, hours: f64| {
        eventually(&format!("{hours} hours of {name}"), async || {
            let rows = rows(by).await;
            let row = rows["usage"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it[key] == name && it["resource"] == CPU);
            row.filter(|it| (it["hours"].as_f64().unwrap() - hours).abs() < 1e-6)
                .cloned()
                .ok_or(rows)
        })
        .await
    };
    expect_hours("workload", "workload", "Pod/brief", (brief_ended - brief_began) as f64).await;

    second.service.process.kill();
    let (ended, outsider_ended) = tokio::join!(
        finish_pod(&cluster, "team-0", "steady"),
        finish_pod(&cluster, "unlimited", "outsider")
    );
    second.service.restart().await;
    let counted = counted_past(&cluster, "team", ended).await;
    assert!(
        counted["spent"][CPU].as_f64() == Some(expected(ended))
            && counted["unseenSeconds"].as_i64() > Some(0),
        "{counted}"
    );
    let row = expect_hours("quota", "quota", "team", expected(ended)).await;
    assert_eq!((row["peak"].as_f64(), row["limit"].as_f64()), (Some(7200.0), Some(9000.0)));
    expect_hours("namespace", "namespace", "team-0", expected(ended)).await;
    expect_hours("namespace", "namespace", "unlimited", (outsider_ended - outsider_began) as f64)
        .await;
    assert!(usage("workload", "csv").await.contains(",team-0,,Pod/steady,requests.cpu,"));
}
