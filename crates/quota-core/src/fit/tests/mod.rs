//! A cluster in memory, to ask questions of.

mod explanations;
mod queues;
mod settings;
mod workloads;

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

fn limit_range(name: &str, type_: &str, limit: Value) -> Value {
    object("LimitRange", name, json!({"limits": [with(limit, "type", json!(type_))]}))
}
