//! purser, installed on the node.

use std::fs;

use purser_tests::chart::{helm, merged};
use purser_tests::{Output, eventually, http_get, run, sample, tool};
use serde_json::{Value, json};

use super::{FOLDER, Node, images};

/// Values with which csr-signer serves the kubelet, so that logs, exec and the CLI work.
pub fn signing() -> Value {
    json!({"csrSigner": {
        "caSecrets": {"kubeletClient": "cluster-ca", "kubeletServing": "cluster-ca"},
        "approveNodeClients": true,
        "kubeletServing": {"approve": true, "dnsNames": ["{node}"], "cidrs": ["192.0.2.0/24"]},
    }})
}

pub struct Release<'a> {
    pub node: &'a Node,
    pub name: &'a str,
    pub namespace: &'a str,
}

impl Node {
    /// Installs the release purser in the namespace purser, and waits until it is ready.
    pub async fn install(&self, values: Value) -> Release<'_> {
        Release { node: self, name: "purser", namespace: "purser" }.install(values).await
    }
}

impl Release<'_> {
    /// The namespace enforces the restricted level, and has the cluster's CA in the Secret cluster-ca.
    pub async fn install(self, values: Value) -> Self {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": self.namespace, "labels": labels});
        self.node
            .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .await;
        let ca =
            format!("create secret tls cluster-ca --cert={FOLDER}/ca.crt --key={FOLDER}/ca.key");
        self.kubectl(&ca).await.success();
        self.upgrade(values).await;
        self
    }

    /// `values` replace the earlier ones. Waits until every pod is new and ready.
    pub async fn upgrade(&self, values: Value) {
        self.try_upgrade(values).await.success();
    }

    pub async fn try_upgrade(&self, values: Value) -> Output {
        let image =
            json!({"repository": images::REPOSITORY, "tag": images::tag(), "pullPolicy": "Never"});
        let values = merged(json!({"image": image}), values);
        let args = ["--install", "--wait", "--timeout=110s", "--namespace", self.namespace];
        helm("upgrade", self.name, &args, &values).await
    }

    pub async fn uninstall(&self) {
        let args = ["uninstall", self.name, "--namespace", self.namespace];
        run(tool("helm"), &args, "").await.success();
    }

    /// kubectl in purser's namespace.
    pub async fn kubectl(&self, command: &str) -> Output {
        self.node.kubectl(&format!("--namespace={} {command}", self.namespace)).await
    }

    pub async fn list(&self, what: &str) -> Vec<Value> {
        self.node.list(&format!("{what} --namespace={}", self.namespace)).await
    }

    /// The objects of one kind that belong to `service`.
    pub async fn parts(&self, kind: &str, service: &str) -> Vec<Value> {
        self.list(&format!("{kind} -l app.kubernetes.io/component={service}")).await
    }

    /// `IP:PORT` of a Service's port named grpc or http.
    pub async fn address(&self, service: &str, port: &str) -> String {
        let spec = self.parts("services", service).await[0]["spec"].take();
        let port = spec["ports"].as_array().unwrap().iter().find(|it| it["name"] == port).unwrap();
        format!("{}:{}", spec["clusterIP"].as_str().unwrap(), port["port"])
    }

    /// Waits until the gateway shows `series`, spelled as the exposition does, with this value.
    pub async fn await_metric(&self, series: &str, expected: f64) {
        let url = format!("http://{}/metrics", self.address("metrics-gateway", "http").await);
        eventually(&format!("{series} to be {expected}"), async || {
            let found = sample(&http_get(&url).await?, series);
            if found == Some(expected) { Ok(()) } else { Err(format!("{found:?}")) }
        })
        .await;
    }

    /// Reads the pods' logs, and the API server's own record, which misses nothing and no pod.
    pub fn assert_nothing_was_forbidden(&self) {
        let folders = |path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        let ours = format!("/var/log/pods/{}_", self.namespace);
        let pods =
            folders("/var/log/pods".into()).filter(|it| it.to_str().unwrap().starts_with(&ours));
        let logs: Vec<_> = pods.flat_map(folders).flat_map(folders).collect();
        assert!(!logs.is_empty());
        for log in logs {
            let text = fs::read_to_string(&log).unwrap_or_default();
            assert!(!text.to_lowercase().contains("forbidden"), "{}: {text}", log.display());
        }
        // quota-sync's webhook answers its own dry-run probe with a refusal, on purpose.
        let is_probe = |request: &Value| {
            request["responseStatus"]["message"].as_str().is_some_and(|message| {
                message.starts_with(r#"admission webhook "probe.purser.dev" denied"#)
            })
        };
        for request in self.requests().into_iter().filter(|request| !is_probe(request)) {
            assert_ne!(request["responseStatus"]["code"], 403, "{request:#}");
        }
    }

    /// Every request so far by one of purser's ServiceAccounts, as an audit event.
    pub fn requests(&self) -> Vec<Value> {
        let ours = format!("system:serviceaccount:{}:", self.namespace);
        let log = fs::read_to_string("/var/log/audit.log").unwrap();
        // The last line may be half written.
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let is_ours =
            |event: &Value| event["user"]["username"].as_str().unwrap().starts_with(&ours);
        let requests: Vec<_> = events.filter(is_ours).collect();
        assert!(!requests.is_empty());
        requests
    }
}
