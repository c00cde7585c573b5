//! One fault stays one fault.

use futures::{StreamExt, stream};
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_proto::quota::v1::{GetStatusRequest, ListQuotasRequest};
use purser_tests::{
    ControlPlane, Port, Running, Signal, binary, control_plane, create_awkward, eventually, run,
    sample,
};
use serde_json::{Value, json};

use crate::support::{
    Namespace, grant, kubeconfig_with_leases, manager, object, pod, quota, quota_sync,
};

fn crd(plural: &str, kind: &str) -> Value {
    let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({
        "group": "example.com", "scope": "Namespaced", "names": {"plural": plural, "kind": kind},
        "versions": [version("v1", true), version("v2", false)],
    });
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.example.com"),
        spec,
    )
}

async fn expect_stall(
    namespace: &Namespace,
    gateway: &Running,
    kind: &str,
    cause: &str,
    why: &str,
) {
    let events = Api::<Event>::namespaced(namespace.client.clone(), &namespace.name);
    eventually("an Event that says why", async || {
        let events = events.list(&Default::default()).await.unwrap().items;
        let notes: Vec<_> = events.into_iter().filter_map(|event| event.note).collect();
        if notes.iter().any(|note| note.contains(kind) && note.contains(why)) {
            Ok(())
        } else {
            Err(notes)
        }
    })
    .await;
    let series = format!(r#"purser_quota_kind_stalled{{kind="{kind}",cause="{cause}"}}"#);
    eventually(&series, async || gateway.metric(&series).await.ok_or("absent")).await;
}

#[tokio::test]
async fn a_forbidden_or_broken_kind_stalls_only_its_own_names() {
    let cluster = control_plane().await;
    let team = Namespace::new(&cluster, "team").await;
    team.create(&pod("a", "1")).await;
    team.create(&object("v1", "Secret", "a", Value::Null)).await;
    team.create(&crd("widgets", "Widget")).await;
    team.create(&object("example.com/v1", "Widget", "a", Value::Null)).await;
    let nobody_listens = Port::reserve().unwrap();
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://{nobody_listens}")}});
    let widgets = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com";
    let convert = async |conversion| {
        team.send("PATCH", widgets, &json!({"spec": {"conversion": conversion}})).await.unwrap()
    };
    convert(json!({"strategy": "Webhook", "webhook": webhook})).await;
    let read_v2 =
        async || team.send("GET", "/apis/example.com/v2/widgets?limit=9", &Value::Null).await;
    eventually("conversion to break", async || read_v2().await.err().ok_or("it works")).await;

    grant(&team, "narrow", &["list", "watch"], &["pods", "resourcequotas", "widgets"]).await;
    grant(&team, "narrow", &["update"], &["resourcequotas/status"]).await;
    grant(&team, "narrow", &["create"], &["events"]).await;
    team.create(&quota(
        "q",
        json!({"pods": "9", "secrets": "9", "count/widgets.example.com": "9"}),
    ))
    .await;
    let kubeconfig = kubeconfig_with_leases(&cluster, "narrow").await;
    let service =
        quota_sync(&kubeconfig, &["--resource-quotas=manage", "--leader-elect=false"]).await;
    let gateway = Running::start("metrics-gateway", &["--quota-sync", &service.grpc_url()]).await;

    team.expect_used("q", json!({"pods": "1"})).await;
    expect_stall(&team, &gateway, "secrets", "forbidden", "cannot list").await;
    expect_stall(&team, &gateway, "widgets.example.com", "server_error", "conversion webhook")
        .await;
    let stalled = r#"purser_quota_stalled_kinds{cause="forbidden"}"#;
    eventually(stalled, async || {
        service.metric(stalled).await.filter(|it| *it == 1.0).ok_or("not 1")
    })
    .await;
    assert_eq!(
        gateway
            .metric(r#"purser_quota_counted{namespace="team",quota="q",resource="secrets"}"#)
            .await,
        None
    );
    team.delete_pod("a").await;
    team.expect_used("q", json!({"pods": "0"})).await;

    grant(&team, "narrow", &["list", "watch"], &["secrets"]).await;
    convert(json!({"strategy": "None", "webhook": null})).await;
    team.expect_used("q", json!({"pods": "0", "secrets": "1", "count/widgets.example.com": "1"}))
        .await;

    team.send("DELETE", widgets, &Value::Null).await.unwrap();
    let synced = r#"purser_quota_kind_synced{kind="widgets.example.com"}"#;
    eventually("the kind to go", async || gateway.metric(synced).await.map_or(Ok(()), Err)).await;
    team.expect_used("q", json!({"pods": "0", "secrets": "1", "count/widgets.example.com": "0"}))
        .await;
}

/// One of the API server's own metrics, summed over the series that have all of `labels`.
async fn apiserver_metric(cluster: &ControlPlane, name: &str, labels: &[&str]) -> f64 {
    let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
    let text = cluster.client().request_text(request).await.unwrap();
    let lines = text
        .lines()
        .filter(|line| line.starts_with(name) && labels.iter().all(|it| line.contains(it)));
    lines.map(|line| sample(line, line.rsplit_once(' ').unwrap().0).unwrap()).sum()
}

#[tokio::test]
async fn only_named_kinds_are_watched_and_only_for_their_metadata() {
    let cluster = control_plane().await;
    let team = Namespace::new(&cluster, "team").await;
    team.create(&crd("gadgets", "Gadget")).await;
    team.create(&object("example.com/v1", "Gadget", "a", Value::Null)).await;
    let mut large = object("v1", "Secret", "large", Value::Null);
    large["stringData"] = json!({"key": "x".repeat(500_000)});
    team.create(&large).await;
    let listed_bytes = async || {
        apiserver_metric(&cluster, "apiserver_response_sizes_sum", &[r#""secrets""#, r#""LIST""#])
            .await
    };
    let watches = async |count: f64| {
        let labels = [r#""gadgets""#, r#""WATCH""#];
        let open =
            async || apiserver_metric(&cluster, "apiserver_longrunning_requests", &labels).await;
        eventually("the watches to change", async || {
            Some(open().await).filter(|it| *it != count).map_or(Ok(()), Err)
        })
        .await;
    };
    let before = listed_bytes().await;

    let service = manager(&cluster, &[]).await;
    team.create(&quota("secrets", json!({"secrets": "9"}))).await;
    team.expect_used("secrets", json!({"secrets": "1"})).await;
    let bytes = listed_bytes().await - before;
    assert!((1.0..50_000.0).contains(&bytes), "listed {bytes} bytes");
    let status = QuotaServiceClient::new(service.channel()).get_status(GetStatusRequest {}).await;
    let kinds: Vec<_> = status.unwrap().into_inner().kinds.into_iter().map(|it| it.name).collect();
    assert_eq!(kinds, ["secrets"]);

    let secret = object("v1", "Secret", "deep", Value::Null);
    create_awkward(&team.client, "/api/v1/namespaces/team/secrets", secret).await;
    team.expect_used("secrets", json!({"secrets": "2"})).await;
    team.core("DELETE", "secrets/large", Value::Null).await;
    team.expect_used("secrets", json!({"secrets": "1"})).await;

    watches(0.0).await;
    team.create(&quota("gadgets", json!({"count/gadgets.example.com": "9"}))).await;
    watches(1.0).await;
    team.core("DELETE", "resourcequotas/gadgets", Value::Null).await;
    watches(0.0).await;
}

#[tokio::test]
async fn usage_stays_right_through_a_failover_and_a_gap_in_the_watches() {
    let mut cluster = control_plane().await;
    let team = Namespace::new(&cluster, "team").await;
    for name in ["a", "b", "c"] {
        team.create(&pod(name, "1")).await;
    }
    let mut labelled = quota("q", json!({"pods": "9"}));
    labelled["metadata"]["labels"] = json!({"kept": "yes"});
    team.create(&labelled).await;
    let mut leader = quota_sync(cluster.kubeconfig(), &["--resource-quotas=manage"]).await;
    team.expect_used("q", json!({"pods": "3"})).await;

    let mut standby = quota_sync(cluster.kubeconfig(), &["--resource-quotas=manage"]).await;
    team.delete_pod("a").await;
    team.expect_used("q", json!({"pods": "2"})).await;
    assert!(!standby.metrics().await.contains("purser_quota_status_writes_total"));
    assert!(leader.terminate().await.success());
    team.delete_pod("b").await;
    team.expect_used("q", json!({"pods": "1"})).await;

    // The first restart ends the watches; after the second, the delete is too old to be replayed.
    standby.process.signal(Signal::STOP);
    cluster.restart_apiserver().await.unwrap();
    team.delete_pod("c").await;
    cluster.restart_apiserver().await.unwrap();
    standby.process.signal(Signal::CONT);
    team.expect_used("q", json!({"pods": "0"})).await;
    assert_eq!(
        team.core("GET", "resourcequotas/q", Value::Null).await["metadata"]["labels"]["kept"],
        "yes"
    );
}

#[tokio::test]
async fn endless_names_and_quotas_stop_no_list() {
    let cluster = control_plane().await;
    let team = Namespace::new(&cluster, "team").await;
    // The first page ends on the long one.
    let name =
        |number| format!("{number:03}{}", "x".repeat(if number == 500 { 60_000 } else { 0 }));
    let create = async |number| {
        let roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles";
        team.send("POST", roles, &json!({"metadata": {"name": name(number)}})).await.unwrap();
    };
    stream::iter(1..=501).for_each_concurrent(8, create).await;
    let service = manager(&cluster, &[]).await;
    let roles = "count/roles.rbac.authorization.k8s.io";
    team.create(&quota("roles", json!({roles: "1"}))).await;
    team.expect_used("roles", json!({roles: "0"})).await;

    let kinds = (0..10_000).map(|number| (format!("count/{number:060}"), json!("1")));
    team.create(&quota("wide", Value::Object(kinds.collect()))).await;
    let client = || QuotaServiceClient::new(service.channel());
    let wide = eventually("the wide quota", async || {
        let mut page =
            client().list_quotas(ListQuotasRequest::default()).await.unwrap().into_inner();
        page.quotas.pop().filter(|it| it.name == "wide").ok_or("only the other")
    })
    .await;
    assert!(wide.omitted_resources > 0);
    assert_eq!(wide.resources.len() as u64 + wide.omitted_resources, 10_000);
    let table = run(binary("purser"), &["quota", "--quota-sync", &service.grpc_url()], "").await;
    assert!(table.success().contains("more names of team/wide are left out"));
    eventually("the kinds to be found missing", async || {
        let kinds = client().get_status(GetStatusRequest {}).await.unwrap().into_inner().kinds;
        if kinds.len() == 1001 { Ok(()) } else { Err(kinds.len()) }
    })
    .await;
}
