//! `/metrics`: asks every source at once, and serves whatever answers in time.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use futures::future::join_all;
use purser_service::metrics::Metrics;

use crate::exposition::{Family, Labels, render};
use crate::sources::Source;

const TIMEOUT_HEADER: &str = "x-prometheus-scrape-timeout-seconds";
/// Prometheus's default.
const USUAL_TIMEOUT_SECONDS: f64 = 10.0;
/// The rest of the scraper's time is for rendering and sending.
const SOURCES_SHARE: f64 = 0.7;

pub(crate) fn page(sources: Arc<[Source]>, own: Metrics) -> MethodRouter {
    get(async move |headers: HeaderMap| {
        let families = collect(&sources, patience(&headers)).await;
        match own.render() {
            Ok(own) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], render(families) + &own)
                .into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        }
    })
}

fn patience(headers: &HeaderMap) -> Duration {
    let stated =
        headers.get(TIMEOUT_HEADER).and_then(|value| value.to_str().ok()?.parse::<f64>().ok());
    let seconds = stated.filter(|seconds| *seconds > 0.0).unwrap_or(USUAL_TIMEOUT_SECONDS);
    Duration::from_secs_f64(seconds.min(60.0) * SOURCES_SHARE)
}

async fn collect(sources: &[Source], patience: Duration) -> Vec<Family> {
    let mut up = Family::gauge(
        "purser_source_up",
        "Whether the source answered this scrape. If not, its series are absent.",
    );
    let mut errors = Family::gauge(
        "purser_source_error",
        "The gRPC code with which a source failed this scrape.",
    );
    let mut families = Vec::new();
    let answers = join_all(sources.iter().map(|source| source.collect(patience))).await;
    for (source, answer) in sources.iter().zip(answers) {
        let labels = Labels::new([("source", source.name())]);
        up.sample(&labels, u8::from(answer.is_ok()));
        match answer {
            Ok(collected) => families.extend(collected),
            Err(error) => errors.sample(&labels.with("code", &format!("{:?}", error.code())), 1),
        }
    }
    families.extend([up, errors]);
    families
}
