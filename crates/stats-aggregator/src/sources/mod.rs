//! Reads engines that do not report to us. What their figures mean is in the core.

mod apiserver;
mod flags;
mod gatekeeper;
mod kyverno;
mod lister;
mod page;
mod pruner;
mod round;
mod sink;
mod task;

use std::time::Duration;

use purser_service::{Cluster, Service, Shutdown};
use purser_stats_core::{Source, SourceLease};
use tokio::task::JoinSet;

use self::apiserver::ApiServers;
pub(crate) use self::flags::SourceFlags;
use self::gatekeeper::GatekeeperEvents;
use self::kyverno::KyvernoPods;
use self::lister::PolicyLister;
pub(crate) use self::page::{MAX_INPUT_BYTES, gunzip};
use self::pruner::PolicyPruner;
use self::sink::SourceMetrics;
pub(crate) use self::sink::SourceSink;
use self::task::{Reader, Task};
use crate::Error;
use crate::store::Store;

/// Kyverno pushes every 2 s, but a collector in between may hold points for a minute.
const PUSH_TERM: Duration = Duration::from_secs(90);
/// How often expired entries are deleted. Sources renew their baselines before the first time.
const FORGET_EVERY: Duration = Duration::from_secs(600);

pub(crate) struct Sources {
    pushes: SourceSink,
    tasks: Vec<Task>,
    interval: Duration,
    shutdown: Shutdown,
}

impl Sources {
    pub(crate) fn new(flags: SourceFlags, store: Store, service: &Service) -> Result<Self, Error> {
        let pushes = SourceSink {
            source: Source::KyvernoPush,
            store,
            cluster: flags.cluster.as_str().into(),
            term: PUSH_TERM,
            lease: None,
            policies: Default::default(),
            policies_listed: Shutdown::new(),
            push_noted: Default::default(),
            metrics: SourceMetrics::new(&service.metrics)?,
        };
        if !(flags.scrape_kyverno || flags.watch_kyverno_policies) {
            pushes.policies_listed.cancel();
        }
        let wanted = [
            (flags.scrape_apiserver, "--scrape-apiserver", Source::ApiServer),
            (flags.scrape_kyverno, "--scrape-kyverno", Source::KyvernoScrape),
            (
                flags.watch_kyverno_policies && !flags.scrape_kyverno,
                "--watch-kyverno-policies",
                Source::KyvernoPush,
            ),
            (flags.watch_gatekeeper, "--watch-gatekeeper", Source::GatekeeperEvents),
        ];
        let tasks = wanted.into_iter().filter(|(is_on, ..)| *is_on).map(|(_, flag, source)| {
            let cluster = service.cluster.as_ref().ok_or(purser_service::Error::NoCluster(flag))?;
            task(source, &flags, cluster, &pushes)
        });
        let tasks = tasks.collect::<Result<_, _>>()?;
        Ok(Self {
            pushes,
            tasks,
            interval: flags.scrape_interval,
            shutdown: service.shutdown.clone(),
        })
    }

    pub(crate) fn cluster(&self) -> &str {
        self.pushes.cluster()
    }

    pub(crate) fn pushes(&self) -> SourceSink {
        self.pushes.clone()
    }

    /// Returns after shutdown.
    pub(crate) async fn run(self) {
        let Self { pushes, tasks, interval, shutdown } = self;
        let mut read = Vec::from_iter(tasks.iter().map(|task| task.sink.source));
        if !read.contains(&Source::KyvernoScrape) {
            // Pushes need no flag.
            read.push(Source::KyvernoPush);
        }
        let tasks =
            JoinSet::from_iter(tasks.into_iter().map(|task| task.run(interval, shutdown.clone())));
        let forget = async {
            // The store logs its failures, and the next time makes up for them.
            loop {
                // Again each time, as an older replica may still have read what is now turned off.
                let (cluster, read) = (pushes.cluster.clone(), read.clone());
                let _ =
                    pushes.store.change_statuses(move |it, _| it.keep_only(&cluster, &read)).await;
                tokio::time::sleep(FORGET_EVERY).await;
                let _ = pushes.store.forget_expired().await;
            }
        };
        tokio::join!(tasks.join_all(), shutdown.run_until_cancelled(forget));
    }
}

fn task(
    source: Source,
    flags: &SourceFlags,
    cluster: &Cluster,
    pushes: &SourceSink,
) -> Result<Task, purser_service::Error> {
    let term = 3 * flags.scrape_interval + page::TIMEOUT;
    let lease = SourceLease::new(&flags.cluster, source, rand::random(), term);
    let mut sink = SourceSink { source, term, lease: Some(lease), ..pushes.clone() };
    if !matches!(source, Source::KyvernoPush | Source::KyvernoScrape) {
        // Only Kyverno's sources share their list of policies with the receiver of pushes.
        (sink.policies, sink.policies_listed) = Default::default();
    }
    Ok(Task {
        reader: reader(source, flags, cluster)?,
        lister: PolicyLister::new(cluster.client.clone(), sink.cluster.clone(), source),
        pruner: PolicyPruner::new(flags.retire_after),
        sink,
        lease,
        problem: None,
    })
}

fn reader(
    source: Source,
    flags: &SourceFlags,
    cluster: &Cluster,
) -> Result<Reader, purser_service::Error> {
    let client = cluster.client.clone();
    Ok(match source {
        Source::ApiServer => Reader::ApiServers(ApiServers::new(cluster.clone())?.into()),
        Source::KyvernoPush => Reader::KyvernoPushes,
        Source::KyvernoScrape => Reader::KyvernoPods(
            KyvernoPods::new(client, &flags.kyverno_namespace, &flags.kyverno_selector)?.into(),
        ),
        Source::GatekeeperEvents => Reader::GatekeeperEvents(GatekeeperEvents::watch(
            &client,
            flags.gatekeeper_namespace.as_deref(),
        )),
    })
}
