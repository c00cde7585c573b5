//! Nodes and Deployments that exist only as records, so that the health views have something to
//! show. They are for the throwaway cluster alone, where nothing schedules or runs them.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

pub async fn create(client: &Client) -> anyhow::Result<()> {
    let fine = || condition("DiskPressure", "False", "KubeletHasNoDiskPressure", "");
    let full = condition("DiskPressure", "True", "KubeletHasDiskPressure", "the disk is 96% full");
    for (name, disk) in [("demo-node-1", fine()), ("demo-node-2", fine()), ("demo-node-3", full)] {
        node(client, name, disk).await?;
    }
    let done = condition("Progressing", "True", "NewReplicaSetAvailable", "");
    let stuck = "ReplicaSet \"demo-ingress-7d9c\" has timed out progressing.";
    let stuck = condition("Progressing", "False", "ProgressDeadlineExceeded", stuck);
    deployment(client, "demo-dns", done).await?;
    deployment(client, "demo-ingress", stuck).await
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

async fn deployment(client: &Client, name: &str, progress: Value) -> anyhow::Result<()> {
    let labels = json!({"app": name});
    let pod = json!({"containers": [{"name": "main", "image": "demo:1.0"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let deployment = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec}))?;
    let deployments = Api::<Deployment>::namespaced(client.clone(), "kube-system");
    deployments.create(&PostParams::default(), &deployment).await?;

    let conditions = [condition("Available", "True", "MinimumReplicasAvailable", ""), progress];
    let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "conditions": conditions});
    let patch = Patch::Merge(json!({"status": status}));
    deployments.patch_status(name, &PatchParams::default(), &patch).await?;
    Ok(())
}
