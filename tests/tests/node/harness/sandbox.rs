//! Runs a test again inside namespaces of its own, where the node's addresses can be reached.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use purser_tests::{checkout, kubectl, tool};

use super::{KUBECONFIG, Node, components, images};

const INSIDE: &str = "ON_A_TEST_NODE";
const PROGRAMS: &str = "etcd kube-apiserver kube-controller-manager kube-scheduler kubectl \
                        kubelet kube-proxy coredns containerd helm prometheus grpcurl postgres";

/// The whole body of a `#[test]`. The logs of the node and its pods are left in `target/tmp/node`.
pub fn on_a_node(test: impl AsyncFnOnce(&mut Node)) {
    if env::var_os(INSIDE).is_none() {
        return run_inside();
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut node = components::start().await;
        let _shown_before_the_node_stops = StateOnFailure;
        test(&mut node).await;
    });
}

pub fn file(name: &str) -> PathBuf {
    checkout("tests/tests/node/files").join(name)
}

fn run_inside() {
    assert!(rustix::process::geteuid().is_root(), "a node needs root: run tests/node as root");
    // Nothing can be installed or built from inside.
    for program in PROGRAMS.split(' ') {
        tool(program);
    }
    images::build();

    let test = thread::current().name().unwrap().to_owned();
    let logs = Path::new(env!("CARGO_TARGET_TMPDIR")).join("node").join(test.replace("::", "-"));
    let _ = fs::remove_dir_all(&logs);
    fs::create_dir_all(&logs).unwrap();
    let output = Command::new(file("sandbox.sh"))
        .args([&logs, &env::current_exe().unwrap()])
        .args([&test, "--exact", "--include-ignored", "--nocapture"])
        .env(INSIDE, "1")
        .env("KUBECONFIG", KUBECONFIG)
        .output()
        .unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    print!("{stdout}{stderr}");
    let passed = output.status.success() && stdout.contains("1 passed");
    assert!(passed, "failed on the node, whose logs are in {}", logs.display());
}

struct StateOnFailure;

impl Drop for StateOnFailure {
    fn drop(&mut self) {
        if thread::panicking() {
            for args in ["get pods,csr -A", "get events -A --field-selector=type=Warning"] {
                let _ = kubectl(Path::new(KUBECONFIG)).args(args.split(' ')).status();
            }
        }
    }
}
