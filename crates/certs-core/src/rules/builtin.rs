//! The four signers of Kubernetes itself.
//!
//! The first failure's detail becomes the message of the Failed condition. Order and wording are
//! the stock signer's, since people search for those messages.

use super::requester::{NODE_PREFIX, NODES_GROUP};
use crate::{Check, Checks, Request, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BuiltinSigner {
    ApiServerClient,
    KubeletClient,
    KubeletServing,
    LegacyUnknown,
}

impl BuiltinSigner {
    pub const ALL: [Self; 4] =
        [Self::ApiServerClient, Self::KubeletClient, Self::KubeletServing, Self::LegacyUnknown];

    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServerClient => "kubernetes.io/kube-apiserver-client",
            Self::KubeletClient => "kubernetes.io/kube-apiserver-client-kubelet",
            Self::KubeletServing => "kubernetes.io/kubelet-serving",
            Self::LegacyUnknown => "kubernetes.io/legacy-unknown",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|signer| signer.name() == name)
    }

    /// Whether this signer may issue the request once it is approved.
    pub fn validate(self, request: &Request, usages: &[Usage]) -> Checks {
        let names = &request.names;
        match self {
            Self::ApiServerClient => Checks::from_iter([client_usages(usages)]),
            Self::KubeletClient => Checks::from_iter([
                organization(request),
                without("dns-names", "DNS", &names.dns),
                without("emails", "Email", &names.emails),
                without("addresses", "IP", &names.addresses),
                without("uris", "URI", &names.uris),
                common_name(request),
                kubelet_usages(usages, Usage::CLIENT_AUTH),
            ]),
            Self::KubeletServing => Checks::from_iter([
                organization(request),
                has_host(request),
                without("emails", "Email", &names.emails),
                without("uris", "URI", &names.uris),
                kubelet_usages(usages, Usage::SERVER_AUTH),
                common_name(request),
            ]),
            Self::LegacyUnknown => Checks::from_iter([no_ca_rights(usages)]),
        }
    }
}

fn client_usages(usages: &[Usage]) -> Check {
    let allowed = [Usage::CLIENT_AUTH, Usage::DIGITAL_SIGNATURE, Usage::KEY_ENCIPHERMENT];
    let detail = match usages.iter().find(|usage| !allowed.contains(usage)) {
        Some(usage) => format!("invalid usage for client certificate: {usage}"),
        None if usages.contains(&Usage::CLIENT_AUTH) => {
            return Check::pass("usages", "the usages are those of a client certificate");
        }
        None => "missing required usage for client certificate: client auth".to_owned(),
    };
    let remedy = "ask for client auth, and at most digital signature and key encipherment besides";
    Check::fail("usages", detail, remedy)
}

fn kubelet_usages(usages: &[Usage], purpose: Usage) -> Check {
    let mut all = [Usage::DIGITAL_SIGNATURE, purpose, Usage::KEY_ENCIPHERMENT];
    if all[..2].iter().all(|u| usages.contains(u)) && usages.iter().all(|u| all.contains(u)) {
        return Check::pass("usages", "the usages are a kubelet's");
    }
    all.sort_by_key(|usage| usage.name());
    Check::fail(
        "usages",
        format!("usages did not match [{}]", all.map(Usage::name).join(" ")),
        format!("ask for digital signature and {purpose}, with or without key encipherment"),
    )
}

fn no_ca_rights(usages: &[Usage]) -> Check {
    match usages.iter().find(|usage| usage.is_ca_right()) {
        None => Check::pass("usages", "no usage is a CA's"),
        Some(usage) => {
            Check::fail("usages", format!("only a CA may have the usage {usage}"), "leave it out")
        }
    }
}

fn organization(request: &Request) -> Check {
    if request.subject.organizations == [NODES_GROUP] {
        return Check::pass("organization", "the only organization is system:nodes");
    }
    let remedy = "put O=system:nodes in the subject, once, and no other organization";
    Check::fail("organization", "subject organization is not system:nodes", remedy)
}

fn common_name(request: &Request) -> Check {
    if request.subject.common_name.starts_with(NODE_PREFIX) {
        return Check::pass("common-name", "the common name is a node's");
    }
    let detail = "subject common name does not begin with system:node:";
    Check::fail("common-name", detail, "put CN=system:node:<node name> in the subject")
}

fn has_host(request: &Request) -> Check {
    if request.names.dns.is_empty() && request.names.addresses.is_empty() {
        let remedy = "add the node's name or address as an alternative name";
        return Check::fail("has-name", "DNS or IP subjectAltName is required", remedy);
    }
    Check::pass("has-name", "there is a DNS name or an address")
}

fn without<T>(rule: &'static str, kind: &str, names: &[T]) -> Check {
    if names.is_empty() {
        return Check::pass(rule, format!("there are no {kind} names"));
    }
    Check::fail(rule, format!("{kind} subjectAltNames are not allowed"), "leave them out")
}

#[cfg(test)]
mod tests {
    use super::BuiltinSigner::*;
    use crate::testing::{failed_rules, request, usages};

    const CLIENT: &str = "digital signature,client auth";
    const SERVER: &str = "server auth,key encipherment,digital signature";
    const NODES: &[&str] = &["system:nodes"];

    #[test]
    fn each_rule_fails_alone() {
        type List = &'static [&'static str];
        let cases: &[(_, _, List, List, _, List)] = &[
            (ApiServerClient, "", &["a", "b"], &["*", "a@b"], "client auth", &[]),
            (ApiServerClient, "a", &[], &[], "signing,client auth", &["usages"]),
            (ApiServerClient, "a", &[], &[], "digital signature", &["usages"]),
            (KubeletClient, "system:node:", NODES, &[], CLIENT, &[]),
            (KubeletClient, "system:node", NODES, &[], CLIENT, &["common-name"]),
            (KubeletClient, "system:node:a", &["system:nodes"; 2], &[], CLIENT, &["organization"]),
            (KubeletClient, "system:node:a", NODES, &["a"], CLIENT, &["dns-names"]),
            (KubeletClient, "system:node:a", NODES, &["::1"], CLIENT, &["addresses"]),
            (KubeletClient, "system:node:a", NODES, &[], "client auth", &["usages"]),
            (KubeletServing, "system:node:a", NODES, &["::1"], SERVER, &[]),
            (KubeletServing, "system:node:a", NODES, &[], SERVER, &["has-name"]),
            (KubeletServing, "system:node:a", NODES, &["a", "a@b"], SERVER, &["emails"]),
            (KubeletServing, "system:node:a", NODES, &["a", "a://b"], SERVER, &["uris"]),
            (KubeletServing, "system:node:a", NODES, &["a"], CLIENT, &["usages"]),
            (LegacyUnknown, "a", &[], &[], "code signing,any", &[]),
            (LegacyUnknown, "a", &[], &[], "cert sign", &["usages"]),
        ];
        for case @ &(signer, name, groups, names, asked, failed) in cases {
            let checks = signer.validate(&request(name, groups, names), &usages(asked));
            assert_eq!(failed_rules(&checks), failed, "{case:?}");
        }
    }
}
