//! What the watches, the writer and the API share.

use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use purser_controller::{Controller, Queue};
use purser_quota_core::{Now, QuotaTracker, Subscription};
use purser_service::Service;
use tokio::sync::watch;

use crate::discovery::Discovery;
use crate::resource_quota::metrics::QuotaMetrics;
use crate::resource_quota::writer::Task;
use crate::{Flags, Mode};

pub(crate) struct State {
    pub(crate) mode: Mode,
    pub(crate) strict: bool,
    pub(crate) controller: Controller,
    pub(crate) discovery: Discovery,
    pub(crate) queue: Queue<Task>,
    pub(crate) metrics: QuotaMetrics,
    /// The watches that the book needs.
    pub(crate) subscriptions: watch::Sender<Vec<Subscription>>,
    tracker: Mutex<QuotaTracker>,
}

impl State {
    pub(crate) fn new(
        flags: &Flags,
        service: &Service,
        controller: Controller,
    ) -> prometheus::Result<Self> {
        Ok(Self {
            mode: flags.resource_quotas,
            strict: flags.strict_quotas,
            discovery: Discovery::new(controller.cluster.client.clone()),
            queue: controller.queue("quotas")?,
            controller,
            metrics: QuotaMetrics::new(&service.metrics)?,
            subscriptions: watch::Sender::default(),
            tracker: Mutex::new(QuotaTracker::new(flags.settings())),
        })
    }

    pub(crate) fn client(&self) -> &kube::Client {
        &self.controller.cluster.client
    }

    /// For reading only; changes go through [`Self::change`].
    pub(crate) fn tracker(&self) -> MutexGuard<'_, QuotaTracker> {
        self.tracker.lock()
    }

    /// Changes the book, and sets off what follows from that.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut QuotaTracker, Now) -> T) -> T {
        let mut tracker = self.tracker.lock();
        let now = Now { unix_seconds: jiff::Timestamp::now().as_second(), instant: Instant::now() };
        let output = change(&mut tracker, now);
        let effects = tracker.take_effects();
        effects.dirty.into_iter().for_each(|key| self.queue.add(Task::Sync(key)));
        if let Some(subscriptions) = effects.subscriptions {
            self.subscriptions.send_replace(subscriptions);
        }
        output
    }
}
