//! The pods and quotas that are measured on.

use serde_json::{Value, json};

use crate::support::{object, quota};

pub const LARGE: &str = "large";
const SMALL_SIZE: usize = 50;

/// Each namespace with its number of pods: a quarter in one, and the rest fifty to a namespace.
pub fn namespaces(pods: usize) -> Vec<(String, usize)> {
    let small =
        (0..pods * 3 / 4 / SMALL_SIZE).map(|number| (format!("small-{number}"), SMALL_SIZE));
    [(LARGE.to_owned(), pods / 4)].into_iter().chain(small).collect()
}

/// Ten pods share each ReplicaSet.
pub fn owner(number: usize) -> String {
    format!("service-{}-7c9d8f6b5d", number / 10)
}

pub fn pod_name(number: usize) -> String {
    format!("{}-{number:05}", owner(number))
}

/// A web service with a proxy beside it: about 5 kB as the API server stores it.
pub fn pod(number: usize) -> Value {
    let container = |name: &str, port: u16, variables: usize, cpu: usize| {
        let env: Vec<_> = (0..variables)
            .map(|it| json!({"name": format!("SETTING_{it}"), "value": format!("value-{it}")}))
            .collect();
        json!({
            "name": name, "image": format!("registry.example.com/shop/{name}:1.24.3"), "env": env,
            "ports": [{"containerPort": port}],
            "readinessProbe": {"httpGet": {"path": "/healthz", "port": port}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/config"}],
            "resources": {"requests": {"cpu": format!("{cpu}m"), "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}},
        })
    };
    let containers =
        [container("app", 8080, 12, 100 + number / 10 % 7 * 50), container("proxy", 15001, 4, 50)];
    let volumes = json!([{"name": "config", "configMap": {"name": "config"}}]);
    let mut pod = object(
        "v1",
        "Pod",
        &pod_name(number),
        json!({"containers": containers, "volumes": volumes}),
    );
    let metadata = &mut pod["metadata"];
    metadata["labels"] = json!({"app": "shop", "tier": "web", "version": "1.24.3", "pod-template-hash": "7c9d8f6b5d"});
    metadata["annotations"] = json!({"prometheus.io/scrape": "true", "prometheus.io/port": "8080"});
    metadata["ownerReferences"] = json!([{
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner(number), "controller": true,
        "uid": "6f1c2a34-5b7d-4e89-a0b1-c2d3e4f5a6b7",
    }]);
    pod
}

pub fn compute_quota() -> Value {
    let hard = json!({"pods": "1M", "requests.cpu": "1M", "requests.memory": "1Pi", "limits.cpu": "1M", "limits.memory": "1Pi"});
    quota("q", hard)
}

/// CPU time of all threads in milliseconds, to the nanosecond where Linux keeps it so.
pub fn cpu_millis(pid: u32) -> f64 {
    let nanos = |task: std::io::Result<std::fs::DirEntry>| -> Option<f64> {
        let text = std::fs::read_to_string(task.ok()?.path().join("schedstat")).ok()?;
        text.split(' ').next()?.parse().ok()
    };
    let exact: Option<f64> =
        std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(nanos).sum();
    exact.map_or_else(|| purser_tests::cpu_time(pid).as_secs_f64() * 1e3, |nanos| nanos / 1e6)
}
