//! Scrapes each of Kyverno's pods. Its Service would mix their counters.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::Empty;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use k8s_openapi::api::core::v1::{ContainerPort, Pod};
use purser_controller::{Collection, list};
use purser_service::error_chain;
use purser_stats_core::Collector;
use rustls::RootCertStore;

use super::SourceSink;
use super::page::Page;
use super::round::{SourceRound, host_and_port};
use crate::tls::{Verify, client_config};

/// What Kyverno's chart calls the port, in one controller or another.
const PORT_NAMES: [&str; 2] = ["metrics", "metrics-port"];
/// What its chart passes with `metering.secure`.
const TLS_FLAG: &str = "-metricsTLSSecretName";
const SCRAPES_AT_ONCE: usize = 3;

pub(super) struct KyvernoPods {
    client: kube::Client,
    namespace: String,
    selector: String,
    http: Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
}

impl KyvernoPods {
    /// Each controller signs its own certificate, which does not name its pod. So none is checked:
    /// as over plain HTTP, the address comes from the API server and nothing secret is sent.
    pub(super) fn new(
        client: kube::Client,
        namespace: &str,
        selector: &str,
    ) -> Result<Self, rustls::Error> {
        let tls = client_config(Verify::Nothing, RootCertStore::empty())?.with_no_client_auth();
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        let http = Client::builder(TokioExecutor::new()).build(connector.enable_http1().build());
        Ok(Self { client, namespace: namespace.into(), selector: selector.into(), http })
    }

    pub(super) async fn read(&self, sink: &SourceSink) -> SourceRound {
        let pods =
            Collection::of::<Pod>(&self.client, Some(&self.namespace)).labels(&self.selector);
        let addresses: BTreeMap<_, _> = match list(pods.fields("status.phase=Running").json()).await
        {
            Ok(pods) => pods.iter().filter_map(address).collect(),
            Err(error) => return SourceRound::failed(error_chain(&error)),
        };
        if addresses.is_empty() {
            return SourceRound::failed(
                "no running pod with a port named metrics fits --kyverno-namespace and --kyverno-selector".into(),
            );
        }
        let expected = addresses.len();
        let scrapes = stream::iter(addresses).map(|(address, scheme)| async move {
            self.scrape(scheme, address.clone(), sink)
                .await
                .err()
                .map(|error| format!("{address}: {error}"))
        });
        let problems: Vec<_> = scrapes.buffered(SCRAPES_AT_ONCE).collect().await;
        let reached = problems.iter().filter(|problem| problem.is_none()).count();
        SourceRound { expected, reached, problem: problems.into_iter().flatten().next() }
    }

    /// Baselines go by address, so a process counts once even while two Pods claim its address.
    async fn scrape(
        &self,
        scheme: String,
        address: String,
        sink: &SourceSink,
    ) -> Result<(), String> {
        let send = |request: http::Request<()>| self.http.request(request.map(|()| Empty::new()));
        let page = Page::fetch(&format!("{scheme}://{address}/metrics"), send).await?;
        let collect = move |collector: &mut Collector<'_>| {
            page.into_text().map(|text| collector.add_pod(&address, &text))
        };
        sink.commit(collect).await.map_err(|error| error.to_string())?.map(drop)
    }
}

/// The address of a pod's metrics, and their scheme.
fn address(pod: &Pod) -> Option<(String, String)> {
    let is_metrics =
        |it: &&ContainerPort| PORT_NAMES.contains(&it.name.as_deref().unwrap_or_default());
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let (container, port) =
        containers.find_map(|it| Some((it, it.ports.iter().flatten().find(is_metrics)?)))?;
    let has_tls =
        container.args.iter().flatten().any(|it| it.contains(TLS_FLAG) && !it.ends_with('='));
    let address = host_and_port(pod.status.as_ref()?.pod_ip.as_deref()?, port.container_port);
    Some((address, if has_tls { "https" } else { "http" }.into()))
}
