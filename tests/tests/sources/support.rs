use std::fmt::Debug;

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{Figures, GetPolicyStatsRequest, PolicyStats};
pub use purser_tests::with_documented_rights;
use purser_tests::{ControlPlane, Output, Running, binary, eventually, kubectl, run};
use serde_json::{Value, json};
use tonic::Code;

pub const AGGREGATOR: &str = "stats-aggregator";
pub const QUICKLY: &str = "--scrape-interval=500ms";

pub async fn gateway(aggregator: &Running) -> Running {
    Running::start("metrics-gateway", &["--stats-aggregator", &aggregator.grpc_url()]).await
}

pub async fn purser_stats(aggregator: &Running, args: &[&str]) -> Output {
    let url = aggregator.grpc_url();
    run(binary("purser"), &[&["stats", "--stats-aggregator", &url], args].concat(), "").await
}

pub async fn stats(aggregator: &Running, engine: &str, policy: &str) -> Result<PolicyStats, Code> {
    let request = GetPolicyStatsRequest {
        policy: policy.into(),
        engine: Some(engine.into()),
        ..Default::default()
    };
    let answer = StatsServiceClient::new(aggregator.channel()).get_policy_stats(request).await;
    Ok(answer.map_err(|status| status.code())?.into_inner().stats.unwrap())
}

pub async fn total(aggregator: &Running, engine: &str, policy: &str) -> Result<Figures, Code> {
    Ok(*stats(aggregator, engine, policy).await?.admission.unwrap().total.unwrap())
}

pub async fn blocked(aggregator: &Running, engine: &str, policy: &str) -> Result<u64, Code> {
    Ok(total(aggregator, engine, policy).await?.blocked())
}

/// Waits until `read` gives `expected`.
pub async fn becomes<T: PartialEq + Debug>(expected: T, mut read: impl AsyncFnMut() -> T) {
    eventually(&format!("{expected:?}"), async || {
        let seen = read().await;
        if seen == expected { Ok(()) } else { Err(seen) }
    })
    .await;
}

pub async fn rounds(aggregator: &Running, source: &str, outcome: &str) -> f64 {
    let series =
        format!(r#"purser_stats_source_rounds_total{{outcome="{outcome}",source="{source}"}}"#);
    aggregator.metric(&series).await.unwrap_or(0.0)
}

/// Waits for whole rounds that began after this call.
pub async fn more_rounds(aggregator: &Running, source: &str, count: u32) {
    let wanted = rounds(aggregator, source, "success").await + 1.0 + f64::from(count);
    becomes(true, async || rounds(aggregator, source, "success").await >= wanted).await;
}

pub async fn apply(cluster: &ControlPlane, objects: &[Value]) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    let args = ["apply", "--server-side", "--validate=false", "--filename=-"];
    // A new CRD takes a moment to be served.
    eventually("objects to be applied", async || {
        let output = run(kubectl(cluster.kubeconfig()), &args, &list).await;
        if output.code == Some(0) { Ok(()) } else { Err(output) }
    })
    .await;
}

pub async fn delete(cluster: &ControlPlane, object: &str) {
    run(kubectl(cluster.kubeconfig()), &["delete", object], "").await.success();
}

pub fn script(name: &str) -> String {
    format!("{}/tests/sources/{name}", env!("CARGO_MANIFEST_DIR"))
}
