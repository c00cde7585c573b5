//! Latency and throughput. The contenders take turns to go first.

use std::time::Instant;

use purser_tests::median;
use purser_tests::site::Site;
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
const ROUNDS: usize = 7;
const PODS_ONE_BY_ONE: usize = 150;
const PODS_AT_ONCE: usize = 640;
const CLIENTS: usize = 64;

pub async fn run() {
    let site = Site::start().await;
    let _replica = site.replica(&["--resource-quotas=off"]).await;
    let mut shares = 0;
    for (team, _, namespaces) in CONTENDERS {
        if team.starts_with("cluster") {
            shares += site.team(team, namespaces, json!({"hard": roomy()})).await.len();
        } else if team.starts_with("stock") {
            for namespace in site.namespaces(team, namespaces).await {
                add_stock_quota(&site, &namespace, roomy()).await;
            }
        } else {
            site.namespaces(team, namespaces).await;
            site.add_webhook(("team", team), true).await;
        }
    }
    await_shares(&site, shares).await;

    let mut figures = CONTENDERS.map(|_| (Vec::new(), Vec::new()));
    for round in 0..ROUNDS {
        for index in (0..CONTENDERS.len()).map(|turn| (round + turn) % CONTENDERS.len()) {
            let ((team, used, _), (latencies, rates)) = (CONTENDERS[index], &mut figures[index]);
            latencies
                .push(median(create_many(&site, (team, used), PODS_ONE_BY_ONE, 1, false).await));
            let began = Instant::now();
            create_many(&site, (team, used), PODS_AT_ONCE, CLIENTS, false).await;
            rates.push(PODS_AT_ONCE as f64 / began.elapsed().as_secs_f64());
        }
    }
    println!(
        "\n| Medians of {ROUNDS} rounds | One client, ms | To stock | {CLIENTS} clients, pods/s | To the idle webhook |"
    );
    println!("|---|--:|--:|--:|--:|");
    let (mut stock_latency, mut idle_rate) = (f64::NAN, f64::NAN);
    for ((team, ..), (latencies, rates)) in CONTENDERS.into_iter().zip(figures) {
        let (latency, rate) = (median(latencies), median(rates));
        stock_latency = if team.starts_with("stock") { latency } else { stock_latency };
        idle_rate = if team.starts_with("idle") { rate } else { idle_rate };
        let share = if team.starts_with("cluster") {
            format!("{:.0}%", 100.0 * rate / idle_rate)
        } else {
            String::new()
        };
        println!(
            "| {team} | {latency:.2} | {:.2}x | {rate:.0} | {share} |",
            latency / stock_latency
        );
    }
}
