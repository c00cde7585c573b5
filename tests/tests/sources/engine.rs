//! A stand-in for Kyverno, which cannot be installed here: `kyverno.py`.

use std::process::Stdio;
use std::time::Duration;

use purser_tests::tool;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::script;

pub struct Kyverno {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Kyverno {
    pub fn start(args: &[&str], environment: &[(&str, &str)]) -> Self {
        let mut process = Command::from(tool("python3"))
            .arg(script("kyverno.py"))
            .args(args)
            .envs(environment.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self { answers: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    /// Returns once they are recorded, and acknowledged if this pushes.
    pub async fn evaluate(&mut self, evaluations: &[Value]) {
        let line = format!("{}\n", json!(evaluations));
        let exchange = async {
            self.process.stdin.as_mut()?.write_all(line.as_bytes()).await.ok()?;
            self.answers.next_line().await.ok()?
        };
        let answer = tokio::time::timeout(Duration::from_secs(120), exchange).await.unwrap();
        assert_eq!(answer.as_deref(), Some("done"), "tests/run installs what kyverno.py imports");
    }

    pub async fn kill(mut self) {
        self.process.kill().await.unwrap();
    }
}

/// Failures of an enforcing rule at admission, taking 2 ms each, unless `changes` says otherwise.
pub fn classic(policy: &str, times: u32, changes: Value) -> Value {
    let attributes = json!({
        "policy_name": policy, "policy_namespace": "-", "policy_type": "cluster",
        "policy_validation_mode": "enforce", "policy_background_mode": "true",
        "rule_name": "check", "rule_type": "validate", "rule_result": "fail",
        "rule_execution_cause": "admission_request", "dry_run": "false",
    });
    evaluation("policy", attributes, changes, times, 0.002)
}

/// The same for a CEL kind, taking 40 ms each.
pub fn cel(kind: &str, policy: &str, times: u32, changes: Value) -> Value {
    let attributes = json!({
        "policy_name": policy, "policy_namespace": "", "policy_validation_mode": "Deny",
        "result": "fail", "execution_cause": "admission_request",
    });
    evaluation(kind, attributes, changes, times, 0.04)
}

fn evaluation(
    kind: &str,
    mut attributes: Value,
    changes: Value,
    times: u32,
    seconds: f64,
) -> Value {
    let resource = json!({
        "resource_kind": "Pod", "resource_namespace": "team-a", "resource_request_operation": "create",
    });
    for (key, value) in [resource, changes].iter().flat_map(|more| more.as_object().unwrap()) {
        attributes[key] = value.clone();
    }
    json!({"kind": kind, "attributes": attributes, "times": times, "seconds": seconds})
}
