use purser_kubernetes_core::KubernetesVersion;
use serde_json::{Value, json};

use super::{ApiKind, Fit, Manifest, ManifestError, Snapshot, Stored, essentials, text};
use crate::Rules;
use crate::testing::{NAMESPACE, timestamp};

const NOW: i64 = 10_000;
const NAMESPACED: &str = "v1/Pod v1/Secret v1/PersistentVolumeClaim v1/ResourceQuota v1/LimitRange \
    apps/v1/Deployment apps/v1/ReplicaSet apps/v1/StatefulSet apps/v1/DaemonSet batch/v1/Job batch/v1/CronJob \
    autoscaling/v2/HorizontalPodAutoscaler resource.k8s.io/v1/ResourceClaim resource.k8s.io/v1/ResourceClaimTemplate \
    purser.dev/v1alpha1/ClusterQuotaShare argoproj.io/v1alpha1/Rollout example.com/v1/Thing";
const CLUSTER_WIDE: &str = "v1/Namespace v1/Node node.k8s.io/v1/RuntimeClass scheduling.k8s.io/v1/PriorityClass \
    storage.k8s.io/v1/StorageClass resource.k8s.io/v1/DeviceClass purser.dev/v1alpha1/ClusterQuota";

fn kinds() -> impl Iterator<Item = ApiKind> {
    NAMESPACED.split(' ').chain(CLUSTER_WIDE.split(' ')).map(|path| {
        let (version, kind) = path.rsplit_once('/').unwrap();
        let (group, version) = version.split_once('/').unwrap_or(("", version));
        let plural = kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" };
        let is_namespaced = NAMESPACED.split(' ').any(|it| it == path);
        ApiKind {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural,
            is_namespaced,
            ..ApiKind::default()
        }
    })
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let known = kinds().find(|it| it.kind == kind).unwrap();
    let version = format!("{}/{}", known.group, known.version);
    let metadata = json!({"name": name, "uid": format!("{kind}/{name}")});
    json!({"apiVersion": version.trim_start_matches('/'), "kind": kind, "metadata": metadata, "spec": spec})
}

fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split(' ').fold(&mut object, |it, key| &mut it[key]) = value;
    object
}

fn owned(object: Value, owner: &Value) -> Value {
    let Value::Object(metadata) = &owner["metadata"] else { unreachable!() };
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true});
    with(object, "metadata ownerReferences", json!([reference]))
}

fn pod_spec(cpu: &str) -> Value {
    json!({"containers": [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]})
}

fn workload(kind: &str, name: &str, replicas: u32, cpu: &str) -> Value {
    object(kind, name, json!({"replicas": replicas, "template": {"spec": pod_spec(cpu)}}))
}

fn with_pod(kind: &str, pod: Value) -> Value {
    object(kind, "web", json!({"template": {"spec": pod}}))
}

fn storage(size: &str) -> Value {
    json!({"resources": {"requests": {"storage": size}}})
}

struct Cluster {
    objects: Vec<Value>,
    forbidden: &'static str,
    rules: Rules,
}

impl Cluster {
    fn new(hard: Value) -> Self {
        let objects = vec![
            object("Namespace", NAMESPACE, json!({})),
            object("ResourceQuota", "q", json!({"hard": hard})),
        ];
        Self { objects, forbidden: "", rules: Rules::default() }
    }

    fn has(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.objects.extend(objects);
        self
    }

    fn forbids(self, forbidden: &'static str) -> Self {
        Self { forbidden, ..self }
    }

    /// Adds a workload with all its pods.
    fn runs(self, workload: Value) -> Self {
        let (name, spec) = (text(&workload["metadata"]["name"]), &workload["spec"]);
        let has_sets = workload["kind"] == "Deployment" || workload["kind"] == "Rollout";
        let set = has_sets
            .then(|| owned(object("ReplicaSet", &format!("{name}-1"), spec.clone()), &workload));
        let pod = |n| {
            owned(
                object("Pod", &format!("{name}-{n}"), spec["template"]["spec"].clone()),
                set.as_ref().unwrap_or(&workload),
            )
        };
        let pods = Vec::from_iter((0..spec["replicas"].as_u64().unwrap()).map(pod));
        self.has(pods).has(set).has([workload])
    }

    fn try_check(&self, objects: &[Value]) -> Result<Fit, ManifestError> {
        let document = serde_json::value::to_raw_value(objects).unwrap();
        let manifest =
            Manifest::parse(essentials(&document, false)?.iter().map(String::as_str), NAMESPACE)?;
        self.ask(|snapshot| super::check(&manifest, snapshot))
    }

    fn ask<T>(&self, question: impl Fn(&Snapshot) -> T) -> T {
        let mut snapshot = Snapshot::new(kinds(), self.rules, NOW);
        loop {
            let (fit, missing) = (question(&snapshot), snapshot.take_missing());
            if missing.is_empty() {
                return fit;
            }
            for query in missing {
                let kind = &snapshot.served(&query.kind).unwrap().kind;
                let listed = self.objects.iter().filter(|it| {
                    it["kind"] == **kind && ["", NAMESPACE].contains(&&*query.namespace)
                });
                let listed = listed
                    .map(|it| Stored::read(&query, &it.to_string(), self.rules, NOW).unwrap())
                    .collect();
                let is_allowed = self.forbidden.split(' ').all(|it| it != kind);
                snapshot.insert(query, is_allowed.then_some(listed).ok_or("forbidden".into()));
            }
        }
    }

    /// Checks the exit code, and that some line, refusal, doubt or note has the words.
    #[track_caller]
    fn expect(&self, objects: &[Value], code: u8, words: &str) {
        let fit = self.try_check(objects).unwrap();
        let lines = fit
            .lines
            .iter()
            .map(|it| format!("{} +{} over {};", it.resource, it.requested, it.excess));
        let said = format!(
            "{} {:?} {:?} {:?}",
            String::from_iter(lines),
            fit.refusals,
            fit.doubts,
            fit.notes
        );
        let found = if fit.is_refused() { 1 } else { 2 * u8::from(!fit.doubts.is_empty()) };
        assert!(found == code && said.contains(words), "exit {found}: {said}");
    }
}

fn cpu(hard: &str) -> Cluster {
    Cluster::new(json!({"cpu": hard}))
}

#[test]
fn workloads_add_up_and_the_excess_is_exact() {
    let job = |name, spec| with(object("Job", name, spec), "spec template spec", pod_spec("500m"));
    let run = job("", json!({"parallelism": 2}))["spec"].take();
    let objects = [
        workload("Deployment", "web", 3, "500m"),
        with_pod("StatefulSet", pod_spec("500m")),
        job("wide", json!({"parallelism": 10, "completions": 2})),
        job("held", json!({"suspend": true})),
        object("CronJob", "nightly", json!({"jobTemplate": {"spec": run}})),
    ];
    cpu("4").expect(&objects, 0, "cpu +4 over 0");
    cpu("4").runs(workload("ReplicaSet", "web-canary", 1, "500m")).expect(
        &objects,
        1,
        "cpu +4 over 500m",
    );
    let long = [job("long", json!({"completions": 5}))];
    Cluster::new(json!({"pods": 1, "count/pods": 4})).expect(
        &long,
        1,
        "count/pods +5 over 1;pods +1 over 0",
    );
}

#[test]
fn what_runs_is_charged_only_the_difference_even_over_the_limit() {
    let (web, cluster) = (
        |n| workload("Deployment", "web", n, "1"),
        cpu("2").runs(workload("Deployment", "web", 3, "1000m")),
    );
    cluster.expect(&[web(3)], 0, "cpu +0 over 0");
    cluster.expect(&[web(1)], 0, "cpu +-2 over 0");
    cluster.expect(&[web(50), web(4)], 1, "cpu +1 over 2");
    cluster.expect(&[with_pod("Deployment", pod_spec("1"))], 0, "cpu +0 over 0");
    cluster.expect(
        &[with(workload("Deployment", "web", 3, "900m"), "spec strategy type", json!("Recreate"))],
        1,
        "over 700m",
    );
}

#[test]
fn a_rollout_needs_room_for_each_step() {
    let (full, new) = (
        cpu("4").runs(workload("Deployment", "web", 2, "2")),
        workload("Deployment", "web", 2, "1"),
    );
    full.expect(std::slice::from_ref(&new), 1, "the rollout of Deployment/web stalls: no old pod may go before a new one runs, and it then lacks 1 of cpu");
    full.expect(&[with(new.clone(), "spec strategy type", json!("Recreate"))], 0, "cpu +-2");
    full.expect(
        &[with(new.clone(), "spec strategy rollingUpdate maxUnavailable", json!("50%"))],
        0,
        "can finish, but slowly",
    );
    let roomy = cpu("5").runs(workload("Deployment", "web", 2, "2"));
    roomy.expect(std::slice::from_ref(&new), 0, "cpu +-2");
    roomy.expect(
        &[new.clone(), workload("Deployment", "api", 1, "1")],
        1,
        "can stall beside the other changes",
    );
    roomy.expect(
        &[with(new.clone(), "spec replicas", json!(3)), object("Pod", "p", pod_spec("1"))],
        1,
        "Pod/p is created before",
    );
    // The old ReplicaSet grows first, and takes the room.
    cpu("6").runs(workload("Deployment", "web", 2, "2")).expect(
        &[with(new.clone(), "spec replicas", json!(3))],
        1,
        "stalls",
    );
    let sets = Cluster::new(json!({"count/replicasets.apps": 1})).runs(workload(
        "Deployment",
        "web",
        2,
        "2",
    ));
    sets.expect(&[new], 1, "count/replicasets.apps +1 over 1");
    sets.expect(&[workload("Deployment", "web", 9, "2")], 0, "+0 over 0");
}

#[test]
fn a_stateful_set_grows_before_it_replaces_and_needs_only_the_claims_that_it_lacks() {
    let full = cpu("4").runs(workload("StatefulSet", "db", 2, "2"));
    full.expect(&[workload("StatefulSet", "db", 2, "1")], 0, "cpu +-2");
    full.expect(&[workload("StatefulSet", "db", 3, "1")], 1, "adds pods before it replaces any");
    full.expect(
        &[with(
            workload("StatefulSet", "db", 2, "3"),
            "spec updateStrategy rollingUpdate partition",
            json!(2),
        )],
        0,
        "cpu +0",
    );

    let (gold, claim) = ("gold.storageclass.storage.k8s.io/requests.storage", |name| {
        object("PersistentVolumeClaim", name, storage("1Gi"))
    });
    let class = with(
        object("StorageClass", "gold", json!({})),
        "metadata annotations storageclass.kubernetes.io/is-default-class",
        json!("true"),
    );
    let set = [with(
        workload("StatefulSet", "db", 3, "1"),
        "spec volumeClaimTemplates",
        json!([claim("data")]),
    )];
    let cluster = |hard: &str| {
        Cluster::new(json!({gold: hard})).has([
            claim("data-db-0"),
            claim("data-db-7"),
            class.clone(),
        ])
    };
    cluster("1Gi").expect(&set, 1, "+2Gi over 1Gi");
    cluster("1Gi").forbids("StorageClass").expect(&set, 2, "the default StorageClass is not known");
    cluster("2Gi").forbids("StorageClass").expect(&set, 0, "");
}

#[test]
fn an_autoscalers_minimum_must_fit_wherever_it_and_its_workload_are() {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let scaler = object(
        "HorizontalPodAutoscaler",
        "h",
        json!({"minReplicas": 4, "maxReplicas": 10, "scaleTargetRef": target}),
    );
    let web = workload("Deployment", "web", 1, "1");
    cpu("3").expect(&[web.clone(), scaler.clone()], 1, "cpu +4 over 1");
    cpu("6").has([scaler.clone()]).expect(
        std::slice::from_ref(&web),
        0,
        "room for 6 of the 10 replicas",
    );
    cpu("3").runs(web.clone()).expect(&[scaler], 1, "cpu +3 over 1");
    cpu("3").forbids("HorizontalPodAutoscaler").expect(&[web], 2, "whether it has an autoscaler");
}

#[test]
fn a_daemon_set_counts_by_the_nodes_that_it_would_run_on() {
    let node = |name, pool: &str, taints| {
        with(object("Node", name, json!({"taints": taints})), "metadata labels pool", json!(pool))
    };
    let taint = |key: &str| json!([{"key": key, "effect": "NoSchedule"}]);
    let cluster = cpu("9").has([
        node("a", "x", json!([])),
        node("b", "y", taint("node.kubernetes.io/unschedulable")),
        node("c", "y", taint("gpu")),
    ]);
    let agent = |field, value| [with_pod("DaemonSet", with(pod_spec("1"), field, value))];
    cluster.expect(&agent("nodeSelector", json!({})), 0, "cpu +2 ");
    cluster.expect(&agent("nodeSelector", json!({"pool": "y"})), 0, "cpu +1 ");
    cluster.expect(&agent("tolerations", json!([{"operator": "Exists"}])), 0, "cpu +3 ");
    let terms =
        json!([{"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["x"]}]}]);
    cluster.expect(&agent("affinity nodeAffinity requiredDuringSchedulingIgnoredDuringExecution nodeSelectorTerms", terms), 0, "cpu +1 ");
    cluster.forbids("Node").expect(
        &agent("nodeSelector", json!({})),
        2,
        "its number of Nodes is not known",
    );
}

fn limit_range(name: &str, type_: &str, limit: Value) -> Value {
    object("LimitRange", name, json!({"limits": [with(limit, "type", json!(type_))]}))
}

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
fn custom_kinds_are_counted_doubted_or_left_alone() {
    let rollout =
        |strategy| [with(workload("Rollout", "web", 4, "500m"), "spec strategy", strategy)];
    let running = cpu("4").runs(workload("Rollout", "web", 4, "1"));
    running.expect(&rollout(json!({"canary": {}})), 0, "cpu +-2");
    running.expect(&rollout(json!({"blueGreen": {}})), 1, "all old pods stay");
    cpu("2").expect(&[workload("Thing", "x", 3, "1")], 1, "over 1");
    for (spec, sign) in [
        (
            json!({"endpoints": [{"port": "web", "scheme": "http"}], "selector": {"matchLabels": {"image": "x"}}}),
            "",
        ),
        (json!({"partitions": 3, "replicas": 3}), ""),
        (json!({"instances": 3}), "spec.instances"),
        (
            json!({"pools": [{"resources": {"requests": {"cpu": 1}}}]}),
            "spec.pools.resources.requests",
        ),
        (json!({"chart": {"spec": {}}}), "spec.chart"),
        (json!({"template": {"spec": pod_spec("1")}}), "spec.template.spec.containers"),
    ] {
        let thing = [object("Thing", "x", spec)];
        cpu("2").expect(&thing, if sign.is_empty() { 0 } else { 2 }, sign);
        Cluster::new(json!({"secrets": 1})).expect(&thing, 0, "");
    }
    let thing = object("Thing", "x", json!({}));
    cpu("2").has([owned(workload("StatefulSet", "s", 1, "1"), &thing)]).expect(
        std::slice::from_ref(&thing),
        2,
        "it owns pods",
    );
    cpu("2").expect(
        &[with(thing, "apiVersion", json!("example.com/v2"))],
        2,
        "no Thing in example.com/v2",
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
fn a_paused_deployment_frees_nothing() {
    let web =
        |n| with(workload("Deployment", "web", n, "1"), "spec strategy type", json!("Recreate"));
    let (paused, api) =
        (|n| with(web(n), "spec paused", json!(true)), workload("Deployment", "api", 1, "1"));
    let running = |hard| cpu(hard).runs(workload("Deployment", "web", 2, "2"));
    running("4").expect(&[web(2), api.clone()], 0, "");
    running("4").expect(&[paused(2), api], 1, "is paused");
    running("5").expect(&[paused(3)], 2, "grows by pods of an old template");
}

#[test]
fn a_template_is_unchanged_after_a_restart_or_in_its_older_spelling() {
    let web = workload("Deployment", "web", 2, "1");
    let set = |name, revision: &str| {
        let set = owned(
            object("ReplicaSet", name, with(web["spec"].clone(), "replicas", json!(0))),
            &web,
        );
        with(set, "metadata annotations deployment.kubernetes.io/revision", json!(revision))
    };
    let mut restarted =
        cpu("2").has([set("web-0", "9")]).runs(web.clone()).has([set("web-2", "8")]);
    let in_use = restarted
        .objects
        .iter_mut()
        .find(|it| it["kind"] == "ReplicaSet" && it["spec"]["replicas"] == 2);
    in_use.unwrap()["metadata"]["annotations"] = json!({"deployment.kubernetes.io/revision": "10"});
    restarted.expect(std::slice::from_ref(&web), 0, "cpu +0");

    let given = with(web, "spec template spec serviceAccount", json!("app"));
    let stored = with(given.clone(), "spec template spec serviceAccountName", json!("app"));
    cpu("2").runs(stored).expect(&[given], 0, "cpu +0");
}

#[test]
fn a_custom_workload_that_keeps_its_pods_indirectly_is_not_refused_for_them() {
    let thing = workload("Thing", "x", 2, "1");
    let running = cpu("2").runs(owned(workload("StatefulSet", "s", 2, "1"), &thing));
    running.has([thing.clone()]).expect(&[thing], 2, "through other objects");
}

#[test]
fn why_tells_an_idle_cron_job_from_a_failed_job_and_a_paused_deployment() {
    let job = with_pod("Job", pod_spec("1"));
    let failed = json!([{"type": "Failed", "status": "True", "message": "backoff limit"}]);
    let cluster = cpu("9").has([
        object("CronJob", "web", json!({"jobTemplate": {"spec": job["spec"]}})),
        with(job, "status conditions", failed),
        with(workload("Deployment", "web", 1, "1"), "spec paused", json!(true)),
    ]);
    let why = |workload| cluster.ask(|it| super::why(workload, NAMESPACE, it)).unwrap();
    assert!(!why("cronjob/web").lacks_pods());
    assert!(why("job/web").findings[0].detail.ends_with("no more pods: backoff limit"));
    assert_eq!(why("deployment/web").findings[0].detail, "it is paused");
}

#[test]
fn a_survey_charges_running_pods_with_the_defaults_of_today() {
    let default = limit_range("r", "Container", json!({"default": {"memory": "1Gi"}}));
    let cluster = cpu("9").runs(workload("Deployment", "web", 2, "1")).has([default]);
    let limits =
        serde_json::from_value(json!({"hard": {"cpu": "9", "limits.memory": "1Gi"}})).unwrap();
    let workloads = cluster.ask(|it| super::workloads_in(NAMESPACE, &limits, it)).unwrap();
    assert_eq!(json!(workloads[0].added_by_defaults), json!({"limits.memory": "2Gi"}));
}

#[test]
fn injected_containers_count_once_a_pod_shows_them() {
    let web = |n| {
        [with(
            workload("Deployment", "web", n, "1"),
            "spec template metadata labels sidecar.istio.io/inject",
            json!("true"),
        )]
    };
    cpu("9").expect(&web(1), 2, "sidecar.istio.io/inject");
    let mut running = cpu("9").runs(web(1)[0].clone());
    let pod = running.objects.iter_mut().find(|it| it["kind"] == "Pod").unwrap();
    pod["spec"]["initContainers"] = json!([with(
        with(pod_spec("100m")["containers"][0].take(), "name", json!("proxy")),
        "restartPolicy",
        json!("Always")
    )]);
    running.expect(&web(2), 0, "cpu +1100m");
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
fn claims_come_and_go_with_their_pods() {
    let volumes = |size| json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": storage(size)}}}]);
    let web = |size| {
        with(workload("StatefulSet", "web", 1, "1"), "spec template spec volumes", volumes(size))
    };
    let claim = owned(
        object("PersistentVolumeClaim", "any", storage("1Gi")),
        &object("Pod", "web-0", Value::Null),
    );
    let cluster = Cluster::new(json!({"requests.storage": "3Gi"})).runs(web("1Gi")).has([claim]);
    cluster.expect(&[web("3Gi")], 0, "+2Gi over 0");
    cluster.expect(&[with(web("3Gi"), "metadata name", json!("other"))], 1, "+3Gi over 1Gi");
}

#[test]
fn devices_count_however_they_are_asked_for() {
    let request =
        json!({"exactly": {"deviceClassName": "gpus", "allocationMode": "ExactCount", "count": 4}});
    let template = object(
        "ResourceClaimTemplate",
        "four",
        json!({"spec": {"devices": {"requests": [request]}}}),
    );
    let class = object("DeviceClass", "gpus", json!({"extendedResourceName": "example.com/gpu"}));
    let rules = Rules::of(KubernetesVersion(1, 36));
    let cluster =
        |hard| Cluster { rules, ..Cluster::new(hard) }.has([template.clone(), class.clone()]);
    let devices = || cluster(json!({"gpus.deviceclass.resource.k8s.io/devices": 3}));
    let direct = |name: &str| json!({"containers": [{"resources": {"limits": {name: 4}}}]});
    let claimed = |name: &str| json!({"containers": [{}], "resourceClaims": [{"resourceClaimTemplateName": name}]});
    for pod in [
        direct("example.com/gpu"),
        direct("deviceclass.resource.kubernetes.io/gpus"),
        claimed("four"),
    ] {
        let web = [with_pod("Deployment", pod)];
        devices().expect(&web, 1, "+4 over 1");
        devices().forbids("DeviceClass ResourceClaimTemplate").expect(&web, 2, "forbidden");
        cluster(json!({"pods": 1}))
            .forbids("DeviceClass ResourceClaimTemplate")
            .expect(&web, 0, "");
    }
    cluster(json!({"requests.example.com/gpu": 3})).expect(
        &[with_pod("Job", claimed("four"))],
        1,
        "+4 over 1",
    );
    devices().expect(&[with_pod("Job", claimed("none"))], 2, "it does not exist");
}

#[test]
fn a_finished_job_or_pod_is_not_charged_again() {
    let (job, pod) = (with_pod("Job", pod_spec("1")), object("Pod", "p", pod_spec("1")));
    let done = [
        with(job.clone(), "status conditions", json!([{"type": "Complete", "status": "True"}])),
        with(pod.clone(), "status phase", json!("Succeeded")),
    ];
    cpu("0").has(done).expect(&[job.clone(), pod.clone()], 0, "");
    cpu("0").expect(&[job, pod], 1, "cpu +2 over 2");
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
