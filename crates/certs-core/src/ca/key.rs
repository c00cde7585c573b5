//! The CA's private key, behind an interface that a hardware module can implement.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self as lc, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};

use crate::encoding::{der, pem};
use crate::{KeyType, PublicKey};

/// A private key that need not be in this process.
pub trait SigningKey: Send + Sync {
    fn public_key(&self) -> &PublicKey;

    /// Hashes and signs `message`, and may block. The key's type picks the algorithm: PKCS#1 v1.5
    /// with SHA-256 for RSA; DER-encoded ECDSA with SHA-256, SHA-384 or SHA-512 for P-256, P-384
    /// or P-521; or Ed25519.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, SignError>;

    /// Whether signing takes mere microseconds, and so is not worth a thread of its own.
    fn is_quick(&self) -> bool {
        false
    }

    /// Never blocks.
    fn state(&self) -> KeyState {
        KeyState::Available
    }
}

/// Whether a key answered when it was last asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyState {
    Unknown,
    Available,
    Unavailable(SignError),
}

/// Encodes an ECDSA signature that is two numbers of one width, as PKCS#11 gives it.
pub fn ecdsa_signature(raw: &[u8]) -> Vec<u8> {
    let (r, s) = raw.split_at(raw.len() / 2);
    der::sequence(&[der::unsigned(r), der::unsigned(s)])
}

/// The key did not sign. The text must hold nothing secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the CA key did not sign: {0}")]
pub struct SignError(pub String);

/// Why a key file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    #[error("it holds no PEM block with a private key")]
    Missing,
    #[error("{0}")]
    Pem(&'static str),
    #[error("the private key is encrypted; decrypt it with `openssl pkey`")]
    Encrypted,
    #[error(
        "the private key is damaged, or is not RSA of 2048 to 8192 bits, \
         ECDSA on P-256, P-384 or P-521, or Ed25519"
    )]
    Unsupported,
}

/// A key in memory.
pub(crate) struct SoftwareKey {
    pair: Pair,
    public_key: PublicKey,
}

enum Pair {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl SoftwareKey {
    /// Reads the first key of a file, in PKCS#1, SEC1 or PKCS#8.
    pub(crate) fn from_pem(file: &str) -> Result<Self, KeyError> {
        if ["BEGIN ENCRYPTED", "Proc-Type: 4,ENCRYPTED"].iter().any(|mark| file.contains(mark)) {
            return Err(KeyError::Encrypted);
        }
        let blocks = pem::blocks(file).map_err(KeyError::Pem)?;
        let block = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY"));
        let pair = Pair::from_der(block.ok_or(KeyError::Missing)?.contents())
            .ok_or(KeyError::Unsupported)?;
        let public_key = pair.public_key().ok_or(KeyError::Unsupported)?;
        Ok(Self { pair, public_key })
    }
}

impl Pair {
    fn from_der(der: &[u8]) -> Option<Self> {
        let curves = [
            &lc::ECDSA_P256_SHA256_ASN1_SIGNING,
            &lc::ECDSA_P384_SHA384_ASN1_SIGNING,
            &lc::ECDSA_P521_SHA512_ASN1_SIGNING,
        ];
        let ecdsa = |curve| EcdsaKeyPair::from_private_key_der(curve, der).ok();
        let rsa = || RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).ok();
        (curves.into_iter().find_map(ecdsa).map(Self::Ecdsa))
            .or_else(|| rsa().map(Self::Rsa))
            .or_else(|| Ed25519KeyPair::from_pkcs8(der).ok().map(Self::Ed25519))
    }

    fn public_key(&self) -> Option<PublicKey> {
        let info = match self {
            Self::Rsa(pair) => pair.public_key().as_der(),
            Self::Ecdsa(pair) => pair.public_key().as_der(),
            Self::Ed25519(pair) => pair.public_key().as_der(),
        };
        PublicKey::from_der(info.ok()?.as_ref())
    }
}

impl SigningKey for SoftwareKey {
    fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, SignError> {
        let random = SystemRandom::new();
        let signature = match &self.pair {
            Pair::Rsa(pair) => {
                let mut out = vec![0; pair.public_modulus_len()];
                pair.sign(&lc::RSA_PKCS1_SHA256, &random, message, &mut out).map(|()| out)
            }
            Pair::Ecdsa(pair) => pair.sign(&random, message).map(|s| s.as_ref().to_vec()),
            Pair::Ed25519(pair) => pair.try_sign(message).map(|s| s.as_ref().to_vec()),
        };
        signature.map_err(|error| SignError(error.to_string()))
    }

    fn is_quick(&self) -> bool {
        matches!(self.public_key.key_type(), KeyType::P256 | KeyType::Ed25519)
    }
}
