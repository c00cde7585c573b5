use serde_json::{Value, json};

use super::admit::{MAX_RESERVATIONS, MAX_RESERVATIONS_PER_NAMESPACE};
use super::*;
use crate::testing::{at, object, q, timestamp};
use crate::{Fault, Kind, Object, Update};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pod {
    pub(super) namespace: &'static str,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) version: u64,
    pub(super) cpu: u64,
}

impl Pod {
    fn new(namespace: &'static str, name: impl ToString, cpu: u64) -> Self {
        let name = name.to_string();
        Self { namespace, uid: format!("{namespace}/{name}"), name, version: 1, cpu }
    }

    fn json(&self) -> String {
        let Self { namespace, name, uid, version, cpu } = self;
        format!(
            r#"{{"metadata": {{"namespace": "{namespace}", "name": "{name}", "uid": "{uid}", "resourceVersion": "{version}"}},
                "spec": {{"containers": [{{"name": "app", "resources": {{"requests": {{"cpu": "{cpu}"}}}}}}]}}}}"#
        )
    }

    pub(super) fn object(&self) -> Object {
        Kind::new("", "pods").evaluate(&self.json(), crate::Detail::Whole).unwrap()
    }

    pub(super) fn request(&self, call: &str, old: Option<&Self>) -> Request {
        request(call, "pods", self.namespace, &self.json(), old.map(Self::json).as_deref())
    }

    fn create(&self) -> Request {
        self.request(&self.uid, None)
    }
}

fn request(
    call: &str,
    kind: &str,
    namespace: &str,
    object: &str,
    old_object: Option<&str>,
) -> Request {
    let kind = Kind::new("", kind);
    Request::new(Review { call, kind, namespace, object, old_object, dry_run: false }, 0).unwrap()
}

pub(super) fn terms(spec: &Value) -> Limits {
    serde_json::from_value::<Spec>(spec.clone()).unwrap().terms
}

/// A claimed ledger over the namespaces `a` and `b`, which are empty.
struct Team {
    counter: UsageReconciler,
    ledger: Ledger,
    terms: Limits,
    seconds: u64,
}

impl Team {
    fn new(spec: Value) -> Self {
        let (counter, ledger) = <_>::default();
        let mut team = Self { counter, ledger, terms: terms(&spec), seconds: 0 };
        team.select(["a", "b"].map(String::from));
        team.counter.claimed("team", team.ledger.raise_epoch(0), false);
        for kind in team.terms.kinds().keys() {
            team.show(kind.as_str(), Update::ListBegan);
            team.show(kind.as_str(), Update::ListEnded);
        }
        team
    }

    fn select(&mut self, namespaces: impl IntoIterator<Item = String>) {
        self.counter.set_quota("team", 1, &self.terms, namespaces, at(self.seconds * 1000).instant);
    }

    fn show(&mut self, kind: &str, update: Update<Object>) -> Fold {
        let watch = self.counter.subscriptions().into_iter().find(|it| it.kind.as_str() == kind);
        self.counter.update(&watch.unwrap(), update, at(self.seconds * 1000));
        self.wait(0)
    }

    /// Lets time pass, answers every audit with an empty list, and folds.
    fn wait(&mut self, seconds: u64) -> Fold {
        self.counter.fold("team", &mut self.ledger.clone(), at(self.seconds * 1000).instant);
        self.seconds += seconds;
        let now = at(self.seconds * 1000).instant;
        self.counter.fold("team", &mut self.ledger.clone(), now);
        for audit in self.counter.take_audits() {
            self.counter.audited(audit, now, Vec::new());
        }
        self.counter.fold("team", &mut self.ledger, now)
    }

    fn admitted(&mut self, namespace: &'static str, names: std::ops::Range<usize>) -> usize {
        names
            .filter(|name| {
                self.ledger.admit(&Pod::new(namespace, name, 1).create()) == Verdict::Admit
            })
            .count()
    }

    fn refusal(&mut self, request: &Request) -> String {
        match self.ledger.admit(request) {
            Verdict::Refuse(refusal) => refusal.message("team", "a"),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_pod_that_is_marked_and_not_yet_removed_keeps_its_room_for_5_s() {
    let mut team = Team::new(json!({"hard": {"pods": 1}}));
    let metadata = json!({"namespace": "a", "name": "marked", "deletionTimestamp": timestamp(0), "deletionGracePeriodSeconds": 0});
    team.show("pods", Update::Applied(object("pods", &json!({"metadata": metadata}))));
    for (second, admitted) in [(0, 0), (4, 0), (5, 1)] {
        team.counter.tick(at(second * 1000));
        team.wait(0);
        assert_eq!(team.admitted("a", 0..1), admitted, "after {second} s");
    }
}

#[test]
fn a_refusal_names_only_what_is_exceeded_in_the_stock_words() {
    let mut team = Team::new(json!({"hard": {"cpu": "2500m", "pods": 5}}));
    team.show("pods", Update::Applied(Pod::new("b", "old", 2).object()));
    assert_eq!(
        team.refusal(&Pod::new("a", "new", 1).create()),
        "exceeded quota: team, requested: cpu=1, used: cpu=2, limited: cpu=2500m"
    );
}

#[test]
fn a_pod_must_give_each_limited_value_unless_it_is_out_of_scope() {
    let hard = json!({"limits.cpu": 9, "memory": "1Gi", "requests.cpu": 9});
    let create = Pod::new("a", "new", 1).create();
    assert_eq!(
        Team::new(json!({"hard": hard})).refusal(&create),
        "failed quota: team: must specify limits.cpu for: app; memory for: app"
    );
    let scoped = Team::new(json!({"hard": hard, "scopes": ["Terminating"]}));
    assert_eq!(scoped.ledger.preview(&create), Verdict::Free);
}

#[test]
fn an_update_pays_for_its_rise_until_a_later_version_is_counted() {
    let mut team = Team::new(json!({"hard": {"cpu": 5}}));
    let old = Pod::new("a", "web", 3);
    team.show("pods", Update::Applied(old.object()));
    let resized = |cpu| Pod { cpu, ..old.clone() }.request(&format!("to-{cpu}"), Some(&old));
    assert!(resized(2).adds_nothing() && !resized(4).adds_nothing());
    assert!(team.refusal(&resized(6)).contains("requested: cpu=3, used: cpu=3"));
    assert_eq!(team.ledger.admit(&resized(5)), Verdict::Admit);
    team.wait(1);
    assert_eq!(team.ledger.reserved("cpu"), q("2"));
    team.show("pods", Update::Applied(Pod { cpu: 5, version: 2, ..old }.object()));
    assert_eq!((team.ledger.used["cpu"], team.ledger.reservations()), (q("5"), 0));
}

#[test]
fn a_warning_quota_books_what_it_would_refuse_and_never_waits() {
    let mut team = Team::new(json!({"hard": {"pods": 4}, "enforcement": "Warn"}));
    assert_eq!(team.admitted("a", 0..6), 4);
    assert!(matches!(team.ledger.preview(&Pod::new("b", 0, 1).create()), Verdict::Warn(_)));
    assert_eq!(team.ledger.reserved("pods"), q("6"));
}

#[test]
fn a_namespace_stops_at_half_of_the_room_unconfirmed_and_fills_the_rest_as_it_is_counted() {
    let mut team = Team::new(json!({"hard": {"pods": 10}}));
    let mut stored = 0;
    for expected in [5, 3, 1, 1, 0] {
        assert_eq!(team.admitted("a", stored..20), expected);
        for name in stored..stored + expected {
            team.show("pods", Update::Applied(Pod::new("a", name, 1).object()));
        }
        stored += expected;
    }
}

#[test]
fn a_retry_loop_cannot_keep_the_last_slot() {
    let mut team = Team::new(json!({"hard": {"pods": 1}}));
    for round in 0..2 {
        assert_eq!(team.admitted("a", round..round + 1), 1);
        team.wait(39);
        assert_eq!(team.ledger.reservations(), 1);
        team.wait(1);
    }
    assert_eq!(
        team.ledger.preview(&Pod::new("a", 9, 1).create()),
        Verdict::Wait(Delay::Unconfirmed)
    );
    assert_eq!(team.ledger.preview(&Pod::new("b", 9, 1).create()), Verdict::Admit);
    team.wait(40);
    assert_eq!(team.admitted("a", 9..10), 1);
}

#[test]
fn a_retry_loop_that_goes_on_holds_the_last_slot_ever_more_seldom() {
    let (mut team, mut held) = (Team::new(json!({"hard": {"pods": 1}})), 0);
    for round in 0..360 {
        team.admitted("a", round..round + 1);
        held += team.ledger.reservations();
        team.wait(10);
    }
    assert!(held * 6 < 360, "it held the slot in {held} of 360 rounds");
}

#[test]
fn one_small_leak_holds_up_no_request_that_leaves_room() {
    let mut team = Team::new(json!({"hard": {"cpu": 80}}));
    assert_eq!(team.admitted("a", 0..1), 1);
    let verdict = |cpu| team.ledger.preview(&Pod::new("a", "large", cpu).create());
    assert_eq!([78, 79].map(verdict), [Verdict::Admit, Verdict::Wait(Delay::Unconfirmed)]);
}

#[test]
fn an_inherited_ledger_is_not_listed_until_this_term_has_listed() {
    let mut team = Team::new(json!({"hard": {"pods": 9}}));
    assert!(team.counter.has_listed("team"));
    team.counter.claimed("team", team.ledger.raise_epoch(0), true);
    team.show("pods", Update::ListBegan);
    assert!(!team.counter.has_listed("team") && team.ledger.used.contains_key("pods"));
    team.show("pods", Update::ListEnded);
    assert!(team.counter.has_listed("team"));
}

#[test]
fn a_stalled_kind_stops_only_its_own_names() {
    let mut team = Team::new(json!({"hard": {"pods": 9, "secrets": 9}}));
    let secret = json!({"metadata": {"namespace": "a", "name": "s", "uid": "s"}});
    team.show("secrets", Update::Applied(object("secrets", &secret)));
    team.show("secrets", Update::Failed(Fault { cause: "forbidden", message: String::new() }));
    let another = request("call", "secrets", "a", &secret.to_string(), None);
    assert_eq!(team.ledger.preview(&another), Verdict::Admit);

    team.select(["a", "b", "c"].map(String::from));
    team.wait(1);
    assert_eq!(
        team.ledger.preview(&another),
        Verdict::Wait(Delay::Unknown(vec!["secrets".into()]))
    );
    assert_eq!(team.admitted("c", 0..1), 1);
}

#[test]
fn only_a_fold_that_frees_something_is_urgent() {
    let mut team = Team::new(json!({"hard": {"pods": 100}}));
    let pod = Pod::new("a", 0, 1).object();
    team.admitted("a", 0..1);
    assert_eq!(team.show("pods", Update::Applied(pod.clone())), Fold::Routine);
    assert_eq!(team.show("pods", Update::Deleted(pod.key())), Fold::Urgent);
}

#[test]
fn one_namespace_holds_250_reservations() {
    let mut team = Team::new(json!({"hard": {"pods": "1M"}}));
    for number in 1..=251 {
        let verdict = team.ledger.admit(&Pod::new("a", number, 1).create());
        assert_eq!(verdict == Verdict::Admit, number <= 250, "{number}");
    }
    assert_eq!(team.ledger.admit(&Pod::new("b", 1, 1).create()), Verdict::Admit);
}

#[test]
fn the_largest_ledger_is_stored_whole_and_fits_in_a_config_map() {
    let hard = json!({"pods": "1M", "requests.cpu": "1M", "count/pods": "1M"});
    let mut team = Team::new(json!({"hard": hard}));
    let namespace = |number: usize| format!("{number:063}");
    team.select((0..UsageReconciler::MAX_NAMESPACES + 1).map(namespace));
    team.wait(1);
    assert_eq!(team.ledger.members.len(), UsageReconciler::MAX_NAMESPACES);
    for number in 0..MAX_RESERVATIONS + 1 {
        let namespace = namespace(number / MAX_RESERVATIONS_PER_NAMESPACE).leak();
        let pod = Pod {
            uid: format!("{number:036}"),
            ..Pod::new(namespace, format!("{number:0253}"), 1)
        };
        assert_eq!(team.ledger.admit(&pod.create()) == Verdict::Admit, number < MAX_RESERVATIONS);
    }
    let stored = serde_json::to_string(&team.ledger).unwrap();
    assert!(stored.len() < 1 << 20, "{} bytes", stored.len());
    assert_eq!(serde_json::from_str::<Ledger>(&stored).unwrap(), team.ledger);
}

#[test]
fn a_selector_matches_as_kubernetes_does_and_an_empty_one_must_be_meant() {
    let matches = |operator: &str, label: Option<&str>| {
        let expression = json!({"key": "team", "operator": operator, "values": ["a"]});
        let selector: Selector =
            serde_json::from_value(json!({"matchExpressions": [expression]})).unwrap();
        selector.matches(&label.map(|it| ("team".into(), it.into())).into_iter().collect())
    };
    let outcomes = ["In", "NotIn", "Exists", "DoesNotExist"].map(|operator| {
        [Some("a"), Some("b"), None].map(|label| u8::from(matches(operator, label)))
    });
    assert_eq!(outcomes, [[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 1]]);

    let selects = |spec| serde_json::from_value::<Spec>(spec).unwrap().selector().is_some();
    assert!(!selects(json!({"namespaceSelector": {}})) && selects(json!({"allNamespaces": true})));
}

#[test]
fn a_name_cannot_reach_other_kinds() {
    let hard = json!({"count/*": 1, "count/pods/exec": 1, "count/": 1, "count/jobs.batch": 1});
    let kinds = terms(&json!({"hard": hard})).kinds();
    assert_eq!(Vec::from_iter(kinds.keys().map(Kind::as_str)), ["jobs.batch"]);
}
