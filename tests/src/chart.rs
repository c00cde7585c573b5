//! Installs and renders the Helm chart.

use serde_json::Value;

use crate::{Output, checkout, run, tool};

pub const SERVICES: [&str; 4] = ["stats-aggregator", "quota-sync", "csr-signer", "metrics-gateway"];

/// Runs `helm VERB RELEASE CHART ARGS` with these values.
pub async fn helm(verb: &str, release: &str, args: &[&str], values: &Value) -> Output {
    let mut command = tool("helm");
    command.args([verb, release]).arg(checkout("deploy/helm/purser")).arg("--values=-");
    run(command, args, &values.to_string()).await
}

/// Adds `more` to `values`, as a later values file would.
pub fn merged(mut values: Value, more: Value) -> Value {
    match more {
        Value::Object(entries) if values.is_object() => {
            for (key, value) in entries {
                values[&key] = merged(values[&key].take(), value);
            }
            values
        }
        other => other,
    }
}
