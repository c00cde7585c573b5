//! The flags that both controllers take, and the parts that are built from them.

use std::fmt::Debug;
use std::hash::Hash;
use std::time::Duration;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use futures::future::OptionFuture;
use prometheus::IntCounter;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use purser_proto::stats::v1::IssuedCertificate;
use purser_service::health::Health;
use purser_service::metrics::Metrics;
use purser_service::{Channel, Cluster, Peer, Service};
use purser_stats_client::{Stat, StatsClient};

use crate::Error;
use crate::inventory::Inventory;
use crate::{ElectionFlags, Elector, Events, Queue};

/// An upgrade restarts the aggregator too. With the other steps of a stop, this fits the default
/// --shutdown-timeout.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);
const BUFFERED_STATS: usize = 16_384;

#[derive(Args, Clone, Debug)]
pub struct ControllerFlags {
    #[command(flatten)]
    pub election: ElectionFlags,

    /// How many objects are worked on at once
    #[arg(long, value_name = "COUNT", default_value = "8")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub workers: usize,

    /// Where to report decisions, usage and issued certificates
    #[arg(long, value_name = "URL")]
    pub stats_aggregator: Option<Peer>,
}

pub struct Controller {
    pub cluster: Cluster,
    pub elector: Elector,
    pub events: Events,
    pub workers: usize,
    /// The way to --stats-aggregator.
    pub aggregator: Option<Channel>,
    inventory: Option<Inventory>,
    service: &'static str,
    health: Health,
    metrics: Metrics,
    stats: Option<StatsClient>,
}

impl Controller {
    pub fn start(service: &Service, flags: &ControllerFlags) -> Result<Self, Error> {
        let cluster = service.required_cluster()?;
        service.health.require_fresh_lease(&service.readiness);
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| service.name.into());
        // Unique to this start: a restarted pod must not take its former self's lease for its own.
        let identity = format!("{host}_{:016x}", rand::random::<u64>());
        let channel = flags
            .stats_aggregator
            .as_ref()
            .map(|peer| service.credentials.channel(peer))
            .transpose();
        let aggregator = channel.map_err(purser_service::Error::from)?;
        let stats = aggregator.clone().map(|channel| {
            StatsClient::builder(service.name).capacity(BUFFERED_STATS).start(channel)
        });
        if let Some(client) = stats.clone() {
            service.metrics.register(DroppedStats::of(client)?)?;
        }
        Ok(Self {
            elector: Elector::new(service, cluster.clone(), &flags.election, identity)?,
            events: Events::start(cluster.client.clone(), service.name, &host, &service.metrics)?,
            cluster,
            workers: flags.workers,
            aggregator,
            inventory: None,
            service: service.name,
            health: service.health.clone(),
            metrics: service.metrics.clone(),
            stats,
        })
    }

    /// A queue that the service's heartbeat passes through while it runs. The heartbeat needs no
    /// free worker, so it waits neither behind a backlog nor for the API server; a run that blocks
    /// the loop stops it.
    pub fn queue<K: Clone + Debug + Eq + Hash>(
        &self,
        name: &'static str,
    ) -> prometheus::Result<Queue<K>> {
        Queue::with_health(name, &self.metrics, Some(self.health.clone()))
    }

    /// Reports a decision, with this service as its engine. Never waits.
    pub fn record(&self, decision: Stat) {
        if let Some(stats) = &self.stats {
            stats.record(decision.engine(self.service));
        }
    }

    /// Begins to tell the aggregator that this process delivers the certificates that it issues.
    #[must_use]
    pub fn with_inventory(self) -> Self {
        Self {
            inventory: self.aggregator.clone().map(|it| Inventory::start(self.service, it)),
            ..self
        }
    }

    /// Reports an issued certificate. Never waits.
    pub fn record_certificate(&self, certificate: IssuedCertificate) {
        self.inventory.iter().for_each(|it| it.record(certificate.clone()));
    }

    /// Reports that a certificate may have been issued with no record.
    pub fn count_unrecorded_certificate(&self) {
        self.inventory.iter().for_each(|it| it.count_dropped());
    }

    /// Sends the decisions that are still buffered; the last thing that a controller does.
    pub async fn finish(&self) {
        let stats = OptionFuture::from(self.stats.as_ref().map(|it| it.shutdown(FLUSH_TIMEOUT)));
        let inventory =
            OptionFuture::from(self.inventory.as_ref().map(|it| it.finish(FLUSH_TIMEOUT)));
        if let (Some(Err(error)), _) = tokio::join!(stats, inventory) {
            tracing::warn!(%error, "some decisions were not reported");
        }
    }
}

#[derive(Clone)]
struct DroppedStats {
    client: StatsClient,
    described: IntCounter,
}

impl DroppedStats {
    fn of(client: StatsClient) -> prometheus::Result<Self> {
        Ok(Self { client, described: Self::counter()? })
    }

    fn counter() -> prometheus::Result<IntCounter> {
        IntCounter::new(
            "purser_stats_dropped_total",
            "Decisions that never reached the aggregator.",
        )
    }
}

impl Collector for DroppedStats {
    fn desc(&self) -> Vec<&Desc> {
        self.described.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let counter = Self::counter().inspect(|counter| counter.inc_by(self.client.dropped()));
        counter.map(|counter| counter.collect()).unwrap_or_default()
    }
}
