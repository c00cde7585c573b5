//! Runs the services with the flags that their own binaries would take.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use purser_dev_cluster::Port;
use purser_proto::gateway::v1::ListServicesRequest;
use purser_proto::gateway::v1::gateway_service_client::GatewayServiceClient;
use purser_service::Shutdown;
use purser_service::process::note;
use tonic::transport::{Channel, Endpoint};

use super::control_plane::Cluster;

#[derive(Clone, Copy)]
pub struct Listeners {
    pub name: &'static str,
    pub grpc: SocketAddr,
    pub http: SocketAddr,
}

pub struct Addresses {
    pub stats: Listeners,
    pub quota: Listeners,
    pub certs: Listeners,
    pub gateway: Listeners,
    /// Empty with the usual ports.
    reserved: Vec<Port>,
}

impl Addresses {
    pub fn choose(free_ports: bool) -> anyhow::Result<Self> {
        let mut reserved = Vec::new();
        let mut address = |usual: u16| -> anyhow::Result<SocketAddr> {
            if free_ports {
                return Ok(reserved.push_mut(Port::reserve()?).address());
            }
            let usual = SocketAddr::from((Ipv4Addr::LOCALHOST, usual));
            anyhow::ensure!(
                Port::is_free(usual),
                "{usual} is in use: stop what listens there, or add --free-ports"
            );
            Ok(usual)
        };
        let mut listeners = |name, grpc, http| {
            anyhow::Ok(Listeners { name, grpc: address(grpc)?, http: address(http)? })
        };
        Ok(Self {
            stats: listeners("stats-aggregator", 7070, 9070)?,
            quota: listeners("quota-sync", 7071, 9071)?,
            certs: listeners("csr-signer", 7072, 9072)?,
            gateway: listeners("metrics-gateway", 7073, 9099)?,
            reserved,
        })
    }

    pub fn are_usual(&self) -> bool {
        self.reserved.is_empty()
    }

    /// Gives up after `time_limit`, since a cluster that refuses us is no reason to stay silent.
    pub async fn wait_until_ready(&self, time_limit: Duration) {
        let ready = async {
            while self.all_ready().await != Some(true) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        if tokio::time::timeout(time_limit, ready).await.is_err() {
            note("Not every service is ready yet; `purser status` says why.");
        }
    }

    async fn all_ready(&self) -> Option<bool> {
        let mut gateway = GatewayServiceClient::new(self.gateway.channel().ok()?);
        let services =
            gateway.list_services(ListServicesRequest {}).await.ok()?.into_inner().services;
        Some(services.into_iter().all(|service| service.status.is_some_and(|status| status.ready)))
    }
}

impl Listeners {
    pub fn channel(&self) -> anyhow::Result<Channel> {
        Ok(Endpoint::from_shared(format!("http://{}", self.grpc))?.connect_lazy())
    }

    /// The flag that tells another service, or the CLI, where this one is.
    fn as_peer(&self) -> String {
        format!("--{}={}", self.name, self.grpc)
    }

    async fn run<F: Parser, E: std::error::Error + Send + Sync + 'static>(
        &self,
        run: impl AsyncFnOnce(F, Shutdown) -> Result<(), E>,
        flags: &[&[String]],
        shutdown: &Shutdown,
    ) -> anyhow::Result<()> {
        let own = [
            self.name.into(),
            format!("--grpc-listen={}", self.grpc),
            format!("--http-listen={}", self.http),
        ];
        let flags = F::try_parse_from(own.into_iter().chain(flags.concat()))?;
        Box::pin(run(flags, shutdown.clone())).await.context(self.name)
    }
}

pub async fn run(
    addresses: &Addresses,
    store: &str,
    cluster: &Cluster,
    shutdown: &Shutdown,
) -> anyhow::Result<()> {
    let Addresses { stats, quota, certs, gateway, .. } = addresses;
    let kubeconfig = cluster.kubeconfig();
    // Spelled out even when absent, so that KUBECONFIG cannot name a cluster that nobody asked for.
    let in_cluster = [kubeconfig
        .as_ref()
        .map_or("--no-cluster".into(), |path| format!("--kubeconfig={}", path.display()))];
    let mut store = vec![format!("--store={store}")];
    // Another cluster may not grant the rights for these.
    if let Cluster::Throwaway(own) = cluster {
        store.extend(
            ["--scrape-apiserver", "--scrape-interval=5s", "--watch-events"].map(String::from),
        );
        store.push(format!("--audit-log={}", own.audit_log.display()));
    }
    let sources: &[_] = if kubeconfig.is_some() { &[stats, quota, certs] } else { &[stats] };
    let sources: Vec<_> = sources.iter().map(|source| source.as_peer()).collect();

    // Its own stop, so that the controllers can still report their last decisions.
    let stop_aggregator = Shutdown::new();
    let controllers = async {
        let _then_stop = stop_aggregator.drop_guard_ref();
        if kubeconfig.is_none() {
            shutdown.cancelled().await;
            return Ok(());
        }
        // Without an election, which could take the Lease from a purser that is installed there.
        let controller = [stats.as_peer(), "--leader-elect=false".into()];
        let webhook = Port::reserve()?;
        let (managing, signing) = powers(cluster, &webhook);
        let (quota_flags, certs_flags) =
            ([&in_cluster[..], &controller, &managing], [&in_cluster[..], &controller, &signing]);
        tokio::try_join!(
            quota.run(purser_quota_sync::run, &quota_flags, shutdown),
            certs.run(purser_csr_signer::run, &certs_flags, shutdown),
        )
        .map(drop)
    };
    let (stats_flags, gateway_flags) = ([&in_cluster[..], &store], [&in_cluster[..], &sources]);
    tokio::try_join!(
        stats.run(purser_stats_aggregator::run, &stats_flags, &stop_aggregator),
        controllers,
        gateway.run(purser_metrics_gateway::run, &gateway_flags, shutdown),
    )
    .map(drop)
}

/// The flags that let quota-sync and csr-signer write. They get them only in our own cluster.
fn powers(cluster: &Cluster, webhook: &Port) -> (Vec<String>, Vec<String>) {
    let Cluster::Throwaway(own) = cluster else { return Default::default() };
    let plane = own.plane.borrow();
    let signing = vec![
        format!("--cluster-signing-cert-file={}", plane.ca_cert_file().display()),
        format!("--cluster-signing-key-file={}", plane.ca_key_file().display()),
        "--approve-node-clients".into(),
        "--clean-requests".into(),
        "--signer-domains=example.com".into(),
    ];
    let managing = vec![
        "--resource-quotas=manage".into(),
        "--usage-interval=10s".into(),
        format!("--webhook-listen={webhook}"),
        format!("--webhook-url=https://{webhook}"),
    ];
    (managing, signing)
}
