//! docker-compose.yml on the Docker engine, beside a real API server.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use purser_tests::chart::SERVICES;
use purser_tests::{
    ControlPlane, Port, Running, binary, checkout, control_plane, eventually, http_get, run,
    sample, tool,
};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::images;

/// Taken down, with its volumes, when dropped.
struct Project {
    name: String,
    /// An address of its own, so that its fixed ports are free.
    loopback: String,
    kubeconfig: PathBuf,
}

impl Project {
    fn new(kubeconfig: PathBuf) -> Self {
        let [high, low] = rand::random::<[u8; 2]>();
        let name = format!("purser-test-{high}-{low}");
        Self { name, loopback: format!("127.{high}.{low}.2"), kubeconfig }
    }

    fn command(&self) -> Command {
        let mut command = tool("docker-compose");
        command.args(["--project-name", &self.name, "--file"]).arg(checkout("docker-compose.yml"));
        command.env("IMAGE_REPOSITORY", images::REPOSITORY).env("IMAGE_TAG", images::tag());
        command.env("LOOPBACK", &self.loopback).env("KUBECONFIG_FILE", &self.kubeconfig);
        command
    }

    async fn compose(&self, args: &[&str]) -> String {
        run(self.command(), args, "").await.success()
    }

    async fn await_healthy(&self) {
        let containers = self.compose(&["ps", "--all", "--quiet"]).await;
        let mut args = vec!["inspect", "--format={{json .State.Health}}"];
        args.extend(containers.lines());
        eventually("four healthy containers", async || {
            let health = run(tool("docker"), &args, "").await.success();
            if health.matches(r#""Status":"healthy""#).count() == 4 { Ok(()) } else { Err(health) }
        })
        .await;
    }

    async fn await_metric(&self, series: &str, expected: f64) {
        eventually(series, async || {
            let found =
                sample(&http_get(&format!("http://{}:9099/metrics", self.loopback)).await?, series);
            if found == Some(expected) { Ok(()) } else { Err(format!("{found:?}")) }
        })
        .await;
    }

    /// The API server is on loopback, so the containers reach it through their network's gateway.
    async fn relay(&self, cluster: &ControlPlane) {
        let network = format!("{}_default", self.name);
        let inspect =
            ["network", "inspect", "--format={{(index .IPAM.Config 0).Gateway}}", &network];
        let gateway = run(tool("docker"), &inspect, "").await.success();
        let listener = TcpListener::bind((gateway.trim(), 0)).await.unwrap();

        let mut config: Value =
            serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
        let entry = &mut config["clusters"][0]["cluster"];
        entry["server"] = json!(format!("https://{}", listener.local_addr().unwrap()));
        entry["tls-server-name"] = json!("localhost");
        fs::write(&self.kubeconfig, config.to_string()).unwrap();
        fs::set_permissions(&self.kubeconfig, fs::Permissions::from_mode(0o644)).unwrap();

        let server: SocketAddr = cluster.url().trim_start_matches("https://").parse().unwrap();
        tokio::spawn(async move {
            while let Ok((mut caller, _)) = listener.accept().await {
                let mut callee = TcpStream::connect(server).await.unwrap();
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut caller, &mut callee).await
                });
            }
        });
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.command().args(["logs", "--tail=20"]).status();
        }
        let _ = self.command().args(["down", "--volumes", "--timeout=1"]).output();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker: run tests/node"]
async fn the_four_containers_become_healthy_and_the_volume_keeps_the_stats() {
    const EVALUATIONS: &str = r#"purser_policy_evaluations_total{policy="composed"}"#;
    images::build();
    let cluster = control_plane().await;
    let project = Project::new(cluster.folder().join("compose.kubeconfig"));
    fs::write(&project.kubeconfig, "").unwrap();
    project.compose(&["up", "--no-start"]).await;
    project.relay(&cluster).await;
    project.compose(&["up", "--detach"]).await;
    project.await_healthy().await;
    for source in &SERVICES[..3] {
        project.await_metric(&format!("purser_source_up{{source=\"{source}\"}}"), 1.0).await;
    }

    let batch = json!({"sender": "test", "sequence": 1, "stats": [{"policy": "composed"}]});
    let address = format!("{}:7070", project.loopback);
    let report =
        ["-plaintext", "-d", &batch.to_string(), &address, "purser.stats.v1.StatsService/Report"];
    run(tool("grpcurl"), &report, "").await.success();
    project.await_metric(EVALUATIONS, 1.0).await;

    project.compose(&["rm", "--stop", "--force", "stats-aggregator"]).await;
    project.await_metric(r#"purser_source_up{source="stats-aggregator"}"#, 0.0).await;
    project.compose(&["up", "--detach"]).await;
    project.await_metric(EVALUATIONS, 1.0).await;
}

/// Its images cannot be pulled where the tests run.
#[tokio::test]
#[ignore = "needs Docker: run tests/node"]
async fn the_monitoring_profile_is_valid_and_mounts_what_exists() {
    let project = Project::new("/dev/null".into());
    let services = project.compose(&["--profile=monitoring", "config", "--services"]).await;
    // Compose 1 also lists the services of other profiles, so the count says nothing.
    for expected in SERVICES.iter().chain(&["prometheus", "grafana"]) {
        assert!(services.lines().any(|service| service == *expected), "{services}");
    }

    let text = fs::read_to_string(checkout("docker-compose.yml")).unwrap();
    assert!(text.contains(concat!("${IMAGE_TAG:-", env!("CARGO_PKG_VERSION"), "}")));
    let mounted = text.split("./deploy/").skip(1).map(|rest| rest.split(':').next().unwrap());
    assert_eq!(mounted.filter(|path| checkout("deploy").join(path).is_dir()).count(), 4);

    let config = checkout("deploy/prometheus/prometheus.yml");
    run(tool("promtool"), &["check", "config", config.to_str().unwrap()], "").await.success();
}

#[tokio::test]
async fn the_probe_fails_unless_the_service_is_ready() {
    let probe = async |port: &Port| {
        run(binary("quota-sync"), &["--probe", &format!("--http-listen={port}")], "").await
    };
    let mut ready = Running::start("stats-aggregator", &[]).await;
    probe(&ready.http).await.success();
    ready.terminate().await;
    assert!(probe(&ready.http).await.failure().contains("refused"));

    let cluster = control_plane().await;
    let powerless = cluster.kubeconfig_as("nobody", &[]).unwrap();
    let args = ["--kubeconfig", powerless.to_str().unwrap()];
    let unready = Running::spawn(binary("quota-sync"), &args);
    eventually("the failing check to be named", async || {
        let error = probe(&unready.http).await.failure();
        if error.contains("[-]quotas failed") { Ok(()) } else { Err(error) }
    })
    .await;
}
