//! The HTTP listener: probes and metrics.

use std::time::Duration;

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;

use crate::listener::Listener;
use crate::metrics::Metrics;
use crate::readiness::all_pass;
use crate::{Readiness, Shutdown};

/// Also how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn probes(readiness: Readiness) -> Router {
    Router::new().route("/livez", get("ok\n")).route("/readyz", get(readyz).with_state(readiness))
}

pub(crate) fn own_metrics(metrics: Metrics) -> MethodRouter {
    get(async move || match metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    })
}

/// Answers in the API server's style: every check on failure or with `?verbose`.
async fn readyz(State(readiness): State<Readiness>, RawQuery(query): RawQuery) -> Response {
    let checks = readiness.checks();
    let ready = all_pass(&checks);
    let verbose = query.is_some_and(|query| query.split(['&', '=']).any(|part| part == "verbose"));
    if ready && !verbose {
        return "ok\n".into_response();
    }
    let lines = checks.iter().map(|(name, failure)| match failure {
        None => format!("[+]{name} ok\n"),
        Some(reason) => format!("[-]{name} failed: {reason}\n"),
    });
    let code = if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (code, lines.collect::<String>()).into_response()
}

/// Serves until `shutdown`, then lets requests in flight finish.
pub(crate) async fn serve(listener: Listener, routes: Router, shutdown: &Shutdown) {
    let connections = GracefulShutdown::new();
    let mut protocol = http1::Builder::new();
    protocol.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    while let Some(stream) = shutdown.run_until_cancelled(listener.accept()).await {
        let connection = protocol
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        let connection = connections.watch(connection);
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "an HTTP connection ended early");
            }
        });
    }
    drop(listener);
    connections.shutdown().await;
}
