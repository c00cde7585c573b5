//! Many interleavings of admission, storage, lagging watches and our own writes.

use std::collections::{BTreeMap, VecDeque};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::testing::{Stored, at, book_with, feed, key, list, pod, q, relist_quota, seeded};
use crate::{Object, Quantity, QuotaTracker, ResourceQuota, WatchEvent, Write};

const LIMIT: &str = "3";
const LONGEST_CREATE_MILLIS: u64 = 34_000;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// Admission charges for a pod of so many millicores.
    Admit(u32),
    Store(usize),
    Fail,
    Delete(usize),
    PodEvent,
    QuotaEvent,
    Plan,
    /// The planned write reaches the API server.
    Write,
    RelistPods,
    RelistQuotas,
    Restart,
    Wait(u64),
}

fn creates() -> impl Strategy<Value = Step> {
    prop_oneof![
        20 => prop::sample::select(&[250, 500, 1100][..]).prop_map(Step::Admit),
        15 => (0..4_usize).prop_map(Step::Store),
        1 => Just(Step::Fail),
        20 => Just(Step::PodEvent),
        25 => Just(Step::QuotaEvent),
        20 => Just(Step::Plan),
        20 => Just(Step::Write),
        1 => Just(Step::RelistPods),
        1 => Just(Step::RelistQuotas),
        12 => (0..700_u64).prop_map(Step::Wait),
        1 => Just(Step::Wait(21_000)),
    ]
}

fn churn() -> impl Strategy<Value = Step> {
    prop_oneof![130 => creates(), 12 => (0..8_usize).prop_map(Step::Delete), 1 => Just(Step::Restart)]
}

struct World {
    strict: bool,
    millis: u64,
    tracker: QuotaTracker,
    quota: Stored,
    pods: BTreeMap<String, Object>,
    admitted: Vec<(u64, Object)>,
    pod_events: VecDeque<WatchEvent<Object>>,
    quota_events: VecDeque<ResourceQuota>,
    write: Option<Write>,
    peak: Quantity,
}

impl World {
    fn after(steps: &[Step], strict: bool) -> Self {
        let quota = Stored::new(&[("cpu", LIMIT)]);
        let mut cluster = Self {
            strict,
            millis: 0,
            tracker: book_with(&quota, strict, at(0)),
            quota,
            pods: BTreeMap::new(),
            admitted: Vec::new(),
            pod_events: VecDeque::new(),
            quota_events: VecDeque::new(),
            write: None,
            peak: Quantity::ZERO,
        };
        let start = [Step::RelistPods, Step::Plan, Step::Write];
        start.iter().chain(steps).for_each(|step| cluster.take(*step));
        cluster
    }

    fn take(&mut self, step: Step) {
        let now = at(self.millis);
        match step {
            Step::Admit(millicores) => self.admit(&format!("{millicores}m")),
            Step::Store(index) if index < self.admitted.len() => {
                let (_, pod) = self.admitted.remove(index);
                self.pod_events.push_back(WatchEvent::Applied(pod.clone()));
                self.pods.insert(pod.name.clone(), pod);
                self.peak = self.peak.max(self.true_usage());
            }
            Step::Store(_) => {}
            Step::Fail => drop(self.admitted.pop()),
            Step::Delete(index) => {
                let name = self.pods.keys().nth(index).cloned();
                let deleted = name.and_then(|name| self.pods.remove(&name));
                self.pod_events.extend(deleted.map(|pod| WatchEvent::Deleted(pod.key())));
            }
            Step::PodEvent => self
                .pod_events
                .pop_front()
                .into_iter()
                .for_each(|it| feed(&mut self.tracker, "pods", it, now)),
            Step::QuotaEvent => self
                .quota_events
                .pop_front()
                .into_iter()
                .for_each(|it| self.tracker.update_quotas(WatchEvent::Applied(it), now)),
            Step::Plan if self.write.is_none() => self.plan(),
            Step::Plan => {}
            Step::Write => {
                if self.write.take().is_some_and(|write| self.quota.update(&write.protobuf)) {
                    self.quota_events.push_back(self.quota.read());
                }
            }
            Step::RelistPods => {
                self.pod_events.clear();
                list(&mut self.tracker, "pods", self.pods.values().cloned(), now);
            }
            Step::RelistQuotas => {
                self.quota_events.clear();
                relist_quota(&mut self.tracker, &self.quota, now);
            }
            Step::Restart => {
                (self.tracker, self.write) = (book_with(&self.quota, self.strict, now), None);
                self.quota_events.clear();
                self.take(Step::RelistPods);
            }
            Step::Wait(millis) => {
                self.millis += millis;
                self.admitted.retain(|(began, _)| self.millis - began <= LONGEST_CREATE_MILLIS);
            }
        }
    }

    fn admit(&mut self, cpu: &str) {
        let now = at(self.millis);
        if self.quota.admit("cpu", q(cpu), now) {
            self.quota_events.push_back(self.quota.read());
            self.admitted
                .push((self.millis, pod(&self.quota.version.to_string(), cpu, now.unix_seconds)));
        }
    }

    fn plan(&mut self) {
        let now = at(self.millis);
        let plan = self.tracker.plan(&key("q"), now);
        self.write = plan.write;
        if let Some(token) = plan.read_back {
            self.tracker.read_back(&key("q"), token, &self.quota.version.to_string());
        }
        for kind in &plan.verify {
            self.tracker.verified(
                &key("q"),
                kind,
                now.instant,
                [(kind.clone(), self.pods.values().cloned().collect())].into(),
                now,
            );
        }
    }

    fn true_usage(&self) -> Quantity {
        self.pods.values().map(|pod| pod.object_usage.usage.get("requests.cpu")).sum()
    }

    /// Lets 45 s pass with nothing new and no lag, and returns what is then recorded.
    fn settled(&mut self) -> Quantity {
        self.admitted.clear();
        for _ in 0..45 {
            while !(self.pod_events.is_empty() && self.quota_events.is_empty()) {
                self.take(Step::PodEvent);
                self.take(Step::QuotaEvent);
            }
            [Step::Plan, Step::Write, Step::Wait(1000)]
                .into_iter()
                .for_each(|step| self.take(step));
        }
        q(self.quota.used("cpu").unwrap())
    }
}

fn runs(steps: impl Strategy<Value = Step>) -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec(steps, 0..400)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn creates_alone_never_pass_the_limit_in_either_mode(steps in runs(creates()), strict: bool) {
        let mut cluster = World::after(&steps, strict);
        prop_assert!(cluster.peak <= q(LIMIT), "peak {}", cluster.peak);
        prop_assert_eq!(cluster.settled(), cluster.true_usage());
    }

    #[test]
    fn a_strict_limit_holds_through_deletes_relists_and_restarts(steps in runs(churn())) {
        let mut cluster = World::after(&steps, true);
        prop_assert!(cluster.peak <= q(LIMIT), "peak {}", cluster.peak);
        prop_assert_eq!(cluster.settled(), cluster.true_usage());
    }

    #[test]
    fn the_default_mode_ends_right_after_any_churn(steps in runs(churn())) {
        let mut cluster = World::after(&steps, false);
        prop_assert_eq!(cluster.settled(), cluster.true_usage());
    }
}

/// Shows that the runs above are harsh enough to mean something.
#[test]
fn the_same_churn_passes_the_limit_without_strict() {
    let (mut runner, runs) = (TestRunner::new(seeded(0)), runs(churn()));
    let mut peaks =
        (0..100).map(|_| World::after(&runs.new_tree(&mut runner).unwrap().current(), false).peak);
    assert!(peaks.any(|peak| peak > q(LIMIT)));
}
