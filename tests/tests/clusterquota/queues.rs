//! `enforcement: Queue`, with two replicas that get the calls in turn.

use purser_tests::quota_cluster::{
    Alternator, GATE, Peak, QUOTAS, QuotaCluster, Replica, Workload, assert_refused, is_waiting,
    name_of, path, pod, share_path,
};
use purser_tests::{Process, Running, binary, eventually, run, sample};
use serde_json::{Value, json};

purser_tests::scenarios! {
    SideBySide on Fixture:
    a_burst_and_a_job_wait_with_no_refusal_and_everyone_is_told_why,
    namespaces_take_turns_and_a_large_pod_holds_others_back_only_for_a_while,
    what_cannot_wait_or_could_never_fit_is_refused,
    the_gate_comes_off_last_and_only_within_every_quota,
    no_pod_waits_for_a_quota_that_has_changed_or_gone,
}

const MAX_WAITING: usize = 30;

struct Fixture {
    _controllers: Process,
    replicas: [Replica; 2],
    _alternator: Alternator,
    cluster: QuotaCluster,
}

impl Fixture {
    async fn start() -> Self {
        let cluster = QuotaCluster::start().await;
        cluster.allow_queues().await;
        let (replicas, _alternator) =
            cluster.pair(&["--queue-hold=2s", &format!("--max-waiting-pods={MAX_WAITING}")]).await;
        Self { _controllers: cluster.workload_controllers(), replicas, _alternator, cluster }
    }

    async fn purser(&self, args: &[&str]) -> String {
        let mut command = binary("purser");
        command.args(args).arg("--kubeconfig").arg(self.cluster.plane.kubeconfig());
        run(command, &[], "").await.success()
    }

    async fn add(&self, namespace: &str, name: &str, cpu: &str) -> Value {
        self.cluster.create(namespace, "pods", pod(name, cpu)).await.unwrap()
    }

    async fn end(&self, namespace: &str, name: &str) {
        self.cluster.delete(&path(namespace, &format!("pods/{name}"))).await;
    }

    async fn expect_event(&self, namespace: &str, pod: &str, words: &str) {
        eventually(words, async || {
            let events = self
                .cluster
                .items(&path(
                    namespace,
                    &format!("events?fieldSelector=involvedObject.name%3D{pod}"),
                ))
                .await;
            let is_it = |it: &Value| {
                it["reason"] == "WaitingForQuota" && it["message"].as_str().unwrap().contains(words)
            };
            if events.iter().any(is_it) { Ok(()) } else { Err(events) }
        })
        .await;
    }
}

async fn a_burst_and_a_job_wait_with_no_refusal_and_everyone_is_told_why(fixture: &Fixture) {
    let cluster = &fixture.cluster;
    let namespaces = cluster.queued_team("ci", 2, json!({"hard": {"pods": 3}})).await;
    let peak = Peak::watch(cluster, "ci").await;
    assert!(cluster.burst(&namespaces[..1], 12).await.is_empty());
    cluster.expect_settled("ci", json!({"pods": "3"})).await;
    cluster.start_workload(Workload::Job, "ci-1", "build", 5, "1").await;
    let status = cluster
        .expect_value(&format!("{QUOTAS}/ci"), "/status/queue/waitingPods", json!(14))
        .await["status"]
        .take();
    assert!(
        status["queue"]["waitingSince"].is_string() && status["used"]["pods"] == "3",
        "{status}"
    );
    cluster
        .expect_value(&share_path("ci-1", "ci"), "/status/shareQueue/waitingPods", json!(5))
        .await;
    cluster.expect_value(&share_path("ci-1", "ci"), "/status/queue/waitingPods", json!(14)).await;
    let [_, waiting] = cluster.started_and_waiting("ci-1").await;
    fixture.expect_event("ci-1", &waiting[0], "ClusterQuota ci has no room for pods=1").await;

    let why = fixture.purser(&["why", "job/build", "-n", "ci-1"]).await;
    assert!(
        why.contains("0 of 5, and 5 waiting")
            && why.contains("ClusterQuota ci has 14 pods waiting, the oldest for "),
        "{why}"
    );
    let service = format!("--quota-sync={}", fixture.replicas[1].service.grpc_url());
    for target in
        [service.clone(), format!("--kubeconfig={}", cluster.plane.kubeconfig().display())]
    {
        let checked = run(
            binary("purser"),
            &["quota", "check", &target, "-n", "ci-1", "-f-"],
            &pod("one", "1").to_string(),
        )
        .await
        .success();
        assert!(
            checked.contains("has 14 pods waiting") && checked.contains("will have pods wait"),
            "{checked}"
        );
    }
    let listed = run(binary("purser"), &["quota", &service], "").await.success();
    assert!(listed.contains("14 waiting, the oldest for "), "{listed}");
    let gateway = Running::start("metrics-gateway", &[&service]).await;
    eventually("the queue's metrics", async || {
        let metrics = gateway.metrics().await;
        let [pods, wait] = ["waiting_pods", "longest_wait_seconds"]
            .map(|it| sample(&metrics, &format!("purser_cluster_quota_{it}{{quota=\"ci\"}}")));
        if pods == Some(14.0) && wait > Some(0.0) { Ok(()) } else { Err((pods, wait)) }
    })
    .await;

    eventually("the queue to drain", async || {
        let mut waiting = 0;
        for namespace in &namespaces {
            for pod in cluster.items(&path(namespace, "pods")).await {
                waiting += usize::from(is_waiting(&pod));
                if !is_waiting(&pod) {
                    let status = path(namespace, &format!("pods/{}/status", name_of(&pod)));
                    cluster
                        .patch(&status, json!({"status": {"phase": "Succeeded"}}))
                        .await
                        .unwrap();
                }
            }
        }
        if waiting == 0 { Ok(()) } else { Err(waiting) }
    })
    .await;
    assert_eq!(peak.until_now(cluster).await, 3);
    assert_eq!(cluster.failed_creates("ci-1").await, [Value::Null; 0]);
}

async fn namespaces_take_turns_and_a_large_pod_holds_others_back_only_for_a_while(
    fixture: &Fixture,
) {
    let cluster = &fixture.cluster;
    cluster.queued_team("fair", 2, json!({"hard": {"requests.cpu": 64}})).await;
    fixture.add("fair-0", "endless", "12").await;
    fixture.add("fair-0", "first", "52").await;
    cluster.expect_started("fair-0", &["endless", "first"]).await;
    let class = json!({"metadata": {"name": "urgent"}, "value": 1000});
    cluster.send("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", class).await.unwrap();
    for (namespace, name) in [("fair-0", "old"), ("fair-0", "older"), ("fair-1", "late")] {
        assert!(is_waiting(&fixture.add(namespace, name, "52").await));
    }
    let mut urgent = pod("urgent", "52");
    urgent["spec"]["priorityClassName"] = json!("urgent");
    eventually("the class", async || cluster.create("fair-0", "pods", urgent.clone()).await).await;
    cluster.expect_value(&format!("{QUOTAS}/fair"), "/status/queue/waitingPods", json!(4)).await;

    // The newest pod leads its own namespace, and no other.
    fixture.end("fair-0", "first").await;
    cluster.expect_started("fair-1", &["late"]).await;
    fixture.add("fair-1", "later", "52").await;
    fixture.end("fair-1", "late").await;
    cluster.expect_started("fair-0", &["endless", "urgent"]).await;
    fixture.end("fair-0", "urgent").await;
    cluster.expect_started("fair-1", &["later"]).await;
    fixture.end("fair-1", "later").await;
    cluster.expect_started("fair-0", &["endless", "old"]).await;

    fixture.add("fair-0", "large", "60").await;
    fixture.end("fair-0", "older").await;
    fixture.end("fair-0", "old").await;
    assert!(is_waiting(&fixture.add("fair-1", "small", "1").await));
    cluster.expect_started("fair-1", &["small"]).await;
    fixture.end("fair-0", "endless").await;
    cluster.expect_started("fair-0", &["large"]).await;
}

async fn what_cannot_wait_or_could_never_fit_is_refused(fixture: &Fixture) {
    let cluster = &fixture.cluster;
    let namespaces =
        cluster.queued_team("full", 2, json!({"hard": {"requests.cpu": 1, "configmaps": 0}})).await;
    fixture.add("full-0", "running", "1").await;
    cluster.expect_settled("full", json!({"requests.cpu": "1", "configmaps": "0"})).await;
    let (mut pinned, mut daemon) = (pod("", "1"), pod("", "1"));
    pinned["spec"]["nodeName"] = json!("one");
    daemon["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true}]);
    for pod in [pinned, daemon] {
        assert_refused(
            cluster.create("full-0", "pods", pod).await,
            403,
            "exceeded quota: full, requested: requests.cpu=1, used",
        );
    }
    assert_refused(
        cluster.create("full-0", "configmaps", json!({"metadata": {"name": "one"}})).await,
        403,
        "exceeded quota: full",
    );
    assert_refused(
        cluster.create("full-0", "pods", pod("", "2")).await,
        403,
        "would wait for ever",
    );
    assert!(cluster.burst(&namespaces[..1], MAX_WAITING).await.is_empty());
    let refusal = eventually("a full backlog", async || {
        cluster.create("full-0", "pods?dryRun=All", pod("", "1")).await.err().ok_or("admitted")
    })
    .await;
    assert!(refusal.message.contains("30 pods are waiting in namespace full-0"), "{refusal:?}");
    assert!(is_waiting(&fixture.add("full-1", "bystander", "1").await));
}

async fn the_gate_comes_off_last_and_only_within_every_quota(fixture: &Fixture) {
    let cluster = &fixture.cluster;
    cluster.queued_team("gates", 1, json!({"hard": {"pods": 2}})).await;
    cluster.add_quota("gates-cpu", json!({"namespaceSelector": {"matchLabels": {"team": "gates"}}, "hard": {"requests.cpu": 3}})).await;
    cluster.expect_reason("gates-cpu", "Enforcing").await;
    let mut twice = pod("twice", "2");
    twice["spec"]["schedulingGates"] = json!([{"name": "example.com/other"}]);
    let twice = cluster.create("gates-0", "pods", twice).await.unwrap();
    assert_eq!(
        twice["spec"]["schedulingGates"],
        json!([{"name": "example.com/other"}, {"name": GATE}])
    );
    fixture.expect_event("gates-0", "twice", "another scheduling gate").await;
    fixture.add("gates-0", "running", "2").await;
    cluster.expect_started("gates-0", &["running"]).await;

    assert_refused(cluster.ungate("gates-0", "twice").await, 403, "exceeded quota: gates-cpu");
    cluster
        .patch(
            &path("gates-0", "pods/twice"),
            json!({"spec": {"schedulingGates": [{"name": GATE}]}}),
        )
        .await
        .unwrap();
    fixture.end("gates-0", "running").await;
    cluster.expect_started("gates-0", &["twice"]).await;

    cluster.team("plain", 1, json!({"hard": {"pods": 1}})).await;
    let mut own_gate = pod("", "1");
    own_gate["spec"]["schedulingGates"] = json!([{"name": GATE}]);
    assert_refused(
        cluster.create("plain-0", "pods", own_gate).await,
        403,
        "no quota of namespace plain-0 queues pods",
    );
}

async fn no_pod_waits_for_a_quota_that_has_changed_or_gone(fixture: &Fixture) {
    let (cluster, quota) = (&fixture.cluster, format!("{QUOTAS}/gone"));
    for namespace in cluster.queued_team("gone", 3, json!({"hard": {"pods": 1}})).await {
        fixture.add(&namespace, "one", "1").await;
        cluster.expect_started("gone-0", &["one"]).await;
    }
    fixture.add("gone-2", "two", "1").await;
    fixture.add("gone-2", "zero", "1").await;
    cluster
        .patch("/api/v1/namespaces/gone-1", json!({"metadata": {"labels": {"team": null}}}))
        .await
        .unwrap();
    cluster.expect_started("gone-1", &["one"]).await;
    cluster
        .patch(&quota, json!({"spec": {"enforcement": "Deny", "hard": {"pods": 2}}}))
        .await
        .unwrap();
    cluster.expect_started("gone-2", &["one"]).await;
    assert_refused(cluster.ungate("gone-2", "two").await, 403, "exceeded quota: gone");
    cluster.delete(&quota).await;
    cluster.expect_started("gone-2", &["one", "two", "zero"]).await;
}
