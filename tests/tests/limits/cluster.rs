//! The limits that need an API server.

use purser_tests::{Running, binary, control_plane, eventually, kubectl, run};
use serde_json::{Value, json};

use crate::{MIB, assert_peak_under, capped};

#[tokio::test]
async fn a_fit_check_stops_at_its_limits() {
    let cluster = control_plane().await;
    let kubeconfig = cluster.kubeconfig().to_str().unwrap();
    let service = Running::start("quota-sync", &["--kubeconfig", kubeconfig]).await;
    let pod = |namespace: usize, note: &str| {
        let metadata = json!({"name": "p", "namespace": format!("n{namespace}")});
        let spec = json!({"containers": [{"name": "c", "args": [note]}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string()
    };
    let namespace =
        |n| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("n{n}")}});
    let all = String::from_iter((0..100).map(|n| namespace(n).to_string()));
    run(kubectl(cluster.kubeconfig()), &["create", "-f=-"], &all).await.success();
    let least = pod(0, "");
    let namespaces = |count: usize| (0..count).map(|number| pod(number, "")).collect();
    let specs = |bytes: usize| pod(0, &"x".repeat(bytes - least.len()));
    let file = |bytes: usize| least.clone() + &" ".repeat(bytes - least.len());
    let cases: [(&dyn Fn(usize) -> String, _, _); 3] = [
        (&namespaces, 100, "the most in one check is 100"),
        (&specs, 4_000_000, "over 4 MB"),
        (&file, 32 * MIB, "larger than 32 MiB"),
    ];
    let args =
        ["quota", "check", "--accept-unjudged", "-f", "-", "--quota-sync", &service.grpc_url()];
    let check = async |manifest: String| run(capped("purser", 300), &args, &manifest).await;
    for (manifest, most, cause) in cases {
        check(manifest(most)).await.success();
        let error = check(manifest(most + 1)).await.failure();
        assert!(error.contains(cause), "{error}");
    }
    // Nine to the ninth entries, once its aliases are spelt out.
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let error =
        check(format!("a0: &a0 x\n{}", (1..10).map(level).collect::<String>())).await.failure();
    assert!(error.contains("cannot read standard input"), "{error}");
    assert_peak_under(&service, 250.0);
    // As a tree of values, this would take gigabytes.
    let rules = "  - {a: 1}\n".repeat(3 * MIB / 11);
    check(format!("apiVersion: example.com/v1\nkind: Rules\nspec:\n  rules:\n{rules}"))
        .await
        .success();
}

#[tokio::test]
async fn a_cluster_quota_stops_at_its_limits() {
    let cluster = control_plane().await;
    let kubectl =
        async |args: &[&str], input: &str| run(kubectl(cluster.kubeconfig()), args, input).await;
    kubectl(&["create", "-f=-"], &run(binary("purser"), &["crds"], "").await.success())
        .await
        .success();
    let create = async |[name, hard, labels, expressions]: [usize; 4]| {
        let numbered =
            |count, prefix| (0..count).map(|n| (format!("{prefix}{n}"), "1")).collect::<Value>();
        let expressions = vec![json!({"key": "a", "operator": "Exists"}); expressions];
        let selector =
            json!({"matchLabels": numbered(labels, "a"), "matchExpressions": expressions});
        let quota = json!({
            "apiVersion": "purser.dev/v1alpha1", "kind": "ClusterQuota",
            "metadata": {"name": "q".repeat(name)},
            "spec": {"hard": numbered(hard, "count/a"), "namespaceSelector": selector},
        });
        kubectl(&["create", "--dry-run=server", "--validate=false", "-f=-"], &quota.to_string())
            .await
    };
    let most = [63, 64, 32, 32];
    eventually("the largest quota to be accepted", async || {
        Some(create(most).await).filter(|output| output.code != Some(0)).map_or(Ok(()), Err)
    })
    .await;
    for (index, field) in
        ["metadata.name", "spec.hard", "matchLabels", "matchExpressions"].into_iter().enumerate()
    {
        let mut over = most;
        over[index] += 1;
        let error = create(over).await.failure();
        assert!(error.contains(&format!("{field}: Too")), "{error}");
    }
}
