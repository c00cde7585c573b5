//! Reads the Secret in which an operator gives a Signer its CA.

use kube::api::ObjectMeta;
use purser_certs_core::rotation::{StoredCa, StoredKey};
use purser_certs_core::{Authority, AuthorityError, Certificate, CertificateError};
use purser_transport::files::{FileError, TextFile};

use super::objects::Secret;

/// Each is compared with every protected CA, at each refresh.
const MAX_CERTIFICATES: usize = 32;

#[derive(Debug)]
pub(super) struct SecretEntry {
    uid: Option<String>,
    resource_version: Option<String>,
    /// For a Signer that uses `tls.key`.
    pub(super) with_key: LastGood,
    /// For a Signer that names an offered key, and puts that name in.
    pub(super) without_key: LastGood,
}

/// A Secret that has gone bad keeps the CA of its earlier version.
#[derive(Debug)]
pub(super) struct LastGood {
    pub(super) provided: Option<Provided>,
    pub(super) problem: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Provided {
    pub(super) ca: StoredCa,
    /// Those of `tls.crt`, and of `ca.crt`, where cert-manager puts the root.
    pub(super) certificates: Vec<Certificate>,
}

impl PartialEq for SecretEntry {
    fn eq(&self, other: &Self) -> bool {
        self.resource_version == other.resource_version
    }
}

impl LastGood {
    fn new(read: Result<Provided, FileError>, earlier: Option<&Self>) -> Self {
        let problem = read.as_ref().err().map(FileError::to_string);
        Self { provided: read.ok().or_else(|| earlier?.provided.clone()), problem }
    }
}

pub(super) fn secret_entry(secret: Secret, earlier: Option<&SecretEntry>) -> Option<SecretEntry> {
    let earlier = earlier.filter(|it| it.uid == secret.metadata.uid);
    let with_key = LastGood::new(with_key(&secret), earlier.map(|it| &it.with_key));
    let without_key = LastGood::new(without_key(&secret), earlier.map(|it| &it.without_key));
    let ObjectMeta { uid, resource_version, .. } = secret.metadata;
    Some(SecretEntry { uid, resource_version, with_key, without_key })
}

fn with_key(secret: &Secret) -> Result<Provided, FileError> {
    let roots = certificates(secret, "ca.crt")?;
    let (certificates, key) = (file(secret, "tls.crt")?, file(secret, "tls.key")?);
    match Authority::from_pem(&certificates.text, &key.text) {
        Ok(ca) => {
            Ok(provided(ca.certificate(), ca.certificates(), &roots, StoredKey::Pem(key.text)))
        }
        Err(error @ AuthorityError::Key(_)) => Err(key.error(error)),
        Err(error) => Err(certificates.error(error)),
    }
}

fn without_key(secret: &Secret) -> Result<Provided, FileError> {
    let (roots, chain) = (certificates(secret, "ca.crt")?, certificates(secret, "tls.crt")?);
    match chain.first() {
        Some(own) => Ok(provided(own, &chain, &roots, StoredKey::Offered(String::new()))),
        None => Err(file(secret, "tls.crt")?.error(CertificateError::Missing)),
    }
}

fn provided(
    own: &Certificate,
    file: &[Certificate],
    roots: &[Certificate],
    key: StoredKey,
) -> Provided {
    Provided { ca: StoredCa::provided(own, file, roots, key), certificates: [file, roots].concat() }
}

fn file(secret: &Secret, key: &str) -> Result<TextFile, FileError> {
    let name = secret.metadata.name.as_deref().unwrap_or_default();
    TextFile::decode(format!("{key} of the Secret {name}"), secret.file(key))
}

/// A damaged one is not skipped, since it may be what ties the CA to a protected one.
fn certificates(secret: &Secret, key: &str) -> Result<Vec<Certificate>, FileError> {
    let bundle = file(secret, key)?;
    let found = match Certificate::from_pem(&bundle.text) {
        Err(CertificateError::Missing) => Vec::new(),
        found => found.map_err(|error| bundle.error(error))?,
    };
    match found.len() {
        ..=MAX_CERTIFICATES => Ok(found),
        count => Err(bundle.error(AuthorityError::TooMany(count))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn ca_crt_may_be_absent_or_hold_32_certificates_and_may_not_be_damaged() {
        let (mut params, key) =
            (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let ca = params.self_signed(&key).unwrap().pem();
        let roots = |roots: &str| {
            let files = [("tls.crt", &*ca), ("tls.key", &key.serialize_pem()), ("ca.crt", roots)];
            let saved =
                |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n\r\n")).into_bytes();
            let data =
                files.map(|(name, text)| (name, json!(k8s_openapi::ByteString(saved(text)))));
            let secret = json!({"metadata": {}, "data": serde_json::Value::from_iter(data)});
            with_key(&from_value(secret).unwrap())
                .map(|provided| provided.certificates.len() - 1)
                .map_err(|error| error.to_string().contains("ca.crt of the Secret"))
        };
        assert_eq!([0, 32, 33].map(|count| roots(&ca.repeat(count))), [Ok(0), Ok(32), Err(true)]);
        assert_eq!(roots(&format!("{ca}{}", &ca[..100])), Err(true));
    }
}
