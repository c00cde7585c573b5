//! The webhook's self-signed certificates, kept in a Secret.
//!
//! The webhook configuration trusts three: the one being served, the next and the previous. So a rotation
//! needs no step at which the API server and the replicas must agree.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};

pub(in crate::cluster_quota) const SECRET_NAME: &str = "purser-quota-webhook";
/// A certificate starts this early, for API servers whose clocks are behind ours.
const BACKDATE_SECONDS: u64 = 3600;
/// A certificate waits for one period, is served for one, and has one to spare.
const PERIODS_OF_VALIDITY: u64 = 3;
const SPARE_SECONDS: u64 = 60;

pub(super) type Hosts = BTreeSet<String>;

#[derive(Clone, PartialEq)]
pub(in crate::cluster_quota) struct Pair {
    pub(in crate::cluster_quota) certificate: String,
    pub(in crate::cluster_quota) key: String,
}

/// Times are Unix seconds.
#[derive(Clone, PartialEq)]
pub(super) struct WebhookCerts {
    /// The hosts that the next certificate names.
    hosts: Hosts,
    current: Pair,
    next: Pair,
    previous_certificate: String,
    rotate_at: u64,
    next_expires: u64,
}

/// What a replica serves.
pub(in crate::cluster_quota) fn serving_pair(secret: &Secret) -> Option<Pair> {
    Some(WebhookCerts::read(secret)?.current)
}

impl WebhookCerts {
    /// `None` if anything is missing or damaged.
    pub(super) fn read(secret: &Secret) -> Option<Self> {
        let text = |key: &str| String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok();
        let pair = |name: &str| {
            let pair = Pair {
                certificate: text(&format!("{name}.crt"))?,
                key: text(&format!("{name}.key"))?,
            };
            let usable = purser_service::tls::ServingCertificate::default()
                .replace(&pair.certificate, &pair.key);
            usable.is_ok().then_some(pair)
        };
        Some(Self {
            hosts: text("hosts")?.lines().map(String::from).collect(),
            current: pair("tls")?,
            next: pair("next")?,
            previous_certificate: text("previous.crt").unwrap_or_default(),
            rotate_at: text("rotate-at")?.parse().ok()?,
            next_expires: text("next-expires")?.parse().ok()?,
        })
    }

    pub(super) fn data(&self) -> BTreeMap<String, ByteString> {
        let entries = [
            ("hosts", self.hosts.iter().flat_map(|host| [host, "\n"]).collect()),
            ("tls.crt", self.current.certificate.clone()),
            ("tls.key", self.current.key.clone()),
            ("next.crt", self.next.certificate.clone()),
            ("next.key", self.next.key.clone()),
            ("previous.crt", self.previous_certificate.clone()),
            ("rotate-at", self.rotate_at.to_string()),
            ("next-expires", self.next_expires.to_string()),
        ];
        entries.map(|(key, text)| (key.into(), ByteString(text.into()))).into()
    }

    pub(super) fn bundle(&self) -> String {
        [&self.previous_certificate, &self.current.certificate, &self.next.certificate]
            .map(String::as_str)
            .concat()
    }

    pub(super) fn next_certificate(&self) -> &str {
        &self.next.certificate
    }

    pub(super) fn until_rotation(&self, now: u64) -> Duration {
        Duration::from_secs(self.rotate_at.saturating_sub(now))
    }

    /// What should be stored now. The next certificate is served only once it `is_trusted`.
    pub(super) fn renewed(
        stored: Option<&Self>,
        hosts: &Hosts,
        period: Duration,
        now: u64,
        is_trusted: bool,
    ) -> Result<Self, rcgen::Error> {
        let period = period.as_secs();
        let expires = now + PERIODS_OF_VALIDITY * period + SPARE_SECONDS;
        let usable = stored.filter(|it| now < it.next_expires);
        let (current, current_expires) = match usable {
            Some(kept) if !kept.hosts.is_superset(hosts) => {
                return Ok(Self {
                    hosts: hosts.clone(),
                    next: issue(hosts, now, expires)?,
                    rotate_at: now,
                    next_expires: expires,
                    ..kept.clone()
                });
            }
            Some(kept)
                if !is_trusted || (now < kept.rotate_at && kept.rotate_at <= now + period) =>
            {
                return Ok(kept.clone());
            }
            Some(due) => (due.next.clone(), due.next_expires),
            None => (issue(hosts, now, expires)?, expires),
        };
        Ok(Self {
            hosts: hosts.clone(),
            current,
            next: issue(hosts, now, expires)?,
            previous_certificate: stored
                .map(|it| it.current.certificate.clone())
                .unwrap_or_default(),
            rotate_at: now + period.min((current_expires - now) / 2),
            next_expires: expires,
        })
    }
}

fn issue(hosts: &Hosts, now: u64, expires: u64) -> Result<Pair, rcgen::Error> {
    let time = |seconds| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds);
    let mut params = CertificateParams::new(Vec::from_iter(hosts.clone()))?;
    params.distinguished_name.push(DnType::CommonName, "purser quota-sync webhook");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    (params.not_before, params.not_after) =
        (time(now.saturating_sub(BACKDATE_SECONDS)), time(expires));
    let key = KeyPair::generate()?;
    Ok(Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 1000;

    fn renewed(
        stored: Option<&WebhookCerts>,
        hosts: &str,
        now: u64,
        is_trusted: bool,
    ) -> WebhookCerts {
        let hosts = hosts.split(' ').map(String::from).collect();
        WebhookCerts::renewed(stored, &hosts, Duration::from_secs(PERIOD), now, is_trusted).unwrap()
    }

    #[test]
    fn a_rotation_serves_only_what_was_trusted_before_and_keeps_trusting_what_was_served() {
        let first = renewed(None, "host", 0, true);
        assert!(renewed(Some(&first), "host", PERIOD - 1, true) == first);
        assert!(renewed(Some(&first), "host", PERIOD, false) == first);
        let second = renewed(Some(&first), "host", PERIOD, true);
        assert!(
            second.current == first.next && second.bundle().contains(&first.current.certificate)
        );
    }

    #[test]
    fn after_a_long_stop_nothing_is_served_past_its_expiry() {
        let first = renewed(None, "host", 0, true);
        let late = renewed(Some(&first), "host", first.next_expires - 100, true);
        assert!(late.rotate_at < first.next_expires);
        let too_late = renewed(Some(&first), "host", first.next_expires, true);
        assert!(!first.bundle().contains(&too_late.current.certificate));
    }

    #[test]
    fn a_new_host_brings_the_rotation_forward_and_one_that_is_gone_does_not() {
        let first = renewed(None, "old", 0, true);
        let both = renewed(Some(&first), "old new", 0, true);
        assert!(both.current == first.current && both.next != first.next);
        assert!(renewed(Some(&both), "old new", 0, false) == both);
        let rotated = renewed(Some(&both), "old new", 0, true);
        assert!(rotated.current == both.next);
        assert!(renewed(Some(&rotated), "new", PERIOD / 2, true) == rotated);
    }

    #[test]
    fn a_damaged_secret_is_not_read() {
        let first = renewed(None, "one two", 0, true);
        let mut secret = Secret { data: Some(first.data()), ..Secret::default() };
        assert!(WebhookCerts::read(&secret) == Some(first));
        secret.data.as_mut().unwrap().insert("tls.key".into(), ByteString("damaged".into()));
        assert!(WebhookCerts::read(&secret).is_none());
    }
}
