//! `purser stats` and `purser status`.

use purser_proto::stats::v1::PolicyStat;
use purser_tests::{Output, Running, binary, run};
use serde_json::Value;

use crate::{Aggregator, blocked, stat};

async fn purser(args: &[&str]) -> Output {
    run(binary("purser"), args, "").await
}

/// The first word of each line.
fn first_column(table: &str) -> Vec<&str> {
    table.lines().filter_map(|line| line.split_whitespace().next()).collect()
}

#[tokio::test]
async fn stats_prints_tables_and_json() {
    let aggregator = Aggregator::start(&[]).await;
    let address = aggregator.service.grpc_url();
    let stats = async |args: &[&str]| {
        purser(&[&["stats", "--stats-aggregator", &address], args].concat()).await
    };
    assert_eq!(stats(&[]).await.success(), "No policies found.\n");

    let strict = blocked(PolicyStat { rule: "team".into(), ..stat("strict", 2) }, "shop");
    aggregator.record([stat("slow", 250), stat("\x1b[2Jred", 1), strict.clone(), strict]).await;
    let table = stats(&[]).await.success();
    assert_eq!(first_column(&table), ["POLICY", "slow", "strict", "\\u{1b}[2Jred"]);
    assert!(table.lines().nth(1).unwrap().contains("250ms"), "{table}");
    assert_eq!(
        first_column(&stats(&["--sort=blocked", "--window=5m", "--top=1"]).await.success()),
        ["POLICY", "strict", "..."]
    );

    let details = stats(&["get", "strict"]).await.success();
    assert!(
        ["validation", "team", "shop"].iter().all(|row| first_column(&details).contains(row)),
        "{details}"
    );
    let json: Value = serde_json::from_str(&stats(&["-o", "json"]).await.success()).unwrap();
    assert_eq!(json["policies"][1]["admission"]["total"]["blocked"], 2);
    assert_eq!(json["policies"][0]["admission"]["lastHour"]["validation"]["max"], "0.250s");

    assert_eq!(stats(&["remove", "strict"]).await.success(), "removed strict\n");
    assert!(stats(&["get", "strict"]).await.failure().contains("no stats have been reported"));
}

#[tokio::test]
async fn status_says_which_service_is_down_and_errors_say_what_to_do() {
    let mut aggregator = Aggregator::start(&[]).await;
    let address = aggregator.service.grpc_url();
    let gateway = Running::start("metrics-gateway", &["--stats-aggregator", &address]).await;
    let status = ["status", "--metrics-gateway", &gateway.grpc_url()];
    assert_eq!(
        first_column(&purser(&status).await.success())[..3],
        ["SERVICE", "stats-aggregator", "metrics-gateway"]
    );

    aggregator.service.process.kill();
    let down = purser(&status).await;
    assert_eq!(down.code, Some(1));
    assert!(down.stdout.lines().nth(1).unwrap().contains("down"), "{down:?}");
    let error = purser(&["stats", "--stats-aggregator", &address]).await.failure();
    assert!(
        error.contains("cannot reach stats-aggregator") && error.contains("purser up"),
        "{error}"
    );
}

#[tokio::test]
async fn only_the_command_line_chooses_an_install() {
    let aggregator = Aggregator::start(&[]).await;
    let (address, kubeconfig) = (aggregator.service.grpc_url(), "/no/such/kubeconfig");
    let stats = async |args: &[&str]| {
        let mut command = purser_tests::binary("purser");
        command.env("PURSER_STATS_AGGREGATOR", &address).env("PURSER_KUBECONFIG", kubeconfig);
        command.arg("stats");
        purser_tests::run(command, args, "").await
    };
    stats(&[]).await.success();
    assert!(stats(&["--kubeconfig", kubeconfig]).await.failure().contains(kubeconfig));
    let both = stats(&["--context=a", "remove", "p", "--stats-aggregator", &address]).await;
    assert!(both.failure().contains("either --context or --stats-aggregator"));
}
