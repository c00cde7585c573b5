//! A dry run through the API server, which shows that the webhook configuration is in force.

use std::time::{Duration, Instant};

use kube::Client;
use kube::api::{Patch, PatchParams};
use purser_controller::call;
use purser_service::error_chain;
use serde_json::json;

use super::entries::PROBE_MANAGER;
use super::live::{self, WebhookConfig};
use super::status::NotReady;
use crate::cluster_quota::admission::probe_answer;
use crate::cluster_quota::resources;

/// How long probes may fail before a quota that was ready is called not so.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Prober {
    /// Since when probes have failed, and why the last did.
    failing: Option<(Instant, NotReady)>,
    /// The digest of the last probe, if that arrived.
    arrived: Option<String>,
}

impl Prober {
    /// Any ClusterQuota will do as the `target`.
    pub(super) async fn probe(&mut self, client: &Client, target: &str, config: &WebhookConfig) {
        let digest = live::probe_digest(config).unwrap_or_default();
        let params = PatchParams {
            dry_run: true,
            field_manager: Some(PROBE_MANAGER.into()),
            ..PatchParams::default()
        };
        let patch = Patch::Merge(json!({}));
        let request = resources::requests().patch_subresource("status", target, &params, &patch);
        let dry_run = async { call(client, request.map_err(kube::Error::BuildRequest)?).await };
        self.arrived = None;
        let why = match dry_run.await {
            Err(kube::Error::Api(status)) if status.message.contains(&probe_answer(&digest)) => {
                (self.failing, self.arrived) = (None, Some(digest));
                return;
            }
            Err(kube::Error::Api(status)) if status.message.contains("denied the request") => {
                not_loaded()
            }
            Err(kube::Error::Api(status)) => NotReady::new("WebhookUnreachable", status.message),
            Err(error) => NotReady::new("WebhookUnreachable", error_chain(&error)),
            Ok(_) => not_loaded(),
        };
        let since = self.failing.take().map_or_else(Instant::now, |(since, _)| since);
        self.failing = Some((since, why));
    }

    pub(super) fn has_arrived(&self, config: &WebhookConfig) -> bool {
        self.arrived.is_some() && self.arrived == live::probe_digest(config)
    }

    /// The probes' result, for a quota whose entries were in the configuration that was last probed.
    pub(super) fn verdict(&self, was_proven: bool) -> Result<(), NotReady> {
        match &self.failing {
            Some((since, why)) if !was_proven || since.elapsed() > GRACE => Err(why.clone()),
            _ => Ok(()),
        }
    }
}

pub(super) fn not_loaded() -> NotReady {
    NotReady::new("Probing", "the API server has not loaded the webhook configuration yet")
}
