//! Queues and budgets, as a tenant's share shows them.

use super::*;

fn shared(status: Value) -> Cluster {
    let status = with(status, "updatedAt", json!(timestamp(NOW)));
    cpu("99").forbids("ClusterQuota").has([with(
        object("ClusterQuotaShare", "team", Value::Null),
        "status",
        status,
    )])
}

fn full_queue() -> Cluster {
    let queue = json!({"waitingPods": 2, "waitingSince": timestamp(NOW - 125)});
    shared(
        json!({"enforcement": "Queue", "hard": {"cpu": "3"}, "used": {"cpu": "3"}, "share": {"cpu": "0"}, "queue": queue}),
    )
}

#[test]
fn pods_that_can_wait_are_not_refused() {
    let web = |replicas, cpu| workload("Deployment", "web", replicas, cpu);
    full_queue().expect(
        &[web(5, "1")],
        0,
        "ClusterQuota team will have pods wait: cpu would be over by 5",
    );
    full_queue().expect(
        &[web(5, "1")],
        0,
        "ClusterQuota team has 2 pods waiting, the oldest for 2m 5s",
    );
    full_queue().expect(&[web(1, "4")], 1, "over 4");
    full_queue().expect(
        &[with(web(1, "1"), "spec template spec nodeName", json!("one"))],
        1,
        "over 1",
    );
    full_queue().expect(&[web(4999, "1m")], 1, "over 4999m");
    full_queue().has([object("Node", "one", json!({}))]).expect(
        &[with_pod("DaemonSet", pod_spec("1"))],
        1,
        "over 1",
    );
}

#[test]
fn a_spent_budget_stops_new_pods_and_not_those_that_run() {
    let spent = |enforcement: &str| {
        let budget = json!({"hours": {"cpu": "10"}, "exhausted": ["cpu"], "periodEnd": "2027-01-01T00:00:00Z"});
        shared(json!({"enforcement": enforcement, "budget": budget})).runs(workload(
            "Deployment",
            "web",
            1,
            "1",
        ))
    };
    let (same, more) =
        ([workload("Deployment", "web", 1, "1")], [workload("Deployment", "web", 2, "1")]);
    spent("Deny").expect(&same, 0, "");
    spent("Deny").expect(&more, 1, "has spent its budget of cpu hours until 2027-01-01T00:00:00Z");
    spent("Warn").expect(&more, 0, "only warns");
    spent("Queue").expect(&more, 0, "will have pods wait");
    shared(json!({"budget": {"hours": {"cpu": "10"}}})).expect(&more, 0, "");
}

#[test]
fn why_counts_waiting_pods_as_lacking() {
    let gates = json!([{"name": crate::cluster_quota::GATE}]);
    let mut cluster = full_queue().runs(workload("Deployment", "web", 2, "1"));
    cluster
        .objects
        .iter_mut()
        .filter(|it| it["kind"] == "Pod")
        .for_each(|it| it["spec"]["schedulingGates"] = gates.clone());
    let why = cluster.ask(|it| crate::fit::why("deployment/web", NAMESPACE, it)).unwrap();
    assert_eq!((why.current_pods, why.waiting_pods), (0, 2));
    assert_eq!(
        why.findings[0].detail,
        "2 of its pods wait for quota; ClusterQuota team has 2 pods waiting, the oldest for 2m 5s"
    );
    assert_eq!(why.findings[1].detail, "cpu: 3 of 3 used, so its next pod waits");
}
