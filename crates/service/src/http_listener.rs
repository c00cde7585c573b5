//! Serves HTTP and HTTPS on one port.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::http::{Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tower::{BoxError, ServiceExt};

use crate::Shutdown;
use crate::listener::{Connection, Listener};
use crate::tls::Acceptor;

pub(crate) const PROTOCOL: &str = "http/1.1";
const MAX_HEADER_BYTES: usize = 32 << 10;
/// The time limit for a request's headers, and for an idle connection.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection to a webhook. Closing first would race its
/// next request, which it does not retry.
pub(crate) const WEBHOOK_HEADER_TIMEOUT: Duration = Duration::from_secs(120);

/// A bound port that answers nothing until [`serve`](Self::serve).
pub struct HttpListener {
    listener: Listener,
    rules: Rules,
}

#[derive(Clone)]
struct Rules {
    acceptor: Acceptor,
    tls_only: bool,
    header_timeout: Duration,
}

impl HttpListener {
    pub(crate) fn new(listener: Listener, acceptor: Acceptor, tls_only: bool) -> Self {
        Self { listener, rules: Rules { acceptor, tls_only, header_timeout: HEADER_TIMEOUT } }
    }

    pub(crate) fn with_header_timeout(mut self, timeout: Duration) -> Self {
        self.rules.header_timeout = timeout;
        self
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// Serves until `shutdown`, then lets requests in flight finish.
    pub async fn serve(self, routes: Router, shutdown: &Shutdown) {
        let Self { mut listener, rules } = self;
        let connections = GracefulShutdown::new();
        while let Some(connection) = shutdown.run_until_cancelled(listener.accept()).await {
            let serving = rules.clone().serve(
                connection,
                routes.clone(),
                connections.watcher(),
                shutdown.clone(),
            );
            tokio::spawn(async {
                if let Err(error) = serving.await {
                    tracing::debug!(%error, "an HTTP connection ended early");
                }
            });
        }
        drop(listener);
        connections.shutdown().await;
    }
}

impl Rules {
    async fn serve(
        self,
        connection: Connection,
        mut routes: Router,
        drain: Watcher,
        shutdown: Shutdown,
    ) -> Result<(), BoxError> {
        let Some(accepted) =
            shutdown.run_until_cancelled(self.acceptor.accept(connection)).await.transpose()?
        else {
            return Ok(());
        };
        if self.tls_only && !accepted.transport.tls {
            routes =
                Router::new().fallback((StatusCode::BAD_REQUEST, "this port serves only HTTPS\n"));
        }
        let transport = accepted.transport.clone();
        let service =
            TowerToHyperService::new(routes.map_request(move |mut request: Request<Incoming>| {
                transport.activity.mark_served();
                request.extensions_mut().insert(transport.clone());
                request
            }));
        let serving = http1::Builder::new()
            .max_buf_size(MAX_HEADER_BYTES)
            .timer(TokioTimer::new())
            .header_read_timeout(self.header_timeout)
            .serve_connection(TokioIo::new(accepted), service);
        Ok(drain.watch(serving).await?)
    }
}
