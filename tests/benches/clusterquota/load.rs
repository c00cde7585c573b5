//! The pods that the parts create, and the quotas that they create them under.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use purser_tests::eventually_within;
use purser_tests::quota_cluster::{QuotaCluster, path};
use serde_json::{Value, json};

pub const SETUP_TIMEOUT: Duration = Duration::from_secs(600);

/// Three limits that are never reached.
pub fn roomy() -> Value {
    json!({"pods": "1M", "requests.cpu": "1M", "requests.memory": "1Pi"})
}

/// Returns the path of the pod, and the milliseconds that its create took.
pub async fn create(cluster: &QuotaCluster, namespace: &str) -> (String, f64) {
    let resources = json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
    let spec = json!({"containers": [{"name": "app", "image": "pause", "resources": resources}]});
    let (name, began) = (format!("pod-{:016x}", rand::random::<u64>()), Instant::now());
    let pod = json!({"metadata": {"name": name}, "spec": spec}).to_string();
    loop {
        let request =
            http::Request::post(path(namespace, "pods")).header("content-type", "application/json");
        match cluster.client.request_text(request.body(pod.clone().into()).unwrap()).await {
            // Stock quota admission passes some of its conflicts on, and a client must then try again.
            Err(kube::Error::Api(status))
                if status.is_conflict() && namespace.starts_with("stock") => {}
            created => break drop(created.unwrap()),
        }
    }
    (path(namespace, &format!("pods/{name}")), began.elapsed().as_secs_f64() * 1000.0)
}

/// Creates pods in the first `namespaces` of a team. Returns the milliseconds that each took.
pub async fn create_many(
    cluster: &QuotaCluster,
    (team, namespaces): (&str, usize),
    pods: usize,
    clients: usize,
    then_delete: bool,
) -> Vec<f64> {
    let one = async |number: usize| {
        let (pod, took) = create(cluster, &format!("{team}-{}", number % namespaces)).await;
        if then_delete {
            cluster.delete(&pod).await;
        }
        took
    };
    stream::iter(0..pods).map(one).buffer_unordered(clients).collect().await
}

/// Waits until the leader has written the first share of each namespace.
pub async fn await_shares(cluster: &QuotaCluster, count: usize) {
    eventually_within(SETUP_TIMEOUT, "every share", async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let page =
            cluster.get("/apis/purser.dev/v1alpha1/clusterquotashares?limit=1").await.unwrap();
        let written = page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0) + 1;
        (written == count as u64).then_some(()).ok_or(written)
    })
    .await;
}

/// A ResourceQuota with its first status, which is all that admission needs of the stock controller.
pub async fn add_stock_quota(cluster: &QuotaCluster, namespace: &str, hard: Value) {
    let used = Value::from_iter(hard.as_object().unwrap().keys().map(|name| (name.clone(), "0")));
    cluster
        .create(
            namespace,
            "resourcequotas",
            json!({"metadata": {"name": "stock"}, "spec": {"hard": hard}}),
        )
        .await
        .unwrap();
    cluster
        .patch(
            &path(namespace, "resourcequotas/stock/status"),
            json!({"status": {"hard": hard, "used": used}}),
        )
        .await
        .unwrap();
}
