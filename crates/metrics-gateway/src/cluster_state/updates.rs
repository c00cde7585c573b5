//! Polls an update graph, on clusters that have no operator of their own to do so.

use std::convert::Infallible;
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use http::uri::Scheme;
use http::{Request, Uri, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use purser_health_core::{UnixSeconds, count_updates};
use purser_service::error_chain;
use rustls::{ClientConfig, RootCertStore};
use tokio::time::{Instant, timeout};

use super::observer::Observer;
use super::{Poll, now};

const MAX_GRAPH_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(60);

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug)]
pub(crate) struct GraphUrl(Uri);

impl FromStr for GraphUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_usable = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.authority().is_some_and(|authority| !authority.as_str().contains('@'))
        };
        let uri = text.parse().ok().filter(is_usable);
        uri.map(Self).ok_or("expected an http:// or https:// URL without a user name")
    }
}

#[derive(Clone, Default)]
pub(super) struct Retrieved {
    /// Absent unless the last try worked.
    pub(super) updates: Option<usize>,
    /// The time of the last poll that worked.
    pub(super) time: Option<UnixSeconds>,
}

pub(super) struct UpdateService {
    url: Uri,
    pub(super) channel: String,
    interval: Duration,
    pub(super) retrieved: Mutex<Retrieved>,
    pub(super) poll: Poll,
}

impl UpdateService {
    pub(super) fn new(GraphUrl(url): GraphUrl, channel: String, interval: Duration) -> Self {
        let (retrieved, poll) = (Mutex::default(), Poll::new("update-service"));
        Self { url, channel, interval, retrieved, poll }
    }

    /// The URL without its query, which may hold a token.
    pub(super) fn upstream(&self) -> String {
        self.url.to_string().split('?').next().unwrap_or_default().into()
    }

    /// Asks at each interval and for each new version, but only while `is_plain`.
    pub(super) async fn run(&self, observer: &Observer, is_plain: impl Fn() -> bool) -> Infallible {
        let mut observations = observer.latest.subscribe();
        let (mut asked_about, mut due) = (String::new(), Instant::now());
        loop {
            let Some(observed) = observer.current().filter(|_| is_plain()) else {
                let _ = observations.changed().await;
                continue;
            };
            if observed.running.version != asked_about {
                self.retrieved.lock().updates = None;
                (asked_about, due) = (observed.running.version, Instant::now());
            }
            if due <= Instant::now() {
                let worked = self.retrieve(&asked_about).await;
                let pause = if worked { self.interval } else { self.interval.min(RETRY_PAUSE) };
                due = Instant::now() + pause;
            }
            let _ = tokio::time::timeout_at(due, observations.changed()).await;
        }
    }

    async fn retrieve(&self, running: &str) -> bool {
        let count = async { Ok(count_updates(&self.fetch(running).await?, running)?) };
        let counted: Result<usize, BoxError> = timeout(TIMEOUT, count)
            .await
            .unwrap_or_else(|_| Err(format!("no answer within {TIMEOUT:?}").into()));
        let updates = self.poll.note(counted.map_err(|error| error_chain(&*error)));
        let mut retrieved = self.retrieved.lock();
        *retrieved = Retrieved { updates, time: updates.map(|_| now()).or(retrieved.time) };
        updates.is_some()
    }

    async fn fetch(&self, running: &str) -> Result<Bytes, BoxError> {
        let query = form_urlencoded::Serializer::for_suffix(self.own_query(), 0)
            .append_pair("channel", &self.channel)
            .append_pair("version", running.trim_start_matches('v'))
            .finish();
        let request = Request::get(format!("{}?{query}", self.upstream()))
            .header(header::ACCEPT, "application/json")
            .header(header::USER_AGENT, concat!("purser/", env!("CARGO_PKG_VERSION")))
            .body(Empty::<Bytes>::new())?;
        let builder = Client::builder(TokioExecutor::new());
        let response = if self.url.scheme() == Some(&Scheme::HTTPS) {
            let tls = ClientConfig::builder_with_provider(purser_transport::tls_provider())
                .with_safe_default_protocol_versions()?;
            let mut roots = RootCertStore::empty();
            let system =
                tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
            if roots.add_parsable_certificates(system.certs).0 == 0 {
                return Err(
                    "the system has no CA certificates; name some with SSL_CERT_FILE".into()
                );
            }
            let tls = tls.with_root_certificates(roots).with_no_client_auth();
            let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
            builder.build(connector.enable_http1().build()).request(request)
        } else {
            builder.build_http().request(request)
        };
        let response = response.await?;
        if !response.status().is_success() {
            return Err(format!("the update service answered {}", response.status()).into());
        }
        Ok(Limited::new(response.into_body(), MAX_GRAPH_BYTES).collect().await?.to_bytes())
    }

    fn own_query(&self) -> String {
        self.url.query().unwrap_or_default().into()
    }
}
