//! Policy reports and constraints, on a real API server with stand-ins for their CRDs.

use purser_tests::{control_plane, crd, send, with_documented_rights};
use serde_json::json;

use crate::*;

#[tokio::test]
async fn reports_and_constraints_show_what_violates_now() {
    let cluster = control_plane().await;
    let kubeconfig = with_documented_rights(&cluster, "--watch-policy-reports").await;
    let aggregator = Running::start(
        AGGREGATOR,
        &[&kubeconfig, "--watch-policy-reports", "--scrape-interval=300ms"],
    )
    .await;
    let report = |name: &str| {
        let result = |policy, result| json!({"policy": policy, "source": "kyverno", "result": result, "message": "no"});
        let scope = json!({"kind": "Deployment", "namespace": "default", "name": name});
        json!({"metadata": {"name": name}, "scope": scope, "results": [result("labels", "fail"), result("tags", "pass")]})
    };
    let mut constraint: Value =
        include_str!("../../cases/stats/gatekeeper-constraint.json").parse().unwrap();
    constraint["metadata"] = json!({"name": "cost"});
    let client = cluster.client();
    for (group, version, kind, path, mut object) in [
        (
            "wgpolicyk8s.io",
            "v1alpha2",
            "PolicyReport",
            "namespaces/default/policyreports",
            report("web"),
        ),
        ("openreports.io", "v1alpha1", "ClusterReport", "clusterreports", report("api")),
        ("constraints.gatekeeper.sh", "v1beta1", "NeedLabel", "needlabel", constraint),
    ] {
        let (scope, plural) =
            path.rsplit_once('/').map_or(("Cluster", path), |it| ("Namespaced", it.1));
        let mut definition = crd(group, version, kind, plural, scope);
        definition["spec"]["versions"][0].as_object_mut().unwrap().remove("subresources");
        send(
            &client,
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &definition,
        )
        .await
        .unwrap();
        (object["apiVersion"], object["kind"]) = (json!(format!("{group}/{version}")), json!(kind));
        eventually("the kind", async || {
            send(&client, "POST", &format!("/apis/{group}/{version}/{path}"), &object).await
        })
        .await;
    }
    eventually("all three", async || {
        let shown = purser(&aggregator, "violations --standing").await.stdout;
        if shown.lines().count() == 14 { Ok(()) } else { Err(shown) }
    })
    .await;
    assert_eq!(
        violations(&aggregator, "--standing --policy labels", "object").await,
        ["Deployment/api", "Deployment/web"]
    );
    let impact = purser(&aggregator, "impact cost").await;
    assert!(
        impact.code == Some(1)
            && impact.stdout.contains("11 violations stand now")
            && impact.stdout.contains("Pod/old4"),
        "{impact:?}"
    );

    send(&client, "DELETE", "/apis/openreports.io/v1alpha1/clusterreports/api", &Value::Null)
        .await
        .unwrap();
    expect_violations(&aggregator, "--standing -n default", "object", &["Deployment/web"]).await;
}
