//! Who created a request, as the API server recorded it.

use purser_kubernetes_core::{is_dns_label, is_dns_name};

pub(crate) const NODE_PREFIX: &str = "system:node:";
pub(crate) const NODES_GROUP: &str = "system:nodes";

#[derive(Clone, Copy, Debug)]
pub struct Requester<'a> {
    pub username: &'a str,
    pub groups: &'a [String],
}

impl<'a> Requester<'a> {
    /// The name of the node, if a node is asking.
    pub fn node(&self) -> Option<&'a str> {
        let name = self.username.strip_prefix(NODE_PREFIX)?;
        (!name.is_empty() && self.groups.iter().any(|group| group == NODES_GROUP)).then_some(name)
    }

    /// The namespace and the name, if a service account is asking.
    pub(crate) fn service_account(&self) -> Option<(&'a str, &'a str)> {
        let (namespace, name) =
            self.username.strip_prefix("system:serviceaccount:")?.split_once(':')?;

        (is_dns_label(namespace) && is_dns_name(name)).then_some((namespace, name))
    }
}
