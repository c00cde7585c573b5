//! Scrapes each of Kyverno's pods. Its Service would mix their counters.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::Empty;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use k8s_openapi::api::core::v1::Pod;
use purser_controller::{Collection, list};
use purser_service::error_chain;
use purser_stats_core::Collector;

use super::SourceSink;
use super::page::Page;
use super::round::{SourceRound, host_and_port};

/// What Kyverno's chart calls the port, in one controller or another.
const PORT_NAMES: [&str; 2] = ["metrics", "metrics-port"];
const SCRAPES_AT_ONCE: usize = 3;

pub(super) struct KyvernoPods {
    client: kube::Client,
    namespace: String,
    selector: String,
    http: Client<HttpConnector, Empty<Bytes>>,
}

impl KyvernoPods {
    pub(super) fn new(client: kube::Client, namespace: &str, selector: &str) -> Self {
        let http = Client::builder(TokioExecutor::new()).build_http();
        Self { client, namespace: namespace.into(), selector: selector.into(), http }
    }

    pub(super) async fn read(&self, sink: &SourceSink) -> SourceRound {
        let pods =
            Collection::of::<Pod>(&self.client, Some(&self.namespace)).labels(&self.selector);
        let addresses: BTreeSet<_> = match list(pods.fields("status.phase=Running").json()).await {
            Ok(pods) => pods.iter().filter_map(address).collect(),
            Err(error) => return SourceRound::failed(error_chain(&error)),
        };
        if addresses.is_empty() {
            return SourceRound::failed(
                "no running pod with a port named metrics fits --kyverno-namespace and --kyverno-selector".into(),
            );
        }
        let expected = addresses.len();
        let scrapes = stream::iter(addresses).map(|address| async move {
            self.scrape(address.clone(), sink)
                .await
                .err()
                .map(|error| format!("{address}: {error}"))
        });
        let problems: Vec<_> = scrapes.buffered(SCRAPES_AT_ONCE).collect().await;
        let reached = problems.iter().filter(|problem| problem.is_none()).count();
        SourceRound { expected, reached, problem: problems.into_iter().flatten().next() }
    }

    /// Baselines go by address, so a process counts once even while two Pods claim its address.
    async fn scrape(&self, address: String, sink: &SourceSink) -> Result<(), String> {
        let send = |request: http::Request<()>| self.http.request(request.map(|()| Empty::new()));
        let page = Page::fetch(&format!("http://{address}/metrics"), send).await?;
        let collect = move |collector: &mut Collector<'_>| {
            page.into_text().map(|text| collector.add_pod(&address, &text))
        };
        sink.commit(collect).await.map_err(|error| error.to_string())?.map(drop)
    }
}

fn address(pod: &Pod) -> Option<String> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let mut ports = containers.flat_map(|container| container.ports.iter().flatten());
    let port = ports.find(|port| PORT_NAMES.contains(&port.name.as_deref().unwrap_or_default()))?;
    Some(host_and_port(pod.status.as_ref()?.pod_ip.as_deref()?, port.container_port))
}
