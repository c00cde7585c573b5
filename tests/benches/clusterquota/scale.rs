//! 120 and then 1,000 quotas, each over five namespaces with a pod in each.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use purser_tests::quota_cluster::{QUOTAS, QuotaCluster, WEBHOOK_CONFIG, assert_refused, pod};
use purser_tests::{binary, cpu_time, eventually_within, peak_memory_mib, run as run_program};
use serde_json::json;
use tokio::time::sleep;

use crate::load::{SETUP_TIMEOUT, await_shares, create_many};

const NAMESPACES_EACH: usize = 5;

pub async fn run() {
    let mut cluster = QuotaCluster::start().await;
    let apiserver = cluster.plane.apiserver().id();
    let mut replica = cluster.replica(&["--leader-elect=false"]).await;
    println!(
        "\n| Quotas | All Ready after, s | Entries | Configuration, KiB | `purser quota`: API server CPU, s | The same while idle | Peak MiB |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|");
    for teams in [0..120, 120..1000] {
        let (count, names) = (teams.end, Vec::from_iter(teams.map(|number| format!("t{number}"))));
        let each = || stream::iter(&names);
        each()
            .for_each_concurrent(4, async |team| {
                drop(cluster.namespaces(team, NAMESPACES_EACH).await)
            })
            .await;
        let (began, hard) =
            (Instant::now(), json!({"pods": 100, "requests.cpu": 10, "requests.memory": "64Gi"}));
        each().for_each_concurrent(8, |team| cluster.add_quota(team, json!({"hard": hard}))).await;
        await_ready(&cluster, count).await;
        let ready_after = began.elapsed().as_secs_f64();
        let fill = async |team: &String| {
            drop(create_many(&cluster, (team, NAMESPACES_EACH), NAMESPACES_EACH, 1, false).await)
        };
        each().for_each_concurrent(8, fill).await;
        await_shares(&cluster, count * NAMESPACES_EACH).await;
        assert_enforced(&cluster, count).await;
        sleep(Duration::from_secs(30)).await;

        let (source, before, began) = (
            format!("--quota-sync={}", replica.service.grpc_url()),
            cpu_time(apiserver),
            Instant::now(),
        );
        let table = run_program(binary("purser"), &["quota", &source], "").await.success();
        let (listing, took) = (cpu_time(apiserver) - before, began.elapsed());
        assert!(table.contains(&format!("t{}-0", count - 1)));
        sleep(took).await;
        let idle = cpu_time(apiserver) - before - listing;
        let config = cluster.get(WEBHOOK_CONFIG).await.unwrap();
        let (entries, kib) =
            (config["webhooks"].as_array().unwrap().len(), config.to_string().len() / 1024);
        let peak = peak_memory_mib(replica.service.process.id());
        println!(
            "| {count} | {ready_after:.0} | {entries} | {kib} | {:.2} | {:.2} | {peak:.0} |",
            listing.as_secs_f64(),
            idle.as_secs_f64()
        );
    }

    let config = cluster.get(WEBHOOK_CONFIG).await.unwrap();
    replica.service.restart().await;
    assert_enforced(&cluster, 1000).await;
    sleep(Duration::from_secs(20)).await;
    await_ready(&cluster, 1000).await;
    assert_eq!(cluster.get(WEBHOOK_CONFIG).await.unwrap(), config);
    println!(
        "\nAfter a restart: all enforced at once, and a peak of {:.0} MiB.",
        peak_memory_mib(replica.service.process.id())
    );
}

async fn await_ready(cluster: &QuotaCluster, count: usize) {
    eventually_within(SETUP_TIMEOUT, "every quota to be ready", async || {
        sleep(Duration::from_secs(1)).await;
        let quotas = cluster.items(QUOTAS).await;
        let ready =
            quotas.iter().filter(|it| it["status"]["conditions"][0]["status"] == "True").count();
        (ready == count).then_some(()).ok_or(ready)
    })
    .await;
}

async fn assert_enforced(cluster: &QuotaCluster, count: usize) {
    let refuse = async |number: usize| {
        let too_large = cluster.create(&format!("t{number}-0"), "pods", pod("", "11")).await;
        assert_refused(too_large, 403, &format!("quota: t{number}"));
    };
    stream::iter(0..count).for_each_concurrent(8, refuse).await;
}
