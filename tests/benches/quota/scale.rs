//! The real binary on a replayed stream of up to ten times the pods.

use purser_tests::{Running, binary, control_plane, eventually, http_get, median, peak_memory_mib};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::fleet::{self, cpu_millis};
use crate::replay::{Parts, Replay};
use crate::support::Namespace;

const SIZES: [usize; 3] = [12_000, 60_000, 120_000];
const ROUNDS: usize = 3;
const DELETES: usize = 2000;

pub async fn run() {
    let (pod, quota) = record().await;
    let mut results = SIZES.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (pods, results) in SIZES.iter().zip(&mut results) {
            results.push(measure(pod.clone(), quota.clone(), *pods).await);
        }
    }
    println!(
        "| pods | peak memory, MiB | CPU to start, ms | CPU per delete, ms |\n|---|---|---|---|"
    );
    for (pods, results) in SIZES.iter().zip(results) {
        let [memory, start, delete] =
            [0, 1, 2].map(|index| median(results.iter().map(|it| it[index])));
        println!("| {pods} | {memory:.1} | {start:.0} | {delete:.3} |");
    }
}

/// One pod and one quota, as a real API server encodes them.
async fn record() -> (Parts, Parts) {
    let cluster = control_plane().await;
    let namespace = Namespace::new(&cluster, fleet::LARGE).await;
    let mut pod = fleet::pod(0);
    pod["metadata"]["ownerReferences"] = Value::Null;
    let stored = async |object: Value| {
        namespace.create(&object).await;
        let path = format!(
            "{}/{}",
            namespace.collection(&object).await,
            object["metadata"]["name"].as_str().unwrap()
        );
        let body = namespace.get_protobuf(&path).await;
        eprintln!("a {} is {} bytes", object["kind"], body.len());
        Parts::unwrap(&body)
    };
    (stored(pod).await, stored(fleet::compute_quota()).await)
}

async fn measure(pod: Parts, quota: Parts, pods: usize) -> [f64; 3] {
    let (replay, listener) =
        (Replay::new(pod, quota, pods), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let config = json!({
        "current-context": "replay",
        "contexts": [{"name": "replay", "context": {"cluster": "replay"}}],
        "clusters": [{"name": "replay", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap());
    let server = tokio::spawn(axum::serve(listener, replay.router()).into_future());

    let kubeconfig_flag = format!("--kubeconfig={}", kubeconfig.path().display());
    let service = Running::spawn(
        binary("quota-sync"),
        &[&kubeconfig_flag, "--resource-quotas=manage", "--leader-elect=false"],
    );
    let pid = service.process.id();
    replay.all_quotas_written().await;
    // The replay keeps no health Lease, so only this check can pass.
    eventually("the quotas", async || {
        let checks = http_get(&service.http_url("/readyz?verbose")).await.unwrap_or_else(|it| it);
        if checks.contains("[+]quotas ok") { Ok(()) } else { Err(checks) }
    })
    .await;
    let start = cpu_millis(pid);
    for number in 0..DELETES {
        replay.delete(number).await;
    }
    let figures = [peak_memory_mib(pid), start, (cpu_millis(pid) - start) / DELETES as f64];
    server.abort();
    figures
}
