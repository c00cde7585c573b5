//! Two real API servers, behind a load balancer and at their own addresses.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use purser_proto::stats::v1::ListPolicyStatsRequest;
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_service::Cluster;
use purser_tests::{ControlPlane, Port, Process, Running, binary, control_plane, kubectl, run};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::apiserver::{install_policy, refuse};
use crate::support::*;

#[tokio::test]
async fn a_load_balancers_switch_is_no_reset_and_each_server_is_found() {
    let mut cluster = control_plane().await;
    let (second_port, balancer) = (Port::reserve().unwrap(), Port::reserve().unwrap());
    let _second = start_second_server(&mut cluster, &second_port).await;
    let servers = [cluster.url()["https://".len()..].parse().unwrap(), second_port.address()];
    let backend = watch::Sender::new(servers[0]);
    tokio::spawn(balance(
        TcpListener::bind(balancer.address()).await.unwrap(),
        backend.subscribe(),
    ));

    install_policy(&cluster, "p").await;
    let second = Cluster::from_kubeconfig(&kubeconfig_via(&cluster, &second_port)).await.unwrap();
    refuse(&cluster.client(), 5).await;
    refuse(&second.client, 2).await;

    let kubeconfig = format!("--kubeconfig={}", kubeconfig_via(&cluster, &balancer).display());
    let aggregator =
        Running::start(AGGREGATOR, &[&kubeconfig, "--scrape-apiserver", QUICKLY]).await;
    for (server, expected) in [(0, 5), (1, 7), (0, 7), (1, 7)] {
        backend.send_replace(servers[server]);
        more_rounds(&aggregator, "apiserver", 1).await;
        assert_eq!(blocked(&aggregator, "apiserver", "p").await, Ok(expected));
    }

    // The balancer stays on the second, so only its own address shows the first.
    refuse(&cluster.client(), 1).await;
    apply(&cluster, &servers.map(listed)).await;
    let reached = r#"purser_stats_source_targets{source="apiserver",state="reached"}"#;
    becomes(Some(2.0), async || aggregator.metric(reached).await).await;
    assert_eq!(blocked(&aggregator, "apiserver", "p").await, Ok(8));
}

#[tokio::test]
async fn more_than_16_servers_are_a_problem_that_is_named() {
    let cluster = control_plane().await;
    let ports: Vec<_> = (0..17).map(|_| Port::reserve().unwrap()).collect();
    let slices: Vec<_> = ports.iter().map(|port| listed(port.address())).collect();
    apply(&cluster, &slices).await;
    let kubeconfig = format!("--kubeconfig={}", cluster.kubeconfig().display());
    let aggregator =
        Running::start(AGGREGATOR, &[&kubeconfig, "--scrape-apiserver", QUICKLY]).await;
    let problems = async || {
        let mut client = StatsServiceClient::new(aggregator.channel());
        let page = client.list_policy_stats(ListPolicyStatsRequest::default()).await.unwrap();
        page.into_inner().sources.into_iter().map(|source| source.problem).collect::<String>()
    };
    becomes("only 16 of 17 API servers can be read".into(), problems).await;
}

/// The EndpointSlice that lists an API server. Kubernetes takes a loopback address only as a name.
fn listed(server: SocketAddr) -> Value {
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "FQDN",
        "metadata": {"name": format!("port-{}", server.port()), "labels": {"kubernetes.io/service-name": "kubernetes"}},
        "endpoints": [{"addresses": ["127.0.0.1"]}], "ports": [{"name": "https", "port": server.port()}],
    })
}

#[tokio::test]
async fn a_source_without_a_cluster_is_refused_by_name() {
    let flags = ["--scrape-apiserver", "--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"];
    let (folder, mut command) = (tempfile::TempDir::new().unwrap(), binary(AGGREGATOR));
    command.current_dir(&folder);
    let error = run(command, &flags, "").await.failure();
    assert!(error.contains("--scrape-apiserver needs a cluster"), "{error}");
}

/// The first one's command, on another port.
async fn start_second_server(cluster: &mut ControlPlane, port: &Port) -> Process {
    let first =
        std::fs::read_to_string(format!("/proc/{}/cmdline", cluster.apiserver().id())).unwrap();
    let mut words = first.split_terminator('\0');
    let mut command = Command::new(words.next().unwrap());
    command.args(words).arg(format!("--secure-port={}", port.address().port()));
    let log = cluster.folder().join("second.log");
    let process = Process::spawn(command.current_dir(cluster.folder()), &log).unwrap();
    let kubeconfig = kubeconfig_via(cluster, port);
    let ready = async || run(kubectl(&kubeconfig), &["get", "--raw=/readyz"], "").await.code;
    becomes(Some(0), ready).await;
    process
}

fn kubeconfig_via(cluster: &ControlPlane, port: &Port) -> PathBuf {
    let kubeconfig = std::fs::read_to_string(cluster.kubeconfig()).unwrap();
    let path = cluster.folder().join(format!("kubeconfig-{}", port.address().port()));
    std::fs::write(&path, kubeconfig.replace(&cluster.url(), &format!("https://{port}"))).unwrap();
    path
}

/// Passes each new connection to whichever server is chosen.
async fn balance(listener: TcpListener, backend: watch::Receiver<SocketAddr>) {
    while let Ok((mut client, _)) = listener.accept().await {
        let server = *backend.borrow();
        tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await
        });
    }
}
