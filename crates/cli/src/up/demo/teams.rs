//! Two teams in the throwaway cluster: one with a workload that is refused, and one with a queue and a budget.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use kube::Client;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};

use super::history;

pub const TEAM: &str = "demo-team";
pub const TEAM_CPU: f64 = 4.0;
pub const CI: &str = "demo-ci";
pub const CI_CPU: f64 = 3.0;
pub const CPU: &str = "requests.cpu";
pub const TEAM_LABEL: &str = "purser.dev/demo-team";
const CI_HOURS: u32 = 80;
const READY_TIMEOUT: Duration = Duration::from_secs(60);

fn api(
    client: &Client,
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
) -> Api<DynamicObject> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let plural = format!("{}s", kind.to_lowercase());
    let resource =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), &plural);
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

fn quotas(client: &Client) -> Api<DynamicObject> {
    api(client, "purser.dev/v1alpha1", "ClusterQuota", None)
}

pub async fn apply(client: &Client, object: Value) -> anyhow::Result<()> {
    let [api_version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"]
        .map(|it| object.pointer(it).and_then(Value::as_str).unwrap_or_default());
    let api = api(client, api_version, kind, object["metadata"]["namespace"].as_str());
    api.patch(name, &PatchParams::apply("purser-demo"), &Patch::Apply(&object))
        .await
        .context(name.to_owned())
        .map(drop)
}

pub fn deployment(namespace: &str, name: &str, replicas: u32, cpu: &str) -> Value {
    let labels = json!({"app": name});
    let container =
        json!({"name": "main", "image": "demo:1.0", "resources": {"requests": {"cpu": cpu}}});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

async fn apply_quotas(client: &Client) -> anyhow::Result<()> {
    let team = json!({"hard": {"pods": "12", CPU: TEAM_CPU.to_string()}});
    let ci = json!({"enforcement": "Queue", "hard": {CPU: CI_CPU.to_string()}, "budget": {"period": "Month", "hours": {CPU: CI_HOURS}}});
    for (name, mut spec) in [(TEAM, team), (CI, ci)] {
        spec["namespaceSelector"] = json!({"matchLabels": {TEAM_LABEL: name}});
        apply(client, json!({"apiVersion": "purser.dev/v1alpha1", "kind": "ClusterQuota", "metadata": {"name": name}, "spec": spec})).await?;
    }
    Ok(())
}

/// quota-sync goes on from the hours that it finds in a quota's status.
pub async fn carry_hours_over(client: &Client, now: Timestamp) -> anyhow::Result<()> {
    apply_quotas(client).await?;
    let month = now.to_zoned(jiff::tz::TimeZone::UTC).first_of_month()?.start_of_day()?.timestamp();
    let since = history::began(now.as_second()).max(month.as_second());
    let budget = json!({
        "hours": {CPU: CI_HOURS},
        "countedSince": Timestamp::from_second(since)?,
        "countedUntil": Timestamp::from_second(now.as_second())?,
        "spent": {CPU: history::ci_hours(since, now.as_second())},
    });
    let status = Patch::Merge(json!({"status": {"budget": budget}}));
    Ok(quotas(client).patch_status(CI, &PatchParams::default(), &status).await.map(drop)?)
}

pub async fn create(client: &Client) -> anyhow::Result<()> {
    for (name, team) in [("demo-shop", TEAM), ("demo-web", TEAM), ("demo-batch", CI)] {
        apply(client, json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {TEAM_LABEL: team}}})).await?;
    }
    apply_quotas(client).await?;
    let signer = json!({"signerName": "example.com/demo", "maxDuration": "24h", "managedCA": {}, "podCertificates": {"trustDomain": "example.com", "namespaceSelector": {"matchLabels": {TEAM_LABEL: TEAM}}}});
    apply(client, json!({"apiVersion": "purser.dev/v1alpha1", "kind": "Signer", "metadata": {"name": "demo"}, "spec": signer})).await?;
    tokio::time::timeout(READY_TIMEOUT, until_enforced(client))
        .await
        .context("the demo's ClusterQuotas did not become ready")??;

    apply(client, deployment("demo-shop", "web", 2, "250m")).await?;
    apply(client, deployment("demo-shop", "checkout", 1, "5")).await?;
    let mut template = deployment("", "train", 0, "1")["spec"]["template"].take();
    template["spec"]["restartPolicy"] = json!("Never");
    let spec = json!({"parallelism": 7, "template": template});
    apply(client, json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "demo-batch", "name": "train"}, "spec": spec})).await
}

async fn until_enforced(client: &Client) -> anyhow::Result<()> {
    let is_enforced = |quota: &DynamicObject| {
        quota.data["status"]["conditions"]
            .as_array()
            .is_some_and(|all| all.iter().all(|it| it["status"] == "True"))
    };
    while !quotas(client).list(&Default::default()).await?.iter().all(is_enforced) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
