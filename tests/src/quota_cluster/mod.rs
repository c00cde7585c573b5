//! A cluster with the CRDs, replicas of quota-sync, and teams of namespaces.

mod alternator;
mod peak;
mod queues;
mod webhook;
mod workloads;

use std::path::PathBuf;

use futures::future::join_all;
use futures::{StreamExt, stream};
use kube::{Api, Client};
use serde_json::{Value, json};

pub use self::alternator::Alternator;
pub use self::peak::Peak;
pub use self::queues::{GATE, MUTATING_CONFIG, QUEUE_ROLES, is_waiting, name_of};
pub use self::workloads::{Refuser, Workload};
use crate::{ControlPlane, Options, Output, Port, Running, binary, eventually, kubectl, run};

pub const QUOTAS: &str = "/apis/purser.dev/v1alpha1/clusterquotas";
pub const WEBHOOK_CONFIG: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/purser-cluster-quotas";
const ROLES: &str = include_str!("../../../docs/examples/cluster-quota-roles.yaml");

pub struct QuotaCluster {
    pub plane: ControlPlane,
    pub client: Client,
    /// quota-sync's, with no more rights than the docs give it.
    pub kubeconfig: PathBuf,
}

pub struct Replica {
    pub service: Running,
    pub webhook: Port,
}

impl QuotaCluster {
    pub async fn start() -> Self {
        Self::start_with(&Options::default(), binary("purser")).await
    }

    /// Starts with the CRDs that this `purser` prints.
    pub async fn start_with(options: &Options, purser: std::process::Command) -> Self {
        let plane = ControlPlane::start(options).await.unwrap();
        let account = "system:serviceaccount:purser:quota-sync";
        let kubeconfig = plane.kubeconfig_as(account, &["system:authenticated"]).unwrap();
        let cluster = Self { client: plane.client(), plane, kubeconfig };
        cluster.namespace("purser", json!({})).await;
        let crds = run(purser, &["crds"], "").await.success();
        cluster.kubectl(&["create", "-f", "-"], &format!("{crds}\n---\n{ROLES}")).await.success();
        eventually("the CRDs", async || cluster.get(QUOTAS).await).await;
        cluster
    }

    /// A replica that the API server calls directly.
    pub async fn replica(&self, args: &[&str]) -> Replica {
        self.replica_with(binary("quota-sync"), None, args).await
    }

    /// Two replicas that get the calls in turn. The first leads.
    pub async fn pair(&self, args: &[&str]) -> ([Replica; 2], Alternator) {
        let alternator = Alternator::start(Api::namespaced(self.client.clone(), "purser")).await;
        let url = format!("https://{}", alternator.address);
        let first = self.replica_with(binary("quota-sync"), Some(&url), args).await;
        first.leads().await;
        let second = self.replica_with(binary("quota-sync"), Some(&url), args).await;
        *alternator.backends.lock().unwrap() =
            vec![first.webhook.address(), second.webhook.address()];
        ([first, second], alternator)
    }

    pub async fn replica_with(
        &self,
        mut command: std::process::Command,
        url: Option<&str>,
        args: &[&str],
    ) -> Replica {
        let webhook = Port::reserve().unwrap();
        command.arg("--namespace=purser").arg("--kubeconfig").arg(&self.kubeconfig);
        command.arg(format!("--webhook-listen={webhook}"));
        command.arg("--webhook-url").arg(url.map_or(format!("https://{webhook}"), String::from));
        let mut service = Running::spawn(command, args);
        service.ready().await;
        Replica { service, webhook }
    }

    pub async fn kubectl(&self, args: &[&str], stdin: &str) -> Output {
        run(kubectl(self.plane.kubeconfig()), args, stdin).await
    }

    pub async fn send(&self, method: &str, path: &str, body: Value) -> Result<Value, Refused> {
        crate::send(&self.client, method, path, &body).await.map_err(|error| match error {
            kube::Error::Api(status) => Refused { code: status.code, message: status.message },
            error => panic!("{path}: {error}"),
        })
    }

    pub async fn get(&self, path: &str) -> Result<Value, Refused> {
        self.send("GET", path, Value::Null).await
    }

    pub async fn patch(&self, path: &str, patch: Value) -> Result<Value, Refused> {
        self.send("PATCH", path, patch).await
    }

    pub async fn delete(&self, path: &str) {
        self.send("DELETE", path, Value::Null).await.unwrap();
    }

    pub async fn namespace(&self, name: &str, labels: Value) {
        let namespace = json!({"metadata": {"name": name, "labels": labels}});
        self.send("POST", "/api/v1/namespaces", namespace).await.unwrap();
    }

    /// Namespaces `TEAM-0` and so on, with the label `team: TEAM`.
    pub async fn namespaces(&self, team: &str, count: usize) -> Vec<String> {
        let names: Vec<_> = (0..count).map(|number| format!("{team}-{number}")).collect();
        stream::iter(&names)
            .for_each_concurrent(16, |name| self.namespace(name, json!({"team": team})))
            .await;
        names
    }

    /// Creates a quota, by default for the team of its name.
    pub async fn add_quota(&self, name: &str, mut spec: Value) {
        if spec["namespaceSelector"].is_null() && spec["allNamespaces"].is_null() {
            spec["namespaceSelector"] = json!({"matchLabels": {"team": name}});
        }
        let quota = json!({"apiVersion": "purser.dev/v1alpha1", "kind": "ClusterQuota", "metadata": {"name": name}, "spec": spec});
        self.send("POST", QUOTAS, quota).await.unwrap();
    }

    /// Namespaces, and a quota over them that is ready.
    pub async fn team(&self, name: &str, count: usize, spec: Value) -> Vec<String> {
        let namespaces = self.namespaces(name, count).await;
        self.add_quota(name, spec).await;
        self.expect_reason(name, "Enforcing").await;
        namespaces
    }

    /// Waits for the Ready condition of the current spec, and returns it.
    pub async fn expect_reason(&self, quota: &str, reason: &str) -> Value {
        let what = format!("{quota} to be {reason}");
        let condition = eventually(&what, async || {
            let quota = self.get(&format!("{QUOTAS}/{quota}")).await.unwrap();
            let ready = quota["status"]["conditions"][0].clone();
            let is_it = ready["reason"] == reason
                && ready["observedGeneration"] == quota["metadata"]["generation"];
            if is_it { Ok(ready) } else { Err(ready) }
        })
        .await;
        assert_eq!(condition["status"] == "True", reason == "Enforcing");
        condition
    }

    pub async fn ledger(&self, quota: &str) -> Value {
        let map = self.get(&ledger_path(quota)).await.unwrap();
        serde_json::from_str(map["data"]["ledger.json"].as_str().unwrap()).unwrap()
    }

    /// The reservations in a quota's ledger.
    pub async fn reservations(&self, quota: &str) -> Vec<Value> {
        self.ledger(quota).await["reservations"].as_object().unwrap().values().cloned().collect()
    }

    /// Waits until a part of an object, named by a JSON pointer, has a value.
    pub async fn expect_value(&self, path: &str, pointer: &str, wanted: Value) -> Value {
        eventually(&format!("{pointer} of {path} to be {wanted}"), async || {
            match self.get(path).await {
                Ok(object) if object.pointer(pointer).unwrap_or(&Value::Null) == &wanted => {
                    Ok(object)
                }
                other => Err(other),
            }
        })
        .await
    }

    /// Waits until the ledger has counted so much, and holds no reservation.
    pub async fn expect_settled(&self, quota: &str, used: Value) {
        eventually(&format!("{quota} to settle at {used}"), async || {
            let ledger = self.ledger(quota).await;
            if ledger["used"] == used && ledger["reservations"] == json!({}) {
                Ok(())
            } else {
                Err(ledger)
            }
        })
        .await;
    }

    /// `collection` is in the core group, as in `pods`.
    pub async fn create(
        &self,
        namespace: &str,
        collection: &str,
        object: Value,
    ) -> Result<Value, Refused> {
        self.send("POST", &path(namespace, collection), object).await
    }

    pub async fn create_pod(&self, namespace: &str, name: &str) -> Result<Value, Refused> {
        self.create(namespace, "pods", pod(name, "100m")).await
    }

    /// Creates pods all at once, spread over the namespaces. Every refusal must be a 403.
    pub async fn burst(&self, namespaces: &[String], count: usize) -> Vec<Refused> {
        let creates =
            (0..count).map(|index| self.create_pod(&namespaces[index % namespaces.len()], ""));
        let refusals: Vec<_> =
            join_all(creates).await.into_iter().filter_map(Result::err).collect();
        assert!(refusals.iter().all(|refusal| refusal.code == 403), "{refusals:?}");
        refusals
    }

    pub async fn delete_pods(&self, namespaces: &[String]) {
        join_all(
            namespaces.iter().map(async |namespace| self.delete(&path(namespace, "pods")).await),
        )
        .await;
    }
}

impl Replica {
    pub async fn leads(&self) {
        eventually("a replica to lead", async || {
            (self.service.metric("purser_leader").await == Some(1.0))
                .then_some(())
                .ok_or("it follows")
        })
        .await;
    }

    pub async fn reviews(&self, result: &str) -> f64 {
        let series =
            format!("purser_cluster_quota_review_duration_seconds_count{{result=\"{result}\"}}");
        self.service.metric(&series).await.unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct Refused {
    pub code: u16,
    pub message: String,
}

#[track_caller]
pub fn assert_refused(outcome: Result<Value, Refused>, code: u16, words: &str) {
    let refusal = outcome.expect_err(words);
    assert!(refusal.code == code && refusal.message.contains(words), "{refusal:?} lacks {words:?}");
}

pub fn path(namespace: &str, rest: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/{rest}")
}

pub fn share_path(namespace: &str, quota: &str) -> String {
    format!("/apis/purser.dev/v1alpha1/namespaces/{namespace}/clusterquotashares/{quota}")
}

pub fn ledger_path(quota: &str) -> String {
    path("purser", &format!("configmaps/purser-ledger-{quota}"))
}

/// With an empty `name`, the API server makes one up.
pub fn pod(name: &str, cpu: &str) -> Value {
    let container =
        json!({"name": "app", "image": "pause", "resources": {"requests": {"cpu": cpu}}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "generateName": "pod-"}, "spec": {"containers": [container]}})
}

/// A cluster with two replicas that get the calls in turn.
pub struct PairCluster {
    pub replicas: [Replica; 2],
    _alternator: Alternator,
    cluster: QuotaCluster,
}

impl PairCluster {
    pub async fn start() -> Self {
        let cluster = QuotaCluster::start().await;
        let (replicas, _alternator) = cluster.pair(&[]).await;
        Self { replicas, _alternator, cluster }
    }
}

impl std::ops::Deref for PairCluster {
    type Target = QuotaCluster;

    fn deref(&self) -> &QuotaCluster {
        &self.cluster
    }
}
