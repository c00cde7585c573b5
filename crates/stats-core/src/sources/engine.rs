//! The engines whose policies are read by a source.

use super::Source;
use crate::PolicyKey;

/// What purser reads without being reported to. Kinds whose policies may share a name, or that
/// count in different units, are separate engines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Engine {
    /// ValidatingAdmissionPolicies.
    ApiServer,
    /// MutatingAdmissionPolicies.
    ApiServerMutating,
    ValidatingWebhook,
    MutatingWebhook,
    /// ClusterPolicies and Policies.
    Kyverno,
    KyvernoValidating,
    KyvernoMutating,
    KyvernoGenerating,
    KyvernoImageValidating,
    Gatekeeper,
    /// Its policies are the levels.
    PodSecurity,
}

impl Engine {
    const ALL: [Self; 11] = [
        Self::ApiServer,
        Self::ApiServerMutating,
        Self::ValidatingWebhook,
        Self::MutatingWebhook,
        Self::Kyverno,
        Self::KyvernoValidating,
        Self::KyvernoMutating,
        Self::KyvernoGenerating,
        Self::KyvernoImageValidating,
        Self::Gatekeeper,
        Self::PodSecurity,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "apiserver",
            Self::ApiServerMutating => "apiserver-mutating",
            Self::ValidatingWebhook => "validating-webhook",
            Self::MutatingWebhook => "mutating-webhook",
            Self::Kyverno => "kyverno",
            Self::KyvernoValidating => "kyverno-vpol",
            Self::KyvernoMutating => "kyverno-mpol",
            Self::KyvernoGenerating => "kyverno-gpol",
            Self::KyvernoImageValidating => "kyverno-ivpol",
            Self::Gatekeeper => "gatekeeper",
            Self::PodSecurity => "pod-security",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|engine| engine.name() == name)
    }

    pub fn is_kyverno(self) -> bool {
        Source::KyvernoScrape.speaks_for(self)
    }

    pub fn is_webhook(self) -> bool {
        matches!(self, Self::ValidatingWebhook | Self::MutatingWebhook)
    }

    /// Whether the API server has a policy built in or in its own files, so that no list shows it.
    pub fn is_static(self, name: &str) -> bool {
        self == Self::PodSecurity
            || Source::ApiServer.speaks_for(self) && name.ends_with(".static.k8s.io")
    }

    /// The policy is named `QUALIFIER/NAME` if it has a qualifier: its namespace, or a
    /// constraint's kind.
    pub fn key(self, cluster: &str, qualifier: &str, name: &str) -> PolicyKey {
        let name = if qualifier.is_empty() { name.into() } else { [qualifier, name].join("/") };
        PolicyKey { name: name.into(), engine: self.name().into(), cluster: cluster.into() }
    }
}
