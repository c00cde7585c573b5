//! Finds and runs the programs that tests need.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use purser_dev_cluster::{ControlPlane, KUBERNETES, Options, Process, Toolbox};
use purser_service::error_chain;
use rustix::process::getuid;
use tokio::io::AsyncWriteExt;

const TEST_TOOLS: Toolbox =
    Toolbox { name: "test-tools-1", packages: &["grpcurl=1.9.3", "prometheus=2.34.0"] };
const DEPLOY_TOOLS: Toolbox =
    Toolbox { name: "deploy-tools-1", packages: &["kubernetes-helm=4.2.0"] };
const NODE_TOOLS: Toolbox = Toolbox {
    name: "node-tools-1",
    packages: &["kubernetes-node=1.34.3", "coredns=1.8.4", "docker-compose=5.5.1"],
};
const VAULT: Toolbox = Toolbox { name: "vault-2.0.1", packages: &["vault=2.0.1"] };

const POSTGRESQL: Toolbox = Toolbox { name: "postgresql-17.6", packages: &["postgresql=17.6"] };
/// PostgreSQL refuses to run as root, and root's cache is closed to other users. An absolute name
/// puts it outside the cache.
const POSTGRESQL_FOR_ROOT: Toolbox =
    Toolbox { name: "/var/cache/purser/postgresql-17.6", ..POSTGRESQL };

/// A file or folder of this checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// One of purser's binaries, from the same profile as this test, with no cluster or flags inherited
/// from the environment.
pub fn binary(name: &str) -> Command {
    let test = std::env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{} is not built: use tests/run or tests/bench", path.display());
    let mut command = Command::new(path);
    for (variable, _) in std::env::vars().filter(|(variable, _)| variable.starts_with("PURSER_")) {
        command.env_remove(variable);
    }
    command.env_remove("KUBECONFIG").env_remove("KUBERNETES_SERVICE_HOST").env_remove("POD_NAME");
    command
}

/// A program of the first release, which `.ci/full upgrade` builds.
pub fn first_release(name: &str) -> Command {
    let folder =
        std::env::var_os("FIRST_RELEASE").expect("FIRST_RELEASE is not set: run .ci/full upgrade");
    let mut command = Command::new(Path::new(&folder).join(name));
    command.env_clear();
    command
}

/// [`binary`], started by a shell that has run `script` in the same process.
pub fn binary_after(script: &str, name: &str) -> Command {
    let (binary, mut shell) = (binary(name), Command::new("/bin/sh"));
    shell.arg("-c").arg(format!(r#"{script}; exec "$0" "$@""#)).arg(binary.get_program());
    for (removed, _) in binary.get_envs() {
        shell.env_remove(removed);
    }
    shell
}

/// Someone else's program, installed at first use if conda-forge has it.
pub fn tool(name: &str) -> Command {
    let found = match name {
        "grpcurl" | "prometheus" => TEST_TOOLS.program(name),
        "postgres" | "initdb" | "psql" | "pg_dump" if getuid().is_root() => {
            POSTGRESQL_FOR_ROOT.program(name)
        }
        "postgres" | "initdb" | "psql" | "pg_dump" => POSTGRESQL.program(name),
        "vault" => VAULT.program(name),
        "helm" => DEPLOY_TOOLS.program(name),
        "kubelet" | "kube-proxy" | "coredns" | "docker-compose" => NODE_TOOLS.program(name),
        // The one that came with the server, since a machine's own may be years apart from it.
        "kubectl" => KUBERNETES.program("kube-apiserver").and_then(|server| {
            Some(server.with_file_name(name))
                .filter(|path| path.exists())
                .map_or_else(|| KUBERNETES.program(name), Ok)
        }),
        _ if name.starts_with("kube") || name.starts_with("etcd") => KUBERNETES.program(name),
        _ => Ok(on_path(name)),
    };
    Command::new(found.unwrap_or_else(|error| panic!("{}", error_chain(&error))))
}

fn on_path(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.exists());
    found.unwrap_or_else(|| {
        panic!(
            "{name} is not on PATH: run the tests with tests/run, and install it if that does not"
        )
    })
}

/// A fresh etcd and kube-apiserver.
pub async fn control_plane() -> ControlPlane {
    ControlPlane::start(&Options::default())
        .await
        .unwrap_or_else(|error| panic!("{}", error_chain(&error)))
}

/// The same, with PodCertificateRequests and ClusterTrustBundles if its version has them.
pub async fn control_plane_for_pods() -> ControlPlane {
    let started = async { ControlPlane::start(&Options::with_pod_certificates()?).await };
    started.await.unwrap_or_else(|error| panic!("{}", error_chain(&error)))
}

/// The stock controller manager with its client-side throttle lifted, running only `controllers`.
pub fn controller_manager(cluster: &ControlPlane, controllers: &str, args: &[&str]) -> Process {
    cluster
        .start_controllers(
            tool("kube-controller-manager").get_program().as_ref(),
            controllers,
            args,
        )
        .unwrap()
}

/// kubectl, with its cache kept out of the home folder.
pub fn kubectl(kubeconfig: &Path) -> Command {
    let mut command = tool("kubectl");
    command
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .arg("--cache-dir")
        .arg(kubeconfig.with_file_name("kubectl-cache"));
    command
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a run that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// The standard error of a run that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.code.is_some_and(|code| code != 0), "{self:?}");
        self.stderr
    }
}

/// Runs a program to its end, for at most two minutes.
pub async fn run(mut command: Command, args: &[&str], stdin: &str) -> Output {
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let what = format!("{command:?}");
    let mut child = tokio::process::Command::from(command).kill_on_drop(true).spawn().expect(&what);
    let mut input = child.stdin.take().unwrap();
    // A program may exit without reading, so a failed write is no error.
    let write = async move { input.write_all(stdin.as_bytes()).await };
    let both = async { tokio::join!(write, child.wait_with_output()).1 };
    let output = tokio::time::timeout(std::time::Duration::from_secs(120), both)
        .await
        .expect(&what)
        .unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Output {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}
