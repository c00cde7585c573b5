//! Workloads under the stock controllers, and the checks that refuse their pods after purser's.

use serde_json::{Value, json};

use super::{QuotaCluster, path, pod};
use crate::{Process, controller_manager, eventually};

#[derive(Clone, Copy, Debug)]
pub enum Workload {
    Deployment,
    ReplicaSet,
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refuser {
    ResourceQuota,
    Webhook,
}

impl Workload {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::ReplicaSet, Self::Job];

    pub fn collection(self, namespace: &str) -> String {
        match self {
            Self::Deployment => format!("/apis/apps/v1/namespaces/{namespace}/deployments"),
            Self::ReplicaSet => format!("/apis/apps/v1/namespaces/{namespace}/replicasets"),
            Self::Job => format!("/apis/batch/v1/namespaces/{namespace}/jobs"),
        }
    }
}

impl QuotaCluster {
    /// The stock workload controllers, with their usual five workers each.
    pub fn workload_controllers(&self) -> Process {
        controller_manager(&self.plane, "deployment,replicaset,job", &[])
    }

    /// Creates a workload whose pods have the label `app: NAME`.
    pub async fn start_workload(
        &self,
        kind: Workload,
        namespace: &str,
        name: &str,
        pods: usize,
        cpu: &str,
    ) {
        let labels = json!({"app": name});
        let mut template = json!({"metadata": {"labels": labels}, "spec": pod("", cpu)["spec"]});
        let spec = match kind {
            Workload::Job => {
                template["spec"]["restartPolicy"] = json!("Never");
                json!({"parallelism": pods, "template": template})
            }
            _ => {
                json!({"replicas": pods, "selector": {"matchLabels": labels}, "template": template})
            }
        };
        let workload = json!({"metadata": {"name": name}, "spec": spec});
        self.send("POST", &kind.collection(namespace), workload).await.unwrap();
    }

    pub async fn expect_pods(&self, namespace: &str, name: &str, count: usize) {
        eventually(&format!("{count} pods of {namespace}/{name}"), async || {
            let pods = self
                .items(&path(namespace, &format!("pods?labelSelector=app%3D{name}")))
                .await
                .len();
            if pods == count { Ok(()) } else { Err(pods) }
        })
        .await;
    }

    pub async fn apply(&self, namespace: &str, manifest: &str) {
        self.kubectl(&["apply", "--validate=false", "-n", namespace, "-f", "-"], manifest)
            .await
            .success();
    }

    /// Whether every workload has all its pods of its latest template, and no others.
    pub async fn rolled_out(&self, namespace: &str) -> Result<(), Value> {
        let list = async |group: &str, kind: &str| {
            self.items(&format!("/apis/{group}/namespaces/{namespace}/{kind}")).await
        };
        let (autoscalers, number) =
            (list("autoscaling/v2", "horizontalpodautoscalers").await, |it: &Value| {
                it.as_u64().unwrap_or(0)
            });
        for (group, kind, wanted, counts) in [
            (
                "apps/v1",
                "deployments",
                "/spec/replicas",
                &["replicas", "updatedReplicas", "availableReplicas"][..],
            ),
            ("apps/v1", "replicasets", "/spec/replicas", &["replicas", "readyReplicas"]),
            (
                "apps/v1",
                "statefulsets",
                "/spec/replicas",
                &["replicas", "updatedReplicas", "readyReplicas"],
            ),
            (
                "apps/v1",
                "daemonsets",
                "/status/desiredNumberScheduled",
                &["updatedNumberScheduled", "numberReady"],
            ),
            ("batch/v1", "jobs", "/spec/parallelism", &["active"]),
        ] {
            for object in list(group, kind).await {
                let (wanted, status) = (number(object.pointer(wanted).unwrap()), &object["status"]);
                let least = autoscalers
                    .iter()
                    .find(|it| it["metadata"]["name"] == object["metadata"]["name"]);
                let is_seen = kind == "jobs"
                    || status["observedGeneration"] == object["metadata"]["generation"];
                let is_scaled = least.is_none_or(|it| wanted >= number(&it["spec"]["minReplicas"]));
                if !(is_seen && is_scaled && counts.iter().all(|it| number(&status[it]) == wanted))
                {
                    return Err(object);
                }
            }
        }
        Ok(())
    }

    /// The Events in which controllers say that they could not create a pod.
    pub async fn failed_creates(&self, namespace: &str) -> Vec<Value> {
        self.items(&path(namespace, "events?fieldSelector=reason%3DFailedCreate")).await
    }

    pub async fn items(&self, collection: &str) -> Vec<Value> {
        serde_json::from_value(self.get(collection).await.unwrap()["items"].take()).unwrap()
    }

    /// Has every pod of a namespace refused by a check that a ClusterQuota's webhook cannot precede.
    pub async fn refuse_later(&self, by: Refuser, namespace: &str) {
        if by == Refuser::Webhook {
            self.add_webhook(("kubernetes.io/metadata.name", namespace), false).await;
        } else {
            let none = json!({"pods": "0"});
            let quota = json!({"metadata": {"name": "own"}, "spec": {"hard": none}});
            self.create(namespace, "resourcequotas", quota).await.unwrap();
            let status = json!({"status": {"hard": none, "used": none}});
            self.patch(&path(namespace, "resourcequotas/own/status"), status).await.unwrap();
        }
        eventually("the later refusal", async || {
            self.create(namespace, "pods?dryRun=All", pod("", "1m")).await.err().ok_or("admitted")
        })
        .await;
    }
}
