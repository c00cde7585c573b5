//! A cluster, a database, and two replicas of each service, which call each other over TLS.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use purser_service::{Cluster, Credentials};
use purser_tests::certs::ca::Ca;
use purser_tests::quota_cluster::{Alternator, QuotaCluster, pod};
use purser_tests::{Pki, Port, Postgres, binary, first_release};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::time::{sleep, timeout};

use crate::proxy::{Proxy, Relay};
use crate::replica::Replica;

pub const QUICK_ELECTION: &[&str] = &[
    "--leader-elect-lease-duration=5s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=500ms",
];
/// Longer than the five heartbeats after which /livez would fail.
pub const OUTAGE: Duration = Duration::from_secs(12);
pub const SIGNING_CA: &str = "signing";
const EVERY_SERVICE: &[&str] = &[
    "--namespace=purser",
    "--heartbeat-interval=2s",
    "--tls-cert-file=@server.crt",
    "--tls-private-key-file=@server.key",
    "--client-ca-file=@ca.crt",
    "--peer-ca-file=@ca.crt",
];
const REPORTER: &[&str] = &["--peer-cert-file=@report.crt", "--peer-key-file=@report.key"];
const READER: &[&str] = &["--peer-cert-file=@read.crt", "--peer-key-file=@read.key"];
const ROLES: [&str; 3] = [
    include_str!("../../../docs/examples/csr-signer-roles.yaml"),
    include_str!("../../../docs/examples/metrics-gateway-roles.yaml"),
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: manage},
      roleRef: {kind: ClusterRole, name: 'system:controller:resourcequota-controller'},
      subjects: [{kind: ServiceAccount, name: quota-sync, namespace: purser}]}",
];

const CHART_VALUES: &str = include_str!("../../../deploy/helm/purser/values.yaml");
/// Each with its key in the chart's values.
pub const SERVICES: [(&str, &str); 4] = [
    ("stats-aggregator", "statsAggregator"),
    ("quota-sync", "quotaSync"),
    ("csr-signer", "csrSigner"),
    ("metrics-gateway", "metricsGateway"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    First,
    Present,
}

/// The first of a pair is never killed, so that a leak has the whole run in which to show.
pub type Two = [Arc<Replica>; 2];

pub struct Replicas {
    pub aggregators: Two,
    /// The first aggregator's way to PostgreSQL.
    pub to_database: Relay,
    pub on_sqlite: Arc<Replica>,
    pub quota_syncs: Two,
    pub signers: Two,
    pub gateways: Two,
    /// Where their logs are left.
    logs: PathBuf,
}

pub struct Fleet {
    pub replicas: Replicas,
    pub cluster: QuotaCluster,
    pub database: Postgres,
    pub pki: Pki,
    pub signing_ca: Ca,
    _webhooks: (Alternator, [Port; 2]),
}

/// Writes the certificate of a caller who has this right.
pub fn caller(pki: &Pki, right: &str) -> Credentials {
    pki.issue(right, &format!("purser:{right}"), 4000)
}

/// Chooses the programs that replicas start as from now on.
pub fn install(cluster: &QuotaCluster, release: Release) {
    for (service, _) in SERVICES {
        let program =
            if release == Release::First { first_release(service) } else { binary(service) };
        let link = cluster.plane.folder().join(service);
        let _ = std::fs::remove_file(&link);
        std::os::unix::fs::symlink(program.get_program(), link).unwrap();
    }
}

fn memory_limit_kib(service: &str) -> u64 {
    let values: serde_json::Value = serde_saphyr::from_str(CHART_VALUES).unwrap();
    let key = SERVICES.iter().find(|it| it.0 == service).unwrap().1;
    let limit = values[key]["resources"]["limits"]["memory"].as_str().unwrap();
    limit.strip_suffix("Mi").unwrap().parse::<u64>().unwrap() << 10
}

impl Fleet {
    pub async fn start(
        name: &str,
        release: Release,
        election: &[&str],
        random: &mut StdRng,
    ) -> Self {
        let (cluster, database, pki) = (QuotaCluster::start().await, Postgres::start(), Pki::new());
        cluster
            .kubectl(&["create", "-f-"], &format!("---\n{}", ROLES.join("\n---\n")))
            .await
            .success();
        let _ = ["report", "read"].map(|right| caller(&pki, right));
        install(&cluster, release);
        let signing_ca = Ca::new("first");
        let ca_files = signing_ca.write(Path::new(&pki.path("")), SIGNING_CA);
        let alternator =
            Alternator::start(kube::Api::namespaced(cluster.client.clone(), "purser")).await;
        let webhooks = [(); 2].map(|()| Port::reserve().unwrap());

        let mut starter = Starter { cluster: &cluster, pki: &pki, random };
        let to_database = Relay::to(database.port.address()).await;
        let relayed =
            database.url().replace(&database.port.to_string(), &to_database.address.to_string());
        let urls = [relayed, database.url()];
        let store = |index: usize| vec![format!("--store={}", urls[index])];
        let aggregators = starter.two("stats-aggregator", &[], store).await;
        let on_sqlite = starter.one("stats-aggregator", "sqlite", &[], Vec::new()).await;
        // Each calls the other index, so that those who live on must find those who were replaced.
        let peer = |flag, two: &Two, index: usize| format!("--{flag}={}", two[1 - index].url());
        let controller = [election, REPORTER].concat();
        let quota_sync = |index: usize| {
            vec![
                peer("stats-aggregator", &aggregators, index),
                "--resource-quotas=manage".into(),
                "--webhook-cert-rotation=60s".into(),
                format!("--webhook-url=https://{}", alternator.address),
                format!("--webhook-listen={}", webhooks[index]),
            ]
        };
        let quota_syncs = starter.two("quota-sync", &controller, quota_sync).await;
        let signer = |index| {
            let own = [
                peer("stats-aggregator", &aggregators, index),
                "--approve-node-clients".into(),
                "--signer-domains=example.com".into(),
            ];
            own.into_iter().chain(ca_files.flags("")).collect()
        };
        let signers = starter.two("csr-signer", &controller, signer).await;
        let sources = [
            ("stats-aggregator", &aggregators),
            ("quota-sync", &quota_syncs),
            ("csr-signer", &signers),
        ];
        let gateway = |index| sources.map(|(flag, two)| peer(flag, two, index)).into();
        let gateways = starter.two("metrics-gateway", READER, gateway).await;

        let logs = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults").join(name);
        let replicas =
            Replicas { aggregators, to_database, on_sqlite, quota_syncs, signers, gateways, logs };
        join_all(replicas.all().map(|replica| replica.comes_up())).await;
        let endpoints = [0, 1].map(|it| (replicas.quota_syncs[it].clone(), webhooks[it].address()));
        *alternator.backends.lock().unwrap() = webhooks.iter().map(Port::address).collect();
        tokio::spawn(keep_endpoints(endpoints, alternator.backends.clone()));
        Self { replicas, cluster, database, pki, signing_ca, _webhooks: (alternator, webhooks) }
    }
}

impl Replicas {
    pub fn all(&self) -> impl Iterator<Item = &Arc<Replica>> {
        self.pairs().into_iter().flatten().chain([&self.on_sqlite])
    }

    pub fn never_killed(&self) -> impl Iterator<Item = &Arc<Replica>> {
        self.pairs().into_iter().map(|two| &two[0]).chain([&self.on_sqlite])
    }

    pub fn controllers(&self) -> [&Two; 2] {
        [&self.quota_syncs, &self.signers]
    }

    fn pairs(&self) -> [&Two; 4] {
        [&self.aggregators, &self.quota_syncs, &self.signers, &self.gateways]
    }
}

impl Drop for Replicas {
    fn drop(&mut self) {
        let _ = std::fs::create_dir_all(&self.logs);
        for replica in self.all() {
            let _ = std::fs::write(self.logs.join(format!("{}.log", replica.name)), replica.log());
        }
        println!("The services' logs are in {}", self.logs.display());
    }
}

struct Starter<'a> {
    cluster: &'a QuotaCluster,
    pki: &'a Pki,
    random: &'a mut StdRng,
}

impl Starter<'_> {
    async fn two(
        &mut self,
        service: &str,
        both: &[&str],
        own: impl Fn(usize) -> Vec<String>,
    ) -> Two {
        [self.one(service, "0", both, own(0)).await, self.one(service, "1", both, own(1)).await]
    }

    /// As a pod, since outside one a quota-sync takes the webhook with it when it exits.
    async fn one(
        &mut self,
        service: &str,
        suffix: &str,
        shared: &[&str],
        own: Vec<String>,
    ) -> Arc<Replica> {
        let (name, plane) = (format!("{service}-{suffix}"), &self.cluster.plane);
        self.cluster.create("purser", "pods", pod(&name, "1")).await.unwrap();
        let account =
            |name| plane.kubeconfig_as(&format!("system:serviceaccount:purser:{name}"), &[]);
        let rights = match service {
            "stats-aggregator" => plane.kubeconfig().into(),
            "metrics-gateway" => account("purser-metrics-gateway").unwrap(),
            _ => account(service).unwrap(),
        };
        let upstream = Cluster::from_kubeconfig(&rights).await.unwrap().client;
        let kubeconfig = plane.folder().join(&name);
        let proxy = Proxy::start(upstream, StdRng::from_rng(self.random), &kubeconfig).await;
        // A write past the file size limit must fail, and not be fatal. The limit on data stands in
        // for a cgroup, which needs root. It also counts the pages that were never touched.
        let script =
            format!(r#"trap '' XFSZ; ulimit -d {} && exec "$0" "$@""#, memory_limit_kib(service));
        let mut command = Command::new("/bin/sh");
        command.env_clear().args(["-c", &script]).arg(plane.folder().join(service));
        command.env("POD_NAME", &name).arg("--kubeconfig").arg(kubeconfig);
        command.args(self.pki.expand(&[EVERY_SERVICE, shared].concat())).args(own);
        Replica::start(&name, command, proxy)
    }
}

/// Sends reviews to the replicas that are ready, a moment late, as a Service does.
async fn keep_endpoints(
    webhooks: [(Arc<Replica>, SocketAddr); 2],
    backends: Arc<std::sync::Mutex<Vec<SocketAddr>>>,
) {
    loop {
        let mut ready = Vec::new();
        for (replica, address) in &webhooks {
            let answer = timeout(Duration::from_secs(2), replica.get("/readyz")).await;
            ready.extend(matches!(answer, Ok(Ok(_))).then_some(*address));
        }
        if !ready.is_empty() {
            *backends.lock().unwrap() = ready;
        }
        sleep(Duration::from_secs(1)).await;
    }
}
