//! Reads engines that do not report to us. What their figures mean is in the core.

mod apiserver;
mod events;
mod flags;
mod gatekeeper;
mod kinds;
mod kyverno;
mod lister;
mod owners;
mod page;
mod pruner;
mod round;
mod sink;
mod standing;
mod task;

use std::time::Duration;

use purser_service::{Cluster, Service, Shutdown};
use purser_stats_core::{Source, SourceLease};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::apiserver::ApiServers;
use self::events::EventWatcher;
pub(crate) use self::flags::SourceFlags;
use self::gatekeeper::GatekeeperEvents;
use self::kyverno::KyvernoPods;
use self::lister::PolicyLister;
pub(crate) use self::page::{MAX_INPUT_BYTES, gunzip};
use self::pruner::PolicyPruner;
use self::sink::SourceMetrics;
pub(crate) use self::sink::SourceSink;
pub(crate) use self::standing::Standing;
use self::standing::StandingWatcher;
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
    events: Option<EventWatcher>,
    reports: Option<StandingWatcher>,
    standing: watch::Receiver<Standing>,
    /// The sources that have a status, and no task.
    others: Vec<Source>,
    interval: Duration,
    shutdown: Shutdown,
}

impl Sources {
    pub(crate) fn new(
        flags: SourceFlags,
        follows_audit_log: bool,
        store: Store,
        service: &Service,
    ) -> Result<Self, Error> {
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
        let cluster = |flag| service.cluster.as_ref().ok_or(purser_service::Error::NoCluster(flag));
        let wanted = wanted.into_iter().filter(|(is_on, ..)| *is_on);
        let tasks = wanted.map(|(_, flag, source)| task(source, &flags, cluster(flag)?, &pushes));
        let tasks = tasks.collect::<Result<_, _>>()?;

        let sink = |source| SourceSink { source, term: term(&flags), ..pushes.clone() };
        let gatekeepers = flags.gatekeeper_namespace.as_deref().unwrap_or("gatekeeper-system");
        let events = flags.watch_events.then(|| cluster("--watch-events")).transpose()?;
        let events =
            events.map(|it| EventWatcher::new(&it.client, sink(Source::Events), gatekeepers));
        let (published, standing) = watch::channel(Standing::NotWatched);
        let reports = (flags.watch_policy_reports || flags.watch_gatekeeper)
            .then(|| cluster("--watch-policy-reports"))
            .transpose()?;
        let reports = reports.map(|it| {
            StandingWatcher::new(
                it.client.clone(),
                sink(Source::Reports),
                flags.watch_policy_reports,
                published,
            )
        });
        let others = [
            (flags.watch_events, Source::Events),
            (flags.watch_policy_reports, Source::Reports),
            (follows_audit_log, Source::Audit),
        ];
        Ok(Self {
            others: others.into_iter().filter(|it| it.0).map(|it| it.1).collect(),
            pushes,
            tasks,
            events,
            reports,
            standing,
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

    pub(crate) fn audit(&self) -> SourceSink {
        SourceSink { source: Source::Audit, ..self.pushes.clone() }
    }

    pub(crate) fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.clone()
    }

    /// Returns after shutdown.
    pub(crate) async fn run(self) {
        let Self { pushes, tasks, events, reports, others, interval, shutdown, .. } = self;
        let mut read = Vec::from_iter(tasks.iter().map(|task| task.sink.source).chain(others));
        if !read.contains(&Source::KyvernoScrape) {
            // Pushes need no flag.
            read.push(Source::KyvernoPush);
        }
        let tasks =
            JoinSet::from_iter(tasks.into_iter().map(|task| task.run(interval, shutdown.clone())));
        // They end when this is dropped.
        let mut watchers = JoinSet::new();
        events.map(|it| watchers.spawn(it.run(interval)));
        reports.map(|it| watchers.spawn(it.run(interval)));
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

/// How long a source may be silent before it counts as down.
fn term(flags: &SourceFlags) -> Duration {
    3 * flags.scrape_interval + page::TIMEOUT
}

fn task(
    source: Source,
    flags: &SourceFlags,
    cluster: &Cluster,
    pushes: &SourceSink,
) -> Result<Task, purser_service::Error> {
    let term = term(flags);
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
        Source::KyvernoScrape => Reader::KyvernoPods(
            KyvernoPods::new(client, &flags.kyverno_namespace, &flags.kyverno_selector)?.into(),
        ),
        Source::GatekeeperEvents => Reader::GatekeeperEvents(GatekeeperEvents::watch(
            &client,
            flags.gatekeeper_namespace.as_deref(),
        )),
        _ => Reader::KyvernoPushes,
    })
}
