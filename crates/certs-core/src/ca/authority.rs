//! A CA: a key, and the certificates in a file that belong to it.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::key::SoftwareKey;
use crate::{Certificate, CertificateError, KeyError, SigningKey};

/// Allows for clocks that run behind ours.
pub(crate) const BACKDATE: SignedDuration = SignedDuration::from_mins(5);
/// Building chains costs a signature check for each pair of certificates, at worst.
const MAX_CERTIFICATES: usize = 32;

/// Why a pair cannot serve as a CA.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AuthorityError {
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("it holds {0} certificates, and the limit is {MAX_CERTIFICATES}")]
    TooMany(usize),
    #[error("no certificate in it matches the private key")]
    Mismatch,
    #[error("the certificate is not a CA: its basic constraints lack CA:TRUE")]
    NotCa,
    #[error("the certificate is not a CA: its key usage lacks certificate signing")]
    NoCertSign,
}

/// Why a CA cannot sign at the moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    #[error("the CA expired at {0}")]
    Expired(Timestamp),
    #[error("the CA is not valid before {0}")]
    NotYetValid(Timestamp),
}

/// A certificate for the key, with what is appended to all that it issues.
pub(super) struct Issuer {
    pub(super) certificate: Certificate,
    pub(super) chain_pem: String,
    /// The earliest expiry among the certificate and the appended intermediates.
    pub(super) not_after: Timestamp,
}

pub struct Authority {
    pub(super) key: Box<dyn SigningKey>,
    /// Longest-lived first. There are several when a CA was renewed with the same key.
    issuers: Vec<Issuer>,
    certificates: Vec<Certificate>,
}

impl Authority {
    /// Loads a pair. The two arguments may be the same file.
    pub fn from_pem(certificates: &str, key: &str) -> Result<Self, AuthorityError> {
        Self::new(Certificate::from_pem(certificates)?, Box::new(SoftwareKey::from_pem(key)?))
    }

    /// Picks, from a chain or a bundle in any order, the certificates that belong to `key`.
    pub fn new(
        certificates: Vec<Certificate>,
        key: Box<dyn SigningKey>,
    ) -> Result<Self, AuthorityError> {
        if certificates.len() > MAX_CERTIFICATES {
            return Err(AuthorityError::TooMany(certificates.len()));
        }
        let mut problem = AuthorityError::Mismatch;
        let mut issuers = Vec::new();
        for own in certificates.iter().filter(|c| c.public_key.as_ref() == Some(key.public_key())) {
            match (own.is_ca, own.may_sign_certificates) {
                (false, _) => problem = AuthorityError::NotCa,
                (true, false) => problem = AuthorityError::NoCertSign,
                (true, true) => issuers.push(Issuer::new(own, &certificates)),
            }
        }
        if issuers.is_empty() {
            return Err(problem);
        }
        issuers.sort_by_key(|issuer| std::cmp::Reverse(issuer.not_after));
        Ok(Self { key, issuers, certificates })
    }

    /// When it can sign no more.
    pub fn not_after(&self) -> Timestamp {
        self.issuers[0].not_after
    }

    /// Every certificate of the file, whether or not it belongs to the key.
    pub fn certificates(&self) -> &[Certificate] {
        &self.certificates
    }

    /// The certificate that lasts longest among those for the key.
    pub fn certificate(&self) -> &Certificate {
        &self.issuers[0].certificate
    }

    /// The private key. The core never calls it, since it may block.
    pub fn key(&self) -> &dyn SigningKey {
        &*self.key
    }

    pub fn usable(&self, now: Timestamp) -> Result<(), Unusable> {
        self.issuer(now).map(drop)
    }

    pub(super) fn issuer(&self, now: Timestamp) -> Result<&Issuer, Unusable> {
        let mut problem = Unusable::Expired(self.not_after());
        for issuer in self.issuers.iter().filter(|issuer| now < issuer.not_after) {
            // A CA made a moment ago on a host whose clock runs ahead is good enough.
            if issuer.certificate.not_before.duration_since(now) <= BACKDATE {
                return Ok(issuer);
            }
            problem = Unusable::NotYetValid(issuer.certificate.not_before);
        }
        Err(problem)
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Authority({})", self.certificate().subject())
    }
}

impl Issuer {
    fn new(own: &Certificate, file: &[Certificate]) -> Self {
        let mut chain = own.chain(file);
        // A root is left out: whoever trusts it has it already.
        chain.pop_if(|top| top.is_issued_by(top));
        Self {
            certificate: own.clone(),
            chain_pem: chain.iter().map(|link| link.to_pem()).collect(),
            not_after: chain.iter().map(|link| link.not_after).fold(own.not_after, Ord::min),
        }
    }
}

#[cfg(test)]
mod tests;
