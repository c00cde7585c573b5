//! Serving TLS with certificates that change while we run.

mod accepted;
mod clients;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::RwLock;
use purser_certs_core::Certificate;
use purser_transport::files::{FileError, Reloading, TextFile};
use purser_transport::pem::{self, PemError};
use purser_transport::tls_provider;
use rustls::ServerConfig;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::TlsAcceptor;

use self::accepted::HANDSHAKE_TIMEOUT;
pub(crate) use self::accepted::{Accepted, Transport};
use self::clients::Clients;
use crate::listener::Connection;

/// The type of a TLS handshake record. No HTTP method begins with it.
const TLS_FIRST_BYTE: u8 = 0x16;
const V1_SERVER: &str = "holds an X.509 v1 certificate, which names no host; have it issued with a \
                         subjectAltName";

/// A certificate that its owner replaces. Handshakes fail until there is one.
#[derive(Clone, Debug, Default)]
pub struct ServingCertificate(Arc<RwLock<Option<Arc<CertifiedKey>>>>);

impl ServingCertificate {
    /// New connections use it at once. After an error the previous one stays.
    pub fn replace(&self, chain_pem: &str, key_pem: &str) -> Result<(), PemError> {
        *self.0.write() = Some(pem::certified_key(chain_pem, key_pem)?.into());
        Ok(())
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

/// Turns connections into streams, with TLS or without.
#[derive(Clone)]
pub(crate) enum Acceptor {
    Plain,
    Files(Arc<Reloading<Loaded>>),
    Fixed(Arc<ServerConfig>),
}

#[derive(Clone)]
pub(crate) struct Loaded {
    config: Arc<ServerConfig>,
    life: Option<Range<SystemTime>>,
}

impl Acceptor {
    /// `paths` are the certificate, its key, and perhaps the CAs of client certificates.
    pub(crate) fn from_files(
        paths: Vec<PathBuf>,
        protocol: &'static str,
    ) -> Result<Self, FileError> {
        let parse = move |files: &[TextFile]| {
            let certificate = pem::certified_key_in(&files[0], &files[1])?;
            let life = life_of(&certificate);
            if Certificate::from_der(&certificate.cert[0]).is_ok_and(|it| it.is_v1) {
                return Err(files[0].error(V1_SERVER));
            }
            // A certificate is optional, since a caller may bring a token instead.
            let clients = files.get(2).map(|cas| Clients::trusting(cas, false)).transpose()?;
            let clients = clients.unwrap_or_else(WebPkiClientVerifier::no_client_auth);
            let certificate = Arc::new(SingleCertAndKey::from(certificate));
            let config = server_config(certificate, clients, protocol);
            Ok(Loaded { config: config.map_err(|error| files[0].error(error))?, life })
        };
        Ok(Self::Files(Reloading::open(paths, parse)?.into()))
    }

    pub(crate) fn from_certificate(
        certificate: ServingCertificate,
        protocol: &str,
    ) -> Result<Self, rustls::Error> {
        server_config(Arc::new(certificate), WebPkiClientVerifier::no_client_auth(), protocol)
            .map(Self::Fixed)
    }

    /// Ends the handshake with any caller that has no certificate from the CAs in a file.
    pub(crate) fn for_clients_of(
        cas: &Path,
        certificate: ServingCertificate,
        protocol: &'static str,
    ) -> Result<Self, FileError> {
        let parse = move |files: &[TextFile]| {
            let clients = Clients::trusting(&files[0], true)?;
            let config = server_config(Arc::new(certificate.clone()), clients, protocol);
            Ok(Loaded { config: config.map_err(|error| files[0].error(error))?, life: None })
        };
        Ok(Self::Files(Reloading::open(vec![cas.into()], parse)?.into()))
    }

    pub(crate) fn has_tls(&self) -> bool {
        !matches!(self, Self::Plain)
    }

    /// When the certificate from the files is valid.
    pub(crate) fn certificate_life(&self) -> Option<Range<SystemTime>> {
        let Self::Files(files) = self else { return None };
        files.get().life
    }

    /// Tells TLS from plain text by the first byte; the caller decides whether to serve the latter.
    pub(crate) async fn accept(&self, connection: Connection) -> io::Result<Accepted> {
        let accepting = async {
            let config = match (self, connection.peek().await?) {
                (Self::Files(files), Some(TLS_FIRST_BYTE)) => files.get().config,
                (Self::Fixed(config), Some(TLS_FIRST_BYTE)) => config.clone(),
                _ => return Ok(Accepted::plain(connection)),
            };
            TlsAcceptor::from(config).accept(connection).await.map(Accepted::tls)
        };
        tokio::time::timeout(HANDSHAKE_TIMEOUT, accepting).await?
    }
}

fn life_of(key: &CertifiedKey) -> Option<Range<SystemTime>> {
    let certificate = Certificate::from_der(key.cert.first()?).ok()?;
    Some(certificate.not_before.into()..certificate.not_after.into())
}

fn server_config(
    certificate: Arc<dyn ResolvesServerCert>,
    clients: Arc<dyn ClientCertVerifier>,
    protocol: &str,
) -> Result<Arc<ServerConfig>, rustls::Error> {
    let mut config = ServerConfig::builder_with_provider(tls_provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(certificate);
    config.alpn_protocols = vec![protocol.into()];
    // A resumed session skips both certificates, so it would outlive their rotation or expiry.
    config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config.into())
}
