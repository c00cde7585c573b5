//! Feeds the replica from the watches, and hands what follows to the ledgers and the leader's queues.
//!
//! The watches of objects are apart from those for ResourceQuotas, since a new leader must list again.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use kube::api::PartialObjectMeta;
use purser_controller::{Change, Collection, Informer};
use purser_quota_core::cluster_quota::{Effects, Ledger, Namespace, ResourceQuotaStatus};
use purser_quota_core::{Object, ObjectKey, Subscription, WatchEvent};
use tokio::sync::watch;
use tokio::time::sleep;

use super::resources::{ClusterQuota, QuotaResource};
use super::state::ClusterQuotas;
use super::work_queues::{USAGE_DELAY, WorkQueues};

/// Lets a burst of changes to the watches that are needed cost one list.
const SUBSCRIPTION_DELAY: Duration = Duration::from_millis(30);

pub(super) async fn run(quotas: &Arc<ClusterQuotas>, queues: &WorkQueues) -> Infallible {
    let needed = watch::Sender::default();
    let for_quotas = async {
        quotas.has_had_quota().await;
        tokio::select! {
            never = Box::pin(watch_namespaces(quotas)) => never,
            never = Box::pin(watch_resource_quotas(quotas)) => never,
            never = Box::pin(watch_objects(quotas, needed.subscribe())) => never,
            never = keep_time(quotas) => never,
        }
    };
    tokio::select! {
        never = Box::pin(watch_quotas(quotas, queues)) => never,
        never = Box::pin(watch_ledgers(quotas, queues)) => never,
        never = hand_over_effects(quotas, queues, &needed) => never,
        never = for_quotas => never,
    }
}

async fn watch_quotas(quotas: &ClusterQuotas, queues: &WorkQueues) -> Infallible {
    let on_change = |Change { key, old, new }: Change<ClusterQuota>| {
        let (name, uid) =
            (&*key.name, |it: &Option<Arc<ClusterQuota>>| it.as_ref().map(|it| it.uid.clone()));
        if uid(&old) != uid(&new) {
            quotas.replica.update(|replica, _| replica.set_quota(name, None));
            quotas.ledgers.close(name);
        }
        if let Some(quota) = &new {
            let has_budget = quota.limits().is_some_and(|it| it.budget.is_some());
            quotas.replica.update(|replica, now| {
                replica.set_quota(name, quota.watched(&quotas.exempt));
                quota.queues().then(|| replica.watch_pods(now.instant));
                // The meter can then follow this replica's watch.
                (has_budget && quotas.context.meter.want()).then(|| replica.relist());
            });
            quotas.ledgers.open(name, &quota.uid);
            quotas.has_quota.send_replace(true);
        }
        if quotas.replica.read(|it| it.is_leading()) {
            let is_edited = old.as_deref().map(ClusterQuota::revision)
                != new.as_deref().map(ClusterQuota::revision);
            queues.totals_changed(name, if is_edited { Duration::ZERO } else { USAGE_DELAY });
            is_edited.then(|| queues.spec_changed.notify_one());
        }
    };
    let source = Collection::of::<QuotaResource>(quotas.client(), None).optional().json();
    quotas.specs.run(source, |it, _| Some(ClusterQuota::of(it)), on_change).await
}

async fn watch_ledgers(quotas: &ClusterQuotas, queues: &WorkQueues) -> Infallible {
    let on_change = |quota: &str, old: &Ledger, new: &Ledger| {
        if !quotas.replica.read(|it| it.is_leading()) {
            return;
        }
        let is_recounted = (old.generation(), old.limits()) != (new.generation(), new.limits());
        is_recounted.then(|| queues.spec_changed.notify_one());
        let is_awaited = is_recounted || quotas.get(quota).is_some_and(|it| !it.is_ready());
        let delay = if is_awaited { Duration::ZERO } else { USAGE_DELAY };
        queues.totals_changed(quota, delay);
        for namespace in
            BTreeSet::from_iter(old.reserving_namespaces().chain(new.reserving_namespaces()))
        {
            queues.share_changed(ObjectKey::new(namespace, quota));
        }
    };
    quotas.ledgers.watch(on_change).await
}

async fn watch_namespaces(quotas: &ClusterQuotas) -> Infallible {
    let source = Collection::of::<v1::Namespace>(quotas.client(), None).metadata_only(true).json();
    let project = |PartialObjectMeta::<v1::Namespace> { metadata, .. }, _: Option<&_>| {
        let terminating = metadata.deletion_timestamp.is_some();
        Some(Namespace { labels: metadata.labels.unwrap_or_default(), terminating })
    };
    let on_change = |Change { key, new, .. }: Change<_>| {
        quotas.replica.update(|replica, _| replica.set_namespace(&key.name, new));
    };
    let namespaces = Informer::default();
    let announce = async {
        namespaces.synced().await;
        quotas.replica.update(|replica, _| replica.namespaces_listed());
    };
    tokio::join!(namespaces.run(source, project, on_change), announce).0
}

async fn watch_resource_quotas(quotas: &ClusterQuotas) -> Infallible {
    let on_change = |Change { key, new, .. }: Change<ResourceQuotaStatus>| {
        quotas.replica.update(|it, _| it.set_resource_quota(&key, new.as_deref().cloned()));
    };
    let source = quotas.context.resource_quotas(None, None);
    Informer::default().run(source, |it, _| Some(ResourceQuotaStatus::of(&it)), on_change).await
}

async fn watch_objects(
    quotas: &ClusterQuotas,
    mut needed: watch::Receiver<Vec<Subscription>>,
) -> Infallible {
    let (replica, settled) = (quotas.replica.clone(), watch::Sender::default());
    let apply = move |from: &Subscription, update: WatchEvent<Object>| {
        replica.update(|it, now| it.update(from, update, now));
    };
    let set_rules = |rules| quotas.replica.update(|it, _| it.set_rules(rules));
    let settle = async {
        loop {
            sleep(SUBSCRIPTION_DELAY).await;
            settled.send_replace(needed.borrow_and_update().clone());
            let _ = needed.changed().await;
        }
    };
    tokio::select! {
        never = quotas.context.watch_kinds(settled.subscribe(), set_rules, apply) => never,
        never = settle => never,
    }
}

async fn keep_time(quotas: &ClusterQuotas) -> Infallible {
    loop {
        sleep(Duration::from_secs(1)).await;
        quotas.replica.update(|replica, now| replica.tick(now));
    }
}

async fn hand_over_effects(
    quotas: &ClusterQuotas,
    queues: &WorkQueues,
    needed: &watch::Sender<Vec<Subscription>>,
) -> Infallible {
    loop {
        let Effects { ledgers, statuses, shares, lists, selection_changed, backlogs, may_release } =
            quotas.replica.next_effects().await;
        ledgers.iter().for_each(|quota| quotas.ledgers.wake(quota));
        // After a moment, so that a list of many namespaces costs each quota one write.
        statuses.into_iter().for_each(|quota| queues.statuses.add_after(quota, USAGE_DELAY / 10));
        shares.into_iter().for_each(|share| queues.share_changed(share));
        lists.into_iter().for_each(|list| queues.lists.add(list));
        selection_changed.then(|| queues.selection_changed.notify_one());
        backlogs.iter().for_each(|quota| queues.totals_changed(quota, USAGE_DELAY));
        may_release.then(|| queues.may_release.notify_one());
        let subscriptions = quotas.replica.read(|replica| replica.view().subscriptions());
        if *needed.borrow() != subscriptions {
            needed.send_replace(subscriptions);
        }
    }
}
