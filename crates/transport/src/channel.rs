use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::body::Body;
use tonic::transport::{self, Endpoint};
use tower::Service;

use crate::{Error, Peer};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(10);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// What a generated gRPC client is built on. Clones share the connection.
#[derive(Clone)]
pub struct Channel {
    inner: transport::Channel,
    token: Token,
    open: Arc<dyn Fn() -> transport::Channel + Send + Sync>,
}

/// Gives the `authorization` header for each call.
pub(crate) type Token = Option<Arc<dyn Fn() -> HeaderValue + Send + Sync>>;

impl Channel {
    /// We do the TLS ourselves, since tonic's is fixed once built and could not follow a rotation.
    pub(crate) fn over<Connecting>(
        peer: &Peer,
        token: Token,
        connect: impl Fn() -> Connecting + Send + Sync + 'static,
    ) -> Result<Self, Error>
    where
        Connecting: Future<Output = io::Result<Box<dyn Stream>>> + Send + 'static,
    {
        let invalid = || Error::Address(peer.clone());
        let connect = Arc::new(connect);
        let connector = tower::service_fn(move |_| {
            let connecting = tokio::time::timeout(CONNECT_TIMEOUT, connect());
            async { io::Result::Ok(TokioIo::new(connecting.await??)) }
        });
        let endpoint = Endpoint::from_shared(Peer { tls: false, ..peer.clone() }.to_string())
            .map_err(|_| invalid())?
            .origin(peer.to_string().parse().map_err(|_| invalid())?)
            .http2_keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE);
        let open = Arc::new(move || endpoint.connect_with_connector_lazy(connector.clone()));
        Ok(Self { inner: open(), token, open })
    }

    /// The same peer over a connection of its own, which a Service may give to another replica.
    #[must_use]
    pub fn reconnected(&self) -> Self {
        Self { inner: (self.open)(), ..self.clone() }
    }
}

impl From<transport::Channel> for Channel {
    fn from(inner: transport::Channel) -> Self {
        Self { inner: inner.clone(), token: None, open: Arc::new(move || inner.clone()) }
    }
}

impl Service<Request<Body>> for Channel {
    type Response = http::Response<Body>;
    type Error = transport::Error;
    type Future = transport::channel::ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let header = self.token.as_ref().map(|token| token());
        request.headers_mut().extend(header.map(|header| (AUTHORIZATION, header)));
        self.inner.call(request)
    }
}
