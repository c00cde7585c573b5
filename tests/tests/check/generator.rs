//! Seeded manifests, each with an earlier version of itself, and quotas that are about as large as they are.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

pub struct Case {
    pub before: Vec<Value>,
    pub after: Vec<Value>,
    pub hard: Value,
}

#[derive(Clone)]
struct Workload {
    kind: &'static str,
    name: String,
    replicas: u64,
    millicores: u64,
    image: u8,
    has_limit: bool,
    /// Further fields of the spec.
    more: Value,
    autoscaler_min: Option<u64>,
}

pub fn case(seed: u64) -> Case {
    let random = &mut StdRng::seed_from_u64(seed);
    let (mut before, mut after, mut totals) = (Vec::new(), Vec::new(), [[0; 2]; 2]);
    for number in 0..random.random_range(1..=3) {
        let new = Workload::random(random, number);
        let is_mutable = !matches!(new.kind, "Job" | "Pod");
        let old = (is_mutable && random.random_bool(0.7)).then(|| new.earlier(random));
        for (version, objects, total) in [(old, &mut before, 0), (Some(new), &mut after, 1)] {
            let Some(version) = version else { continue };
            objects.extend(version.objects());
            totals[total][0] += version.pods();
            totals[total][1] += version.pods() * version.millicores;
        }
    }
    after.extend(random.random_bool(0.3).then(|| {
        object("example.com/v1", "Monitor", "m", json!({"endpoints": [{"port": "web"}]}))
    }));
    if random.random_bool(0.3) {
        let limits = [
            json!({"type": "Container", "default": {"cpu": "300m"}}),
            json!({"type": "Container", "min": {"cpu": "200m"}, "max": {"cpu": "800m"}}),
            json!({"type": "Container", "default": {"cpu": "400m"}, "maxLimitRequestRatio": {"cpu": "2"}}),
            json!({"type": "Pod", "min": {"cpu": "200m"}}),
        ];
        before.push(object("v1", "LimitRange", "l", json!({"limits": [limits.choose(random)]})));
    }
    let [pods, millicores] =
        [0, 1].map(|it| totals[random.random_range(0..4).min(1)][it].max(totals[1][it]));
    let mut hard = json!({"requests.cpu": format!("{}m", (millicores + 100 * random.random_range(0..6)).saturating_sub(100))});
    for (name, chance, amount) in [
        ("pods", 0.4, (pods + random.random_range(0..4)).saturating_sub(1).to_string()),
        ("limits.cpu", 0.15, format!("{}m", 2 * millicores + 400)),
        ("requests.storage", 0.3, format!("{}Gi", random.random_range(2..8))),
        ("count/replicasets.apps", 0.2, random.random_range(1..5).to_string()),
    ] {
        if random.random_bool(chance) {
            hard[name] = amount.into();
        }
    }
    Case { before, after, hard }
}

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

impl Workload {
    fn random(random: &mut StdRng, number: usize) -> Self {
        let kinds = [
            "Deployment",
            "Deployment",
            "Deployment",
            "Deployment",
            "StatefulSet",
            "StatefulSet",
            "DaemonSet",
            "ReplicaSet",
            "Job",
            "Pod",
        ];
        let kind = *kinds.choose(random).unwrap();
        let rolling = |unavailable: Value, surge: Value| json!({"rollingUpdate": {"maxUnavailable": unavailable, "maxSurge": surge}});
        let claims = json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}]);
        let choices = match kind {
            "Deployment" => Vec::from(
                [
                    json!({"type": "Recreate"}),
                    rolling(json!(1), json!(0)),
                    rolling(json!("50%"), json!(2)),
                    rolling(json!(0), json!("100%")),
                ]
                .map(|it| json!({"strategy": it})),
            ),
            "StatefulSet" => vec![
                json!({"podManagementPolicy": "Parallel"}),
                json!({"volumeClaimTemplates": claims}),
            ],
            "DaemonSet" => vec![json!({"updateStrategy": rolling(json!(0), json!(1))})],
            _ => Vec::new(),
        };
        Self {
            kind,
            name: format!("w{number}"),
            replicas: random.random_range(1..=4),
            millicores: 100 * random.random_range(1..=4),
            image: 2,
            has_limit: random.random_bool(0.6),
            more: choices.get(random.random_range(0..=choices.len())).cloned().unwrap_or(json!({})),
            autoscaler_min: (kind == "Deployment" && random.random_bool(0.2))
                .then(|| random.random_range(2..=5)),
        }
    }

    fn earlier(&self, random: &mut StdRng) -> Self {
        let mut old = Self { autoscaler_min: None, ..self.clone() };
        old.replicas =
            if random.random_bool(0.5) { random.random_range(1..=4) } else { old.replicas };
        old.millicores =
            if random.random_bool(0.5) { 100 * random.random_range(1..=4) } else { old.millicores };
        old.image -= u8::from(random.random_bool(0.4));
        old
    }

    fn pods(&self) -> u64 {
        match self.kind {
            "Pod" => 1,
            "DaemonSet" => 2 + self.replicas % 2,
            _ => self.replicas.max(self.autoscaler_min.unwrap_or(0)),
        }
    }

    fn objects(&self) -> Vec<Value> {
        let (Self { kind, name, .. }, cpu) =
            (self, |times| json!({"cpu": format!("{}m", times * self.millicores)}));
        let resources =
            json!({"requests": cpu(1), "limits": if self.has_limit { cpu(2) } else { json!({}) }});
        let mut pod = json!({"containers": [{"name": "c", "image": format!("web:{}", self.image), "ports": [{"containerPort": 80}], "resources": resources}]});
        let (labels, mut spec) = (json!({"app": name}), self.more.clone());
        match *kind {
            "Pod" => return vec![object("v1", kind, name, pod)],
            "Job" => {
                (pod["restartPolicy"], spec["parallelism"]) = (json!("Never"), json!(self.replicas))
            }
            "DaemonSet" => {
                pod["nodeSelector"] =
                    if self.pods() == 2 { json!({"pool": "a"}) } else { json!({}) }
            }
            _ => spec["replicas"] = json!(self.replicas),
        }
        spec["selector"] =
            if *kind == "Job" { Value::Null } else { json!({"matchLabels": labels}) };
        spec["template"] = json!({"metadata": {"labels": labels}, "spec": pod});
        let autoscaler = self.autoscaler_min.map(|min| {
            let target = json!({"apiVersion": "apps/v1", "kind": kind, "name": name});
            object(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                name,
                json!({"minReplicas": min, "maxReplicas": 9, "scaleTargetRef": target}),
            )
        });
        [object(if *kind == "Job" { "batch/v1" } else { "apps/v1" }, kind, name, spec)]
            .into_iter()
            .chain(autoscaler)
            .collect()
    }
}
