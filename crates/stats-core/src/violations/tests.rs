use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::refusal::{Place, parse};
use super::*;
use crate::history::{Coverage, Record, Watched};
use crate::{Count, DAY, Engine, Figures, HOUR, MINUTE, Precision, TimeRange};

const AUDIT: &str = include_str!("../../../../tests/cases/stats/audit.jsonl");
const FAILED_CREATES: &str =
    include_str!("../../../../tests/cases/stats/failed-create-events.jsonl");
const GATEKEEPER: &str = include_str!("../../../../tests/cases/stats/gatekeeper-events.jsonl");
const ALL_TIME: TimeRange = TimeRange { since: 0, until: Micros::MAX };

fn read(text: &str) -> AuditBatch {
    let mut reader = AuditReader::new("");
    reader.read_text(text);
    reader.finish()
}

fn audited(text: &str) -> Vec<Violation> {
    read(text).sightings.into_iter().flat_map(|it| it.violations).collect()
}

/// Each Event's violations, at its full count.
fn of_events(lines: &str) -> Vec<Violation> {
    let events =
        lines.lines().filter_map(|it| EventSighting::parse(it, "", "gatekeeper-system").unwrap());
    events.flat_map(|it| it.sighting.above((0, 0))).collect()
}

fn line(violation: &Violation) -> String {
    let Violation { policy, action, request, .. } = violation;
    format!("{} {} {} {}", action.name(), policy.engine, policy.name, request.workload.shown)
        .trim_end()
        .into()
}

/// Stores each in a commit of its own.
fn rows(violations: &[Violation], range: TimeRange) -> Vec<ViolationRow> {
    let (mut store, now) = (
        BTreeMap::<i64, Record>::new(),
        violations.iter().map(|it| it.request.time).max().unwrap(),
    );
    let decode = |record: &Record| StoredViolation::from_record(record).unwrap();
    for changes in violations.chunks(1).map(Changes::of) {
        let stored = changes.ids().iter().map(|id| store.get(id).map(decode)).collect();
        store.extend(changes.apply(stored, 0, now).into_iter().map(|it| (it.id, it)));
    }
    let mut rows = Vec::from_iter(
        store.values().filter_map(|it| ViolationFilter::default().row(decode(it), range)),
    );
    rows.sort_by_key(|it| (it.workload.clone(), it.policy.clone()));
    rows
}

#[test]
fn a_real_audit_log_gives_every_policys_violations_and_no_other_error() {
    let violations = audited(AUDIT);
    let expected = [
        "deny apiserver no-latest Pod/denied-by-policy",
        "deny apiserver no-latest Pod/dry-run",
        "audit apiserver require-owner Pod/audited",
        "audit apiserver require-owner Pod/audited-twice",
        "deny apiserver no-latest Pod/audited-and-denied",
        "audit apiserver require-owner Pod/audited-and-denied",
        "deny validating-webhook images.example.com Pod/denied-by-webhook",
        "fail-open validating-webhook down-open.example.com Pod/failed-open",
        "deny validating-webhook down-closed.example.com Pod/failed-closed",
        "deny pod-security restricted Pod/pod-security-denied",
        "audit pod-security restricted Pod/pod-security-audited",
        "deny resource-quota full/budget Pod/over-quota",
        "deny limit-range ranged Pod/over-limit-range",
    ];
    assert_eq!(Vec::from_iter(violations.iter().take(13).map(line)), expected);
    assert_eq!(violations.len(), 21);
    let Violation { message, request, .. } = &violations[0];
    assert_eq!(
        [message, &request.user, &request.namespace],
        ["pin the image's tag", "dev-1", "shop"]
    );
    assert_eq!([request.is_dry_run, violations[1].request.is_dry_run], [false, true]);
    let of_gatekeeper = violations[18..].iter().map(|it| (&*it.policy.name, it.is_further));
    assert_eq!(Vec::from_iter(of_gatekeeper), [("owner", false), ("owner", true), ("tier", false)]);
}

#[test]
fn every_envelope_gives_the_same_violations() {
    let events = Vec::from_iter(AUDIT.lines().map(|it| it.parse::<Value>().unwrap()));
    let each = |wrap: fn(&str) -> Value| Vec::from_iter(AUDIT.lines().map(wrap));
    let lines =
        |values: Vec<Value>| String::from_iter(values.iter().map(|it| format!("{it}\r\n\r\n")));
    let list = json!({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": events});
    let of_cloudwatch = each(|it| json!({"id": "1", "timestamp": 1, "message": it}));
    let of_event_hubs =
        each(|it| json!({"category": "kube-audit", "properties": {"log": it, "stream": "stdout"}}));
    let records = json!({"records": of_event_hubs});
    for text in [
        list.to_string(),
        format!("{list:#}"),
        json!(events).to_string(),
        lines(events.clone()),
        lines(of_cloudwatch.clone()),
        json!({"messageType": "DATA_MESSAGE", "logEvents": of_cloudwatch}).to_string(),
        json!([{"message": records.to_string()}]).to_string(),
        lines(each(|it| json!({"date": 1.5, "log": format!("{it}\n")}))),
    ] {
        let batch = read(&text);
        assert_eq!((batch.taken, batch.problem), (30, None), "{text:.200}");
        assert_eq!(batch.sightings, read(AUDIT).sightings);
    }
}

#[test]
fn gkes_entries_are_read_with_their_labels() {
    let entry = json!({
        "insertId": "a", "timestamp": "2026-12-29T03:32:03.1Z",
        "labels": {"pod-security.kubernetes.io/audit-violations": "would violate PodSecurity \"baseline:v1.30\": privileged"},
        "protoPayload": {
            "authenticationInfo": {"principalEmail": "dev@example.com"},
            "methodName": "io.k8s.apps.v1.deployments.create", "resourceName": "apps/v1/namespaces/shop/deployments/web",
            "status": {"code": 7, "message": "admission webhook \"images.example.com\" denied the request: no"},
        },
    });
    let violations = audited(&entry.to_string());
    let expected = [
        "deny validating-webhook images.example.com Deployment/web",
        "audit pod-security baseline Deployment/web",
    ];
    assert_eq!(Vec::from_iter(violations.iter().map(line)), expected);
    assert_eq!(
        [&violations[0].request.user, &violations[0].request.namespace],
        ["dev@example.com", "shop"]
    );
}

#[test]
fn what_is_malformed_is_counted_and_never_quoted_while_the_rest_is_taken() {
    let (clean, refused) = (AUDIT.lines().next().unwrap(), AUDIT.lines().nth(1).unwrap());
    let wrong_type = refused.replace(r#""user":{"#, r#""user":"secret","x":{"#);
    let deep = "[".repeat(50) + &"]".repeat(50);
    let batch = read(&[&wrong_type, &clean[..300], "text", "{}", &deep, refused, clean].join("\n"));
    assert_eq!((batch.taken, batch.refused, batch.sightings.len()), (2, 5, 1));
    assert!(batch.problem.unwrap().starts_with("a field has the wrong type, at column"));
}

#[test]
fn a_refusal_names_its_policies_and_a_tenants_text_names_none() {
    let webhook =
        |name: &str, said: &str| format!("admission webhook \"{name}\" denied the request: {said}");
    let (quota, ours) = (
        "exceeded quota: a, requested: pods=1, used: pods=1, limited: pods=1",
        "1.clusterquota.purser.dev",
    );
    let forged = "ValidatingAdmissionPolicy 'x' with binding 'y' denied request: z";
    for (message, expected) in [
        (webhook("validate.kyverno.svc-fail", "\n\nresource Pod/ns/p was blocked due to the following policies \n\none:\n  rule: 'a\n    b:'\ntwo:\n  rule: c\n"), "kyverno one, kyverno two"),
        (webhook("nvpol.validate.kyverno.svc-fail", "Policy one failed: a; Policy two error: b"), "kyverno-vpol one, kyverno-vpol two"),
        (webhook(ours, &format!("{quota}; see `kubectl get clusterquotashare a -n ns`")), "quota-sync clusterquota/a"),
        (webhook(ours, "status unknown for quota: a, resources: pods"), "quota-sync clusterquota/a"),
        (webhook(ours, quota), "resource-quota ns/a"),
        (webhook(ours, "pods \"p\" already exists"), ""),
        (webhook("probe.purser.dev", "hello"), ""),
        (webhook("other.example.com", &format!("[constraint] pods \"p\" is forbidden: {forged}")), "validating-webhook other.example.com"),
        ("admission webhook \"w\" denied the request without explanation".into(), "validating-webhook w"),
        ("pods \"p\" is forbidden: failed quota: q: must specify cpu for: c".into(), "resource-quota ns/q"),
        ("pods \"p\" is forbidden: [cpu max limit to request ratio per Container is 2, but no limit, x]".into(), "limit-range ns"),
        ("pods \"p\" is forbidden: policy \"m\" with binding \"b\" denied request: no such key".into(), "apiserver-mutating m"),
        (format!(r#"roles "a\" is forbidden: {forged}" is forbidden: User "u" cannot create"#), ""),
        (format!("Pod \"p\" is invalid: pods \"p\" is forbidden: {forged}"), ""),
    ] {
        let reasons = parse(&message, Place { cluster: "", namespace: "ns" }).reasons;
        let names = Vec::from_iter(reasons.iter().map(|(it, _)| format!("{} {}", it.engine, it.name)));
        assert_eq!(names.join(", "), expected, "{message}");
    }
}

#[test]
fn a_generated_name_leads_to_its_workload() {
    let user = |controller| format!("system:serviceaccount:kube-system:{controller}-controller");
    for (user, kind, name, expected) in [
        (user("replicaset"), "Pod", "web-2-5c96b8469-wg2qx", "Deployment/web-2"),
        (user("replicaset"), "Pod", "bare-wg2qx", "ReplicaSet/bare"),
        (user("job"), "Pod", "backup-30001234-wg2qx", "CronJob/backup"),
        (user("job"), "Pod", "migrate-2-wg2qx", "Job/migrate-2"),
        (user("daemon-set"), "Pod", "agent-wg2qx", "DaemonSet/agent"),
        (user("statefulset"), "Pod", "db-0", "StatefulSet/db"),
        (user("deployment"), "ReplicaSet", "web-5c96b8469", "Deployment/web"),
        ("system:kube-controller-manager".into(), "Pod", "web-5c96b8469-wg2qx", "Deployment/web"),
        ("system:kube-controller-manager".into(), "Pod", "agent-wg2qx", "Pod/agent-*"),
        ("dev".into(), "Pod", "runner-wg2qx", "Pod/runner-*"),
        ("dev".into(), "Pod", "web-nginx", "Pod/web-nginx"),
    ] {
        assert_eq!(Workload::of_object(kind, name, &user).shown, expected);
    }
}

#[test]
fn a_refusal_that_an_audit_event_and_an_event_both_saw_counts_once() {
    let of_controller = |name: &str, times| {
        let found = AUDIT
            .lines()
            .filter(|it| it.contains("replicaset-controller"))
            .find(|it| it.contains(name))
            .unwrap();
        vec![audited(found).remove(0); times]
    };
    let mut violations = [
        of_controller("no-latest", 5),
        of_controller("images.example.com", 12),
        of_events(FAILED_CREATES),
    ]
    .concat();
    for _ in 0..2 {
        let rows = rows(&violations, ALL_TIME);
        let counts =
            rows.iter().map(|it| (&*it.workload, it.count, it.precision, it.user == "admin"));
        let expected = [
            ("", 2, Precision::Exact, true),
            ("Deployment/api", 2, Precision::AtLeast, false),
            ("Deployment/batch", 2, Precision::AtLeast, false),
            ("Deployment/hooked", 10, Precision::AtLeast, false),
            ("Deployment/web", 5, Precision::Exact, true),
        ];
        assert_eq!(Vec::from_iter(counts), expected);
        violations.reverse();
    }
}

#[test]
fn gatekeepers_events_join_the_audit_log_and_give_it_the_constraints_kind() {
    let of_both =
        |it: &Violation| it.request.workload.shown == "Pod/both" && it.action == Action::Deny;
    let mut violations = Vec::from_iter(of_events(GATEKEEPER).into_iter().filter(of_both));
    let user = violations[0].request.user.clone();
    violations.extend(
        audited(AUDIT)
            .into_iter()
            .filter(of_both)
            .map(|it| Violation { request: Request { user: user.clone(), ..it.request }, ..it }),
    );
    let rows = Vec::from_iter(
        rows(&violations, ALL_TIME)
            .into_iter()
            .map(|it| format!("{} {}", it.policy.name, it.count)),
    );
    assert_eq!(rows, ["NeedLabel/owner 1", "NeedLabel/owner 1", "NeedLabel/tier 1"]);
    assert_eq!(of_events(&GATEKEEPER.replace("\"gatekeeper-system\"", "\"tenant\"")), []);
}

#[test]
fn an_events_backlog_spans_its_time_and_a_forged_one_changes_no_other_namespaces_figures() {
    let old = FAILED_CREATES.lines().find(|it| it.contains("hooked")).unwrap();
    let mut event: Value = old.parse().unwrap();
    event["deprecatedFirstTimestamp"] = json!("2026-12-26T00:00:00Z");
    let violations = of_events(&event.to_string());
    let (last, first) = (violations[0].request.time, violations[0].began);
    let precision = |since, until| rows(&violations, TimeRange { since, until })[0].precision;
    let precisions = [
        precision(first, last + 1),
        precision(last - HOUR, last + 1),
        precision(first, first + HOUR),
    ];
    assert_eq!(precisions, [Precision::AtLeast, Precision::Estimate, Precision::Estimate]);

    let mut registry = crate::PolicyRegistry::new(100);
    let in_shop = GATEKEEPER.replace("\"gatekeeper-system\"", "\"shop\"");
    Tallies::of(&[of_events(FAILED_CREATES), of_events(&in_shop)].concat(), &mut registry, last);
    assert_eq!(
        Vec::from_iter(registry.policies().map(|it| &*it.key.name)),
        ["full/budget", "restricted"]
    );
}

#[test]
fn every_witness_agrees_on_a_stateful_sets_claim() {
    let message = "create Claim data-db-0 for Pod db-0 in StatefulSet db failed error: admission webhook \"w\" denied the request: no";
    let metadata = json!({"namespace": "a", "creationTimestamp": "2026-12-26T00:00:00Z"});
    let event = json!({"metadata": metadata, "reason": "FailedCreate", "message": message, "involvedObject": {"kind": "StatefulSet", "name": "db"}});
    let (of_event, user) = (
        of_events(&event.to_string()).remove(0).request.workload,
        super::workload::user_for("StatefulSet"),
    );
    assert_eq!(of_event.shown, "StatefulSet/db");
    for other in [
        Workload::stated("PersistentVolumeClaim/data-db-0", &user),
        Workload::of_object("PersistentVolumeClaim", "data-db-0", &user),
    ] {
        assert_eq!((&other.identity, other.is_controlled), (&of_event.identity, true));
    }
}

#[test]
fn reports_of_both_kinds_and_constraints_give_standing_violations() {
    let constraint: Value =
        include_str!("../../../../tests/cases/stats/gatekeeper-constraint.json").parse().unwrap();
    let (pod, result) = (
        json!({"kind": "Pod", "namespace": "a", "name": "p"}),
        |it| json!({"policy": "labels", "source": "KyvernoValidatingPolicy", "result": it, "message": "no"}),
    );
    let mut with_resources = result("fail");
    with_resources["resources"] = json!([pod, {"kind": "Pod", "namespace": "a", "name": "q"}]);
    let mut capped = constraint["status"].clone();
    capped["totalViolations"] = json!(500);
    let index = StandingIndex::new(&[
        Report::of_results(
            "",
            None,
            &json!({"scope": pod, "results": [result("fail"), result("pass")]}),
        ),
        Report::of_results("", None, &json!({"results": [with_resources]})),
        Report::of_constraint("", "NeedLabel", "cost", &constraint["status"]),
        Report::of_constraint("", "NeedLabel", "many", &capped),
        Report::of_constraint("", "NeedLabel", "new", &Value::Null),
    ]);
    let constraints =
        ["cost", "many", "new"].map(|it| index.total(&Engine::Gatekeeper.key("", "NeedLabel", it)));
    assert_eq!(constraints, [Some(11), Some(500), None]);
    assert_eq!(index.total(&Engine::KyvernoValidating.key("", "", "labels")), Some(2));
    assert_eq!(index.unlisted(&ViolationFilter::default()), 489);
}

#[test]
fn deny_is_safe_only_with_the_whole_range_watched_and_counters_that_agree() {
    let (policy, range) =
        (Engine::ApiServer.key("", "", "p"), TimeRange { since: DAY, until: DAY + HOUR });
    let watched = |source: &str, silent: Micros| {
        let times = (0..=60).filter(|it| *it != silent).map(|it| DAY + it * MINUTE);
        times.fold(Watched::new("", source, MINUTE), Watched::at)
    };
    let judge = |sources: Vec<Watched>, audits: u64, bound_since| {
        let mut figures = Figures::default();
        let counts = crate::observed::Counts::default().with(Count::Audited, true);
        figures.observed.get_or_insert_default().add(
            crate::observed::InstrumentKind::Counter,
            counts,
            audits,
        );
        let (coverage, known) = (&Coverage::new(range, sources, range.until), Some((0, &figures)));
        let evidence = Evidence {
            policy: &policy,
            range,
            coverage,
            known,
            figures: &figures,
            rows: &[],
            standing: None,
            are_reports_watched: false,
            bound_since,
        };
        let Impact { verdict, unseen } = evidence.judge();
        (verdict, unseen.concat())
    };
    let both = |silent| vec![watched("apiserver", -1), watched("audit", silent)];
    assert_eq!(judge(both(-1), 0, Ok(Some(0))), (Verdict::Safe, String::new()));
    for ((verdict, unseen), expected, words) in [
        (
            judge(both(-1), 3, Ok(Some(0))),
            Verdict::WouldRefuse,
            "counted 3 audits, and the log has 0",
        ),
        (
            judge(both(30), 0, Ok(Some(0))),
            Verdict::CannotTell,
            "audit was not read from 1970-01-02T00:29:00Z",
        ),
        (
            judge(vec![watched("audit", -1)], 0, Ok(Some(0))),
            Verdict::CannotTell,
            "apiserver has never been read",
        ),
        (judge(both(-1), 0, Ok(None)), Verdict::CannotTell, "no binding"),
        (judge(both(-1), 0, Ok(Some(DAY + 1))), Verdict::CannotTell, "only from"),
    ] {
        assert!(verdict == expected && unseen.contains(words), "{verdict:?}: {unseen}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn repeats_are_one_row_whose_count_holds_for_any_range(
        minutes in prop::collection::vec(0..5000i64, 1..40),
        (since, length) in (0..5000i64, 1..2000i64),
    ) {
        let violations = Vec::from_iter(minutes.iter().zip("bcdfghjklmnpqrstvwxz".chars().cycle()).map(|(minute, letter)| {
            let name = format!("runner-{letter}{letter}2x4");
            let request = Request { time: minute * MINUTE, workload: Workload::of_object("Pod", &name, "dev"), ..Request::default() };
            Violation::new(Engine::ApiServer.key("", "", "p"), Action::Deny, &format!("{name} is bad"), &request, Witness::Audit).unwrap()
        }));
        let range = TimeRange { since: since * MINUTE, until: (since + length) * MINUTE };
        let truth = violations.iter().filter(|it| range.contains(it.request.time)).count() as u64;
        match &rows(&violations, range)[..] {
            [] => prop_assert_eq!(truth, 0),
            [row] if row.precision == Precision::Exact => prop_assert_eq!(row.count, truth),
            [row] => prop_assert!(row.precision == Precision::AtMost && row.count >= truth),
            rows => panic!("{rows:?}"),
        }
    }
}
