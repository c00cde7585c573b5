//! Durable statistics of what each admission policy costs and blocks.

mod api;
mod store;

use clap::Parser;
use clap::builder::RangedU64ValueParser;
use purser_proto::stats::v1::stats_service_server::StatsServiceServer;
use purser_service::{Service, ServiceFlags, Shutdown};
use purser_stats_core::Directory;

use crate::api::StatsApi;
pub use crate::store::OpenError;

/// Keeps what each admission policy costs and blocks, durably and counted once
#[derive(Debug, Parser)]
#[command(name = "stats-aggregator", version)]
pub struct Flags {
    #[command(flatten)]
    service: ServiceFlags<7070, 9070>,

    /// Where to keep the figures: sqlite://PATH
    #[arg(long, value_name = "URL", default_value = "sqlite://purser-stats.db")]
    store: String,

    /// How many policies are kept apart; later ones add up under "(overflow)"
    #[arg(long, value_name = "COUNT", default_value = "10000")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=Directory::LIMIT as u64))]
    max_policies: usize,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Service(#[from] purser_service::Error),
    #[error("cannot register a metric")]
    Metrics(#[from] prometheus::Error),
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error("the store's writer stopped")]
    WriterStopped,
}

pub async fn run(flags: Flags, shutdown: Shutdown) -> Result<(), Error> {
    let service = Service::bind("stats-aggregator", &flags.service, shutdown.clone()).await?;
    let store =
        store::open(&flags.store, flags.max_policies, store::Meters::new(&service.metrics)?)
            .await?;
    service.readiness.check("store").pass();

    let api = StatsApi::new(store.clone(), &service.metrics, shutdown)?;
    let pulse = service.health.pulse("store");
    tokio::select! {
        never = pulse.answer_after(|| store.heartbeat()) => match never {},
        served = service.with_grpc(StatsServiceServer::new(api)).serve() => served?,
        () = store.stopped() => return Err(Error::WriterStopped),
    }
    store.close().await;
    Ok(())
}
