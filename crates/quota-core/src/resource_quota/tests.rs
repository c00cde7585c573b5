use crate::testing::{Stored, amounts, at, book_with, feed, key, list, pod, q, relist_quota};
use crate::{Detail, Kind, Object, Plan, Quantity, QuotaTracker, Scope, WatchError, WatchEvent};

/// A tracker and a stored quota, with no lag between them unless a test makes some.
struct Bench {
    tracker: QuotaTracker,
    quota: Stored,
    millis: u64,
}

impl Bench {
    fn unlisted(quota: Stored, strict: bool) -> Self {
        Self { tracker: book_with(&quota, strict, at(0)), quota, millis: 0 }
    }

    /// `pods: 10`, of which two are used and recorded.
    fn two_pods(strict: bool) -> Self {
        let mut bench = Self::unlisted(Stored::new(&[("pods", "10")]), strict);
        list(&mut bench.tracker, "pods", [pod("a", "1", 0), pod("b", "1", 0)], at(0));
        assert_eq!(bench.used_at(1000), "2");
        bench
    }

    fn deliver_quota(&mut self) {
        self.tracker.update_quotas(WatchEvent::Applied(self.quota.read()), at(self.millis));
    }

    fn charge(&mut self) {
        assert!(self.quota.admit("pods", Quantity::ONE, at(self.millis)));
        self.deliver_quota();
    }

    fn pods(&mut self, update: WatchEvent<Object>) {
        feed(&mut self.tracker, "pods", update, at(self.millis));
    }

    fn create(&mut self, name: &str) {
        self.pods(WatchEvent::Applied(pod(name, "1", at(self.millis).unix_seconds)));
    }

    fn sync_at(&mut self, millis: u64) -> Plan {
        self.millis = millis;
        let plan = self.tracker.plan(&key("q"), at(millis));
        if plan.write.as_ref().is_some_and(|write| self.quota.update(&write.protobuf)) {
            self.deliver_quota();
        }
        plan
    }

    fn used_at(&mut self, millis: u64) -> &str {
        self.sync_at(millis);
        self.quota.used("pods").unwrap()
    }

    fn verify_at(&mut self, millis: u64, listed: Vec<Object>) {
        let kind = Kind::new("", "pods");
        assert!(self.sync_at(millis).verify.contains(&kind));
        self.tracker.verified(
            &key("q"),
            &kind,
            at(millis).instant,
            [(kind.clone(), listed)].into(),
            at(millis),
        );
    }
}

#[test]
fn status_mirrors_hard_starts_at_zero_is_masked_and_keeps_what_others_wrote() {
    let mut quota =
        Stored::new(&[("cpu", "1e40"), ("example.com/theirs", "5"), ("example.com/unset", "5")]);
    quota.status.used = amounts(&[("example.com/theirs", "3"), ("pods", "1")]);
    let mut bench = Bench::unlisted(quota, false);
    list(&mut bench.tracker, "pods", [], at(0));
    bench.sync_at(0);
    assert_eq!(bench.quota.status.hard, bench.quota.hard);
    assert_eq!(bench.quota.status.used, amounts(&[("cpu", "0"), ("example.com/theirs", "3")]));
    assert!(bench.sync_at(1).write.is_none());
}

#[test]
fn another_spelling_of_the_same_value_is_no_reason_to_write() {
    let mut quota = Stored::new(&[("cpu", "2048")]);
    (quota.status.hard, quota.status.used) =
        (amounts(&[("cpu", "2Ki")]), amounts(&[("cpu", "1e3")]));
    let mut bench = Bench::unlisted(quota, false);
    list(&mut bench.tracker, "pods", [pod("a", "1k", 0)], at(0));
    assert!(bench.sync_at(0).write.is_none());
}

#[test]
fn neither_a_charge_nor_a_creation_lowers_used() {
    for strict in [false, true] {
        let mut bench = Bench::two_pods(strict);
        (0..3).for_each(|_| bench.charge());
        assert!(bench.sync_at(1100).write.is_none());
        bench.create("c");
        assert!(bench.sync_at(30_000).write.is_none());
    }
}

#[test]
fn a_delete_erases_charges_in_flight_only_by_default() {
    for (strict, used) in [(false, "1"), (true, "2")] {
        let mut bench = Bench::two_pods(strict);
        bench.charge();
        bench.pods(WatchEvent::Deleted(key("a")));
        assert_eq!(bench.used_at(2000), used);
    }
}

#[test]
fn a_leak_heals_after_forty_seconds_however_many_creates_follow_it() {
    let mut bench = Bench::two_pods(true);
    bench.charge();
    for second in [10, 20, 30, 40] {
        assert_eq!(bench.sync_at(second * 1000).wake, Some(at(41_000).instant));
        bench.charge();
        bench.create(&format!("at-{second}"));
    }
    bench.verify_at(41_000, Vec::new());
    assert_eq!(bench.used_at(41_000), "6");
}

#[test]
fn a_charge_outlives_its_time_while_a_list_shows_what_the_watch_has_not() {
    let mut bench = Bench::two_pods(true);
    bench.charge();
    bench.charge();
    bench.verify_at(41_000, vec![pod("a", "1", 0), pod("unseen", "1", 1), pod("too-new", "1", 40)]);
    assert_eq!(bench.used_at(41_000), "3");
    bench.verify_at(42_000, vec![pod("a", "1", 0)]);
    assert_eq!(bench.used_at(42_000), "2");
}

#[test]
fn an_object_seen_before_its_charge_is_not_counted_twice() {
    let mut bench = Bench::two_pods(true);
    bench.quota.admit("pods", Quantity::ONE, at(1000));
    bench.create("c");
    bench.sync_at(1000);
    let token = bench.sync_at(1300).read_back.unwrap();
    bench.tracker.read_back(&key("q"), token, &bench.quota.version.to_string());
    bench.deliver_quota();
    assert_eq!(bench.used_at(2000), "3");
}

#[test]
fn an_object_that_was_never_charged_does_not_cancel_a_later_charge() {
    let mut bench = Bench::two_pods(true);
    bench.create("uncharged");
    assert_eq!(bench.used_at(1000), "3");
    bench.charge();
    bench.pods(WatchEvent::Deleted(key("a")));
    assert_eq!(bench.used_at(2000), "3");
}

#[test]
fn manual_edits_are_undone_and_charges_survive_them() {
    let mut bench = Bench::two_pods(true);
    bench.charge();
    for edit in ["0", "99"] {
        bench.quota.set_used("pods", q(edit), Some(("kubectl-patch", 1)));
        bench.deliver_quota();
        assert_eq!(bench.used_at(2000), "3");
    }
}

#[test]
fn a_rise_with_no_writer_on_record_is_taken_for_a_charge() {
    let mut bench = Bench::two_pods(false);
    bench.quota.set_used("pods", q("5"), None);
    bench.deliver_quota();
    assert_eq!(bench.used_at(2000), "5");
}

#[test]
fn our_own_raise_is_no_charge_on_a_quota_without_managed_fields() {
    for strict in [false, true] {
        let mut bench = Bench::two_pods(strict);
        bench.quota.unmanaged = true;
        bench.quota.set_used("pods", q("0"), None);
        bench.deliver_quota();
        assert_eq!(bench.used_at(2000), "2");
        assert_eq!(bench.used_at(3000), "2");
        bench.charge();
        assert_eq!(bench.used_at(4000), "3");
    }
}

#[test]
fn a_new_leader_lists_again_and_does_not_free_a_pod_twice() {
    let mut bench = Bench::two_pods(true);
    bench.tracker.set_writing(false);
    let lagging = bench.tracker.take_effects().subscriptions.unwrap();
    // The last leader frees `a`, and a create that is still in flight takes its quota.
    bench.quota.set_used("pods", q("1"), Some(("quota-sync", 1)));
    bench.deliver_quota();
    bench.charge();

    bench.tracker.set_writing(true);
    assert_eq!(bench.used_at(2000), "2");
    bench.tracker.update_objects(&lagging[0], WatchEvent::Deleted(key("a")), at(2000));
    assert_eq!(bench.used_at(3000), "2");
    assert_ne!(bench.tracker.take_effects().subscriptions.unwrap(), lagging);
    list(&mut bench.tracker, "pods", [pod("b", "1", 0)], at(3000));
    assert_eq!(bench.used_at(4000), "2");
    bench.pods(WatchEvent::Deleted(key("b")));
    assert_eq!(bench.used_at(5000), "1");
}

#[test]
fn an_excess_is_held_after_a_gap_in_the_watch_and_at_a_strict_start() {
    for (strict, used_after_start) in [(false, "2"), (true, "3")] {
        let mut bench = Bench::two_pods(strict);
        bench.quota.admit("pods", Quantity::ONE, at(1000));
        relist_quota(&mut bench.tracker, &bench.quota, at(1000));
        assert_eq!(bench.used_at(2000), "3");
        bench.tracker.set_writing(true);
        list(&mut bench.tracker, "pods", [pod("a", "1", 0), pod("b", "1", 0)], at(2000));
        assert_eq!(bench.used_at(3000), used_after_start);
    }
}

#[test]
fn a_strict_quota_is_lowered_once_admission_is_quiet_or_after_a_second() {
    let mut bench = Bench::two_pods(true);
    bench.charge();
    bench.pods(WatchEvent::Deleted(key("a")));
    assert_eq!(bench.sync_at(1010).wake, Some(at(1050).instant));
    assert_eq!(bench.used_at(1050), "2");

    bench.charge();
    bench.pods(WatchEvent::Deleted(key("b")));
    assert!(bench.sync_at(1060).write.is_none());
    bench.millis = 2050;
    bench.charge();
    assert_eq!(bench.used_at(2060), "3");
}

#[test]
fn a_kind_that_cannot_be_read_stalls_only_its_own_names() {
    let mut quota = Stored::new(&[("pods", "10"), ("secrets", "10"), ("configmaps", "10")]);
    quota.status.used = amounts(&[("secrets", "4")]);
    let mut bench = Bench::unlisted(quota, false);
    list(&mut bench.tracker, "pods", [pod("a", "1", 0)], at(0));
    let error =
        WatchError { cause: purser_kubernetes_core::WatchCause::Forbidden, message: "no".into() };
    feed(&mut bench.tracker, "secrets", WatchEvent::Failed(error.clone()), at(0));

    let waiting = bench.sync_at(0);
    assert!(waiting.write.is_none(), "config maps may come in a moment");
    assert_eq!(waiting.stalled.iter().map(|it| &it.error).collect::<Vec<_>>(), [&error]);
    assert!(bench.sync_at(3000).stalled.is_empty());
    assert_eq!(bench.quota.status.used, amounts(&[("pods", "1"), ("secrets", "4")]));
}

#[test]
fn watches_follow_what_quotas_name() {
    let mut bench =
        Bench::unlisted(Stored::new(&[("count/pods", "1"), ("count/events", "1")]), false);
    let mut needed = |edit: fn(&mut Stored)| {
        edit(&mut bench.quota);
        bench.deliver_quota();
        let subscriptions = bench.tracker.take_effects().subscriptions?;
        Some(
            subscriptions
                .into_iter()
                .map(|it| (it.kind.to_string(), it.detail))
                .collect::<Vec<_>>(),
        )
    };
    assert_eq!(needed(|_| {}), Some(vec![("pods".into(), Detail::Metadata)]));
    assert_eq!(
        needed(|it| it.scopes = vec![Scope::exists("BestEffort")]),
        Some(vec![("pods".into(), Detail::Whole)])
    );
    assert_eq!(needed(|it| it.hard = amounts(&[("cpu", "1")])), None);
    assert_eq!(needed(|it| it.hard.clear()), Some(vec![]));
}

#[test]
fn only_a_lasting_difference_is_drift_and_an_observer_plans_nothing() {
    let mut bench = Bench::two_pods(false);
    bench.tracker.set_writing(false);
    let drift_at = |bench: &mut Bench, second: u64| {
        assert!(
            bench.tracker.take_effects().dirty.is_empty()
                && bench.sync_at(second * 1000).write.is_none()
        );
        let announced = bench.tracker.tick(at(second * 1000)).len();
        (
            announced,
            bench.tracker.report(&key("q"), 0).unwrap().resources[0].drift.unwrap().to_string(),
        )
    };
    bench.charge();
    assert_eq!(drift_at(&mut bench, 1), (0, "0".into()));
    assert_eq!(drift_at(&mut bench, 45), (0, "0".into()));
    assert_eq!(drift_at(&mut bench, 46), (1, "1".into()));
    assert_eq!(drift_at(&mut bench, 47), (0, "1".into()));
    bench.create("c");
    assert_eq!(drift_at(&mut bench, 48), (0, "0".into()));
}
