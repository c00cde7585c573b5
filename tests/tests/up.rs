//! `purser up`, as a newcomer meets it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use purser_tests::chart::SERVICES;
use purser_tests::{
    Process, Signal, binary, checkout, control_plane, eventually, http_get, kubectl, run, sample,
    tool,
};
use serde_json::Value;
use tempfile::TempDir;

struct Up {
    process: Process,
    banner: String,
    /// Its working and temporary folder.
    folder: TempDir,
}

impl Up {
    async fn start(mut command: Command, args: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        command.current_dir(&folder).args(["up", "--free-ports"]).args(args);
        let mut process = Process::spawn(&mut command, &folder.path().join("log")).unwrap();
        let banner = eventually("the banner", async || {
            assert_eq!(process.exit_status(), None, "{}", process.log());
            Some(process.log()).filter(|log| log.contains("Ctrl-C")).ok_or(process.log())
        })
        .await;
        Self { process, banner, folder }
    }

    fn line(&self, start: &str) -> &str {
        self.banner.lines().find_map(|line| line.strip_prefix(start)).expect(&self.banner).trim()
    }

    async fn metrics(&self) -> String {
        let address = self.line("metrics-gateway ").split_whitespace().last().unwrap();
        http_get(&format!("{address}/metrics")).await.unwrap()
    }

    /// Runs shell commands after the banner's `export`.
    async fn shell(&self, commands: &str) -> String {
        let script = format!("set -e; export {}; {commands}", self.line("  export "));
        let mut shell = Command::new("sh");
        shell.env("KUBECACHEDIR", self.folder.path());
        run(shell, &["-c", &script], "").await.success()
    }

    async fn purser(&self, args: &str) -> String {
        self.shell(&format!("{} {args}", binary("purser").get_program().display())).await
    }

    fn children(&self) -> Vec<PathBuf> {
        let children = purser_tests::children(self.process.id());
        children.into_iter().map(|id| format!("/proc/{id}").into()).collect()
    }

    async fn interrupt(&mut self) {
        self.process.signal(Signal::INT);
        let status =
            eventually("the exit", async || self.process.exit_status().ok_or("it runs")).await;
        assert!(status.success(), "{}", self.process.log());
    }
}

fn is_running(process: &Path) -> bool {
    fs::read_to_string(process.join("status")).is_ok_and(|status| !status.contains("State:\tZ"))
}

/// A machine with nothing on PATH but `folder`, and an empty cache.
fn bare_machine(folder: &TempDir) -> Command {
    let mut command = binary("purser");
    command
        .env("PATH", folder.path())
        .env("XDG_CACHE_HOME", folder.path())
        .env_remove("KUBEBUILDER_ASSETS");
    command
}

#[tokio::test]
async fn the_demo_fills_every_service_and_ctrl_c_leaves_nothing() {
    let mut up = Up::start(binary("purser"), &["--demo"]).await;
    let kubeconfig = PathBuf::from(up.line("kubeconfig: "));

    let status: Value = serde_json::from_str(&up.purser("status -o json").await).unwrap();
    assert_eq!(status["services"].as_array().unwrap().len(), 4);
    eventually("the demo's policies and both controllers' decisions", async || {
        let stats = up.purser("stats").await;
        ["demo-verify-images", "quota-sync", "csr-signer"]
            .iter()
            .all(|text| stats.contains(text))
            .then_some(())
            .ok_or(stats)
    })
    .await;
    eventually("the demo's pods in its quota, and its certificate", async || {
        let listed =
            run(kubectl(&kubeconfig), &["get", "resourcequota,csr", "-A"], "").await.success();
        (listed.contains("Approved,Issued")
            && listed.contains("pods: ")
            && !listed.contains("pods: 0/"))
        .then_some(())
        .ok_or(listed)
    })
    .await;
    let signer = checkout("docs/examples/workload-signer.yaml");
    run(kubectl(&kubeconfig), &["create", "-f", signer.to_str().unwrap()], "").await.success();
    for condition in ["Ready", "PodCertificates", "TrustPublished"] {
        let wait =
            ["wait", "signer/workloads", "--timeout=90s", &format!("--for=condition={condition}")];
        run(kubectl(&kubeconfig), &wait, "").await.success();
    }
    let metrics = up.metrics().await;
    for source in ["stats-aggregator", "quota-sync", "csr-signer"] {
        assert_eq!(
            sample(&metrics, &format!("purser_source_up{{source=\"{source}\"}}")),
            Some(1.0)
        );
    }

    let children = up.children();
    assert!(children.len() >= 2, "{children:?}");
    up.interrupt().await;
    assert!(!children.iter().any(|child| is_running(child)));
    assert!(!kubeconfig.exists());
}

#[tokio::test]
async fn the_things_to_try_work_and_kill_9_leaves_no_process() {
    let (machine, assets) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    for program in ["kube-apiserver", "etcd", "kubectl"] {
        symlink(tool(program).get_program(), assets.path().join(program)).unwrap();
    }
    let mut command = bare_machine(&machine);
    command.env("KUBEBUILDER_ASSETS", assets.path());
    let mut up = Up::start(command, &[]).await;

    let steps: Vec<_> = up.banner.lines().filter(|line| line.starts_with("  ")).skip(1).collect();
    assert_eq!(steps.len(), 3, "{}", up.banner);
    let output = up.shell(&steps.join("\n")).await;
    for expected in ["ready", "resourcequota/team created", "purser_source_up"] {
        assert!(output.contains(expected), "{output}");
    }

    let children = up.children();
    up.process.kill();
    eventually("its children to end", async || {
        children.iter().find(|child| is_running(child)).map_or(Ok(()), Err)
    })
    .await;
    fs::remove_dir_all(Path::new(up.line("kubeconfig: ")).parent().unwrap()).unwrap();
}

#[tokio::test]
async fn without_kubernetes_programs_two_services_run_and_kubeconfig_is_ignored() {
    let machine = TempDir::new().unwrap();
    let mut command = bare_machine(&machine);
    command.env("KUBECONFIG", "/no/such/file").env("PURSER_KUBECONFIG", "/no/such/file");
    let mut up = Up::start(command, &["--demo", "--store=sqlite://kept.db"]).await;

    assert!(up.line("For quota-sync and csr-signer, install").contains("micromamba"));
    eventually("the demo's traffic", async || {
        let metrics = up.metrics().await;
        sample(
            &metrics,
            r#"purser_policy_evaluations_total{policy="demo-add-sidecar",engine="demo"}"#,
        )
        .ok_or(metrics)
    })
    .await;
    up.interrupt().await;
    assert!(up.folder.path().join("kept.db").exists());
}

#[tokio::test]
async fn an_existing_cluster_is_only_watched_and_the_demo_cleans_up() {
    let cluster = control_plane().await;
    let kubeconfig = cluster.kubeconfig();
    let mut up =
        Up::start(binary("purser"), &["--demo", "--kubeconfig", kubeconfig.to_str().unwrap()])
            .await;
    let get = async |args: &[&str]| run(kubectl(kubeconfig), args, "").await.success();
    assert!(up.children().is_empty());

    eventually("the quota to be seen", async || {
        let quotas = up.purser("quota").await;
        quotas.contains("demo-budget").then_some(()).ok_or(quotas)
    })
    .await;
    assert!(get(&["get", "csr"]).await.contains("Pending"));
    up.interrupt().await;

    assert_eq!(get(&["get", "quota", "-A", "-o=jsonpath={.items[*].status}"]).await, "{}");
    assert_eq!(get(&["get", "csr", "-o=name"]).await, "");
    assert!(get(&["get", "namespace", "-l", "purser.dev/demo"]).await.contains("Terminating"));
}

/// Runs a `purser` that lies outside the checkout, in an empty folder.
async fn assert_runs_the_demo(program: &Path) {
    let version = run(Command::new(program), &["--version"], "").await.success();
    assert!(version.contains("(commit ") && !version.contains("unknown"), "{version}");
    let mut up = Up::start(Command::new(program), &["--demo"]).await;
    let status = up.shell(&format!("{} status", program.display())).await;
    assert!(SERVICES.iter().all(|service| status.contains(service)), "{status}");
    up.interrupt().await;
}

#[tokio::test]
async fn the_release_archive_holds_everything_and_runs_outside_the_checkout() {
    let folder = TempDir::new().unwrap();
    let built = PathBuf::from(binary("purser").get_program());
    let mut build = Command::new(checkout("deploy/build-release"));
    build.env("HELM", tool("helm").get_program()).arg("--output").arg(folder.path());
    build.arg("--binaries").arg(built.parent().unwrap());
    let archive = run(build, &[], "").await.success();

    let mut unpack = Command::new("sh");
    unpack.current_dir(&folder);
    let script = r#"sha256sum --check "$0.sha256" && tar -xzf "$0" --strip-components=1"#;
    run(unpack, &["-c", script, archive.trim()], "").await.success();
    for service in SERVICES {
        let program = Command::new(folder.path().join("bin").join(service));
        assert!(run(program, &["--version"], "").await.success().starts_with(service));
    }
    for script in ["purser.bash", "_purser", "purser.fish"] {
        let text = fs::read_to_string(folder.path().join("completions").join(script)).unwrap();
        assert!(text.contains("purser-namespace"), "{script}");
    }
    let chart = folder.path().join(format!("purser-{}.tgz", env!("CARGO_PKG_VERSION")));
    let render = ["template", "purser", "--kube-version=1.34.0", chart.to_str().unwrap()];
    assert!(run(tool("helm"), &render, "").await.success().contains("clusterquotas.purser.dev"));
    assert_runs_the_demo(&folder.path().join("bin/purser")).await;
}

#[tokio::test]
#[ignore = "compiles the last commit afresh: .ci/full runs it"]
async fn cargo_installs_it_from_git() {
    let root = TempDir::new().unwrap();
    let url = format!("file://{}", checkout("").canonicalize().unwrap().display());
    let mut install = Command::new(env!("CARGO"));
    install.current_dir(&root).env_remove("PURSER_COMMIT");
    install.args(["install", "--locked", "--debug", "--root=.", "--git", &url, "purser"]);
    assert!(install.status().unwrap().success());
    assert_runs_the_demo(&root.path().join("bin/purser")).await;
}
