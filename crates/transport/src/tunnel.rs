//! A channel over a stream that already ends at the right pod, as a port-forward does.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use crate::channel::{Stream, Token, bearer};
use crate::{Channel, Error, Peer};

impl Channel {
    /// The server's certificate is not checked, so `open` must itself vouch for the other end.
    #[doc(hidden)]
    pub fn through_trusted_tunnel<S, Opening>(
        tls: bool,
        token: Option<&str>,
        open: impl Fn() -> Opening + Send + Sync + 'static,
    ) -> Result<Self, Error>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
        Opening: Future<Output = io::Result<S>> + Send + 'static,
    {
        let token = token
            .map_or(Some(Token::None), |token| bearer(token).map(Token::Fixed))
            .ok_or(Error::Token)?;
        Self::over(&Peer { tls, host: "localhost".into(), port: 443 }, token, move || {
            let opening = open();
            async move {
                let stream = opening.await?;
                Ok(if tls {
                    Box::new(handshake(stream).await?) as Box<dyn Stream>
                } else {
                    Box::new(stream)
                })
            }
        })
    }
}

async fn handshake(stream: impl Stream) -> io::Result<impl Stream> {
    let provider = crate::tls_provider();
    let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let mut config =
        builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    TlsConnector::from(Arc::new(config)).connect(std::net::Ipv4Addr::LOCALHOST.into(), stream).await
}

#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

type Verified<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verified<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
