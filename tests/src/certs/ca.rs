//! CAs on disk.

use std::fs;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use x509_cert::der::Decode;
use x509_cert::spki::SubjectPublicKeyInfoRef;

use super::x509::Certificate;

#[derive(Clone, Debug)]
pub struct Pair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Pair {
    pub fn at(folder: &Path, name: &str) -> Self {
        Self {
            certificate: folder.join(format!("{name}.crt")),
            key: folder.join(format!("{name}.key")),
        }
    }

    /// `infix` is empty, or such as `-kubelet-client`.
    pub fn flags(&self, infix: &str) -> [String; 2] {
        [("cert", &self.certificate), ("key", &self.key)]
            .map(|(kind, path)| format!("--cluster-signing{infix}-{kind}-file={}", path.display()))
    }

    pub fn read(&self) -> Ca {
        let read = |path| fs::read_to_string(path).unwrap();
        Ca {
            certificate: read(&self.certificate),
            key: read(&self.key),
            params: CertificateParams::default(),
        }
    }
}

/// A CA in PEM.
#[derive(Clone)]
pub struct Ca {
    pub certificate: String,
    pub key: String,
    params: CertificateParams,
}

impl Ca {
    pub fn new(name: &str) -> Self {
        Self::make(name, None, |_| {})
    }

    pub fn make(
        name: &str,
        parent: Option<&Self>,
        change: impl FnOnce(&mut CertificateParams),
    ) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        change(&mut params);
        let key = KeyPair::generate().unwrap();
        let ca = match parent {
            None => CertifiedIssuer::self_signed(params.clone(), key),
            Some(parent) => {
                let issuer = rcgen::Issuer::from_params(
                    &parent.params,
                    KeyPair::from_pem(&parent.key).unwrap(),
                );
                CertifiedIssuer::signed_by(params.clone(), key, &issuer)
            }
        };
        let ca = ca.unwrap();
        Self { certificate: ca.pem(), key: ca.key().serialize_pem(), params }
    }

    /// Certifies a key that is held elsewhere as an intermediate CA, and returns that certificate.
    pub fn certify(&self, name: &str, public_key_pem: &str) -> String {
        let info = pem::parse(public_key_pem).unwrap().into_contents();
        let key = SubjectPublicKeyInfoRef::from_der(&info).unwrap().subject_public_key.raw_bytes();
        let algorithm = match key.len() {
            65 => &rcgen::PKCS_ECDSA_P256_SHA256,
            97 => &rcgen::PKCS_ECDSA_P384_SHA384,
            133 => &rcgen::PKCS_ECDSA_P521_SHA512,
            _ => &rcgen::PKCS_RSA_SHA256,
        };
        let issuer =
            rcgen::Issuer::from_params(&self.params, KeyPair::from_pem(&self.key).unwrap());
        let mut params = Self::new(name).params;
        params.use_authority_key_identifier_extension = true;
        params.signed_by(&PublicKey(key, algorithm), &issuer).unwrap().pem()
    }

    pub fn write(&self, folder: &Path, name: &str) -> Pair {
        let pair = Pair::at(folder, name);
        fs::write(&pair.certificate, &self.certificate).unwrap();
        fs::write(&pair.key, &self.key).unwrap();
        pair
    }

    pub fn parsed(&self) -> Certificate {
        Certificate::first(self.certificate.as_bytes())
    }

    pub fn signed(&self, pem: &[u8]) -> bool {
        Certificate::first(pem).is_issued_by(&self.parsed())
    }
}

struct PublicKey<'a>(&'a [u8], &'static rcgen::SignatureAlgorithm);

impl rcgen::PublicKeyData for PublicKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        self.1
    }
}
