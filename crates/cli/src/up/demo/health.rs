//! Nodes and Deployments in the throwaway cluster, so that the health views have something to show.

use k8s_openapi::api::core::v1::Node;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::teams::{apply, deployment};

pub async fn create(client: &Client) -> anyhow::Result<()> {
    let fine = || condition("DiskPressure", "False", "KubeletHasNoDiskPressure", "");
    let full = condition("DiskPressure", "True", "KubeletHasDiskPressure", "the disk is 96% full");
    for (name, disk) in [("demo-node-1", fine()), ("demo-node-2", fine()), ("demo-node-3", full)] {
        node(client, name, disk).await?;
    }
    apply(client, deployment("kube-system", "demo-dns", 1, "100m")).await?;
    let mut stuck = deployment("kube-system", "demo-ingress", 1, "100m");
    stuck["spec"]["progressDeadlineSeconds"] = json!(1);
    stuck["spec"]["template"]["spec"]["schedulingGates"] = json!([{"name": "example.com/demo"}]);
    apply(client, stuck).await
}

fn condition(name: &str, status: &str, reason: &str, message: &str) -> Value {
    let since = jiff::Timestamp::now();
    json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": since})
}

async fn node(client: &Client, name: &str, disk: Value) -> anyhow::Result<()> {
    let conditions = [condition("Ready", "True", "KubeletReady", ""), disk];
    let node = json!({"metadata": {"name": name}, "status": {"conditions": conditions}});
    let nodes = Api::<Node>::all(client.clone());
    nodes.create(&PostParams::default(), &serde_json::from_value(node)?).await?;
    Ok(())
}
