//! Issuing, field for field as the stock signer does it: [`Authority::build`], then a signature from
//! the CA's key, then [`TbsCertificate::assemble`].
//!
//! A certificate starts five minutes in the past. From eight hours up, they count towards its lifetime.

use std::time::Duration;

use jiff::Timestamp;

use super::authority::{BACKDATE, Issuer};
use crate::encoding::{der, oid, pem, time};
use crate::request::usage;
use crate::{AltNames, Authority, KeyType, PublicKey, Request, Subject, Unusable, Usage};

/// Under this, backdating would eat too much of a lifetime, and comes on top of it.
const SHORT: Duration = Duration::from_hours(8);
const SHORTEST_REQUEST: Duration = Duration::from_mins(10);
/// The API server refuses a pod's certificate that starts five minutes from its own clock.
const POD_BACKDATE: Duration = Duration::from_mins(1);

/// Which API's rules give a certificate its start and its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Validity {
    #[default]
    SigningRequest,
    /// The lifetime includes the backdating.
    Pod,
}

/// What to issue, whichever API asked for it. The caller has checked it against its signer's rules.
#[derive(Clone, Debug)]
pub struct CertificateTemplate {
    pub subject: Subject,
    pub names: AltNames,
    pub public_key: PublicKey,
    pub usages: Vec<Usage>,
    pub requested_lifetime: Option<Duration>,
    pub longest_lifetime: Duration,
    pub validity: Validity,
}

/// A certificate that is yet to be signed.
#[derive(Clone, Debug)]
pub struct TbsCertificate {
    der: Vec<u8>,
    algorithm: Vec<u8>,
    /// The result so far, with only the intermediates in its `pem`.
    issued: Issued,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Issued {
    /// The certificate, then any intermediates.
    pub pem: String,
    pub serial: u128,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// The [`Certificate::id`](crate::Certificate::id) of its CA.
    pub ca: String,
}

impl Issued {
    /// When its holder should ask for the next: from half to two thirds through its life. The serial
    /// picks the moment, so that pods which started together do not renew together.
    pub fn refresh_at(&self) -> Timestamp {
        let life = self.not_after.duration_since(self.not_before).as_secs().unsigned_abs();
        let spread = (self.serial % u128::from(life / 6 + 1)) as u64;
        self.not_before
            .checked_add(Duration::from_secs(life / 2 + spread))
            .unwrap_or(self.not_after)
    }
}

impl Authority {
    /// Builds the certificate for a template. `serial` is random bits.
    pub fn build(
        &self,
        template: &CertificateTemplate,
        now: Timestamp,
        serial: u128,
    ) -> Result<TbsCertificate, Unusable> {
        let issuer = self.issuer(now)?;
        let (not_before, not_after) = template.validity(now, issuer.not_after);
        let (serial, subject) = (serial.max(1), template.subject.encode());
        let algorithm = signature_algorithm(self.key.public_key().key_type());
        let der = der::sequence::<&[u8]>(&[
            &der::encode(der::CONTEXT_0, &[[der::INTEGER, 1, 2]]),
            &der::unsigned(&serial.to_be_bytes()),
            &algorithm,
            &issuer.certificate.raw_subject,
            &der::sequence(&[time::encode(not_before), time::encode(not_after)]),
            &subject,
            &template.public_key.encode(),
            &der::encode(der::CONTEXT_3, &[extensions(template, issuer, &subject)]),
        ]);
        let (pem, ca) = (issuer.chain_pem.clone(), issuer.certificate.id());
        let issued = Issued { pem, serial, not_before, not_after, ca };
        Ok(TbsCertificate { der, algorithm, issued })
    }
}

impl TbsCertificate {
    /// The bytes that the CA's key must sign.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    pub fn assemble(self, signature: &[u8]) -> Issued {
        let certificate = der::sequence(&[self.der, self.algorithm, der::bit_string(signature)]);
        Issued { pem: pem::encode("CERTIFICATE", &certificate) + &self.issued.pem, ..self.issued }
    }
}

impl CertificateTemplate {
    /// A template with the subject, names and key of a PKCS#10 request, and no requested lifetime.
    pub fn of(request: &Request, usages: &[Usage], longest_lifetime: Duration) -> Self {
        Self {
            subject: request.subject.clone(),
            names: request.names.clone(),
            public_key: request.public_key.clone(),
            usages: usages.to_vec(),
            requested_lifetime: None,
            longest_lifetime,
            validity: Validity::SigningRequest,
        }
    }

    fn validity(&self, now: Timestamp, ca_not_after: Timestamp) -> (Timestamp, Timestamp) {
        let lifetime = match self.requested_lifetime {
            Some(asked) if asked <= self.longest_lifetime => asked.max(SHORTEST_REQUEST),
            _ => self.longest_lifetime,
        };
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let is_for_pod = self.validity == Validity::Pod;
        let backdate = if is_for_pod { POD_BACKDATE } else { BACKDATE.unsigned_abs() };
        let not_before = now.checked_sub(backdate).unwrap_or(now);
        let start = if lifetime < SHORT && !is_for_pod { now } else { not_before };
        let not_after =
            start.checked_add(Duration::from_secs(lifetime.as_secs())).unwrap_or(Timestamp::MAX);
        (not_before, not_after.min(ca_not_after))
    }
}

fn extensions(template: &CertificateTemplate, issuer: &Issuer, subject: &[u8]) -> Vec<u8> {
    let ca = &issuer.certificate;
    let key_id = ca.key_id.as_ref().filter(|_| subject != ca.raw_subject);
    let key_id = key_id.map(|id| der::sequence(&[der::encode(0x80, &[id])]));
    let not_a_ca = vec![der::SEQUENCE, 0];
    let list = [
        (oid::KEY_USAGE, true, usage::key_usage(&template.usages)),
        (oid::EXTENDED_KEY_USAGE, false, usage::extended_key_usage(&template.usages)),
        (oid::BASIC_CONSTRAINTS, true, Some(not_a_ca)),
        (oid::AUTHORITY_KEY_ID, false, key_id),
        (oid::SUBJECT_ALT_NAME, template.subject.is_empty(), template.names.encode()),
    ];
    let encoded = list
        .into_iter()
        .filter_map(|(id, critical, value)| Some(der::extension(id, critical, &value?)));
    der::sequence(&encoded.collect::<Vec<_>>())
}

pub(super) fn signature_algorithm(key: KeyType) -> Vec<u8> {
    let (id, parameters): (_, &[u8]) = match key {
        KeyType::Rsa { .. } => (oid::RSA_SHA256, &[der::NULL, 0]),
        KeyType::P224 | KeyType::P256 => (oid::ECDSA_SHA256, &[]),
        KeyType::P384 => (oid::ECDSA_SHA384, &[]),
        KeyType::P521 => (oid::ECDSA_SHA512, &[]),
        KeyType::Ed25519 => (oid::ED25519, &[]),
    };
    der::sequence(&[&der::oid(id), parameters])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use x509_cert::der::DecodePem;

    use super::*;
    use crate::testing::{self, Ca, at, seeded};

    #[test]
    fn lifetimes_follow_the_stock_signer() {
        const YEAR: u64 = 365 * 86_400;
        let request = testing::request("alice", &[], &[]);
        for (asked, longest, ca_left, left) in [
            (None, YEAR, 2 * YEAR, YEAR - 300),
            (Some(600), YEAR, 2 * YEAR, 600),
            (Some(1), YEAR, 2 * YEAR, 600),
            (Some(28_799), YEAR, 2 * YEAR, 28_799),
            (Some(28_800), YEAR, 2 * YEAR, 28_500),
            (Some(600), 60, 2 * YEAR, 60),
            (None, YEAR, 1000, 1000),
            (None, u64::MAX, 1000, 1000),
        ] {
            let mut template = CertificateTemplate::of(&request, &[], Duration::from_secs(longest));
            template.requested_lifetime = asked.map(Duration::from_secs);
            let expected = (at(2030) - BACKDATE, at(2030) + Duration::from_secs(left));
            assert_eq!(
                template.validity(at(2030), at(2030) + Duration::from_secs(ca_left)),
                expected
            );
        }
    }

    #[test]
    fn another_library_reads_every_serial_as_positive() {
        let authority = Ca::root("ca").authority();
        let request = testing::request("alice", &["dev"], &["a.example.com"]);
        seeded(300, (any::<u128>(), 0..128u32), |(bits, shift)| {
            let issued = testing::issue(&authority, &request, bits >> shift).unwrap();
            let certificate = x509_cert::Certificate::from_pem(&issued.pem).unwrap();
            let bytes = certificate.tbs_certificate().serial_number().as_bytes();
            prop_assert!(bytes[0] < 0x80 && issued.serial > 0);
            prop_assert_eq!(bytes.iter().fold(0, |n, &b| n << 8 | u128::from(b)), issued.serial);
            Ok(())
        });
    }
}
