//! What one quota admits, and what it says when it does not.

use serde_json::json;

use super::*;
use crate::WatchError;
use crate::testing::{object, q, timestamp};

const SEE_SHARE: &str = "; see `kubectl get clusterquotashare team -n a`";

#[test]
fn a_pod_that_is_marked_and_not_yet_removed_is_charged_for_5_s() {
    let mut team = Team::new(json!({"hard": {"pods": 1}}));
    let metadata = json!({"namespace": "a", "name": "marked", "deletionTimestamp": timestamp(0), "deletionGracePeriodSeconds": 0});
    team.show("pods", WatchEvent::Applied(object("pods", &json!({"metadata": metadata}))));
    for (millis, admitted) in [(0, 0), (4000, 0), (1000, 1)] {
        team.wait(millis);
        assert_eq!(team.admitted("a", 0..1), admitted, "at {} ms", team.millis);
    }
}

#[test]
fn a_refusal_names_only_what_is_exceeded_and_tells_used_from_reserved() {
    let mut team = Team::new(json!({"hard": {"cpu": "3500m", "pods": 5}}));
    team.store(&Pod::new("b", "old", 2));
    assert_eq!(
        team.refusal(Pod::new("a", "new", 2).create()),
        format!(
            "exceeded quota: team, requested: cpu=2, used: cpu=2, limited: cpu=3500m{SEE_SHARE}"
        )
    );
    assert!(team.admits(&Pod::new("b", "never-stored", 1)));
    team.wait(10_000);
    assert_eq!(
        team.refusal(Pod::new("a", "new", 1).create()),
        format!(
            "exceeded quota: team, requested: cpu=1, used: cpu=2, limited: cpu=3500m, reserved: cpu=1 \
             (for admitted requests that were not stored; returns within 32s){SEE_SHARE}"
        )
    );
}

#[test]
fn a_pod_must_give_each_limited_value_unless_it_is_out_of_scope() {
    let hard = json!({"limits.cpu": 9, "memory": "1Gi", "requests.cpu": 9});
    let pod = Pod::new("a", "new", 1);
    assert_eq!(
        Team::new(json!({"hard": hard})).refusal(pod.create()),
        format!("failed quota: team: must specify limits.cpu for: app; memory for: app{SEE_SHARE}")
    );
    let mut scoped = Team::new(json!({"hard": hard, "scopes": ["Terminating"]}));
    assert!(scoped.admits(&pod) && scoped.ledger().reservations.is_empty());
}

#[test]
fn an_update_pays_for_its_increase_until_a_later_version_is_counted() {
    let mut team = Team::new(json!({"hard": {"cpu": 5}}));
    let old = Pod::new("a", "web", 3);
    team.store(&old);
    let resized = |cpu| Pod { cpu, ..old.clone() }.request(&format!("to-{cpu}"), Some(&old));
    assert!(resized(2).adds_nothing() && !resized(4).adds_nothing());
    assert!(team.refusal(resized(6)).contains("requested: cpu=3, used: cpu=3"));
    assert_eq!(team.call(resized(5)).0.answer, Answer::Admit(Vec::new()));
    team.wait(1000);
    assert_eq!(team.ledger().reserved("cpu"), q("2"));
    team.store(&Pod { cpu: 5, version: 2, ..old });
    assert_eq!((team.ledger().used["cpu"], team.ledger().reservations.len()), (q("5"), 0));
}

#[test]
fn a_warning_quota_reserves_what_it_would_refuse_and_never_waits() {
    let mut team = Team::new(json!({"hard": {"pods": 4}, "enforcement": "Warn"}));
    let calls = (0..6).map(|name| team.call(Pod::new("a", name, 1).of("web").create()));
    let warned =
        Vec::from_iter(calls.map(|(it, took)| (it.answer != Answer::Admit(Vec::new()), took)));
    assert_eq!(warned, [false, false, false, false, true, true].map(|it| (it, 0)));
    assert_eq!(team.ledger().reserved("pods"), q("6"));
}

#[test]
fn a_stuck_workload_holds_two_pods_and_is_then_answered_at_once() {
    let mut team = Team::new(json!({"hard": {"cpu": 64}}));
    let pod = |name| Pod::new("a", name, 2).of("stuck");
    let retries = Vec::from_iter((0..5).map(|name| team.call(pod(name).create())));
    assert_eq!(Vec::from_iter(retries.iter().map(|it| it.1)), [0, 0, 260, 0, 0]);
    let words = "failed quota: team: requests admitted for this workload have not been stored, so a later \
        check may be refusing them; requests: 2, reserved: cpu=4 (returns within 41s)";
    assert_eq!(retries[4].0.answer, Answer::Refuse(format!("{words}{SEE_SHARE}")));
    assert_eq!(team.ledger().reserved("cpu"), q("4"));

    // Beside it, the next one is found out sooner, and an honest one is not held up.
    let took = (5..8).map(|name| team.call(pod(name).of("next").create()).1);
    assert_eq!(Vec::from_iter(took), [0, 0, 30]);
    assert_eq!(team.call(pod(8).of("honest").create()).0.answer, Answer::Admit(Vec::new()));
}

/// Sends pods all at once, and stores those that are admitted and `is_stored`, 5 ms later each time.
/// Returns how many were admitted in each of those rounds.
fn burst(
    team: &mut Team,
    pods: impl Iterator<Item = Pod>,
    is_stored: impl Fn(&Pod) -> bool,
) -> Vec<usize> {
    let (mut calls, mut rounds) =
        (Vec::from_iter(pods.map(|pod| (team.begin(pod.create()), pod))), Vec::new());
    while !calls.is_empty() {
        let mut admitted = Vec::new();
        calls.retain_mut(|(call, pod)| {
            let decision = team.advance(call, pod.namespace);
            admitted.extend(
                decision
                    .iter()
                    .filter(|it| matches!(it.answer, Answer::Admit(_)))
                    .map(|_| pod.clone()),
            );
            decision.is_none()
        });
        team.millis += 5;
        admitted.iter().filter(|it| is_stored(it)).for_each(|pod| team.store(pod));
        rounds.extend(Some(admitted.len()).filter(|it| *it > 0));
    }
    rounds
}

#[test]
fn an_honest_batch_doubles_with_every_round_trip() {
    let mut team = Team::new(json!({"hard": {"pods": 1000}}));
    let pods = (0..64).map(|name| Pod::new("a", name, 1).of("web"));
    assert_eq!(burst(&mut team, pods, |_| true), [2, 4, 8, 16, 32, 2]);
}

#[test]
fn a_batch_that_is_refused_midway_holds_one_more_pod_for_each_that_was_stored() {
    let mut team = Team::new(json!({"hard": {"pods": 1000}}));
    burst(&mut team, (0..32).map(|name| Pod::new("a", name, 1).of("web")), |pod| pod.name == "0");
    team.wait(1000);
    assert_eq!(team.ledger().reserved("pods"), q("3"));
}

#[test]
fn one_stored_pod_does_not_lift_its_namespaces_share() {
    let mut team = Team::new(json!({"hard": {"pods": 21}}));
    burst(&mut team, (0..40).map(|name| Pod::new("a", name, 1)), |pod| pod.name == "0");
    team.wait(1000);
    assert_eq!(team.ledger().reserved("pods"), q("10"));
}

#[test]
fn a_stuck_workload_holds_two_pods_in_a_slow_namespace_too() {
    let mut team = Team::new(json!({"hard": {"pods": 1000}}));
    assert!(team.admits(&Pod::new("a", "slow", 1)));
    team.wait(2000);
    team.store(&Pod::new("a", "slow", 1));
    assert_eq!((0..9).filter(|name| team.admits(&Pod::new("a", name, 1).of("stuck"))).count(), 2);
}

#[test]
fn a_controller_that_begins_with_many_pods_is_not_refused_beside_a_slow_webhook() {
    let mut team = Team::new(json!({"hard": {"pods": 1000}}));
    let of_spark = |name| {
        let pod = Pod::new("a", name, 1).of("driver");
        team.begin(
            request(&pod.uid, "pods", "a", &pod.json().replace("ReplicaSet", "Pod"), None).unwrap(),
        )
    };
    let mut calls = Vec::from_iter((0..10).map(of_spark));
    for _ in 0..10 {
        calls.retain_mut(|call| team.advance(call, "a").is_none());
        team.millis += 100;
    }
    assert_eq!((calls.len(), team.ledger().reserved("pods")), (0, q("10")));
}

#[test]
fn a_watch_that_is_behind_does_not_make_a_workload_stuck() {
    let mut team = Team::new(json!({"hard": {"pods": 1000}}));
    for name in 0..10 {
        let pod = Pod::new("a", name, 1).of("web");
        assert!(team.admits(&pod), "{name}");
        team.pods.push(pod);
        team.wait(1000);
    }
}

#[test]
fn a_slow_webhook_beside_ours_does_not_make_a_workload_stuck() {
    let mut team = Team::new(json!({"hard": {"pods": 1000}}));
    let pod = |name| Pod::new("a", name, 1).of("web");
    assert!(team.admits(&pod(0)));
    team.wait(2000);
    team.store(&pod(0));
    for name in 1..5 {
        let (decision, took) = team.call(pod(name).create());
        assert!(
            decision.answer == Answer::Admit(Vec::new()) && took < 1000,
            "{decision:?} in {took} ms"
        );
    }
}

#[test]
fn retries_of_one_name_hold_one_pod_and_a_bounded_part_of_the_ledger() {
    let mut team = Team::new(json!({"hard": {"pods": 1000}}));
    let mut retry = |uid: &u32| {
        team.wait(1000);
        team.admits(&Pod { uid: uid.to_string(), ..Pod::new("a", "web-0", 1).of("web") })
    };
    assert_eq!((0..30).filter(&mut retry).count(), later_refusals::MAX_OVERDUE_RETRIES);
    assert_eq!(team.ledger().reserved("pods"), q("1"));
}

#[test]
fn a_namespace_holds_half_of_what_remains_and_is_then_refused_at_once() {
    let mut team = Team::new(json!({"hard": {"pods": 10}}));
    assert_eq!(team.admitted("a", 0..6), 5);
    let (decision, took) = team.call(Pod::new("a", 6, 1).create());
    assert!(
        matches!(&decision.answer, Answer::Refuse(it) if it.contains("in this namespace"))
            && took == 0
    );
    assert_eq!(team.admitted("b", 0..1), 1);
}

#[test]
fn an_honest_burst_in_one_namespace_fills_the_quota() {
    let mut team = Team::new(json!({"hard": {"pods": 10}}));
    assert_eq!(
        burst(&mut team, (0..80).map(|name| Pod::new("a", name, 1)), |_| true),
        [5, 3, 1, 1]
    );
}

#[test]
fn a_namespace_that_keeps_leaking_is_told_why_it_cannot_have_the_last_pod() {
    let mut team = Team::new(json!({"hard": {"pods": 1}}));
    for round in 0..2 {
        assert_eq!(team.admitted("a", round..round + 1), 1);
        team.wait(40_000);
    }
    assert!(
        team.refusal(Pod::new("a", 9, 1).create())
            .contains("may reserve only half of what remains")
    );
    assert_eq!(team.admitted("b", 0..1), 1);
}

#[test]
fn a_retry_loop_that_goes_on_holds_the_last_pod_ever_more_seldom() {
    let (mut team, mut held) = (Team::new(json!({"hard": {"pods": 1}})), 0);
    for round in 0..360 {
        team.admitted("a", round..round + 1);
        held += team.ledger().reservations.len();
        team.wait(10_000);
    }
    assert!(held > 0 && held * 6 < 360, "it held the pod in {held} of 360 rounds");
}

#[test]
fn one_small_leak_holds_up_no_request_that_leaves_something() {
    let admits = |cpu| {
        let mut team = Team::new(json!({"hard": {"cpu": 80}}));
        assert_eq!(team.admitted("a", 0..1), 1);
        team.admits(&Pod::new("a", "large", cpu))
    };
    assert_eq!([78, 79].map(admits), [true, false]);
}

#[test]
fn a_stalled_kind_stops_only_its_own_names() {
    let mut team = Team::new(json!({"hard": {"pods": 9, "secrets": 9}}));
    team.show(
        "secrets",
        WatchEvent::Failed(WatchError {
            cause: purser_kubernetes_core::WatchCause::Forbidden,
            message: String::new(),
        }),
    );
    let secret = |name: &str| {
        let secret = json!({"metadata": {"namespace": "a", "name": name, "uid": name}});
        request(name, "secrets", "a", &secret.to_string(), None).unwrap()
    };
    assert_eq!(team.call(secret("one")).0.answer, Answer::Admit(Vec::new()));

    team.select(["c"], &["team"]);
    team.wait(1000);
    assert_eq!(team.refusal(secret("two")), "status unknown for quota: team, resources: secrets");
    assert_eq!(team.admitted("c", 0..1), 1);
}

#[test]
fn stalled_claims_keep_only_the_devices_of_a_counted_pod_reserved() {
    let gpu = "requests.example.com/gpu";
    let mut team = Team::new(json!({"hard": {CPU: 9, gpu: 9}}));
    let rules = crate::Rules::of(purser_kubernetes_core::KubernetesVersion(1, 36));
    team.replica.set_rules(rules);
    team.list();
    let cause = purser_kubernetes_core::WatchCause::Forbidden;
    let failure = WatchEvent::Failed(WatchError { cause, message: String::new() });
    team.show("resourceclaims.resource.k8s.io", failure);

    let pod =
        Pod::new("a", "train", 1).json().replace(r#""cpu""#, r#""example.com/gpu": "2", "cpu""#);
    let decision = team.call(request("call", "pods", "a", &pod, None).unwrap()).0;
    assert_eq!(decision.answer, Answer::Admit(Vec::new()));
    let stored = crate::Kind::new("", "pods").evaluate(&pod, crate::Detail::Whole, rules).unwrap();
    team.show("pods", WatchEvent::Applied(stored));
    team.wait(60_000);
    let ledger = team.ledger();
    let charged =
        [ledger.used()[CPU], ledger.reserved(CPU), ledger.used()[gpu], ledger.reserved(gpu)];
    assert_eq!(charged, [1, 0, 0, 2].map(crate::Quantity::whole));
}

#[test]
fn every_field_of_a_review_is_bounded() {
    let long = "x".repeat(1 << 20);
    let pod = Pod::new("a", "new", 1);
    let many = Value::from_iter((0..201).map(|number| (format!("example.com/r{number}"), "1")));
    let with_spec = |spec: Value| json!({"metadata": {"uid": "u"}, "spec": spec}).to_string();
    for (call, kind, namespace, object, cause) in [
        (&*long, "pods", "a", pod.json(), "the review's uid"),
        ("", "pods", "a", pod.json(), "the review's uid"),
        ("call", &long, "a", pod.json(), "the resource's name"),
        ("call", "pods", &long, pod.json(), "no valid namespace"),
        ("call", "pods", "../x", pod.json(), "no valid namespace"),
        ("call", "pods", "a", Pod { uid: long.clone(), ..pod.clone() }.json(), "the object's uid"),
        (
            "call",
            "pods",
            "a",
            Pod { name: long.clone(), ..pod.clone() }.json(),
            "at most 253 bytes",
        ),
        ("call", "pods", "a", with_spec(json!({"priorityClassName": long})), "over 16 KiB"),
        (
            "call",
            "pods",
            "a",
            with_spec(json!({"containers": [{"resources": {"requests": many}}]})),
            "over 200",
        ),
        ("call", "pods", "a", "{".repeat(2 << 20), "too many parts"),
        ("call", "pods", "a", "[],".repeat(2 << 20), "too many parts"),
    ] {
        let error = request(call, kind, namespace, &object, None).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
