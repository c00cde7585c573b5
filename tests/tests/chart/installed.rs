//! What a real API server makes of the chart.

use purser_tests::chart::SERVICES;
use purser_tests::{ControlPlane, control_plane, eventually, kubectl, run};
use serde_json::json;

use crate::{everything, get, install};

/// `request` is what `kubectl auth can-i` takes.
async fn await_right(cluster: &ControlPlane, account: &str, request: &str, expected: bool) {
    let user = format!("--as=system:serviceaccount:{account}");
    let args: Vec<_> = ["auth", "can-i", &user].into_iter().chain(request.split(' ')).collect();
    let expected = if expected { "yes" } else { "no" };
    eventually(&format!("{expected} to whether {account} can {request}"), async || {
        let answer = run(kubectl(cluster.kubeconfig()), &args, "").await;
        if answer.stdout.starts_with(expected) { Ok(()) } else { Err(answer) }
    })
    .await;
}

#[tokio::test]
async fn releases_of_any_name_stand_side_by_side_and_their_pods_are_restricted() {
    let cluster = control_plane().await;
    let longest = "x".repeat(52);
    let releases = [
        ("purser", "default"),
        ("purser", "kube-system"),
        ("1.2", "007"),
        ("true", "no"),
        (&format!("{longest}a"), &"n".repeat(63)),
        (&format!("{longest}b"), &"n".repeat(63)),
    ];
    for (release, namespace) in releases {
        let mut values = everything();
        // A cluster has one ClusterQuota webhook, so one release enforces them.
        values["quotaSync"]["clusterQuotas"]["enabled"] = json!(namespace == "007");
        install(&cluster, release, namespace, values).await;
    }
    let deployments = get(&cluster, &["deployments", "--all-namespaces"]).await;
    assert_eq!(deployments["items"].as_array().unwrap().len(), releases.len() * SERVICES.len());

    let admin =
        async |args: &[&str], stdin: &str| run(kubectl(cluster.kubeconfig()), args, stdin).await;
    let label = ["label", "namespace", "007", "pod-security.kubernetes.io/enforce=restricted"];
    admin(&label, "").await.success();
    let create = async |spec| {
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec});
        admin(&["create", "-n", "007", "--dry-run=server", "-f-"], &pod.to_string()).await
    };
    eventually("the level to be enforced", async || {
        let plain = create(json!({"containers": [{"name": "a", "image": "a"}]})).await;
        if plain.stderr.contains("violates PodSecurity") { Ok(()) } else { Err(plain) }
    })
    .await;
    let workloads = get(&cluster, &["deployments,jobs", "-n", "007"]).await;
    for workload in workloads["items"].as_array().unwrap() {
        create(workload["spec"]["template"]["spec"].clone()).await.success();
    }
}

#[tokio::test]
async fn rights_follow_the_features_that_are_turned_on() {
    let (quota, signer) = ("purser:purser-quota-sync", "purser:purser-csr-signer");
    let opt_in = [
        (quota, "update resourcequotas --subresource=status -A"),
        (quota, "list secrets -A"),
        (quota, "list ingresses -A"),
        (signer, "update certificatesigningrequests --subresource=status"),
        (signer, "update certificatesigningrequests --subresource=approval"),
        (signer, "delete certificatesigningrequests"),
        (signer, "list secrets -n purser"),
        (signer, "list nodes"),
        (signer, "patch secrets/purser-signer-cas -n purser"),
        (signer, "patch configmaps/purser-trust-bundle -A"),
    ];
    let never = [
        (quota, "delete pods -A"),
        (signer, "list secrets -n kube-system"),
        (signer, "create secrets -n purser"),
        (signer, "patch secrets/purser-ca -n purser"),
        (signer, "create configmaps -n kube-system"),
        ("purser:purser-stats-aggregator", "list secrets -n purser"),
        ("purser:purser-metrics-gateway", "list secrets -n purser"),
        ("purser:purser-tls", "create secrets -n purser"),
        ("purser:purser-tls", "get secrets/ca -n purser"),
    ];
    let cluster = control_plane().await;
    install(&cluster, "purser", "purser", json!({})).await;
    await_right(&cluster, quota, "list pods -A", true).await;
    await_right(&cluster, signer, "watch certificatesigningrequests", true).await;
    for (account, request) in opt_in {
        await_right(&cluster, account, request, false).await;
    }

    install(&cluster, "purser", "purser", everything()).await;
    for (account, request) in opt_in {
        await_right(&cluster, account, request, true).await;
    }
    for (account, request) in never {
        await_right(&cluster, account, request, false).await;
    }
}
