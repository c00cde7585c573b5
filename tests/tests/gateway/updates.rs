//! `--update-service`.

use std::sync::{Arc, Mutex};

use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::routing::get;
use purser_tests::{Running, binary, eventually, run};
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::{Cluster, expect};

const RETRIEVED: &str = "cluster_version_operator_update_retrieval_timestamp_seconds{name=\"\"}";

/// Serves a graph in which the cluster's version has two updates.
pub struct GraphServer {
    url: String,
    answer: Arc<Mutex<(StatusCode, String)>>,
    queries: Arc<Mutex<Vec<String>>>,
    running: String,
}

impl GraphServer {
    pub async fn start(cluster: &Cluster) -> Self {
        let version = cluster.get("/version").await.unwrap();
        let running = version["gitVersion"].as_str().unwrap().trim_start_matches('v').to_owned();
        let nodes =
            ["1.0.0", &running, "9.0.0", "9.1.0"].map(|it| json!({"version": it, "payload": it}));
        let graph = json!({"nodes": nodes, "edges": [[0, 1], [1, 2], [1, 3], [2, 3]]});
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            url: format!("http://{}/graph", listener.local_addr().unwrap()),
            answer: Arc::new(Mutex::new((StatusCode::OK, graph.to_string()))),
            queries: Arc::default(),
            running,
        };
        let (answer, queries) = (server.answer.clone(), server.queries.clone());
        let handler = get(async move |RawQuery(query): RawQuery| {
            queries.lock().unwrap().extend(query);
            answer.lock().unwrap().clone()
        });
        tokio::spawn(
            axum::serve(listener, axum::Router::new().route("/graph", handler)).into_future(),
        );
        server
    }

    pub fn flags(&self) -> [String; 3] {
        let service = format!("--update-service={}?token=secret", self.url);
        [service, "--update-channel=stable&co".into(), "--update-poll-interval=50ms".into()]
    }

    pub fn queries(&self) -> Vec<String> {
        self.queries.lock().unwrap().clone()
    }
}

pub async fn an_update_graph_gives_a_count_only_while_it_answers(cluster: &Cluster) {
    let graph = GraphServer::start(cluster).await;
    let gateway = cluster.gateway(&graph.flags().each_ref().map(String::as_str)).await;
    let counted = format!("{{upstream='{}',channel='stable&co'}} 2", graph.url);
    expect(&gateway, "cluster_version_available_updates", &[&counted]).await;
    let asked = format!("token=secret&channel=stable%26co&version={}", graph.running);
    assert_eq!(graph.queries()[0], asked);

    let good = graph.answer.lock().unwrap().clone();
    let padded = |length: usize| good.1.clone() + &" ".repeat(length - good.1.len());
    for (status, body, says) in [
        (StatusCode::BAD_GATEWAY, good.1.clone(), "answered 502"),
        (StatusCode::OK, "<html>".into(), "not an update graph"),
        (StatusCode::OK, r#"{"nodes": [], "edges": []}"#.into(), "not in this channel"),
        (StatusCode::OK, padded((16 << 20) + 1), "length limit"),
    ] {
        *graph.answer.lock().unwrap() = (status, body);
        eventually(says, async || gateway.process.log().contains(says).then_some(()).ok_or(()))
            .await;
        expect(&gateway, "cluster_version_available_updates", &[]).await;
    }
    expect(&gateway, "purser_poll_up{poll='update-service'}", &[" 0"]).await;
    let last_success =
        gateway.metric(RETRIEVED).await.expect("it stays, so that its age can alert");

    *graph.answer.lock().unwrap() = (StatusCode::OK, padded(16 << 20));
    expect(&gateway, "cluster_version_available_updates", &[&counted]).await;
    let is_later =
        async || gateway.metric(RETRIEVED).await.filter(|it| *it > last_success).ok_or(());
    eventually("a later retrieval", is_later).await;
    assert!(!(gateway.metrics().await + &gateway.process.log()).contains("secret"));
}

/// The API server stands in for an HTTPS service. It has no graph, but can only say so over TLS.
pub async fn https_needs_a_trusted_certificate(cluster: &Cluster) {
    let service = format!("--update-service={}/graph", cluster.plane.url());
    let flags = [&cluster.admin_flag(), &service, "--update-channel=stable", "--namespace=purser"];
    let stranger = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let stranger = cluster.write_file("stranger.pem", &stranger).into();
    for (trusted, says) in
        [(cluster.plane.ca_cert_file(), "answered 403"), (stranger, "invalid peer certificate")]
    {
        let mut command = binary("metrics-gateway");
        command.env("SSL_CERT_FILE", trusted).env_remove("SSL_CERT_DIR");
        let gateway = Running::spawn(command, &flags);
        eventually(says, async || gateway.process.log().contains(says).then_some(()).ok_or(()))
            .await;
    }
}

#[tokio::test]
async fn an_update_service_needs_a_channel_and_a_cluster() {
    let refusal = async |args| run(binary("metrics-gateway"), args, "").await.failure();
    let service = "--update-service=http://127.0.0.1:1";
    let (alone, ports) = ([service], ["--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"]);
    assert!(refusal(&alone[..]).await.contains("--update-channel"));
    let whole = [service, "--update-channel=stable", ports[0], ports[1]];
    assert!(refusal(&whole).await.contains("--update-service needs a cluster"));
}
