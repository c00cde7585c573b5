//! Nodes, Services and the like, reduced to their names and addresses as they are read.

use std::collections::HashSet;

use ipnet::IpNet;
use k8s_openapi::api::{core, networking};
use kube::api::ObjectMeta;
use purser_certs_core::serving::Host;
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct Node {
    #[serde(default)]
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    addresses: Vec<core::v1::NodeAddress>,
}

#[derive(Deserialize)]
pub(super) struct Service {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: ServiceSpec,
    #[serde(default)]
    status: ServiceStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    #[serde(rename = "externalIPs")]
    external_ips: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceStatus {
    load_balancer: core::v1::LoadBalancerStatus,
}

#[derive(Deserialize)]
pub(super) struct ServiceCidr {
    #[serde(default)]
    spec: networking::v1::ServiceCIDRSpec,
}

#[derive(Deserialize)]
pub(super) struct EndpointSlice {
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Deserialize)]
struct Endpoint {
    addresses: Option<Vec<String>>,
}

/// Each host once. What does not parse here can match nothing in a request either.
fn hosts(texts: impl IntoIterator<Item = String>) -> Vec<Host> {
    let mut seen = HashSet::new();
    let parsed =
        texts.into_iter().filter_map(|text| text.trim_end_matches('.').parse::<Host>().ok());
    parsed.filter(|host| seen.insert(host.clone())).collect()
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

impl EndpointSlice {
    pub(super) fn hosts(self) -> Vec<Host> {
        let endpoints = self.endpoints.into_iter().flatten();
        hosts(endpoints.flat_map(|endpoint| endpoint.addresses.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_repeated_host_is_kept_once() {
        let repeated = vec!["10.0.0.1"; 1000];
        let service =
            json!({"metadata": {"name": "a", "namespace": "b"}, "spec": {"externalIPs": repeated}});
        let expected: [Host; 3] = ["a.b", "a", "10.0.0.1"].map(|host| host.parse().unwrap());
        assert_eq!(from_value::<Service>(service).unwrap().hosts(), expected);
    }
}
