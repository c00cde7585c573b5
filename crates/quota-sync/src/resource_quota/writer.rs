//! Carries out the tracker's plans. This is the only code that writes to a quota.

use std::collections::BTreeMap;
use std::time::Instant;

use k8s_openapi::api::core::v1::ObjectReference;
use purser_controller::{EventKind, Failure, list};
use purser_quota_core::{Kind, ObjectKey, Stall, SyncToken, Write};
use purser_service::Shutdown;
use purser_stats_client::{Outcome, Stat};

use super::state::{ResourceQuotas, Task};
use crate::protobuf::update_quota_status;

/// One term as the leader.
pub(crate) async fn run(state: &ResourceQuotas, shutdown: &Shutdown) {
    let _term = Term::begin(state);
    let work = |task| async move {
        match task {
            Task::Sync(key) => sync(state, &key).await,
            Task::Verify(key, kind) => verify(state, &key, &kind).await,
        }
    };
    // There is nothing to wait for: the tracker plans only for the names whose kinds are synced.
    state.queue.run(state.context.controller.workers, async {}, shutdown, work).await;
}

/// A term may end by being dropped.
struct Term<'a>(&'a ResourceQuotas);

impl<'a> Term<'a> {
    fn begin(state: &'a ResourceQuotas) -> Self {
        state.change(|tracker, _| tracker.set_writing(true));
        Self(state)
    }
}

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.0.change(|tracker, _| tracker.set_writing(false));
    }
}

async fn sync(state: &ResourceQuotas, key: &ObjectKey) -> Result<(), Failure> {
    let plan = state.change(|tracker, now| tracker.plan(key, now));
    let task = Task::Sync(key.clone());
    match plan.wake {
        Some(wake) => state.queue.add_after(task, wake.saturating_duration_since(Instant::now())),
        None => state.queue.cancel_timer(&task),
    }
    plan.stalled.into_iter().for_each(|stall| announce(state, key, stall));
    for kind in plan.verify {
        state.queue.add(Task::Verify(key.clone(), kind));
    }
    if let Some(update) = plan.write {
        write(state, key, update).await?;
    }
    match plan.read_back {
        Some(token) => read_back(state, key, token).await,
        None => Ok(()),
    }
}

async fn write(state: &ResourceQuotas, key: &ObjectKey, write: Write) -> Result<(), Failure> {
    let began = Instant::now();
    let outcome = update_quota_status(state.context.client(), key, &write.protobuf).await;
    let count = |result| state.metrics.writes.with_label_values(&[result]).inc();
    let decide = |outcome| {
        let stat = Stat::new("resource-quota").namespace(&*key.namespace).outcome(outcome);
        let names = write.changed_names.try_into().unwrap_or(u32::MAX);
        state.context.controller.record(stat.mutation_time(began.elapsed()).rules_applied(names));
    };
    let superseded = match outcome {
        Ok(version) => {
            count("written");
            decide(Outcome::Pass);
            version != write.version
        }
        // The watch will bring what we missed, and with it a new plan.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {
            count("conflict");
            true
        }
        Err(error) => {
            count("error");
            decide(Outcome::Error);
            return Err(error.into());
        }
    };
    if superseded
        && let Some(time_limit) =
            state.change(|tracker, now| tracker.superseded(key, &write.version, now))
    {
        state.queue.add_after(Task::Sync(key.clone()), time_limit);
    }
    Ok(())
}

async fn read_back(
    state: &ResourceQuotas,
    key: &ObjectKey,
    token: SyncToken,
) -> Result<(), Failure> {
    for quota in list(state.context.resource_quotas(Some(&key.namespace), Some(&key.name))).await? {
        state.change(|tracker, _| tracker.read_back(key, token, quota.resource_version()));
    }
    Ok(())
}

async fn verify(state: &ResourceQuotas, key: &ObjectKey, kind: &Kind) -> Result<(), Failure> {
    // A retry may come long after the need for it has gone.
    let lists = state.tracker().lists_to_verify(key, kind);
    if lists.is_empty() {
        return Ok(());
    }

    let (began, mut listed) = (Instant::now(), BTreeMap::new());
    for (kind, detail) in lists {
        listed.insert(kind.clone(), state.context.list(&kind, detail, &key.namespace).await?);
    }
    state.change(|tracker, now| tracker.verified(key, kind, began, listed, now));
    Ok(())
}

fn announce(state: &ResourceQuotas, key: &ObjectKey, Stall { kind, error, quota_uid, .. }: Stall) {
    let quota = ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("ResourceQuota".into()),
        namespace: Some(key.namespace.to_string()),
        name: Some(key.name.to_string()),
        uid: Some(quota_uid),
        ..ObjectReference::default()
    };
    let note = format!("The usage of {kind} is not being updated: {}", error.message);
    state.context.controller.events.publish(quota, EventKind::Warning, "UsageStalled", &note);
}
