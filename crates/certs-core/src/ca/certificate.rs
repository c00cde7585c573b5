//! The few fields of an X.509 certificate that purser needs.

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;

use crate::encoding::der::{self, Malformed, Reader, Signed};
use crate::encoding::{oid, pem, time};
use crate::{PublicKey, Subject};

/// Why a file of certificates cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CertificateError {
    #[error("it holds no PEM block labelled CERTIFICATE")]
    Missing,
    #[error("{0}")]
    Pem(&'static str),
    #[error("certificate {number} is malformed: {cause}")]
    Malformed { number: usize, cause: &'static str },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// Absent for a type that we do not know, which may well stand in a bundle.
    pub(crate) public_key: Option<PublicKey>,
    /// X.509 v1 has no extensions, so it does not say what it is for.
    pub is_v1: bool,
    pub(crate) is_ca: bool,
    pub(crate) may_sign_certificates: bool,
    pub(crate) key_id: Option<Vec<u8>>,
    /// Names stay encoded, since Go clients match them byte for byte.
    pub(crate) raw_subject: Vec<u8>,
    raw_issuer: Vec<u8>,
    pub(crate) der: Vec<u8>,
}

impl Certificate {
    /// Reads every certificate of a PEM file, of which there is at least one.
    pub fn from_pem(file: &str) -> Result<Vec<Self>, CertificateError> {
        let blocks = pem::blocks(file).map_err(CertificateError::Pem)?;
        let certificates = (blocks.iter().filter(|block| block.tag() == "CERTIFICATE"))
            .zip(1..)
            .map(|(block, number)| {
                Self::decode(block.contents())
                    .map_err(|Malformed(cause)| CertificateError::Malformed { number, cause })
            })
            .collect::<Result<Vec<_>, _>>()?;
        if certificates.is_empty() {
            return Err(CertificateError::Missing);
        }
        Ok(certificates)
    }

    pub fn from_der(der: &[u8]) -> Result<Self, CertificateError> {
        Self::decode(der)
            .map_err(|Malformed(cause)| CertificateError::Malformed { number: 1, cause })
    }

    fn decode(der: &[u8]) -> der::Result<Self> {
        let mut fields = Signed::read(der)?.content.children();
        let is_v1 = fields.optional(der::CONTEXT_0)?.is_none();
        fields.take(der::INTEGER)?;
        fields.sequence()?;
        let raw_issuer = fields.take(der::SEQUENCE)?.raw.to_vec();
        let mut validity = fields.sequence()?;
        let mut certificate = Self {
            not_before: time::decode(validity.any()?)?,
            not_after: time::decode(validity.any()?)?,
            raw_subject: fields.take(der::SEQUENCE)?.raw.to_vec(),
            public_key: PublicKey::decode(fields.sequence()?).ok(),
            is_v1,
            // Go takes any v1 certificate that it is told to trust for a CA.
            is_ca: is_v1,
            may_sign_certificates: true,
            key_id: None,
            raw_issuer,
            der: der.to_vec(),
        };
        while !fields.is_empty() {
            let field = fields.any()?;
            if field.tag == der::CONTEXT_3 {
                certificate.read_extensions(field.children().sequence()?)?;
            }
        }
        Ok(certificate)
    }

    fn read_extensions(&mut self, mut extensions: Reader<'_>) -> der::Result<()> {
        const CERT_SIGN: u8 = 0x04;
        while !extensions.is_empty() {
            let (id, value) = extensions.extension()?;
            let mut value = Reader(value);
            match id {
                oid::BASIC_CONSTRAINTS => {
                    let flag = value.sequence()?.optional(der::BOOLEAN)?;
                    self.is_ca = flag.is_some_and(|flag| flag.body != [0]);
                }
                oid::KEY_USAGE => {
                    let bits = value.take(der::BIT_STRING)?.body.get(1);
                    self.may_sign_certificates = bits.is_none_or(|bits| bits & CERT_SIGN != 0);
                }
                oid::SUBJECT_KEY_ID => {
                    let id = value.take(der::OCTET_STRING)?.body;
                    self.key_id = (!id.is_empty()).then(|| id.to_vec());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The attributes that Go keeps of the subject. Empty if it is malformed.
    pub fn subject(&self) -> Subject {
        Reader(&self.raw_subject).sequence().and_then(Subject::decode).unwrap_or_default()
    }

    /// The DER of the SubjectPublicKeyInfo.
    pub fn public_key_info(&self) -> Option<Vec<u8>> {
        self.public_key.as_ref().map(PublicKey::encode)
    }

    pub fn public_key(&self) -> Option<&PublicKey> {
        self.public_key.as_ref()
    }

    /// Names a CA by its key: the first 16 hex digits of the SHA-256 of its SubjectPublicKeyInfo.
    pub fn id(&self) -> String {
        short_digest(&self.public_key_info().unwrap_or_default())
    }

    pub fn to_pem(&self) -> String {
        pem::encode("CERTIFICATE", &self.der)
    }

    /// This certificate and its issuers, as far up as `others` has them.
    pub(crate) fn chain<'a>(&'a self, others: &'a [Self]) -> Vec<&'a Self> {
        let (mut chain, mut next) = (Vec::new(), Some(self));
        while let Some(link) = next {
            chain.push(link);
            if link.is_issued_by(link) {
                break;
            }
            next = (others.iter())
                .filter(|it| it.is_ca && !chain.contains(it) && link.is_issued_by(it))
                .max_by_key(|it| it.not_after);
        }
        chain
    }

    pub fn is_valid_at(&self, now: Timestamp) -> bool {
        (self.not_before..=self.not_after).contains(&now)
    }

    /// Whether a CA's signature on it has been checked, and is of a kind that Kubernetes accepts.
    pub fn is_proven_by(&self, ca: &Self) -> bool {
        let signed = Signed::read(&self.der).ok().filter(|it| it.algorithm != oid::RSA_SHA1);
        let is_signed = signed.zip(ca.public_key.as_ref()).and_then(|(it, key)| key.signed(&it));
        ca.is_ca
            && ca.may_sign_certificates
            && self.raw_issuer == ca.raw_subject
            && is_signed == Some(true)
    }

    /// Where the library cannot check the signature, matching names are taken to mean yes.
    pub(crate) fn is_issued_by(&self, parent: &Self) -> bool {
        let signed = || parent.public_key.as_ref()?.signed(&Signed::read(&self.der).ok()?);
        self.raw_issuer == parent.raw_subject && signed().unwrap_or(true)
    }
}

pub(crate) fn short_digest(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
