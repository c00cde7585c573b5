//! A gateway in front of 10,000 policies and 1,000 quotas, some with hostile names.

use std::time::Duration;

use futures::{StreamExt, stream};
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{PolicyStat, ReportRequest, ViolationDetails};
use serde_json::json;

use crate::quota_cluster::QuotaCluster;
use crate::{Running, eventually, http_get};

pub const POLICIES: usize = 10_000;
pub const QUOTAS: usize = 1000;
pub const HOSTILE: &str = "</td><script>1</script><img src=x onerror=1>\"'&name=x#\u{202e}";
/// A path and a query for each view.
pub const VIEWS: [&str; 13] = [
    "",
    "policies",
    "policies?since=all",
    "policy?name=policy-7&engine=bulk",
    "violations",
    "quotas",
    "quota?namespace=crowd-0&name=quota-0",
    "quota?name=crowd",
    "namespaces",
    "namespace?name=crowd-0",
    "usage",
    "signers",
    "health",
];

pub struct Crowd {
    pub gateway: Running,
    _services: [Running; 2],
    _cluster: QuotaCluster,
}

impl Crowd {
    pub async fn start(aggregator_flags: &[&str]) -> Self {
        let flags = [&["--max-policies=20000"], aggregator_flags].concat();
        let (cluster, aggregator) =
            tokio::join!(QuotaCluster::start(), Running::start("stats-aggregator", &flags));
        let namespaces = cluster.namespaces("crowd", 50).await;
        let add = async |number: usize| {
            let (hard, quotas) = (
                json!({"pods": 8, "requests.cpu": 8}),
                format!("resourcequotas/quota-{number}/status"),
            );
            let namespace = &namespaces[number % namespaces.len()];
            cluster.create(namespace, "resourcequotas", json!({"metadata": {"name": format!("quota-{number}")}, "spec": {"hard": hard}})).await.unwrap();
            let used =
                json!({"pods": if number == 0 { 17 } else { number % 8 }, "requests.cpu": 1});
            cluster
                .patch(
                    &crate::quota_cluster::path(namespace, &quotas),
                    json!({"status": {"hard": hard, "used": used}}),
                )
                .await
                .unwrap();
        };
        tokio::join!(stream::iter(0..QUOTAS).for_each_concurrent(8, add), report(&aggregator));
        let stats = format!("--stats-aggregator={}", aggregator.grpc);
        let replica = cluster.replica(&[&stats]).await;
        cluster.add_quota("crowd", json!({"hard": {"pods": 500}})).await;
        let (quotas, kubeconfig) = (
            format!("--quota-sync={}", replica.service.grpc),
            format!("--kubeconfig={}", cluster.plane.kubeconfig().display()),
        );
        let gateway = Running::start("metrics-gateway", &[&stats, &quotas, &kubeconfig]).await;
        eventually("the ClusterQuota", async || {
            let page = http_get(&gateway.http_url("/quotas?q=over+50+namespaces")).await?;
            if page.contains("1 found") { Ok(()) } else { Err(page) }
        })
        .await;
        Self { gateway, _services: [aggregator, replica.service], _cluster: cluster }
    }
}

/// Every seventh policy refuses once.
async fn report(aggregator: &Running) {
    let stat = |policy: String, number: usize, text: &str| PolicyStat {
        policy,
        engine: "bulk".into(),
        namespace: format!("crowd-{}", number % 50),
        validation_time: Duration::from_micros(100 + number as u64).try_into().ok(),
        blocked: number.is_multiple_of(7),
        violation: Some(Box::new(ViolationDetails {
            workload: format!("Job/{text}"),
            user: text.into(),
            message: text.into(),
            ..Default::default()
        })),
        ..Default::default()
    };
    let hostile =
        [HOSTILE.into(), "w".repeat(500)].map(|name: String| stat(name.clone(), 0, &name));
    let usual = (0..POLICIES).map(|number| stat(format!("policy-{number}"), number, "plain"));
    for stats in [usual.collect(), [hostile.clone(), hostile].concat()] {
        StatsServiceClient::new(aggregator.channel())
            .report(ReportRequest { stats, ..Default::default() })
            .await
            .unwrap();
    }
}
