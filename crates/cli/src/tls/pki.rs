//! Which certificates are due, and their successors. The clock is an argument.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use purser_certs_core::Certificate;
use purser_kubernetes_core::is_dns_label;
use purser_transport::{pem, tls_provider};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{ServerName, UnixTime};

pub(super) const CA_LIFETIME: Duration = Duration::from_hours(87_600);
const CA_NAME: &str = "purser-ca";
/// How far the clocks of two nodes may differ.
const SKEW: Duration = Duration::from_mins(5);
const FOREIGN_CA: &str = "it holds something other than a CA that purser made; empty it to start \
                          afresh, or let cert-manager issue from a CA of your own";

/// PEM, and empty where there is none yet.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Pair {
    pub(super) certificate: String,
    pub(super) key: String,
}

/// A Service, whose name is also its user when it calls another.
#[derive(Clone, Debug)]
pub(super) struct Identity {
    pub(super) name: String,
    group: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct IssueSettings<'a> {
    pub(super) namespace: &'a str,
    pub(super) cluster_domain: &'a str,
    pub(super) lifetime: Duration,
}

pub(super) struct Authority {
    pub(super) pair: Pair,
    issuer: Issuer<'static, KeyPair>,
}

impl FromStr for Identity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, group) = text.split_once(',').map_or((text, None), |(a, b)| (a, Some(b)));

        if !is_dns_label(name) || group.is_some_and(|group| group.is_empty() || group.contains(','))
        {
            return Err("expected a Service's name, and at most one group after a comma");
        }
        Ok(Self { name: name.into(), group: group.map(str::to_owned) })
    }
}

impl Identity {
    fn hosts(&self, settings: &IssueSettings) -> Vec<String> {
        let (name, IssueSettings { namespace, cluster_domain, .. }) = (&self.name, settings);
        let mut hosts = vec![
            name.clone(),
            format!("{name}.{namespace}.svc"),
            format!("{name}.{namespace}.svc.{cluster_domain}"),
        ];
        // A namespace may be a number, but a DNS name may not end in one.
        if !namespace.bytes().all(|byte| byte.is_ascii_digit()) {
            hosts.push(format!("{name}.{namespace}"));
        }
        hosts
    }
}

impl Authority {
    /// The CA in `held`, or a first one. A renewed CA keeps its key and name, so that pods which see
    /// it at different moments still trust each other.
    pub(super) fn renewed(held: &Pair, now: Timestamp) -> anyhow::Result<Self> {
        let mut params = params(CA_NAME, &[], now, CA_LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];

        let mut pair = held.clone();
        let is_current = if *held == Pair::default() {
            pair.key = KeyPair::generate()?.serialize_pem();
            false
        } else {
            let ca = certificate_of(held).context(FOREIGN_CA)?;
            ensure!(ca.subject().common_name == CA_NAME, FOREIGN_CA);
            is_fresh(&ca, CA_LIFETIME, now)
        };
        let key = KeyPair::from_pem(&pair.key).ok().context(FOREIGN_CA)?;
        if !is_current {
            pair.certificate = params.self_signed(&key)?.pem();
        }
        Ok(Self { pair, issuer: Issuer::new(params, key) })
    }

    /// `held` if it will do for now, and otherwise a new key and certificate.
    pub(super) fn renew(
        &self,
        held: Pair,
        service: &Identity,
        settings: &IssueSettings,
        now: Timestamp,
    ) -> anyhow::Result<Pair> {
        let hosts = service.hosts(settings);
        let is_current = |certificate: Certificate| {
            let subject = certificate.subject();
            is_fresh(&certificate, settings.lifetime, now)
                && subject.common_name == service.name
                && subject.organizations == service.group.as_slice()
                && verify(&held.certificate, &self.pair.certificate, &hosts, now).is_ok()
        };
        if certificate_of(&held).is_some_and(is_current) {
            return Ok(held);
        }
        let mut params = params(&service.name, &hosts, now, settings.lifetime)?;
        if let Some(group) = &service.group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        verify(&certificate, &self.pair.certificate, &hosts, now)?;
        Ok(Pair { certificate, key: key.serialize_pem() })
    }
}

fn params(
    name: &str,
    hosts: &[String],
    now: Timestamp,
    lifetime: Duration,
) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = SystemTime::from(now - SKEW).into();
    params.not_after = SystemTime::from(now + lifetime).into();
    // rcgen would derive it from the key, which a renewed CA keeps.
    params.serial_number = Some(rand::random::<u128>().to_be_bytes().to_vec().into());
    Ok(params)
}

/// More than a third of `lifetime` is left, and no more than all of it.
fn is_fresh(certificate: &Certificate, lifetime: Duration, now: Timestamp) -> bool {
    (now + lifetime / 3..=now + lifetime + SKEW).contains(&certificate.not_after)
}

/// `None` unless the pair holds a certificate and its key.
fn certificate_of(pair: &Pair) -> Option<Certificate> {
    let key = pem::certified_key(&pair.certificate, &pair.key).ok()?;
    Certificate::from_der(key.cert.first()?).ok()
}

/// Judges as a peer that trusts `ca` would.
pub(super) fn verify(
    certificate: &str,
    ca: &str,
    hosts: &[String],
    now: Timestamp,
) -> anyhow::Result<()> {
    let mut roots = RootCertStore::empty();
    roots.add(pem::certificates(ca)?.swap_remove(0))?;
    let verifier =
        WebPkiServerVerifier::builder_with_provider(roots.into(), tls_provider()).build()?;
    let certificate = pem::certificates(certificate)?.swap_remove(0);
    let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
    for host in hosts {
        let name = ServerName::try_from(host.as_str());
        let name = name.with_context(|| format!("{host} is not a DNS name"))?;
        verifier.verify_server_cert(&certificate, &[], &name, &[], now)?;
    }
    Ok(())
}
