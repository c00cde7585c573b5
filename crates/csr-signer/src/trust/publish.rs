//! Brings the bundles of one namespace, or the ClusterTrustBundles, up to date.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Resource;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::core::Request;
use purser_controller::{ObjectKey, SyncState, call};
use purser_service::error_chain;
use serde_json::{Value, json};

use super::{
    CLUSTER, CLUSTER_BUNDLES, CONFIG_MAP, GROUP, LABEL, Trust, bundle_name, digest, file_name,
};
use crate::signers::SignerRegistry;

impl Trust {
    /// Does nothing while a cache is outdated; the registry changes when that ends. A write that
    /// fails does not stop the others.
    pub(crate) async fn publish(&self, place: &str, signers: &SignerRegistry) -> kube::Result<()> {
        let is_synced = |state: &SyncState| signers.is_current && *state == SyncState::Synced;
        let watches = &signers.watches;
        let outcome = match place {
            CLUSTER if is_synced(&watches.cluster_bundles) => {
                self.publish_in_cluster(signers).await
            }
            _ if is_synced(&watches.namespaces) && is_synced(&watches.config_maps) => {
                self.publish_in(place, signers).await
            }
            _ => Ok(()),
        };
        let mut failures = self.failures.lock();
        match &outcome {
            Ok(()) => failures.remove(place),
            Err(error) if place == CLUSTER => failures.insert(place.into(), error_chain(error)),
            Err(error) => {
                failures.insert(place.into(), format!("in {place}: {}", error_chain(error)))
            }
        };
        outcome
    }

    async fn publish_in(&self, name: &str, signers: &SignerRegistry) -> kube::Result<()> {
        let namespace = self.namespaces.get(&ObjectKey::new("", name));
        let Some(namespace) = namespace.filter(|it| !it.is_terminating) else { return Ok(()) };
        let (mut unwanted, mut outcome) = ((*self.files_in(name)).clone(), Ok(()));
        for (signer_name, served) in &signers.served {
            let file = file_name(signer_name);
            let held = unwanted.get(&file).copied();
            match &served.bundle {
                Some(bundle) if !bundle.belongs_in(&namespace, held.is_some()) => continue,
                Some(bundle) if held != Some(bundle.digest) => {
                    outcome = outcome.and(self.apply_file(name, &file, &bundle.pem).await);
                }
                _ => {}
            }
            unwanted.remove(&file);
        }
        if !unwanted.is_empty() {
            // Not an apply, which would leave a file that someone else has edited.
            let data = Value::from_iter(unwanted.into_keys().map(|file| (file, Value::Null)));
            let patch = Patch::Merge(json!({"data": data}));
            let request = config_maps(name).patch(CONFIG_MAP, &PatchParams::default(), &patch);
            outcome = outcome.and(self.send(request).await);
        }
        outcome
    }

    /// Each file has a field manager of its own, so that applying one leaves the others.
    async fn apply_file(&self, namespace: &str, file: &str, pem: &str) -> kube::Result<()> {
        let map = Patch::Apply(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": CONFIG_MAP, "labels": {LABEL: "true"}},
            "data": {file: pem},
        }));
        let params = PatchParams::apply(&format!("csr-signer/{file}")).force();
        self.send(config_maps(namespace).patch(CONFIG_MAP, &params, &map)).await
    }

    async fn publish_in_cluster(&self, signers: &SignerRegistry) -> kube::Result<()> {
        let groups = self.discovery.covering(GROUP).await?;
        let Some(kind) = groups.kinds(GROUP).iter().find(|it| it.plural == CLUSTER_BUNDLES) else {
            return Ok(());
        };
        let (bundles, mut outcome) = (Request::new(kind.path(None)), Ok(()));
        let mut unwanted: BTreeMap<_, _> = (self.cluster_bundles)
            .read(|all| all.range(..).map(|(key, it)| (key.name.to_string(), **it)).collect());
        for (signer_name, served) in &signers.served {
            let name = bundle_name(signer_name);
            match served.bundle.as_ref().map(|bundle| bundle.for_cluster()) {
                Some(None) => continue,
                Some(Some(pem)) if unwanted.get(&name) != Some(&digest(&pem)) => {
                    let bundle = Patch::Apply(json!({
                        "apiVersion": format!("{GROUP}/{}", kind.version),
                        "kind": kind.kind,
                        "metadata": {"name": name, "labels": {LABEL: "true"}},
                        "spec": {"signerName": signer_name, "trustBundle": pem},
                    }));
                    let params = PatchParams::apply("csr-signer").force();
                    outcome = outcome.and(self.send(bundles.patch(&name, &params, &bundle)).await);
                }
                _ => {}
            }
            unwanted.remove(&name);
        }
        for name in unwanted.keys() {
            match self.send(bundles.delete(name, &DeleteParams::default())).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                deleted => outcome = outcome.and(deleted),
            }
        }
        outcome
    }

    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<()> {
        call(&self.discovery.client, request.map_err(kube::Error::BuildRequest)?).await.map(drop)
    }
}

fn config_maps(namespace: &str) -> Request {
    Request::new(ConfigMap::url_path(&(), Some(namespace)))
}
