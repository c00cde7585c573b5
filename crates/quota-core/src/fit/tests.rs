use serde_json::{Value, json};

use super::{Defaults, Demands, Fit, Manifest, ManifestError, Served};
use crate::testing::{NAMESPACE, Stored, at, book_with, list, object};
use crate::{Book, Kind};

fn discover(group: &str, kind: &str) -> Served {
    match kind {
        "Namespace" => Served::ClusterWide,
        "Unheard" => Served::Unknown,
        _ => Served::Namespaced(Kind::new(group, &format!("{}s", kind.to_lowercase()))),
    }
}

/// A quota, with the given objects of the one kind that it names.
fn book(hard: &[(&str, &str)], kind: &str, objects: &[Value]) -> Book {
    let mut book = book_with(&Stored::new(hard), false, at(0));
    list(&mut book, kind, objects.iter().map(|it| object(kind, it)), at(0));
    book
}

fn check_with(book: &Book, defaults: &[Value], objects: &[Value]) -> Result<Fit, ManifestError> {
    let mut known = Defaults::default();
    defaults.iter().for_each(|it| known.learn(&it.to_string()).unwrap());
    let texts: Vec<_> = objects.iter().map(Value::to_string).collect();
    let manifest = Manifest::parse(texts.iter().map(String::as_str), NAMESPACE)?;
    Ok(book.check(&Demands::of(&manifest, known, discover)?))
}

/// Each line as `resource +requested excess`.
fn summary(fit: &Fit) -> Vec<String> {
    fit.lines
        .iter()
        .map(|it| format!("{} +{} {}", it.resource, it.requested, it.excess()))
        .collect()
}

fn check(book: &Book, objects: &[Value]) -> Vec<String> {
    summary(&check_with(book, &[], objects).unwrap())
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
    let book = book(&[("cpu", "4"), ("pods", "9")], "pods", &[running("x", "other-1")]);
    let objects = [
        workload("Deployment", "web", json!({"replicas": 3.0})),
        workload("StatefulSet", "db", json!({})),
        workload("Job", "wide", json!({"parallelism": 10, "completions": 4})),
        workload("Job", "held", json!({"suspend": true})),
    ];
    assert_eq!(check(&book, &objects), ["cpu +4 500m", "pods +8 0"]);
    assert!(!check_with(&book, &[], &objects).unwrap().fits());
}

#[test]
fn a_running_deployment_is_charged_only_the_difference() {
    let pods = [running("a", "web-5d4f"), running("b", "web-77c9"), running("c", "web-api-5d4f")];
    let book = book(&[("pods", "2")], "pods", &pods);
    let web = |replicas| workload("Deployment", "web", json!({"replicas": replicas}));
    assert_eq!(check(&book, &[web(2)]), ["pods +0 0"]);
    assert_eq!(check(&book, &[web(1)]), ["pods +-1 0"]);
    assert_eq!(check(&book, &[web(50), web(3)]), ["pods +1 2"]);
}

#[test]
fn a_stateful_set_needs_only_the_claims_that_it_lacks_in_the_default_class() {
    let spec = json!({"resources": {"requests": {"storage": "1Gi"}}});
    let claim = |name| json!({"metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec});
    let gold = "gold.storageclass.storage.k8s.io/requests.storage";
    let book =
        book(&[(gold, "1Gi")], "persistentvolumeclaims", &[claim("data-db-0"), claim("data-db-7")]);
    let set = workload(
        "StatefulSet",
        "db",
        json!({"replicas": 3, "volumeClaimTemplates": [claim("data")]}),
    );
    let class = json!({"metadata": {"name": "gold", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}});
    assert_eq!(
        summary(&check_with(&book, &[class], &[set]).unwrap()),
        [format!("{gold} +2Gi 1Gi")]
    );
}

#[test]
fn a_missing_value_is_refused_unless_a_limit_range_gives_it() {
    let book = book(&[("limits.memory", "1Gi")], "pods", &[]);
    let web = [workload("Deployment", "web", json!({"replicas": 2}))];
    let fit = check_with(&book, &[], &web).unwrap();
    assert_eq!(
        fit.refusals,
        [
            "Deployment/web must specify limits.memory for every container, as quota team/q limits it"
        ]
    );
    assert!(!fit.fits());

    let range = json!({"metadata": {"namespace": NAMESPACE}, "spec": {"limits": [{"type": "Container", "default": {"memory": "512Mi"}}]}});
    let fit = check_with(&book, &[range], &web).unwrap();
    assert!(fit.fits());
    assert_eq!(summary(&fit), ["limits.memory +1Gi 0"]);
}

#[test]
fn what_is_left_out_is_said() {
    let other =
        |kind| json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "x"}});
    let objects = [workload("DaemonSet", "agent", json!({})), other("Unheard"), other("Namespace")];
    let fit = check_with(&book(&[("pods", "1")], "pods", &[]), &[], &objects).unwrap();
    let expected = [
        "the pods of DaemonSet/agent are not counted: their number depends on the nodes",
        "Unheard/x is not counted: the cluster does not serve this kind",
    ];
    assert_eq!(fit.notes, expected);
}

#[test]
fn a_mistake_names_its_object_and_cause() {
    let book = book(&[("pods", "1")], "pods", &[]);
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
        let error = check_with(&book, &[], &[object]).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
