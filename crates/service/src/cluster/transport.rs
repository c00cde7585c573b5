//! The HTTP client for one reading of the credentials. kube's own takes no X.509 v1 certificate.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{Body, ConfigExt};
use purser_certs_core::Certificate;
use purser_transport::files::{Reloading, TextFile};
use purser_transport::{bearer_token, pem};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::plugin;
use super::proxy::{self, Proxy};

/// Longer than any watch lasts, so it ends only connections that went silent.
const READ_TIMEOUT: Duration = Duration::from_secs(310);

#[derive(Clone)]
pub(super) struct Transport {
    pub(super) service: BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>,
    /// When the client certificate or a plugin's token expires.
    pub(super) expiry: Option<SystemTime>,
}

impl Transport {
    /// Reads files and runs an exec plugin, so it blocks.
    pub(super) fn open(mut config: Config, proxy: Option<&Proxy>) -> Result<Self, BoxError> {
        let of_plugin = plugin::resolve(&mut config.auth_info)?;
        let (token, certificate) = (take_token_file(&mut config)?, take_certificate(&mut config)?);
        let auth = config.auth_layer()?;
        let mut tls = config.rustls_client_config()?;
        let expiry = certificate.as_ref().and_then(expiry).into_iter().chain(of_plugin).min();
        if let Some(certificate) = certificate {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
        }
        let tcp = proxy::connector(proxy, &tls);
        let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = config.tls_server_name.clone() {
            https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
        }
        let mut connector = TimeoutConnector::new(https.enable_http1().wrap_connector(tcp));
        connector.set_connect_timeout(config.connect_timeout);
        connector.set_read_timeout(Some(READ_TIMEOUT));
        connector.set_write_timeout(config.write_timeout);
        connector.set_reset_reader_on_write(config.reset_reader_on_write);
        let client =
            Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
        let service = ServiceBuilder::new()
            .map_request(move |mut request: Request<Body>| {
                request.headers_mut().extend(token.as_ref().map(|it| (AUTHORIZATION, it.get())));
                request
            })
            .layer(config.base_uri_layer())
            .option_layer(auth)
            .layer(config.extra_headers_layer()?)
            .service(client.map_err(BoxError::from));
        Ok(Self { service: BoxCloneSyncService::new(service), expiry })
    }
}

/// kube would take the file's line end for part of the token.
fn take_token_file(config: &mut Config) -> Result<Option<Arc<Reloading<HeaderValue>>>, BoxError> {
    let user = &mut config.auth_info;
    let path = user.token_file.take_if(|_| user.token.is_none());
    Ok(path.map(|path| bearer_token(path.into())).transpose()?.map(Arc::new))
}

fn take_certificate(config: &mut Config) -> Result<Option<CertifiedKey>, BoxError> {
    let read = |field: &str, data: Option<&str>, path: Option<String>| {
        let field = format!("{field}-data");
        let decode =
            |data| BASE64_STANDARD.decode(data).map_err(|_| format!("{field} is not base64"));
        Ok::<_, BoxError>(match (data, path) {
            (Some(data), _) => Some(TextFile::decode(&field, &decode(data)?)?),
            (None, path) => path.map(|it| TextFile::read(it.as_ref())).transpose()?,
        })
    };
    let user = &mut config.auth_info;
    let (chain, key) = (user.client_certificate_data.take(), user.client_key_data.take());
    let chain = read("client-certificate", chain.as_deref(), user.client_certificate.take())?;
    let key =
        read("client-key", key.as_ref().map(ExposeSecret::expose_secret), user.client_key.take())?;
    match (chain, key) {
        (Some(chain), Some(key)) => Ok(Some(pem::certified_key_in(&chain, &key)?)),
        (Some(_), None) => Err("the user has a client-certificate, but no client-key".into()),
        (None, _) => Ok(None),
    }
}

fn expiry(key: &CertifiedKey) -> Option<SystemTime> {
    Some(Certificate::from_der(key.cert.first()?).ok()?.not_after.into())
}
