//! What this installation writes into the webhook configuration, and its access to it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::{DeleteParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use purser_service::health::Health;
use purser_service::{Cluster, Readiness, Service};

use super::live::{self, DISABLED_ANNOTATION, NAME, WebhookConfig};
use super::mutating;
use crate::cluster_quota::flags::{Address, WebhookFlags};

pub(in crate::cluster_quota) struct Settings {
    pub(in crate::cluster_quota) health: Health,
    pub(super) secrets: Api<Secret>,
    pub(super) readiness: Readiness,
    pub(super) client: Client,
    /// purser's own.
    pub(super) namespace: String,
    pub(super) address: Address,
    pub(super) cert_rotation: Duration,
    owner: Option<String>,
}

impl Settings {
    pub(in crate::cluster_quota) fn new(
        flags: &WebhookFlags,
        address: Address,
        service: &Service,
        cluster: &Cluster,
    ) -> Self {
        Self {
            health: service.health.clone(),
            secrets: Api::namespaced(cluster.client.clone(), &cluster.namespace),
            readiness: service.readiness.clone(),
            client: cluster.client.clone(),
            namespace: cluster.namespace.clone(),
            address,
            cert_rotation: flags.webhook_cert_rotation,
            owner: flags.webhook_owner.clone(),
        }
    }

    pub(super) fn configs(&self) -> Api<WebhookConfig> {
        Api::all(self.client.clone())
    }

    /// Removes the webhook configuration if it leads to us, and returns whether it did.
    pub(in crate::cluster_quota) async fn withdraw(&self) -> kube::Result<bool> {
        let config = self.configs().get_opt(NAME).await?;
        match config.filter(|it| !live::is_disabled(it) && live::leads_to(it, &self.address)) {
            Some(config) => {
                // Left behind it would do no harm, as it fails open.
                let _ = mutating::remove(&self.client).await;
                self.remove(&config).await.map(|()| true)
            }
            None => Ok(false),
        }
    }

    pub(super) async fn remove(&self, config: &WebhookConfig) -> kube::Result<()> {
        let preconditions = Preconditions { uid: config.uid(), resource_version: None };
        match self
            .configs()
            .delete(NAME, &DeleteParams::default().preconditions(preconditions))
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            deleted => drop(deleted?),
        }
        tracing::info!(name = NAME, "removed the webhook configuration");
        Ok(())
    }

    /// The metadata of an object that is deleted together with --webhook-owner.
    pub(super) async fn owned_metadata(
        &self,
        name: &str,
        stored: Option<&ObjectMeta>,
    ) -> kube::Result<ObjectMeta> {
        let mut metadata =
            ObjectMeta { name: Some(name.into()), ..stored.cloned().unwrap_or_default() };
        if let Some(owner) = &self.owner {
            let role = Api::<ClusterRole>::all(self.client.clone()).get(owner).await?;
            metadata.owner_references = Some(Vec::from_iter(role.owner_ref(&())));
        }
        Ok(metadata)
    }
}

/// What the emergency command does, by the verbs that quota-sync's own role has.
pub async fn turn_off(client: &Client) -> kube::Result<()> {
    let (configs, mut tries) = (Api::<WebhookConfig>::all(client.clone()), 0..5);
    while let Some(mut config) = configs.get_opt(NAME).await? {
        config.annotations_mut().insert(DISABLED_ANNOTATION.into(), "true".into());
        config.webhooks = None;
        match configs.replace(NAME, &PostParams::default(), &config).await {
            Err(kube::Error::Api(status)) if status.code == 409 && tries.next().is_some() => {}
            replaced => {
                replaced?;
                break;
            }
        }
    }
    mutating::remove(client).await
}
