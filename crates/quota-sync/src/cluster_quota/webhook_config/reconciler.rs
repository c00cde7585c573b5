//! The leader's loop that keeps the certificate and the registration right, and probes them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook as Hook;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::{Api, Resource};
use purser_controller::Cache;
use purser_service::error_chain;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::certs::{SECRET_NAME, WebhookCerts};
use super::plan::{self, Wanted};
use super::probe::Prober;
use super::{HOME_ANNOTATION, NAME, WebhookConfig, api, entries, is_disabled, other_home, remove};
use crate::cluster_quota::ClusterQuotas;
use crate::cluster_quota::leader::{NotReady, WebhookStatus};
use crate::cluster_quota::resources::ClusterQuota;

const PROBE_INTERVAL: Duration = Duration::from_secs(10);
/// Until then, another installation may only be restarting.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// For every API server to load a registration that was written.
const LOAD_TIME: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("cannot make a certificate")]
    Certificate(#[from] rcgen::Error),
}

pub(in crate::cluster_quota) async fn keep_registered(
    shared: &ClusterQuotas,
    standings: &WebhookStatus,
) -> Infallible {
    let (watched, edited) = (Cache::default(), Notify::new());
    let selectors = ListParams::default().fields(&format!("metadata.name={NAME}"));
    let version = |registration: WebhookConfig| registration.metadata.resource_version;
    let registrar = WebhookConfigReconciler {
        shared,
        standings,
        prober: Prober::default(),
        next_rotation: PROBE_INTERVAL,
        other_heard: None,
        written_at: None,
    };
    tokio::select! {
        never = watched.follow(api(shared), selectors, version, |_| edited.notify_one()) => never,
        never = registrar.run(&edited) => never,
    }
}

struct WebhookConfigReconciler<'a> {
    shared: &'a ClusterQuotas,
    standings: &'a WebhookStatus,
    prober: Prober,
    next_rotation: Duration,
    /// When the installation whose registration it is last answered, or was first seen.
    other_heard: Option<Instant>,
    written_at: Option<Instant>,
}

impl WebhookConfigReconciler<'_> {
    async fn run(mut self, edited: &Notify) -> Infallible {
        let (mut specs, mut retry) = (self.shared.specs_changed.subscribe(), SHORTEST_PAUSE);
        let mut last_error = String::new();
        loop {
            let settled = Box::pin(self.reconcile()).await.unwrap_or_else(|error| {
                let error = error_chain(&error);
                if std::mem::replace(&mut last_error, error.clone()) != error {
                    tracing::warn!(error, "cannot keep the webhook registered; retrying");
                }
                self.standings.set_ours(self.shared, self.other_heard.is_none());
                self.standings.fail_unproven(self.shared, NotReady::new("NotRegistered", error));
                false
            });
            retry = if settled { SHORTEST_PAUSE } else { retry.mul_f64(1.5).min(LONGEST_RETRY) };
            let pause = if settled { PROBE_INTERVAL.min(self.next_rotation) } else { retry };
            sleep(SHORTEST_PAUSE).await;
            tokio::select! {
                _ = timeout(pause, edited.notified()) => {}
                _ = specs.changed() => retry = SHORTEST_PAUSE,
            }
        }
    }

    /// Returns whether there is nothing left to wait for.
    async fn reconcile(&mut self) -> Result<bool, Error> {
        let Some(quotas) = self.shared.known_quotas() else { return Ok(false) };
        let mut live = api(self.shared).get_opt(NAME).await?;
        if self.stands_back(&quotas, live.as_ref()).await {
            return Ok(true);
        }
        if live.as_ref().is_some_and(is_disabled) {
            let why = NotReady::new(
                "Disabled",
                format!(
                    "turned off by hand; delete the ValidatingWebhookConfiguration {NAME} to resume"
                ),
            );
            self.standings.replace(self.shared, &quotas, |_| Err(why.clone()));
            return Ok(true);
        }
        let wanted = plan::wanted(self.shared, &quotas, live.as_ref());
        let held_back = self.register(&quotas, &wanted, &mut live).await?;
        let is_registered = |quota: &ClusterQuota| {
            let registered = live.as_ref().map(|live| entries::of_quota(live, &quota.name));
            registered
                .is_some_and(|hooks| !hooks.is_empty() && wanted.get(&quota.name) == Some(&hooks))
        };
        if let Some((quota, live)) = quotas.first().zip(live.as_ref()) {
            let digest = entries::probe_digest(live).unwrap_or_default();
            self.prober.probe(self.shared, &quota.name, digest).await;
        }
        self.standings.replace(self.shared, &quotas, |quota| match &held_back {
            _ if is_registered(quota) => self.prober.verdict(self.standings.is_proven(quota)),
            _ if !wanted.contains_key(&quota.name) => {
                Err(NotReady::new("TooManyQuotas", "the webhook's registration has no room for it"))
            }
            Some(why) => Err(why.clone()),
            None if live.is_some() => self.prober.verdict(false).and(Err(NotReady::counting())),
            None => Err(NotReady::counting()),
        });
        let awaited = |quota: &Arc<ClusterQuota>| {
            wanted.get(&quota.name).is_some_and(|hooks| !hooks.is_empty()) && !is_registered(quota)
        };
        Ok(held_back.is_none()
            && !quotas.iter().any(awaited)
            && live.as_ref().is_none_or(|live| self.prober.has_arrived(live)))
    }

    /// Whether the registration is that of another installation, which still answers its probe.
    async fn stands_back(
        &mut self,
        quotas: &[Arc<ClusterQuota>],
        live: Option<&WebhookConfig>,
    ) -> bool {
        let other = live.and_then(|live| Some((live, other_home(self.shared, live)?)));
        let Some((live, namespace)) = other else {
            self.other_heard = None;
            self.standings.set_ours(self.shared, true);
            return false;
        };
        if self.other_heard.is_none() {
            tracing::warn!(namespace, "another installation enforces the ClusterQuotas");
        }
        if let Some((quota, digest)) = quotas.first().zip(entries::probe_digest(live)) {
            self.prober.probe(self.shared, &quota.name, digest).await;
            self.other_heard.take_if(|_| self.prober.has_arrived(live));
        }
        let is_alive =
            self.other_heard.get_or_insert_with(Instant::now).elapsed() < ABANDONED_AFTER;
        self.standings.set_ours(self.shared, !is_alive);
        is_alive
    }

    /// Brings the registration up to date, or returns why only its certificate was.
    async fn register(
        &mut self,
        quotas: &[Arc<ClusterQuota>],
        wanted: &Wanted,
        live: &mut Option<WebhookConfig>,
    ) -> Result<Option<NotReady>, Error> {
        let is_reached = live.as_ref().is_some_and(|live| {
            entries::leads_to(live, &self.shared.address) && self.prober.has_arrived(live)
        });
        let mut entries = plan::entries(self.shared, quotas, wanted, live.as_ref(), is_reached);
        let current =
            entries::trusting(live.as_ref().map(entries::all).unwrap_or_default().to_vec(), None);
        let going_down = self.shared.health.lifecycle().borrow().going_down;
        let mut held_back = None;
        if entries != current || going_down || (entries.is_empty() && live.is_some()) {
            (entries, held_back) = self.permitted(entries, current).await;
        }
        if !entries.is_empty() {
            let bundle = self.keyring(&entries, live.as_ref()).await?.bundle();
            self.write(entries::trusting(entries, Some(&bundle)), live).await?;
        } else if let Some(registration) =
            live.take_if(|it| held_back.is_none() || !entries::all(it).is_empty())
        {
            remove(self.shared, &registration).await?;
        }
        Ok(held_back)
    }

    /// The entries that may be written now, and why if they are not those that are `wanted`.
    async fn permitted(
        &self,
        wanted: Vec<Hook>,
        current: Vec<Hook>,
    ) -> (Vec<Hook>, Option<NotReady>) {
        let lifecycle = self.shared.health.look_up_lifecycle().await;
        let paused = |why: &str| {
            Some(NotReady::new(
                "RegistrationPaused",
                format!("the webhook's registration is left alone {why}"),
            ))
        };
        if let Some(error) = lifecycle.error {
            (current, paused(&format!("while quota-sync cannot read its Deployment: {error}")))
        } else if lifecycle.going_down {
            (Vec::new(), Some(NotReady::stopped()))
        } else if lifecycle.rolling_update {
            (current, paused("during a rolling update of quota-sync"))
        } else if !self.shared.readiness.is_ready() {
            (current, paused("while quota-sync is not ready"))
        } else {
            (wanted, None)
        }
    }

    async fn write(
        &mut self,
        entries: Vec<Hook>,
        live: &mut Option<WebhookConfig>,
    ) -> kube::Result<()> {
        if live.as_ref().is_some_and(|live| entries::all(live) == entries) {
            return Ok(());
        }
        let mut metadata = self.metadata(NAME, live.as_ref().map(|live| &live.metadata)).await?;
        let home = self.shared.store.namespace.clone();
        metadata.annotations.get_or_insert_default().insert(HOME_ANNOTATION.into(), home);
        let (next, params) =
            (WebhookConfig { metadata, webhooks: Some(entries) }, PostParams::default());
        let written = match live {
            Some(_) => api(self.shared).replace(NAME, &params, &next).await,
            None => api(self.shared).create(&params, &next).await,
        };
        // One that failed may have arrived all the same.
        self.written_at = Some(Instant::now());
        *live = Some(written?);
        tracing::info!(name = NAME, "wrote the webhook's registration");
        Ok(())
    }

    /// The stored certificates, made or rotated first if that is due.
    async fn keyring(
        &mut self,
        entries: &[Hook],
        live: Option<&WebhookConfig>,
    ) -> Result<WebhookCerts, Error> {
        let ClusterQuotas { secrets, address, flags, .. } = self.shared;
        let secret = secrets.get_opt(SECRET_NAME).await?;
        let stored = secret.as_ref().and_then(WebhookCerts::read);
        let is_trusted = live
            .zip(stored.as_ref())
            .is_none_or(|(live, it)| entries::all_trust(live, it.next_certificate()))
            && self.written_at.is_none_or(|at| at.elapsed() >= LOAD_TIME);
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        // Entries stay at a former address until ours has been reached.
        let mut hosts = entries::hosts(entries);
        hosts.insert(address.host());
        let keyring = WebhookCerts::renewed(
            stored.as_ref(),
            &hosts,
            flags.webhook_cert_rotation,
            now,
            is_trusted,
        )?;
        if stored.as_ref() != Some(&keyring) {
            // One that someone else created is theirs to remove.
            let metadata = match &secret {
                Some(secret) => secret.metadata.clone(),
                None => self.metadata(SECRET_NAME, None).await?,
            };
            let next = Secret { metadata, data: Some(keyring.data()), ..Secret::default() };
            match secret {
                Some(_) => secrets.replace(SECRET_NAME, &PostParams::default(), &next).await?,
                None => secrets.create(&PostParams::default(), &next).await?,
            };
            tracing::info!(secret = SECRET_NAME, "the webhook has a new certificate");
        }
        self.next_rotation = keyring.until_rotation(now).max(Duration::from_secs(1));
        Ok(keyring)
    }

    /// For an object that goes with --webhook-owner.
    async fn metadata(&self, name: &str, stored: Option<&ObjectMeta>) -> kube::Result<ObjectMeta> {
        let mut metadata =
            ObjectMeta { name: Some(name.into()), ..stored.cloned().unwrap_or_default() };
        if let Some(owner) = &self.shared.flags.webhook_owner {
            let roles = Api::<ClusterRole>::all(self.shared.state.client().clone());
            metadata.owner_references =
                Some(Vec::from_iter(roles.get(owner).await?.owner_ref(&())));
        }
        Ok(metadata)
    }
}
