//! What the operator vouches for.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use purser_kubernetes_core::is_dns_name;

use crate::quote;
use crate::rules::template::Template;

const VARIABLES: [(&str, Variable); 3] =
    [("node", Variable::Node), ("host", Variable::Host), ("ip", Variable::Ip)];

/// A setting that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(String);

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub names: Vec<NameTemplate>,
    /// A range cannot tell nodes apart: any node may have an address in it that no other lists.
    pub ranges: Vec<IpNet>,
    pub grants: Vec<Grant>,
    /// Ways to reach the API server that the cluster does not know of, such as a load balancer.
    pub api_servers: Vec<Host>,
}

impl Policy {
    pub(super) fn grantees<'a>(&'a self, host: &Host) -> impl Iterator<Item = &'a str> {
        self.grants.iter().filter(move |grant| grant.host == *host).map(|grant| grant.node.as_str())
    }
}

/// A DNS name or an address, in the one form in which it is compared.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    pub(super) fn is_bare_name(&self) -> bool {
        matches!(self, Self::Name(name) if !name.contains('.'))
    }

    /// Control-plane components reach the API server on their own machine.
    pub(super) fn is_local(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => address.is_loopback() || address.is_unspecified(),
        }
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }
}

/// A name that spells an address is that address, since some clients match it so.
impl FromStr for Host {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let name = text.to_ascii_lowercase();
        match text.parse::<IpAddr>() {
            Ok(address) => Ok(address.into()),
            Err(_) if is_dns_name(&name) => Ok(Self::Name(name)),
            Err(_) => {
                Err(PolicyError(format!("{} is neither a host name nor an address", quote(text))))
            }
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
        }
    }
}

/// What a name template has in it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Variable {
    /// The node's name.
    Node,
    /// The first label of the node's name.
    Host,
    /// One of the node's addresses, with dashes for its dots or colons.
    Ip,
}

/// A DNS name with one variable in it, such as `{node}.nodes.example.com`.
#[derive(Clone, Debug)]
pub struct NameTemplate {
    template: Template,
    variable: (&'static str, Variable),
}

impl NameTemplate {
    /// What `variable` must be for the template to spell `name`. `None` if it has another variable.
    pub(super) fn value_in<'n>(&self, variable: Variable, name: &'n str) -> Option<&'n str> {
        let value = self.template.capture(name, self.variable.0, &|_| None);
        value.filter(|_| self.variable.1 == variable)
    }

    /// The address for which the template spells `name`.
    pub(super) fn address_in(&self, name: &str) -> Option<Host> {
        let dashed = self.value_in(Variable::Ip, name).filter(|it| !it.contains('.'))?;
        [".", ":"]
            .iter()
            .find_map(|it| dashed.replace('-', it).parse::<IpAddr>().ok())
            .map(Host::from)
    }
}

impl FromStr for NameTemplate {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let template =
            Template::parse_host(text.trim(), &VARIABLES.map(|it| it.0)).map_err(PolicyError)?;
        let used =
            VARIABLES.into_iter().flat_map(|it| std::iter::repeat_n(it, template.count(it.0)));
        let [variable] = Vec::from_iter(used)[..] else {
            return Err(PolicyError(
                "it must hold one of {node}, {host} and {ip}, once, so that each node has its own name".into(),
            ));
        };
        Ok(Self { template, variable })
    }
}

impl fmt::Display for NameTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.template.fmt(f)
    }
}

/// One name or address for one node, written `NODE=HOST`.
#[derive(Clone, Debug)]
pub struct Grant {
    node: String,
    host: Host,
}

impl FromStr for Grant {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        match text.split_once('=') {
            Some((node, host)) if is_dns_name(node.trim()) => {
                Ok(Self { node: node.trim().to_owned(), host: host.trim().parse()? })
            }
            _ => Err(PolicyError("write NODE=NAME or NODE=ADDRESS".into())),
        }
    }
}
