//! `/metrics`: asks every source at once, and serves whatever answers in time.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use futures::FutureExt;
use futures::future::{BoxFuture, WeakShared, join_all};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::compress::Piece;
use crate::exposition::{self, Family, Labels};
use crate::sources::Answer;
use crate::{Gateway, compress, health};

const TIMEOUT_HEADER: &str = "x-prometheus-scrape-timeout-seconds";
/// Prometheus's default.
const USUAL_TIMEOUT_SECONDS: f64 = 10.0;
/// The rest of the scraper's time is for rendering and sending.
const SOURCES_SHARE: f64 = 0.7;

/// The scrapes that are being built, by their time limit and whether they take gzip.
type UnderWay = Mutex<HashMap<(Duration, bool), WeakShared<BoxFuture<'static, compress::Answer>>>>;

pub(crate) fn page(gateway: Arc<Gateway>) -> MethodRouter {
    get(scrape).with_state((gateway, Arc::default()))
}

/// A scrape that arrives while a like one is being built gets the same answer.
async fn scrape(
    State((gateway, under_way)): State<(Arc<Gateway>, Arc<UnderWay>)>,
    headers: HeaderMap,
) -> Response {
    let _turn = match gateway.admit() {
        Ok(turn) => turn,
        Err(refusal) => return refusal.into_response(),
    };
    let wishes = (time_limit(&headers), compress::accepts_gzip(&headers));
    let answer = {
        let mut under_way = under_way.lock();
        under_way.retain(|_, it| it.upgrade().is_some_and(|it| it.peek().is_none()));
        let answer = under_way.get(&wishes).and_then(WeakShared::upgrade);
        let answer = answer.unwrap_or_else(|| build(gateway, wishes).boxed().shared());
        under_way.extend(answer.downgrade().map(|it| (wishes, it)));
        answer
    };
    answer.await.respond(prometheus::TEXT_FORMAT)
}

async fn build(gateway: Arc<Gateway>, (time_limit, is_gzip): (Duration, bool)) -> compress::Answer {
    let deadline = Instant::now() + time_limit;
    let answers = join_all(gateway.sources.iter().map(|source| source.collect(deadline))).await;
    compress::Answer::build(&gateway.clone().outbox, is_gzip, move || {
        let mut pieces = exposition::pieces(families(&gateway, answers));
        pieces.push(Piece::New(gateway.metrics.render().map_err(io::Error::other)?));
        Ok(pieces)
    })
    .await
}

fn time_limit(headers: &HeaderMap) -> Duration {
    let stated =
        headers.get(TIMEOUT_HEADER).and_then(|value| value.to_str().ok()?.parse::<f64>().ok());
    let seconds = stated.filter(|seconds| *seconds > 0.0).unwrap_or(USUAL_TIMEOUT_SECONDS);
    Duration::from_secs_f64(seconds.min(60.0) * SOURCES_SHARE)
}

fn families(gateway: &Gateway, answers: Vec<Answer>) -> Vec<Family> {
    let mut scrape = ScrapeFamilies::new(gateway.max_series);
    let mut statuses = Vec::new();
    for (source, answer) in gateway.sources.iter().zip(answers) {
        statuses.extend(answer.status.map(|status| (source.name(), status)));
        let labels = Labels::new([("source", source.name())]);
        scrape.up.sample(&labels, u8::from(answer.error.is_none()));
        if answer.error.is_none() || !answer.families.is_empty() {
            scrape.add(&labels, answer.families);
        }
        if let Some(error) = answer.error {
            scrape.errors.sample(&labels.with("code", &format!("{:?}", error.code())), 1);
        }
    }
    if let Some(cluster) = &gateway.cluster {
        let mut families = cluster.families();
        families.extend(health::of_leases(&cluster.leases().unwrap_or_default()));
        scrape.add(&Labels::new([("source", "cluster")]), families);
    }
    statuses.push((crate::NAME, gateway.status.get()));
    let ScrapeFamilies { mut families, up, errors, served, dropped, .. } = scrape;
    families.extend([up, errors, served, dropped]);
    families.extend(health::of_services(&statuses));
    families
}

struct ScrapeFamilies {
    max_series: usize,
    families: Vec<Family>,
    up: Family,
    errors: Family,
    served: Family,
    dropped: Family,
}

impl ScrapeFamilies {
    fn new(max_series: usize) -> Self {
        Self {
            max_series,
            families: Vec::new(),
            up: Family::gauge(
                "purser_source_up",
                "Whether the source answered this scrape in full. The series of an API that failed are absent.",
            ),
            errors: Family::gauge(
                "purser_source_error",
                "The gRPC code with which a source failed this scrape.",
            ),
            served: Family::gauge("purser_source_series", "The source's series in this scrape."),
            dropped: Family::gauge(
                "purser_source_series_dropped",
                "The source's series that --max-series-per-source left out of this scrape.",
            ),
        }
    }

    fn add(&mut self, source: &Labels, mut families: Vec<Family>) {
        self.dropped.sample(source, exposition::cap(&mut families, self.max_series));
        self.served.sample(source, families.iter().map(Family::series).sum::<usize>());
        self.families.extend(families);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_get_part_of_the_scrapers_time() {
        let millis = |stated: &str| {
            let header = (TIMEOUT_HEADER.parse().unwrap(), stated.parse().unwrap());
            time_limit(&[header].into_iter().collect()).as_millis()
        };
        assert_eq!(["2", "1e99", "NaN", "-1", ""].map(millis), [1400, 42_000, 7000, 7000, 7000]);
    }
}
