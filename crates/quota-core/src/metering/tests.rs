use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::cluster_quota::Limits;
use crate::testing::{NAMESPACE, object, q, seeded, timestamp};

const CPU: &str = "requests.cpu";
/// A midnight.
const MIDNIGHT: i64 = 20_000 * 86_400;
const START: i64 = MIDNIGHT - 100;
const END: i64 = MIDNIGHT + 100;

/// The life of one pod, in seconds from [`START`].
#[derive(Clone, Debug)]
struct Life {
    bound: i64,
    cpu: [u32; 2],
    resized: i64,
    ended: i64,
    /// It finishes and stays, or else it is deleted.
    finishes: bool,
    /// How late the watch shows its binding and its finish.
    delay: i64,
}

fn life() -> impl Strategy<Value = Life> {
    (0..150_i64, [1..5_u32, 1..5], 4..60_i64, 1..90_i64, any::<bool>(), 0..4_i64).prop_map(
        |(bound, cpu, first, second, finishes, delay)| Life {
            bound,
            cpu,
            resized: bound + first,
            ended: bound + first + second,
            finishes,
            delay,
        },
    )
}

impl Life {
    fn cpu_at(&self, time: i64) -> u32 {
        let time = time - START;
        if (self.bound..self.ended).contains(&time) {
            self.cpu[usize::from(time >= self.resized)]
        } else {
            0
        }
    }

    /// The pod as the API server has it.
    fn at(&self, name: usize, now: i64) -> Option<Object> {
        let time = now - START;
        let mut json =
            pod(&name.to_string(), self.cpu[usize::from(time >= self.resized)], START + self.bound);
        if time < self.bound + self.delay {
            json["spec"]["nodeName"].take();
        } else if time >= self.ended && !self.finishes {
            return None;
        } else if time >= self.ended + self.delay {
            let state = json!({"terminated": {"finishedAt": timestamp(START + self.ended)}});
            (json["status"]["phase"], json["status"]["containerStatuses"]) =
                (json!("Succeeded"), json!([{"state": state}]));
        }
        Some(object("pods", &json))
    }
}

fn pod(name: &str, cpu: u32, bound: i64) -> Value {
    json!({
        "metadata": {"namespace": NAMESPACE, "name": name, "uid": name, "creationTimestamp": timestamp(START - 3600)},
        "spec": {"nodeName": "node", "containers": [{"resources": {"requests": {"cpu": cpu.to_string()}}}]},
        "status": {"conditions": [{"type": "PodScheduled", "lastTransitionTime": timestamp(bound)}]},
    })
}

fn list(meter: &mut Meter, pods: impl IntoIterator<Item = Object>, now: i64) {
    let events =
        [WatchEvent::ListStarted].into_iter().chain(pods.into_iter().map(WatchEvent::Applied));
    events.chain([WatchEvent::ListDone]).for_each(|it| meter.update(&it, || now));
}

fn listed(pods: &[Value], now: i64) -> Meter {
    let mut meter = Meter::default();
    list(&mut meter, pods.iter().map(|it| object("pods", it)), now);
    meter
}

fn cpu_seconds(meter: &Meter, range: Range<i64>) -> f64 {
    let rows = meter.namespace_rows(NAMESPACE, &[], &range);
    rows.iter().find(|it| it.resource == CPU).map_or(0.0, |it| (it.held.hours * 3600.0).round())
}

fn budget(period: &str, hours: &str) -> Limits {
    serde_json::from_value(json!({"budget": {"period": period, "hours": {CPU: hours}}})).unwrap()
}

fn advance(last: Option<&BudgetStatus>, limits: &Limits, meter: &Meter, now: i64) -> BudgetStatus {
    BudgetStatus::advance(last, limits, &[NAMESPACE], meter, now).unwrap()
}

proptest! {
    #![proptest_config(seeded(48))]

    /// Every pod is shown every second, changed or not. Leaders change, and carry on from an old status.
    #[test]
    fn the_sums_are_the_integral_of_any_history(
        lives in prop::collection::vec(life(), 1..8),
        (step, relist_every, failover_every) in (1..40_i64, 20..90_i64, 7..50_i64),
    ) {
        let level = |time: i64| f64::from(lives.iter().map(|it| it.cpu_at(time)).sum::<u32>());
        let (mut meter, limits, mut since) = (listed(&[], START), budget("Day", "100"), START);
        let mut stored = advance(None, &limits, &meter, START);
        let mut status = stored.clone();
        for now in START..=END {
            let pods = lives.iter().enumerate().map(|(name, it)| (name, it.at(name, now)));
            if now % relist_every == 0 {
                list(&mut meter, pods.filter_map(|it| it.1), now);
            } else {
                let deleted = |name: usize| WatchEvent::Deleted(crate::ObjectKey::new(NAMESPACE, &name.to_string()));
                pods.for_each(|(name, pod)| meter.update(&pod.map_or(deleted(name), WatchEvent::Applied), || now));
            }
            status = advance(Some(if now % failover_every == 0 { &stored } else { &status }), &limits, &meter, now);
            let counted = status.counted_since.as_second()..status.counted_until.as_second();
            prop_assert_eq!(counted.start, if now < MIDNIGHT { START } else { MIDNIGHT });
            prop_assert!((status.spent[CPU] * 3600.0 - counted.map(level).sum::<f64>()).abs() < 1e-6);
            if now % 10 == 0 {
                stored = status.clone();
            }
            if meter.settled_until(now) >= Some(since + step) {
                let (range, mut rows) = (since..since + step, meter.namespace_rows(NAMESPACE, &[], &(since..since + step)));
                rows.retain(|it| it.resource == CPU);
                let seconds = |is_total| rows.iter().filter(|it| it.workload.is_empty() == is_total).map(|it| it.held.hours * 3600.0).sum::<f64>().round();
                prop_assert_eq!([seconds(true), seconds(false)], [range.clone().map(level).sum::<f64>(); 2]);
                prop_assert_eq!(rows.first().map_or(0.0, |it| it.held.peak), range.map(level).fold(0.0, f64::max));
                since += step;
            }
            meter.forget(since.min(stored.counted_until.as_second()));
        }
        prop_assert_eq!(status.unseen_seconds, 0);
    }
}

#[test]
fn after_an_outage_pods_that_still_exist_are_caught_up_and_the_time_is_marked() {
    let (limits, restart) = (budget("Month", "100"), START + 3600);
    let before = advance(None, &limits, &listed(&[], START), START);
    assert_eq!(
        BudgetStatus::advance(Some(&before), &limits, &[NAMESPACE], &Meter::default(), restart),
        None
    );
    let meter = listed(&[pod("old", 1, START - 1000), pod("new", 2, START + 1800)], restart);
    let after = advance(Some(&before), &limits, &meter, restart + SETTLES_AFTER).rounded();
    assert_eq!((after.spent[CPU], after.remaining[CPU], after.unseen_seconds), (2.0, 98.0, 3600));
    assert_eq!(after.runs_out_at[CPU].as_second(), restart + 98 * 3600 / 3);
}

#[test]
fn a_budget_is_exhausted_in_the_second_that_it_is_spent_until_a_raise_or_the_next_period() {
    let (meter, limits) = (listed(&[pod("gpu", 360, START)], START), budget("Day", "2"));
    let first = advance(None, &limits, &meter, START);
    let is_exhausted =
        |limits: &Limits, now| !advance(Some(&first), limits, &meter, now).exhausted.is_empty();
    assert!(!is_exhausted(&limits, START + 19) && is_exhausted(&limits, START + 20));
    assert!(!is_exhausted(&budget("Day", "3"), START + 20));
    assert!(is_exhausted(&limits, MIDNIGHT - 1) && !is_exhausted(&limits, MIDNIGHT));
    assert!(is_exhausted(&budget("Month", "2"), MIDNIGHT), "a longer period forgot what was spent");
}

#[test]
fn a_pod_counts_from_its_creation_if_it_came_with_a_node_and_ends_when_its_grace_does() {
    let mut json = pod("stuck", 1, START);
    json["status"] = json!({});
    let mut meter = listed(&[json.clone()], START);
    assert_eq!(cpu_seconds(&meter, START - 9000..START), 3600.0);
    (json["metadata"]["deletionTimestamp"], json["metadata"]["deletionGracePeriodSeconds"]) =
        (json!(timestamp(START + 30)), json!(30));
    meter.update(&WatchEvent::Applied(object("pods", &json)), || START);
    assert_eq!(cpu_seconds(&meter, START..END), 60.0);
    meter.update(&WatchEvent::Deleted(object("pods", &json).key()), || START + 10);
    assert_eq!(cpu_seconds(&meter, START..END), 10.0);
    meter.forget(END);
    assert!(meter.namespaces().is_empty() && meter.pods.is_empty());
    assert_eq!(meter.unseen(&(START..END + 9)).pop(), Some(START..END));
}

#[test]
fn a_status_cannot_hide_hours_and_a_lagging_watch_is_marked() {
    let mut json = pod("lost", 1, START);
    let mut meter = listed(&[json.clone()], START);
    let init = json!({"terminated": {"finishedAt": timestamp(START + 1)}});
    json["status"]["initContainerStatuses"] = json!([{"state": init}]);
    json["status"]["containerStatuses"] = json!([{"state": {"running": {}}}]);
    for (phase, now) in [("Failed", START + 50), ("Running", START + 60)] {
        json["status"]["phase"] = json!(phase);
        meter.update(&WatchEvent::Applied(object("pods", &json)), || now);
    }
    assert_eq!(cpu_seconds(&meter, START..START + 100), 90.0);
    for (name, bound) in [("late", START + 70), ("later", START + 80)] {
        meter.update(&WatchEvent::Applied(object("pods", &pod(name, 1, bound))), || START + 100);
    }
    assert_eq!(meter.unseen(&(START..END)), Vec::from_iter(Some(START + 70..START + 100)));
}

#[test]
fn a_tenants_many_workloads_and_resources_are_cut_and_its_totals_are_not() {
    let mut pods = Vec::from_iter((0..1500).map(|it| pod(&format!("p{it}"), 1, START)));
    for number in 0..300 {
        pods[0]["spec"]["containers"][0]["resources"]["requests"]
            [format!("{}.io/{number}", "a".repeat(320))] = json!("1");
    }
    let quota = QuotaLimits { scopes: Arc::default(), hard: [("cpu".into(), q("2000"))].into() };
    let rows = listed(&pods, START).namespace_rows(NAMESPACE, &[&quota], &(START..START + 3600));
    let hours = |workload: &str| {
        rows.iter()
            .find(|it| it.workload == workload && it.resource == CPU)
            .map(|it| (it.held.hours, it.limit))
    };
    assert_eq!([hours(""), hours("(others)")], [Some((1500.0, Some(2000.0))), Some((500.0, None))]);
    assert!(rows.len() < 2300 && rows.iter().all(|it| it.resource.len() <= 320));
}
