//! Pods that come faster than they go, so that they press against one ClusterQuota.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, PartialObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use purser_tests::quota_cluster::{Peak, QUOTAS, QuotaCluster, path, pod};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use serde_json::{Value, json};

use super::{Count, Pace};

pub const TEAM: &str = "team";
pub const LIMIT: usize = 20;
pub const CREATORS: usize = 12;
/// So that there is something to recount.
const NEVER_FEWER: usize = 6;

pub struct Pods {
    client: Client,
    pub namespaces: Vec<String>,
    pub peak: Peak,
    pub created: Count,
    pub refused_at_the_limit: Count,
    pub failed_calls: Count,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Used {
    pods: u64,
    millicores: u64,
}

impl Used {
    fn read(used: &Value) -> Option<Self> {
        let pods = used["pods"].as_str()?.parse().ok()?;
        Some(Self { pods, millicores: millicores(&used["requests.cpu"])? })
    }

    fn count<'a>(pods: impl Iterator<Item = &'a Value>) -> Self {
        let cpu =
            |pod: &Value| millicores(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]);
        pods.fold(Self::default(), |sum, pod| Self {
            pods: sum.pods + 1,
            millicores: sum.millicores + cpu(pod).unwrap(),
        })
    }
}

fn millicores(quantity: &Value) -> Option<u64> {
    let text = quantity.as_str()?;
    let (digits, scale) = text.strip_suffix('m').map_or((text, 1000), |digits| (digits, 1));
    Some(digits.parse::<u64>().ok()? * scale)
}

/// A ResourceQuota that only counts.
pub async fn add_roomy_quota(cluster: &QuotaCluster, namespace: &str) {
    let hard = json!({"pods": "9000", "requests.cpu": "9000"});
    let quota = json!({"metadata": {"name": "own"}, "spec": {"hard": hard}});
    cluster.create(namespace, "resourcequotas", quota).await.unwrap();
}

impl Pods {
    pub async fn prepare(cluster: &QuotaCluster) -> Self {
        let hard = json!({"hard": {"pods": LIMIT, "requests.cpu": "100"}});
        let namespaces = cluster.team(TEAM, 3, hard).await;
        for namespace in &namespaces {
            add_roomy_quota(cluster, namespace).await;
        }
        let (client, peak) = (cluster.client.clone(), Peak::watch(cluster, TEAM).await);
        let (created, refused_at_the_limit, failed_calls) = Default::default();
        Self { client, namespaces, peak, created, refused_at_the_limit, failed_calls }
    }

    pub async fn keep_creating(self: Arc<Self>, mut pace: Pace) {
        while pace.rest(200..3500).await {
            let cpu = format!("{}m", pace.random.random_range(1..500));
            let mut pod: Pod = serde_json::from_value(pod("", &cpu)).unwrap();
            pod.labels_mut().insert("churned".into(), String::new());
            let namespace = self.namespaces.choose(&mut pace.random).unwrap();
            let pods = Api::namespaced(self.client.clone(), namespace);
            match pods.create(&PostParams::default(), &pod).await {
                Ok(_) => self.created.add(1),
                Err(kube::Error::Api(status))
                    if status.message.contains("exceeded quota: team,") =>
                {
                    self.refused_at_the_limit.add(1)
                }
                Err(_) => self.failed_calls.add(1),
            };
        }
    }

    /// Slowly unless creates are being refused, so that the limit is met on a slow machine too.
    pub async fn keep_deleting(self: Arc<Self>, mut pace: Pace) {
        let all = Api::<PartialObjectMeta<Pod>>::all(self.client.clone());
        let mut refused = self.refused_at_the_limit.get();
        while pace.rest(500..1500).await {
            let before = std::mem::replace(&mut refused, self.refused_at_the_limit.get());
            let surplus = if refused > before { 4 } else { 1 };
            let Ok(mut listed) = all.list(&ListParams::default().labels("churned")).await else {
                continue;
            };
            listed.items.shuffle(&mut pace.random);
            for pod in listed.iter().skip(NEVER_FEWER).take(surplus) {
                let pods = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace().unwrap());
                let _ = pods.delete(&pod.name_any(), &DeleteParams::default()).await;
            }
        }
    }

    /// Where a status or the ledger differs from a recount.
    pub async fn miscounts(&self, cluster: &QuotaCluster) -> Vec<String> {
        let mut listed = cluster.get("/api/v1/pods").await.unwrap();
        let mut pods = std::mem::take(listed["items"].as_array_mut().unwrap());
        pods.retain(|pod| self.namespaces.iter().any(|it| pod["metadata"]["namespace"] == **it));
        // An API server that dies in mid-delete leaves these behind.
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let status = async |path: &str| cluster.get(path).await.unwrap()["status"].take();

        let (ledger, all) = (cluster.ledger(TEAM).await, Used::count(pods.iter()));
        let mut records = vec![
            ("the ClusterQuota".to_owned(), status(&format!("{QUOTAS}/{TEAM}")).await, all),
            ("the ledger".to_owned(), ledger.clone(), all),
        ];
        for namespace in &self.namespaces {
            let own = pods.iter().filter(|pod| pod["metadata"]["namespace"] == **namespace);
            let status = status(&path(namespace, "resourcequotas/own")).await;
            records.push((format!("the ResourceQuota of {namespace}"), status, Used::count(own)));
        }
        records.retain(|(_, record, recount)| Used::read(&record["used"]) != Some(*recount));
        let wrong = records.iter().map(|(name, record, recount)| {
            format!("{name} says {}, and a recount {recount:?}", record["used"])
        });
        let reserved = Some(&ledger["reservations"]).filter(|held| **held != json!({}));
        wrong.chain(reserved.map(|held| format!("the ledger still reserves {held}"))).collect()
    }
}
