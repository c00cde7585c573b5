//! Keeps the book fed: the quotas, the kinds that they name, and the clock.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kube::api::ApiResource;
use purser_controller::Cause;
use purser_controller::WatchBackoff;
use purser_quota_core::{Drift, Fault, KindState, Object, QuotaTracker, Subscription, Update};
use purser_service::Check;
use purser_stats_client::{Outcome, Stat};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};

use crate::protobuf::ProtobufSource;
use crate::reader::{KindReader, fault, follow_as};
use crate::resource_quota::state::State;

/// With a webhook, a replica that was ready stays so: every replica would lose the quotas together,
/// and a Service with no replica fails the creates that ClusterQuotas cover.
pub(crate) async fn run(state: &Arc<State>, ready: Check, has_webhook: bool) -> Infallible {
    let (changed, sink) = (Notify::new(), state.clone());
    let to_tracker = move |from: &Subscription, update| apply(&sink, from, update);
    tokio::select! {
        never = follow_quotas(state, &changed) => never,
        never = supervise_kinds(state, state.subscriptions.subscribe(), to_tracker) => never,
        never = keep_time(state, &ready, has_webhook, &changed) => never,
    }
}

async fn follow_quotas(state: &State, changed: &Notify) -> Infallible {
    let source = ProtobufSource::quotas(state.client(), None);
    let on_update = |update| {
        state.change(|tracker, now| {
            let before = tracker.quotas_state().clone();
            tracker.update_quotas(update, now);
            if *tracker.quotas_state() != before {
                log_state("resourcequotas", tracker.quotas_state());
                changed.notify_one();
            }
        });
    };
    follow_as(state, "resourcequotas", &source, |quota| quota, on_update).await
}

/// Runs one task for each watch that is needed, and ends it when the need does.
pub(crate) async fn supervise_kinds(
    state: &Arc<State>,
    mut needed: watch::Receiver<Vec<Subscription>>,
    apply: impl Fn(&Subscription, Update<Object>) + Clone + Send + Sync + 'static,
) -> Infallible {
    let mut running = HashMap::<Subscription, AbortHandle>::new();
    let mut tasks = JoinSet::new();
    loop {
        let mut unneeded = std::mem::take(&mut running);
        for subscription in needed.borrow_and_update().iter() {
            let start =
                || tasks.spawn(follow_kind(state.clone(), subscription.clone(), apply.clone()));
            running
                .insert(subscription.clone(), unneeded.remove(subscription).unwrap_or_else(start));
        }
        unneeded.values().for_each(AbortHandle::abort);
        tokio::select! {
            _ = needed.changed() => {}
            // A task ends by itself only in a panic. Its count would go stale, so it starts anew.
            Some(Err(ended)) = tasks.join_next() => if ended.is_panic() {
                running.retain(|_, task| task.id() != ended.id());
                tokio::time::sleep(Duration::from_secs(1)).await;
            },
        }
    }
}

async fn follow_kind(
    state: Arc<State>,
    subscription: Subscription,
    apply: impl Fn(&Subscription, Update<Object>),
) -> Infallible {
    let Subscription { kind, .. } = &subscription;
    let mut backoff = WatchBackoff::default();
    let mut not_found = None;
    loop {
        match (state.discovery.locate(kind).await, not_found.take()) {
            (Ok(Some(resource)), earlier) => {
                // A 404 is a stall only if discovery still has the kind.
                earlier.into_iter().for_each(|it| apply(&subscription, Update::Failed(it)));
                not_found = follow_until_gone(&state, &subscription, resource, &apply).await;
                backoff.pause().await;
            }
            (Ok(None), _) => apply(&subscription, Update::NotServed),
            (Err(error), _) => {
                apply(&subscription, Update::Failed(fault(&error)));
                backoff.pause().await;
            }
        }
        state.discovery.expiry(kind).await;
    }
}

/// Returns when the CRD, or the version that we read it in, has been removed.
async fn follow_until_gone(
    state: &State,
    subscription: &Subscription,
    resource: ApiResource,
    apply: impl Fn(&Subscription, Update<Object>),
) -> Option<Fault> {
    let Subscription { kind, detail, .. } = subscription;
    let reader = KindReader { state, kind, detail: *detail, resource };
    let (tell, mut not_found) = mpsc::channel(1);
    let on_update = |update| match update {
        Update::Failed(fault) if fault.cause == Cause::NotFound.label() => {
            drop(tell.try_send(fault))
        }
        update => apply(subscription, update),
    };
    tokio::select! {
        never = reader.follow(on_update) => match never {},
        fault = not_found.recv() => fault,
    }
}

fn apply(state: &State, subscription: &Subscription, update: Update<Object>) {
    state.change(|tracker, now| {
        if let Some(new) = tracker.update_objects(subscription, update, now) {
            log_state(subscription.kind.as_str(), &new);
        }
    });
}

pub(crate) fn log_state(kind: &str, state: &KindState) {
    match state {
        KindState::Loading => tracing::debug!(kind, "listing"),
        KindState::Synced => tracing::info!(kind, "synced"),
        KindState::Stalled(fault) => {
            tracing::warn!(kind, error = fault.message, "cannot be read; retrying")
        }
        KindState::NotServed => {
            tracing::info!(kind, "named by a quota, but not a namespaced kind of this cluster")
        }
    }
}

async fn keep_time(
    state: &State,
    ready: &Check,
    stays_ready: bool,
    changed: &Notify,
) -> Infallible {
    let mut started = false;
    loop {
        let drifted = state.change(|tracker, now| {
            started = started && stays_ready || show_readiness(tracker, ready, started);
            state.metrics.show_stalls(tracker);
            tracker.tick(now)
        });
        drifted.iter().for_each(|drift| report_drift(state, drift));
        // Grace periods end on whole seconds, so wake just after each.
        let into_second = jiff::Timestamp::now().subsec_millisecond().unsigned_abs();
        let pause = if started { 1001 - u64::from(into_second) } else { 25 };
        let _ = tokio::time::timeout(Duration::from_millis(pause), changed.notified()).await;
    }
}

/// Ready takes the quotas and, at first, the pods. A stalled kind never counts against it.
fn show_readiness(tracker: &QuotaTracker, ready: &Check, started: bool) -> bool {
    let pods_loading =
        || tracker.kinds().any(|it| it.kind.as_str() == "pods" && it.state == KindState::Loading);
    match tracker.quotas_state() {
        KindState::Synced if started || !pods_loading() => {
            ready.pass();
            return true;
        }
        KindState::Synced => ready.fail("listing pods"),
        KindState::Stalled(fault) => ready.fail(&fault.message),
        KindState::Loading | KindState::NotServed => ready.fail("listing quotas"),
    }
    started
}

fn report_drift(state: &State, Drift { quota, resource, recorded, counted, .. }: &Drift) {
    tracing::warn!(%quota, resource, %recorded, %counted, "recorded usage has drifted from true usage");
    state.metrics.drifts.inc();
    let stat = Stat::new("resource-quota-drift").namespace(&*quota.namespace).rules_applied(1);
    state.controller.record(stat.outcome(Outcome::Warn).background_scan());
}
