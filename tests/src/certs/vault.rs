//! A Vault in memory, over TLS, with the transit engine.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Port, Process, eventually, tool};

const ROOT_TOKEN: &str = "the-root-token";
/// All that the manual says csr-signer needs.
const POLICY: &str = r#"
    path "transit/keys/*" { capabilities = ["read"] }
    path "transit/sign/*" { capabilities = ["update"] }"#;

pub struct Vault {
    pub process: Process,
    client: kube::Client,
    port: Port,
    folder: TempDir,
}

impl Vault {
    /// Has the policy purser.
    pub async fn start() -> Self {
        let (folder, port) = (TempDir::new().unwrap(), Port::reserve().unwrap());
        let mut command = tool("vault");
        (command.env("HOME", folder.path()))
            .args(["server", "-dev-tls", "-dev-no-store-token", "-dev-no-kv"])
            .arg(format!("-dev-tls-cert-dir={}", folder.path().display()))
            .arg(format!("-dev-listen-address={port}"))
            .arg(format!("-dev-root-token-id={ROOT_TOKEN}"));
        let process = Process::spawn(&mut command, &folder.path().join("log")).unwrap();
        eventually("Vault to start", async || {
            if process.log().contains("Root Token:") { Ok(()) } else { Err(process.log_tail()) }
        })
        .await;
        // Vault takes a bearer token too, so kube's client will do.
        let mut config = kube::Config::new(format!("https://{port}").parse().unwrap());
        let ca = pem::parse(fs::read(folder.path().join("vault-ca.pem")).unwrap()).unwrap();
        config.root_cert = Some(vec![ca.into_contents()]);
        config.auth_info.token = Some(ROOT_TOKEN.into());
        (config.proxy_url, config.default_retry) = (None, false);
        let vault = Self { process, client: config.try_into().unwrap(), port, folder };
        vault.post("sys/mounts/transit", json!({"type": "transit"})).await;
        vault.post("sys/policies/acl/purser", json!({"policy": POLICY})).await;
        vault
    }

    /// Where it is, and how to trust it.
    pub fn flags(&self) -> [String; 2] {
        let ca = self.folder.path().join("vault-ca.pem");
        [
            format!("--vault-address=https://{}", self.port),
            format!("--vault-ca-file={}", ca.display()),
        ]
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        let request = http::Request::post(format!("/v1/{path}")).body(body.to_string().into());
        let answer = self.client.request_text(request.unwrap()).await.expect(path);
        serde_json::from_str(&answer).unwrap_or_default()
    }

    /// Makes a key of a type such as ecdsa-p256, and returns the public half in PEM.
    pub async fn new_key(&self, name: &str, kind: &str) -> String {
        let made = self.post(&format!("transit/keys/{name}"), json!({"type": kind})).await;
        made["data"]["keys"]["1"]["public_key"].as_str().unwrap().into()
    }

    /// Puts a new token with the policy purser in a file, saved as Windows would.
    pub async fn new_token_file(&self) -> (PathBuf, String) {
        let made = self.post("auth/token/create", json!({"policies": ["purser"]})).await;
        let token = made["auth"]["client_token"].as_str().unwrap();
        let path = self.folder.path().join("token");
        fs::write(&path, format!("\u{feff}\r\n{token}\r\n")).unwrap();
        (path, token.into())
    }
}
