//! 2,000 Nodes with four conditions and 30 images each. One Node changes between two scrapes with gzip.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures::{StreamExt, stream};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use purser_tests::{
    ControlPlane, Running, binary, control_plane, cpu_time, eventually, median, peak_memory_mib,
    send,
};
use serde_json::{Value, json};

use crate::policies::{decode, scrape};

const NODES: usize = 2000;
const SCRAPES: usize = 200;
const ROUNDS: usize = 3;

pub async fn run(baseline: Option<&Path>) {
    let plane = control_plane().await;
    let add = async |number| {
        drop(send(&plane.client(), "POST", "/api/v1/nodes", &node(number, "True")).await.unwrap())
    };
    stream::iter(0..NODES).for_each_concurrent(8, add).await;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        ours.push(measure(&plane, binary("metrics-gateway"), 2 * round).await);
        if let Some(program) = baseline {
            theirs.push(measure(&plane, Command::new(program), 2 * round + 1).await);
        }
    }
    println!(
        "\n| {NODES} Nodes, median of {ROUNDS} | Gateway | Baseline | Ratio |\n|---|--:|--:|--:|"
    );
    for (index, name) in
        ["CPU to start, ms", "CPU a scrape, ms", "Peak memory, MiB"].into_iter().enumerate()
    {
        let [ours, theirs] = [&ours, &theirs].map(|all| {
            if all.is_empty() { f64::NAN } else { median(all.iter().map(|it| it[index])) }
        });
        println!("| {name} | {ours:.1} | {theirs:.1} | {:.2} |", ours / theirs);
    }
}

/// Each turn changes Nodes of its own.
async fn measure(plane: &ControlPlane, mut program: Command, turn: usize) -> [f64; 3] {
    program.arg("--kubeconfig").arg(plane.kubeconfig());
    let (mut gateway, http) =
        (Running::spawn(program, &[]), Client::builder(TokioExecutor::new()).build_http());
    let (url, pid) = (gateway.http_url("/metrics"), gateway.process.id());
    let cpu = || cpu_time(pid).as_secs_f64() * 1e3;
    gateway.ready().await;
    let count = async |prefix| {
        decode(&scrape(&http, &url, "gzip").await, "gzip")
            .lines()
            .filter(|it| it.starts_with(prefix))
            .count()
    };
    eventually("every Node", async || {
        tokio::time::sleep(Duration::from_secs(3)).await;
        (count("purser_object_condition{").await == 4 * NODES).then_some(()).ok_or("fewer")
    })
    .await;
    let (to_start, failing) = (cpu(), "purser_object_condition_failing{");
    let failing_before = count(failing).await;
    for number in turn * SCRAPES..(turn + 1) * SCRAPES {
        send(
            &plane.client(),
            "PATCH",
            &format!("/api/v1/nodes/node-{number}/status"),
            &node(number, "False"),
        )
        .await
        .unwrap();
        tokio::time::sleep(Duration::from_millis(10)).await;
        scrape(&http, &url, "gzip").await;
    }
    let figures = [to_start, (cpu() - to_start) / SCRAPES as f64, peak_memory_mib(pid)];
    assert_eq!(count(failing).await, failing_before + SCRAPES);
    figures
}

fn node(number: usize, ready: &str) -> Value {
    let conditions = [("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False"), ("Ready", ready)].map(|(name, status)| {
        let time = "2026-01-01T00:00:00Z";
        json!({"type": name, "status": status, "reason": format!("KubeletHas{name}"), "message": "as the kubelet says", "lastHeartbeatTime": time, "lastTransitionTime": time})
    });
    let images = (0..30).map(|it| json!({"names": [format!("example.com/team/image-{it}@sha256:{it:064}"), format!("example.com/team/image-{it}:1.0")], "sizeBytes": 1 << 26}));
    let resources = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    let labels = json!({"kubernetes.io/hostname": format!("node-{number}"), "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": "a"});
    let status = json!({"conditions": conditions, "images": Vec::from_iter(images), "capacity": resources, "allocatable": resources});
    json!({"metadata": {"name": format!("node-{number}"), "labels": labels}, "status": status})
}
