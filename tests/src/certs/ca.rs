//! CAs on disk.

use std::fs;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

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
