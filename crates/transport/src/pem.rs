//! Certificates and keys for TLS, from PEM text.

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use webpki::anchor_from_trusted_cert;

use crate::files::{FileError, TextFile};

/// Says which of the two texts is at fault. Neither is ever quoted.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PemError {
    #[error("holds no valid PEM certificate")]
    Certificate,
    #[error("holds no valid PEM private key")]
    Key,
    #[error("holds an encrypted key; decrypt it first")]
    EncryptedKey,
    #[error("holds a key of a type or size that TLS does not allow")]
    UnsupportedKey,
    #[error("holds a key that does not match the certificate")]
    Mismatch,
}

/// Every certificate of a PEM file, of which there is at least one.
pub fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, PemError> {
    let found: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(&with_markers_first(text)).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or(PemError::Certificate)
}

fn private_key(text: &str) -> Result<PrivateKeyDer<'static>, PemError> {
    PrivateKeyDer::from_pem_slice(&with_markers_first(text)).map_err(|_| {
        if text.contains("ENCRYPTED") { PemError::EncryptedKey } else { PemError::Key }
    })
}

/// rustls skips, without a word, a block whose markers do not start their lines.
fn with_markers_first(text: &str) -> Vec<u8> {
    let text = text.replace("-----BEGIN", "\n-----BEGIN");
    Vec::from_iter(text.lines().map(str::trim)).join("\n").into_bytes()
}

pub fn certified_key(chain: &str, key: &str) -> Result<CertifiedKey, PemError> {
    let (chain, key) = (certificates(chain)?, private_key(key)?);
    let key = crate::tls_provider().key_provider.load_private_key(key);
    let certified = CertifiedKey::new(chain, key.map_err(|_| PemError::UnsupportedKey)?);
    // rustls's own comparison refuses X.509 v1, which Kubernetes takes from a client.
    let fields = anchor_from_trusted_cert(&certified.cert[0]).map_err(|_| PemError::Certificate)?;
    let public = certified.key.public_key();
    let is_pair = public.is_none_or(|it| it.ends_with(&fields.subject_public_key_info));
    if is_pair { Ok(certified) } else { Err(PemError::Mismatch) }
}

pub fn certified_key_in(chain: &TextFile, key: &TextFile) -> Result<CertifiedKey, FileError> {
    certified_key(&chain.text, &key.text)
        .map_err(|error| if error == PemError::Certificate { chain } else { key }.error(error))
}

pub fn certificates_in(file: &TextFile) -> Result<Vec<CertificateDer<'static>>, FileError> {
    certificates(&file.text).map_err(|error| file.error(error))
}

pub fn roots_in(file: &TextFile) -> Result<RootCertStore, FileError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates_in(file)? {
        roots.add(certificate).map_err(|_| file.error(PemError::Certificate))?;
    }
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair() -> (String, String) {
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        (made.cert.pem(), made.signing_key.serialize_pem())
    }

    #[test]
    fn indentation_blank_lines_and_surrounding_text_do_not_matter() {
        let (certificate, key) = pair();
        let both = format!("subject=localhost\n\n{key}Bag Attributes\n{certificate}the end")
            .replace('\n', " \n\n    ");
        assert_eq!(certified_key(&both, &both).unwrap().cert, certificates(&certificate).unwrap());
    }

    #[test]
    fn joined_files_lose_no_certificate() {
        let one = pair().0;
        for between in ["", "\r", "\r\n\u{feff}"] {
            assert_eq!(certificates(&[one.trim(), &one].join(between)).unwrap().len(), 2);
        }
    }

    #[test]
    fn each_fault_is_named() {
        let ((certificate, key), (_, other_key)) = (pair(), pair());
        let fault = |certificate, key| certified_key(certificate, key).unwrap_err();
        let encrypted = key.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY");
        assert_eq!(fault(&key, &key), PemError::Certificate);
        assert_eq!(fault(&certificate[..100], &key), PemError::Certificate);
        assert_eq!(fault(&certificate, &certificate), PemError::Key);
        assert_eq!(fault(&certificate, &encrypted), PemError::EncryptedKey);
        let legacy = key.replacen('\n', "\nProc-Type: 4,ENCRYPTED\nDEK-Info: DES-CBC,00\n\n", 1);
        assert_eq!(fault(&certificate, &legacy), PemError::EncryptedKey);
        assert_eq!(fault(&certificate, &other_key), PemError::Mismatch);
    }
}
