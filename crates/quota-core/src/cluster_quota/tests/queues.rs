use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn queue_of(cpu: u64) -> Team {
    Team::new(json!({"enforcement": "Queue", "hard": {CPU: cpu}}))
}

fn waiting(namespace: &'static str, name: impl ToString, cpu: u64) -> Pod {
    Pod { gates: &[GATE], ..Pod::new(namespace, name, cpu) }
}

impl Team {
    fn with_ledgers<T>(
        &mut self,
        ask: impl FnOnce(&mut Replica, &dyn Fn(&str) -> Arc<Ledger>, std::time::Instant) -> T,
    ) -> T {
        let now = self.now().instant;
        ask(&mut self.replica, &|quota| Arc::new(self.ledgers[quota].clone()), now)
    }

    fn is_gated(&mut self, pod: &Pod) -> bool {
        let new = NewPod::new(&pod.json(), crate::Rules::default()).unwrap();
        self.with_ledgers(|it, ledgers, now| it.gate(pod.namespace, &new, false, ledgers, now))
            != GateChange::None
    }

    /// Stores pods in this order, each at a version of its own.
    fn add(&mut self, pods: impl IntoIterator<Item = Pod>) {
        for pod in pods {
            self.millis += 1;
            self.pods.retain(|it| it.uid != pod.uid);
            self.store(&Pod { version: self.millis, ..pod });
        }
    }

    fn end(&mut self, name: &str) {
        let pod = self.pods.remove(self.pods.iter().position(|it| it.name == name).unwrap());
        self.show("pods", WatchEvent::Deleted(pod.object().key()));
        self.wait(250);
    }

    fn plan(&mut self, is_enforced: bool) -> Vec<Arc<WaitingPod>> {
        self.with_ledgers(|it, ledgers, now| it.plan_releases(100, is_enforced, ledgers, now))
    }

    /// Carries out a plan through the validating webhook, which must agree. Returns the names in order.
    fn release(&mut self) -> String {
        let planned = self.plan(true);
        for waiting in &planned {
            let old = self.pods.iter().find(|it| *it.uid == *waiting.uid).unwrap().clone();
            let new = Pod { gates: &[], ..old.clone() };
            let (answer, now) =
                (self.call(new.request(&new.uid, Some(&old))).0.answer, self.now().instant);
            assert!(matches!(answer, Answer::Admit(_)), "{answer:?}");
            self.replica.released(waiting, true, now);
            self.add([new]);
        }
        Vec::from_iter(planned.iter().map(|it| &*it.name)).join(" ")
    }

    fn reasons(&mut self) -> Vec<String> {
        self.wait(1000);
        let untold = self.with_ledgers(|it, ledgers, now| it.take_untold(9, ledgers, now));
        untold.iter().map(|(pod, reason)| format!("{}: {reason}", pod.name)).collect()
    }
}

#[test]
fn a_waiting_pod_costs_nothing_and_its_release_is_decided_like_a_create() {
    let mut team = queue_of(3);
    team.resource_quotas = vec![resource_quota(4, 4)];
    let (first, second) = (waiting("a", "first", 2), waiting("a", "second", 2));
    assert!(team.admits(&first) && team.admits(&second) && team.ledger().reservations.is_empty());
    team.replica.set_resource_quota(&crate::ObjectKey::new("a", "q"), Some(resource_quota(4, 4)));
    team.add([first, second.clone()]);
    assert_eq!(team.release(), "first");
    let by_tenant = Pod { gates: &[], ..second.clone() }.request("tenant", Some(&second));
    assert!(
        team.refusal(by_tenant)
            .starts_with("exceeded quota: team, requested: requests.cpu=2, used: requests.cpu=2")
    );
    assert_eq!(
        team.reasons(),
        ["second: Waiting: ClusterQuota team has no room for requests.cpu=2"]
    );
    assert_eq!(team.reasons(), [""; 0]);
    assert_eq!(team.replica.view().queue_status("team", None).unwrap().waiting_pods, 1);
}

#[test]
fn what_could_never_be_released_is_refused_at_once() {
    let mut team = queue_of(3);
    team.replica.view.queue_settings.max_waiting = 1;
    assert!(
        team.refusal(waiting("a", "huge", 4).create())
            .contains("limited: requests.cpu=3, so the pod would wait for ever")
    );
    let vague = waiting("a", "vague", 1).json().replace("requests", "limits");
    assert!(
        team.refusal(request("call", "pods", "a", &vague, None).unwrap())
            .contains("must specify requests.cpu")
    );
    team.add([waiting("a", "first", 1)]);
    assert!(
        team.refusal(waiting("a", "second", 1).create())
            .contains("1 pods are waiting in namespace a")
    );
    assert!(team.admits(&waiting("b", "bystander", 1)));
    let mut no_hours = Team::new(json!({"enforcement": "Queue", "budget": {"hours": {CPU: 0}}}));
    assert!(no_hours.refusal(waiting("a", "any", 1).create()).contains("would wait for ever"));
    let mut denying = Team::new(json!({"hard": {CPU: 3}}));
    assert!(
        denying
            .refusal(waiting("a", "own-gate", 1).create())
            .contains("no quota of namespace a queues pods")
    );
}

#[test]
fn namespaces_take_turns_and_priority_counts_only_within_one() {
    let mut team = queue_of(5);
    team.add(["a1", "a2", "a3", "a4"].map(|it| waiting("a", it, 1)));
    team.add([waiting("b", "b1", 1), Pod { priority: 1000, ..waiting("b", "urgent", 1) }]);
    assert_eq!(team.release(), "a1 urgent a2 b1 a3");
    team.add([waiting("b", "late", 1)]);
    team.end("a1");
    assert_eq!(team.release(), "late");
}

#[test]
fn a_large_pod_holds_small_ones_back_for_a_bounded_time() {
    let mut team = queue_of(64);
    team.add([Pod::new("a", "endless", 12), waiting("a", "large", 60), waiting("a", "larger", 61)]);
    team.wait(100_000);
    assert_eq!(team.release(), "");
    team.add([waiting("b", "small", 1)]);
    assert_eq!(team.release(), "");
    team.wait(29_000);
    assert_eq!(team.release(), "");
    team.wait(1000);
    assert_eq!(team.release(), "small");
    team.end("large");
    team.add([waiting("b", "next", 1)]);
    assert_eq!(team.release(), "next", "another large pod got a hold of its own");

    team.wait(300_000);
    team.add([waiting("b", "last", 2)]);
    assert_eq!(team.release(), "");
    team.end("endless");
    assert_eq!(team.release(), "larger");
}

#[test]
fn a_backlog_of_small_pods_does_not_starve_a_larger_one_while_quota_keeps_coming_free() {
    let mut team = queue_of(8);
    team.add((0..8).map(|it| Pod::new("a", it, 1)));
    team.add([waiting("b", "large", 6), waiting("a", "small", 1)]);
    for ended in 0..6 {
        assert_eq!(team.release(), "");
        team.wait(20_000);
        team.end(&ended.to_string());
    }
    assert_eq!(team.release(), "large");
}

#[test]
fn a_pod_that_something_else_holds_keeps_nothing_from_others() {
    let mut team = queue_of(8);
    team.select(["a"], &["team", "own"]);
    team.add_quota("own", &json!({"hard": {"pods": 1}}));
    let gated_twice = Pod { gates: &["example.com/other", GATE], ..waiting("b", "twice", 1) };
    team.add([
        Pod::new("a", "running", 4),
        waiting("a", "large", 6),
        gated_twice,
        waiting("b", "lowered", 9),
        waiting("b", "small", 4),
    ]);
    assert_eq!(team.release(), "small");
    let reasons = team.reasons().join("\n");
    for words in [
        "own has no room for pods=1; ClusterQuota team has",
        "another scheduling gate",
        "cpu=9 is above the whole limit",
    ] {
        assert!(reasons.contains(words), "{reasons}");
    }
    team.end("small");
    team.add([waiting("b", "twice", 1)]);
    assert_eq!(team.release(), "twice");
}

#[test]
fn spent_hours_stop_only_pods_that_ask_for_more_of_the_resource() {
    for enforcement in ["Deny", "Warn", "Queue"] {
        let mut team =
            Team::new(json!({"enforcement": enforcement, "budget": {"hours": {CPU: 1}}}));
        team.replica.watch_pods(team.now().instant);
        team.list();
        assert!(team.admits(&Pod::new("a", "early", 1)));
        team.replica.set_exhausted(
            "team",
            Exhausted { names: [CPU.into()].into(), ..Exhausted::default() },
        );
        team.settle();
        let (pod, words) = (
            Pod::new("a", "late", 1),
            "which has spent its budget of requests.cpu hours until 1970",
        );
        match team.call(pod.create()).0.answer {
            Answer::Admit(warnings) => {
                assert!(enforcement == "Warn" && warnings[0].contains(words))
            }
            other => assert!(enforcement != "Warn" && format!("{other:?}").contains(words)),
        }
        assert!(team.admits(&Pod::new("a", "free", 0)));
        let resized = Pod::new("a", "free", 1).request("resize", Some(&Pod::new("a", "free", 0)));
        assert!(format!("{:?}", team.call(resized).0.answer).contains(words));
        assert_eq!(team.is_gated(&pod), enforcement == "Queue");
        team.add([waiting("a", "late", 1)]);
        assert_eq!(team.release(), if enforcement == "Warn" { "late" } else { "" });
        team.replica.set_exhausted("team", Exhausted::default());
        team.settle();
        assert_eq!(team.release(), if enforcement == "Warn" { "" } else { "late" });
    }
}

#[test]
fn no_pod_waits_for_a_quota_that_has_let_go() {
    let changes: [fn(&mut Team); 3] = [
        |team| team.replica.set_quota("team", None),
        |team| team.select(["a"], &[]),
        |team| team.add_quota("team", &json!({"enforcement": "Warn", "hard": {CPU: 1}})),
    ];
    for change in changes {
        let mut team = queue_of(1);
        team.add([
            Pod::new("a", "running", 1),
            Pod { gates: &["example.com/other", GATE], ..waiting("a", "twice", 1) },
        ]);
        assert!(team.plan(true).is_empty());
        change(&mut team);
        team.wait(100_000);
        assert_eq!(team.plan(true).len(), 1);
    }
    let mut team = queue_of(1);
    team.add([Pod::new("a", "running", 1), waiting("a", "first", 1), waiting("a", "second", 1)]);
    assert_eq!(team.plan(false).len(), 2);
}

#[test]
fn a_release_that_fails_is_tried_ever_more_slowly_and_holds_up_no_other() {
    let mut team = queue_of(1);
    team.add([waiting("a", "refused", 1)]);
    let mut tries = 0;
    for _ in 0..600 {
        for pod in team.plan(true) {
            tries += 1;
            team.replica.released(&pod, false, team.now().instant);
        }
        team.wait(100);
    }
    assert!((8..=12).contains(&tries), "{tries}");
    team.add([waiting("b", "bystander", 1)]);
    assert_eq!(team.release(), "bystander");
}

#[test]
fn many_pods_whose_releases_fail_strand_none_of_their_namespace() {
    let mut team = queue_of(2);
    team.add((0..8).map(|it| waiting("a", it, 2)).chain([waiting("a", "good", 1)]));
    let is_tried = (0..300).any(|_| {
        team.wait(100);
        let planned = team.plan(true);
        planned.iter().for_each(|it| _ = team.replica.released(it, false, team.now().instant));
        planned.iter().any(|it| &*it.name == "good")
    });
    assert!(is_tried);
}

#[test]
fn only_the_leader_lets_pods_through_and_never_more_than_fit() {
    let mut team = queue_of(2);
    let [first, second, third] = ["first", "second", "third"].map(|it| Pod::new("a", it, 1));
    assert!(!team.is_gated(&first) && team.admits(&first));
    assert!(!team.is_gated(&second), "a pass and its reservation were both charged");
    assert!(team.is_gated(&Pod::new("b", "third", 1)));
    team.add([first, waiting("b", "third", 1)]);
    assert_eq!(team.release(), "", "the second pod's room was given away");
    team.wait(3000);
    assert!(team.is_gated(&Pod::new("b", "fourth", 1)), "it jumped the queue");
    assert_eq!(team.release(), "third");
    team.end("third");
    assert!(team.is_gated(&third), "a namespace whose pods do not appear got another pass");
    assert!(team.is_gated(&Pod { gates: &["example.com/other"], ..Pod::new("b", "fifth", 1) }));
    team.replica.set_leading(false);
    assert!(team.is_gated(&Pod::new("b", "sixth", 1)) && !team.is_gated(&Pod::new("b", "free", 0)));
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_pod_is_released_in_the_end_and_the_limit_holds(pods in prop::collection::vec((0..2_usize, 1..=6_u64, 0..3), 1..25)) {
        let mut team = queue_of(6);
        let pod = |(name, (namespace, cpu, priority)): (usize, &(usize, _, _))| Pod { priority: *priority, ..waiting(["a", "b"][*namespace], name, *cpu) };
        team.add(pods.iter().enumerate().map(pod));
        for _ in &pods {
            team.release();
            prop_assert!((1..=6).contains(&team.pods.iter().map(Pod::charged_cpu).sum::<u64>()));
            team.end(&team.pods.iter().find(|it| !it.is_waiting()).unwrap().name.clone());
        }
    }
}
