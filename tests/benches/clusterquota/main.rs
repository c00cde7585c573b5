//! Creates pods under a ClusterQuota, and under stock ResourceQuotas in the same cluster.
//!
//! `tests/bench clusterquota [ROUNDS]`. The contenders take turns to go first.

mod idle_webhook;

use std::time::Instant;

use futures::{StreamExt, stream};
use kube::Client;
use purser_tests::site::QUOTAS;
use purser_tests::{
    ControlPlane, Port, Running, control_plane, controller_manager, eventually, kubectl, median,
    run, send,
};
use serde_json::{Value, json};

/// A name, how many namespaces get the pods, and how many share the ClusterQuota.
const CONTENDERS: [(&str, usize, Option<usize>); 6] = [
    ("stock", 1, None),
    (IDLE, 1, None),
    ("cluster", 1, Some(4)),
    ("stock-spread", 4, None),
    ("cluster-spread", 4, Some(4)),
    ("cluster-wide", 4, Some(1000)),
];
/// It has no quota at all.
const IDLE: &str = "idle-webhook";
const PODS_ONE_BY_ONE: usize = 150;
const PODS_AT_ONCE: usize = 640;
const CLIENTS: usize = 64;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let rounds = std::env::args().find_map(|arg| arg.parse().ok()).unwrap_or(5);
    let plane = control_plane().await;
    let client = plane.client();
    let _quota_sync = start_quota_sync(&plane).await;
    idle_webhook::start(&plane, IDLE).await;
    let stock = controller_manager(&plane, "resourcequota", &[]);
    for (team, used, shared) in CONTENDERS {
        prepare(&client, team, used, shared).await;
    }
    // Its only part is the first status. Watching the pods would charge its CPU to every contender.
    drop(stock);
    await_shares(&client).await;

    let mut figures = CONTENDERS.map(|_| (Vec::new(), Vec::new()));
    for round in 0..rounds {
        for turn in 0..CONTENDERS.len() {
            let index = (round + turn) % CONTENDERS.len();
            let (team, namespaces, _) = CONTENDERS[index];
            figures[index]
                .0
                .push(median(create(&client, team, namespaces, PODS_ONE_BY_ONE, 1).await));
            let began = Instant::now();
            create(&client, team, namespaces, PODS_AT_ONCE, CLIENTS).await;
            figures[index].1.push(PODS_AT_ONCE as f64 / began.elapsed().as_secs_f64());
        }
    }
    println!(
        "| Medians of {rounds} rounds | One client, ms | Ratio | {CLIENTS} clients, pods/s | Ratio |\n|---|--:|--:|--:|--:|"
    );
    let mut peer = (0.0, 0.0);
    for ((team, _, shared), (latencies, rates)) in CONTENDERS.into_iter().zip(figures) {
        let (latency, rate) = (median(latencies), median(rates));
        peer = if shared.is_none() && team != IDLE { (latency, rate) } else { peer };
        println!(
            "| {team} | {latency:.2} | {:.2}x | {rate:.0} | {:.0}% |",
            latency / peer.0,
            100.0 * rate / peer.1
        );
    }
    for path in [
        "/api/v1/namespaces/default/configmaps/purser-ledger-cluster-wide",
        "/apis/purser.dev/v1alpha1/clusterquotas/cluster-wide",
    ] {
        println!("{path}: {} bytes", get(&client, path).await.to_string().len());
    }
}

async fn start_quota_sync(plane: &ControlPlane) -> (Running, Port) {
    let crds =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/quota-sync/src/cluster_quota/resources");
    run(kubectl(plane.kubeconfig()), &["create", "-f", crds], "").await.success();
    eventually("the CRDs", async || send(&plane.client(), "GET", QUOTAS, &Value::Null).await).await;
    let port = Port::reserve().unwrap();
    let args = [
        format!("--kubeconfig={}", plane.kubeconfig().display()),
        format!("--webhook-listen={port}"),
        format!("--webhook-url=https://{port}"),
        "--resource-quotas=off".into(),
    ];
    (Running::start("quota-sync", &args.each_ref().map(String::as_str)).await, port)
}

async fn prepare(client: &Client, team: &str, used: usize, shared: Option<usize>) {
    let hard = json!({"pods": "1M", "requests.cpu": "1M", "requests.memory": "1Pi"});
    let namespace = |number| json!({"metadata": {"name": format!("{team}-{number}"), "labels": {"team": team}}});
    let namespaces = stream::iter(0..shared.unwrap_or(used));
    namespaces
        .for_each_concurrent(16, |it| post(client, "/api/v1/namespaces", namespace(it)))
        .await;
    if shared.is_some() {
        let (path, spec) = (
            "/apis/purser.dev/v1alpha1/clusterquotas",
            json!({"namespaceSelector": {"matchLabels": {"team": team}}, "hard": hard}),
        );
        let quota = json!({"apiVersion": "purser.dev/v1alpha1", "kind": "ClusterQuota", "metadata": {"name": team}, "spec": spec});
        post(client, path, quota).await;
        return await_value(
            client,
            &format!("{path}/{team}"),
            "/status/conditions/0/status",
            "True",
        )
        .await;
    }
    for number in (0..used).filter(|_| team != IDLE) {
        let path = format!("/api/v1/namespaces/{team}-{number}/resourcequotas");
        post(client, &path, json!({"metadata": {"name": team}, "spec": {"hard": hard}})).await;
        await_value(client, &format!("{path}/{team}"), "/status/used/pods", "0").await;
    }
}

async fn await_shares(client: &Client) {
    let wanted: usize = CONTENDERS.iter().filter_map(|(.., shared)| *shared).sum();
    eventually("every share", async || {
        let page = get(client, "/apis/purser.dev/v1alpha1/clusterquotashares?limit=1").await;
        (page["metadata"]["remainingItemCount"] == wanted - 1).then_some(()).ok_or("too few")
    })
    .await;
}

/// Returns the milliseconds that each create took.
async fn create(
    client: &Client,
    team: &str,
    namespaces: usize,
    pods: usize,
    clients: usize,
) -> Vec<f64> {
    let resources = json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
    let spec = json!({"containers": [{"name": "app", "image": "pause", "resources": resources}]});
    let create = async |number: usize| {
        let (path, began) =
            (format!("/api/v1/namespaces/{team}-{}/pods", number % namespaces), Instant::now());
        let name = format!("pod-{:016x}", rand::random::<u64>());
        post(client, &path, json!({"metadata": {"name": name}, "spec": spec})).await;
        began.elapsed().as_secs_f64() * 1000.0
    };
    stream::iter(0..pods).map(create).buffer_unordered(clients).collect().await
}

/// Stock quota admission passes some of its conflicts on, and a client must then try again.
async fn post(client: &Client, path: &str, object: Value) {
    loop {
        let request = http::Request::post(path).header("content-type", "application/json");
        match client.request_text(request.body(object.to_string().into()).unwrap()).await {
            Err(kube::Error::Api(status)) if status.is_conflict() && path.contains("/stock") => {}
            created => return drop(created.unwrap()),
        }
    }
}

async fn get(client: &Client, path: &str) -> Value {
    client.request(http::Request::get(path).body(Vec::new()).unwrap()).await.unwrap()
}

async fn await_value(client: &Client, path: &str, pointer: &str, wanted: &str) {
    eventually(path, async || {
        let object = get(client, path).await;
        if object.pointer(pointer).is_some_and(|it| it == wanted) { Ok(()) } else { Err(object) }
    })
    .await;
}
