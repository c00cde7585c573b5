//! Scrapes every API server: each at its own address, or else through the usual one.
//!
//! Baselines belong to the process that a page came from and not to its address, so it does not
//! matter by which way, or how often, a server is reached.
//!
//! The source is down if 20 rounds together miss a server. Two servers that started in the same
//! hundredth of a second look like one, and the higher of their counts is taken.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use futures::future::join_all;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Client;
use kube::client::Body;
use purser_controller::{Collection, list};
use purser_service::{Cluster, error_chain};
use purser_stats_core::Collector;
use tokio::time::{Duration, Instant};

use super::SourceSink;
use super::page::Page;
use super::round::{SourceRound, host_and_port};

const MAX_SERVERS: usize = 16;
/// Where the servers are hidden, each attempt would hold up the round until its timeout.
const RETRY_UNREACHABLE_AFTER: Duration = Duration::from_secs(300);
/// Through a load balancer, chance alone would seldom miss a server for this many rounds.
const RECENT_ROUNDS: usize = 20;
const START_HEADER: &str = "Process-Start-Time-Unix";

pub(super) struct ApiServers {
    cluster: Cluster,
    usual: Client,
    direct: BTreeMap<String, Server>,
    /// How many the cluster has, which may be more than are read.
    listed: usize,
    /// The processes that each of the last rounds reached.
    recent: VecDeque<BTreeSet<u64>>,
}

struct Server {
    client: Client,
    ever_reached: bool,
    skip_until: Instant,
}

impl ApiServers {
    pub(super) fn new(cluster: Cluster) -> Result<Self, purser_service::Error> {
        let usual = cluster.separate_client(None)?;
        Ok(Self { usual, cluster, direct: BTreeMap::new(), listed: 0, recent: VecDeque::new() })
    }

    pub(super) async fn read(&mut self, sink: &SourceSink) -> SourceRound {
        self.find_servers().await;
        let expected = self.direct.len().max(1);
        let direct = self.direct.iter_mut().map(|(address, server)| server.scrape(address, sink));
        let direct: Vec<_> = join_all(direct).await.into_iter().flatten().collect();
        let all_answered = direct.len() == expected;
        let (mut processes, mut problem) = (BTreeSet::from_iter(direct), None);

        // A load balancer chooses at random, so a server that is missed now is read in a later round.
        for _ in (0..2 * expected - 1).filter(|_| !all_answered) {
            match scrape(&self.usual, sink).await {
                Ok(process) => _ = processes.insert(process),
                Err(error) => problem = Some(error),
            }
            if problem.is_some() || processes.len() >= expected {
                break;
            }
        }
        let reached = processes.len();
        self.recent.push_front(processes);
        self.recent.truncate(RECENT_ROUNDS);
        let lately = BTreeSet::from_iter(self.recent.iter().flatten()).len();
        if self.listed > MAX_SERVERS {
            problem =
                Some(format!("only {MAX_SERVERS} of {} API servers can be read", self.listed));
        } else if self.recent.len() == RECENT_ROUNDS && lately < expected {
            problem.get_or_insert(format!("only {lately} of {expected} API servers are reached"));
        }
        SourceRound { expected: expected.max(self.listed), reached, problem }
    }

    /// Keeps the last list if the new one cannot be had.
    async fn find_servers(&mut self) {
        let slices = Collection::of::<EndpointSlice>(&self.cluster.client, Some("default"));
        let slices = slices.labels("kubernetes.io/service-name=kubernetes").json();
        let listed: BTreeSet<_> = match list(slices).await {
            Ok(slices) => slices.iter().flat_map(addresses).collect(),
            Err(error) => {
                return tracing::debug!(error = error_chain(&error), "cannot list the API servers");
            }
        };
        self.listed = listed.len();
        let addresses: BTreeSet<_> = listed.into_iter().take(MAX_SERVERS).collect();
        self.direct.retain(|address, _| addresses.contains(address));
        for address in addresses {
            if !self.direct.contains_key(&address)
                && let Ok(client) = self.cluster.separate_client(Some(&address))
            {
                let server = Server { client, ever_reached: false, skip_until: Instant::now() };
                self.direct.insert(address, server);
            }
        }
    }
}

impl Server {
    async fn scrape(&mut self, address: &str, sink: &SourceSink) -> Option<u64> {
        if Instant::now() < self.skip_until {
            return None;
        }
        let began = Instant::now();
        let outcome = scrape(&self.client, sink).await;
        self.ever_reached |= outcome.is_ok();
        if let Err(error) = &outcome {
            tracing::debug!(address, error, "cannot scrape an API server at its own address");
            if !self.ever_reached && began.elapsed() >= super::page::TIMEOUT {
                self.skip_until = Instant::now() + RETRY_UNREACHABLE_AFTER;
            }
        }
        outcome.ok()
    }
}

/// Returns which process answered.
async fn scrape(client: &Client, sink: &SourceSink) -> Result<u64, String> {
    let send = |request: http::Request<()>| client.send(request.map(|()| Body::empty()));
    let page = Page::fetch("/metrics", send).await?;
    let started = page.headers.get(START_HEADER).and_then(|time| time.to_str().ok()?.parse().ok());
    let collect = move |collector: &mut Collector<'_>| {
        collector.add_api_server(&page.into_text()?, started).map_err(|error| error.to_string())
    };
    Ok(sink.commit(collect).await.map_err(|error| error.to_string())??.0)
}

fn addresses(slice: &EndpointSlice) -> impl Iterator<Item = String> {
    let port = slice.ports.iter().flatten().find_map(|port| port.port);
    let endpoints = slice.endpoints.iter().filter_map(|endpoint| endpoint.addresses.first());
    endpoints.filter_map(move |host| Some(host_and_port(host, port?)))
}
