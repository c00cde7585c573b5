//! Checks client certificates. Unlike rustls, Kubernetes takes X.509 v1, which OpenSSL 3.0 writes when
//! it is given no extensions.

use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use purser_certs_core::Certificate;
use purser_transport::files::{FileError, TextFile};
use purser_transport::{pem, tls_provider};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

#[derive(Debug)]
pub(super) struct Clients {
    v3: Arc<dyn ClientCertVerifier>,
    cas: Vec<Certificate>,
    algorithms: WebPkiSupportedAlgorithms,
    is_mandatory: bool,
    /// Anyone can cause the warning about a v1 chain, so it is logged once.
    warning: Once,
}

impl Clients {
    pub(super) fn trusting(
        cas: &TextFile,
        is_mandatory: bool,
    ) -> Result<Arc<dyn ClientCertVerifier>, FileError> {
        let (roots, provider) = (pem::roots_in(cas)?.into(), tls_provider());
        let algorithms = provider.signature_verification_algorithms;
        let v3 = WebPkiClientVerifier::builder_with_provider(roots, provider).build();
        let v3 = v3.map_err(|error| cas.error(error))?;
        let cas = pem::certificates_in(cas)?;
        let cas = cas.iter().filter_map(|it| Certificate::from_der(it).ok()).collect();
        Ok(Arc::new(Self { v3, cas, algorithms, is_mandatory, warning: Once::new() }))
    }

    /// `None` for a later version than v1.
    fn verify_v1_signature(
        &self,
        message: &[u8],
        certificate: &[u8],
        signature: &DigitallySignedStruct,
    ) -> Option<Result<HandshakeSignatureValid, Error>> {
        let key = as_v1(certificate)?.public_key_info()?.into();
        Some(verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms))
    }
}

fn as_v1(der: &[u8]) -> Option<Certificate> {
    Certificate::from_der(der).ok().filter(|it| it.is_v1)
}

impl ClientCertVerifier for Clients {
    fn client_auth_mandatory(&self) -> bool {
        self.is_mandatory
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.v3.root_hint_subjects()
    }

    /// A v1 certificate must come straight from one of the CAs.
    fn verify_client_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let Some(v1) = as_v1(end_entity) else {
            return self.v3.verify_client_cert(end_entity, intermediates, now);
        };
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(now.as_secs());
        if !self.cas.iter().any(|ca| v1.is_proven_by(ca)) {
            if !intermediates.is_empty() {
                self.warning.call_once(|| {
                    tracing::warn!(
                        "refused an X.509 v1 client certificate that no trusted CA issued directly; add \
                         its issuer to the client CA file, or have it issued with an extension"
                    );
                });
            }
            return Err(CertificateError::UnknownIssuer.into());
        }
        let is_valid = now.try_into().is_ok_and(|now| v1.is_valid_at(now));
        is_valid.then(ClientCertVerified::assertion).ok_or(CertificateError::Expired.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_v1_signature(message, certificate, signature)
            .unwrap_or_else(|| self.v3.verify_tls12_signature(message, certificate, signature))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_v1_signature(message, certificate, signature)
            .unwrap_or_else(|| self.v3.verify_tls13_signature(message, certificate, signature))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.v3.supported_verify_schemes()
    }
}
