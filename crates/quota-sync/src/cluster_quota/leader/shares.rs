//! One ClusterQuotaShare in each namespace of each quota, for tenants who cannot read the quota.
//!
//! A share is written when its own namespace's figures change. Every change also moves the total in
//! all the others, so those are refreshed at a rate that does not grow with the cluster.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use kube::api::{DeleteParams, DynamicObject};
use kube::core::Request;
use parking_lot::Mutex;
use purser_controller::{Change, Collection, Failure, Informer, TokenBucket, call};
use purser_quota_core::cluster_quota::{Amounts, Ledger, QueueStatus, stable_hash};
use purser_quota_core::{ObjectKey, SyncState};
use serde_json::{Value, json};
use tokio::time::{Duration, Instant};

use crate::cluster_quota::resources::{
    self, API_VERSION, ClusterQuota, QUOTA_LABEL, SHARE_KIND, ShareResource, ShareStatus,
};
use crate::cluster_quota::state::ClusterQuotas;
use crate::cluster_quota::webhook_config::WebhookStatus;
use crate::cluster_quota::work_queues::{ShareTask, USAGE_DELAY, WorkQueues};

/// The time for each refresh of a total, over all quotas, and how many may come at once.
const ROUTINE_RATE: (Duration, u32) = (Duration::from_secs(1), 30);
/// The rate of refreshes where a limit is or was nearly reached, which is when tenants look.
const NEARLY_FULL_RATE: (Duration, u32) = (Duration::from_millis(100), 100);
const NEARLY_FULL: f64 = 0.8;
/// A cap so that one wide quota does not take every turn.
const REFRESHES_IN_ONE_TURN: usize = 10;

/// A share that has not changed for this long is written again, so that a reader can tell it from one
/// that nothing keeps up. `purser quota check` trusts a share for five minutes.
const RENEW_AFTER_SECONDS: i64 = 180;
/// How often shares are renewed, and how many at most.
const RENEWAL_RATE: (Duration, usize) = (Duration::from_secs(5), 25);

/// The least change that is worth a write.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum WriteFor {
    OwnFigures,
    Totals,
    Age,
}

/// Hashes of a share's parts, which take far less memory than the share.
#[derive(PartialEq)]
struct Digest {
    /// A digest of the quota's uid, enforcement, limits and scopes, and of which hours are spent.
    limits: String,
    totals: String,
    own: String,
    is_nearly_full: bool,
    /// Unix seconds.
    updated_at: i64,
}

impl Digest {
    fn of(owner: &str, status: &ShareStatus) -> Self {
        let values = |amounts: &Amounts| {
            Vec::from_iter(amounts.iter().map(|(name, it)| (name.clone(), it.to_f64().to_bits())))
        };
        let held = |name| {
            [&status.used, &status.reserved]
                .map(|it| it.get(name).copied().unwrap_or_default().to_f64())
        };
        Self {
            limits: stable_hash((
                owner,
                status.enforcement,
                values(&status.hard),
                json!([
                    status.scopes,
                    status.scope_selector,
                    status.budget.as_ref().map(|it| (&it.budget, it.to_exhausted()))
                ])
                .to_string(),
            )),
            updated_at: status.updated_at.as_ref().map_or(0, |it| it.0.as_second()),
            totals: stable_hash((
                values(&status.used),
                &status.summary,
                status.queue,
                status.budget.as_ref().map(|it| it.counted_until),
            )),
            own: stable_hash((values(&status.share), &status.share_summary, status.share_queue)),
            is_nearly_full: status
                .hard
                .iter()
                .any(|(name, hard)| held(name).iter().sum::<f64>() > NEARLY_FULL * hard.to_f64()),
        }
    }
}

/// Whose turn it is to have its totals refreshed.
struct Turns {
    routine: TokenBucket,
    nearly_full: TokenBucket,
    /// By quota, the namespace that was refreshed last.
    last: HashMap<Arc<str>, String>,
}

pub(super) struct ShareWriter<'a> {
    quotas: &'a ClusterQuotas,
    queues: &'a WorkQueues,
    webhook: &'a WebhookStatus,
    published: Informer<Digest>,
    turns: Mutex<Turns>,
}

impl<'a> ShareWriter<'a> {
    pub(super) fn new(
        quotas: &'a ClusterQuotas,
        queues: &'a WorkQueues,
        webhook: &'a WebhookStatus,
    ) -> Self {
        let [routine, nearly_full] = [ROUTINE_RATE, NEARLY_FULL_RATE]
            .map(|(each, burst)| TokenBucket::new(each, burst, Instant::now()));
        let turns = Mutex::new(Turns { routine, nearly_full, last: HashMap::new() });
        Self { quotas, queues, webhook, published: Informer::default(), turns }
    }

    pub(super) async fn watch(&self) -> Infallible {
        self.quotas.has_had_quota().await;
        let project = |share: DynamicObject, _: Option<&_>| {
            let owner = share.metadata.owner_references.iter().flatten().next();
            Some(Digest::of(owner.map_or("", |it| &it.uid), &ShareStatus::of(&share)))
        };
        let on_change = |Change { key, .. }: Change<_>| {
            self.queues.share_changed(key);
        };
        let shares = Collection::of::<ShareResource>(self.quotas.client(), None).optional();
        self.published.run(shares.json(), project, on_change).await
    }

    /// Waits until a share can be told from one that should not exist.
    pub(super) async fn synced(&self) {
        tokio::join!(
            self.published.synced(),
            self.quotas.specs.synced(),
            self.quotas.ledgers.watched.synced()
        );
        self.quotas
            .all()
            .iter()
            .for_each(|it| self.queues.shares.add(ShareTask::FindStale(it.name.as_str().into())));
    }

    pub(super) async fn run(&self, task: ShareTask) -> Result<(), Failure> {
        if !(self.webhook.is_ours()
            && self.quotas.replica.read(|it| it.view().has_all_namespaces()))
        {
            self.queues.shares.add_after(task, USAGE_DELAY);
            return Ok(());
        }
        match task {
            ShareTask::Sync(key) => self.sync(&key, WriteFor::OwnFigures).await?,
            ShareTask::Refresh(key) => self.sync(&key, WriteFor::Totals).await?,
            ShareTask::Renew(key) => self.sync(&key, WriteFor::Age).await?,
            ShareTask::FindStale(quota) => self.find_stale(quota),
        }
        Ok(())
    }

    /// Renews the oldest shares. Those of a quota that is not being enforced are left to age.
    pub(super) async fn renew(&self) -> Infallible {
        loop {
            tokio::time::sleep(RENEWAL_RATE.0).await;
            let (due, mut old) =
                (jiff::Timestamp::now().as_second() - RENEW_AFTER_SECONDS, Vec::new());
            for quota in self.quotas.all().iter().filter(|it| it.is_ready()) {
                for namespace in self.quotas.ledger_of(&quota.name).members() {
                    let share =
                        self.published(namespace, &quota.name).filter(|it| it.updated_at <= due);
                    old.extend(
                        share.map(|it| (it.updated_at, ObjectKey::new(namespace, &quota.name))),
                    );
                }
            }
            old.sort();
            old.into_iter()
                .take(RENEWAL_RATE.1)
                .for_each(|it| self.queues.shares.add(ShareTask::Renew(it.1)));
        }
    }

    /// Writes a share that is out of date.
    async fn sync(&self, key: &ObjectKey, reason: WriteFor) -> kube::Result<()> {
        let (namespace, name, old) =
            (&*key.namespace, &*key.name, self.published(&key.namespace, &key.name));
        let (is_selected, is_terminating) = self.quotas.replica.read(|replica| {
            let view = replica.view();
            (
                view.selects(name, namespace),
                view.namespace(namespace).is_none_or(|it| it.terminating),
            )
        });
        let Some(quota) = self.quotas.get(name).filter(|_| is_selected) else {
            return if old.is_some() { self.delete(key).await } else { Ok(()) };
        };
        let Some(status) = self.status(&quota, namespace).filter(|_| !is_terminating) else {
            return Ok(());
        };
        let new = Digest::of(&quota.uid, &status);
        let is_current = |old: &Digest| {
            (&old.limits, &old.own) == (&new.limits, &new.own)
                && (reason < WriteFor::Totals || old.totals == new.totals)
                && reason < WriteFor::Age
        };
        match old {
            Some(old) if is_current(&old) => Ok(()),
            old => self.write(&quota, namespace, status, old.is_some()).await,
        }
    }

    /// `None` while the quota is being counted, so that a share keeps its last figures.
    fn status(&self, quota: &ClusterQuota, namespace: &str) -> Option<ShareStatus> {
        let ledger = self.quotas.ledger_of(&quota.name);
        let share = self.quotas.replica.read(|replica| {
            let measures = quota.limits()?.measures();
            let is_loading =
                |it| matches!(replica.view().state_of(it), Some((_, SyncState::Loading)));
            (!measures.values().any(is_loading))
                .then(|| replica.view().share(&quota.name, namespace))
        })?;
        let share_reserved = ledger.reserved_amounts(Some(namespace));
        let share_summary = resources::share_summary(&share, &share_reserved);
        let share_queue = self.queue(quota, Some(namespace));
        Some(ShareStatus {
            share,
            share_reserved,
            share_summary,
            share_queue,
            ..self.totals(quota, &ledger)?
        })
    }

    /// The part that all shares of a quota have in common. `None` before its first count.
    fn totals(&self, quota: &ClusterQuota, ledger: &Ledger) -> Option<ShareStatus> {
        let (limits, used, reserved) =
            (ledger.limits()?, ledger.used().clone(), ledger.reserved_amounts(None));
        let summary = resources::summary(&used, &reserved, &limits.hard);
        Some(ShareStatus {
            enforcement: quota.in_effect(limits),
            hard: limits.hard.clone(),
            scopes: limits.scopes.clone(),
            scope_selector: limits.scope_selector.clone(),
            queue: self.queue(quota, None),
            budget: quota.status.budget.clone(),
            used,
            reserved,
            summary,
            ..ShareStatus::default()
        })
    }

    fn queue(&self, quota: &ClusterQuota, namespace: Option<&str>) -> Option<QueueStatus> {
        self.quotas.replica.read(|it| it.view().queue_status(&quota.name, namespace))
    }

    fn find_stale(&self, name: Arc<str>) {
        let ledger = self.quotas.ledger_of(&name);
        let last = self.turns.lock().last.remove(&name).unwrap_or_default();
        let Some(quota) = self.quotas.get(&name) else { return };
        let Some(totals) = self.totals(&quota, &ledger) else { return };
        let (new, mut stale) = (Digest::of(&quota.uid, &totals), Vec::new());
        for namespace in ledger.members() {
            match self.published(namespace, &name).filter(|old| old.limits == new.limits) {
                None => self.queues.shares.add(ShareTask::Sync(ObjectKey::new(namespace, &name))),
                Some(old) if old.totals != new.totals => {
                    stale.push((namespace, old.is_nearly_full || new.is_nearly_full))
                }
                Some(_) => {}
            }
        }
        let done = stale.partition_point(|(namespace, _)| **namespace <= last);
        stale.rotate_left(done);
        let (mut turns, mut last) = (self.turns.lock(), last);
        for (namespace, is_nearly_full) in stale.iter().take(REFRESHES_IN_ONE_TURN) {
            let bucket = if *is_nearly_full { &mut turns.nearly_full } else { &mut turns.routine };
            if !bucket.try_take(Instant::now()) {
                break;
            }
            self.queues.shares.add(ShareTask::Refresh(ObjectKey::new(namespace, &name)));
            last.clone_from(namespace);
        }
        if !stale.is_empty() {
            turns.last.insert(name.clone(), last);
            // At random, so that no quota always comes just after another has taken the last turn.
            let delay = USAGE_DELAY.mul_f64(rand::random_range(0.5..1.5));
            self.queues.shares.add_after(ShareTask::FindStale(name), delay);
        }
    }

    fn published(&self, namespace: &str, quota: &str) -> Option<Arc<Digest>> {
        self.published.get(&ObjectKey::new(namespace, quota))
    }

    /// Writes a share. Server-side apply would double what etcd stores, by its record of fields.
    async fn write(
        &self,
        quota: &ClusterQuota,
        namespace: &str,
        status: ShareStatus,
        exists: bool,
    ) -> kube::Result<()> {
        let status = ShareStatus { updated_at: Some(Time(jiff::Timestamp::now())), ..status };
        let (owners, untracked) = (json!([quota.as_owner()]), json!([{}]));
        let shares = ShareResource::url_path(&(), Some(namespace));
        let (request, body) = if exists {
            let set = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
            let patch = [
                set("/status", json!(status)),
                set("/metadata/ownerReferences", owners),
                set("/metadata/managedFields", untracked),
            ];
            let request = http::Request::patch(format!("{shares}/{}", quota.name));
            (request.header(CONTENT_TYPE, "application/json-patch+json"), json!(patch))
        } else {
            let metadata = json!({"name": quota.name, "labels": {QUOTA_LABEL: quota.name}, "ownerReferences": owners, "managedFields": untracked});
            let share = json!({"apiVersion": API_VERSION, "kind": SHARE_KIND, "metadata": metadata, "status": status});
            (http::Request::post(shares).header(CONTENT_TYPE, "application/json"), share)
        };
        let request = request.body(body.to_string().into()).map_err(kube::Error::HttpError)?;
        match call(self.quotas.client(), request).await {
            // The watch is behind, and what it brings will have the share synced again.
            Err(kube::Error::Api(status)) if status.code == if exists { 404 } else { 409 } => {
                Ok(())
            }
            written => written.map(drop),
        }
    }

    async fn delete(&self, key: &ObjectKey) -> kube::Result<()> {
        let shares = Request::new(ShareResource::url_path(&(), Some(&key.namespace)));
        let request = shares.delete(&key.name, &DeleteParams::default());
        match call(self.quotas.client(), request.map_err(kube::Error::BuildRequest)?).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop),
        }
    }
}
