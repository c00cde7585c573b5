//! Every kind and scope, and the updates that raise usage.

use purser_tests::quota_cluster::{PairCluster, QUOTAS, QuotaCluster, assert_refused, path, pod};
use purser_tests::{create_awkward, eventually, minor_version, scenarios};
use serde_json::{Value, json};

scenarios! {
    SideBySide on PairCluster:
    pods_and_resizes_are_checked,
    a_scope_limits_only_its_own_pods,
    services_and_their_ports_are_checked,
    volume_claims_and_their_growth_are_checked,
    any_kind_can_be_counted,
    a_name_that_a_ledger_cannot_hold_is_refused,
}

#[tokio::test]
async fn a_dead_webhook_holds_up_only_what_could_raise_usage() {
    let cluster = QuotaCluster::start().await;
    let mut replica = cluster.replica(&["--resource-quotas=manage"]).await;
    // These leave the objects that are edited below.
    tokio::join!(
        pods_and_resizes_are_checked(&cluster),
        a_scope_limits_only_its_own_pods(&cluster),
        services_and_their_ports_are_checked(&cluster),
        volume_claims_and_their_growth_are_checked(&cluster)
    );

    replica.service.process.kill();
    let unreachable = |outcome| assert_refused(outcome, 500, "failed calling webhook");
    unreachable(cluster.create_pod("pods-0", "").await);
    unreachable(cluster.patch(&path("services-0", "services/a"), ports("NodePort", 3)).await);
    unreachable(cluster.patch(&path("claims-0", "persistentvolumeclaims/a"), storage("9Gi")).await);
    if can_resize(&cluster).await {
        unreachable(cluster.patch(&path("pods-0", "pods/a/resize"), resize("900m")).await);
        cluster.patch(&path("pods-0", "pods/a/resize"), resize("100m")).await.unwrap();
    }
    cluster.patch(&path("services-0", "services/a"), ports("NodePort", 1)).await.unwrap();
    for object in [
        path("pods-0", "pods/a"),
        path("scopes-0", "pods/a"),
        path("services-0", "services/a"),
        path("claims-0", "persistentvolumeclaims/a"),
    ] {
        cluster
            .patch(&object, json!({"metadata": {"finalizers": ["example.com/hold"]}}))
            .await
            .unwrap();
        cluster.delete(&object).await;
        cluster.patch(&object, json!({"metadata": {"finalizers": null}})).await.unwrap();
        assert_refused(cluster.get(&object).await, 404, "not found");
    }
}

async fn can_resize(cluster: &QuotaCluster) -> bool {
    minor_version(&cluster.plane.client()).await >= 33
}

fn resize(cpu: &str) -> Value {
    json!({"spec": pod("", cpu)["spec"]})
}

fn ports(kind: &str, count: u16) -> Value {
    let ports: Vec<_> =
        (80..80 + count).map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    json!({"metadata": {"name": "a"}, "spec": {"type": kind, "ports": ports}})
}

fn storage(size: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "gold", "resources": {"requests": {"storage": size}}});
    json!({"metadata": {"name": "a"}, "spec": spec})
}

async fn pods_and_resizes_are_checked(cluster: &QuotaCluster) {
    cluster.team("pods", 2, json!({"hard": {"requests.cpu": "1"}})).await;
    let bare = json!({"metadata": {"name": "bare"}, "spec": {"containers": [{"name": "app", "image": "pause"}]}});
    assert_refused(
        cluster.create("pods-0", "pods", bare).await,
        403,
        "failed quota: pods: must specify requests.cpu for: app",
    );
    cluster.create("pods-0", "pods", pod("a", "300m")).await.unwrap();
    let wrapped = cluster.create("pods-1", "pods", pod("wrapped", "64e-4294967296")).await;
    assert_refused(wrapped, 403, "requested: requests.cpu=64,");
    let mut awkward = pod("b", "500m");
    awkward["apiVersion"] = "v1".into();
    create_awkward(&cluster.client, &path("pods-1", "pods"), awkward).await;
    assert_refused(
        cluster.create("pods-1", "pods", pod("c", "300m")).await,
        403,
        "exceeded quota: pods",
    );
    if can_resize(cluster).await {
        resizes(cluster).await;
    }
}

async fn resizes(cluster: &QuotaCluster) {
    let a = path("pods-0", "pods/a/resize");
    let words = "exceeded quota: pods, requested: requests.cpu=300m, used: requests.cpu=800m, limited: requests.cpu=1;";
    assert_refused(cluster.patch(&a, resize("600m")).await, 403, words);
    cluster.patch(&a, resize("500m")).await.unwrap();
    cluster.expect_settled("pods", json!({"requests.cpu": "1"})).await;

    // Over a lowered limit, what adds nothing still passes.
    cluster
        .patch(&format!("{QUOTAS}/pods"), json!({"spec": {"hard": {"requests.cpu": "200m"}}}))
        .await
        .unwrap();
    cluster.expect_reason("pods", "Enforcing").await;
    cluster.patch(&a, resize("400m")).await.unwrap();
    cluster.kubectl(&["delete", "pod/b", "--namespace=pods-1"], "").await.success();
    assert_refused(cluster.create_pod("pods-1", "").await, 403, "limited: requests.cpu=200m");
}

async fn a_scope_limits_only_its_own_pods(cluster: &QuotaCluster) {
    cluster.team("scopes", 2, json!({"hard": {"pods": 1}, "scopes": ["Terminating"]})).await;
    let deadline = json!({"spec": {"activeDeadlineSeconds": 1000}});
    cluster.create_pod("scopes-0", "a").await.unwrap();
    cluster.create_pod("scopes-1", "b").await.unwrap();
    cluster.patch(&path("scopes-0", "pods/a"), deadline.clone()).await.unwrap();
    assert_refused(
        cluster.patch(&path("scopes-1", "pods/b"), deadline).await,
        403,
        "exceeded quota: scopes",
    );

    let class =
        json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]});
    cluster
        .team(
            "class",
            1,
            json!({"hard": {"pods": 0}, "scopeSelector": {"matchExpressions": [class]}}),
        )
        .await;
    let mut critical = pod("", "1");
    cluster.create("class-0", "pods", critical.clone()).await.unwrap();
    critical["spec"]["priorityClassName"] = json!("system-node-critical");
    assert_refused(cluster.create("class-0", "pods", critical).await, 403, "exceeded quota: class");
}

async fn services_and_their_ports_are_checked(cluster: &QuotaCluster) {
    cluster
        .team(
            "services",
            2,
            json!({"hard": {"services.nodeports": 2, "services.loadbalancers": 0}}),
        )
        .await;
    let a = path("services-0", "services/a");
    cluster.create("services-0", "services", ports("ClusterIP", 3)).await.unwrap();
    assert_refused(
        cluster.patch(&a, ports("NodePort", 3)).await,
        403,
        "requested: services.nodeports=3",
    );
    cluster.patch(&a, ports("NodePort", 2)).await.unwrap();
    assert_refused(
        cluster.patch(&a, ports("LoadBalancer", 2)).await,
        403,
        "requested: services.loadbalancers=1",
    );
    assert_refused(
        cluster.create("services-1", "services", ports("NodePort", 1)).await,
        403,
        "used: services.nodeports=2",
    );
}

async fn volume_claims_and_their_growth_are_checked(cluster: &QuotaCluster) {
    let class = json!({"metadata": {"name": "gold"}, "provisioner": "example.com/none", "allowVolumeExpansion": true});
    cluster.send("POST", "/apis/storage.k8s.io/v1/storageclasses", class).await.unwrap();
    cluster
        .team(
            "claims",
            2,
            json!({"hard": {"gold.storageclass.storage.k8s.io/requests.storage": "5Gi"}}),
        )
        .await;
    let a = path("claims-0", "persistentvolumeclaims/a");
    cluster.create("claims-0", "persistentvolumeclaims", storage("1Gi")).await.unwrap();
    cluster.create("claims-1", "persistentvolumeclaims", storage("2Gi")).await.unwrap();
    cluster
        .patch(
            &format!("{a}/status"),
            json!({"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}}),
        )
        .await
        .unwrap();
    assert_refused(cluster.patch(&a, storage("4Gi")).await, 403, "requests.storage=3Gi, limited: ");
    cluster.patch(&a, storage("3Gi")).await.unwrap();

    let annotated = |class: Value| json!({"name": "hidden", "annotations": {"volume.beta.kubernetes.io/storage-class": class}});
    let mut hidden = storage("1Ti");
    hidden["metadata"] = annotated("".into());
    cluster.create("claims-0", "persistentvolumeclaims", hidden).await.unwrap();
    let hidden = path("claims-0", "persistentvolumeclaims/hidden");
    let revealed = cluster.patch(&hidden, json!({"metadata": annotated(Value::Null)})).await;
    assert_refused(revealed, 403, "requests.storage=1Ti, used: ");
}

async fn a_name_that_a_ledger_cannot_hold_is_refused(cluster: &QuotaCluster) {
    cluster.team("names", 1, json!({"hard": {"count/roles.rbac.authorization.k8s.io": 9}})).await;
    let roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/names-0/roles";
    let create =
        async |name| cluster.send("POST", roles, json!({"metadata": {"name": name}})).await;
    create("x".repeat(253)).await.unwrap();
    for name in ["x".repeat(254), "x\u{fffd}".into()] {
        assert_refused(create(name).await, 500, "a name must be UTF-8, of at most 253 bytes");
    }
}

async fn any_kind_can_be_counted(cluster: &QuotaCluster) {
    let devices = "gpu.deviceclass.resource.k8s.io/devices";
    cluster
        .team(
            "counts",
            2,
            json!({"hard": {"secrets": 1, "count/widgets.example.com": 1, devices: 1}}),
        )
        .await;
    let secret = json!({"metadata": {"name": "a"}});
    cluster.create("counts-0", "secrets", secret.clone()).await.unwrap();
    assert_refused(cluster.create("counts-1", "secrets", secret).await, 403, "limited: secrets=1");

    if minor_version(&cluster.plane.client()).await >= 34 {
        let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "count": 2}});
        let claim =
            json!({"metadata": {"name": "a"}, "spec": {"devices": {"requests": [request]}}});
        let refused = cluster.send(
            "POST",
            "/apis/resource.k8s.io/v1/namespaces/counts-0/resourceclaims",
            claim,
        );
        assert_refused(refused.await, 403, &format!("requested: {devices}=2"));
    }

    // A kind that is newer than the quota is limited from its first object.
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
    let definition = json!({"metadata": {"name": "widgets.example.com"}, "spec": spec});
    cluster
        .send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        .await
        .unwrap();
    let widget =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}});
    let create = async |namespace| {
        cluster
            .send(
                "POST",
                &format!("/apis/example.com/v1/namespaces/{namespace}/widgets"),
                widget.clone(),
            )
            .await
    };
    eventually("a widget", async || create("counts-0").await).await;
    assert_refused(create("counts-1").await, 403, "limited: count/widgets.example.com=1");
    cluster
        .expect_settled(
            "counts",
            json!({"secrets": "1", "count/widgets.example.com": "1", devices: "0"}),
        )
        .await;
}
