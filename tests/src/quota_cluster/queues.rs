//! Pods that wait for quota.

use serde_json::{Value, json};

use super::{QuotaCluster, Refused, path};
use crate::eventually;

pub const GATE: &str = "purser.dev/quota";
pub const MUTATING_CONFIG: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/purser-cluster-quotas";
pub const QUEUE_ROLES: &str = include_str!("../../../docs/examples/queue-roles.yaml");

pub fn is_waiting(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"].as_array().is_some_and(|it| it.contains(&json!({"name": GATE})))
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

impl QuotaCluster {
    /// Gives quota-sync the rights to gate and release pods.
    pub async fn allow_queues(&self) {
        self.kubectl(&["create", "-f-"], QUEUE_ROLES).await.success();
    }

    /// Namespaces, and a quota over them whose pods are being gated.
    pub async fn queued_team(&self, name: &str, count: usize, mut spec: Value) -> Vec<String> {
        spec["enforcement"] = json!("Queue");
        let namespaces = self.team(name, count, spec).await;
        self.expect_gating(&namespaces[0], true).await;
        namespaces
    }

    /// A pod with another gate always gets ours, if the mutating webhook is in force.
    pub async fn expect_gating(&self, namespace: &str, is_gating: bool) {
        let mut pod = super::pod("", "1m");
        pod["spec"]["schedulingGates"] = json!([{"name": "example.com/other"}]);
        eventually("the mutating webhook", async || {
            let tried = self.create(namespace, "pods?dryRun=All", pod.clone()).await;
            if tried.as_ref().is_ok_and(is_waiting) == is_gating { Ok(()) } else { Err(tried) }
        })
        .await;
    }

    /// The names of a namespace's pods: those that do not wait, and those that do.
    pub async fn started_and_waiting(&self, namespace: &str) -> [Vec<String>; 2] {
        let pods = self.items(&path(namespace, "pods")).await;
        [false, true].map(|waits| {
            pods.iter().filter(|it| is_waiting(it) == waits).map(|it| name_of(it).into()).collect()
        })
    }

    /// Waits until just these pods of a namespace do not wait.
    pub async fn expect_started(&self, namespace: &str, names: &[&str]) {
        eventually(&format!("{names:?} to be started in {namespace}"), async || {
            let [started, _] = self.started_and_waiting(namespace).await;
            if started == names { Ok(()) } else { Err(started) }
        })
        .await;
    }

    /// Takes every gate off a pod, as its owner may.
    pub async fn ungate(&self, namespace: &str, name: &str) -> Result<Value, Refused> {
        self.patch(
            &path(namespace, &format!("pods/{name}")),
            json!({"spec": {"schedulingGates": null}}),
        )
        .await
    }
}
