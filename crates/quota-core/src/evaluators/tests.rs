//! The recorded cases cover these rules against a real API server; here are their corners.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::testing::{object, timestamp};
use crate::{Detail, Kind, KubernetesVersion, Measure, Object, Rules, Scope};

fn usage(object: &Object) -> String {
    let amounts: Vec<_> = object.usage().map(|(name, amount)| format!("{name}={amount}")).collect();
    amounts.join(" ")
}

fn cpu(request: &str) -> Value {
    json!({"name": "c", "resources": {"requests": {"cpu": request}}})
}

fn sidecar(request: &str) -> Value {
    json!({"name": "s", "restartPolicy": "Always", "resources": {"requests": {"cpu": request}}})
}

fn cpu_of(pod: Value) -> String {
    object("pods", &pod).object_usage.usage.get("requests.cpu").to_string()
}

fn is_within(kind: &str, json: &Value, scope: &str, operator: &str, values: &[&str]) -> bool {
    let values = values.iter().map(ToString::to_string).collect();
    let scopes = Arc::from([Scope { name: scope.into(), operator: operator.into(), values }]);
    let measure = Measure::of(&format!("count/{kind}"), &scopes).unwrap();
    measure.amount(&object(kind, json).object_usage).is_positive()
}

#[test]
fn each_name_finds_its_kind_and_reads_no_more_than_it_needs() {
    use Detail::{Metadata, Whole};
    for (name, expected) in [
        ("cpu", Some(("pods", "requests.cpu", Whole))),
        ("pods", Some(("pods", "pods", Whole))),
        ("count/pods", Some(("pods", "count/pods", Metadata))),
        ("hugepages-2Mi", Some(("pods", "requests.hugepages-2Mi", Whole))),
        ("requests.example.com/gpu", Some(("pods", "requests.example.com/gpu", Whole))),
        ("services", Some(("services", "count/services", Metadata))),
        ("services.nodeports", Some(("services", "services.nodeports", Whole))),
        ("requests.storage", Some(("persistentvolumeclaims", "requests.storage", Whole))),
        ("secrets", Some(("secrets", "count/secrets", Metadata))),
        ("count/jobs.batch", Some(("jobs.batch", "count/jobs.batch", Metadata))),
        ("limits.hugepages-2Mi", None),
        ("limits.example.com/gpu", None),
        ("example.com/gpu", None),
        ("requests.example.kubernetes.io/thing", None),
        ("count/events", None),
        ("storage", None),
    ] {
        let measure = Measure::of(name, &Arc::from([]));
        let found = measure.as_ref().map(|it| (it.kind().as_str(), it.key(), it.detail()));
        assert_eq!(found, expected, "{name}");
    }
    let scoped = Measure::of("count/pods", &Arc::from([Scope::exists("BestEffort")]));
    assert_eq!(scoped.unwrap().detail(), Whole);
}

#[test]
fn an_init_container_runs_beside_only_the_sidecars_before_it() {
    let pod = |init| json!({"spec": {"containers": [cpu("1")], "initContainers": init}});
    assert_eq!(cpu_of(pod(json!([sidecar("2"), cpu("5")]))), "7");
    assert_eq!(cpu_of(pod(json!([cpu("5"), sidecar("2")]))), "5");
    assert_eq!(cpu_of(pod(json!([cpu("2"), sidecar("2")]))), "3");
}

#[test]
fn sidecars_follow_a_resize_and_plain_init_containers_do_not() {
    let pod = |init| json!({"spec": {"initContainers": [init]}, "status": {"initContainerStatuses": [cpu("9"), sidecar("8")]}});
    assert_eq!(cpu_of(pod(sidecar("1"))), "8");
    assert_eq!(cpu_of(pod(cpu("1"))), "1");
}

/// By `AggregateContainerRequests` and `AggregateContainerLimits` in k8s.io/component-helpers.
#[test]
fn from_1_37_a_resize_costs_the_largest_of_the_pods_sums() {
    // Each container's wanted, allocated and in-force cpu. An empty one is not reported.
    for (sizes, infeasible, up_to_1_36, from_1_37) in [
        ([["1", "2", "2"], ["2", "1", "1"]], false, ["4", "4"], ["3", "3"]),
        ([["1", "1", "2"], ["1", "3", "1"]], false, ["5", "3"], ["4", "3"]),
        ([["9", "2", "1"], ["9", "1", "2"]], true, ["4", "3"], ["3", "3"]),
        ([["1", "4", ""], ["2", "", ""]], false, ["3", "3"], ["6", "3"]),
        ([["9", "1", "1"], ["2", "", ""]], true, ["3", "3"], ["1", "1"]),
    ] {
        let list = |cpu: &str| if cpu.is_empty() { json!({}) } else { json!({"cpu": cpu}) };
        let both = |cpu: &str| {
            (!cpu.is_empty()).then(|| json!({"requests": list(cpu), "limits": list(cpu)}))
        };
        let named = || ["a", "b"].into_iter().zip(sizes);
        let containers = named().map(|(name, it)| json!({"name": name, "resources": both(it[0])}));
        let statuses = named().map(|(name, it)| json!({"name": name, "allocatedResources": list(it[1]), "resources": both(it[2])}));
        let reason = if infeasible { "Infeasible" } else { "Deferred" };
        let pod = json!({
            "spec": {"containers": Vec::from_iter(containers)},
            "status": {"containerStatuses": Vec::from_iter(statuses), "conditions": [{"type": "PodResizePending", "reason": reason}]},
        });
        for (minor, expected) in [(34, up_to_1_36), (36, up_to_1_36), (37, from_1_37)] {
            let rules = Rules::of(KubernetesVersion(1, minor));
            let pod =
                Kind::new("", "pods").evaluate(&pod.to_string(), Detail::Whole, rules).unwrap();
            let found =
                ["requests.cpu", "limits.cpu"].map(|it| pod.object_usage.usage.get(it).to_string());
            assert_eq!(found, expected, "1.{minor}: {sizes:?}");
        }
    }
}

#[test]
fn pod_level_values_replace_only_cpu_memory_and_hugepages() {
    let requests = |size| json!({"requests": {"hugepages-2Mi": size, "ephemeral-storage": size}});
    let spec =
        json!({"containers": [{"resources": requests("2Mi")}], "resources": requests("8Mi")});
    assert_eq!(
        usage(&object("pods", &json!({"spec": spec}))),
        "count/pods=1 pods=1 requests.ephemeral-storage=2Mi requests.hugepages-2Mi=8Mi"
    );
}

#[test]
fn a_deleted_pod_pays_for_twice_its_grace_period() {
    let metadata = json!({"deletionTimestamp": timestamp(130), "deletionGracePeriodSeconds": 30});
    let pod = object("pods", &json!({"metadata": metadata, "spec": {"containers": [cpu("1")]}}));
    assert_eq!(usage(&pod.clone().aged(159)), "count/pods=1 pods=1 requests.cpu=1");
    assert_eq!(usage(&pod.aged(160)), "count/pods=1");
}

#[test]
fn only_cpu_and_memory_take_a_pod_out_of_best_effort() {
    let best_effort = |spec| is_within("pods", &json!({"spec": spec}), "BestEffort", "Exists", &[]);
    assert!(best_effort(json!({"containers": [cpu("0")], "overhead": {"cpu": "1"}})));
    assert!(best_effort(
        json!({"containers": [{"resources": {"limits": {"example.com/gpu": 1}}}]})
    ));
    assert!(!best_effort(json!({"initContainers": [cpu("1m")]})));
    assert!(!best_effort(json!({"resources": {"limits": {"memory": "1"}}})));
}

#[test]
fn a_claim_between_two_classes_is_both_in_and_not_in_one() {
    let claim = json!({
        "spec": {"volumeAttributesClassName": "fast"},
        "status": {"modifyVolumeStatus": {"targetVolumeAttributesClassName": "slow"}},
    });
    let within = |operator, values| {
        is_within("persistentvolumeclaims", &claim, "VolumeAttributesClass", operator, values)
    };
    assert!(within("In", &["slow"]) && within("NotIn", &["slow"]));
    assert!(!within("NotIn", &["slow", "fast"]) && !within("DoesNotExist", &[]));
}

#[test]
fn device_alternatives_pay_for_the_largest_in_each_class() {
    let ask = |class, count| json!({"deviceClassName": class, "count": count});
    let requests = json!([{"firstAvailable": [ask("a", 2), ask("a", 5), ask("b", 1)]}, {"exactly": ask("a", 1)}, ask("b", 3)]);
    let claim = |requests| {
        object(
            "resourceclaims.resource.k8s.io",
            &json!({"spec": {"devices": {"requests": requests}}}),
        )
    };
    assert_eq!(
        usage(&claim(requests)),
        "a.deviceclass.resource.k8s.io/devices=6 b.deviceclass.resource.k8s.io/devices=4 count/resourceclaims.resource.k8s.io=1"
    );
    assert_eq!(usage(&claim(Value::Null)), "count/resourceclaims.resource.k8s.io=1");
}

#[test]
fn a_pod_whose_owner_is_not_utf8_is_still_charged() {
    // metadata { ownerReferences { name: "\xff", controller: true } }
    let pod = Object::from_pod_protobuf(b"\x0a\x07\x6a\x05\x1a\x01\xff\x30\x01", Rules::default())
        .unwrap();
    assert_eq!(usage(&pod), "count/pods=1 pods=1");
}

#[test]
fn an_owner_is_kept_at_the_length_of_a_real_one() {
    let owner = json!({"kind": "K".repeat(9999), "name": "n".repeat(9999), "controller": true});
    let pod = object("pods", &json!({"metadata": {"ownerReferences": [owner]}}));
    assert_eq!(pod.object_usage.owner.unwrap(), format!("{}/{}", "K".repeat(63), "n".repeat(253)));
}

#[test]
fn deep_nesting_in_what_is_skipped_makes_no_object_unreadable() {
    let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
    let json = format!(
        r#"{{"metadata": {{"managedFields": {deep}}}, "spec": {{"devices": {{"config": {deep}}}}}}}"#
    );
    for evaluator in super::REGISTRY {
        assert!(evaluator.evaluate(&json, Rules::default()).is_ok(), "{}", evaluator.kind());
    }
}
