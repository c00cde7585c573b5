//! A key in Vault's transit engine.

use std::sync::{Arc, mpsc};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use purser_certs_core::{KeyType, PublicKey};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::location::VaultPath;
use super::probed::Backend;
use super::vault_client::VaultClient;

pub(super) struct TransitKey {
    client: Arc<VaultClient>,
    path: VaultPath,
    runtime: Handle,
    /// The version that the CA's certificate is for, which need not be the latest.
    version: Mutex<Option<u64>>,
}

impl TransitKey {
    pub(super) fn new(client: Arc<VaultClient>, path: VaultPath, runtime: Handle) -> Self {
        Self { client, path, runtime, version: Mutex::default() }
    }

    /// Blocks. The call runs as a task, so that a runtime which stops ends the wait.
    fn call(&self, path: String, body: Option<Value>) -> Result<Value, String> {
        let (client, (sender, answer)) = (self.client.clone(), mpsc::channel());
        self.runtime.spawn(async move { sender.send(client.call(&path, body.as_ref()).await) });
        answer.recv().map_err(|_| "csr-signer is stopping")?
    }

    fn find_version(&self, public_key: &PublicKey) -> Result<u64, String> {
        let VaultPath { mount, name } = &self.path;
        let answer = self.call(format!("{mount}/keys/{name}"), None)?;
        let is_ours = |version: &Value| {
            version["public_key"].as_str().and_then(PublicKey::from_pem).as_ref()
                == Some(public_key)
        };
        let mut versions = answer["data"]["keys"].as_object().into_iter().flatten();
        let found =
            versions.find(|(_, it)| is_ours(it)).and_then(|(number, _)| number.parse().ok());
        found.ok_or_else(|| {
            format!("no version of {mount}/{name} is the key of the CA's certificate")
        })
    }

    fn sign_with(
        &self,
        version: u64,
        key_type: KeyType,
        message: &[u8],
    ) -> Result<Vec<u8>, String> {
        let bits = match key_type {
            KeyType::P384 => 384,
            KeyType::P521 => 512,
            _ => 256,
        };
        let body = json!({
            "input": BASE64_STANDARD.encode(message),
            "key_version": version,
            "signature_algorithm": "pkcs1v15",
            "marshaling_algorithm": "asn1",
        });
        let VaultPath { mount, name } = &self.path;
        let answer = self.call(format!("{mount}/sign/{name}/sha2-{bits}"), Some(body))?;
        // It reads vault:v1:BASE64.
        let encoded = answer["data"]["signature"].as_str().and_then(|it| it.rsplit(':').next());
        let signature = encoded.and_then(|it| BASE64_STANDARD.decode(it).ok());
        signature.ok_or_else(|| "Vault's answer holds no signature".into())
    }
}

impl Backend for TransitKey {
    fn sign(&self, public_key: &PublicKey, message: &[u8]) -> Result<Vec<u8>, String> {
        let known = *self.version.lock();
        let version = known.map_or_else(|| self.find_version(public_key), Ok)?;
        let signed = self.sign_with(version, public_key.key_type(), message);
        *self.version.lock() = signed.is_ok().then_some(version);
        signed
    }
}
