//! Public keys: their type, their encoding, and the signatures that they made.

use std::fmt;

use aws_lc_rs::signature::{self as lc, ParsedPublicKey, VerificationAlgorithm};

use crate::encoding::der::{self, Malformed, Reader, Signed};
use crate::encoding::{oid, pem};

/// The kinds of key that the API server accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KeyType {
    Rsa { bits: usize },
    P224,
    P256,
    P384,
    P521,
    Ed25519,
}

impl fmt::Display for KeyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rsa { bits } => write!(f, "RSA-{bits}"),
            Self::P224 => f.write_str("ECDSA-P224"),
            Self::P256 => f.write_str("ECDSA-P256"),
            Self::P384 => f.write_str("ECDSA-P384"),
            Self::P521 => f.write_str("ECDSA-P521"),
            Self::Ed25519 => f.write_str("Ed25519"),
        }
    }
}

const CURVES: [(&[u8], KeyType); 4] = [
    (oid::P224, KeyType::P224),
    (oid::P256, KeyType::P256),
    (oid::P384, KeyType::P384),
    (oid::P521, KeyType::P521),
];
const UNSUPPORTED: Malformed = Malformed("the key is not RSA, Ed25519 or ECDSA on a NIST curve");

/// A public key. Two are equal when they are the same key, however they were wrapped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PublicKey {
    key_type: KeyType,
    bytes: Vec<u8>,
}

impl PublicKey {
    /// Reads a DER `SubjectPublicKeyInfo`, the form in which key stores export public keys.
    pub fn from_der(info: &[u8]) -> Option<Self> {
        Reader(info).sequence().and_then(Self::decode).ok()
    }

    /// Reads the same from PEM.
    pub fn from_pem(text: &str) -> Option<Self> {
        Self::from_der(pem::blocks(text).ok()?.first()?.contents())
    }

    /// Whether this is what [`SigningKey::sign`](crate::SigningKey::sign) of this key would give.
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let algorithm = match self.key_type {
            KeyType::Rsa { .. } => oid::RSA_SHA256,
            KeyType::P224 | KeyType::P256 => oid::ECDSA_SHA256,
            KeyType::P384 => oid::ECDSA_SHA384,
            KeyType::P521 => oid::ECDSA_SHA512,
            KeyType::Ed25519 => oid::ED25519,
        };
        let key =
            self.verifier(algorithm).and_then(|it| ParsedPublicKey::new(it, &self.bytes).ok());
        key.is_some_and(|key| key.verify_sig(message, signature).is_ok())
    }

    pub(crate) fn decode(mut info: Reader<'_>) -> der::Result<Self> {
        let mut algorithm = info.sequence()?;
        let bytes = info.bit_string()?;
        let key_type = match algorithm.take(der::OID)?.body {
            oid::RSA => return Self::rsa(bytes),
            oid::ED25519 => KeyType::Ed25519,
            oid::EC => {
                let curve = algorithm.take(der::OID)?.body;
                CURVES.iter().find(|(id, _)| *id == curve).ok_or(UNSUPPORTED)?.1
            }
            _ => return Err(UNSUPPORTED),
        };
        Ok(Self { key_type, bytes: bytes.to_vec() })
    }

    fn rsa(bytes: &[u8]) -> der::Result<Self> {
        let mut numbers = Reader(bytes).sequence()?;
        let (modulus, exponent) = (numbers.take(der::INTEGER)?, numbers.take(der::INTEGER)?);
        let unused = modulus.body.first().map_or(0, |top| top.leading_zeros() as usize);
        Ok(Self {
            key_type: KeyType::Rsa { bits: modulus.body.len() * 8 - unused },
            // Rebuilt, so that nothing rides into a certificate behind the two numbers.
            bytes: der::sequence(&[modulus.raw, exponent.raw]),
        })
    }

    pub fn key_type(&self) -> KeyType {
        self.key_type
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let curve = CURVES.iter().find(|(_, key_type)| *key_type == self.key_type);
        let algorithm = match (curve, self.key_type) {
            (Some((curve, _)), _) => der::sequence(&[der::oid(oid::EC), der::oid(curve)]),
            (None, KeyType::Ed25519) => der::sequence(&[der::oid(oid::ED25519)]),
            (None, _) => der::sequence(&[der::oid(oid::RSA), vec![der::NULL, 0]]),
        };
        der::sequence(&[algorithm, der::bit_string(&self.bytes)])
    }

    /// Whether this key made the signature, or `None` if the library cannot tell.
    pub(crate) fn signed(&self, signed: &Signed<'_>) -> Option<bool> {
        let families = [oid::RSA_FAMILY, oid::ECDSA_FAMILY, oid::ED25519];
        let family = families.into_iter().find(|family| signed.algorithm.starts_with(family))?;
        if family != self.family() {
            return Some(false);
        }
        let key = ParsedPublicKey::new(self.verifier(signed.algorithm)?, &self.bytes).ok()?;
        Some(key.verify_sig(signed.content.raw, signed.signature).is_ok())
    }

    fn family(&self) -> &'static [u8] {
        match self.key_type {
            KeyType::Rsa { .. } => oid::RSA_FAMILY,
            KeyType::Ed25519 => oid::ED25519,
            KeyType::P224 | KeyType::P256 | KeyType::P384 | KeyType::P521 => oid::ECDSA_FAMILY,
        }
    }

    fn verifier(&self, algorithm: &[u8]) -> Option<&'static dyn VerificationAlgorithm> {
        use KeyType::{Ed25519, P256, P384, P521, Rsa};
        Some(match (self.key_type, algorithm) {
            (Rsa { bits: 2048..=8192 }, _) => match algorithm {
                oid::RSA_SHA1 => &lc::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
                oid::RSA_SHA256 => &lc::RSA_PKCS1_2048_8192_SHA256,
                oid::RSA_SHA384 => &lc::RSA_PKCS1_2048_8192_SHA384,
                oid::RSA_SHA512 => &lc::RSA_PKCS1_2048_8192_SHA512,
                _ => return None,
            },
            (P256, oid::ECDSA_SHA256) => &lc::ECDSA_P256_SHA256_ASN1,
            (P256, oid::ECDSA_SHA384) => &lc::ECDSA_P256_SHA384_ASN1,
            (P256, oid::ECDSA_SHA512) => &lc::ECDSA_P256_SHA512_ASN1,
            (P384, oid::ECDSA_SHA256) => &lc::ECDSA_P384_SHA256_ASN1,
            (P384, oid::ECDSA_SHA384) => &lc::ECDSA_P384_SHA384_ASN1,
            (P384, oid::ECDSA_SHA512) => &lc::ECDSA_P384_SHA512_ASN1,
            (P521, oid::ECDSA_SHA256) => &lc::ECDSA_P521_SHA256_ASN1,
            (P521, oid::ECDSA_SHA384) => &lc::ECDSA_P521_SHA384_ASN1,
            (P521, oid::ECDSA_SHA512) => &lc::ECDSA_P521_SHA512_ASN1,
            (Ed25519, oid::ED25519) => &lc::ED25519,
            _ => return None,
        })
    }
}
