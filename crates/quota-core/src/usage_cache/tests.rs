//! Claims as extended resources, by `resource_claims.go` of Kubernetes and the example in KEP-5004.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::testing::{NAMESPACE, key, seeded, timestamp};
use crate::{KubernetesVersion, ObjectKey, Scope, WatchError};

const GPU: &str = "example.com/gpu";
const IMPLICIT: &str = "deviceclass.resource.kubernetes.io/gpus";
const NAMES: [&str; 3] = [
    "requests.example.com/gpu",
    "requests.deviceclass.resource.kubernetes.io/gpus",
    "gpus.deviceclass.resource.k8s.io/devices",
];

type Stored = (&'static Kind, Value);

fn class(resource: Option<&str>) -> Stored {
    (
        &DEVICE_CLASSES,
        json!({"metadata": {"name": "gpus"}, "spec": {"extendedResourceName": resource}}),
    )
}

fn pod(name: &str, resource: &str, count: u8) -> Stored {
    let spec = json!({"containers": [{"resources": {"requests": {resource: count}}}]});
    (&PODS, json!({"metadata": {"name": name, "namespace": NAMESPACE, "uid": name}, "spec": spec}))
}

fn claim(name: &str, count: u8) -> Stored {
    let request = json!({"exactly": {"deviceClassName": "gpus", "count": count}});
    let metadata = json!({"name": name, "namespace": NAMESPACE, "uid": name});
    (&RESOURCE_CLAIMS, json!({"metadata": metadata, "spec": {"devices": {"requests": [request]}}}))
}

fn claim_for(pod: &str, name: &str, count: u8) -> Stored {
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": pod, "controller": true});
    let mut claim = claim(name, count);
    claim.1["metadata"]["ownerReferences"] = json!([owner]);
    claim.1["metadata"]["annotations"] =
        json!({"resource.kubernetes.io/extended-resource-claim": "true"});
    claim
}

fn with((kind, mut object): Stored, [outer, inner]: [&str; 2], value: Value) -> Stored {
    object[outer][inner] = value;
    (kind, object)
}

fn naming(pod: Stored, claim: &str) -> Stored {
    with(pod, ["status", "extendedResourceClaimStatus"], json!({"resourceClaimName": claim}))
}

fn measure(name: &str) -> Measure {
    Measure::of(name, &Arc::from([])).unwrap()
}

fn send(cache: &mut UsageCache, kind: &Kind, event: WatchEvent<Value>) -> Changes {
    let Some(from) = cache.subscriptions().find(|it| it.kind == *kind).cloned() else {
        return Vec::new();
    };
    let mut changes = Vec::new();
    let event = event.map(|it| kind.evaluate(&it.to_string(), from.detail, from.rules).unwrap());
    cache.update(&from, event, 0, &mut changes);
    changes
}

fn list(cache: &mut UsageCache, objects: &[Stored]) {
    for kind in [&*RESOURCE_CLAIMS, &*DEVICE_CLASSES, &*PODS] {
        send(cache, kind, WatchEvent::ListStarted);
        for (_, object) in objects.iter().filter(|it| it.0 == kind) {
            send(cache, kind, WatchEvent::Applied(object.clone()));
        }
        send(cache, kind, WatchEvent::ListDone);
    }
}

fn listed(minor: u32, objects: &[Stored]) -> UsageCache {
    let mut cache = UsageCache::default();
    cache.set_rules(Rules::of(KubernetesVersion(1, minor)));
    NAMES.iter().for_each(|name| cache.retain(&measure(name)));
    list(&mut cache, objects);
    cache
}

fn used(cache: &UsageCache) -> [Option<i128>; 3] {
    NAMES.map(|name| Some(cache.counted(NAMESPACE, &measure(name))?.milli() / 1000))
}

#[test]
fn the_example_of_the_enhancement_is_counted_by_each_versions_rules() {
    let objects = [
        class(Some(GPU)),
        pod("device-plugin", GPU, 1),
        pod("explicit", GPU, 1),
        claim_for("explicit", "for-explicit", 1),
        pod("implicit", IMPLICIT, 1),
        claim_for("implicit", "for-implicit", 1),
        claim("by-hand", 1),
        claim("from-template", 1),
    ];
    let mut cache = listed(34, &objects);
    assert_eq!(used(&cache), [Some(2), None, Some(4)]);
    assert_eq!(cache.subscriptions().count(), 2, "1.34 needs no right to read DeviceClasses");

    for (minor, expected) in [(35, [Some(5), Some(4), Some(4)]), (34, [Some(2), None, Some(4)])] {
        assert!(cache.set_rules(Rules::of(KubernetesVersion(1, minor))));
        assert_eq!(used(&cache), [None; 3], "no count outlives its rules");
        list(&mut cache, &objects);
        assert_eq!(used(&cache), expected);
    }
}

#[test]
fn a_pod_pays_for_one_claim_and_only_while_it_is_charged() {
    let (running, own) = (pod("a", GPU, 2), claim_for("a", "own", 2));
    let younger =
        with(claim_for("a", "copy", 1), ["metadata", "creationTimestamp"], json!(timestamp(9)));
    for (what, objects, gpus) in [
        ("its claim", vec![running.clone(), own.clone()], 2),
        ("a larger claim", vec![running.clone(), claim_for("a", "own", 5)], 5),
        ("no pod", vec![own.clone()], 2),
        (
            "a namesake",
            vec![with(running.clone(), ["metadata", "uid"], json!("b")), own.clone()],
            4,
        ),
        (
            "a finished pod",
            vec![with(running.clone(), ["status", "phase"], json!("Failed")), own.clone()],
            2,
        ),
        (
            "no annotation",
            vec![running.clone(), with(own.clone(), ["metadata", "annotations"], json!({}))],
            4,
        ),
        ("the older of two", vec![running.clone(), own.clone(), younger.clone()], 3),
        ("the one that is named", vec![naming(running.clone(), "copy"), own.clone(), younger], 4),
    ] {
        let cache = listed(36, &[objects, vec![class(Some(GPU))]].concat());
        assert_eq!(used(&cache)[0], Some(gpus), "{what}");
    }

    let deleted = with(running, ["metadata", "deletionTimestamp"], json!(timestamp(5)));
    let deleted = with(deleted, ["metadata", "deletionGracePeriodSeconds"], json!(5));
    let mut cache = listed(36, &[class(Some(GPU)), deleted, own]);
    assert_eq!(cache.lapse(10).len(), 2);
    assert_eq!(used(&cache)[0], Some(2));
}

#[test]
fn usage_is_unknown_without_the_classes_and_a_scope_holds_no_claim() {
    let mut cache = listed(36, &[class(Some(GPU)), claim("a", 1)]);
    let scoped = Measure::of(NAMES[0], &Arc::from([Scope::exists("NotTerminating")])).unwrap();
    assert_eq!(cache.counted(NAMESPACE, &scoped), Some(Quantity::ZERO));

    let cause = purser_kubernetes_core::WatchCause::Forbidden;
    send(
        &mut cache,
        &DEVICE_CLASSES,
        WatchEvent::Failed(WatchError { cause, message: "no".into() }),
    );
    assert_eq!(used(&cache), [None, None, Some(1)]);
    assert_eq!(cache.state_of(&measure(NAMES[0])).unwrap().0, &*DEVICE_CLASSES);

    for kind in [&*DEVICE_CLASSES, &*RESOURCE_CLAIMS] {
        send(&mut cache, kind, WatchEvent::NotInstalled);
    }
    assert_eq!(used(&cache), [Some(0), Some(0), None]);
}

fn any_object() -> impl Strategy<Value = Stored> {
    let (pods, claims) =
        (|| prop::sample::select(&["a", "b"][..]), || prop::sample::select(&["x", "y", "z"][..]));
    prop_oneof![
        1 => prop::option::of(Just(GPU)).prop_map(class),
        2 => (pods(), prop::sample::select(&[GPU, IMPLICIT][..]), 0..4u8).prop_map(|(name, resource, count)| pod(name, resource, count)),
        2 => (pods(), claims()).prop_map(|(name, claim)| naming(pod(name, GPU, 2), claim)),
        1 => (claims(), 1..4u8).prop_map(|(name, count)| claim(name, count)),
        4 => (pods(), claims(), 1..4u8).prop_map(|(pod, name, count)| claim_for(pod, name, count)),
    ]
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn events_give_the_count_of_a_fresh_list_and_changes_that_add_up_to_it(
        steps in prop::collection::vec((any_object(), prop::bool::weighted(0.25)), 1..25),
    ) {
        let (mut cache, mut stored, mut sum) = (listed(36, &[]), BTreeMap::new(), Quantity::ZERO);
        for ((kind, object), is_deleted) in steps {
            let name = object["metadata"]["name"].as_str().unwrap().to_owned();
            let event = if is_deleted {
                stored.remove(&name);
                WatchEvent::Deleted(if kind.is_namespaced() { key(&name) } else { ObjectKey::new("", &name) })
            } else {
                stored.insert(name, (kind, object.clone()));
                WatchEvent::Applied(object)
            };
            for (_, change) in send(&mut cache, kind, event).iter().filter(|it| it.0.is_namespaced()) {
                let amount = |it: &Option<Arc<ObjectUsage>>| it.iter().map(|it| it.usage.get(NAMES[0])).sum();
                sum += amount(&change.after);
                sum -= amount(&change.before);
            }
            prop_assert_eq!(used(&cache), used(&listed(36, &Vec::from_iter(stored.values().cloned()))));
            prop_assert_eq!(used(&cache)[0], Some(sum.milli() / 1000));
        }
    }
}
