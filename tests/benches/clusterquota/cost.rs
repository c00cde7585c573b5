//! What a pod that is made and deleted costs etcd and the API server, with the status and the shares.

use std::time::Duration;

use purser_tests::quota_cluster::QuotaCluster;
use purser_tests::{Options, Port, binary, cpu_time, http_get, median, sample};
use serde_json::json;
use tokio::time::sleep;

use crate::load::{await_shares, create_many, roomy};

/// A name, its namespaces, and its quotas.
const TEAMS: [(&str, usize, usize); 5] = [
    ("none", 4, 0),
    ("one", 4, 1),
    ("eight", 4, 8),
    ("thousand", 1000, 1),
    ("five-thousand", 5000, 1),
];
const ROUNDS: usize = 3;
const PODS: usize = 1000;
/// Longer than the leader puts off a write of usage.
const SETTLE: Duration = Duration::from_secs(3);

pub async fn run() {
    let port = Port::reserve().unwrap();
    let options = Options {
        etcd_args: vec![format!("--listen-metrics-urls=http://{port}")],
        ..Options::default()
    };
    let mut cluster = QuotaCluster::start_with(&options, binary("purser")).await;
    let _replica = cluster.replica(&["--resource-quotas=off"]).await;
    for (team, namespaces, quotas) in TEAMS {
        cluster.namespaces(team, namespaces).await;
        for quota in (0..quotas).map(|number| format!("{team}-{number}")) {
            cluster
                .add_quota(
                    &quota,
                    json!({"namespaceSelector": {"matchLabels": {"team": team}}, "hard": roomy()}),
                )
                .await;
            cluster.expect_reason(&quota, "Enforcing").await;
        }
    }
    await_shares(&cluster, TEAMS.iter().map(|it| it.1 * it.2).sum()).await;
    let apiserver = cluster.plane.apiserver().id();
    let spent = async || {
        sleep(SETTLE).await;
        let metrics = http_get(&format!("http://{port}/metrics")).await.unwrap();
        (
            sample(&metrics, "etcd_debugging_mvcc_total_put_size_in_bytes").unwrap(),
            cpu_time(apiserver).as_secs_f64(),
        )
    };

    for clients in [1, 16] {
        let (mut figures, mut before) = (TEAMS.map(|_| (Vec::new(), Vec::new())), spent().await);
        for (index, (team, ..)) in (0..ROUNDS).flat_map(|_| TEAMS.into_iter().enumerate()) {
            create_many(&cluster, (team, 4), PODS, clients, true).await;
            let after = spent().await;
            figures[index].0.push((after.0 - before.0) / PODS as f64 / 1024.0);
            figures[index].1.push((after.1 - before.1) / PODS as f64 * 1000.0);
            before = after;
        }
        let figures = figures.map(|(bytes, cpu)| (median(bytes), median(cpu)));
        println!(
            "\n| {clients} at a time | etcd KiB a pod | To no quota | API server CPU ms a pod | To one quota |"
        );
        println!("|---|--:|--:|--:|--:|");
        for ((team, ..), (kib, cpu)) in TEAMS.into_iter().zip(figures) {
            println!(
                "| {team} | {kib:.1} | {:.1}x | {cpu:.2} | {:.2}x |",
                kib / figures[0].0,
                cpu / figures[1].1
            );
        }
    }
}
