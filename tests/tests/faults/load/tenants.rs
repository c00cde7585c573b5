//! Two tenants whose pods are always refused, under the stock controllers, and a bystander in their ClusterQuota.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use parking_lot::Mutex;
use purser_tests::quota_cluster::{QuotaCluster, Refuser, Workload, name_of, path, pod};
use purser_tests::{Process, send};
use serde_json::{Value, json};

use super::Pace;

pub const TEAM: &str = "mixed";
pub const BYSTANDER: &str = "mixed-0";
const STUCK_DEPLOYMENTS: usize = 3;
/// How long the webhook holds a call that has to wait. Under a fault any call may, and faults fill
/// most of a round, so only the quickest quarter must be quicker.
pub const HELD_CALL: Duration = Duration::from_secs(1);
/// Fewer creates than this say too little about their time.
pub const ENOUGH_CREATES: usize = 8;

pub struct Tenants {
    client: Client,
    /// Of the bystander's creates that worked.
    pub seconds: Mutex<Vec<f64>>,
    refusals: Mutex<Vec<String>>,
    _controllers: Process,
}

impl Tenants {
    /// The stuck workloads ask for fifteen times the limit.
    pub async fn prepare(cluster: &QuotaCluster) -> Self {
        let namespaces = cluster.team(TEAM, 3, json!({"hard": {"requests.cpu": 40}})).await;
        for (namespace, by) in
            namespaces[1..].iter().zip([Refuser::ResourceQuota, Refuser::Webhook])
        {
            cluster.refuse_later(by, namespace).await;
            for number in 0..STUCK_DEPLOYMENTS {
                cluster
                    .start_workload(
                        Workload::Deployment,
                        namespace,
                        &format!("stuck-{number}"),
                        100,
                        "1",
                    )
                    .await;
            }
        }
        let (seconds, refusals) = Default::default();
        Self {
            client: cluster.client.clone(),
            seconds,
            refusals,
            _controllers: cluster.workload_controllers(),
        }
    }

    pub async fn keep_standing_by(self: Arc<Self>, mut pace: Pace) {
        while pace.rest(1000..2000).await {
            self.create_and_delete().await;
        }
    }

    pub async fn create_and_delete(&self) {
        let (pods, began) = (path(BYSTANDER, "pods"), Instant::now());
        match send(&self.client, "POST", &pods, &pod("", "10m")).await {
            Ok(pod) => {
                self.seconds.lock().push(began.elapsed().as_secs_f64());
                let _ = send(
                    &self.client,
                    "DELETE",
                    &format!("{pods}/{}", name_of(&pod)),
                    &Value::Null,
                )
                .await;
            }
            Err(kube::Error::Api(status)) if status.message.contains("exceeded quota") => {
                self.refusals.lock().push(status.message)
            }
            Err(_) => {}
        }
    }

    pub fn harm(&self) -> Vec<String> {
        let mut seconds = self.seconds.lock().clone();
        seconds.sort_by(f64::total_cmp);
        let slow = seconds
            .get(seconds.len() / 4)
            .filter(|it| seconds.len() >= ENOUGH_CREATES && **it >= HELD_CALL.as_secs_f64());
        let refused =
            self.refusals.lock().first().map(|it| format!("the bystander was refused: {it}"));
        refused
            .into_iter()
            .chain(slow.map(|it| {
                format!("three in four of the bystander's creates took {it:.1} s or more")
            }))
            .collect()
    }
}
