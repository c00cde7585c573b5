//! The leader's loop that keeps the certificate and the webhook configuration right, and probes them.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{PartialObjectMeta, PostParams};
use purser_controller::{Collection, Informer};
use purser_quota_core::cluster_quota::{Enforcement, MemberStorage};
use purser_service::{Backoff, error_chain};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::certs::{SECRET_NAME, WebhookCerts};
use super::entries::{self, Coverage, Entry};
use super::live::{
    self, AKS_ANNOTATION, HOME_ANNOTATION, LAYOUT_ANNOTATION, Layout, NAME, QUOTAS_ANNOTATION,
    WebhookConfig,
};
use super::mutating::{MutatingConfig, Wanted};
use super::plan::{Candidate, Contents, Plan, Planner};
use super::probe::{Prober, not_loaded};
use super::repairs::Repairs;
use super::settings::Settings;
use super::status::{NotReady, Readiness, WebhookStatus};
use super::upgrade::OldReplicas;
use crate::cluster_quota::resources::ClusterQuota;
use crate::cluster_quota::state::ClusterQuotas;
use crate::cluster_quota::work_queues::WorkQueues;

const PROBE_INTERVAL: Duration = Duration::from_secs(10);
/// Until then, another installation may only be restarting.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// The time that every API server gets to load a configuration that was written.
pub(super) const LOAD_TIME: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
const BACKOFF: Backoff = Backoff::new(SHORTEST_PAUSE, LONGEST_RETRY);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("cannot make a certificate")]
    Certificate(#[from] rcgen::Error),
}

pub(in crate::cluster_quota) async fn keep_configured(
    quotas: &ClusterQuotas,
    queues: &WorkQueues,
    settings: &Settings,
    status: &WebhookStatus,
) -> Infallible {
    let (watched, changed, old_replicas) = (Informer::default(), Notify::new(), OldReplicas::new());
    let source =
        Collection::of::<WebhookConfig>(&settings.client, None).named(NAME).metadata_only(true);
    let version = |config: PartialObjectMeta, _: Option<&_>| config.metadata.resource_version;
    let reconciler = WebhookConfigReconciler {
        quotas,
        queues,
        settings,
        status,
        old_replicas: &old_replicas,
        prober: Prober::default(),
        mutating: MutatingConfig::default(),
        memory: Memory::default(),
    };
    tokio::select! {
        never = watched.run(source.json(), version, |_| changed.notify_one()) => never,
        never = Box::pin(old_replicas.watch(settings, &changed)) => never,
        never = reconciler.run(&changed) => never,
    }
}

struct WebhookConfigReconciler<'a> {
    quotas: &'a ClusterQuotas,
    queues: &'a WorkQueues,
    settings: &'a Settings,
    status: &'a WebhookStatus,
    old_replicas: &'a OldReplicas,
    prober: Prober,
    mutating: MutatingConfig,
    memory: Memory,
}

/// What one pass leaves for the next.
#[derive(Default)]
struct Memory {
    next_rotation: Option<Duration>,
    /// When the installation whose configuration it is last answered, or was first seen.
    other_heard: Option<Instant>,
    written_at: Option<Instant>,
    /// What this term last left in the configuration, with the certificates that it trusts.
    written: Option<(Contents, String)>,
    /// Someone else has changed the entries since.
    is_damaged: bool,
    repairs: Repairs,
    lists_names: bool,
    /// The last error, kept so that each is logged once.
    last_error: String,
    per_quota_reason: Option<String>,
}

impl WebhookConfigReconciler<'_> {
    async fn run(mut self, changed: &Notify) -> Infallible {
        self.old_replicas.looked().await;
        let mut backoff = BACKOFF;
        loop {
            let began = Instant::now();
            let is_settled = Box::pin(self.reconcile()).await.unwrap_or_else(|error| {
                self.fail(error_chain(&error));
                false
            });
            backoff = if is_settled { BACKOFF } else { backoff };
            let settled = self.memory.next_rotation.unwrap_or(PROBE_INTERVAL).min(PROBE_INTERVAL);
            // A pass over many quotas is slow, and must leave the thread to the calls.
            sleep(began.elapsed().clamp(SHORTEST_PAUSE, LONGEST_RETRY)).await;
            tokio::select! {
                _ = timeout(if is_settled { settled } else { backoff.fail() }, changed.notified()) => {}
                () = self.queues.spec_changed.notified() => backoff = BACKOFF,
                () = self.queues.selection_changed.notified(), if self.memory.lists_names => {}
            }
        }
    }

    /// A configuration that could not be written leaves what was in force as it was.
    fn fail(&mut self, error: String) {
        if std::mem::replace(&mut self.memory.last_error, error.clone()) != error {
            tracing::warn!(error, "cannot keep the webhook configured; retrying");
        }
        self.set_ours(self.memory.other_heard.is_none());
        let why = NotReady::new("NotRegistered", error);
        self.publish(&self.quotas.all(), |it| {
            (self.status.is_proven(it) && !self.memory.is_damaged)
                .then_some(())
                .ok_or_else(|| why.clone())
        });
    }

    /// Returns whether there is nothing left to wait for.
    async fn reconcile(&mut self) -> Result<bool, Error> {
        let Some(quotas) = self.quotas.all_if_synced() else { return Ok(false) };
        let mut config = self.settings.configs().get_opt(NAME).await?;
        if self.stands_back(&quotas, config.as_ref()).await {
            self.memory.written = None;
            return Ok(true);
        }
        let layout = self.choose_layout(&quotas, config.as_ref());
        self.status.set_disabled(config.as_ref().is_some_and(live::is_disabled));
        if self.status.is_disabled() {
            let message = format!(
                "turned off by hand; delete the ValidatingWebhookConfiguration {NAME} to resume"
            );
            self.memory.written = None;
            self.mutating.withdraw(&self.settings.client).await;
            self.set_queueing(&quotas, Some(Err(NotReady::new("Disabled", &message))));
            self.publish(&quotas, |_| Err(NotReady::new("Disabled", &message)));
            return Ok(true);
        }
        self.memory.is_damaged = self.is_damaged(config.as_ref());
        if self.memory.is_damaged && !self.memory.repairs.take_turn(Instant::now()) {
            let message = format!(
                "something keeps changing the ValidatingWebhookConfiguration {NAME}; its \
                 managedFields name the writer"
            );
            self.publish(&quotas, |_| Err(NotReady::new("WebhookModified", &message)));
            return Ok(false);
        }
        let is_counted = |quota: &ClusterQuota| {
            self.quotas.is_counted(quota)
                && self.quotas.replica.read(|it| it.has_listed(&quota.name))
        };
        let candidates =
            Vec::from_iter(quotas.iter().filter_map(|it| Candidate::of(it, is_counted(it))));
        let (address, exempt) = (&self.settings.address, &*self.quotas.exempt);
        let is_reached = config
            .as_ref()
            .is_some_and(|it| live::leads_to(it, address) && self.prober.has_arrived(it));
        let planner = Planner { candidates: &candidates, live: config.as_ref(), address, exempt };
        let Plan { contents, is_full, lists_names } =
            self.quotas.replica.read(|it| planner.plan(layout, is_reached, it.view()));
        self.memory.lists_names = lists_names;
        let paused = self.apply(contents, &mut config).await?;

        if let Some((quota, config)) = quotas.first().zip(config.as_ref()) {
            self.prober.probe(&self.settings.client, &quota.name, config).await;
        }
        let registered =
            Planner { candidates: &candidates, live: config.as_ref(), address, exempt }
                .registered();
        let guarded = candidates
            .iter()
            .zip(&registered)
            .filter(|(_, it)| it.is_some_and(|it| it.fails_closed));
        let guarded = Vec::from_iter(guarded.map(|it| &it.0.coverage));
        self.keep_gating(&quotas, &guarded, config.as_ref()).await?;
        let current =
            candidates.iter().zip(registered).filter(|(_, it)| it.is_some_and(|it| it.is_current));
        let current: HashSet<_> = current.map(|(it, _)| it.coverage.name).collect();
        let added_terms = config.as_ref().map(live::added_terms).unwrap_or_default();
        let is_loading = self.mutating.is_loading();
        self.publish(&quotas, |quota| match &paused {
            _ if current.contains(&*quota.name) => {
                self.quotas
                    .replica
                    .read(|it| added_terms.check_coverage(it.view(), &quota.name))?;
                let is_proven = self.status.is_proven(quota);
                if quota.enforcement() == Enforcement::Queue && is_loading && !is_proven {
                    return Err(not_loaded());
                }
                self.prober.verdict(is_proven)
            }
            _ if is_full => Err(NotReady::new(
                "TooManyQuotas",
                "the webhook configuration has no space for what it covers",
            )),
            Some(why) => Err(why.clone()),
            None if config.is_some() => self.prober.verdict(false).and(Err(NotReady::counting())),
            None => Err(NotReady::counting()),
        });
        Ok(paused.is_none()
            && !is_loading
            && self.memory.per_quota_reason.is_none()
            && (is_full || current.len() == candidates.len())
            && config.as_ref().is_none_or(|it| {
                self.prober.has_arrived(it) && live::layout(it) != Some(Layout::PerQuota)
            }))
    }

    /// Gates the pods of those quotas that ask for it and are `guarded` by entries that fail closed.
    async fn keep_gating(
        &mut self,
        quotas: &[Arc<ClusterQuota>],
        guarded: &[&Coverage<'_>],
        config: Option<&WebhookConfig>,
    ) -> kube::Result<()> {
        let asking = guarded.iter().filter(|it| it.limits.enforcement == Enforcement::Queue);
        let selectors = Vec::from_iter(asking.map(|it| it.selector));
        let queueing =
            match config.zip(self.memory.written.as_ref()).filter(|_| !selectors.is_empty()) {
                Some((config, (_, bundle))) if live::layout(config) == Some(Layout::Shared) => {
                    let wanted = Wanted {
                        selectors,
                        exempt: &self.quotas.exempt,
                        bundle,
                        added_terms: &live::added_terms(config),
                    };
                    Some(self.mutating.register(self.settings, wanted).await?)
                }
                written => {
                    self.mutating.withdraw(&self.settings.client).await;
                    written.map(|_| {
                        Err(NotReady::new(
                            "OldReplicas",
                            "replicas of the first release may be running",
                        ))
                    })
                }
            };
        self.set_queueing(quotas, queueing);
        Ok(())
    }

    fn set_queueing(&self, quotas: &[Arc<ClusterQuota>], queueing: Option<Readiness>) {
        if self.status.set_queueing(queueing) {
            let asking = quotas.iter().filter(|it| it.enforcement() == Enforcement::Queue);
            asking.for_each(|it| self.queues.statuses.add(it.name.as_str().into()));
        }
    }

    fn is_damaged(&self, config: Option<&WebhookConfig>) -> bool {
        let Some((contents, bundle)) = &self.memory.written else { return false };
        config.is_none_or(|config| {
            let mut annotations = [AKS_ANNOTATION, HOME_ANNOTATION].into_iter();
            annotations.any(|key| live::annotation(config, key).is_none())
                || !live::has_entries(
                    config,
                    &entries::trusting(contents.entries.clone(), Some(bundle)),
                )
        })
    }

    /// Chooses the layout and tells the ledgers, whose members must be inline while it is per quota.
    fn choose_layout(
        &mut self,
        quotas: &[Arc<ClusterQuota>],
        config: Option<&WebhookConfig>,
    ) -> Layout {
        let (reason, live) =
            (self.old_replicas.need_per_quota(config), config.and_then(live::layout));
        if let Some(reason) = reason.as_ref().filter(|_| reason != self.memory.per_quota_reason) {
            tracing::info!(reason, "the webhook configuration needs entries for each quota");
        }
        let (is_needed, is_live) = (reason.is_some(), live == Some(Layout::PerQuota));
        self.memory.per_quota_reason = reason;
        let storage =
            if is_needed || is_live { MemberStorage::Inline } else { MemberStorage::Separate };
        self.quotas.replica.update(|replica, _| replica.set_member_storage(storage));
        let is_inline =
            |quota: &Arc<ClusterQuota>| !self.quotas.ledger_of(&quota.name).uses_member_list();
        if is_needed && (is_live || quotas.iter().all(is_inline)) {
            Layout::PerQuota
        } else {
            Layout::Shared
        }
    }

    /// Whether the configuration is that of another installation, which still answers its probe.
    async fn stands_back(
        &mut self,
        quotas: &[Arc<ClusterQuota>],
        config: Option<&WebhookConfig>,
    ) -> bool {
        let home = config.and_then(|it| live::annotation(it, HOME_ANNOTATION));
        let Some((config, namespace)) =
            config.zip(home.filter(|it| *it != self.settings.namespace))
        else {
            self.memory.other_heard = None;
            self.set_ours(true);
            return false;
        };
        if self.memory.other_heard.is_none() {
            tracing::warn!(namespace, "another installation enforces the ClusterQuotas");
        }
        if let Some(quota) = quotas.first() {
            self.prober.probe(&self.settings.client, &quota.name, config).await;
            self.memory.other_heard.take_if(|_| self.prober.has_arrived(config));
        }
        let is_alive =
            self.memory.other_heard.get_or_insert_with(Instant::now).elapsed() < ABANDONED_AFTER;
        self.set_ours(!is_alive);
        is_alive
    }

    fn set_ours(&self, is_ours: bool) {
        if self.status.set_ours(is_ours) {
            self.quotas
                .all()
                .iter()
                .for_each(|it| self.queues.statuses.add(it.name.as_str().into()));
        }
    }

    fn publish(&self, quotas: &[Arc<ClusterQuota>], find: impl Fn(&ClusterQuota) -> Readiness) {
        self.status
            .replace(quotas, find)
            .into_iter()
            .for_each(|it| self.queues.statuses.add(it.into()));
    }

    /// Brings the configuration up to date, or returns why only its certificate was.
    async fn apply(
        &mut self,
        mut wanted: Contents,
        config: &mut Option<WebhookConfig>,
    ) -> Result<Option<NotReady>, Error> {
        // One that is gone may have been removed by an uninstall, so making it anew needs permission.
        let (current, mut paused) = match self.memory.written.clone() {
            Some((undamaged, _)) if self.memory.is_damaged && config.is_some() => (undamaged, None),
            _ => (Contents::of(config.as_ref()), None),
        };
        let going_down = self.settings.health.lifecycle().borrow().going_down;
        if wanted != current || going_down || (wanted.entries.is_empty() && config.is_some()) {
            // The rollout that goes back to the first release cannot do without this change.
            let is_going_back = config.as_ref().and_then(live::layout) == Some(Layout::Shared)
                && wanted.layout() == Some(Layout::PerQuota);
            (wanted, paused) = self.permitted(wanted, current, is_going_back).await;
        }
        if wanted.entries.is_empty() {
            self.memory.written = None;
        }
        if !wanted.entries.is_empty() {
            let bundle = self.certs(&wanted.entries, config.as_ref()).await?.bundle();
            self.write(wanted.clone(), &bundle, config).await?;
            self.memory.written = Some((wanted, bundle));
        } else if let Some(config) =
            config.take_if(|it| paused.is_none() || !live::all_entries(it).is_empty())
        {
            self.settings.remove(&config).await?;
        }
        self.memory.is_damaged = false;
        Ok(paused)
    }

    /// What may be written now, and why if that is not what is `wanted`.
    async fn permitted(
        &self,
        wanted: Contents,
        current: Contents,
        is_going_back: bool,
    ) -> (Contents, Option<NotReady>) {
        let lifecycle = self.settings.health.look_up_lifecycle().await;
        let paused = |why: &str| {
            Some(NotReady::new(
                "RegistrationPaused",
                format!("the webhook configuration is left alone {why}"),
            ))
        };
        if let Some(error) = lifecycle.error {
            (current, paused(&format!("while quota-sync cannot read its Deployment: {error}")))
        } else if lifecycle.going_down {
            (Contents::default(), Some(NotReady::stopped()))
        } else if lifecycle.rolling_update && !is_going_back {
            (current, paused("during a rolling update of quota-sync"))
        } else if !self.settings.readiness.is_ready() {
            (current, paused("while quota-sync is not ready"))
        } else {
            (wanted, None)
        }
    }

    async fn write(
        &mut self,
        contents: Contents,
        bundle: &str,
        config: &mut Option<WebhookConfig>,
    ) -> kube::Result<()> {
        let for_aks = config.as_ref().and_then(|it| live::annotation(it, AKS_ANNOTATION));
        let annotations = [
            (AKS_ANNOTATION, Some(for_aks.unwrap_or("true").into())),
            (HOME_ANNOTATION, Some(self.settings.namespace.clone())),
            (LAYOUT_ANNOTATION, contents.layout().map(|it| it.name().into())),
            (QUOTAS_ANNOTATION, contents.index),
        ];
        let entries = entries::trusting(contents.entries, Some(bundle));
        let is_written = |live: &WebhookConfig| {
            live::has_entries(live, &entries)
                && annotations.iter().all(|(key, it)| live::annotation(live, key) == it.as_deref())
        };
        if config.as_ref().is_some_and(is_written) {
            return Ok(());
        }
        let metadata =
            self.settings.owned_metadata(NAME, config.as_ref().map(|it| &it.metadata)).await?;
        let added_terms = config.as_ref().map(live::added_terms).unwrap_or_default();
        let mut next = WebhookConfig { metadata, webhooks: Some(added_terms.add_to(entries)) };
        for (key, value) in annotations {
            next.annotations_mut().remove(key);
            next.annotations_mut().extend(value.map(|value| (key.into(), value)));
        }
        let (api, params) = (self.settings.configs(), PostParams::default());
        let written = match config {
            Some(_) => api.replace(NAME, &params, &next).await,
            None => api.create(&params, &next).await,
        };
        // One that failed may have arrived all the same.
        self.memory.written_at = Some(Instant::now());
        *config = Some(written?);
        tracing::info!(name = NAME, "wrote the webhook configuration");
        Ok(())
    }

    /// The stored certificates, made or rotated first if that is due.
    async fn certs(
        &mut self,
        entries: &[Entry],
        config: Option<&WebhookConfig>,
    ) -> Result<WebhookCerts, Error> {
        let Settings { secrets, address, cert_rotation, .. } = self.settings;
        let secret = secrets.get_opt(SECRET_NAME).await?;
        let stored = secret.as_ref().and_then(WebhookCerts::read);
        let is_trusted = config
            .zip(stored.as_ref())
            .is_none_or(|(config, it)| live::all_trust(config, it.next_certificate()))
            && self.memory.written_at.is_none_or(|at| at.elapsed() >= LOAD_TIME);
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        // Entries stay at a former address until ours has been reached.
        let mut hosts = entries::hosts(entries);
        hosts.insert(address.host());
        let certs =
            WebhookCerts::renewed(stored.as_ref(), &hosts, *cert_rotation, now, is_trusted)?;
        if stored.as_ref() != Some(&certs) {
            // One that someone else created is theirs to remove.
            let metadata = match &secret {
                Some(secret) => secret.metadata.clone(),
                None => self.settings.owned_metadata(SECRET_NAME, None).await?,
            };
            let next = Secret { metadata, data: Some(certs.data()), ..Secret::default() };
            match secret {
                Some(_) => secrets.replace(SECRET_NAME, &PostParams::default(), &next).await?,
                None => secrets.create(&PostParams::default(), &next).await?,
            };
            tracing::info!(secret = SECRET_NAME, "the webhook has a new certificate");
        }
        self.memory.next_rotation = Some(certs.until_rotation(now).max(Duration::from_secs(1)));
        Ok(certs)
    }
}
