//! Approval of kubelet serving certificates.
//!
//! A node writes its own status, so what it lists there can only count against a request. What
//! counts for one is the operator's [`Policy`]: name templates, address ranges and grants.

mod policy;
#[cfg(test)]
pub(crate) mod tests;

use std::net::IpAddr;

use policy::Variable;
pub use policy::{Grant, Host, NameTemplate, Policy, PolicyError};

use crate::{Check, Checks, Request, Requester, quote};

/// A kubelet asks for a handful. More are left to a person.
const MAX_NAMES: usize = 64;

/// What the cluster says about names and addresses.
pub trait ClusterHosts {
    fn node_exists(&self, node: &str) -> bool;
    /// A node besides `node` whose name has this first label.
    fn other_node_with_host(&self, node: &str, label: &str) -> Option<String>;
    /// Whether the node lists the host in its status.
    fn node_lists(&self, node: &str, host: &Host) -> bool;
    /// A node besides `node` that lists the host in its status.
    fn other_node_listing(&self, node: &str, host: &Host) -> Option<String>;
    /// A Service that answers to the host: to an address, `name.namespace` or a bare `name`.
    fn service(&self, host: &Host) -> Option<String>;
    /// Whether the address lies where Services get theirs.
    fn is_in_service_range(&self, address: IpAddr) -> bool;
    fn is_api_server(&self, host: &Host) -> bool;
}

const BY_HAND: &str = "if the request is right all the same, approve it by hand";

impl Policy {
    /// Whether a request that is valid for the kubelet serving signer may be approved.
    pub fn review(
        &self,
        request: &Request,
        requester: Requester<'_>,
        cluster: &dyn ClusterHosts,
    ) -> Checks {
        let own_name = requester.username == request.subject.common_name;
        let Some(node) = requester.node().filter(|_| own_name) else {
            let (who, subject) = (quote(requester.username), quote(&request.subject.common_name));
            let detail = format!("the requester {who} is not the node {subject}");
            let remedy = format!("let the kubelet ask with its own credentials; {BY_HAND}");
            return Checks::from_iter([Check::fail("requester", detail, remedy)]);
        };
        let mut checks = Checks::from_iter([
            Check::pass("requester", "the requester is the node in the subject"),
            node_exists(node, cluster),
        ]);
        if request.names.len() > MAX_NAMES {
            let detail =
                format!("it holds {} names, and the limit is {MAX_NAMES}", request.names.len());
            checks.push(Check::fail("name-count", detail, BY_HAND));
            return checks;
        }
        let review = Review { policy: self, node, addresses: &request.names.addresses, cluster };
        for name in &request.names.dns {
            checks.push(match name.parse() {
                Ok(host) => review.host("node-dns-name", &host),
                Err(_) => {
                    let detail = format!("{} is a wildcard or no host name", quote(name));
                    Check::fail("node-dns-name", detail, "ask for the node's own names only")
                }
            });
        }
        for &address in &request.names.addresses {
            checks.push(review.host("node-address", &address.into()));
        }
        checks
    }
}

/// One node's request.
struct Review<'a> {
    policy: &'a Policy,
    node: &'a str,
    /// The addresses that it asks for.
    addresses: &'a [IpAddr],
    cluster: &'a dyn ClusterHosts,
}

impl Review<'_> {
    fn host(&self, rule: &'static str, host: &Host) -> Check {
        let Self { policy, node, cluster, .. } = *self;
        if let Some(owner) = self.other_owner(host) {
            let remedy = format!("take it off the node, or off its other owner; {BY_HAND}");
            return Check::fail(rule, format!("{host} belongs to {owner}"), remedy);
        }
        if policy.grantees(host).any(|grantee| grantee == node) {
            return Check::pass(rule, format!("{host} is granted to the node"));
        }
        let grant = format!("--kubelet-serving-grants={node}={host}");
        if let Some(doubt) = self.needs_grant(host) {
            let remedy = format!("if it is this node's own, pass {grant}");
            return Check::fail(rule, format!("{host} is {doubt}"), remedy);
        }
        let address = match host {
            Host::Name(name) => return self.name(rule, name, &grant),
            Host::Address(address) => address,
        };
        match policy.ranges.iter().find(|range| range.contains(address)) {
            Some(range) if cluster.node_lists(node, host) => {
                Check::pass(rule, format!("{host} is in {range} and in the Node's status"))
            }
            Some(_) => Check::fail(
                rule,
                format!("{host} is not among the Node's addresses"),
                format!("wait for the Node's status to list it, or pass {grant}"),
            ),
            None => Check::fail(
                rule,
                format!("{host} is in no allowed range and no grant"),
                format!("add a range to --kubelet-serving-cidrs, or pass {grant}"),
            ),
        }
    }

    fn name(&self, rule: &'static str, name: &str, grant: &str) -> Check {
        let templates = || self.policy.names.iter();
        let is_ours = |template: &&NameTemplate| {
            template.value_in(Variable::Node, name) == Some(self.node)
                || template.value_in(Variable::Host, name) == self.node.split('.').next()
                || template.address_in(name).is_some_and(|it| self.is_approved(&it))
        };
        if let Some(template) = templates().find(is_ours) {
            return Check::pass(rule, format!("{name} matches {template}"));
        }
        match templates().find_map(|it| it.address_in(name)) {
            Some(address) => Check::fail(
                rule,
                format!("{name} stands for {address}, which the request lacks or may not have"),
                format!("ask for that address too, from an allowed range, or pass {grant}"),
            ),
            None => Check::fail(
                rule,
                format!("{name} matches no name template and no grant"),
                format!("add a template to --kubelet-serving-dns-names, or pass {grant}"),
            ),
        }
    }

    /// Whether the request asks for an address, and may have it.
    fn is_approved(&self, address: &Host) -> bool {
        self.addresses.iter().any(|it| Host::from(*it) == *address)
            && self.host("node-address", address).passed()
    }

    /// An owner that not even a grant overrides.
    fn other_owner(&self, host: &Host) -> Option<String> {
        let reserved = match host {
            Host::Name(name) => {
                matches!(name.as_str(), "kubernetes" | "kubernetes.default")
                    || name.split('.').skip(1).any(|label| label == "svc")
            }
            Host::Address(address) => self.cluster.is_in_service_range(*address),
        };
        if let Some(service) = self.cluster.service(host).filter(|_| !host.is_bare_name()) {
            return Some(format!("the Service {service}"));
        }
        if reserved {
            return Some("the cluster's Services".to_owned());
        }
        Some(format!("the node {}", self.other_node(host)?))
    }

    fn other_node(&self, host: &Host) -> Option<String> {
        let Self { policy, node, cluster, .. } = *self;
        let by_name = || {
            let Host::Name(name) = host else { return None };
            let spelt = policy.names.iter().filter_map(|it| it.value_in(Variable::Node, name));
            spelt.chain([name.as_str()]).find(|&other| other != node && cluster.node_exists(other))
        };
        let other = policy.grantees(host).find(|&grantee| grantee != node).or_else(by_name);
        other.map(str::to_owned).or_else(|| cluster.other_node_listing(node, host))
    }

    /// Why a template or a range is not enough for this host.
    fn needs_grant(&self, host: &Host) -> Option<String> {
        let Self { policy, node, cluster, .. } = *self;
        if cluster.is_api_server(host) || policy.api_servers.contains(host) || host.is_local() {
            return Some("a way to reach the API server".to_owned());
        }
        // Any tenant can name a Service after a node, so a grant must be able to settle this.
        if let Some(service) = cluster.service(host) {
            return Some(format!("also the short name of the Service {service}"));
        }
        let Host::Name(name) = host else { return None };
        // A node's whole name is its own, whatever another's first label is.
        let mut templates = policy.names.iter().filter(|_| name != node);
        let other = templates.find_map(|template| match template.address_in(name) {
            Some(address) => self.other_node(&address),
            None => cluster.other_node_with_host(node, template.value_in(Variable::Host, name)?),
        })?;
        Some(format!("also a name that a template gives the node {other}"))
    }
}

fn node_exists(node: &str, cluster: &dyn ClusterHosts) -> Check {
    if cluster.node_exists(node) {
        return Check::pass("node-exists", "the Node exists");
    }
    let detail = format!("there is no Node {}", quote(node));
    Check::fail("node-exists", detail, "wait for the kubelet to register")
}
