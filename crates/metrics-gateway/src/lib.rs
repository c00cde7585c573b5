//! One Prometheus endpoint for purser and the cluster.

mod api;
mod exposition;
mod scrape;
mod sources;

use std::sync::Arc;

use clap::Parser;
use purser_proto::gateway::v1::gateway_service_server::GatewayServiceServer;
use purser_service::{Peer, Service, ServiceFlags, Shutdown};

use crate::api::GatewayApi;
use crate::sources::{Kind, Source};

/// Serves one Prometheus endpoint for purser and the cluster
#[derive(Debug, Parser)]
#[command(name = "metrics-gateway", version)]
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
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Service(#[from] purser_service::Error),
}

pub async fn run(flags: Flags, shutdown: Shutdown) -> Result<(), Error> {
    let service = Service::bind("metrics-gateway", &flags.service, shutdown).await?;
    let peers = [
        (Kind::Stats, flags.stats_aggregator),
        (Kind::Quota, flags.quota_sync),
        (Kind::Certs, flags.csr_signer),
    ];
    let mut sources = Vec::new();
    for (kind, peer) in peers.into_iter().filter_map(|(kind, peer)| Some((kind, peer?))) {
        let channel = service.credentials.channel(&peer).map_err(purser_service::Error::from)?;
        sources.push(Source::new(kind, peer, channel));
    }
    let sources: Arc<[Source]> = sources.into();

    let api = GatewayApi::new(sources.clone(), service.status.clone());
    let page = scrape::page(sources, service.metrics.clone());
    Ok(service.with_grpc(GatewayServiceServer::new(api)).with_metrics_page(page).serve().await?)
}
