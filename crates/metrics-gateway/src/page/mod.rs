//! The read-only status page at `/`.

mod certificates;
mod distribution;
mod health;
mod parts;
mod policies;
mod quotas;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use purser_service::Channel;
use tokio::time::Instant;
use tonic::Status;

use self::parts::Fetched;
use self::policies::Period;
use crate::sources::ServiceName;
use crate::{Gateway, api, cluster_state, compress};

const TIMEOUT: Duration = Duration::from_secs(3);
const STYLE: &str = include_str!("style.css");
/// Should escaping ever fail, the browser still runs and fetches nothing.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
                              base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

#[derive(serde::Deserialize)]
struct Choices {
    #[serde(default)]
    period: Period,
}

pub(crate) fn routes(gateway: Arc<Gateway>) -> Router {
    Router::new().route("/", get(page)).with_state(gateway)
}

async fn page(
    State(gateway): State<Arc<Gateway>>,
    Query(Choices { period }): Query<Choices>,
    headers: HeaderMap,
) -> Response {
    let _turn = match gateway.admit() {
        Ok(turn) => turn,
        Err(refusal) => return refusal.into_response(),
    };
    let (services, rankings, limits, requests) = tokio::join!(
        api::list_services(&gateway),
        ask(&gateway, ServiceName::Stats, |channel| policies::fetch(channel, period)),
        ask(&gateway, ServiceName::Quota, quotas::fetch),
        ask(&gateway, ServiceName::Certs, certificates::fetch),
    );
    let outbox = &gateway.clone().outbox;
    let body = compress::respond(outbox, &headers, "text/html; charset=utf-8", move || {
        let (summary, now) =
            (gateway.cluster.as_ref().map(|it| it.summary()), cluster_state::now());
        let content = html! {
            (health::services(&services))
            (health::conditions(summary.as_ref(), now))
            (policies::cards(&rankings, period))
            (quotas::card(&limits))
            (certificates::card(&requests, now))
        };
        Ok(vec![document(health::version(summary.as_ref()), content, now).into_string()])
    });
    let policies =
        [(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY), (header::CACHE_CONTROL, "no-store")];
    (policies, body.await).into_response()
}

async fn ask<T, Call: Future<Output = Result<T, Status>>>(
    gateway: &Gateway,
    kind: ServiceName,
    call: impl Fn(Channel) -> Call,
) -> Fetched<T> {
    let Some(source) = gateway.sources.iter().find(|source| source.kind == kind) else {
        return Fetched::NotConnected(kind.name());
    };
    match source.ask(Instant::now() + TIMEOUT, call).await {
        Ok(answer) => Fetched::Answer(answer),
        Err(error) => Fetched::Failed(kind.name(), purser_service::error_chain(&error)),
    }
}

fn document(version: Markup, content: Markup, now: i64) -> Markup {
    let time = jiff::Timestamp::from_second(now).unwrap_or_default();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "purser status" }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { "purser" }
                    (version)
                    span.asof {
                        time datetime=(time) { (time.strftime("%Y-%m-%d %H:%M:%S UTC")) }
                        " · " a href="metrics" { "metrics" }
                    }
                }
                main { (content) }
            }
        }
    }
}
