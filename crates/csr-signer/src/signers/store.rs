//! The one Secret that holds every Signer's rotation, each as JSON under a key of its own.
//!
//! While it cannot be written, a CA from a Signer's own Secret still signs, but is not published. Of
//! deleted Signers, the 100 with the newest CAs are kept, so that recreating one restores them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1;
use kube::Resource;
use kube::api::{Patch, PatchParams, PostParams};
use kube::core::Request;
use parking_lot::Mutex;
use purser_certs_core::rotation::{Rotation, file_stem};
use purser_controller::{Collection, Informer, ObjectKey, SyncState, call, decode_object};
use purser_service::{Cluster, error_chain};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::objects::Secret;

const WATCH_CATCHES_UP_WITHIN: Duration = Duration::from_secs(5);

pub(crate) struct CaStore {
    cluster: Cluster,
    name: String,
    secret: Informer<Snapshot>,
    /// Why the last write of a key failed. Only the leader knows.
    failures: Mutex<BTreeMap<String, String>>,
}

/// The Secret in one version, or with none if it is missing.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Snapshot {
    pub(super) resource_version: Option<String>,
    /// An entry that cannot be read harms only its Signer, and is never overwritten.
    pub(crate) entries: BTreeMap<String, Result<Arc<Rotation>, String>>,
}

impl CaStore {
    pub(super) fn new(cluster: &Cluster, name: &str) -> Self {
        let (secret, failures) = Default::default();
        Self { cluster: cluster.clone(), name: name.into(), secret, failures }
    }

    pub(crate) fn key(signer_name: &str) -> String {
        format!("{}.json", file_stem(signer_name))
    }

    pub(super) async fn watch(&self, changed: &Notify) -> Infallible {
        let Cluster { client, namespace, .. } = &self.cluster;
        let source = Collection::of::<v1::Secret>(client, Some(namespace)).named(&self.name).json();
        self.secret.run(source, |it, _| Some(self.read(it)), |_| changed.notify_one()).await
    }

    pub(super) fn state(&self) -> SyncState {
        self.secret.state()
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.secret.get(&ObjectKey::new(&self.cluster.namespace, &self.name)).unwrap_or_default()
    }

    pub(super) fn failure(&self, key: &str) -> Option<String> {
        self.failures.lock().get(key).cloned()
    }

    /// Sets or removes one entry, unless the Secret has changed since `read`.
    pub(crate) async fn write(
        &self,
        read: &Snapshot,
        key: &str,
        rotation: Option<&Rotation>,
    ) -> kube::Result<()> {
        let written = self.send(read, key, rotation).await;
        match &written {
            Ok(_) => drop(self.failures.lock().remove(key)),
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            Err(error) => {
                let failure =
                    format!("cannot write the Secret {}: {}", self.name, error_chain(error));
                self.failures.lock().insert(key.into(), failure);
            }
        }
        // Or the next write would be a conflict.
        if let Some(version) = written?.metadata.resource_version.and_then(|it| it.parse().ok()) {
            let _ = timeout(WATCH_CATCHES_UP_WITHIN, self.secret.reached(version)).await;
        }
        Ok(())
    }

    async fn send(
        &self,
        read: &Snapshot,
        key: &str,
        rotation: Option<&Rotation>,
    ) -> kube::Result<Secret> {
        let value =
            rotation.map(serde_json::to_vec).transpose().map_err(kube::Error::SerdeError)?;
        let secret = json!({
            "metadata": {"name": self.name, "resourceVersion": read.resource_version},
            "data": {key: value.map(ByteString)},
        });
        let secrets = Request::new(v1::Secret::url_path(&(), Some(&self.cluster.namespace)));
        let request = match read.resource_version {
            Some(_) => secrets.patch(&self.name, &PatchParams::default(), &Patch::Merge(secret)),
            None => secrets.create(&PostParams::default(), secret.to_string().into()),
        };
        decode_object(
            &call(&self.cluster.client, request.map_err(kube::Error::BuildRequest)?).await?,
        )
    }

    fn read(&self, secret: Secret) -> Snapshot {
        let entry = |key: &str| {
            // The parser's own message may quote a key.
            let damaged = |_| format!("{key} of the Secret {} is damaged", self.name);
            (key.to_owned(), serde_json::from_slice(secret.file(key)).map_err(damaged))
        };
        let entries = secret.keys().map(entry).collect();
        Snapshot { resource_version: secret.metadata.resource_version, entries }
    }
}
