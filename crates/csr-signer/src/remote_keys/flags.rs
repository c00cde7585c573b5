//! The flags that say where keys are held.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use purser_kubernetes_core::is_dns_name;

use super::KeyLocation;

// Addresses and keys are parsed later, since clap would repeat one that holds a password.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Keys held elsewhere")]
#[command(group = ArgGroup::new("vault_auth").requires("vault_address"))]
pub(crate) struct RemoteKeyFlags {
    /// A key that Signers may name: NAME=vault:MOUNT/KEY or NAME=pkcs11:token=LABEL;object=LABEL
    #[arg(long, value_name = "NAME=KEY", value_delimiter = ',', hide_env_values = true)]
    signer_keys: Vec<String>,

    /// The Vault whose transit engine holds the vault: keys
    #[arg(long, value_name = "URL", requires = "vault_auth", hide_env_values = true)]
    pub(super) vault_address: Option<String>,

    /// The CAs of Vault's own certificate [default: the system's]
    #[arg(long, value_name = "FILE", requires = "vault_address")]
    pub(super) vault_ca_file: Option<PathBuf>,

    /// A Vault token, which something else renews
    #[arg(long, value_name = "FILE", group = "vault_auth")]
    pub(super) vault_token_file: Option<PathBuf>,

    /// Log in to Vault with a ServiceAccount token, in this role
    #[arg(long, value_name = "ROLE", group = "vault_auth")]
    pub(super) vault_kubernetes_role: Option<String>,

    /// Where Vault's Kubernetes auth method is mounted
    #[arg(long, value_name = "PATH", default_value = "kubernetes")]
    pub(super) vault_kubernetes_mount: String,

    /// The ServiceAccount token to log in with
    #[arg(long, value_name = "FILE")]
    #[arg(default_value = "/var/run/secrets/kubernetes.io/serviceaccount/token")]
    pub(super) vault_kubernetes_token_file: PathBuf,

    /// The shared library that reaches the pkcs11: keys
    #[arg(long, value_name = "FILE", requires = "pkcs11_pin_file")]
    pub(super) pkcs11_module: Option<PathBuf>,

    /// The user PIN of its tokens
    #[arg(long, value_name = "FILE", requires = "pkcs11_module")]
    pub(super) pkcs11_pin_file: Option<PathBuf>,
}

impl RemoteKeyFlags {
    pub(super) fn offered(&self) -> Result<BTreeMap<String, KeyLocation>, String> {
        let mut offered = BTreeMap::new();
        for entry in &self.signer_keys {
            let (name, key) = (entry.trim().split_once('='))
                .filter(|(name, _)| is_dns_name(name))
                .ok_or("--signer-keys takes NAME=KEY, with a lower-case name")?;
            let location = KeyLocation::parse(key)
                .unwrap_or_else(|| Err("a key begins with vault: or pkcs11:".into()))
                .map_err(|why| format!("--signer-keys: {name}: {why}"))?;
            if offered.insert(name.to_owned(), location).is_some() {
                return Err(format!("--signer-keys names {name} twice"));
            }
        }
        Ok(offered)
    }
}
