//! The policy of a custom signer, and what keeps one from being a way to cluster-admin.

mod guard;
mod spec;
mod svid;
#[cfg(test)]
mod tests;

use ipnet::IpNet;
use purser_kubernetes_core::is_dns_label;

use super::template::Template;
use crate::{Check, Checks, KeyType, Request, Requester, Subject, Usage, quote};
pub use guard::{check_domain, check_signer_name, is_related};
pub use spec::{Spec, SpecError};

const NAMESPACE: &str = "namespace";
const SERVICE_ACCOUNT: &str = "serviceAccount";
/// Users and groups to which Kubernetes and kubeadm give rights.
const RESERVED_PREFIXES: [&str; 2] = ["system:", "kubeadm:"];
/// The most names in one request, since each is compared with every template.
const MAX_NAMES: usize = 256;

/// What a custom signer issues, whoever approved the request. What is not listed is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    usages: Vec<Usage>,
    key_types: Vec<KeyType>,
    common_names: Vec<Template>,
    organizations: Vec<Template>,
    organizational_units: Vec<Template>,
    dns_names: Vec<Template>,
    emails: Vec<Template>,
    uris: Vec<Template>,
    ip_ranges: Vec<IpNet>,
    approved_users: Vec<String>,
    approved_groups: Vec<String>,
    /// Set if pods get certificates.
    trust_domain: Option<String>,
}

impl Policy {
    pub fn validate(
        &self,
        request: &Request,
        usages: &[Usage],
        requester: Requester<'_>,
    ) -> Checks {
        let (subject, names) = (&request.subject, &request.names);
        let mut checks = Checks::from_iter([
            self.check_usages(usages),
            self.check_key(request.public_key.key_type()),
            check_subject(subject),
        ]);
        let count = names.len() + subject.organizations.len() + subject.organizational_units.len();
        if !(1..=MAX_NAMES).contains(&(count + usize::from(!subject.common_name.is_empty()))) {
            let detail = format!("a request must hold from 1 to {MAX_NAMES} names");
            checks.push(Check::fail("name-count", detail, "ask for the names that you use"));
            return checks;
        }
        let common_name: Vec<_> = subject.attributes().filter(|a| a.label == "CN").collect();
        let common_name = common_name.first().map_or(&[][..], |attribute| attribute.values);
        let dns: Vec<_> = names.dns.iter().map(|name| name.to_ascii_lowercase()).collect();
        for (rule, field, values, templates) in [
            ("common-name", "subject.commonNames", common_name, &self.common_names),
            ("organization", "subject.organizations", &subject.organizations, &self.organizations),
            (
                "organizational-unit",
                "subject.organizationalUnits",
                &subject.organizational_units,
                &self.organizational_units,
            ),
            ("dns-names", "names.dns", &dns, &self.dns_names),
            ("emails", "names.emails", &names.emails, &self.emails),
            ("uris", "names.uris", &names.uris, &self.uris),
        ] {
            if !values.is_empty() {
                checks.push(check_templates(rule, field, values, templates, requester));
            }
        }
        if !names.addresses.is_empty() {
            checks.push(self.check_addresses(request));
        }
        checks
    }

    /// Whether any request is approved without a person.
    pub fn approves_anyone(&self) -> bool {
        !(self.approved_users.is_empty() && self.approved_groups.is_empty())
    }

    /// Whether this requester's valid requests are approved without a person.
    pub fn approves(&self, requester: Requester<'_>) -> bool {
        self.approved_users.iter().any(|user| user == requester.username)
            || requester.groups.iter().any(|group| self.approved_groups.contains(group))
    }

    fn check_usages(&self, usages: &[Usage]) -> Check {
        // A certificate with no extended key usage is good for every purpose.
        let purposes = crate::request::usage::extended_key_usage;
        if self.usages.is_empty() {
            let remedy = "mount a podCertificate volume instead, or list usages in the Signer";
            return Check::fail("usages", "the Signer serves only pods", remedy);
        }
        let detail = match usages.iter().find(|usage| !self.usages.contains(usage)) {
            Some(usage) => format!("the usage {usage} is not allowed"),
            None if purposes(usages).is_none() => "it names no purpose, such as server auth".into(),
            None => return Check::pass("usages", "every usage is allowed"),
        };
        Check::fail("usages", detail, format!("choose from: {}", list(&self.usages)))
    }

    pub(crate) fn check_key(&self, key: KeyType) -> Check {
        let allows = |allowed: &KeyType| match (*allowed, key) {
            (KeyType::Rsa { bits: least }, KeyType::Rsa { bits }) => bits >= least,
            (allowed, key) => allowed == key,
        };
        if self.key_types.iter().any(allows) {
            return Check::pass("key-type", format!("{key} is allowed"));
        }
        let remedy = format!("use one of: {}", list(&self.key_types));
        Check::fail("key-type", format!("the key type {key} is not allowed"), remedy)
    }

    fn check_addresses(&self, request: &Request) -> Check {
        let allowed = |address| self.ip_ranges.iter().any(|range| range.contains(address));
        match request.names.addresses.iter().find(|&address| !allowed(address)) {
            None => Check::pass("addresses", "allowed by names.ipRanges"),
            Some(address) => Check::fail(
                "addresses",
                format!("{address} is not allowed by names.ipRanges"),
                format!("leave it out, or use an address in: {}", list(&self.ip_ranges)),
            ),
        }
    }
}

fn is_reserved(name: &str) -> bool {
    let name = name.trim_start().to_ascii_lowercase();
    RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn check_subject(subject: &Subject) -> Check {
    if let Some(name) =
        subject.organizations.iter().chain([&subject.common_name]).find(|n| is_reserved(n))
    {
        let detail = format!("{} is reserved for Kubernetes", quote(name));
        return Check::fail(
            "subject",
            detail,
            "use a name that begins with neither system: nor kubeadm:",
        );
    }
    match subject.attributes().find(|attribute| !["CN", "O", "OU"].contains(&attribute.label)) {
        None => Check::pass("subject", "the subject holds nothing reserved"),
        Some(other) => {
            let detail = format!("the subject attribute {} is not allowed", other.label);
            Check::fail("subject", detail, "put only CN, O and OU in the subject")
        }
    }
}

fn check_templates(
    rule: &'static str,
    field: &str,
    values: &[String],
    templates: &[Template],
    requester: Requester<'_>,
) -> Check {
    // A dot in an account's name would let it reach into another level of a DNS name.
    let account = requester.service_account();
    let value = |variable: &str| match variable {
        NAMESPACE => account.map(|(namespace, _)| namespace),
        SERVICE_ACCOUNT => account.map(|(_, name)| name).filter(|name| is_dns_label(name)),
        _ => None,
    };
    match values.iter().find(|name| !templates.iter().any(|t| t.matches(name, &value))) {
        None => Check::pass(rule, format!("allowed by {field}")),
        Some(name) => {
            let allowed: Vec<_> = templates.iter().take(8).map(|t| t.show(&value)).collect();
            let remedy = format!("leave it out, or use one of: {}", list(&allowed));
            Check::fail(rule, format!("{} is not allowed by {field}", quote(name)), remedy)
        }
    }
}

fn list<T: ToString>(items: &[T]) -> String {
    if items.is_empty() {
        return "(the Signer lists none)".to_owned();
    }
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}
