//! Installs and renders the Helm chart.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Output, run, tool};

pub const SERVICES: [&str; 4] = ["stats-aggregator", "quota-sync", "csr-signer", "metrics-gateway"];

/// A file or folder of this checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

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
