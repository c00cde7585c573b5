//! Requests and CAs for the unit tests, made by another library than the one under test.

use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair, SanType,
};

use crate::{Authority, Certificate, CertificateTemplate, Checks, Issued, Request, Usage};

pub(crate) fn seeded<S: Strategy>(cases: u32, input: S, test: impl Fn(S::Value) -> TestCaseResult) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    TestRunner::new(config).run(&input, test).unwrap();
}

/// The bytes with a few of them changed, inserted, removed or cut off.
pub(crate) fn mutations(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec((0..8, any::<Index>(), any::<u8>()), 1..4).prop_map(move |edits| {
        let mut bytes = original.clone();
        for (kind, index, byte) in edits {
            let at = index.index(bytes.len());
            match kind {
                0 => bytes.insert(at, byte),
                1 if bytes.len() > 1 => drop(bytes.remove(at)),
                2 => bytes.truncate(at + 1),
                3..6 => bytes[at] ^= 1 << (byte % 8),
                _ => bytes[at] = byte,
            }
        }
        bytes
    })
}

pub(crate) fn at(year: i16) -> Timestamp {
    format!("{year}-01-01T00:00:00Z").parse().unwrap()
}

pub(crate) fn usages(list: &str) -> Vec<Usage> {
    list.split(',').map(|name| Usage::from_name(name).unwrap()).collect()
}

pub(crate) fn strings(list: &[&str]) -> Vec<String> {
    list.iter().map(ToString::to_string).collect()
}

pub(crate) fn failed_rules(checks: &Checks) -> Vec<&'static str> {
    checks.iter().filter(|check| !check.passed()).map(|check| check.rule).collect()
}

fn named(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

/// Holds at most one organization, which is all that `rcgen` can write.
pub(crate) fn request_pem(common_name: &str, organizations: &[&str], names: &[&str]) -> String {
    let mut params = named(common_name);
    for organization in organizations {
        params.distinguished_name.push(DnType::OrganizationName, *organization);
    }
    params.subject_alt_names.extend(names.iter().map(|&name| match name.parse() {
        Ok(address) => SanType::IpAddress(address),
        Err(_) if name.contains("://") => SanType::URI(name.try_into().unwrap()),
        Err(_) if name.contains('@') => SanType::Rfc822Name(name.try_into().unwrap()),
        Err(_) => SanType::DnsName(name.try_into().unwrap()),
    }));
    params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap()
}

pub(crate) fn request(common_name: &str, organizations: &[&str], names: &[&str]) -> Request {
    let mut request = Request::from_pem(request_pem(common_name, &[], names).as_bytes()).unwrap();
    request.subject.organizations = strings(organizations);
    request
}

/// Builds, signs and assembles a client certificate in 2030, unless the CA cannot.
pub(crate) fn issue(ca: &Authority, request: &Request, serial: u128) -> Option<Issued> {
    let template =
        CertificateTemplate::of(request, &[Usage::CLIENT_AUTH], Duration::from_hours(24));
    let unsigned = ca.build(&template, at(2030), serial).ok()?;
    let signature = ca.key().sign(unsigned.der()).ok()?;
    Some(unsigned.assemble(&signature))
}

pub(crate) struct Ca {
    pub(crate) pem: String,
    pub(crate) key: KeyPair,
    params: CertificateParams,
}

impl Ca {
    pub(crate) fn root(name: &str) -> Self {
        Self::root_with(name, |_| {})
    }

    pub(crate) fn root_with(name: &str, change: impl FnOnce(&mut CertificateParams)) -> Self {
        let mut params = named(name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self { pem: String::new(), key: KeyPair::generate().unwrap(), params }.renewed(change)
    }

    /// A new self-signed certificate for the same key.
    pub(crate) fn renewed(&self, change: impl FnOnce(&mut CertificateParams)) -> Self {
        let (mut params, key) = (self.params.clone(), KeyPair::from_pem(&self.key_pem()).unwrap());
        change(&mut params);
        Self { pem: params.self_signed(&key).unwrap().pem(), key, params }
    }

    pub(crate) fn child(&self, name: &str) -> Self {
        let child = Self::root(name);
        let issuer = rcgen::Issuer::from_params(&self.params, &self.key);
        Self { pem: child.params.signed_by(&child.key, &issuer).unwrap().pem(), ..child }
    }

    pub(crate) fn key_pem(&self) -> String {
        self.key.serialize_pem()
    }

    pub(crate) fn certificate(&self) -> Certificate {
        Certificate::from_pem(&self.pem).unwrap().remove(0)
    }

    pub(crate) fn authority(&self) -> Authority {
        Authority::from_pem(&self.pem, &self.key_pem()).unwrap()
    }
}
