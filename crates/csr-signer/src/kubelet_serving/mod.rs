//! Keeps what the approval of kubelet serving certificates needs to know of the cluster.

mod index;
mod objects;

use std::collections::HashSet;
use std::convert::Infallible;
use std::net::IpAddr;

use futures::future::select_all;
use ipnet::IpNet;
use k8s_openapi::api::{core, discovery, networking};
use kube::Client;
use parking_lot::RwLock;
use purser_certs_core::serving::{ClusterHosts, Host, Policy};
use purser_controller::{Change, Collection, Informer, JsonListWatch, ObjectKey, SyncState};
use purser_service::Cluster;

use self::index::{HostChange, HostIndex};
use self::objects::{EndpointSlice, Node, Service, ServiceCidr};

/// Whose requests a change in the cluster may have made approvable.
pub(crate) enum Affected<'a> {
    Node(&'a str),
    Anyone,
}

/// The hosts of each object of a kind, and the objects of each host.
#[derive(Default)]
struct Indexed {
    informer: Informer<Vec<Host>>,
    index: RwLock<HostIndex>,
}

pub(crate) struct ServingApprover {
    client: Client,
    pub(crate) policy: Policy,
    nodes: Indexed,
    services: Indexed,
    api_servers: Informer<Vec<Host>>,
    /// Every API server address seen. One leaves its endpoints while it restarts, and keeps its
    /// address.
    api_servers_seen: RwLock<HashSet<Host>>,
    service_cidrs: Informer<Vec<IpNet>>,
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
            api_servers: Informer::default(),
            api_servers_seen: RwLock::default(),
            service_cidrs: Informer::default(),
            given_service_ranges: service_ranges.to_vec(),
        }
    }

    /// Keeps the hosts up to date, and says whose requests each change may have made approvable.
    pub(crate) async fn watch(&self, recheck: impl Fn(Affected<'_>)) -> Infallible {
        let (client, recheck_all) = (&self.client, || recheck(Affected::Anyone));
        let nodes = Collection::of::<core::v1::Node>(client, None).json();
        let nodes = self.nodes.watch(nodes, Node::hosts, |node, change| {
            recheck(if change == HostChange::Lost {
                Affected::Anyone
            } else {
                Affected::Node(node)
            });
        });
        let services = Collection::of::<core::v1::Service>(client, None).json();
        let services = self.services.watch(services, Service::hosts, |_, change| {
            (change == HostChange::Lost).then(recheck_all);
        });
        let slices = Collection::of::<discovery::v1::EndpointSlice>(client, Some("default"));
        let slices = slices.labels("kubernetes.io/service-name=kubernetes").json();
        let api_servers = self.api_servers.run(
            slices,
            |it: EndpointSlice, _| Some(it.hosts()),
            |change| {
                self.api_servers_seen.write().extend(change.new.iter().flat_map(|it| it.to_vec()));
                recheck_all();
            },
        );
        // Before Kubernetes 1.33 there are no ServiceCIDRs.
        let cidrs = Collection::of::<networking::v1::ServiceCIDR>(client, None).optional().json();
        let ranges = self.service_cidrs.run(
            cidrs,
            |it: ServiceCidr, _| Some(it.ranges()),
            |_| recheck_all(),
        );
        // Requests that waited for an informer are looked at again, however brief its failure.
        let recoveries = async {
            let (nodes, services) = (&self.nodes.informer, &self.services.informer);
            let mut states = [
                nodes.subscribe(),
                services.subscribe(),
                self.api_servers.subscribe(),
                self.service_cidrs.subscribe(),
            ];
            loop {
                let _ = select_all(states.iter_mut().map(|state| Box::pin(state.changed()))).await;
                recheck_all();
            }
        };
        tokio::select! {
            never = recoveries => never,
            never = nodes => never,
            never = services => never,
            never = api_servers => never,
            never = ranges => never,
        }
    }

    /// The state of the first informer that is not current.
    pub(crate) fn sync_state(&self) -> SyncState {
        let (nodes, services) = (&self.nodes.informer, &self.services.informer);
        let states =
            [nodes.state(), services.state(), self.api_servers.state(), self.service_cidrs.state()];
        states.into_iter().find(|state| !state.is_current()).unwrap_or(SyncState::Synced)
    }
}

impl Indexed {
    async fn watch<K>(
        &self,
        source: JsonListWatch<K>,
        hosts: impl Fn(K) -> Vec<Host>,
        changed: impl Fn(&str, HostChange),
    ) -> Infallible {
        let update = |Change { key, old, new }: Change<Vec<Host>>| {
            let (owner, [old, new]) =
                (key.to_string(), [&old, &new].map(|it| Some(&it.as_ref()?[..])));
            let change = self.index.write().replace(&owner, old, new);
            changed(&owner, change);
        };
        self.informer.run(source, |object, _| Some(hosts(object)), update).await
    }

    fn owner(&self, host: &Host, wanted: impl Fn(&str) -> bool) -> Option<String> {
        self.index.read().owners(host).find(|owner| wanted(owner)).map(str::to_owned)
    }
}

impl ClusterHosts for ServingApprover {
    fn node_exists(&self, node: &str) -> bool {
        self.nodes.informer.get(&ObjectKey::new("", node)).is_some()
    }

    fn other_node_with_host(&self, node: &str, label: &str) -> Option<String> {
        // A slash is the character after a dot.
        let [bare, first, end] =
            ["", ".", "/"].map(|it| ObjectKey::new("", &format!("{label}{it}")));
        self.nodes.informer.read(|nodes| {
            let keys = nodes.range(bare.clone()..=bare).chain(nodes.range(first..end));
            keys.map(|(key, _)| key.name.to_string()).find(|name| name != node)
        })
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
            || self.service_cidrs.read(|all| all.values().any(|ranges| within(ranges)))
    }

    fn is_api_server(&self, host: &Host) -> bool {
        self.api_servers_seen.read().contains(host)
    }
}
