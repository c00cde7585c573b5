//! CA keys that never enter the process. Where they are comes only from the operator's flags.

mod flags;
mod location;
mod pkcs11;
mod probed;
mod vault;
mod vault_client;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use purser_certs_core::{Authority, Certificate, KeyType, PublicKey, quote};

pub(crate) use self::flags::RemoteKeyFlags;
pub(crate) use self::location::KeyLocation;
use self::pkcs11::{Module, TokenKey};
use self::probed::{Backend, ProbedKey, WeakKey};
use self::vault::TransitKey;
use self::vault_client::VaultClient;
use crate::Error;

pub(crate) struct RemoteKeys {
    vault: Option<Arc<VaultClient>>,
    module: Option<Arc<Module>>,
    /// The only keys that a Signer may name.
    offered: BTreeMap<String, KeyLocation>,
    /// CAs that share a key share its sessions and its probe.
    in_use: Mutex<HashMap<(KeyLocation, PublicKey), WeakKey>>,
    runtime: tokio::runtime::Handle,
}

impl RemoteKeys {
    /// Reads the files and loads the module, and asks nothing of any key yet.
    pub(crate) fn open(flags: &RemoteKeyFlags) -> Result<Arc<Self>, Error> {
        let keys = Self {
            vault: VaultClient::open(flags)?.map(Arc::new),
            module: Module::open(flags)?.map(Arc::new),
            offered: flags.offered().map_err(Error::Flags)?,
            in_use: Mutex::default(),
            runtime: tokio::runtime::Handle::current(),
        };
        keys.offered.values().try_for_each(|it| keys.check(it)).map_err(Error::Flags)?;
        Ok(keys.into())
    }

    pub(crate) fn offered(&self, name: &str) -> Result<&KeyLocation, String> {
        let missing = || format!("--signer-keys offers no key named {}", quote(name));
        self.offered.get(name).ok_or_else(missing)
    }

    /// A built-in signer's key is the way to cluster-admin.
    pub(crate) fn check_not_offered(&self, location: &KeyLocation) -> Result<(), String> {
        match self.offered.iter().find(|(_, offered)| *offered == location) {
            Some((name, _)) => {
                Err(format!("--signer-keys offers a built-in signer's key as {name}"))
            }
            None => Ok(()),
        }
    }

    /// The CA whose certificate is the first of `certificates`.
    pub(crate) fn authority(
        &self,
        certificates: Vec<Certificate>,
        location: &KeyLocation,
    ) -> Result<Authority, String> {
        let public_key = (certificates.first().and_then(Certificate::public_key))
            .filter(|key| !matches!(key.key_type(), KeyType::P224 | KeyType::Ed25519))
            .ok_or("a key held elsewhere must be RSA, or ECDSA on P-256, P-384 or P-521")?;
        let key = self.key(location, public_key)?;
        Authority::new(certificates, Box::new(key)).map_err(|error| error.to_string())
    }

    fn key(&self, location: &KeyLocation, public_key: &PublicKey) -> Result<ProbedKey, String> {
        let (mut in_use, id) = (self.in_use.lock(), (location.clone(), public_key.clone()));
        in_use.retain(|_, key| key.upgrade().is_some());
        if let Some(key) = in_use.get(&id).and_then(WeakKey::upgrade) {
            return Ok(key);
        }
        let backend: Box<dyn Backend> = match (location, &self.vault, &self.module) {
            (KeyLocation::Vault(key), Some(client), _) => {
                Box::new(TransitKey::new(client.clone(), key.clone(), self.runtime.clone()))
            }
            (KeyLocation::Pkcs11(key), _, Some(module)) => {
                Box::new(TokenKey::new(module.clone(), key.clone()))
            }
            _ => return Err(lacks_flag(location)),
        };
        let key = ProbedKey::start(backend, public_key.clone(), &self.runtime);
        in_use.insert(id, key.downgrade());
        Ok(key)
    }

    pub(crate) fn check(&self, location: &KeyLocation) -> Result<(), String> {
        let is_set_up = match location {
            KeyLocation::Vault(_) => self.vault.is_some(),
            KeyLocation::Pkcs11(_) => self.module.is_some(),
        };
        if is_set_up { Ok(()) } else { Err(lacks_flag(location)) }
    }
}

fn lacks_flag(location: &KeyLocation) -> String {
    match location {
        KeyLocation::Vault(_) => "a vault: key needs --vault-address".into(),
        KeyLocation::Pkcs11(_) => "a pkcs11: key needs --pkcs11-module".into(),
    }
}
