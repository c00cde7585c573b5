//! Turns what a person wrote in a `Signer` into a [`Policy`].

use purser_kubernetes_core::is_dns_name;

use super::{NAMESPACE, Policy, SERVICE_ACCOUNT, is_reserved};
use crate::request::usage::extended_key_usage;
use crate::rules::template::{ANY, Template};
use crate::{KeyType, Usage, quote};

const VARIABLES: &[&str] = &[NAMESPACE, SERVICE_ACCOUNT, ANY];
const MAX_ENTRIES: usize = 256;
/// An RSA size is the least allowed.
const KEY_TYPES: [KeyType; 7] = [
    KeyType::P256,
    KeyType::P384,
    KeyType::P521,
    KeyType::Ed25519,
    KeyType::Rsa { bits: 2048 },
    KeyType::Rsa { bits: 3072 },
    KeyType::Rsa { bits: 4096 },
];

/// The lists of a `Signer`, as text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spec<'a> {
    pub usages: &'a [String],
    /// Empty means every type that a `Signer` can name.
    pub key_types: &'a [String],
    pub common_names: &'a [String],
    pub organizations: &'a [String],
    pub organizational_units: &'a [String],
    pub dns_names: &'a [String],
    pub emails: &'a [String],
    pub uris: &'a [String],
    pub ip_ranges: &'a [String],
    pub approved_users: &'a [String],
    pub approved_groups: &'a [String],
    /// Set if pods get certificates.
    pub trust_domain: Option<&'a str>,
}

/// A mistake in a `Signer`, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.{field}: {problem}")]
pub struct SpecError {
    field: String,
    problem: String,
}

impl SpecError {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}

impl Policy {
    pub fn new(spec: &Spec<'_>) -> Result<Self, SpecError> {
        let text = |text: &str| Template::parse(text, VARIABLES);
        let host = |text: &str| Template::parse_host(text, VARIABLES);
        let usages = each("usages", spec.usages, usage)?;
        let serves_only_pods = usages.is_empty() && spec.trust_domain.is_some();
        if extended_key_usage(&usages).is_none() && !serves_only_pods {
            return Err(SpecError::new(
                "usages",
                "list a purpose, such as server auth or client auth",
            ));
        }
        let key_types = each("keyTypes", spec.key_types, key_type)?;
        Ok(Self {
            usages,
            key_types: if key_types.is_empty() { KEY_TYPES.to_vec() } else { key_types },
            common_names: each("subject.commonNames", spec.common_names, identity)?,
            organizations: each("subject.organizations", spec.organizations, identity)?,
            organizational_units: each(
                "subject.organizationalUnits",
                spec.organizational_units,
                text,
            )?,
            dns_names: each("names.dns", spec.dns_names, host)?,
            emails: each("names.emails", spec.emails, text)?,
            uris: each("names.uris", spec.uris, text)?,
            ip_ranges: each("names.ipRanges", spec.ip_ranges, |text| {
                text.parse().map_err(|_| "write a range such as 10.0.0.0/24".to_owned())
            })?,
            approved_users: spec.approved_users.to_vec(),
            approved_groups: spec.approved_groups.to_vec(),
            trust_domain: spec.trust_domain.map(trust_domain).transpose()?,
        })
    }
}

fn each<T>(
    field: &str,
    entries: &[String],
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, SpecError> {
    if entries.len() > MAX_ENTRIES {
        return Err(SpecError::new(field, format!("the limit is {MAX_ENTRIES} entries")));
    }
    let parse = |(index, entry): (usize, &String)| {
        parse(entry).map_err(|why| {
            SpecError::new(format!("{field}[{index}]"), format!("{}: {why}", quote(entry)))
        })
    };
    entries.iter().enumerate().map(parse).collect()
}

fn usage(name: &str) -> Result<Usage, String> {
    match Usage::from_name(name) {
        None => Err("Kubernetes has no such usage".into()),
        Some(usage) if usage.is_ca_right() || name == "any" => Err("only a CA may have it".into()),
        Some(usage) => Ok(usage),
    }
}

fn key_type(name: &str) -> Result<KeyType, String> {
    let known = KEY_TYPES.into_iter().find(|known| known.to_string().eq_ignore_ascii_case(name));
    known.ok_or_else(|| format!("choose from {}", super::list(&KEY_TYPES)))
}

fn identity(text: &str) -> Result<Template, String> {
    if is_reserved(text) {
        return Err("names that begin with system: or kubeadm: are reserved".into());
    }
    Template::parse(text, VARIABLES)
}

/// SPIFFE allows an underscore wherever DNS allows a letter.
fn trust_domain(text: &str) -> Result<String, SpecError> {
    if is_dns_name(&text.replace('_', "a")) {
        return Ok(text.to_owned());
    }
    let why = "write a lower-case name such as example.com, with no spiffe://, port or path";
    Err(SpecError::new("podCertificates.trustDomain", format!("{}: {why}", quote(text))))
}
