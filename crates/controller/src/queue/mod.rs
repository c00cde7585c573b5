//! A keyed, de-duplicating work queue with rate-limited retries.
//!
//! A failed key waits for the longer of its own backoff (200 ms, doubling to 1000 s) and a bucket that
//! all retries share (10 a second, burst 100).

mod failure;
mod schedule;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::fmt::Debug;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts};
use purser_service::Shutdown;
use purser_service::health::Health;
use purser_service::metrics::Metrics;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

pub use self::failure::Failure;
use self::schedule::Schedule;

/// Frees a worker from a call whose answer stopped halfway.
const RUN_TIMEOUT: Duration = Duration::from_secs(120);

/// Holds each key once, so it is never longer than the number of objects and never drops work.
#[derive(Clone)]
pub struct Queue<K>(Arc<Shared<K>>);

struct Shared<K> {
    name: &'static str,
    schedule: Mutex<Schedule<K>>,
    added: Notify,
    health: Option<Health>,
    depth: IntGauge,
    runs: IntCounterVec,
    seconds: Histogram,
}

impl<K: Clone + Debug + Eq + Hash> Queue<K> {
    /// A service's own queues come from [`Controller::queue`](crate::Controller::queue).
    pub fn new(name: &'static str, metrics: &Metrics) -> prometheus::Result<Self> {
        Self::with_health(name, metrics, None)
    }

    pub(crate) fn with_health(
        name: &'static str,
        metrics: &Metrics,
        health: Option<Health>,
    ) -> prometheus::Result<Self> {
        let options = |metric, help| Opts::new(metric, help).const_label("queue", name);
        let depth = options("purser_workqueue_depth", "Keys waiting for a worker.");
        let runs = options("purser_workqueue_runs_total", "Runs that ended, by result.");
        let seconds = options("purser_workqueue_run_duration_seconds", "How long runs took.");
        Ok(Self(Arc::new(Shared {
            name,
            schedule: Mutex::new(Schedule::new(Instant::now())),
            added: Notify::new(),
            health,
            depth: metrics.register(IntGauge::with_opts(depth)?)?,
            runs: metrics.register(IntCounterVec::new(runs, &["result"])?)?,
            seconds: metrics.register(Histogram::with_opts(HistogramOpts::from(seconds))?)?,
        })))
    }

    /// Runs `key` soon. If it is running now, it runs once more afterwards.
    pub fn add(&self, key: K) {
        self.update(|schedule| schedule.add(key));
        self.0.added.notify_one();
    }

    /// Runs `key` after `delay`. A key has one timer, shared with its retries, and the earlier time
    /// wins; so a run should set the timer that it needs each time.
    pub fn add_after(&self, key: K, delay: Duration) {
        if let Some(due) = Instant::now().checked_add(delay) {
            self.update(|schedule| schedule.add_at(key, due));
            self.0.added.notify_one();
        }
    }

    /// Drops the timer of a key whose object is gone.
    pub fn cancel_timer(&self, key: &K) {
        self.update(|schedule| schedule.cancel_timer(key));
    }

    /// Waits for `synced`, then runs up to `workers` keys at a time until `shutdown`, and returns
    /// when the last run has ended.
    ///
    /// The runs are part of this future, not tasks of their own. Dropping it therefore stops them
    /// at once, which is what a leader that lost its lease needs; their keys go back in the queue.
    pub async fn run<Run>(
        &self,
        workers: usize,
        synced: impl Future,
        shutdown: &Shutdown,
        work: impl Fn(K) -> Run,
    ) where
        Run: Future<Output = Result<(), Failure>>,
    {
        if shutdown.run_until_cancelled(synced).await.is_none() {
            return;
        }
        let _requeue = RequeueOnDrop(self);
        let mut running = FuturesUnordered::new();
        let mut heartbeats = std::pin::pin!(self.answer_heartbeats());
        while !shutdown.is_cancelled() {
            let next_due = self.update(|schedule| schedule.release_due(Instant::now()));
            while running.len() < workers.max(1)
                && let Some(key) = self.update(Schedule::start_next)
            {
                running.push(self.run_one(key, &work));
            }
            tokio::select! {
                Some(()) = running.next() => {}
                () = self.0.added.notified() => {}
                () = sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => {}
                () = shutdown.cancelled() => {}
                never = &mut heartbeats => match never {},
            }
            // Runs that finish without waiting must not starve the lease's renewal.
            tokio::task::consume_budget().await;
        }
        running.count().await;
    }

    async fn answer_heartbeats(&self) -> Infallible {
        match &self.0.health {
            Some(health) => health.pulse(self.0.name).answer().await,
            None => std::future::pending().await,
        }
    }

    async fn run_one<Run>(&self, key: K, work: &impl Fn(K) -> Run)
    where
        Run: Future<Output = Result<(), Failure>>,
    {
        let timer = self.0.seconds.start_timer();
        let run = AssertUnwindSafe(async { work(key.clone()).await }).catch_unwind();
        let outcome = match timeout(RUN_TIMEOUT, run).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_panic)) => Err(Failure::new("the run panicked")),
            Err(_) => Err(Failure::new(format!("the run took over {RUN_TIMEOUT:?}"))),
        };
        timer.observe_duration();
        let result = match outcome {
            Ok(()) => {
                self.update(|schedule| schedule.succeeded(key));
                "success"
            }
            Err(failure) => self.retry(key, &failure),
        };
        self.0.runs.with_label_values(&[result]).inc();
    }

    fn retry(&self, key: K, failure: &Failure) -> &'static str {
        let retry_in = self
            .update(|schedule| schedule.failed(key.clone(), failure.wait_at_least, Instant::now()));
        let (queue, error) = (self.0.name, failure.message.as_str());
        if failure.ignorable {
            tracing::debug!(queue, ?key, error, ?retry_in, "will retry");
            "ignorable_error"
        } else {
            tracing::warn!(queue, ?key, error, ?retry_in, "will retry");
            "error"
        }
    }

    fn update<T>(&self, change: impl FnOnce(&mut Schedule<K>) -> T) -> T {
        let mut schedule = self.0.schedule.lock();
        let output = change(&mut schedule);
        self.0.depth.set(schedule.waiting() as i64);
        output
    }
}

struct RequeueOnDrop<'a, K: Clone + Debug + Eq + Hash>(&'a Queue<K>);

impl<K: Clone + Debug + Eq + Hash> Drop for RequeueOnDrop<'_, K> {
    fn drop(&mut self) {
        self.0.update(Schedule::abandon_running);
    }
}
