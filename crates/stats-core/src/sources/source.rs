//! The sources, and which engines and metrics each one reads.

use serde::{Deserialize, Serialize};

use super::point::Shape;
use super::{Engine, apiserver, kyverno};

/// A way of reading engines. The order of the variants is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    ApiServer,
    KyvernoPush,
    KyvernoScrape,
    GatekeeperEvents,
    /// This and the rest give violations, and no figures of their own.
    Events,
    Audit,
    Reports,
}

impl Source {
    /// Those that read engines' figures.
    pub const OF_FIGURES: [Self; 4] =
        [Self::ApiServer, Self::KyvernoPush, Self::KyvernoScrape, Self::GatekeeperEvents];

    /// Stored keys are made from this.
    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "apiserver",
            Self::KyvernoPush => "kyverno-otlp",
            Self::KyvernoScrape => "kyverno-scrape",
            Self::GatekeeperEvents => "gatekeeper-events",
            Self::Events => "events",
            Self::Audit => "audit",
            Self::Reports => "policy-reports",
        }
    }

    /// Whether points of this name are of any use.
    pub fn reads(self, metric: &str) -> bool {
        self.shape(metric).is_some()
    }

    pub fn speaks_for(self, engine: Engine) -> bool {
        match engine {
            Engine::ApiServer
            | Engine::ApiServerMutating
            | Engine::PodSecurity
            | Engine::ValidatingWebhook
            | Engine::MutatingWebhook => self == Self::ApiServer,
            Engine::Gatekeeper => self == Self::GatekeeperEvents,
            Engine::Kyverno
            | Engine::KyvernoValidating
            | Engine::KyvernoMutating
            | Engine::KyvernoGenerating
            | Engine::KyvernoImageValidating => {
                matches!(self, Self::KyvernoPush | Self::KyvernoScrape)
            }
        }
    }

    pub(super) fn shape(self, metric: &str) -> Option<Shape> {
        match self {
            Self::ApiServer => apiserver::shape(metric),
            Self::KyvernoPush | Self::KyvernoScrape => Some(kyverno::instrument(metric)?.1),
            _ => None,
        }
    }
}
