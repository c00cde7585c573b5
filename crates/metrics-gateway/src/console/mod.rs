//! The read-only console. Each view is one URL, and is built afresh from the services' APIs.
//!
//! All paths are in one folder and all links are relative, so it works under any prefix, and a browser
//! that has logged in for one view sends its password to the others.

mod chart;
mod distribution;
mod layout;
mod list;
mod page;
mod parts;
mod url;
mod views;

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Router};
use maud::{Markup, html};
use purser_service::Viewer;

use self::page::Page;
use self::url::Url;
use self::views::{
    health, namespaces, overview, policies, policy, quota, quotas, signers, usage, violations,
};
use crate::Gateway;
use crate::compress::{Answer, Piece, accepts_gzip};

/// Should escaping ever fail, the browser still runs and fetches nothing.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
                              base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

/// Each link of a view repeats its query.
const MAX_QUERY_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    /// It leaves out what the viewer may not see.
    Open,
    Personal,
}

pub(crate) fn routes(gateway: Arc<Gateway>) -> Router {
    let routes = [
        route("", Access::Open, overview::view),
        route("policies", Access::Open, policies::view),
        route("policy", Access::Open, policy::view),
        route("violations", Access::Personal, violations::view),
        route("quotas", Access::Open, quotas::view),
        route("quota", Access::Open, quota::view),
        route("namespaces", Access::Personal, namespaces::list),
        route("namespace", Access::Personal, namespaces::one),
        route("usage", Access::Personal, usage::view),
        route("signers", Access::Open, signers::list),
        route("signer", Access::Open, signers::one),
        route("requests", Access::Personal, signers::requests),
        route("health", Access::Open, health::view),
        route("changes", Access::Open, health::changes),
    ];
    routes.into_iter().fold(Router::new(), Router::merge).with_state(gateway)
}

fn route<Content: Future<Output = Markup> + Send + 'static>(
    path: &'static str,
    access: Access,
    view: fn(Arc<Page>) -> Content,
) -> Router<Arc<Gateway>> {
    let handler = move |State(gateway): State<Arc<Gateway>>,
                        Extension(viewer): Extension<Viewer>,
                        RawQuery(query): RawQuery,
                        headers: HeaderMap| async move {
        let _turn = match (viewer.refusal().filter(|_| access == Access::Personal), gateway.admit())
        {
            (Some(refusal), _) => return refusal,
            (None, Err(refusal)) => return refusal.into_response(),
            (None, Ok(turn)) => turn,
        };
        let query: String = query.unwrap_or_default();
        if query.len() > MAX_QUERY_BYTES {
            return (StatusCode::URI_TOO_LONG, "the query may have 8 KiB\n").into_response();
        }
        let url = Url::new(path, &query);
        let (status, content) = match Page::new(gateway.clone(), viewer.is_trusted(), url.clone()) {
            Ok(page) => (StatusCode::OK, view(page.into()).await),
            Err(problem) => (StatusCode::BAD_REQUEST, html! { p.problem.wide { (problem) } }),
        };
        let document = move || Ok(vec![Piece::New(layout::document(&url, content).into_string())]);
        let answer = Answer::build(&gateway.outbox, accepts_gzip(&headers), document).await;
        let policies = [
            (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
            (header::CACHE_CONTROL, "no-store"),
        ];
        (status, policies, answer.respond("text/html; charset=utf-8")).into_response()
    };
    Router::new().route(&format!("/{path}"), get(handler))
}
