//! The same answers as the real controller, on random objects. `PURSER_TEST_SEED` picks others.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use prost::Message;
use purser_proto::quota::v1::ListQuotasRequest;
use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_quota_core::{Detail, Kind, Object, Quantity};
use purser_tests::{
    ControlPlane, Running, control_plane, controller_manager, eventually, minor_version,
};
use serde_json::{Value, json};

use crate::random::{CLASSES, Random, hard};
use crate::support::{
    Namespace, grant, kubeconfig_with_leases, manager, object, quota, quota_sync, values,
};

/// By quota, then by name.
type Usage = BTreeMap<String, BTreeMap<String, Quantity>>;

#[tokio::test]
async fn random_objects_are_counted_as_the_stock_controller_counts_them() {
    let seed = std::env::var("PURSER_TEST_SEED").map_or(3, |seed| seed.parse().unwrap());
    let cluster = control_plane().await;
    let random = Random::seeded(seed, minor_version(&cluster.client()).await);
    let team = populate(&cluster, random).await;
    protobuf_and_json_decode_alike(&team).await;

    let stock = controller_manager(&cluster, "resourcequota", &[]);
    let expected = eventually("the stock controller", async || {
        Some(recorded(&team).await)
            .filter(|it| it.values().all(|used| !used.is_empty()))
            .ok_or("no status")
    })
    .await;
    drop(stock);
    let in_use = expected.values().flat_map(BTreeMap::values).filter(|it| it.is_positive()).count();
    assert!(in_use > 100, "only {in_use} figures are above zero");

    grant(
        &team,
        "observer",
        &["list", "watch"],
        &["pods", "resourcequotas", "persistentvolumeclaims"],
    )
    .await;
    let kubeconfig = kubeconfig_with_leases(&cluster, "observer").await;
    let observer = quota_sync(&kubeconfig, &["--drift-after=1s"]).await;
    for (name, used) in
        eventually("every kind to be counted", async || counted(&observer).await).await
    {
        assert_eq!(used, expected[&name], "seed {seed}, quota {name}");
    }
    drift_is_reported_and_left_alone(&team, &observer).await;

    // Taking over repairs that one quota, and has no reason to touch the others.
    let service = manager(&cluster, &[]).await;
    eventually("the repair", async || {
        (recorded(&team).await == expected).then_some(()).ok_or("it differs")
    })
    .await;
    let written = r#"purser_quota_status_writes_total{result="written"}"#;
    assert_eq!(
        eventually(written, async || service.metric(written).await.ok_or("absent")).await,
        1.0
    );
}

async fn populate(cluster: &ControlPlane, mut random: Random) -> Namespace {
    let team = Namespace::new(cluster, "team").await;
    let mut sandbox = object("node.k8s.io/v1", "RuntimeClass", "sandbox", Value::Null);
    (sandbox["handler"], sandbox["overhead"]) =
        (json!("sandbox"), json!({"podFixed": {"cpu": "250m", "memory": "120Mi"}}));
    team.create(&sandbox).await;
    for name in CLASSES {
        team.create(&object("scheduling.k8s.io/v1", "PriorityClass", name, Value::Null)).await;
    }
    let mut objects: Vec<_> = (0..40).map(|number| random.claim(&format!("c{number}"))).collect();
    objects.extend((0..300).map(|number| random.pod(&format!("p{number}"))));
    let store = async |(object, status): (Value, Value)| {
        let name = team.try_create(&object).await?["metadata"]["name"].take();
        let path = format!("{}/{}/status", team.collection(&object).await, name.as_str().unwrap());
        team.send("PATCH", &path, &json!({"status": status})).await
    };
    let outcomes: Vec<_> = stream::iter(objects).map(store).buffer_unordered(8).collect().await;
    let refusals: Vec<_> =
        outcomes.into_iter().filter_map(Result::err).map(|it| it.to_string()).collect();
    assert!(refusals.len() < 60, "{refusals:#?}");

    let names = "pods cpu memory limits.cpu limits.memory ephemeral-storage limits.ephemeral-storage hugepages-2Mi requests.storage";
    team.create(&quota("all", hard(names))).await;
    for number in 0..60 {
        team.create(&random.quota(&format!("q{number}"))).await;
    }
    team
}

async fn protobuf_and_json_decode_alike(team: &Namespace) {
    #[derive(Message)]
    struct Field2 {
        #[prost(bytes = "vec", repeated, tag = "2")]
        values: Vec<Vec<u8>>,
    }
    let body = team.get_protobuf("/api/v1/pods").await;
    let list = Field2::decode(&body[4..]).unwrap().values.remove(0);
    let as_protobuf = Field2::decode(list.as_slice()).unwrap().values;
    let as_json = team.core("GET", "pods", Value::Null).await["items"].take();

    assert!(as_protobuf.len() > 200 && as_protobuf.len() == as_json.as_array().unwrap().len());
    for (protobuf, json) in as_protobuf.iter().zip(as_json.as_array().unwrap()) {
        let from_json = Kind::new("", "pods")
            .evaluate(&json.to_string(), Detail::Whole, Default::default())
            .unwrap();
        assert_eq!(Object::from_pod_protobuf(protobuf, Default::default()).unwrap(), from_json);
    }
}

async fn drift_is_reported_and_left_alone(team: &Namespace, observer: &Running) {
    let gateway = Running::start("metrics-gateway", &["--quota-sync", &observer.grpc_url()]).await;
    let drift = r#"purser_quota_drift{namespace="team",quota="all",resource="pods"}"#;
    assert_eq!(gateway.metric(drift).await, Some(0.0));
    let wrong = (recorded(team).await["all"]["pods"] + Quantity::whole(7)).to_string();
    team.core("PATCH", "resourcequotas/all/status", json!({"status": {"used": {"pods": wrong}}}))
        .await;
    eventually("drift", async || gateway.metric(drift).await.filter(|it| *it == 7.0).ok_or("none"))
        .await;
    let drifts = async || observer.metric("purser_quota_drifts_total").await;
    assert_eq!(
        eventually("its count", async || drifts().await.filter(|it| *it > 0.0).ok_or("none")).await,
        1.0
    );
    // It has no right to write anything, so any attempt would show.
    let log = observer.process.log();
    assert!(!log.contains("forbidden"), "{log}");
}

async fn recorded(team: &Namespace) -> Usage {
    let list = team.core("GET", "resourcequotas", Value::Null).await;
    let usage = |quota: &Value| {
        (quota["metadata"]["name"].as_str().unwrap().into(), values(&quota["status"]["used"]))
    };
    list["items"].as_array().unwrap().iter().map(usage).collect()
}

/// Reads in small pages, so that paging is tried too.
async fn counted(service: &Running) -> Result<Usage, String> {
    let (mut usage, mut request) =
        (Usage::new(), ListQuotasRequest { page_size: 7, ..Default::default() });
    let mut client = QuotaServiceClient::new(service.channel());
    loop {
        let page = client.list_quotas(request.clone()).await.unwrap().into_inner();
        for quota in page.quotas {
            for resource in quota.resources {
                let amount = resource.counted.ok_or(resource.kind)?.text.parse().unwrap();
                usage.entry(quota.name.clone()).or_default().insert(resource.name, amount);
            }
        }
        if page.next_page_token.is_empty() {
            assert_eq!(usage.len(), 61);
            return Ok(usage);
        }
        request.page_token = page.next_page_token;
    }
}
