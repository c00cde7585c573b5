//! Pods that wait for a ClusterQuota, a tenant who takes their gates off, and one pod that spends hours.

use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use purser_tests::quota_cluster::{Peak, QUOTAS, QuotaCluster, is_waiting, name_of, path, pod};
use purser_tests::send;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use super::{Count, Pace};

pub const TEAM: &str = "queued";
pub const NAMESPACE: &str = "queued-0";
pub const LIMIT: usize = 4;
const BACKLOG: usize = 6;

pub struct Queue {
    client: Client,
    pub peak: Peak,
    /// The pods that were seen to wait, and then not to.
    pub released: Count,
    pub refused_ungatings: Count,
}

impl Queue {
    pub async fn prepare(cluster: &QuotaCluster) -> Self {
        cluster.allow_queues().await;
        cluster.namespaces(TEAM, 1).await;
        let mut metered = pod("metered", "3600");
        metered["spec"]["nodeName"] = json!("one");
        cluster.create(NAMESPACE, "pods", metered).await.unwrap();
        let budget = json!({"hours": {"requests.cpu": "1G"}});
        cluster
            .add_quota(
                TEAM,
                json!({"enforcement": "Queue", "hard": {"pods": LIMIT}, "budget": budget}),
            )
            .await;
        let (released, refused_ungatings) = Default::default();
        Self {
            client: cluster.client.clone(),
            peak: Peak::watch(cluster, TEAM).await,
            released,
            refused_ungatings,
        }
    }

    pub async fn keep_churning(self: Arc<Self>, mut pace: Pace) {
        let (all, mut waited) = (path(NAMESPACE, "pods"), Vec::new());
        while pace.rest(500..1500).await {
            let Ok(listed) = send(&self.client, "GET", &all, &Value::Null).await else { continue };
            let (waiting, started) = sorted(&listed);
            self.released.add(started.iter().filter(|it| waited.contains(*it)).count() as u64);
            if waiting.len() < BACKLOG {
                for _ in 0..2 {
                    let _ = send(&self.client, "POST", &all, &pod("", "1m")).await;
                }
            }
            if let Some(name) = waiting.choose(&mut pace.random) {
                let ungated = send(
                    &self.client,
                    "PATCH",
                    &format!("{all}/{name}"),
                    &json!({"spec": {"schedulingGates": null}}),
                )
                .await;
                self.refused_ungatings
                    .add(ungated.is_err_and(|it| it.to_string().contains("exceeded quota")).into());
                for name in started.iter().filter(|it| *it != "metered").take(1) {
                    let _ =
                        send(&self.client, "DELETE", &format!("{all}/{name}"), &Value::Null).await;
                }
            }
            waited = waiting;
        }
    }

    /// Whether pods wait although there is room.
    pub async fn stranded(&self, cluster: &QuotaCluster) -> Vec<String> {
        let (waiting, started) = sorted(&cluster.get(&path(NAMESPACE, "pods")).await.unwrap());
        Vec::from_iter(
            (!waiting.is_empty() && started.len() < LIMIT)
                .then(|| format!("{waiting:?} wait beside only {started:?}")),
        )
    }

    /// The one pod with a node spends an hour each second.
    pub async fn miscounted_hours(&self, cluster: &QuotaCluster) -> Vec<String> {
        let budget =
            cluster.get(&format!("{QUOTAS}/{TEAM}")).await.unwrap()["status"]["budget"].take();
        let [since, until] = ["countedSince", "countedUntil"]
            .map(|it| budget[it].as_str().unwrap().parse::<Timestamp>().unwrap().as_second());
        let is_right = budget["spent"]["requests.cpu"].as_f64() == Some((until - since) as f64)
            && Timestamp::now().as_second() - until < 60;
        Vec::from_iter((!is_right).then(|| format!("one pod has spent {budget}")))
    }
}

/// The names of the pods that wait, and of the others. An API server that dies in mid-delete leaves marked ones.
fn sorted(listed: &Value) -> (Vec<String>, Vec<String>) {
    let pods = || {
        listed["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["metadata"]["deletionTimestamp"].is_null())
    };
    [true, false]
        .map(|waits| {
            pods().filter(|it| is_waiting(it) == waits).map(|it| name_of(it).into()).collect()
        })
        .into()
}
