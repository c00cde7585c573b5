//! What a caller trusts, and how it proves who it is.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use http::HeaderValue;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::channel::{Stream, Token};
use crate::files::{FileError, Reloading, TextFile};
use crate::{Channel, Error, Peer, pem};

/// Names files, which are read again when they change. The default is no TLS and no proof.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Credentials {
    ca: Option<PathBuf>,
    certificate: Option<[PathBuf; 2]>,
    token: Option<PathBuf>,
}

impl Credentials {
    /// The CAs that an `https://` peer's certificate must come from.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca: Some(path.into()), ..self }
    }

    /// A client certificate.
    pub fn certificate_files(
        self,
        certificate: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        Self { certificate: Some([certificate.into(), key.into()]), ..self }
    }

    /// A bearer token, such as a ServiceAccount's.
    pub fn token_file(self, path: impl Into<PathBuf>) -> Self {
        Self { token: Some(path.into()), ..self }
    }

    /// Reads the files now. Connects at first use and again after each failure, so the peer need
    /// not be up. Call it within a tokio runtime.
    pub fn channel(&self, peer: &Peer) -> Result<Channel, Error> {
        let tls = peer.tls.then(|| self.tls(peer)).transpose()?.map(Arc::new);
        let (host, port) = (peer.host.clone(), peer.port);
        Channel::over(peer, self.token(peer)?, move || {
            let (host, tls) = (host.clone(), tls.clone());
            async move {
                let stream = TcpStream::connect((host, port)).await?;
                stream.set_nodelay(true)?;
                let Some((config, name)) = tls.as_deref() else {
                    return io::Result::Ok(Box::new(stream) as Box<dyn Stream>);
                };
                Ok(Box::new(TlsConnector::from(config.get()).connect(name.clone(), stream).await?))
            }
        })
    }

    fn tls(
        &self,
        peer: &Peer,
    ) -> Result<(Reloading<Arc<ClientConfig>>, ServerName<'static>), Error> {
        let ca = self.ca.clone().ok_or_else(|| Error::NoCa(peer.clone()))?;
        let paths =
            [ca].into_iter().chain(self.certificate.clone().into_iter().flatten()).collect();
        Ok((Reloading::open(paths, client_config)?, server_name(peer)?))
    }

    fn token(&self, peer: &Peer) -> Result<Token, Error> {
        let Some(path) = self.token.clone() else { return Ok(None) };
        if !peer.tls && !peer.is_loopback() {
            return Err(Error::TokenInTheClear(peer.clone()));
        }
        let file = Reloading::open(vec![path], |files| token_in(&files[0]))?;
        Ok(Some(Arc::new(move || file.get())))
    }
}

impl Channel {
    /// Reaches an `https://` peer over the streams that `open` makes, such as port-forwards.
    #[doc(hidden)]
    pub fn tunnelled<S, Opening>(
        peer: &Peer,
        ca: TextFile,
        token: &TextFile,
        open: impl Fn() -> Opening + Send + Sync + 'static,
    ) -> Result<Self, Error>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
        Opening: Future<Output = io::Result<S>> + Send + 'static,
    {
        let (tls, name) = (TlsConnector::from(client_config(&[ca])?), server_name(peer)?);
        let token = token_in(token)?;
        Self::over(peer, Some(Arc::new(move || token.clone())), move || {
            let (opening, tls, name) = (open(), tls.clone(), name.clone());
            async move { Ok(Box::new(tls.connect(name, opening.await?).await?) as Box<dyn Stream>) }
        })
    }
}

fn server_name(peer: &Peer) -> Result<ServerName<'static>, Error> {
    ServerName::try_from(peer.host.clone()).map_err(|_| Error::Address(peer.clone()))
}

fn token_in(file: &TextFile) -> Result<HeaderValue, FileError> {
    let token = file.text.trim();
    let is_one_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| is_one_word);
    let mut header = header.ok_or_else(|| file.error("must hold one token and nothing else"))?;
    header.set_sensitive(true);
    Ok(header)
}

fn client_config(files: &[TextFile]) -> Result<Arc<ClientConfig>, FileError> {
    let builder = ClientConfig::builder_with_provider(crate::tls_provider())
        .with_safe_default_protocol_versions()
        .map_err(|error| files[0].error(error))?
        .with_root_certificates(pem::roots_in(&files[0])?);
    let mut config = match files {
        [_, chain, key] => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(
            pem::certified_key_in(chain, key)?,
        ))),
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config.into())
}

/// The `Authorization` header for the token that a file holds.
pub fn bearer_token(path: PathBuf) -> Result<Reloading<HeaderValue>, FileError> {
    Reloading::open(vec![path], |files| token_in(&files[0]))
}
