//! Both controllers in turn on one cluster of 12,000 pods.
//!
//! A turn spoils every quota's status, starts one controller, checks its counts against the other's,
//! and deletes 100 pods in the large namespace and 100 in small ones.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::api::{Api, WatchEvent};
use purser_quota_core::Quantity;
use purser_tests::{
    ControlPlane, Running, binary, control_plane, controller_manager, median, peak_memory_mib,
};
use serde_json::{Value, json};

use crate::fleet::{self, LARGE, cpu_millis};
use crate::support::{Namespace, values};

const PODS: usize = 12_000;
const ROUNDS: usize = 5;
const DELETES: usize = 100;
const FIGURES: [&str; 6] = [
    "peak memory, MiB",
    "CPU per delete, large namespace, ms",
    "CPU per delete, small namespace, ms",
    "delete to freed quota, large, ms",
    "delete to freed quota, small, ms",
    "start to all quotas right, s",
];

struct Fleet {
    cluster: ControlPlane,
    /// With the number of pods in each. The large one is first.
    namespaces: Vec<(Namespace, usize)>,
    /// What the first contender counted, which every later turn must match.
    agreed: Option<BTreeMap<String, BTreeMap<String, Quantity>>>,
}

pub async fn run() {
    let mut fleet = Fleet::create().await;
    let (mut stock, mut ours) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        for is_stock in [round % 2 == 0, round % 2 == 1] {
            let figures = fleet.turn(is_stock).await;
            eprintln!(
                "round {round}, {}: {figures:.2?}",
                if is_stock { "stock" } else { "quota-sync" }
            );
            if is_stock { &mut stock } else { &mut ours }.push(figures);
        }
    }
    println!(
        "| {PODS} pods, median of {ROUNDS} rounds | stock | quota-sync | ratio |\n|---|---|---|---|"
    );
    for (index, name) in FIGURES.iter().enumerate() {
        let [stock, ours] = [&stock, &ours].map(|turns| median(turns.iter().map(|it| it[index])));
        println!("| {name} | {stock:.2} | {ours:.2} | {:.2}x |", stock / ours);
    }
}

impl Fleet {
    async fn create() -> Self {
        let cluster = control_plane().await;
        let mut namespaces = Vec::new();
        for (name, size) in fleet::namespaces(PODS) {
            namespaces.push((Namespace::new(&cluster, &name).await, size));
        }
        eprintln!("creating {PODS} pods");
        create(
            namespaces
                .iter()
                .flat_map(|(namespace, size)| (0..*size).map(move |it| (namespace, it))),
        )
        .await;
        for (namespace, _) in &namespaces {
            namespace.create(&fleet::compute_quota()).await;
        }
        Self { cluster, namespaces, agreed: None }
    }

    async fn turn(&mut self, is_stock: bool) -> [f64; 6] {
        let mut watch = self.spoil_every_quota().await;
        let began = Instant::now();
        let kubeconfig = format!("--kubeconfig={}", self.cluster.kubeconfig().display());
        let args = [&kubeconfig, "--resource-quotas=manage", "--leader-elect=false"];
        let stock = is_stock.then(|| controller_manager(&self.cluster, "resourcequota", &[]));
        let ours = (!is_stock).then(|| Running::spawn(binary("quota-sync"), &args));
        let pid = stock.as_ref().or(ours.as_ref().map(|it| &it.process)).unwrap().id();
        for (namespace, size) in &self.namespaces {
            watch.until(&namespace.name, *size).await;
        }
        let start = began.elapsed().as_secs_f64();
        assert!(
            *self.agreed.get_or_insert_with(|| watch.used.clone()) == watch.used,
            "the counts differ"
        );
        // The garbage collection that follows a start is not a cost of deleting.
        tokio::time::sleep(Duration::from_secs(2)).await;

        let (large, small) = self.namespaces.split_first().unwrap();
        assert_eq!(large.0.name, LARGE);
        let large: Vec<_> = (1..=DELETES).map(|it| (&large.0, large.1 - it)).collect();
        let small: Vec<_> =
            small.iter().take(DELETES).map(|(namespace, size)| (namespace, size - 1)).collect();
        let (large_cpu, large_latency) = delete(&large, &mut watch, pid).await;
        let (small_cpu, small_latency) = delete(&small, &mut watch, pid).await;
        let memory = peak_memory_mib(pid);
        drop((stock, ours));
        create(large.into_iter().chain(small)).await;
        [memory, large_cpu, small_cpu, large_latency, small_latency, start]
    }

    async fn spoil_every_quota(&self) -> QuotaWatch {
        let mut version = Value::Null;
        for (namespace, _) in &self.namespaces {
            let patch = json!({"status": {"used": {"pods": "0", "requests.cpu": "0"}}});
            version = namespace.core("PATCH", "resourcequotas/q/status", patch).await["metadata"]["resourceVersion"].take();
        }
        // Lets the API server finish with what came before.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let quotas = Api::all(self.cluster.client());
        let events = quotas.watch(&Default::default(), version.as_str().unwrap()).await.unwrap();
        QuotaWatch { events: events.boxed(), used: BTreeMap::new() }
    }
}

async fn create(pods: impl Iterator<Item = (&Namespace, usize)>) {
    let create = async |(namespace, number): (&Namespace, usize)| {
        drop(namespace.create(&fleet::pod(number)).await)
    };
    stream::iter(pods).for_each_concurrent(16, create).await;
}

/// Deletes each namespace's last pod in turn. Returns the mean CPU and the median latency.
async fn delete(pods: &[(&Namespace, usize)], watch: &mut QuotaWatch, pid: u32) -> (f64, f64) {
    let (cpu, mut latencies) = (cpu_millis(pid), Vec::new());
    for (namespace, number) in pods {
        let (name, began) = (fleet::pod_name(*number), Instant::now());
        let freed = async {
            watch.until(&namespace.name, *number).await;
            began.elapsed().as_secs_f64() * 1e3
        };
        latencies.push(tokio::join!(namespace.delete_pod(&name), freed).1);
    }
    ((cpu_millis(pid) - cpu) / pods.len() as f64, median(latencies))
}

struct QuotaWatch {
    events: BoxStream<'static, kube::Result<WatchEvent<ResourceQuota>>>,
    used: BTreeMap<String, BTreeMap<String, Quantity>>,
}

impl QuotaWatch {
    async fn until(&mut self, namespace: &str, pods: usize) {
        while self
            .used
            .get(namespace)
            .is_none_or(|used| used["pods"] != Quantity::whole(pods as i64))
        {
            if let WatchEvent::Modified(quota) =
                self.events.try_next().await.unwrap().expect("the watch ended")
            {
                let used = values(&json!(quota.status.unwrap().used));
                self.used.insert(quota.metadata.namespace.unwrap(), used);
            }
        }
    }
}
