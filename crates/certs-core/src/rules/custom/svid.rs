//! The names in a pod's certificate, which is an X.509 SVID.

use purser_kubernetes_core::{is_dns_label, is_dns_name};

use super::{NAMESPACE, Policy, SERVICE_ACCOUNT};
use crate::AltNames;

impl Policy {
    pub fn trust_domain(&self) -> Option<&str> {
        self.trust_domain.as_deref()
    }

    /// The SPIFFE ID, and each DNS template that the account spells in full. `None` if pods are not
    /// served, or if no account can have these names.
    pub(crate) fn pod_names(&self, namespace: &str, account: &str) -> Option<AltNames> {
        let domain =
            self.trust_domain().filter(|_| is_dns_label(namespace) && is_dns_name(account))?;
        // A dot in an account's name would let it reach into another level of a DNS name.
        let value = |variable: &str| match variable {
            NAMESPACE => Some(namespace),
            SERVICE_ACCOUNT => Some(account).filter(|name| is_dns_label(name)),
            _ => None,
        };
        let mut dns = Vec::new();
        for name in self.dns_names.iter().filter_map(|template| template.fill(&value)) {
            if is_dns_name(&name) && !dns.contains(&name) {
                dns.push(name);
            }
        }
        let id = format!("spiffe://{domain}/ns/{namespace}/sa/{account}");
        Some(AltNames { dns, uris: vec![id], ..AltNames::default() })
    }
}
