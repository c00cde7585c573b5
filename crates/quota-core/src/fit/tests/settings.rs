//! Quotas, LimitRanges, classes and hooks, and what cannot be read.

use super::*;

#[test]
fn limit_ranges_give_defaults_and_refuse_what_is_outside_their_bounds() {
    let web = [workload("Deployment", "web", 2, "1")];
    let memory = || Cluster::new(json!({"limits.memory": "1Gi"}));
    memory().expect(
        &web,
        1,
        "Deployment/web must specify limits.memory for every container, as quota team/q limits it",
    );
    memory().has([limit_range("r", "Container", json!({"default": {"memory": "512Mi"}}))]).expect(
        &web,
        0,
        "limits.memory +1Gi over 0",
    );
    for (type_, limit, code, words) in [
        ("Container", json!({"min": {"cpu": "1"}, "max": {"cpu": "1"}}), 0, ""),
        (
            "Container",
            json!({"min": {"cpu": "2"}}),
            1,
            "has a cpu request of 1, and LimitRange team/r sets a minimum of 2",
        ),
        (
            "Container",
            json!({"default": {"cpu": "500m"}}),
            1,
            "above the default limit of LimitRange team/r, 500m",
        ),
        (
            "Container",
            json!({"default": {"cpu": "2"}, "maxLimitRequestRatio": {"cpu": "2"}}),
            0,
            "",
        ),
        (
            "Container",
            json!({"default": {"cpu": "3"}, "maxLimitRequestRatio": {"cpu": "2"}}),
            1,
            "a ratio of at most 2",
        ),
        ("Pod", json!({"max": {"cpu": "2"}}), 1, "the pod has no cpu limit"),
    ] {
        let stored = cpu("9").has([limit_range("r", "Container", json!({"min": {"cpu": "5"}}))]);
        stored.expect(&[web[0].clone(), limit_range("r", type_, limit)], code, words);
    }
    let claims = cpu("9").has([limit_range(
        "r",
        "PersistentVolumeClaim",
        json!({"max": {"storage": "1Gi"}}),
    )]);
    claims.expect(&[object("PersistentVolumeClaim", "c", storage("2Gi"))], 1, "a maximum of 1Gi");
}

#[test]
fn the_manifests_own_classes_and_quotas_apply() {
    let web = |field, class: &str| with_pod("Deployment", with(pod_spec("1"), field, json!(class)));
    let kata =
        with(object("RuntimeClass", "kata", Value::Null), "overhead podFixed cpu", json!("250m"));
    cpu("1").expect(&[web("runtimeClassName", "kata"), kata], 1, "over 250m");
    cpu("9").expect(
        &[web("runtimeClassName", "kata")],
        1,
        "RuntimeClass kata, which does not exist",
    );
    cpu("9").forbids("RuntimeClass").expect(&[web("runtimeClassName", "kata")], 2, "overhead");
    let scope = json!([{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]);
    let quota = object(
        "ResourceQuota",
        "high",
        json!({"hard": {"pods": 0}, "scopeSelector": {"matchExpressions": scope}}),
    );
    let default = with(object("PriorityClass", "high", Value::Null), "globalDefault", json!(true));
    cpu("9").expect(&[web("priorityClassName", ""), quota.clone()], 0, "");
    cpu("9").expect(&[web("priorityClassName", ""), quota.clone(), default], 1, "pods +1 over 1");
    cpu("9").forbids("PriorityClass").expect(
        &[web("priorityClassName", ""), quota],
        2,
        "default PriorityClass",
    );
    cpu("9").expect(
        &[with(web("x", ""), "metadata namespace", json!("other"))],
        2,
        "Namespace/other",
    );
}

#[test]
fn helm_stores_its_release_and_runs_only_some_hooks() {
    let hook = |when: &str| {
        with(with_pod("Job", pod_spec("2")), "metadata annotations helm.sh/hook", json!(when))
    };
    let web = workload("Deployment", "api", 1, "1");
    for (when, hard, code) in [
        ("test", "1", 0),
        ("pre-install, pre-upgrade", "2", 0),
        ("pre-install", "1", 1),
        ("post-upgrade", "2", 1),
    ] {
        cpu(hard).expect(&[web.clone(), hook(when)], code, "");
    }
    let chart = [with(web, "metadata labels app.kubernetes.io/managed-by", json!("Helm"))];
    Cluster::new(json!({"secrets": 0})).expect(&chart, 1, "secrets +1 over 1");
}

#[test]
fn a_hook_of_both_phases_fits_in_both_and_the_release_is_stored_beside_the_workloads() {
    let hook = |when| {
        with(with_pod("Job", pod_spec("1")), "metadata annotations helm.sh/hook", json!(when))
    };
    let api = |replicas| workload("Deployment", "api", replicas, "1");
    let full = cpu("2").runs(api(2));
    full.expect(&[api(1), hook("post-upgrade")], 0, "");
    full.expect(&[api(1), hook("pre-upgrade,post-upgrade")], 1, "Job/web is created before");

    let of_chart = |it, namespace: &str| {
        let it = with(it, "metadata labels app.kubernetes.io/managed-by", json!("Helm"));
        with(it, "metadata namespace", json!(namespace)).to_string()
    };
    let chart =
        [of_chart(object("Thing", "role", json!({})), "kube-system"), of_chart(api(1), "shop")];
    let manifest = Manifest::parse(chart.iter().map(String::as_str), "default").unwrap();
    assert_eq!(manifest.of_kind("", "Secret").next().unwrap().namespace, "shop");
}

#[test]
fn a_quota_of_the_manifest_is_raised_in_its_turn_and_keeps_the_names_that_it_leaves_out() {
    let quota = |hard| object("ResourceQuota", "q", json!({"hard": hard}));
    let (raised, pod) = (quota(json!({"cpu": 5})), object("Pod", "p", pod_spec("2")));
    let hook = with(
        with_pod("Job", pod_spec("2")),
        "metadata annotations helm.sh/hook",
        json!("pre-upgrade"),
    );
    cpu("1").expect(&[raised.clone(), pod.clone()], 0, "");
    cpu("1").expect(&[workload("Deployment", "web", 2, "1"), raised.clone()], 0, "");
    cpu("1").expect(&[pod.clone(), raised.clone()], 1, "before the limit is raised");
    cpu("1").expect(&[raised, hook], 1, "before the limit is raised");
    cpu("1").expect(&[quota(json!({"pods": 9})), pod], 1, "keep its limit on cpu");
}

#[test]
fn what_cannot_be_listed_is_charged_again_and_then_only_raises_a_doubt() {
    let recorded = |hard: u32| {
        let mut cluster = Cluster::new(json!({"secrets": hard})).forbids("Secret");
        cluster.objects[1]["status"] = json!({"used": {"secrets": "1"}});
        cluster
    };
    let secret = [object("Secret", "s", Value::Null)];
    recorded(2).expect(&secret, 0, "secrets +1");
    recorded(1).expect(&secret, 2, "only if it replaces objects that exist");
    recorded(0).expect(&secret, 1, "over 2");
    cpu("1").forbids("ResourceQuota").expect(&secret, 2, "cannot read resourcequotas");
}

#[test]
fn a_share_decides_within_its_scopes_while_it_is_fresh() {
    let share = |age: i64, scopes: &[&str]| {
        let status = json!({"hard": {"pods": "5"}, "used": {"pods": "3"}, "reserved": {"pods": "1"}, "share": {"pods": "0"}, "scopes": scopes, "updatedAt": timestamp(NOW - age)});
        cpu("9").forbids("ClusterQuota").has([with(
            object("ClusterQuotaShare", "team", Value::Null),
            "status",
            status,
        )])
    };
    let web = |n| [workload("Deployment", "web", n, "1")];
    share(300, &[]).expect(&web(1), 0, "pods +1 over 0");
    share(300, &[]).expect(&web(2), 1, "pods +2 over 1");
    share(0, &["Terminating"]).expect(&web(2), 0, "");
    share(301, &[]).expect(&web(1), 2, "too stale to decide by");
    share(0, &[]).has([object("Pod", "newer", pod_spec("1"))]).expect(&web(1), 1, "pods +1 over 1");
    let relabelled =
        with(object("Namespace", NAMESPACE, Value::Null), "metadata labels team", json!("b"));
    share(0, &[]).expect(
        &[web(1)[0].clone(), relabelled],
        2,
        "which ClusterQuotas select it is not known",
    );
}

#[test]
fn a_mistake_or_a_passed_limit_names_its_object_and_cause() {
    let web = |cpu| workload("Deployment", "web", 1, cpu);
    let named = |bytes: usize| workload("Job", &"n".repeat(bytes), 1, "1");
    let wide = |count: usize| with_pod("Job", json!({"containers": vec![json!({}); count]}));
    let many = |count: usize| {
        limit_range(
            "r",
            "Container",
            json!({"defaultRequest": Value::from_iter((0..count).map(|it| (format!("a.b/{it}"), "1")))}),
        )
    };
    let long = |bytes: usize| {
        limit_range("r", "Container", json!({"min": {"cpu": "1".repeat(bytes - 3)}}))
    };
    cpu("1").try_check(&[named(253), wide(256), many(64)]).unwrap();
    cpu("1").try_check(&[long(4096)]).unwrap();
    for (object, expected) in [
        (json!({"kind": "Pod"}), "apiVersion is missing"),
        (with(web("1"), "metadata namespace", json!("a/../b")), "is not a valid namespace name"),
        (
            with(web("1"), "apiVersion", json!("apps/v1beta1")),
            "Deployment/web: the cluster has no such apiVersion and kind",
        ),
        (
            with(web("1"), "spec replicas", json!(-1)),
            "Deployment/web: spec.replicas must be a whole number",
        ),
        (
            with(web("1"), "spec strategy rollingUpdate maxSurge", json!("a%")),
            "a whole number or a percentage",
        ),
        (with_pod("Deployment", json!({"container": []})), "spec.containers is missing"),
        (web("1 core"), "Deployment/web: \"1 core\" is not a quantity"),
        (web("-1"), "cpu: -1 is negative"),
        (named(254), "metadata.name is longer than 253 bytes"),
        (wide(257), "more than 256 containers"),
        (many(65), "more than 64 default requests and limits"),
        (long(4097), "more than 4096 bytes of defaults"),
    ] {
        let error = cpu("1").try_check(&[object]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
