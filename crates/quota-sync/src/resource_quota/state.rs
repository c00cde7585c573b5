//! What the watches, the writer and the API share about ResourceQuotas.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use purser_controller::Queue;
use purser_quota_core::{Kind, Now, ObjectKey, QuotaTracker, Subscription};
use purser_service::Service;
use tokio::sync::watch;

use super::metrics::QuotaMetrics;
use crate::context::{Context, now};
use crate::{Flags, Mode};

/// A list is a task of its own, so that a slow one never holds up a write to the same quota.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Task {
    Sync(ObjectKey),
    Verify(ObjectKey, Kind),
}

pub(crate) struct ResourceQuotas {
    pub(crate) mode: Mode,
    pub(crate) strict: bool,
    pub(crate) context: Arc<Context>,
    pub(crate) queue: Queue<Task>,
    pub(crate) metrics: QuotaMetrics,
    /// The watches that the tracker needs.
    pub(crate) subscriptions: watch::Sender<Vec<Subscription>>,
    tracker: Mutex<QuotaTracker>,
}

impl ResourceQuotas {
    pub(crate) fn new(
        flags: &Flags,
        service: &Service,
        context: Arc<Context>,
    ) -> prometheus::Result<Self> {
        Ok(Self {
            mode: flags.resource_quotas,
            strict: flags.strict_quotas,
            queue: context.controller.queue("quotas")?,
            context,
            metrics: QuotaMetrics::new(&service.metrics)?,
            subscriptions: watch::Sender::default(),
            tracker: Mutex::new(QuotaTracker::new(flags.settings())),
        })
    }

    /// The tracker, for reading only; changes go through [`Self::change`].
    pub(crate) fn tracker(&self) -> MutexGuard<'_, QuotaTracker> {
        self.tracker.lock()
    }

    /// Changes the tracker, and sets off what follows from that.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut QuotaTracker, Now) -> T) -> T {
        let mut tracker = self.tracker.lock();

        let output = change(&mut tracker, now());
        let effects = tracker.take_effects();
        effects.dirty.into_iter().for_each(|key| self.queue.add(Task::Sync(key)));
        if let Some(subscriptions) = effects.subscriptions {
            self.subscriptions.send_replace(subscriptions);
        }
        output
    }
}
