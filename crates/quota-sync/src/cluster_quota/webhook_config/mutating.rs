//! The MutatingWebhookConfiguration that gates pods. It exists only while some quota asks for Queue, the
//! validating webhook reviews releases, and quota-sync may make them.

use std::time::Instant;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, ResourceExt};
use purser_quota_core::cluster_quota::{Enforcement, Selector, partition};
use purser_service::error_chain;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::added_terms::AddedTerms;
use super::entries::{self, Entry};
use super::live::{self, AKS_ANNOTATION, NAME};
use super::reconciler::LOAD_TIME;
use super::settings::Settings;
use super::shared::MAX_REGIONS;
use super::status::{NotReady, Readiness};

/// The pods to gate, and what the entries take over from the validating ones.
pub(super) struct Wanted<'a> {
    pub(super) selectors: Vec<&'a Selector>,
    pub(super) exempt: &'a [String],
    pub(super) bundle: &'a str,
    pub(super) added_terms: &'a AddedTerms,
}

#[derive(Default)]
pub(super) struct MutatingConfig {
    /// A cluster with no queue then costs no further request.
    is_known_absent: bool,
    written_at: Option<Instant>,
}

impl MutatingConfig {
    /// Whether an API server may not have loaded the last write.
    pub(super) fn is_loading(&self) -> bool {
        self.written_at.is_some_and(|at| at.elapsed() < LOAD_TIME)
    }

    /// An error is a failure that may pass, and says nothing about whether pods are gated.
    pub(super) async fn register(
        &mut self,
        settings: &Settings,
        wanted: Wanted<'_>,
    ) -> kube::Result<Readiness> {
        self.is_known_absent = false;
        let registered = match may_patch_pods(&settings.client).await? {
            true => self.write(settings, wanted).await,
            false => Ok(Err(forbidden("quota-sync may not patch pods"))),
        };
        let readiness = match registered {
            Err(kube::Error::Api(status)) if status.code == 403 => Err(forbidden(&status.message)),
            other => other?,
        };
        if readiness.is_err() {
            self.withdraw(&settings.client).await;
        }
        Ok(readiness)
    }

    pub(super) async fn withdraw(&mut self, client: &Client) {
        if !self.is_known_absent {
            let error = remove(client).await.err();
            self.is_known_absent = error.is_none();
            error.iter().for_each(|it| {
                tracing::warn!(error = error_chain(it), "cannot remove the mutating webhook")
            });
        }
    }

    async fn write(&mut self, settings: &Settings, wanted: Wanted<'_>) -> kube::Result<Readiness> {
        let configs = Api::<MutatingWebhookConfiguration>::all(settings.client.clone());
        let config = configs.get_opt(NAME).await?;
        if config.as_ref().is_some_and(live::is_disabled) {
            let message = format!(
                "turned off by hand; delete the MutatingWebhookConfiguration {NAME} to resume"
            );
            return Ok(Err(NotReady::new("Disabled", message)));
        }
        let (entries, stored) = (
            wanted.entries(settings),
            config.as_ref().and_then(|it| it.webhooks.as_deref()).unwrap_or_default(),
        );
        let is_reinvoked =
            stored.iter().all(|it| it.reinvocation_policy.as_deref() == Some("IfNeeded"));
        if is_reinvoked && wanted.added_terms.explain(&convert::<Vec<Entry>>(stored)?, &entries) {
            return Ok(Ok(()));
        }
        let mut webhooks: Vec<MutatingWebhook> = convert(wanted.added_terms.add_to(entries))?;
        // A later webhook may make the pod larger, or give it a node or a gate.
        webhooks.iter_mut().for_each(|it| it.reinvocation_policy = Some("IfNeeded".into()));
        let metadata =
            settings.owned_metadata(NAME, config.as_ref().map(|it| &it.metadata)).await?;
        let mut next = MutatingWebhookConfiguration { metadata, webhooks: Some(webhooks) };
        next.annotations_mut().entry(AKS_ANNOTATION.into()).or_insert("true".into());
        self.written_at = Some(Instant::now());
        match config {
            Some(_) => configs.replace(NAME, &PostParams::default(), &next).await?,
            None => configs.create(&PostParams::default(), &next).await?,
        };
        self.written_at = Some(Instant::now());
        tracing::info!(name = NAME, "wrote the mutating webhook configuration");
        Ok(Ok(()))
    }
}

impl Wanted<'_> {
    /// With too many selectors, one entry takes every namespace and the webhook tells them apart.
    fn entries(&self, settings: &Settings) -> Vec<Entry> {
        let selectors = Vec::from_iter(self.selectors.iter().map(|it| (*it, Enforcement::Warn)));
        let regions = partition(&selectors, MAX_REGIONS)
            .map(|all| Vec::from_iter(all.into_iter().map(|it| it.selector)));
        let numbered = regions.unwrap_or_else(|| vec![Selector::default()]).into_iter().zip(1..);
        let entries = numbered.map(|(selector, number)| {
            entries::gating(number, &selector.except(self.exempt), &settings.address)
        });
        entries::trusting(entries.collect(), Some(self.bundle))
    }
}

/// One with the emergency annotation is only emptied, so that it stays off. One that we have no right
/// to remove gates nothing, since each quota then says that it does not queue.
pub(super) async fn remove(client: &Client) -> kube::Result<()> {
    // Asked first, so that an install without queues leaves no refusal in the audit log.
    let deletion = json!({"verb": "delete", "group": "admissionregistration.k8s.io", "resource": "mutatingwebhookconfigurations", "name": NAME});
    if !may(client, deletion).await? {
        return Ok(());
    }
    let configs = Api::<MutatingWebhookConfiguration>::all(client.clone());
    let removed = match configs.get_opt(NAME).await? {
        Some(config) if !live::is_disabled(&config) => {
            configs.delete(NAME, &DeleteParams::default()).await.map(drop)
        }
        Some(config) if config.webhooks.is_some() => {
            let emptied = MutatingWebhookConfiguration { webhooks: None, ..config };
            configs.replace(NAME, &PostParams::default(), &emptied).await.map(drop)
        }
        _ => Ok(()),
    };
    match removed {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        removed => removed,
    }
}

pub(in crate::cluster_quota) async fn may_patch_pods(client: &Client) -> kube::Result<bool> {
    may(client, json!({"verb": "patch", "resource": "pods"})).await
}

async fn may(client: &Client, attributes: Value) -> kube::Result<bool> {
    let review = convert(json!({"spec": {"resourceAttributes": attributes}}))?;
    let answer = Api::<SelfSubjectAccessReview>::all(client.clone())
        .create(&PostParams::default(), &review)
        .await?;
    Ok(answer.status.is_some_and(|it| it.allowed))
}

fn forbidden(cause: &str) -> NotReady {
    NotReady::new(
        "Forbidden",
        format!("{cause}; set quotaSync.clusterQuotas.queueing in the chart"),
    )
}

fn convert<T: DeserializeOwned>(value: impl Serialize) -> kube::Result<T> {
    serde_json::to_value(value).and_then(serde_json::from_value).map_err(kube::Error::SerdeError)
}
