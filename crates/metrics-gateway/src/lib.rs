//! One Prometheus endpoint for purser and the cluster.

mod api;
mod cluster_state;
mod compress;
mod console;
mod exposition;
mod gateway;
mod health;
mod outbox;
mod scrape;
mod sources;

use std::net::SocketAddr;
use std::sync::Arc;

use clap::Parser;
use clap::builder::RangedU64ValueParser;
use futures::future::OptionFuture;
use purser_proto::gateway::v1::gateway_service_server::GatewayServiceServer;
use purser_service::{Peer, Service, ServiceFlags, Shutdown};

use crate::api::GatewayApi;
use crate::cluster_state::{ClusterFlags, ClusterState};
use crate::gateway::Gateway;
use crate::sources::{ServiceName, SourceService};

const NAME: &str = "metrics-gateway";

/// Serves one Prometheus endpoint for purser and the cluster
#[derive(Debug, Parser)]
#[command(name = NAME, version = env!("PURSER_VERSION"))]
pub struct Flags {
    #[command(flatten)]
    service: ServiceFlags<7073, 9099>,

    /// Where to read policy statistics
    #[arg(long, value_name = "URL")]
    stats_aggregator: Option<Peer>,

    /// Where to read quotas
    #[arg(long, value_name = "URL")]
    quota_sync: Option<Peer>,

    /// Where to read certificate requests and CAs
    #[arg(long, value_name = "URL")]
    csr_signer: Option<Peer>,

    /// Also serve the console here, on loopback and with no login, for a port-forward
    #[arg(long, value_name = "ADDRESS")]
    console_listen: Option<SocketAddr>,

    /// The most series that a service or the cluster adds to a scrape; the rest are counted
    #[arg(long, value_name = "COUNT", default_value = "500000")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1000..))]
    max_series_per_source: usize,

    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Service(#[from] purser_service::Error),
    #[error("cannot use the config file {0}")]
    Config(purser_transport::FileError),
}

pub async fn run(flags: Flags, shutdown: Shutdown) -> Result<(), Error> {
    let config = flags.cluster.read_config().map_err(Error::Config)?;
    let mut service = Service::bind(NAME, &flags.service, shutdown).await?;
    if let Some(address) = flags.console_listen {
        service.serve_pages_locally("--console-listen", address).await?;
    }
    if let (None, Some(flag)) = (&service.cluster, flags.cluster.needs_cluster()) {
        return Err(purser_service::Error::NoCluster(flag).into());
    }
    let peers = [
        (ServiceName::Stats, flags.stats_aggregator),
        (ServiceName::Quota, flags.quota_sync),
        (ServiceName::Certs, flags.csr_signer),
    ];
    let mut sources = Vec::new();
    for (kind, peer) in peers.into_iter().filter_map(|(kind, peer)| Some((kind, peer?))) {
        let channel = service.credentials.channel(&peer).map_err(purser_service::Error::from)?;
        sources.push(SourceService::new(kind, peer, channel));
    }
    let grace = service.health.idle_deadline();
    let view =
        service.cluster.clone().map(|it| ClusterState::new(it, flags.cluster, config, grace));
    let gateway = Arc::new(Gateway::new(&service, sources, view, flags.max_series_per_source));

    let watching = gateway.cluster.as_ref().map(|it| it.watch(service.readiness.check("caches")));
    let pulse = service.health.pulse("watches");
    let service = service
        .with_grpc(GatewayServiceServer::new(GatewayApi(gateway.clone())))
        .with_metrics_page(scrape::page(gateway.clone()))
        .with_pages(console::routes(gateway.clone()));
    tokio::select! {
        served = service.serve() => Ok(served?),
        Some(never) = OptionFuture::from(watching) => match never {},
        never = pulse.answer() => match never {},
    }
}
