//! Which policy a result of Kyverno's belongs to, and whether it blocked.

use super::*;

#[test]
fn a_classic_result_blocks_only_where_kyverno_would() {
    let (ignoring, overriding) = (
        PolicySettings { ignores_errors: true, ..Default::default() },
        PolicySettings { may_enforce_unseen: true, ..Default::default() },
    );
    let (usual, ignoring, overriding) = (&PolicySettings::default(), &ignoring, &overriding);
    let cases = [
        ("", usual, 1),
        ("rule_type=imageVerify", usual, 1),
        ("rule_result=pass", usual, 0),
        ("dry_run=true", usual, 0),
        ("rule_execution_cause=background_scan", usual, 0),
        ("policy_validation_mode=audit", usual, 0),
        ("policy_validation_mode=audit", overriding, 1),
        ("policy_validation_mode=audit rule_result=error", usual, 1),
        ("rule_type=mutate rule_result=error", usual, 1),
        ("rule_type=generate rule_result=error", usual, 0),
        ("rule_result=error", ignoring, 0),
    ];
    for (labels, settings, blocked) in cases {
        let mut store = TestStore::new();
        store.policies.insert(Engine::Kyverno.key("", "", "p"), settings.clone());
        store.push(&[counted(&format!("{ENFORCED} {labels}"), 1)]);
        assert_eq!(store.blocked(), blocked, "{labels} {settings:?}");
    }
}

#[test]
fn an_audit_rule_of_a_policy_labelled_enforce_is_audited() {
    let mixed = PolicySettings { audit_rules: ["soft".into()].into(), ..Default::default() };
    let overridden = PolicySettings { may_audit_unseen: true, ..Default::default() };
    for (rule, settings, expected) in [
        ("hard", Some(&mixed), [1, 0]),
        ("soft", Some(&mixed), [0, 1]),
        ("autogen-cronjob-soft", Some(&mixed), [0, 1]),
        ("hard", Some(&overridden), [1, 1]),
        ("soft", None, [1, 1]),
    ] {
        let mut store = TestStore::new();
        store.policies.extend(settings.map(|it| (Engine::Kyverno.key("", "", "p"), it.clone())));
        store.push(&[counted(&format!("{ENFORCED} rule_name={rule}"), 1)]);
        let found =
            [Count::Blocked, Count::Audited].map(|it| store.count(Engine::Kyverno, "p", it));
        assert_eq!(found, expected.map(|it| (it, Precision::AtMost)), "{rule} {settings:?}");
    }
}

#[test]
fn before_1_19_cel_policies_are_found_by_the_resources_namespace_and_images_count_twice() {
    let (mut store, engine) = (TestStore::new(), Engine::KyvernoValidating);
    for (namespace, name) in [("a", "own"), ("b", "own"), ("a", "both"), ("", "both")] {
        store.policies.insert(engine.key("", namespace, name), PolicySettings::default());
    }
    let series = [
        ("", "own", "a", 1),
        ("", "own", "b", 2),
        ("", "both", "a", 4),
        ("", "both", "b", 8),
        ("image_", "signed", "a", 2),
    ];
    let page = series.map(|(kind, name, namespace, count)| {
        format!(
            "kyverno_{kind}validating_policy_results_total{{policy_name=\"{name}\",result=\"fail\",\
             resource_namespace=\"{namespace}\",execution_cause=\"admission_request\",\
             policy_validation_mode=\"Deny\"}} {count}\n"
        )
    });
    for page in [String::new(), page.concat()] {
        store.read(Source::KyvernoScrape, |collector| collector.add_pod("pod", &page));
    }
    let blocked =
        ["a/own", "b/own", "a/both", "both"].map(|it| store.count(engine, it, Count::Blocked));
    let (exact, at_least) = (Precision::Exact, Precision::AtLeast);
    assert_eq!(blocked, [(1, exact), (2, exact), (0, at_least), (8, at_least)]);
    let images = store.count(Engine::KyvernoImageValidating, "signed", Count::Blocked);
    assert_eq!(images, (2, Precision::AtMost));
}

#[test]
fn with_no_namespace_at_all_a_cel_policy_is_found_by_its_name_if_that_is_its_own() {
    let (mut store, engine) = (TestStore::new(), Engine::KyvernoValidating);
    for (namespace, name) in [("a", "twin"), ("b", "twin"), ("a", "single")] {
        store.policies.insert(engine.key("", namespace, name), PolicySettings::default());
    }
    let page = ["twin", "single"].map(|name| {
        let labels = format!(
            "policy_name=\"{name}\",result=\"fail\",execution_cause=\"admission_request\",\
             policy_validation_mode=\"Deny\""
        );
        let metric = "kyverno_validating_policy_execution_duration_seconds";
        format!(
            "{metric}_bucket{{{labels},le=\"+Inf\"}} 3\n{metric}_sum{{{labels}}} 1\n\
             {metric}_count{{{labels}}} 3\n"
        )
    });
    for page in [String::new(), page.concat()] {
        store.read(Source::KyvernoScrape, |collector| collector.add_pod("pod", &page));
    }
    let blocked =
        ["a/twin", "b/twin", "a/single"].map(|it| store.count(engine, it, Count::Blocked));
    assert_eq!(blocked, [(0, Precision::AtLeast), (0, Precision::AtLeast), (3, Precision::Exact)]);
}

#[test]
fn cel_kinds_are_engines_of_their_own() {
    let cases = [
        ("validating", "result=fail policy_validation_mode=Deny", Engine::KyvernoValidating, 1),
        ("validating", "result=error policy_validation_mode=Deny", Engine::KyvernoValidating, 1),
        ("validating", "result=fail policy_validation_mode=Audit", Engine::KyvernoValidating, 0),
        (
            "image_validating",
            "result=fail policy_validation_mode=Deny",
            Engine::KyvernoImageValidating,
            1,
        ),
        ("mutating", "result=error", Engine::KyvernoMutating, 1),
        ("mutating", "result=pass", Engine::KyvernoMutating, 0),
    ];
    for (kind, labels, engine, blocked) in cases {
        let mut store = TestStore::new();
        let labels =
            format!("policy_name=p policy_namespace=ns execution_cause=admission_request {labels}");
        let metric = format!("kyverno_{kind}_policy_results");
        store.push(&[(&metric, &labels, Period::Since(STARTED), Value::Number(1.0))]);
        let may_repeat = engine == Engine::KyvernoImageValidating;
        let precision = if may_repeat { Precision::AtMost } else { Precision::Exact };
        assert_eq!(store.count(engine, "ns/p", Count::Evaluations), (1, precision));
        assert_eq!(store.count(engine, "ns/p", Count::Blocked).0, blocked, "{kind} {labels}");
    }
}
