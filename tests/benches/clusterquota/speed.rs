//! Latency and throughput. The contenders take turns to go first.
//!
//! A round is 50 pods from one client, then 448 from 64. No stock controller runs, so the stock peer is
//! the API server's quota admission. The idle webhook runs on the clients' thread.

use std::time::Instant;

use purser_tests::quota_cluster::QuotaCluster;
use purser_tests::{cpu_time, median};
use serde_json::json;

use crate::load::{add_stock_quota, await_shares, create_many, roomy};

/// A name, how many namespaces get the pods, and how many there are.
const CONTENDERS: [(&str, usize, usize); 7] = [
    ("stock", 1, 1),
    ("idle-webhook", 1, 1),
    ("cluster", 1, 4),
    ("stock-spread", 4, 4),
    ("idle-webhook-spread", 4, 4),
    ("cluster-spread", 4, 4),
    ("cluster-wide", 4, 1000),
];
/// The API server collects garbage in some rounds and not in others, so few rounds are noisy.
const ROUNDS: usize = 21;
const PODS_ONE_BY_ONE: usize = 50;
const PODS_AT_ONCE: usize = 448;
const CLIENTS: usize = 64;

pub async fn run() {
    let mut cluster = QuotaCluster::start().await;
    let replica = cluster.replica(&["--resource-quotas=off"]).await;
    let processes = [cluster.plane.apiserver().id(), replica.service.process.id()];
    let mut shares = 0;
    for (team, _, namespaces) in CONTENDERS {
        if team.starts_with("cluster") {
            shares += cluster.team(team, namespaces, json!({"hard": roomy()})).await.len();
        } else if team.starts_with("stock") {
            for namespace in cluster.namespaces(team, namespaces).await {
                add_stock_quota(&cluster, &namespace, roomy()).await;
            }
        } else {
            cluster.namespaces(team, namespaces).await;
            cluster.add_webhook(("team", team), true).await;
        }
    }
    await_shares(&cluster, shares).await;

    let mut figures = CONTENDERS.map(|_| <[Vec<f64>; 4]>::default());
    for round in 0..ROUNDS {
        for index in (0..CONTENDERS.len()).map(|turn| (round + turn) % CONTENDERS.len()) {
            let (team, used, _) = CONTENDERS[index];
            let latency =
                median(create_many(&cluster, (team, used), PODS_ONE_BY_ONE, 1, false).await);
            let (began, before) = (Instant::now(), processes.map(cpu_time));
            create_many(&cluster, (team, used), PODS_AT_ONCE, CLIENTS, false).await;
            let rate = PODS_AT_ONCE as f64 / began.elapsed().as_secs_f64();
            let [apiserver, ours] = [0, 1].map(|it| {
                (cpu_time(processes[it]) - before[it]).as_secs_f64() * 1000.0 / PODS_AT_ONCE as f64
            });
            for (all, figure) in figures[index].iter_mut().zip([latency, rate, apiserver, ours]) {
                all.push(figure);
            }
        }
    }
    println!(
        "\n| Medians of {ROUNDS} rounds | One client, ms | To stock | {CLIENTS} clients, pods/s | To the idle webhook | CPU a pod, ms: API server | quota-sync |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let (mut stock_latency, mut idle_rate) = (f64::NAN, f64::NAN);
    for ((team, ..), figures) in CONTENDERS.into_iter().zip(figures) {
        let [latency, rate, apiserver, ours] = figures.map(median);
        stock_latency = if team.starts_with("stock") { latency } else { stock_latency };
        idle_rate = if team.starts_with("idle") { rate } else { idle_rate };
        let share = if team.starts_with("cluster") {
            format!("{:.0}%", 100.0 * rate / idle_rate)
        } else {
            String::new()
        };
        println!(
            "| {team} | {latency:.2} | {:.2}x | {rate:.0} | {share} | {apiserver:.2} | {ours:.2} |",
            latency / stock_latency
        );
    }
}
