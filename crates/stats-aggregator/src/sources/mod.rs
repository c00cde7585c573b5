//! Reads engines that do not report to us. What their figures mean is in the core.

mod apiserver;
mod feed;
mod flags;
mod follower;
mod gatekeeper;
mod inventory;
mod kyverno;
mod page;
mod roster;
mod task;

use std::time::Duration;

use kube::Api;
use purser_service::{Cluster, Service, Shutdown};
use purser_stats_core::{Lease, Source};
use tokio::task::JoinSet;

use self::apiserver::ApiServers;
pub(crate) use self::feed::Feed;
use self::feed::Meters;
pub(crate) use self::flags::SourceFlags;
use self::gatekeeper::GatekeeperEvents;
use self::inventory::Inventory;
use self::kyverno::KyvernoPods;
pub(crate) use self::page::{MAX_INPUT_BYTES, gunzip};
use self::roster::Roster;
use self::task::{Reader, Task};
use crate::Error;
use crate::store::Store;

/// Kyverno pushes every 2 s, but a collector in between may hold points for a minute.
const PUSH_TERM: Duration = Duration::from_secs(90);
/// Also the wait for the first time, in which sources renew their baselines after a long stop.
const FORGET_EVERY: Duration = Duration::from_secs(600);

pub(crate) struct Sources {
    pushes: Feed,
    tasks: Vec<Task>,
    interval: Duration,
    shutdown: Shutdown,
}

/// How one reading of all of a source's processes went.
struct Round {
    expected: usize,
    reached: usize,
    problem: Option<String>,
}

impl Round {
    const WHOLE: Self = Self { expected: 1, reached: 1, problem: None };

    fn failed(problem: String) -> Self {
        Self { expected: 1, reached: 0, problem: Some(problem) }
    }
}

impl Sources {
    pub(crate) fn new(flags: SourceFlags, store: Store, service: &Service) -> Result<Self, Error> {
        let pushes = Feed {
            source: Source::KyvernoPush,
            store,
            cluster: flags.cluster.as_str().into(),
            term: PUSH_TERM,
            lease: None,
            policies: Default::default(),
            census_tried: Shutdown::new(),
            push_noted: Default::default(),
            meters: Meters::new(&service.metrics)?,
        };
        if !(flags.scrape_kyverno || flags.watch_kyverno_policies) {
            pushes.census_tried.cancel();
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

    pub(crate) fn pushes(&self) -> Feed {
        self.pushes.clone()
    }

    /// Returns after shutdown.
    pub(crate) async fn run(self) {
        let Self { pushes, tasks, interval, shutdown } = self;
        let mut read = Vec::from_iter(tasks.iter().map(|task| task.feed.source));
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
    pushes: &Feed,
) -> Result<Task, purser_service::Error> {
    let term = 3 * flags.scrape_interval + page::TIMEOUT;
    let lease = Lease::new(&flags.cluster, source, rand::random(), term);
    let mut feed = Feed { source, term, lease: Some(lease), ..pushes.clone() };
    if matches!(source, Source::ApiServer | Source::GatekeeperEvents) {
        // Only Kyverno's policies are of use to pushes.
        (feed.policies, feed.census_tried) = Default::default();
    }
    Ok(Task {
        reader: reader(source, flags, cluster)?,
        inventory: Inventory::new(cluster.client.clone(), feed.cluster.clone(), source),
        roster: Roster::new(flags.retire_after),
        feed,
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
        Source::KyvernoScrape => {
            let pods = Api::namespaced(client, &flags.kyverno_namespace);
            Reader::KyvernoPods(KyvernoPods::new(pods, &flags.kyverno_selector).into())
        }
        Source::GatekeeperEvents => {
            Reader::GatekeeperEvents(GatekeeperEvents::follow(&match &flags.gatekeeper_namespace {
                Some(namespace) => Api::namespaced(client, namespace),
                None => Api::all(client),
            }))
        }
    })
}

fn host_and_port(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
