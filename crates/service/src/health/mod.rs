//! Liveness, the replica's own Lease, and what its Deployment is doing.
//!
//! ```text
//! tick ─► every work loop ─► live ─► Lease stamped ─► Lease read back ─► ready
//! ```
//!
//! Only the last steps need the API server, so an outage never causes a restart.

mod heartbeat;
mod lease;
mod replica;

use std::convert::Infallible;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tokio::time::{sleep, timeout, timeout_at};

pub use self::heartbeat::Pulse;
use self::heartbeat::{Beat, Heartbeat};
pub use self::lease::{FAILING_ANNOTATION, LEASE_ANNOTATION, LEASE_LABEL};
use self::lease::{Failing, OwnLease};
pub use self::replica::Lifecycle;
use self::replica::Replica;
use crate::readiness::{Checks, SHUTDOWN_CHECK};
use crate::{Check, Cluster, Readiness, ServiceFlags, Shutdown, error_chain};

const LEASE_CHECK: &str = "lease";
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const DELETE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Health(Arc<Shared>);

struct Shared {
    service: &'static str,
    heartbeat: Heartbeat,
    replica: Option<Replica>,
    lifecycle: watch::Sender<Lifecycle>,
    read_back: watch::Sender<ReadBack>,
    lease_check: OnceLock<Check>,
}

#[derive(Clone, Default)]
struct ReadBack {
    /// The last heartbeat that was found on the Lease.
    beat: Option<Beat>,
    error: Option<String>,
}

impl Health {
    pub(crate) fn new<const GRPC_PORT: u16, const HTTP_PORT: u16>(
        service: &'static str,
        flags: &ServiceFlags<GRPC_PORT, HTTP_PORT>,
        cluster: Option<&Cluster>,
        grpc_port: u16,
    ) -> Self {
        let replica = cluster.map(|it| Replica::new(it, flags.kubeconfig.is_some(), grpc_port));
        let pod = replica.as_ref().filter(|replica| replica.in_pod);
        let lifecycle =
            pod.map_or_else(Lifecycle::debug, |pod| pod.failed_lookup("not looked up yet".into()));
        Self(Arc::new(Shared {
            service,
            heartbeat: Heartbeat::new(flags.heartbeat_interval),
            replica,
            lifecycle: watch::Sender::new(lifecycle),
            read_back: watch::Sender::default(),
            lease_check: OnceLock::new(),
        }))
    }

    /// Makes liveness depend on the work loop `name`, for as long as the pulse is kept.
    pub fn pulse(&self, name: &'static str) -> Pulse {
        self.0.heartbeat.pulse(name)
    }

    /// Makes readiness depend on the Lease, for a service that is useless without the API server.
    pub fn require_fresh_lease(&self, readiness: &Readiness) {
        self.0.lease_check.get_or_init(|| readiness.check(LEASE_CHECK));
    }

    /// Five heartbeat intervals.
    pub fn idle_deadline(&self) -> Duration {
        self.0.heartbeat.deadline()
    }

    /// The facts of the last lookup, which is repeated at each heartbeat interval.
    pub fn lifecycle(&self) -> watch::Receiver<Lifecycle> {
        self.0.lifecycle.subscribe()
    }

    /// Looks the Deployment up now, as a service must before it acts on the answer. It works during
    /// shutdown too, and takes at most 10 s.
    pub async fn look_up_lifecycle(&self) -> Lifecycle {
        let Some(pod) = self.0.replica.as_ref().filter(|replica| replica.in_pod) else {
            return Lifecycle::debug();
        };
        let found = call(CALL_TIMEOUT, pod.look_up()).await;
        let found = found.unwrap_or_else(|error| pod.failed_lookup(error));
        let is_news =
            self.0.lifecycle.send_if_modified(|it| std::mem::replace(it, found.clone()) != found);
        if let Some(error) = found.error.as_ref().filter(|_| is_news) {
            tracing::warn!(error, "cannot read this pod's Deployment; assuming a rolling update");
        }
        found
    }

    /// Why the service is not live, if it is not.
    pub(crate) fn failure(&self) -> Option<String> {
        self.0.heartbeat.failure()
    }

    pub(crate) fn last_heartbeat(&self) -> Option<SystemTime> {
        self.0.heartbeat.last.borrow().map(|beat| beat.wall_time)
    }

    pub(crate) fn replica_name(&self) -> Option<&str> {
        self.0.replica.as_ref().map(|replica| replica.name.as_str())
    }

    /// Beats until `stop`, then deletes the Lease.
    pub(crate) async fn run(&self, readiness: &Readiness, stop: &Shutdown) {
        let Shared { service, heartbeat, replica, .. } = &*self.0;
        let Some(replica) = replica else {
            stop.run_until_cancelled(heartbeat.run()).await;
            return;
        };
        let mut lease = OwnLease::new(replica, service, heartbeat.deadline());
        tokio::select! {
            () = stop.cancelled() => {}
            never = heartbeat.run() => match never {},
            never = self.keep_stamping(&mut lease, readiness) => match never {},
            never = self.keep_judging_lease() => match never {},
            never = self.keep_looking_up() => match never {},
        }
        if let Err(error) = call(DELETE_TIMEOUT, lease.delete()).await {
            tracing::info!(lease = lease.name, error, "the health Lease is left behind");
        }
    }

    /// Stamps at each heartbeat, and when other checks fail than before.
    async fn keep_stamping(&self, lease: &mut OwnLease<'_>, readiness: &Readiness) -> Infallible {
        let (mut beats, mut checks) = (self.0.heartbeat.last.subscribe(), readiness.subscribe());
        loop {
            let (latest, stamped) = (*beats.borrow_and_update(), failing(&checks.borrow()));
            if let Some(beat) = latest
                && !self.stamp(lease, beat, &stamped).await
            {
                let _ = timeout(RETRY_PAUSE, beats.changed()).await;
                continue;
            }
            let other_checks_fail = async {
                let _ = checks.wait_for(|now| !failing(now).keys().eq(stamped.keys())).await;
            };
            tokio::select! {
                _ = beats.changed() => {}
                () = other_checks_fail => {}
            }
        }
    }

    async fn stamp(&self, lease: &mut OwnLease<'_>, beat: Beat, failing: &Failing) -> bool {
        let error = match call(CALL_TIMEOUT, lease.stamp(beat.wall_time, failing)).await {
            Ok(true) => None,
            Ok(false) => Some("something else rewrites it".into()),
            Err(error) => Some(error),
        };
        let before = self.0.read_back.borrow().clone();
        if let Some(error) = error.as_ref().filter(|_| error != before.error) {
            tracing::warn!(lease = lease.name, error, "cannot stamp the health Lease; retrying");
        }
        let stamped = error.is_none();
        let beat = if stamped { Some(beat) } else { before.beat };
        self.0.read_back.send_replace(ReadBack { beat, error });
        stamped
    }

    /// Apart from the stamping, so that a call which hangs cannot keep the service ready.
    async fn keep_judging_lease(&self) -> Infallible {
        let Some(check) = self.0.lease_check.get() else { return std::future::pending().await };
        let mut read_backs = self.0.read_back.subscribe();
        loop {
            let ReadBack { beat, error } = read_backs.borrow_and_update().clone();
            if let Some(beat) = beat.filter(|beat| beat.at.elapsed() < self.idle_deadline()) {
                check.pass();
                let _ = timeout_at(beat.at + self.idle_deadline(), read_backs.changed()).await;
            } else {
                check.fail(error.as_deref().unwrap_or("no fresh heartbeat has been read back"));
                let _ = read_backs.changed().await;
            }
        }
    }

    async fn keep_looking_up(&self) -> Infallible {
        let interval = self.0.heartbeat.interval;
        loop {
            let failed = self.look_up_lifecycle().await.error.is_some();
            sleep(if failed { interval.min(RETRY_PAUSE) } else { interval }).await;
        }
    }
}

impl fmt::Debug for Health {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Health").field("service", &self.0.service).finish_non_exhaustive()
    }
}

/// The Lease's own check is left out, since a Lease that can be stamped passes it. So is the drain,
/// since a write that raced the Lease's deletion could bring it back.
fn failing(checks: &Checks) -> Failing {
    let others = checks.iter().filter(|(name, _)| ![LEASE_CHECK, SHUTDOWN_CHECK].contains(name));
    others.filter_map(|(name, reason)| Some((*name, reason.clone()?))).collect()
}

async fn call<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, String> {
    let answer = timeout(limit, call).await.map_err(|_| "the API server did not answer in time")?;
    answer.map_err(|error| error_chain(&error))
}
