//! Starts etcd and kube-apiserver, and waits until they serve.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use purser_service::Cluster;
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout};

use crate::credentials::{self, Credentials};
use crate::error::{Error, cannot};
use crate::{KUBERNETES, Port, Process};

const START_TIMEOUT: Duration = Duration::from_secs(180);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Added after ours, so they win.
    pub apiserver_args: Vec<String>,
    pub etcd_args: Vec<String>,
}

impl Options {
    /// Turns on as much of PodCertificateRequests and ClusterTrustBundles as the API server has.
    pub fn with_pod_certificates() -> Result<Self, Error> {
        let mut asking = Command::new(KUBERNETES.program("kube-apiserver")?);
        let output = asking.arg("--version").output().map_err(cannot("run kube-apiserver"))?;
        let version = String::from_utf8_lossy(&output.stdout);
        const BUNDLES: &str = "ClusterTrustBundle=true,ClusterTrustBundleProjection=true";
        // An API server does not start with a gate or a version that it does not know.
        let (pods, versions): (_, &[_]) = match version.split('.').nth(1) {
            Some("33") => ("", &["v1beta1"]),
            Some("34") => (",PodCertificateRequest=true", &["v1alpha1", "v1beta1"]),
            Some("35" | "36") => (",PodCertificateRequest=true", &["v1beta1"]),
            _ => return Ok(Self::default()),
        };
        let versions = versions.iter().map(|it| format!("certificates.k8s.io/{it}=true"));
        let apiserver_args = vec![
            format!("--feature-gates={BUNDLES}{pods}"),
            format!("--runtime-config={}", Vec::from_iter(versions).join(",")),
        ];
        Ok(Self { apiserver_args, ..Self::default() })
    }
}

/// A cluster with no node and no controller manager. Dropping it ends its processes and removes
/// its files.
pub struct ControlPlane {
    // Fields drop in this order: the processes go before their ports and folder.
    apiserver: Process,
    etcd: Process,
    apiserver_command: Command,
    client: Client,
    credentials: Credentials,
    kubeconfig: PathBuf,
    ports: Ports,
    folder: TempDir,
}

struct Ports {
    apiserver: Port,
    etcd: Port,
    etcd_peer: Port,
}

impl ControlPlane {
    /// Installs the programs first if they are missing.
    pub async fn start(options: &Options) -> Result<Self, Error> {
        let (apiserver_program, etcd_program) =
            (KUBERNETES.program("kube-apiserver")?, KUBERNETES.program("etcd")?);
        let folder = tempfile::Builder::new()
            .prefix("purser-cluster-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(cannot("create a temporary folder"))?;
        let path = folder.path();
        let ports = Ports {
            apiserver: Port::reserve()?,
            etcd: Port::reserve()?,
            etcd_peer: Port::reserve()?,
        };
        let credentials = Credentials::generate(path, format!("https://{}", ports.apiserver))?;
        let kubeconfig = credentials.write_kubeconfig("kubeconfig", None)?;
        let client = Cluster::from_kubeconfig(&kubeconfig).await?.client;

        let etcd = Process::spawn(
            etcd_command(&etcd_program, path, &ports).args(&options.etcd_args),
            &path.join("etcd.log"),
        )?;
        let mut apiserver_command = apiserver_command(&apiserver_program, path, &ports);
        apiserver_command.args(&options.apiserver_args);
        let apiserver = Process::spawn(&mut apiserver_command, &path.join("kube-apiserver.log"))?;

        let mut plane = Self {
            apiserver,
            etcd,
            apiserver_command,
            client,
            credentials,
            kubeconfig,
            ports,
            folder,
        };
        plane.wait_until_ready().await?;
        Ok(plane)
    }

    /// A client with every right.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// A kubeconfig with every right.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A kubeconfig with only the rights that RBAC gives this user.
    pub fn kubeconfig_as(&self, user: &str, groups: &[&str]) -> Result<PathBuf, Error> {
        let file = format!("kubeconfig-{:016x}", rand::random::<u64>());
        self.credentials.write_kubeconfig(&file, Some((user, groups)))
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.ports.apiserver)
    }

    /// The CA that signed the serving certificate, and that client certificates must come from.
    pub fn ca_cert_file(&self) -> PathBuf {
        self.folder().join(credentials::CA_CERT)
    }

    pub fn ca_key_file(&self) -> PathBuf {
        self.folder().join(credentials::CA_KEY)
    }

    /// A private folder that goes with the cluster.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs some of the stock controllers, named as `--controllers` takes them.
    pub fn start_controllers(
        &self,
        program: &Path,
        controllers: &str,
        args: &[&str],
    ) -> Result<Process, Error> {
        let mut command = Command::new(program);
        command
            .args([
                "--secure-port=0",
                "--leader-elect=false",
                "--kube-api-qps=5000",
                "--kube-api-burst=5000",
            ])
            .arg(format!("--controllers={controllers}"))
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .args(args);
        Process::spawn(&mut command, &self.folder().join("kube-controller-manager.log"))
    }

    pub fn apiserver(&mut self) -> &mut Process {
        &mut self.apiserver
    }

    /// Kills the API server if it runs, and starts it on the same port and data.
    pub async fn restart_apiserver(&mut self) -> Result<(), Error> {
        self.apiserver.kill();
        let log = self.folder().join("kube-apiserver.log");
        self.apiserver = Process::spawn(&mut self.apiserver_command, &log)?;
        self.wait_until_ready().await
    }

    /// An error, with the end of its log, if either program has stopped.
    pub fn check_running(&mut self) -> Result<(), Error> {
        for (program, process) in
            [("etcd", &mut self.etcd), ("kube-apiserver", &mut self.apiserver)]
        {
            if process.exit_status().is_some() {
                return Err(Error::NotReady {
                    program: program.into(),
                    problem: "stopped",
                    log: process.log_tail(),
                });
            }
        }
        Ok(())
    }

    async fn wait_until_ready(&mut self) -> Result<(), Error> {
        let deadline = Instant::now() + START_TIMEOUT;
        while !timeout(PROBE_TIMEOUT, is_ready(self.client())).await.unwrap_or(false) {
            self.check_running()?;
            if Instant::now() > deadline {
                let (program, log) = ("kube-apiserver".into(), self.apiserver.log_tail());
                return Err(Error::NotReady { program, problem: "did not become ready", log });
            }
            sleep(PROBE_INTERVAL).await;
        }
        Ok(())
    }
}

async fn is_ready(client: Client) -> bool {
    let Ok(readyz) = http::Request::get("/readyz").body(Vec::new()) else {
        return false;
    };
    // The namespace is made by a controller that may lag behind /readyz.
    client.request_text(readyz).await.is_ok()
        && Api::<Namespace>::all(client).get("default").await.is_ok()
}

fn etcd_command(program: &Path, folder: &Path, ports: &Ports) -> Command {
    let (client, peer) = (format!("http://{}", ports.etcd), format!("http://{}", ports.etcd_peer));
    let mut command = Command::new(program);
    command.current_dir(folder).args([
        "--data-dir=etcd".to_owned(),
        format!("--listen-client-urls={client}"),
        format!("--advertise-client-urls={client}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
    ]);
    command
}

fn apiserver_command(program: &Path, folder: &Path, ports: &Ports) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(folder)
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=Node,RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            // A controller manager need not run to make each namespace's default account.
            "--disable-admission-plugins=ServiceAccount",
        ])
        .args([
            format!("--secure-port={}", ports.apiserver.address().port()),
            format!("--etcd-servers=http://{}", ports.etcd),
            format!("--tls-cert-file={}", credentials::SERVING_CERT),
            format!("--tls-private-key-file={}", credentials::SERVING_KEY),
            format!("--client-ca-file={}", credentials::CA_CERT),
            format!("--token-auth-file={}", credentials::TOKENS),
            format!("--service-account-key-file={}", credentials::ACCOUNT_PUBLIC_KEY),
            format!("--service-account-signing-key-file={}", credentials::ACCOUNT_KEY),
        ]);
    command
}
