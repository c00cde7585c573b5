//! From grpcurl, through the aggregator and the gateway, into a real Prometheus.

use purser_tests::{Port, Process, Running, eventually, http_get, run, tool};
use serde_json::Value;

use crate::{Aggregator, stat};

const REPORT: &str = r#"{"sender": "engine-0-7f3a9c", "sequence": 1, "stats": [{"policy": "require-labels",
  "mutationTime": "0.001s", "validationTime": "0.003s", "generationTime": "0s", "rulesApplied": 2, "blocked": true}]}"#;
const AWKWARD_NAME: &str = "a \"quoted\"\nline \\ é";

struct Prometheus {
    _process: Process,
    port: Port,
}

impl Prometheus {
    fn scraping(gateway: &Running) -> Self {
        let (port, folder) = (Port::reserve().unwrap(), gateway.folder.path());
        let job = format!(
            "{{job_name: purser, scrape_interval: 5s, static_configs: [{{targets: ['{}']}}]}}",
            gateway.http
        );
        std::fs::write(folder.join("prometheus.yml"), format!("scrape_configs: [{job}]")).unwrap();
        let mut command = tool("prometheus");
        command
            .current_dir(folder)
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .arg(format!("--web.listen-address={port}"));
        Self {
            _process: Process::spawn(&mut command, &folder.join("prometheus.log")).unwrap(),
            port,
        }
    }

    /// Waits until the metric's series have these values of `label`, and these values.
    async fn shows(&self, metric: &str, label: &str, expected: &[(&str, &str)]) {
        eventually(metric, async || {
            let answer =
                http_get(&format!("http://{}/api/v1/query?query={metric}", self.port)).await?;
            let answer: Value = serde_json::from_str(&answer).unwrap();
            let series = answer["data"]["result"].as_array().unwrap().iter();
            let mut found: Vec<_> = series
                .map(|one| {
                    (one["metric"][label].as_str().unwrap(), one["value"][1].as_str().unwrap())
                })
                .collect();
            found.sort_unstable();
            if found == expected { Ok(()) } else { Err(format!("{found:?}")) }
        })
        .await;
    }
}

#[tokio::test]
async fn a_stat_sent_with_grpcurl_arrives_in_prometheus() {
    let mut aggregator = Aggregator::start(&[]).await;
    let address = aggregator.service.grpc.to_string();
    let gateway = Running::start("metrics-gateway", &["--stats-aggregator", &address]).await;
    let prometheus = Prometheus::scraping(&gateway);

    let call = ["-plaintext", "-d", REPORT, &address, "purser.stats.v1.StatsService/Report"];
    assert!(!run(tool("grpcurl"), &call, "").await.success().contains("duplicate"));
    assert!(run(tool("grpcurl"), &call, "").await.success().contains(r#""duplicate": true"#));
    aggregator.record([stat(AWKWARD_NAME, 0)]).await;

    prometheus
        .shows(
            "purser_policy_evaluations_total",
            "policy",
            &[(AWKWARD_NAME, "1"), ("require-labels", "1")],
        )
        .await;
    prometheus
        .shows(
            "purser_policy_rules_applied_total",
            "policy",
            &[(AWKWARD_NAME, "0"), ("require-labels", "2")],
        )
        .await;
    prometheus
        .shows(
            "purser_policy_blocked_total",
            "policy",
            &[(AWKWARD_NAME, "0"), ("require-labels", "1")],
        )
        .await;
    prometheus
        .shows(
            "purser_policy_duration_seconds_sum",
            "phase",
            &[("mutation", "0.001"), ("validation", "0.003")],
        )
        .await;
    prometheus.shows("purser_source_up", "source", &[("stats-aggregator", "1")]).await;
    for service in [&gateway, &aggregator.service] {
        run(tool("promtool"), &["check", "metrics"], &service.metrics().await).await.success();
    }

    aggregator.service.process.kill();
    prometheus.shows("purser_source_up", "source", &[("stats-aggregator", "0")]).await;
    prometheus.shows("purser_policy_evaluations_total", "policy", &[]).await;
}
