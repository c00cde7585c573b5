mod kyverno;
mod limits;

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::window::MINUTE;
use crate::{
    Cause, Count, Micros, OpenMinute, PolicyKey, PolicyRegistry, Precision, Stat, Summary, Tally,
    Times,
};

const API_SERVER: &str = include_str!("../../../../tests/cases/stats/apiserver-admission.prom");
const NOW: Micros = 1_798_171_200_000_000;
const STARTED: u64 = (NOW as u64 - 1_000_000) * 1000;
const RESULTS: &str = "kyverno_policy_results";
const TIMES: &str = "kyverno_policy_execution_duration_seconds";
const ENFORCED: &str = "policy_name=p rule_name=r rule_type=validate rule_result=fail \
                        policy_validation_mode=enforce rule_execution_cause=admission_request";

/// A store in memory.
struct TestStore {
    kv_entries: BTreeMap<KvKey, Vec<u8>>,
    registry: PolicyRegistry,
    open: OpenMinute,
    policies: KnownPolicies,
    now: Micros,
}

impl TestStore {
    fn new() -> Self {
        let (kv_entries, open, policies) = Default::default();
        Self { kv_entries, registry: PolicyRegistry::new(100), open, policies, now: NOW }
    }

    fn read(&mut self, source: Source, collect: impl FnOnce(&mut Collector<'_>)) -> Rejections {
        let mut collector = Collector::new(source, "", Duration::from_secs(60), &self.policies);
        collect(&mut collector);
        let (samples, rejections) = collector.finish();
        let stored =
            samples.kv_keys().iter().map(|key| self.kv_entries.get(key).cloned()).collect();
        let mut deltas = samples.deltas(stored, self.now).unwrap();
        self.kv_entries
            .extend(deltas.kv_entries.drain(..).map(|kv_entry| (kv_entry.key, kv_entry.value)));
        let journal = samples.journal(deltas, &mut self.registry, self.now);
        self.open.add_increases(&journal, self.now, &mut self.registry).unwrap();
        rejections
    }

    /// Later labels replace earlier ones.
    fn push(&mut self, points: &[(&str, &str, Period, Value<'_>)]) -> Rejections {
        self.read(Source::KyvernoPush, |collector| {
            for &(metric, labels, period, value) in points {
                let pairs = labels.split_whitespace().map(|pair| pair.split_once('=').unwrap());
                let pairs = BTreeMap::from_iter(pairs).into_iter();
                let labels: Vec<Label<'_>> =
                    pairs.map(|(key, value)| (key, value.into())).collect();
                collector.add(&Point { metric, labels: &labels, period, value });
            }
        })
    }

    fn scrape(&mut self, started: f64, refusals: Option<u64>) {
        let labels = ENFORCED.split_whitespace().map(|pair| pair.replace('=', "=\"") + "\",");
        let series = format!("{RESULTS}_total{{{}}}", labels.collect::<String>());
        let line = refusals.map(|count| format!("{series} {count}")).unwrap_or_default();
        let page = format!("process_start_time_seconds {started}\n{line}");
        self.read(Source::KyvernoScrape, |collector| collector.add_pod("pod", &page));
    }

    /// A page with a count of refusals for each namespace, and then `rest`.
    fn scrape_namespaces(&mut self, counts: &[u64], rest: &str) -> Rejections {
        let labels = ENFORCED.split_whitespace().map(|pair| pair.replace('=', "=\"") + "\",");
        let labels = String::from_iter(labels);
        let page = String::from_iter(counts.iter().enumerate().map(|(namespace, count)| {
            format!("{RESULTS}_total{{{labels}resource_namespace=\"{namespace}\"}} {count}\n")
        }));
        self.read(Source::KyvernoScrape, |collector| collector.add_pod("pod", &(page + rest)))
    }

    fn recent(&self, key: &PolicyKey, cause: Cause) -> Tally {
        self.open.get(self.registry.id_of(key).unwrap(), cause).cloned().unwrap_or_default()
    }

    fn total(&self, key: &PolicyKey) -> Tally {
        let mut tally = self.recent(key, Cause::Admission);
        tally.settle();
        tally
    }

    fn count(&self, engine: Engine, name: &str, count: Count) -> (u64, Precision) {
        let key = engine.key("", "", name);
        let figures = self.total(&key).figures;
        let summary = Summary::new(&key, &figures, &figures);
        (summary.count(count), summary.precision(count))
    }

    fn blocked(&self) -> u64 {
        self.count(Engine::Kyverno, "p", Count::Blocked).0
    }
}

fn counted(labels: &str, count: u64) -> (&str, &str, Period, Value<'static>) {
    (RESULTS, labels, Period::Since(STARTED), Value::Number(count as f64))
}

fn timed<'a>(labels: &'a str, counts: &'a [u64; 2]) -> (&'a str, &'a str, Period, Value<'a>) {
    let count = counts.iter().sum();
    let value = Value::Histogram { count, sum: count as f64 * 0.1, bounds: &[0.25], counts };
    (TIMES, labels, Period::Since(STARTED), value)
}

#[test]
fn our_own_webhook_keeps_its_failures_but_not_its_refusals_and_our_probe_is_left_out() {
    let (ours, mut store) = ("create.1.clusterquota.purser.dev", TestStore::new());
    let page = API_SERVER
        .replace("closed.example.com", ours)
        .replace("open.example.com", "probe.purser.dev");
    store.read(Source::ApiServer, |collector| _ = collector.add_api_server(&page, None));
    let counts = [Count::Evaluations, Count::Blocked, Count::Failed, Count::Errors];
    assert_eq!(counts.map(|it| store.count(Engine::ValidatingWebhook, ours, it).0), [8, 0, 0, 1]);
    let probe = Engine::ValidatingWebhook.key("", "", "probe.purser.dev");
    assert!(store.registry.declare(&probe, NOW).is_some(), "it is known already");
}

#[test]
fn a_recorded_api_server_gives_what_was_sent_to_it() {
    let mut store = TestStore::new();
    for _ in 0..2 {
        let scrape = |collector: &mut Collector<'_>| _ = collector.add_api_server(API_SERVER, None);
        assert_eq!(store.read(Source::ApiServer, scrape), Rejections::default());
    }
    let policy = |name, count| store.count(Engine::ApiServer, name, count);
    let actions = [Count::Blocked, Count::Warned, Count::Audited];
    assert_eq!(actions.map(|count| policy("require-owner", count).0), [5, 2, 7]);
    assert_eq!(policy("three-checks", Count::Blocked), (2, Precision::AtMost));
    assert_eq!(policy("broken-ignore", Count::FailedOpen).0, 3);
    assert_eq!(policy("broken-fail", Count::Evaluations).1, Precision::Unavailable);

    let webhook = |engine, name| {
        use Count::*;
        [Evaluations, Blocked, Passed, Failed, Errors, FailedOpen]
            .map(|count| store.count(engine, name, count).0)
    };
    assert_eq!(webhook(Engine::ValidatingWebhook, "closed.example.com"), [8, 4, 4, 3, 1, 0]);
    assert_eq!(webhook(Engine::ValidatingWebhook, "open.example.com"), [8, 3, 4, 3, 1, 1]);
    assert_eq!(webhook(Engine::MutatingWebhook, "mutate.example.com"), [8, 0, 7, 0, 1, 1]);

    let key = Engine::ValidatingWebhook.key("", "", "closed.example.com");
    let figures = store.total(&key).figures;
    let [None, Some(Times::Observed(times)), None] =
        Summary::new(&key, &figures, &figures).phases()
    else {
        panic!("{figures:?}");
    };
    assert_eq!((times.count(), times.sum()), (8, 327_492_743 + 1_022_370_539));
    assert_eq!(times.buckets().1, [0, 6, 0, 1, 0, 1, 0, 0, 0]);
}

#[test]
fn servers_that_started_in_one_second_are_told_apart_and_a_moved_clock_is_no_restart() {
    let mut store = TestStore::new();
    for (start, refusals) in [("100.25", 5), ("100.75", 2), ("101.25", 6), ("101.75", 2)] {
        let page = format!(
            "process_start_time_seconds {start}\napiserver_validating_admission_policy_check_total\
             {{enforcement_action=\"deny\",policy=\"p\"}} {refusals}"
        );
        store.read(Source::ApiServer, |collector| _ = collector.add_api_server(&page, Some(101)));
    }
    assert_eq!(store.count(Engine::ApiServer, "p", Count::Blocked).0, 8);
}

#[test]
fn a_counter_a_histogram_and_a_report_of_the_same_evaluations_count_once() {
    let mut store = TestStore::new();
    store.push(&[counted(ENFORCED, 3)]);
    let key = Engine::Kyverno.key("", "", "p");
    let untimed = store.total(&key).figures;
    assert_eq!(Summary::new(&key, &untimed, &untimed).time_precision(), Precision::Unavailable);

    store.push(&[counted(ENFORCED, 3), timed(ENFORCED, &[3, 1])]);
    let mut tally = store.total(&key);
    tally.record(&Stat { blocked: true, ..Stat::default() });
    let summary = Summary::new(&key, &tally.figures, &tally.figures);
    assert_eq!([Count::Evaluations, Count::Blocked].map(|count| summary.count(count)), [4, 4]);
    assert_eq!((summary.mean(), summary.mean_precision()), (Some(100_000_000), Precision::AtLeast));
}

#[test]
fn a_scraped_pod_counts_through_refreshes_and_restarts() {
    let mut store = TestStore::new();
    let scrapes = [
        (100.0, Some(5), 5),
        (101.0, Some(5), 5),
        (100.0, Some(2), 7),
        (100.0, None, 7),
        (100.0, Some(2), 9),
        (200.0, Some(3), 12),
    ];
    for (started, refusals, total) in scrapes {
        store.scrape(started, refusals);
        assert_eq!(store.blocked(), total, "{started} {refusals:?}");
    }
}

#[test]
fn a_policy_that_is_pushed_and_scraped_has_one_speaker_until_that_falls_silent() {
    let mut store = TestStore::new();
    store.push(&[counted(ENFORCED, 5)]);
    store.scrape(100.0, Some(5));
    store.scrape(100.0, Some(7));
    store.push(&[counted(ENFORCED, 7)]);
    assert_eq!(store.count(Engine::Kyverno, "p", Count::RulesApplied), (7, Precision::Exact));

    store.now += 2 * MINUTE;
    store.scrape(100.0, Some(7));
    store.scrape(100.0, Some(8));
    assert_eq!(store.count(Engine::Kyverno, "p", Count::RulesApplied), (8, Precision::AtLeast));
}

#[test]
fn a_source_that_takes_over_leaves_out_what_the_other_may_have_counted() {
    for had_a_baseline in [true, false] {
        let mut store = TestStore::new();
        store.push(&[counted(ENFORCED, 7)]);
        if had_a_baseline {
            store.scrape(100.0, Some(7));
        }
        store.push(&[counted(ENFORCED, 9)]);
        store.now += 3 * 60 * MINUTE;
        if !had_a_baseline {
            // Any change forgets the claims that have lapsed.
            store.push(&[counted(&format!("{ENFORCED} policy_name=other"), 1)]);
        }
        store.scrape(100.0, Some(9));
        store.scrape(100.0, Some(10));
        let applied = store.count(Engine::Kyverno, "p", Count::RulesApplied);
        assert_eq!(applied, (10, Precision::AtLeast), "{had_a_baseline}");
    }
}

#[test]
fn only_its_identity_tells_a_pushing_process_from_another() {
    let mut store = TestStore::new();
    let labels = ENFORCED.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    let labels: Vec<Label<'_>> = labels.map(|(name, value)| (name, value.into())).collect();
    for (attribute, value, total) in
        [("host.name", "a", 4), ("host.name", "b", 4), ("service.instance.id", "a", 8)]
    {
        store.read(Source::KyvernoPush, |collector| {
            collector.begin_resource("", &[(attribute, value.into())]);
            let (metric, _, period, value) = counted("", 4);
            collector.add(&Point { metric, labels: &labels, period, value });
        });
        assert_eq!(store.blocked(), total, "{attribute}={value}");
    }
}

#[test]
fn one_series_that_fell_shows_that_all_of_a_pods_were_reset() {
    let mut store = TestStore::new();
    store.scrape_namespaces(&[1000, 1], "");
    store.scrape_namespaces(&[3, 1], "");
    assert_eq!(store.blocked(), 1005);
}

#[test]
fn a_series_that_comes_back_lower_resets_no_other() {
    let mut store = TestStore::new();
    let malformed = format!("{RESULTS}_total{{policy_name=\"p\"}} NaN\n");
    // The pod's counters are reset before the second page, where the first has climbed back.
    for (counts, total) in [
        (&[1, 9][..], 10),
        (&[100], 109),
        (&[100], 109),
        (&[100, 2], 111),
        (&[100], 111),
        (&[100, 3], 112),
        (&[100, 1], 213),
    ] {
        assert_eq!(store.scrape_namespaces(counts, &malformed).points, 1);
        assert_eq!(store.blocked(), total, "{counts:?}");
    }
}

#[test]
fn the_events_of_one_request_count_as_one_refusal() {
    let mut store = TestStore::new();
    let event = |subject: &str| GatekeeperEvent {
        subject: subject.into(),
        created: STARTED,
        count: 2,
        reason: GATEKEEPER_REASONS[0].into(),
        constraint_kind: "Kind".into(),
        constraint_name: "p".into(),
        resource_namespace: "a".into(),
    };
    store.read(Source::GatekeeperEvents, |collector| {
        ["web", "web", "web", "db"].map(event).iter().for_each(|it| collector.add_violation(it));
    });
    assert_eq!(store.count(Engine::Gatekeeper, "Kind/p", Count::Blocked), (4, Precision::AtLeast));
}

#[test]
fn old_history_is_in_the_total_but_in_no_recent_window() {
    let mut store = TestStore::new();
    store.now += 60 * MINUTE;
    store.push(&[counted(ENFORCED, 100)]);
    store.push(&[counted(ENFORCED, 101)]);
    assert_eq!(store.count(Engine::Kyverno, "p", Count::RulesApplied), (101, Precision::Exact));

    let key = Engine::Kyverno.key("", "", "p");
    let (recent, total) = (store.recent(&key, Cause::Admission).figures, store.total(&key).figures);
    let window = Summary::new(&key, &recent, &total);
    assert_eq!(window.count(Count::RulesApplied), 1);
    assert_eq!(window.precision(Count::RulesApplied), Precision::AtLeast);
    let since = Summary::new(&key, &total, &total).observed_since();
    assert_eq!(since, Some(STARTED as Micros / 1000));
}

#[test]
fn an_engines_overflow_is_shown_and_loosens_only_what_it_hides() {
    let (mut store, overflow) = (TestStore::new(), "otel.metric.overflow=true");
    let in_namespace = format!("{ENFORCED} resource_namespace=a");
    store.push(&[counted(&in_namespace, 2), counted(overflow, 7), timed(ENFORCED, &[9, 0])]);
    assert_eq!(store.count(Engine::Kyverno, "(overflow)", Count::Evaluations).0, 7);
    assert_eq!(store.count(Engine::Kyverno, "p", Count::Blocked), (9, Precision::AtMost));
    assert_eq!(store.total(&Engine::Kyverno.key("", "", "p")).namespaces.ranked(9), [("a", 2, 9)]);

    store.push(&[counted(overflow, 5_000_000), timed(ENFORCED, &[9, 0])]);
    assert_eq!(store.total(&Engine::Kyverno.key("", "", "p")).namespaces.ranked(9), [("a", 2, 9)]);

    store.push(&[timed(overflow, &[1, 0])]);
    assert_eq!(store.count(Engine::Kyverno, "p", Count::RulesApplied), (9, Precision::AtLeast));
    assert_eq!(store.count(Engine::Kyverno, "p", Count::Blocked).1, Precision::Estimate);
}

#[test]
fn a_malformed_point_is_named_and_the_rest_are_taken() {
    let histogram = |count, sum, bounds, counts| {
        (TIMES, ENFORCED, Period::Since(STARTED), Value::Histogram { count, sum, bounds, counts })
    };
    let number = |value| (RESULTS, ENFORCED, Period::Since(STARTED), Value::Number(value));
    let long = format!("{ENFORCED} resource_namespace={}", "n".repeat(257));
    let (unknown, reserved) =
        (format!("{ENFORCED} rule_result=maybe"), format!("{ENFORCED} policy_name=(overflow)"));
    let cases = [
        (counted("rule_result=fail", 1), "policy_name is missing"),
        (counted(&unknown, 1), "rule_result has an unknown value"),
        (counted(&reserved, 1), "reserved"),
        (counted(&long, 1), "namespace: is longer"),
        (number(-1.0), "whole number"),
        (number(0.5), "whole number"),
        (number(f64::NAN), "whole number"),
        ((RESULTS, ENFORCED, Period::Since(0), Value::Number(1.0)), "no start time"),
        ((TIMES, ENFORCED, Period::Since(1), Value::Number(1.0)), "wrong type"),
        (histogram(1, f64::INFINITY, &[], &[]), "a time must be"),
        (histogram(1, 1.0, &[1.0], &[1]), "one more bucket"),
        (histogram(1, 1.0, &[1.0], &[u64::MAX, 2]), "do not add up"),
        (histogram(1, 1.0, &[2.0, 1.0], &[1, 0, 0]), "do not rise"),
    ];
    for (bad, expected) in cases {
        let mut store = TestStore::new();
        let rejections = store.push(&[bad, counted(ENFORCED, 4)]);
        assert!(rejections.points == 1 && rejections.first.contains(expected), "{rejections:?}");
        assert_eq!(store.blocked(), 4);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn replicas_that_look_alike_count_once_in_any_order(pushes in vec((0..3u64, 0..4usize, 0..50u64), 1..60)) {
        let (mut store, mut highest) = (TestStore::new(), BTreeMap::new());
        store.push(&[counted(ENFORCED, 1)]);
        for (replica, namespace, count) in pushes {
            let labels = format!("{ENFORCED} resource_namespace=ns-{namespace}");
            store.push(&[(RESULTS, &labels, Period::Since(STARTED + replica), Value::Number(count as f64))]);
            let seen = highest.entry((replica, namespace)).or_insert(0);
            *seen = count.max(*seen);
            prop_assert_eq!(store.blocked(), 1 + highest.values().sum::<u64>());
        }
    }

    #[test]
    fn a_resent_delta_counts_once(intervals in vec(1..20u64, 1..60)) {
        let mut store = TestStore::new();
        for interval in &intervals {
            let period = Period::Between(STARTED + interval, STARTED + interval + 1);
            store.push(&[(RESULTS, ENFORCED, period, Value::Number(*interval as f64))]);
        }
        let distinct = std::collections::BTreeSet::from_iter(intervals);
        prop_assert_eq!(store.blocked(), distinct.into_iter().sum::<u64>());
    }
}
