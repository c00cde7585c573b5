//! Nodes, Services and the like, reduced to their names and addresses as they are read.

use std::collections::HashSet;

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

#[derive(kube::Resource, Clone, Debug, Deserialize)]
#[resource(inherit = discovery::v1::EndpointSlice)]
pub(super) struct EndpointSlice {
    #[serde(deserialize_with = "lean")]
    metadata: ObjectMeta,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Clone, Debug, Deserialize)]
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

    #[test]
    fn a_slice_is_read_whatever_its_managed_fields_hold() {
        let metadata = json!({"managedFields": [{"time": "9999-12-31T23:59:59Z"}]});
        for (endpoints, count) in [(json!([{"addresses": ["10.0.0.1"]}]), 1), (json!(null), 0)] {
            let slice = json!({"metadata": metadata, "endpoints": endpoints});
            assert_eq!(from_value::<EndpointSlice>(slice).unwrap().hosts().len(), count);
        }
    }
}
