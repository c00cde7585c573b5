//! The ValidatingWebhookConfiguration, and the certificate that it trusts.

mod certs;
mod entries;
mod plan;
mod probe;
mod reconciler;
mod rules;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration as WebhookConfig;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, ResourceExt};

pub(super) use self::certs::{Pair, SECRET_NAME, serving_pair};
pub(super) use self::reconciler::keep_registered;
use super::ClusterQuotas;

const NAME: &str = "purser-cluster-quotas";
/// Set by hand in an emergency. The registration is then neither written nor removed.
const DISABLED_ANNOTATION: &str = "purser.dev/disabled";
/// The namespace of the installation that wrote it, where the ledgers are.
const HOME_ANNOTATION: &str = "purser.dev/namespace";

fn api(shared: &ClusterQuotas) -> Api<WebhookConfig> {
    Api::all(shared.state.client().clone())
}

fn is_disabled(registration: &WebhookConfig) -> bool {
    registration.annotations().get(DISABLED_ANNOTATION).is_some_and(|value| value == "true")
}

/// The namespace of another installation, if the registration is that one's.
fn other_home<'a>(shared: &ClusterQuotas, live: &'a WebhookConfig) -> Option<&'a String> {
    live.annotations().get(HOME_ANNOTATION).filter(|home| **home != shared.store.namespace)
}

/// Removes the registration if it leads to us, and returns whether it did.
pub(super) async fn withdraw(shared: &ClusterQuotas) -> kube::Result<bool> {
    let live = api(shared).get_opt(NAME).await?;
    match live.filter(|live| !is_disabled(live) && entries::leads_to(live, &shared.address)) {
        Some(live) => remove(shared, &live).await.map(|()| true),
        None => Ok(false),
    }
}

async fn remove(shared: &ClusterQuotas, live: &WebhookConfig) -> kube::Result<()> {
    let preconditions = Preconditions { uid: live.uid(), resource_version: None };
    match api(shared).delete(NAME, &DeleteParams::default().preconditions(preconditions)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {}
        deleted => drop(deleted?),
    }
    tracing::info!(name = NAME, "removed the webhook's registration");
    Ok(())
}
