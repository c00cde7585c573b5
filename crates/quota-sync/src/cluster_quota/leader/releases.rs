//! Takes the gate off each waiting pod whose turn has come, and tells the others why they wait.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use k8s_openapi::api::core::v1::ObjectReference;
use purser_controller::EventKind;
use purser_quota_core::cluster_quota::WaitingPod;
use purser_service::{Backoff, error_chain};
use tokio::time::{Instant, sleep, sleep_until};

use crate::cluster_quota::state::ClusterQuotas;
use crate::cluster_quota::webhook_config::{WebhookStatus, may_patch_pods};
use crate::cluster_quota::work_queues::WorkQueues;
use crate::release::{RELEASES_AT_ONCE, release, waiting_pods};

/// A little under the rate at which Events are written, so that none is dropped.
const EVENTS_A_SECOND: usize = 8;
/// A release can lose a race for the last of a quota. Only one that keeps failing is worth an Event.
const LASTING_FAILURE: Duration = Duration::from_secs(1);
/// A plan over many unlike pods is slow, and must leave most of the time to the calls.
const PAUSE_PER_PLANNING: u32 = 4;

pub(super) async fn run(
    quotas: &ClusterQuotas,
    queues: &WorkQueues,
    webhook: &WebhookStatus,
) -> Infallible {
    tokio::join!(
        release_in_turn(quotas, queues, webhook),
        tell_why(quotas, webhook),
        find_left_behind(quotas)
    )
    .0
}

async fn release_in_turn(
    quotas: &ClusterQuotas,
    queues: &WorkQueues,
    webhook: &WebhookStatus,
) -> Infallible {
    let (mut running, mut is_due, mut not_before) =
        (FuturesUnordered::new(), false, Instant::now());
    loop {
        tokio::select! {
            biased;
            Some(()) = running.next() => is_due = true,
            () = queues.may_release.notified(), if !is_due => is_due = true,
            () = until(not_before), if is_due && running.len() < RELEASES_AT_ONCE => {
                let began = Instant::now();
                let pods = plan(quotas, webhook, RELEASES_AT_ONCE - running.len());
                (is_due, not_before) = (false, Instant::now() + began.elapsed() * PAUSE_PER_PLANNING);
                running.extend(pods.into_iter().map(|pod| release_one(quotas, pod)));
            }
        }
    }
}

/// A timer takes a millisecond at least, even for a time that has passed.
async fn until(time: Instant) {
    if Instant::now() < time {
        sleep_until(time).await;
    }
}

fn plan(quotas: &ClusterQuotas, webhook: &WebhookStatus, most: usize) -> Vec<Arc<WaitingPod>> {
    if !(webhook.is_ours() && quotas.specs.state().is_current()) {
        return Vec::new();
    }
    quotas.replica.update(|it, now| {
        it.plan_releases(
            most,
            !webhook.is_disabled(),
            &|quota| quotas.ledger_of(quota),
            now.instant,
        )
    })
}

async fn release_one(quotas: &ClusterQuotas, pod: Arc<WaitingPod>) {
    let outcome = release(quotas.client(), &pod.namespace, &pod.name, &pod.uid).await;
    let pause = quotas.replica.update(|it, now| it.released(&pod, outcome.is_ok(), now.instant));
    if let Err(error) = outcome
        && pause >= Some(LASTING_FAILURE)
    {
        let note = format!("Cannot take the scheduling gate off: {}", error_chain(&error));
        quotas.context.controller.events.publish(
            reference(&pod),
            EventKind::Warning,
            "ReleaseFailed",
            &note,
        );
    }
}

async fn tell_why(quotas: &ClusterQuotas, webhook: &WebhookStatus) -> Infallible {
    loop {
        sleep(Duration::from_secs(1)).await;
        if !(webhook.is_ours() && quotas.replica.read(|it| it.view().has_waiting_pods())) {
            continue;
        }
        let untold = quotas.replica.update(|it, now| {
            it.take_untold(EVENTS_A_SECOND, &|quota| quotas.ledger_of(quota), now.instant)
        });
        for (pod, reason) in untold {
            quotas.context.controller.events.publish(
                reference(&pod),
                EventKind::Normal,
                "WaitingForQuota",
                &reason,
            );
        }
    }
}

/// The last quota may have gone while no replica ran, and then nothing else has pods watched.
async fn find_left_behind(quotas: &ClusterQuotas) {
    let (client, mut backoff) =
        (quotas.client(), Backoff::new(Duration::from_secs(1), Duration::from_secs(300)));
    loop {
        match is_any_waiting(client).await {
            Ok(false) => return,
            Ok(true) => break,
            Err(_) => backoff.pause().await,
        }
    }
    quotas.replica.update(|it, now| it.watch_pods(now.instant));
    quotas.has_quota.send_replace(true);
}

async fn is_any_waiting(client: &kube::Client) -> kube::Result<bool> {
    Ok(may_patch_pods(client).await? && !waiting_pods(client, None).await?.is_empty())
}

fn reference(pod: &WaitingPod) -> ObjectReference {
    let [api_version, kind, namespace, name, uid] =
        ["v1", "Pod", &pod.namespace, &pod.name, &pod.uid].map(|it| Some(it.into()));
    ObjectReference { api_version, kind, namespace, name, uid, ..ObjectReference::default() }
}
