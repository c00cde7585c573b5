//! Runs a kubeconfig's exec plugin. kube would run it twice for a certificate, ignore the second run's
//! failure, and quote its output, keys and all, in errors.

use std::io::{IsTerminal, stdin};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct ExecCredential {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    expiration_timestamp: Option<Time>,
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

/// Replaces the user's plugin with what it gives, and returns when that expires.
pub(super) fn resolve(user: &mut AuthInfo) -> Result<Option<SystemTime>, String> {
    let has_token = user.token.is_some() || user.token_file.is_some();
    let Some(plugin) = user.exec.take().filter(|_| !has_token) else { return Ok(None) };
    let program = plugin.command.as_deref().ok_or("the exec plugin has no command")?;
    let failed = |why: String| format!("the exec plugin {program} {why}");
    let Credential { expiration_timestamp, token, client_certificate_data, client_key_data } =
        run(program, &plugin).map_err(failed)?;
    let given = |it: Option<String>| it.filter(|it| !it.is_empty());
    user.token = given(token).map(Into::into);
    match given(client_certificate_data).zip(given(client_key_data)) {
        Some((chain, key)) => {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(chain));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        None if user.token.is_some() => {}
        None => return Err(failed("gave neither a token nor a certificate with its key".into())),
    }
    Ok(expiration_timestamp.map(|it| it.0.into()))
}

fn run(program: &str, plugin: &ExecConfig) -> Result<Credential, String> {
    let interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && stdin().is_terminal();
    let spec = json!({"interactive": interactive, "cluster": plugin.cluster});
    let info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let variables =
        plugin.env.iter().flatten().filter_map(|it| it.get("name").zip(it.get("value")));
    let output = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| format!("cannot be run: {error}"))?;
    if !output.status.success() {
        return Err(format!("failed with {}", output.status));
    }
    let answer = serde_saphyr::from_slice(&output.stdout);
    answer.map(|it: ExecCredential| it.status).map_err(|_| "printed no ExecCredential".into())
}
