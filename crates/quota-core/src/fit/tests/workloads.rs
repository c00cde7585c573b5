//! What each kind of workload draws on a quota.

use super::*;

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
