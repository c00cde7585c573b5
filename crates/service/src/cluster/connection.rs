//! Sends requests to an API server, and reads the credentials again before they expire.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::time::timeout;
use tower::{BoxError, ServiceExt, service_fn};

use super::proxy::Proxy;
use super::transport::Transport;
use crate::error_chain;

/// Just over the 34 s that the API server allows a write.
const HEADER_TIMEOUT: Duration = Duration::from_secs(35);
/// The least time between two runs of an exec plugin.
const RENEWAL_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) config: Config,
    pub(super) proxy: Option<Proxy>,
}

struct Connection {
    endpoint: Endpoint,
    state: Mutex<State>,
    /// Held while the credentials are read again.
    renewing: Arc<tokio::sync::Mutex<()>>,
}

struct State {
    transport: Transport,
    opened: SystemTime,
    /// When to read the credentials again.
    renewal: Option<SystemTime>,
}

impl Endpoint {
    /// The client never retries: kube's would resend any verb for minutes, out of sight of the
    /// caller's backoff.
    pub(super) fn client(&self) -> Result<Client, BoxError> {
        // Fails only if a provider is installed already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let state = State::new(self.open()?).into();
        let connection =
            Arc::new(Connection { endpoint: self.clone(), state, renewing: Arc::default() });
        let service = service_fn(move |request| connection.clone().send(request));
        Ok(Client::new(service, &self.config.default_namespace))
    }

    fn open(&self) -> Result<Transport, BoxError> {
        Transport::open(self.config.clone(), self.proxy.as_ref())
    }

    fn unreachable(&self, reason: &str) -> BoxError {
        let server = self.config.cluster_url.authority().map_or("", |it| it.as_str());
        let address = server.rsplit('@').next().unwrap_or_default();
        let proxy = self.proxy.as_ref().map(|it| format!(" through the proxy {it}"));
        format!("cannot reach the API server at {address}{}: {reason}", proxy.unwrap_or_default())
            .into()
    }
}

impl State {
    /// A credential is read again when half of what is left of its life has passed, since a plugin
    /// or a file may still have the same one.
    fn new(transport: Transport) -> Self {
        let opened = SystemTime::now();
        let left = transport.expiry.map(|it| it.duration_since(opened).unwrap_or_default());
        let renewal = left.map(|left| opened + (left / 2).max(RENEWAL_PAUSE));
        Self { transport, opened, renewal }
    }
}

impl Connection {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        self.keep_fresh().await;
        let service = self.state.lock().transport.service.clone();
        let response = match timeout(HEADER_TIMEOUT, service.oneshot(request)).await {
            Ok(Err(error)) if error.is::<hyper_util::client::legacy::Error>() => {
                let reason = error_chain(error.source().unwrap_or(&*error));
                return Err(self.endpoint.unreachable(&reason));
            }
            Ok(response) => response?,
            Err(_) => return Err(self.endpoint.unreachable("it did not answer in time")),
        };
        if response.status() == StatusCode::UNAUTHORIZED {
            let (mut state, user) = (self.state.lock(), &self.endpoint.config.auth_info);
            let can_change = user.exec.is_some() || user.client_certificate.is_some();
            state.renewal = can_change.then_some(state.opened + RENEWAL_PAUSE);
        }
        Ok(response)
    }

    /// Renews in the background when that is due, and waits for it only if the credential has expired.
    async fn keep_fresh(self: &Arc<Self>) {
        let has_come = |time: Option<SystemTime>| time.is_some_and(|it| it <= SystemTime::now());
        if has_come(self.state.lock().renewal)
            && let Ok(turn) = self.renewing.clone().try_lock_owned()
        {
            let connection = self.clone();
            tokio::task::spawn_blocking(move || {
                connection.renew();
                drop(turn);
            });
        }
        if has_come(self.state.lock().transport.expiry) {
            let _ = timeout(HEADER_TIMEOUT, self.renewing.lock()).await;
        }
    }

    /// New connections replace the old ones, since a certificate is presented only in a handshake.
    fn renew(&self) {
        let (opened, mut state) = (self.endpoint.open(), self.state.lock());
        let transport = opened.unwrap_or_else(|error| {
            tracing::warn!(error = error_chain(&*error), "cannot renew the cluster's credentials");
            state.transport.clone()
        });
        *state = State::new(transport);
    }
}
