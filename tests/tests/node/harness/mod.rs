//! A cluster of one real node for each test, with the stock quota and CSR controllers off.

mod components;
pub mod images;
pub mod pki;
mod release;
mod sandbox;

use std::path::Path;

use purser_tests::{Output, Process, eventually, kubectl, run};
use serde_json::Value;

pub use self::components::start_kubelet;
pub use self::release::{Release, signing};
pub use self::sandbox::on_a_node;

/// The node's files. Each test has its own `/run` and its own network.
pub const FOLDER: &str = "/run/node";
pub const KUBECONFIG: &str = "/run/node/admin.kubeconfig";

pub struct Node {
    pub kubelet: Process,
    pub ca: pki::Ca,
    _others: Vec<Process>,
}

impl Node {
    /// kubectl as the cluster's administrator; `command` is split at spaces.
    pub async fn kubectl(&self, command: &str) -> Output {
        admin(&command.split(' ').collect::<Vec<_>>(), "").await
    }

    /// `kubectl get ...` as JSON.
    pub async fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {what} -o json")).await.success()).unwrap()
    }

    /// The objects of `kubectl get ...`.
    pub async fn list(&self, what: &str) -> Vec<Value> {
        serde_json::from_value(self.get(what).await["items"].take()).unwrap()
    }

    pub async fn apply(&self, object: Value) {
        admin(&["apply", "-f-"], &object.to_string()).await.success();
    }

    /// Waits until `kubectl get WHAT` has `expected` at the JSON `pointer`.
    pub async fn await_field(&self, what: &str, pointer: &str, expected: impl Into<Value>) {
        let expected = expected.into();
        eventually(&format!("{expected} at {pointer} of {what}"), async || {
            let output = self.kubectl(&format!("get {what} -o json")).await;
            let object: Value = serde_json::from_str(&output.stdout).map_err(|_| output.stderr)?;
            if object.pointer(pointer) == Some(&expected) {
                Ok(())
            } else {
                Err(object.to_string())
            }
        })
        .await;
    }

    /// Waits until the kubelet has its serving certificate, which logs, exec and the CLI need.
    pub async fn await_serving_kubelet(&self) {
        eventually("the API server to reach the kubelet", async || {
            let answer = self.kubectl("get --raw /api/v1/nodes/worker/proxy/healthz").await;
            if answer.stdout == "ok" { Ok(()) } else { Err(answer) }
        })
        .await;
    }
}

async fn admin(args: &[&str], stdin: &str) -> Output {
    run(kubectl(Path::new(KUBECONFIG)), args, stdin).await
}
