//! Keeps what the approval of kubelet serving certificates needs to know of the cluster.

mod index;
mod objects;

use std::collections::HashSet;
use std::convert::Infallible;
use std::fmt::Debug;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use kube::api::ListParams;
use kube::{Api, Client, Resource};
use parking_lot::RwLock;
use purser_certs_core::serving::{ClusterHosts, Host, Policy};
use purser_certs_core::{Check, Checks, Request, Requester};
use purser_controller::{Cache, CacheState, ObjectKey};
use purser_service::Cluster;
use serde::de::DeserializeOwned;

use self::index::{Change, HostIndex};
use self::objects::{EndpointSlice, Node, Service, ServiceCidr};
use crate::plan::Step;

/// Whose requests a change in the cluster may have made approvable.
pub(crate) enum Affected<'a> {
    Node(&'a str),
    Anyone,
}

/// Why requests cannot be judged now.
enum NotSynced {
    Starting,
    Failing(String),
}

#[derive(Default)]
struct Indexed {
    cache: Cache<Vec<Host>>,
    index: RwLock<HostIndex>,
}

pub(crate) struct ServingApprover {
    client: Client,
    policy: Policy,
    nodes: Indexed,
    services: Indexed,
    api_servers: Cache<Vec<Host>>,
    /// Only grows: an API server leaves its endpoints while it restarts, and keeps its address.
    api_servers_seen: RwLock<HashSet<Host>>,
    service_cidrs: Cache<Vec<IpNet>>,
    given_service_ranges: Vec<IpNet>,
}

impl ServingApprover {
    pub(crate) fn new(cluster: &Cluster, mut policy: Policy, service_ranges: &[IpNet]) -> Self {
        policy.api_servers.extend(cluster.server_host.trim_matches(['[', ']']).parse().ok());
        Self {
            client: cluster.client.clone(),
            policy,
            nodes: Indexed::default(),
            services: Indexed::default(),
            api_servers: Cache::default(),
            api_servers_seen: RwLock::default(),
            service_cidrs: Cache::default(),
            given_service_ranges: service_ranges.to_vec(),
        }
    }

    pub(crate) async fn follow(&self, recheck: impl Fn(Affected<'_>)) -> Infallible {
        let (client, all) = (|| self.client.clone(), ListParams::default);
        let nodes = self.nodes.follow(Api::all(client()), all(), Node::hosts, |node, change| {
            recheck(if change == Change::Lost { Affected::Anyone } else { Affected::Node(node) });
        });
        let when_lost = |_: &str, change| {
            if change == Change::Lost {
                recheck(Affected::Anyone);
            }
        };
        let services = self.services.follow(Api::all(client()), all(), Service::hosts, when_lost);
        let api_servers = self.api_servers.follow(
            Api::<EndpointSlice>::namespaced(client(), "default"),
            all().labels("kubernetes.io/service-name=kubernetes"),
            |slice: EndpointSlice| Some(slice.hosts()),
            |change| {
                if let Some(hosts) = change.new {
                    self.api_servers_seen.write().extend(hosts.iter().cloned());
                    recheck(Affected::Anyone);
                }
            },
        );
        let ranges = |cidr: ServiceCidr| Some(cidr.ranges());
        let ranges = self
            .service_cidrs
            .follow(Api::all(client()), all(), ranges, |_| recheck(Affected::Anyone));
        tokio::select! {
            never = nodes => never,
            never = services => never,
            never = api_servers => never,
            never = ranges => never,
            never = self.watch_sync_states(&recheck) => never,
        }
    }

    /// Requests that waited for the caches are looked at again once these work.
    async fn watch_sync_states(&self, recheck: &impl Fn(Affected<'_>)) -> Infallible {
        let mut nodes = self.nodes.cache.subscribe();
        let mut services = self.services.cache.subscribe();
        let mut api_servers = self.api_servers.subscribe();
        let mut ranges = self.service_cidrs.subscribe();
        loop {
            recheck(Affected::Anyone);
            tokio::select! {
                _ = nodes.changed() => {}
                _ = services.changed() => {}
                _ = api_servers.changed() => {}
                _ = ranges.changed() => {}
            }
        }
    }

    /// A cache that is not being updated may lack the very object that forbids a name.
    fn not_synced(&self) -> Option<NotSynced> {
        // ServiceCIDR is served from Kubernetes 1.33 on.
        let ranges = Some(self.service_cidrs.state()).filter(|state| !state.kind_missing);
        let states =
            [self.nodes.cache.state(), self.services.cache.state(), self.api_servers.state()];
        states.into_iter().chain(ranges).find_map(|state| match state {
            CacheState { error: Some(error), .. } => Some(NotSynced::Failing(error)),
            CacheState { synced, .. } => (!synced).then_some(NotSynced::Starting),
        })
    }

    pub(crate) fn review(&self, request: &Request, requester: Requester<'_>) -> (Checks, Step) {
        let held_up =
            |detail, remedy| Checks::from_iter([Check::fail("inventory", detail, remedy)]);
        match self.not_synced() {
            Some(NotSynced::Starting) => {
                (held_up("Nodes and Services are being listed".into(), "wait a moment"), Step::Wait)
            }
            Some(NotSynced::Failing(error)) => {
                (held_up(error, "check csr-signer's roles"), Step::Stall("CannotWatch"))
            }
            None => {
                let checks = self.policy.review(request, requester, self);
                let approve = Step::Approve(
                    "Auto approving kubelet serving certificate for the node's own names.",
                );
                let step = checks.first_failure().map_or(approve, |_| Step::Refuse);
                (checks, step)
            }
        }
    }
}

impl Indexed {
    async fn follow<K>(
        &self,
        api: Api<K>,
        selectors: ListParams,
        hosts: impl Fn(K) -> Vec<Host>,
        changed: impl Fn(&str, Change),
    ) -> Infallible
    where
        K: Resource + Clone + Debug + DeserializeOwned,
    {
        let update = |change: purser_controller::Change<ObjectKey, Arc<Vec<Host>>>| {
            let owner = change.key.to_string();
            let (old, new) = (change.old.as_deref(), change.new.as_deref());
            let change = self.index.write().replace(
                &owner,
                old.map(|old| &old[..]),
                new.map(|new| &new[..]),
            );
            changed(&owner, change);
        };
        self.cache.follow(api, selectors, |object| Some(hosts(object)), update).await
    }

    fn owner(&self, host: &Host, wanted: impl Fn(&str) -> bool) -> Option<String> {
        self.index.read().owners(host).find(|owner| wanted(owner)).map(str::to_owned)
    }
}

impl ClusterHosts for ServingApprover {
    fn node_exists(&self, node: &str) -> bool {
        self.nodes.cache.get(&ObjectKey::new("", node)).is_some()
    }

    fn node_lists(&self, node: &str, host: &Host) -> bool {
        self.nodes.index.read().is_owner(node, host)
    }

    fn other_node_listing(&self, node: &str, host: &Host) -> Option<String> {
        self.nodes.owner(host, |owner| owner != node)
    }

    fn service(&self, host: &Host) -> Option<String> {
        self.services.owner(host, |_| true)
    }

    fn is_in_service_range(&self, address: IpAddr) -> bool {
        let within = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
        within(&self.given_service_ranges)
            || self.service_cidrs.read(|all| all.range(..).any(|(_, ranges)| within(ranges)))
    }

    fn is_api_server(&self, host: &Host) -> bool {
        self.api_servers_seen.read().contains(host)
    }
}
