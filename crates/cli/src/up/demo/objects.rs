//! The demo's namespace, quota, pods and certificate requests.

use std::fmt::Debug;
use std::path::Path;

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1::{Namespace, Pod, ResourceQuota};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use purser_service::{Cluster, error_chain};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::teams;

pub const LABEL: &str = "purser.dev/demo";
const MOST_PODS: u32 = 8;
const FEWEST_PODS: u32 = 4;

pub struct Objects {
    client: Client,
    /// Begins every name. In someone's cluster it is unique, so that we delete only what we made.
    prefix: String,
    throwaway: bool,
}

impl Objects {
    pub async fn create(kubeconfig: &Path, throwaway: bool) -> anyhow::Result<Self> {
        let client = Cluster::from_kubeconfig(kubeconfig).await?.client;
        let prefix = if throwaway {
            "purser-demo".into()
        } else {
            format!("purser-demo-{:06x}", rand::random_range(0..1 << 24))
        };
        let objects = Self { client, prefix, throwaway };
        if let Err(error) = objects.create_all().await {
            let _ = objects.remove().await;
            return Err(error.context("cannot create the demo's objects"));
        }
        Ok(objects)
    }

    async fn create_all(&self) -> anyhow::Result<()> {
        self.post(Api::<Namespace>::all(self.client.clone()), &self.prefix, json!({})).await?;
        let hard = json!({"pods": "10", "requests.cpu": "2500m", "requests.memory": "4Gi"});
        self.post(self.namespaced::<ResourceQuota>(), "demo-budget", json!({"hard": hard})).await?;
        self.request_certificate("pending").await?;
        // In someone's cluster, an approval would issue a real credential.
        if self.throwaway {
            let label =
                Patch::Merge(json!({"metadata": {"labels": {teams::TEAM_LABEL: teams::TEAM}}}));
            Api::<Namespace>::all(self.client.clone())
                .patch(&self.prefix, &PatchParams::default(), &label)
                .await?;
            teams::create(&self.client).await?;
            let name = self.request_certificate("approved").await?;
            let approved = json!({"status": {"conditions": [{"type": "Approved", "status": "True", "reason": "Demo"}]}});
            self.requests()
                .patch_approval(&name, &PatchParams::default(), &Patch::Merge(approved))
                .await?;
            super::health::create(&self.client).await?;
        }
        Ok(())
    }

    /// Moves the number of pods up and down.
    pub async fn change_pods(&self, step: u32) {
        let span = MOST_PODS - FEWEST_PODS;
        let wanted = FEWEST_PODS + (step % (2 * span)).abs_diff(span);
        for index in 0..MOST_PODS {
            if let Err(error) = self.set_pod(&format!("demo-web-{index}"), index < wanted).await {
                // Usual while a new namespace waits for its service account or its quota's status.
                tracing::debug!(error = error_chain(error.as_ref()), "cannot change a demo pod");
            }
        }
    }

    async fn set_pod(&self, name: &str, wanted: bool) -> anyhow::Result<()> {
        let pods = self.namespaced::<Pod>();
        // Creating a pod that exists would charge the quota for it again.
        match (pods.get_metadata_opt(name).await?.is_some(), wanted) {
            (true, false) => _ = pods.delete(name, &DeleteParams::default()).await?,
            (false, true) => {
                let resources = json!({"requests": {"cpu": "250m", "memory": "256Mi"}});
                // No scheduler has this name, so the pod never runs, even where there are nodes.
                let spec = json!({"schedulerName": "purser-demo", "containers": [{"name": "web", "image": "demo", "resources": resources}]});
                self.post(pods, name, spec).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn request_certificate(&self, suffix: &str) -> anyhow::Result<String> {
        let name = format!("{}-{suffix}", self.prefix);
        let mut params = rcgen::CertificateParams::default();
        params.distinguished_name.push(rcgen::DnType::CommonName, &name);
        let request =
            ByteString(params.serialize_request(&rcgen::KeyPair::generate()?)?.pem()?.into_bytes());
        let spec = json!({"request": request, "signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"]});
        self.post(self.requests(), &name, spec).await?;
        Ok(name)
    }

    pub async fn remove(&self) -> anyhow::Result<()> {
        if !self.throwaway {
            let (delete, ours) = (
                DeleteParams::default(),
                ListParams::default().labels(&format!("{LABEL}={}", self.prefix)),
            );
            Api::<Namespace>::all(self.client.clone()).delete(&self.prefix, &delete).await?;
            self.requests().delete_collection(&delete, &ours).await?;
        }
        Ok(())
    }

    async fn post<K: Clone + Debug + DeserializeOwned + Serialize>(
        &self,
        api: Api<K>,
        name: &str,
        spec: Value,
    ) -> anyhow::Result<()> {
        let object =
            json!({"metadata": {"name": name, "labels": {LABEL: self.prefix}}, "spec": spec});
        api.create(&PostParams::default(), &serde_json::from_value(object)?)
            .await
            .context(name.to_owned())?;
        Ok(())
    }

    fn namespaced<
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    >(
        &self,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.prefix)
    }

    fn requests(&self) -> Api<CertificateSigningRequest> {
        Api::all(self.client.clone())
    }
}
