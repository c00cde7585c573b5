//! Conditions of any kind.

use purser_tests::{Running, binary, checkout, create_awkward, eventually, http_get, run};
use serde_json::{Value, json};

use crate::support::{Cluster, assert_promtool_accepts, condition, expect};

const WIDGETS: &str = "\
kinds:
  - apiVersion: example.test/v1
    kind: Widget
    conditions: status.health.conditions
    up: {Working: True, Stalled: False}
";

pub async fn nodes_are_watched_by_default(cluster: &Cluster) {
    let gateway = cluster.gateway(&[]).await;
    let of =
        |family| format!("purser_object_{family}{{group='',kind='Node',namespace='',name='n1'");
    let status = |ready, since| {
        let pressure = condition("DiskPressure", "False", "Fine", 5);
        json!({"conditions": [condition("Ready", ready, "Kubelet", since), pressure]})
    };
    let set_ready = async |ready, since| {
        cluster.patch("/api/v1/nodes/n1/status", json!({"status": status(ready, since)})).await;
    };
    cluster
        .create("/api/v1/nodes", json!({"metadata": {"name": "n1"}, "status": status("True", 10)}))
        .await;
    expect(&gateway, &of("up"), &["} 1"]).await;

    // No scrape sees any of this.
    for (since, ready) in (11..).zip(["False", "True", "False", "True"]) {
        set_ready(ready, since).await;
    }
    let counts = [",condition='DiskPressure'} 0", ",condition='Ready'} 4"];
    expect(&gateway, &of("condition_transitions_total"), &counts).await;

    set_ready("Unknown", 20).await;
    let statuses = [
        ",condition='DiskPressure',status='False',reason='Fine'} 1",
        ",condition='Ready',status='Unknown',reason='Kubelet'} 1",
    ];
    expect(&gateway, &of("condition"), &statuses).await;
    let since = [",condition='DiskPressure'} 5", ",condition='Ready'} 20"];
    expect(&gateway, &of("condition_last_transition_timestamp_seconds"), &since).await;
    expect(&gateway, &of("condition_failing"), &[",condition='Ready'} 1"]).await;
    expect(&gateway, &of("up"), &["} 0"]).await;
    assert_promtool_accepts(&gateway).await;

    cluster.delete("/api/v1/nodes/n1").await;
    expect(&gateway, "purser_object_", &[]).await;
}

pub async fn a_kind_may_be_missing_then_forbidden_then_served_then_removed(cluster: &Cluster) {
    let gateway =
        cluster.gateway(&["--config", &cluster.write_file("widgets.yaml", WIDGETS)]).await;
    let error =
        "purser_watch_error{purpose='conditions',group='example.test',kind='Widget',scope='',";
    expect(&gateway, error, &["cause='missing'} 1"]).await;
    cluster.define("example.test", "Widget", "Namespaced").await;
    expect(&gateway, error, &["cause='forbidden'} 1"]).await;
    expect(
        &gateway,
        "purser_watch_up{purpose='conditions',group='',kind='Node',scope=''}",
        &[" 1"],
    )
    .await;
    expect(&gateway, "purser_component_ready", &["{component='metrics-gateway'} 1"]).await;

    cluster.allow("example.test").await;
    let widgets = "/apis/example.test/v1/namespaces/default/widgets";
    let working = condition("Working", "True", "a\"} 1\nforged 1", 1);
    let conditions = |list| json!({"health": {"conditions": list}});
    for (name, status) in [
        ("fine", conditions(json!([working, working]))),
        ("garbled", json!("no status at all")),
        (
            "outdated",
            conditions(json!([{"type": "Working", "status": "True", "observedGeneration": 0}])),
        ),
        ("stalled", conditions(json!([working, condition("Stalled", "True", "", 1)]))),
    ] {
        let widget = json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": name}, "status": status});
        cluster.create(widgets, widget).await;
    }
    let widget = json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "awkward"}, "spec": {"$serde_json::private::RawValue": "x"}});
    create_awkward(&cluster.plane.client(), widgets, widget).await;
    let spec = (0..200).fold(json!({}), |inner, _| json!({"b": inner}));
    let widget = json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "deep"}, "spec": spec});
    create_awkward(&cluster.plane.client(), widgets, widget).await;
    let of = |family| {
        format!(
            "purser_object_{family}{{group='example.test',kind='Widget',namespace='default',name="
        )
    };
    expect(&gateway, &of("up"), &["'awkward'} 0", "'fine'} 1", "'stalled'} 0"]).await;
    let causes = ["'deep',cause='object'} 1", "'garbled',cause='path'} 1"];
    expect(&gateway, &of("unreadable"), &causes).await;
    let page = http_get(&gateway.http_url("/")).await.unwrap();
    assert!(page.contains("Widget default/garbled") && page.contains("leads to no list"), "{page}");
    expect(&gateway, &of("stale"), &["'outdated'} 1"]).await;
    let once = r"condition='Working',status='True',reason='a\'} 1\nforged 1'} 1";
    expect(&gateway, &(of("condition") + "'fine',"), &[once]).await;
    assert_promtool_accepts(&gateway).await;

    cluster
        .delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.test")
        .await;
    expect(&gateway, error, &["cause='missing'} 1"]).await;
    expect(&gateway, &of("up"), &[]).await;
}

pub async fn conditions_are_read_as_real_objects_have_them(cluster: &Cluster) {
    let (group, cases) = ("a.example.com", checkout("tests/cases/gateway"));
    for kind in ["Route", "Application", "Rollout"] {
        cluster.define(group, kind, "Cluster").await;
    }
    cluster.allow(group).await;
    let objects = std::fs::read_to_string(cases.join("objects.yaml")).unwrap();
    for object in serde_saphyr::from_multiple::<Value>(&objects).unwrap() {
        let plural = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
        cluster.create(&format!("/apis/{group}/v1/{plural}"), object).await;
    }
    let gateway = cluster.gateway(&["--config", cases.join("config.yaml").to_str().unwrap()]).await;
    let of = |family, kind| {
        format!("purser_object_{family}{{group='{group}',kind='{kind}',namespace='',name=")
    };
    expect(&gateway, &of("up", "Route"), &["'bad'} 0", "'good'} 1"]).await;
    expect(&gateway, &of("up", "Application"), &["'broken'} 0", "'twice'} 0"]).await;
    expect(&gateway, &of("up", "Rollout"), &["'lagging'} 1"]).await;
    cluster
        .patch(&format!("/apis/{group}/v1/rollouts/lagging"), json!({"spec": {"replicas": 2}}))
        .await;
    expect(&gateway, &of("stale", "Rollout"), &["'lagging'} 1"]).await;
    expect(&gateway, &of("up", "Rollout"), &[]).await;
}

#[tokio::test]
async fn a_config_mistake_stops_the_start_and_names_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gateway.yaml");
    let refusal = async |text: &str| {
        std::fs::write(&path, text).unwrap();
        let ports = ["--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"];
        let args = ["--config", path.to_str().unwrap(), ports[0], ports[1]];
        run(binary("metrics-gateway"), &args, "").await.failure()
    };
    let error = refusal(&WIDGETS.replace("conditions: ", "path: ")).await;
    assert!(error.contains("gateway.yaml: line 4: unknown field `path`"), "{error}");
    assert!(refusal(&"#\n".repeat(600_000)).await.contains("larger than 1 MiB"));

    let example = std::fs::read_to_string(checkout("docs/examples/metrics-gateway.yaml"));
    assert!(refusal(&example.unwrap()).await.contains("--config needs a cluster"));
}

#[tokio::test]
async fn purser_health_says_what_fails_what_changed_and_what_it_cannot_tell() {
    let cluster = Cluster::start().await;
    let ready = |status| json!({"metadata": {"name": "one"}, "status": {"conditions": [{"type": "Ready", "status": status, "reason": "Test", "lastTransitionTime": jiff::Timestamp::now()}]}});
    cluster.create("/api/v1/nodes", ready("True")).await;
    let expect_health = async |gateway: &Running, code, words: &[&str]| {
        eventually(words[0], async || {
            let said = purser_tests::run(
                purser_tests::binary("purser"),
                &["health", "--metrics-gateway", &gateway.grpc_url()],
                "",
            )
            .await;
            if said.code == Some(code) && words.iter().all(|it| said.stdout.contains(it)) {
                Ok(())
            } else {
                Err(said)
            }
        })
        .await;
    };
    let gateway = cluster.gateway(&[]).await;
    expect_health(&gateway, 0, &["The cluster is well.", "CHANGED", "Ready: True", "VERSION"])
        .await;
    let config =
        cluster.write_file("missing.yaml", "kinds: [{apiVersion: example.com/v1, kind: Missing}]");
    expect_health(
        &cluster.gateway(&["--config", &config]).await,
        2,
        &["Cannot read Missing", "Cannot tell"],
    )
    .await;
    cluster.patch("/api/v1/nodes/one/status", ready("False")).await;
    expect_health(&gateway, 1, &["Something is failing.", "FAILING", "Node one   Ready: False"])
        .await;
}
