//! Leader election on a Lease.
//!
//! The renew deadline runs from before a renewal is sent, and the others' wait from after they see
//! it. As the deadline is the shorter, a leader stops before its lease can pass to another.
//!
//! Workers are part of the elector's future, so dropping it at the deadline stops them. If the Lease is
//! deleted, a replica that starts just then can lead beside the old leader until its next renewal.

mod claim;
mod flags;
mod lease;

use std::time::Duration;

use kube::Api;
use prometheus::IntGauge;
use purser_service::health::Health;
use purser_service::{Cluster, Service, Shutdown, StatusHandle, error_chain};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

pub use self::flags::ElectionFlags;
use self::lease::Candidate;
use crate::Error;

/// How long work may go on after shutdown begins. Short, since the next leader waits for it.
const DRAIN: Duration = Duration::from_millis(700);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Elector {
    flags: ElectionFlags,
    cluster: Cluster,
    service: &'static str,
    identity: String,
    shutdown: Shutdown,
    status: StatusHandle,
    health: Health,
    gauge: IntGauge,
    leading: watch::Sender<bool>,
}

impl Elector {
    pub(crate) fn new(
        service: &Service,
        cluster: Cluster,
        flags: &ElectionFlags,
        identity: String,
    ) -> Result<Self, Error> {
        if !flags.timing_is_safe() {
            return Err(Error::ElectionTiming);
        }
        let elector = Self {
            flags: flags.clone(),
            cluster,
            service: service.name,
            identity,
            shutdown: service.shutdown.clone(),
            status: service.status.clone(),
            health: service.health.clone(),
            gauge: service.metrics.gauge("purser_leader", "Whether this replica is the leader.")?,
            leading: watch::Sender::new(false),
        };
        elector.set_leading(false);
        Ok(elector)
    }

    /// Whether this replica leads now.
    pub fn subscribe(&self) -> watch::Receiver<bool> {
        self.leading.subscribe()
    }

    /// Calls `work` at the start of each term, and drops its future the moment that the term is in
    /// doubt; so `work` must not spawn tasks that write. Returns after shutdown, or when `work` ends.
    /// At shutdown `work` has a moment to finish before the Lease is released.
    pub async fn lead<Work: Future<Output = ()>>(&self, work: impl FnMut() -> Work) {
        // A standby runs no queue, so this is the loop that its heartbeat passes through.
        tokio::select! {
            () = self.serve_terms(work) => {}
            never = self.health.pulse("election").answer() => match never {},
        }
    }

    async fn serve_terms<Work: Future<Output = ()>>(&self, mut work: impl FnMut() -> Work) {
        if !self.flags.leader_elect {
            self.set_leading(true);
            self.until_drained(work()).await;
            return self.set_leading(false);
        }
        let mut candidate = self.candidate();
        while let Some(renewed) =
            self.shutdown.run_until_cancelled(self.campaign(&mut candidate)).await
        {
            tracing::info!(lease = candidate.name, identity = self.identity, "leading");
            self.set_leading(true);
            // Biased, so that a process which wakes from a pause sees the deadline before it works.
            let lost = tokio::select! {
                biased;
                () = self.renew_until_lost(&mut candidate, renewed) => true,
                () = self.until_drained(work()) => false,
            };
            self.set_leading(false);
            if !lost {
                return release(&mut candidate).await;
            }
            tracing::warn!(lease = candidate.name, "lost the lease; work has stopped");
        }
    }

    fn candidate(&self) -> Candidate {
        let flags = &self.flags;
        let namespace =
            flags.leader_elect_resource_namespace.as_ref().unwrap_or(&self.cluster.namespace);
        let name = flags
            .leader_elect_resource_name
            .clone()
            .unwrap_or_else(|| format!("purser-{}", self.service));
        let api = Api::namespaced(self.cluster.client.clone(), namespace);
        Candidate::new(api, name, self.identity.clone(), flags.leader_elect_lease_duration)
    }

    /// Returns the time at which the winning try began.
    async fn campaign(&self, candidate: &mut Candidate) -> Instant {
        let mut last_error = String::new();
        loop {
            let began = Instant::now();
            match timeout(self.flags.leader_elect_renew_deadline, candidate.claim()).await {
                Ok(Ok(true)) => return began,
                Ok(Ok(false)) => last_error.clear(),
                Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
                Ok(Err(error)) => warn_once(&mut last_error, error_chain(&error), &candidate.name),
                Err(_) => warn_once(&mut last_error, "no answer".into(), &candidate.name),
            }
            sleep_until(began + self.flags.leader_elect_retry_period).await;
        }
    }

    async fn renew_until_lost(&self, candidate: &mut Candidate, mut renewed: Instant) {
        loop {
            let deadline = renewed + self.flags.leader_elect_renew_deadline;
            let renewal = self.renew(candidate);
            match checked_before_each_poll(deadline, renewal).await {
                Some(Some(began)) => renewed = began,
                _ => return,
            }
        }
    }

    /// Tries until the Lease is renewed, and returns when that try began; `None` if another holds it.
    async fn renew(&self, candidate: &mut Candidate) -> Option<Instant> {
        let mut last_error = String::new();
        loop {
            sleep(self.flags.leader_elect_retry_period).await;
            let began = Instant::now();
            // One stuck connection must leave time for another try.
            match timeout(self.flags.leader_elect_renew_deadline / 2, candidate.claim()).await {
                Ok(Ok(held)) => return held.then_some(began),
                Ok(Err(error)) => warn_once(&mut last_error, error_chain(&error), &candidate.name),
                Err(_) => warn_once(&mut last_error, "no answer".into(), &candidate.name),
            }
        }
    }

    async fn until_drained(&self, work: impl Future<Output = ()>) {
        let drained = async {
            self.shutdown.cancelled().await;
            sleep(DRAIN).await;
        };
        tokio::select! {
            () = work => {}
            () = drained => {}
        }
    }

    fn set_leading(&self, leading: bool) {
        self.leading.send_replace(leading);
        self.status.set_leader(leading);
        self.gauge.set(leading.into());
    }
}

/// Like `timeout_at`, but reads the clock itself: after a pause, tokio may wake a task for its
/// sockets before it has looked at its timers.
async fn checked_before_each_poll<T>(
    deadline: Instant,
    future: impl Future<Output = T>,
) -> Option<T> {
    let mut timed = std::pin::pin!(timeout_at(deadline, future));
    std::future::poll_fn(|cx| {
        if Instant::now() >= deadline {
            return std::task::Poll::Ready(None);
        }
        timed.as_mut().poll(cx).map(Result::ok)
    })
    .await
}

async fn release(candidate: &mut Candidate) {
    let error = match timeout(RELEASE_TIMEOUT, candidate.release()).await {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error_chain(&error),
        Err(_) => "no answer".into(),
    };
    tracing::warn!(lease = candidate.name, error, "cannot release the lease; it will expire");
}

fn warn_once(last_error: &mut String, error: String, lease: &str) {
    if *last_error != error {
        tracing::warn!(lease, error, "cannot claim the lease; retrying");
        *last_error = error;
    }
}
