//! Gives the tracker its input: the quotas, the kinds that they name, and the clock.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use purser_controller::list_and_watch;
use purser_quota_core::{Drift, QuotaTracker, Subscription, SyncState, WatchEvent};
use purser_service::Check;
use purser_stats_client::{Outcome, Stat};
use tokio::sync::Notify;

use super::state::ResourceQuotas;

/// With a webhook, a replica that was ready stays so: every replica would lose the quotas together,
/// and a Service with no replica fails the creates that ClusterQuotas cover.
pub(crate) async fn run(
    state: &Arc<ResourceQuotas>,
    ready: Check,
    has_webhook: bool,
) -> Infallible {
    let (changed, sink) = (Notify::new(), state.clone());
    let on_object = move |from: &Subscription, event| {
        sink.change(|tracker, now| tracker.update_objects(from, event, now));
    };
    let on_quota = |event: WatchEvent<(_, _)>, _: &str| {
        matches!(event, WatchEvent::ListDone | WatchEvent::Watching | WatchEvent::Failed(_))
            .then(|| changed.notify_one());
        state.change(|tracker, now| tracker.update_quotas(event.map(|it| it.1), now));
    };
    let set_rules = |rules| state.change(|tracker, _| tracker.set_rules(rules));
    tokio::select! {
        never = list_and_watch(state.context.resource_quotas(None, None), on_quota) => never,
        never = state.context.watch_kinds(state.subscriptions.subscribe(), set_rules, on_object) => never,
        never = keep_time(state, &ready, has_webhook, &changed) => never,
    }
}

async fn keep_time(
    state: &ResourceQuotas,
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
        || tracker.kinds().any(|it| it.kind.as_str() == "pods" && it.state == SyncState::Loading);
    match tracker.quotas_state() {
        SyncState::Synced if started || !pods_loading() => {
            ready.pass();
            return true;
        }
        SyncState::Synced => ready.fail("listing pods"),
        SyncState::Stale(error) => ready.fail(&error.message),
        SyncState::Loading | SyncState::NotInstalled => ready.fail("listing quotas"),
    }
    started
}

fn report_drift(state: &ResourceQuotas, Drift { quota, resource, recorded, counted, .. }: &Drift) {
    tracing::warn!(%quota, resource, %recorded, %counted, "recorded usage has drifted from true usage");
    state.metrics.drifts.inc();
    let stat = Stat::new("resource-quota-drift").namespace(&*quota.namespace).rules_applied(1);
    state.context.controller.record(stat.outcome(Outcome::Warn).background_scan());
}
