//! Reading the webhook configuration that the cluster has.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::ResourceExt;

use super::added_terms::AddedTerms;
use super::entries::{self, Entry};
use crate::cluster_quota::admission::Route;
use crate::cluster_quota::flags::Address;

pub(super) type WebhookConfig = ValidatingWebhookConfiguration;

pub(super) const NAME: &str = "purser-cluster-quotas";
/// Set by hand in an emergency. The configuration is then neither written nor removed.
pub(super) const DISABLED_ANNOTATION: &str = "purser.dev/disabled";
/// Set by hand before going back to the first release.
const DOWNGRADE_ANNOTATION: &str = "purser.dev/downgrade";
/// The namespace of the installation that wrote it, where the ledgers are.
pub(super) const HOME_ANNOTATION: &str = "purser.dev/namespace";
/// Asks AKS to leave the selectors alone. purser exempts the system's namespaces itself.
pub(super) const AKS_ANNOTATION: &str = "admissions.enforcer/disabled";
/// The [`Layout`], for `kubectl wait`.
pub(super) const LAYOUT_ANNOTATION: &str = "purser.dev/layout";
/// In the shared layout, which quotas the entries were made for.
pub(super) const QUOTAS_ANNOTATION: &str = "purser.dev/quotas";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// A few entries serve all quotas.
    Shared,
    /// Each quota has entries of its own, at the only paths that the first release serves.
    PerQuota,
}

impl Layout {
    /// `None` if there is no entry but the probe.
    pub(super) fn of(entries: &[Entry]) -> Option<Self> {
        entries.iter().find_map(|entry| match entries::target(entry)?.1 {
            Route::Review(_) => Some(Self::Shared),
            Route::Quota(_) => Some(Self::PerQuota),
            Route::Probe(_) | Route::Gate => None,
        })
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::PerQuota => "per-quota",
        }
    }
}

pub(super) fn is_disabled(config: &impl ResourceExt) -> bool {
    annotation(config, DISABLED_ANNOTATION) == Some("true")
}

pub(super) fn is_downgrading(config: &WebhookConfig) -> bool {
    annotation(config, DOWNGRADE_ANNOTATION) == Some("true")
}

pub(super) fn annotation<'a>(config: &'a impl ResourceExt, key: &str) -> Option<&'a str> {
    config.annotations().get(key).map(String::as_str)
}

pub(super) fn all_entries(config: &WebhookConfig) -> &[Entry] {
    config.webhooks.as_deref().unwrap_or_default()
}

pub(super) fn added_terms(config: &WebhookConfig) -> AddedTerms {
    AddedTerms::of(all_entries(config), probe(config))
}

/// Whether it has just these entries, apart from the terms that a platform added.
pub(super) fn has_entries(config: &WebhookConfig, entries: &[Entry]) -> bool {
    added_terms(config).explain(all_entries(config), entries)
}

/// The entries, less their certificates and the terms that a platform added.
pub(super) fn own_entries(config: &WebhookConfig) -> Vec<Entry> {
    added_terms(config).remove_from(entries::trusting(all_entries(config).to_vec(), None))
}

/// [`own_entries`] without the probe.
pub(super) fn quota_entries(config: &WebhookConfig) -> Vec<Entry> {
    own_entries(config).into_iter().filter(|it| it.name != entries::PROBE_NAME).collect()
}

/// Where the entries for quotas lead. `None` if there are none.
pub(super) fn target(config: &WebhookConfig) -> Option<(Address, Route)> {
    all_entries(config).iter().filter(|it| it.name != entries::PROBE_NAME).find_map(entries::target)
}

pub(super) fn layout(config: &WebhookConfig) -> Option<Layout> {
    Layout::of(all_entries(config))
}

pub(super) fn probe_digest(config: &WebhookConfig) -> Option<String> {
    match entries::target(probe(config)?)? {
        (_, Route::Probe(digest)) => Some(digest),
        _ => None,
    }
}

/// Whether the configuration is ours, as opposed to that of another installation.
pub(super) fn leads_to(config: &WebhookConfig, address: &Address) -> bool {
    probe(config).is_some_and(|probe| entries::leads_to(probe, address))
}

pub(super) fn all_trust(config: &WebhookConfig, certificate: &str) -> bool {
    let mut bundles = all_entries(config).iter().map(|it| it.client_config.ca_bundle.as_ref());
    bundles.all(|it| it.is_some_and(|it| String::from_utf8_lossy(&it.0).contains(certificate)))
}

fn probe(config: &WebhookConfig) -> Option<&Entry> {
    all_entries(config).iter().find(|entry| entry.name == entries::PROBE_NAME)
}
