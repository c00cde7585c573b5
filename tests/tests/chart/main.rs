//! The Helm chart, rendered by helm and installed on a real API server. `tests/node` runs its pods.

mod installed;
mod platforms;
mod rendered;
mod statistics;
mod tls;

use purser_tests::chart::helm;
use purser_tests::{ControlPlane, kubectl, run};
use serde_json::{Value, json};

/// Turns on all that can be on at once and needs no other operator.
fn everything() -> Value {
    json!({
        "logFormat": "json",
        "logLevel": "debug",
        "listenAddress": "[::]",
        "nodeSelector": {"pool": "system"},
        "podLabels": {"team": "platform"},
        "statsAggregator": {"maxPolicies": 1_000_000, "tolerations": [{"operator": "Exists"}]},
        "quotaSync": {"replicas": 2, "resourceQuotas": "manage", "strictQuotas": true, "count": {"everything": true}},
        "csrSigner": {
            "caSecrets": {"kubeletClient": "ca", "kubeletServing": "ca", "kubeApiserverClient": "ca", "legacyUnknown": "old"},
            "approveNodeClients": true,
            "kubeletServing": {
                "approve": true,
                "dnsNames": ["{node}", "{node}.example.com"],
                "cidrs": ["10.0.0.0/8"],
                "grants": ["edge=edge.example.org"],
                "apiserverHosts": ["api.example.com"],
                "serviceCidrs": ["10.96.0.0/16"],
            },
            "signerDomains": ["example.com"],
            "signerKeys": {"mesh": "pkcs11:token=a;object=b"},
            "caKeys": {"kubeletServing": "vault:transit/kubelets"},
            "vault": {"address": "https://127.0.0.1:8200", "role": "purser", "caConfigMap": "vault-ca"},
            "pkcs11": {"module": "lib/hsm.so", "pinSecret": "pin", "volume": {"persistentVolumeClaim": {"claimName": "hsm"}}},
            "cleanRequests": true,
        },
        "metricsGateway": {
            "config": {"kinds": [{"apiVersion": "example.com/v1", "kind": "Database", "resource": "databases"}]},
            "updateService": {"url": "https://updates.example.com/graph", "channel": "stable"},
        },
        "tls": {"only": true},
        "auth": {"http": true, "tokenSecret": "tokens"},
        "access": {"report": [{"namespace": "engines", "name": "engine"}], "cliRead": [{"kind": "Group", "name": "platform"}]},
        "dashboards": {"enabled": true},
    })
}

async fn render(values: Value) -> Vec<Value> {
    let args = ["--namespace=purser", "--kube-version=1.34.0"];
    let manifests = helm("template", "purser", &args, &values).await.success();
    serde_saphyr::from_multiple(&manifests).unwrap()
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn named<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = of_kind(objects, kind).into_iter().find(|it| it["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} is named {name}"))
}

fn args_of(workload: &Value) -> Vec<&str> {
    let args = workload["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    args.iter().map(|arg| arg.as_str().unwrap()).collect()
}

/// Installs or upgrades.
async fn install(cluster: &ControlPlane, release: &str, namespace: &str, values: Value) {
    let kubeconfig = cluster.kubeconfig().to_str().unwrap();
    let args = ["--install", "--create-namespace", "-n", namespace, "--kubeconfig", kubeconfig];
    helm("upgrade", release, &args, &values).await.success();
}

async fn get(cluster: &ControlPlane, args: &[&str]) -> Value {
    let args = [&["get", "--output=json"], args].concat();
    serde_json::from_str(&run(kubectl(cluster.kubeconfig()), &args, "").await.success()).unwrap()
}
