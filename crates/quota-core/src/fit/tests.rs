use purser_kubernetes_core::KubernetesVersion;
use serde_json::{Value, json};

use super::{Defaults, Demands, Fit, Manifest, ManifestError, Served};
use crate::testing::{NAMESPACE, Stored, amounts, at, book_with, list, object, q};
use crate::{Kind, QuotaTracker, Rules};

fn discover(group: &str, kind: &str) -> Served {
    match kind {
        "Namespace" => Served::ClusterWide,
        "Unheard" => Served::Unknown,
        _ => Served::Namespaced(Kind::new(group, &format!("{}s", kind.to_lowercase()))),
    }
}

/// A quota, with the given objects of the one kind that it names.
fn tracker(hard: &[(&str, &str)], kind: &str, objects: &[Value]) -> QuotaTracker {
    let mut tracker = book_with(&Stored::new(hard), false, at(0));
    list(&mut tracker, kind, objects.iter().map(|it| object(kind, it)), at(0));
    tracker
}

fn check_with(
    tracker: &QuotaTracker,
    defaults: &[Value],
    objects: &[Value],
) -> Result<Fit, ManifestError> {
    let mut known = Defaults::default();
    defaults.iter().for_each(|it| known.learn(&it.to_string()).unwrap());
    let texts: Vec<_> = objects.iter().map(Value::to_string).collect();
    let manifest = Manifest::parse(texts.iter().map(String::as_str), NAMESPACE)?;
    Ok(tracker.check(&Demands::of(&manifest, known, discover)?))
}

/// Each line as `resource +requested excess`.
fn summary(fit: &Fit) -> Vec<String> {
    fit.lines
        .iter()
        .map(|it| format!("{} +{} {}", it.resource, it.requested, it.excess()))
        .collect()
}

fn check(tracker: &QuotaTracker, objects: &[Value]) -> Vec<String> {
    summary(&check_with(tracker, &[], objects).unwrap())
}

fn pod_spec(cpu: Value) -> Value {
    json!({"containers": [{"resources": {"limits": {"cpu": cpu}}}]})
}

fn workload(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["template"]["spec"] =
        spec["template"]["spec"].take().as_object().map_or(pod_spec(json!(0.5)), |it| json!(it));
    let group = if kind.ends_with("Job") { "batch/v1" } else { "apps/v1" };
    json!({"apiVersion": group, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn running(name: &str, owner: &str) -> Value {
    let owners = json!([{"kind": "ReplicaSet", "name": owner, "controller": true}]);
    let spec = json!({"containers": [{"resources": {"requests": {"cpu": "500m"}}}]});
    json!({"metadata": {"name": name, "namespace": NAMESPACE, "ownerReferences": owners}, "spec": spec})
}

#[test]
fn workloads_add_up_and_the_excess_is_exact() {
    let tracker = tracker(&[("cpu", "4"), ("pods", "9")], "pods", &[running("x", "other-1")]);
    let objects = [
        workload("Deployment", "web", json!({"replicas": 3.0})),
        workload("StatefulSet", "db", json!({})),
        workload("Job", "wide", json!({"parallelism": 10, "completions": 4})),
        workload("Job", "held", json!({"suspend": true})),
    ];
    assert_eq!(check(&tracker, &objects), ["cpu +4 500m", "pods +8 0"]);
    assert!(!check_with(&tracker, &[], &objects).unwrap().fits());
}

#[test]
fn a_running_deployment_is_charged_only_the_difference() {
    let pods = [running("a", "web-5d4f"), running("b", "web-77c9"), running("c", "web-api-5d4f")];
    let tracker = tracker(&[("pods", "2")], "pods", &pods);
    let web = |replicas| workload("Deployment", "web", json!({"replicas": replicas}));
    assert_eq!(check(&tracker, &[web(2)]), ["pods +0 0"]);
    assert_eq!(check(&tracker, &[web(1)]), ["pods +-1 0"]);
    assert_eq!(check(&tracker, &[web(50), web(3)]), ["pods +1 2"]);
}

#[test]
fn a_workload_without_replicas_keeps_its_running_pods() {
    let mut pods = ["a", "b", "c", "evicted"].map(|name| running(name, "web-5d4f"));
    pods[3]["status"] = json!({"phase": "Failed"});
    let tracker = tracker(&[("count/pods", "4"), ("cpu", "2")], "pods", &pods);
    let web = |cpu| workload("Deployment", "web", json!({"template": {"spec": pod_spec(cpu)}}));
    assert_eq!(check(&tracker, &[web(json!(0.5))]), ["count/pods +0 0", "cpu +0 0"]);
    assert_eq!(check(&tracker, &[web(json!(1))]), ["count/pods +0 0", "cpu +1500m 1"]);
}

#[test]
fn a_stateful_set_needs_only_the_claims_that_it_lacks_in_the_default_class() {
    let spec = json!({"resources": {"requests": {"storage": "1Gi"}}});
    let claim = |name| json!({"metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec});
    let gold = "gold.storageclass.storage.k8s.io/requests.storage";
    let tracker = tracker(
        &[(gold, "1Gi")],
        "persistentvolumeclaims",
        &[claim("data-db-0"), claim("data-db-7")],
    );
    let set = workload(
        "StatefulSet",
        "db",
        json!({"replicas": 3, "volumeClaimTemplates": [claim("data")]}),
    );
    let class = json!({"metadata": {"name": "gold", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}});
    assert_eq!(
        summary(&check_with(&tracker, &[class], &[set]).unwrap()),
        [format!("{gold} +2Gi 1Gi")]
    );
}

#[test]
fn a_missing_value_is_refused_unless_a_limit_range_gives_it() {
    let tracker = tracker(&[("limits.memory", "1Gi")], "pods", &[]);
    let web = [workload("Deployment", "web", json!({"replicas": 2}))];
    let fit = check_with(&tracker, &[], &web).unwrap();
    assert_eq!(
        fit.refusals,
        [
            "Deployment/web must specify limits.memory for every container, as quota team/q limits it"
        ]
    );
    assert!(!fit.fits());

    let range = json!({"metadata": {"namespace": NAMESPACE}, "spec": {"limits": [{"type": "Container", "default": {"memory": "512Mi"}}]}});
    let fit = check_with(&tracker, &[range], &web).unwrap();
    assert!(fit.fits());
    assert_eq!(summary(&fit), ["limits.memory +1Gi 0"]);
}

#[test]
fn what_is_left_out_is_said() {
    let other =
        |kind| json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "x"}});
    let objects = [workload("DaemonSet", "agent", json!({})), other("Unheard"), other("Namespace")];
    let fit = check_with(&tracker(&[("pods", "1")], "pods", &[]), &[], &objects).unwrap();
    let expected = [
        "the pods of DaemonSet/agent are not counted: their number depends on the nodes",
        "Unheard/x is not counted: the cluster does not serve this kind",
    ];
    assert_eq!(fit.notes, expected);
}

#[test]
fn a_mistake_names_its_object_and_cause() {
    let tracker = tracker(&[("pods", "1")], "pods", &[]);
    let web = |spec| workload("Deployment", "web", spec);
    let with_cpu = |cpu| web(json!({"template": {"spec": pod_spec(json!(cpu))}}));
    for (object, expected) in [
        (json!({"kind": "Pod"}), "object 1: apiVersion is missing"),
        (
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "a/../b"}}),
            "is not a valid namespace name",
        ),
        (
            workload("Unheard", "web", json!({})),
            "Unheard/web: the cluster has no such apiVersion and kind",
        ),
        (web(json!({"replicas": -1})), "Deployment/web: spec.replicas must be a whole number"),
        (web(json!({"template": {"spec": {"container": []}}})), "spec.containers is missing"),
        (with_cpu("1 core"), "Deployment/web: \"1 core\" is not a quantity"),
        (with_cpu("-1"), "cpu: -1 is negative"),
    ] {
        let error = check_with(&tracker, &[], &[object]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

fn owned(name: &str, (kind, owner): (&str, &str), spec: Value) -> Value {
    let owners = json!([{"kind": kind, "name": owner, "controller": true}]);
    json!({"metadata": {"name": name, "namespace": NAMESPACE, "ownerReferences": owners}, "spec": spec})
}

fn limit_range(name: &str, mut limit: Value) -> Value {
    limit["type"] = json!("Container");
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [limit]}})
}

fn with_pods(kind: &str, name: &str, spec: Value) -> Value {
    workload(kind, name, json!({"template": {"spec": spec}}))
}

#[test]
fn what_would_be_copied_many_times_is_limited() {
    let tracker = tracker(&[("pods", "1")], "pods", &[]);
    let named = |bytes: usize| workload("Job", &"n".repeat(bytes), json!({}));
    let wide = |count: usize| with_pods("Job", "j", json!({"containers": vec![json!({}); count]}));
    let many = |count: usize| {
        let names: Value = (0..count).map(|it| (format!("a.b/{it}"), "1")).collect();
        limit_range("r", json!({"defaultRequest": names}))
    };
    let long = |bytes: usize| limit_range("r", json!({"min": {"cpu": "1".repeat(bytes - 3)}}));
    for (most, over, expected) in [
        (named(253), named(254), "metadata.name is longer than 253 bytes"),
        (wide(256), wide(257), "more than 256 containers"),
        (many(64), many(65), "more than 64 default requests and limits"),
        (long(4096), long(4097), "more than 4096 bytes of defaults"),
    ] {
        check_with(&tracker, &[], &[most]).unwrap();
        let error = check_with(&tracker, &[], &[over]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn ephemeral_claims_are_replaced_and_only_by_their_own_workload() {
    let size = |size: &str| json!({"resources": {"requests": {"storage": size}}});
    let claims = ["web-api-5d4f-x7k2p", "web-migrate-x7k2p", "db-0"]
        .map(|pod| owned(&format!("{pod}-scratch"), ("Pod", pod), size("1Gi")));
    let tracker = tracker(&[("requests.storage", "9Gi")], "persistentvolumeclaims", &claims);
    for (kind, name, storage, expected) in [
        ("Deployment", "web", "1Gi", "1Gi"),
        ("Deployment", "web-api", "1Gi", "0"),
        ("Deployment", "web-api", "100Gi", "99Gi"),
        ("StatefulSet", "db", "3Gi", "2Gi"),
        ("Job", "web-migrate", "1Gi", "0"),
        ("Job", "", "1Gi", "1Gi"),
    ] {
        let ephemeral = json!({"volumeClaimTemplate": {"spec": size(storage)}});
        let spec =
            json!({"containers": [{}], "volumes": [{"name": "scratch", "ephemeral": ephemeral}]});
        let fit = check_with(&tracker, &[], &[with_pods(kind, name, spec)]).unwrap();
        assert_eq!(fit.lines[0].requested, q(expected), "{kind}/{name}");
    }
}

#[test]
fn a_finished_job_or_pod_is_not_charged_again() {
    let mut done = owned("migrate-x7k2p", ("Job", "migrate"), pod_spec(json!(1)));
    done["status"] = json!({"phase": "Succeeded"});
    let tracker = tracker(&[("pods", "0")], "pods", &[done]);
    let job = |name| workload("Job", name, json!({}));
    let pod = |name: &str| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec(json!(1))});
    assert_eq!(check(&tracker, &[job("migrate"), pod("migrate-x7k2p")]), ["pods +0 0"]);
    assert_eq!(check(&tracker, &[job("other"), pod("other")]), ["pods +2 2"]);
}

#[test]
fn an_excess_is_in_doubt_while_its_kind_is_being_listed() {
    let mut quota = Stored::new(&[("pods", "2"), ("secrets", "0")]);
    quota.status.used = amounts(&[("pods", "1")]);
    let mut tracker = book_with(&quota, false, at(0));
    list(&mut tracker, "secrets", [], at(0));
    let web = |replicas: u32| workload("Deployment", "web", json!({"replicas": replicas}));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}});
    let doubt = |tracker: &QuotaTracker, objects: &[Value]| {
        check_with(tracker, &[], objects).unwrap().doubt().map(str::to_owned)
    };
    assert_eq!(doubt(&tracker, &[web(2)]).unwrap(), "pods of quota team/q cannot be counted now");
    assert_eq!(doubt(&tracker, &[web(1)]), None, "it fits even if charged twice");
    assert_eq!(doubt(&tracker, &[web(2), secret]), None, "the secret is refused for sure");
    list(&mut tracker, "pods", [], at(0));
    assert_eq!(doubt(&tracker, &[web(2)]), None);
}

#[test]
fn an_unknown_kind_is_a_mistake_in_any_built_in_group() {
    let tracker = tracker(&[("pods", "1")], "pods", &[]);
    for (version, mistake) in [
        ("networking.k8s.io/v1", true),
        ("resource.k8s.io/v1", true),
        ("gateway.networking.k8s.io/v1", false),
    ] {
        let object = json!({"apiVersion": version, "kind": "Unheard"});
        assert_eq!(check_with(&tracker, &[], &[object]).is_err(), mistake, "{version}");
    }
}

#[test]
fn a_limit_range_of_the_manifest_replaces_the_stored_one_and_has_its_gaps_filled() {
    let tracker = tracker(&[("cpu", "9")], "pods", &[]);
    let stored = [limit_range("defaults", json!({"default": {"cpu": "100m"}}))];
    for (limit, expected) in [
        (json!({"default": {"cpu": "2"}, "max": {"cpu": "3"}}), "cpu +2 0"),
        (json!({"max": {"cpu": "3"}, "min": {"cpu": "1"}}), "cpu +3 0"),
        (json!({"min": {"cpu": "1"}}), "cpu +1 0"),
    ] {
        let web = with_pods("Deployment", "web", json!({"containers": [{}]}));
        let fit = check_with(&tracker, &stored, &[limit_range("defaults", limit), web]).unwrap();
        assert_eq!(summary(&fit), [expected]);
        assert!(fit.fits());
    }
}

#[test]
fn device_claims_from_templates_get_a_note() {
    let tracker = tracker(&[("pods", "1")], "pods", &[]);
    for (field, notes) in [("resourceClaimTemplateName", 1), ("resourceClaimName", 0)] {
        let spec = json!({"containers": [{}], "resourceClaims": [{field: "gpu"}]});
        let fit = check_with(&tracker, &[], &[with_pods("Job", "train", spec)]).unwrap();
        let noted = fit.notes.iter().filter(|it| it.contains("ResourceClaims that Job/train"));
        assert_eq!(noted.count(), notes);
    }
}

#[test]
fn a_rollout_with_no_room_for_its_replica_set_gets_a_note() {
    let sets = [owned("web-5d4f", ("Deployment", "web"), json!({}))];
    for (hard, name, notes) in [("1", "web", 1), ("2", "web", 0), ("2", "new", 0)] {
        let tracker = tracker(&[("count/replicasets.apps", hard)], "replicasets.apps", &sets);
        let fit = check_with(&tracker, &[], &[workload("Deployment", name, json!({}))]).unwrap();
        assert!(fit.fits());
        assert_eq!(fit.notes.iter().filter(|it| it.contains("one more ReplicaSet")).count(), notes);
    }
}

/// Checks a Deployment of one pod on Kubernetes 1.36, with a class for `example.com/gpu` and a
/// template for two of its devices.
fn check_devices(tracker: &QuotaTracker, name: &str, pod: Value, unknown: Option<&str>) -> Fit {
    let mut known = Defaults::new(Rules::of(KubernetesVersion(1, 36)));
    known.unknown_devices = unknown.map(String::from);
    let class =
        json!({"metadata": {"name": "gpus"}, "spec": {"extendedResourceName": "example.com/gpu"}});
    let template =
        json!({"metadata": {"name": "two", "namespace": NAMESPACE}, "spec": {"spec": two_gpus()}});
    [class, template].iter().for_each(|it| known.learn_devices(&it.to_string()).unwrap());
    let text = with_pods("Deployment", name, pod).to_string();
    let manifest = Manifest::parse([text.as_str()], NAMESPACE).unwrap();
    assert!(manifest.may_use_devices());
    tracker.check(&Demands::of(&manifest, known, discover).unwrap())
}

fn two_gpus() -> Value {
    json!({"devices": {"requests": [{"exactly": {"deviceClassName": "gpus", "allocationMode": "ExactCount", "count": 2}}]}})
}

const GPUS: &str = "gpus.deviceclass.resource.k8s.io/devices";
const CLAIMS: &str = "resourceclaims.resource.k8s.io";

#[test]
fn the_schedulers_claim_counts_and_unread_classes_leave_only_device_limits_in_doubt() {
    let (of_devices, of_pods) =
        (tracker(&[(GPUS, "3")], CLAIMS, &[]), tracker(&[("pods", "1")], "pods", &[]));
    for resource in ["example.com/gpu", "deviceclass.resource.kubernetes.io/gpus"] {
        let pod = || json!({"containers": [{"resources": {"limits": {resource: 4}}}]});
        assert_eq!(
            summary(&check_devices(&of_devices, "a", pod(), None)),
            [format!("{GPUS} +4 1")]
        );
        assert_eq!(
            check_devices(&of_devices, "a", pod(), Some("forbidden")).doubt(),
            Some("forbidden")
        );
        assert!(check_devices(&of_pods, "a", pod(), Some("forbidden")).fits());
    }
}

#[test]
fn a_claim_with_a_shortened_name_is_not_charged_again() {
    let name = "inference-server-for-the-search-team-eu";
    let pod = format!("{name}-5d4f7c9b8d-x7k2p");
    let claim = owned(&format!("{}-gpb4v9z", &pod[..52]), ("Pod", &pod), two_gpus());
    let tracker = tracker(&[(GPUS, "2")], CLAIMS, &[claim]);
    for (claim, expected) in [("gpu", "+0 0"), ("tpu", "+2 2")] {
        let claims = json!([{"name": claim, "resourceClaimTemplateName": "two"}]);
        let fit = check_devices(
            &tracker,
            name,
            json!({"containers": [{}], "resourceClaims": claims}),
            None,
        );
        assert_eq!(summary(&fit), [format!("{GPUS} {expected}")]);
    }
}
