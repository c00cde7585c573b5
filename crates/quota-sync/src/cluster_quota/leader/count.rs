//! Keeps the counter fed: the quotas, their namespaces, the objects, audits and the clock.
//!
//! The watches are the term's own, even where ResourceQuotas have the same ones: a count is safe
//! only if its list began after the ledgers were claimed.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::{ListParams, PartialObjectMeta};
use purser_controller::{Failure, Tolerant};
use purser_quota_core::cluster_quota::ConsistentList;
use purser_quota_core::{Detail, Now, Object, Subscription, Update};
use purser_service::Shutdown;
use tokio::sync::watch;
use tokio::time::sleep;

use super::{NamespaceFacts, Namespaces};
use crate::cluster_quota::ClusterQuotas;
use crate::reader::Reader;
use crate::watches::{log_state, supervise_kinds};

/// Lets a burst of changes, such as the claims at the start of a term, cost one pass or one list.
const SETTLE: Duration = Duration::from_millis(30);

pub(super) async fn run(shared: &Arc<ClusterQuotas>, namespaces: &Namespaces) -> Infallible {
    let settled = watch::Sender::default();
    let sink = shared.clone();
    let apply = move |from: &Subscription, update: Update<Object>| {
        if let Some(state) = sink.count(|counter| counter.update(from, update, now())).flatten() {
            log_state(from.kind.as_str(), &state);
            sink.usage_changed.send_replace(());
        }
    };
    tokio::select! {
        never = Box::pin(follow_namespaces(shared, namespaces)) => never,
        never = Box::pin(select_namespaces(shared, namespaces)) => never,
        never = Box::pin(settle_subscriptions(shared, &settled)) => never,
        never = Box::pin(supervise_kinds(&shared.state, settled.subscribe(), apply)) => never,
        never = Box::pin(run_audits(shared)) => never,
        never = Box::pin(keep_time(shared)) => never,
    }
}

async fn follow_namespaces(shared: &ClusterQuotas, namespaces: &Namespaces) -> Infallible {
    let api = Api::<Tolerant<PartialObjectMeta<Namespace>>>::all(shared.state.client().clone());
    let facts = |Tolerant(PartialObjectMeta { metadata, .. })| {
        let terminating = metadata.deletion_timestamp.is_some();
        Some(NamespaceFacts { labels: metadata.labels.unwrap_or_default(), terminating })
    };
    namespaces
        .follow(api, ListParams::default(), facts, |_| shared.selection_changed.send_replace(()))
        .await
}

async fn select_namespaces(shared: &Arc<ClusterQuotas>, namespaces: &Namespaces) -> Infallible {
    let mut changed = shared.selection_changed.subscribe();
    namespaces.synced().await;
    loop {
        changed.mark_unchanged();
        for quota in shared.all_quotas() {
            let (Ok(spec), Some(selector)) = (&quota.spec, quota.selector(&shared.exempt)) else {
                continue;
            };
            let selected: Vec<_> = namespaces.read(|all| {
                let selected = all.range(..).filter(|(_, facts)| selector.matches(&facts.labels));
                selected.map(|(key, _)| key.name.clone()).collect()
            });
            shared.count(|it| {
                it.set_quota(&quota.name, quota.generation, &spec.terms, selected, Instant::now())
            });
        }
        shared.count(|counter| {
            counter.retain_quotas(|name| shared.quota(name).is_some_and(|it| it.spec.is_ok()))
        });
        shared.usage_changed.send_replace(());
        sleep(SETTLE).await;
        let _ = changed.changed().await;
    }
}

async fn settle_subscriptions(
    shared: &ClusterQuotas,
    settled: &watch::Sender<Vec<Subscription>>,
) -> Infallible {
    let mut needed = shared.subscriptions.subscribe();
    loop {
        sleep(SETTLE).await;
        settled.send_replace(needed.borrow_and_update().clone());
        let _ = needed.changed().await;
    }
}

async fn run_audits(shared: &Arc<ClusterQuotas>) -> Infallible {
    let (workers, never) = (shared.state.controller.workers, Shutdown::new());
    shared.audits.run(workers, async {}, &never, |it| audit(shared, it)).await;
    std::future::pending().await
}

async fn audit(shared: &Arc<ClusterQuotas>, audit: ConsistentList) -> Result<(), Failure> {
    let (state, kind, began) = (&*shared.state, &audit.kind, Instant::now());
    let Some(resource) = state.discovery.locate(kind).await? else { return Ok(()) };
    let listed =
        Reader { state, kind, detail: Detail::Metadata, resource }.list(&audit.namespace).await?;
    shared.count(|counter| counter.audited(audit, began, listed));
    Ok(())
}

async fn keep_time(shared: &Arc<ClusterQuotas>) -> Infallible {
    loop {
        sleep(Duration::from_secs(1)).await;
        shared.count(|counter| counter.tick(now()));
    }
}

fn now() -> Now {
    Now { unix_seconds: jiff::Timestamp::now().as_second(), instant: Instant::now() }
}
