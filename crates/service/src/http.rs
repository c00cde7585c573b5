//! The probes, and the process's own metrics.

use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};

use crate::Readiness;
use crate::health::Health;
use crate::metrics::Metrics;
use crate::readiness::{Checks, all_pass};

pub(crate) fn probes(readiness: Readiness, health: Health) -> Router {
    Router::new()
        .route("/livez", get(livez).with_state(health))
        .route("/readyz", get(readyz).with_state(readiness))
}

pub(crate) fn own_metrics(metrics: Metrics) -> MethodRouter {
    get(async move || match metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    })
}

async fn livez(State(health): State<Health>, RawQuery(query): RawQuery) -> Response {
    verdict(&[("heartbeat", health.failure())].into(), query)
}

async fn readyz(State(readiness): State<Readiness>, RawQuery(query): RawQuery) -> Response {
    verdict(&readiness.checks(), query)
}

/// Answers in the API server's style: every check on failure or with `?verbose`.
fn verdict(checks: &Checks, query: Option<String>) -> Response {
    let ready = all_pass(checks);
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
