//! Nodes, Services and the like, reduced to their names and addresses as they are read.

use ipnet::IpNet;
use k8s_openapi::api::{core, discovery, networking};
use kube::api::ObjectMeta;
use purser_certs_core::serving::Host;
use serde::Deserialize;

use crate::metadata::lean;

#[derive(kube::Resource, Clone, Debug, Deserialize)]
#[resource(inherit = core::v1::Node)]
pub(super) struct Node {
    #[serde(deserialize_with = "lean")]
    metadata: ObjectMeta,
    #[serde(default)]
    status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    addresses: Vec<core::v1::NodeAddress>,
}

#[derive(kube::Resource, Clone, Debug, Deserialize)]
#[resource(inherit = core::v1::Service)]
pub(super) struct Service {
    #[serde(deserialize_with = "lean")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: ServiceSpec,
    #[serde(default)]
    status: ServiceStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    #[serde(rename = "externalIPs")]
    external_ips: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceStatus {
    load_balancer: core::v1::LoadBalancerStatus,
}

#[derive(kube::Resource, Clone, Debug, Deserialize)]
#[resource(inherit = networking::v1::ServiceCIDR)]
pub(super) struct ServiceCidr {
    #[serde(deserialize_with = "lean")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: networking::v1::ServiceCIDRSpec,
}

pub(super) use discovery::v1::EndpointSlice;

/// What does not parse here can match nothing in a request either.
fn hosts(texts: impl IntoIterator<Item = String>) -> Vec<Host> {
    texts.into_iter().filter_map(|text| text.trim_end_matches('.').parse().ok()).collect()
}

impl Node {
    pub(super) fn hosts(self) -> Vec<Host> {
        hosts(self.status.addresses.into_iter().map(|entry| entry.address))
    }
}

impl Service {
    pub(super) fn hosts(self) -> Vec<Host> {
        let name = self.metadata.name.unwrap_or_default();
        let names = [format!("{name}.{}", self.metadata.namespace.unwrap_or_default()), name];
        let cluster_ips = self.spec.cluster_ips.into_iter().filter(|address| address != "None");
        let ingress = self.status.load_balancer.ingress.into_iter().flatten();
        let balanced = ingress.flat_map(|entry| [entry.ip, entry.hostname]).flatten();
        hosts(names.into_iter().chain(cluster_ips).chain(self.spec.external_ips).chain(balanced))
    }
}

impl ServiceCidr {
    pub(super) fn ranges(self) -> Vec<IpNet> {
        self.spec.cidrs.iter().flatten().filter_map(|range| range.parse().ok()).collect()
    }
}

pub(super) fn endpoint_hosts(slice: EndpointSlice) -> Vec<Host> {
    hosts(slice.endpoints.into_iter().flat_map(|endpoint| endpoint.addresses))
}
