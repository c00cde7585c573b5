//! Durable statistics of what each admission policy costs and blocks.

mod api;
mod audit;
mod error;
mod history;
mod otlp;
mod sources;
mod store;
mod tls;

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use clap::builder::RangedU64ValueParser;
use futures::FutureExt;
use purser_proto::stats::v1::backup_service_server::BackupServiceServer;
use purser_proto::stats::v1::record_service_server::RecordServiceServer;
use purser_proto::stats::v1::stats_service_server::StatsServiceServer;
use purser_proto::stats::v1::violation_service_server::ViolationServiceServer;
use purser_service::{Check, Service, ServiceFlags, Shutdown};
use purser_stats_core::PolicyRegistry;

pub use self::error::Error;
use crate::api::{BackupApi, RecordApi, StatsApi, ViolationApi};
pub use crate::api::{PastReports, backfill};
use crate::audit::AuditSink;
use crate::history::HistoryFlags;
use crate::otlp::OtlpApi;
use crate::sources::{SourceFlags, Sources};
pub use crate::store::OpenError;
use crate::store::Store;

const CATCH_UP_EVERY: Duration = Duration::from_secs(1);

/// Keeps what each admission policy costs and blocks, durably and counted once
#[derive(Debug, Parser)]
#[command(name = "stats-aggregator", version = env!("PURSER_VERSION"))]
pub struct Flags {
    #[command(flatten)]
    service: ServiceFlags<7070, 9070>,

    /// Where to keep the figures: sqlite://PATH, or postgres://USER@HOST/DATABASE for any number of replicas
    #[arg(long, value_name = "URL", default_value = "sqlite://purser-stats.db")]
    store: String,

    /// How many policies are kept apart; later ones add up under "(overflow)"
    #[arg(long, value_name = "COUNT", default_value = "10000")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=PolicyRegistry::LIMIT as u64))]
    max_policies: usize,

    #[command(flatten)]
    history: HistoryFlags,

    /// Follow an API server's audit log, and the files that it is rotated to
    #[arg(long, value_name = "FILE")]
    audit_log: Option<PathBuf>,

    #[command(flatten)]
    sources: SourceFlags,
}

pub async fn run(flags: Flags, shutdown: Shutdown) -> Result<(), Error> {
    let service = Service::bind("stats-aggregator", &flags.service, shutdown.clone()).await?;
    let metrics = store::StoreMetrics::new(&service.metrics)?;
    let store =
        Store::open(&flags.store, flags.history.options(flags.max_policies), metrics).await?;
    history::note_running(&store).await;
    let store_check = service.readiness.check("store");

    let sources = Sources::new(flags.sources, flags.audit_log.is_some(), store.clone(), &service)?;
    let (cluster, standing) = (sources.cluster(), sources.standing());
    let stats =
        StatsApi::new(store.clone(), cluster, standing.clone(), &service.metrics, shutdown)?;
    let client = service.cluster.as_ref().map(|it| it.client.clone());
    let violations = ViolationApi::new(store.clone(), cluster, standing, client);
    let records = RecordApi::new(store.clone(), cluster);
    let audit = AuditSink::new(sources.audit(), &service.metrics)?;
    let otlp = OtlpApi::new(sources.pushes(), &service.metrics)?;
    let pulse = service.health.pulse("store");
    let service = service
        .with_grpc(StatsServiceServer::new(stats))
        .with_grpc(BackupServiceServer::new(BackupApi::new(store.clone())))
        .with_grpc(ViolationServiceServer::new(violations))
        .with_grpc(RecordServiceServer::new(records))
        .with_grpc(otlp)
        .with_report_routes(audit.routes())
        .with_rpc_rules(api::RPC_RULES);
    tokio::select! {
        biased;
        never = keep_up(&store, store_check) => match never {},
        never = history::maintain(&store) => match never {},
        never = audit.follow(flags.audit_log) => match never {},
        never = pulse.answer_after(|| store.heartbeat()) => match never {},
        () = store.stopped() => return Err(Error::WriterStopped),
        served = async { tokio::try_join!(service.serve(), sources.run().map(Ok)) } => served?.0,
    }
    store.close().await;
    Ok(())
}

/// Keeps an idle replica from falling far behind, and makes it unready while the database is away.
async fn keep_up(store: &Store, check: Check) -> Infallible {
    if !store.is_shared() {
        check.pass();
        return std::future::pending().await;
    }
    loop {
        match store.catch_up().await {
            Ok(()) => check.pass(),
            Err(error) => check.fail(error.to_string()),
        }
        tokio::time::sleep(CATCH_UP_EVERY).await;
    }
}
