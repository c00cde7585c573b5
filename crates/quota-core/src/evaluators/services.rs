//! What a Service uses: load balancers and node ports.

use serde::Deserialize;

use super::Evaluator;
use crate::model::Meta;
use crate::scope::ScopeAttributes;
use crate::usage::{Key, Usage};
use crate::{DecodeError, Object, Quantity, Rules};

const NODE_PORTS: &str = "services.nodeports";
const LOAD_BALANCERS: &str = "services.loadbalancers";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Service {
    metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    r#type: String,
    ports: Vec<Port>,
    allocate_load_balancer_node_ports: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    node_port: i32,
}

pub(super) struct Services;

impl Evaluator for Services {
    fn kind(&self) -> &'static str {
        "services"
    }

    fn match_name(&self, name: &str) -> Option<Key> {
        let mut names = [NODE_PORTS, LOAD_BALANCERS].into_iter();
        names.find(|known| *known == name).map(Key::from)
    }

    fn evaluate(&self, json: &str, _: Rules) -> Result<Object, DecodeError> {
        let Service { metadata, spec } = serde_json::from_str(json)?;
        let node_ports = match (spec.r#type.as_str(), spec.allocate_load_balancer_node_ports) {
            ("LoadBalancer", Some(false)) => {
                spec.ports.iter().filter(|port| port.node_port != 0).count()
            }
            ("LoadBalancer" | "NodePort", _) => spec.ports.len(),
            _ => 0,
        };
        let mut usage = Usage::default();
        usage.add("count/services", Quantity::ONE);
        usage.add(NODE_PORTS, Quantity::ONE.times(node_ports as u64));
        if spec.r#type == "LoadBalancer" {
            usage.add(LOAD_BALANCERS, Quantity::ONE);
        }
        Ok(Object::new(metadata, usage, ScopeAttributes::default()))
    }
}
