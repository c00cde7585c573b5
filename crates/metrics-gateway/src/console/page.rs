//! What a view is built from: its URL, its time range, and the services.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use maud::{Markup, html};
use prost_types::Timestamp;
use purser_api_helpers::{parse_time, printable};
use purser_proto::stats::v1::TimeRange;
use purser_service::{Channel, error_chain};
use tokio::time::Instant;
use tonic::{Code, Status};

use super::url::{ALL, Url};
use crate::sources::ServiceName;
use crate::{Gateway, cluster_state};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Page {
    pub(super) gateway: Arc<Gateway>,
    /// Whether the viewer may see users, messages, workloads, usage and certificates.
    pub(super) is_trusted: bool,
    pub(super) url: Url,
    pub(super) range: TimeRange,
    pub(super) now: i64,
}

/// A service's answer, or what to say in its place.
pub(super) type Fetched<T> = Result<T, Markup>;

pub(super) fn show<T>(fetched: &Fetched<T>, answer: impl FnOnce(&T) -> Markup) -> Markup {
    fetched.as_ref().map_or_else(Markup::clone, answer)
}

impl Page {
    /// Fails with what is wrong with the range.
    pub(super) fn new(gateway: Arc<Gateway>, is_trusted: bool, url: Url) -> Result<Self, String> {
        let read = |name, text: &str| match text.trim() {
            "" | ALL => Ok(None),
            text => parse_time(text, TimeZone::UTC)
                .map(|it| Some(timestamp(it.as_second())))
                .map_err(|forms| format!("{name}: {forms}")),
        };
        let range =
            TimeRange { since: read("From", url.since())?, until: read("To", url.get("until"))? };
        let page = Self { gateway, is_trusted, url, range, now: cluster_state::now() };
        if page.seconds().is_empty() { Err("From must be before To.".into()) } else { Ok(page) }
    }

    /// The range, from 0 if it has no start.
    pub(super) fn seconds(&self) -> Range<i64> {
        self.range.since.map_or(0, |it| it.seconds)
            ..self.range.until.map_or(self.now + 1, |it| it.seconds)
    }

    pub(super) async fn ask<T, Call: Future<Output = Result<T, Status>>>(
        &self,
        kind: ServiceName,
        call: impl Fn(Channel) -> Call,
    ) -> Fetched<T> {
        let Some(source) = self.gateway.sources.iter().find(|source| source.kind == kind) else {
            return Err(
                html! { p.empty { "Not connected. Start the gateway with " code { "--" (kind.name()) " URL" } "." } },
            );
        };
        source.ask(Instant::now() + TIMEOUT, call).await.map_err(|error| match error.code() {
            Code::NotFound | Code::InvalidArgument => html! { p.problem { (printable(error.message())) } },
            _ => html! { p.problem { strong { (kind.name()) " did not answer" } ": " (error_chain(&error)) } },
        })
    }

    /// Asks only on behalf of a trusted viewer.
    pub(super) async fn ask_personal<T, Call: Future<Output = Result<T, Status>>>(
        &self,
        kind: ServiceName,
        call: impl Fn(Channel) -> Call,
    ) -> Fetched<T> {
        if self.is_trusted { self.ask(kind, call).await } else { Err(self.login()) }
    }

    pub(super) fn personal(&self, content: impl FnOnce() -> Markup) -> Markup {
        if self.is_trusted { content() } else { self.login() }
    }

    /// Any personal view has the browser ask for a password.
    fn login(&self) -> Markup {
        html! { p.empty { a href=(self.url.to("violations", &[]).href()) { "Log in" } " to see this." } }
    }
}

pub(super) fn timestamp(seconds: i64) -> Timestamp {
    Timestamp { seconds, nanos: 0 }
}
