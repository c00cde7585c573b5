//! The leader's work, in queues that do not wait for each other.
//!
//! Every new request is first judged in `requests`. One that is refused moves to `refused`, which has
//! fewer workers and a retry budget of its own, so a flood of them holds up nothing else. One that
//! needs a slow key moves to `signing`, where it waits for that key alone. Pods' requests have
//! three such queues of their own.
//!
//! A request whose name is not UTF-8, or takes about 60,000 bytes in a URL, cannot be written or
//! deleted.

mod authorize;
mod cleaner;
mod informers;
mod keys;
mod pod_requests;
mod requests;
mod rotations;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::IntGaugeVec;
use purser_certs_core::Signing;
use purser_controller::{Controller, Failure, ObjectKey, Queue};
use purser_service::Shutdown;
use purser_service::metrics::Metrics;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use self::authorize::Refusals;
pub(crate) use self::authorize::permission_held;
use self::keys::{KeyPermit, Keys};
use crate::audit::Decision;
use crate::context::Context;
use crate::signers::SignerRegistry;

const SIGNING_TIMEOUT: Duration = Duration::from_secs(10);
/// Well within the time that a queue gives a run.
const KEY_WAIT: Duration = Duration::from_secs(60);
const REFUSED_CALL_REMEDY: &str =
    "check csr-signer's roles, the cluster's admission policies and the request's size";

/// What became of a wait for a slow key.
enum Turn {
    Now(KeyPermit),
    Later,
    /// The signer cannot sign any more.
    NotReady,
}

/// The queue from which a request is being worked on.
enum Lane {
    Requests,
    Refused,
    Signing(KeyPermit),
}

pub(crate) struct Controllers<'a> {
    context: &'a Context,
    controller: &'a Controller,
    leading: watch::Receiver<bool>,
    requests: Queue<String>,
    refused: Queue<String>,
    signing: Queue<String>,
    cleaning: Queue<String>,
    statuses: Queue<String>,
    pods: Queue<ObjectKey>,
    pods_refused: Queue<ObjectKey>,
    pods_signing: Queue<ObjectKey>,
    rotations: Queue<String>,
    bundles: Queue<String>,
    refusals: Refusals,
    keys: Keys,
    /// The node and the name of each pending kubelet serving request.
    serving_requests: Mutex<BTreeSet<(String, String)>>,
    recheck_all_serving: AtomicBool,
    signers_changed: Notify,
    ca_expiry: IntGaugeVec,
    ca_ready: IntGaugeVec,
}

impl<'a> Controllers<'a> {
    pub(crate) fn new(
        context: &'a Context,
        controller: &'a Controller,
        metrics: &Metrics,
    ) -> prometheus::Result<Self> {
        Ok(Self {
            context,
            controller,
            leading: controller.elector.subscribe(),
            requests: controller.queue("requests")?,
            refused: controller.queue("refused")?,
            signing: controller.queue("signing")?,
            keys: Keys::new(controller.workers, SIGNING_TIMEOUT),
            cleaning: controller.queue("cleaning")?,
            statuses: controller.queue("signers")?,
            pods: controller.queue("pod-requests")?,
            pods_refused: controller.queue("pod-refused")?,
            pods_signing: controller.queue("pod-signing")?,
            rotations: controller.queue("rotations")?,
            bundles: controller.queue("trust-bundles")?,
            refusals: Refusals::default(),
            serving_requests: Mutex::default(),
            recheck_all_serving: AtomicBool::new(false),
            signers_changed: Notify::new(),
            ca_expiry: metrics.gauges(
                "purser_csr_replica_ca_expiration_timestamp_seconds",
                "When the CA that this replica holds for a signer expires.",
                &["signer"],
            )?,
            ca_ready: metrics.gauges(
                "purser_csr_replica_ca_ready",
                "Whether this replica could sign for a signer now.",
                &["signer"],
            )?,
        })
    }

    /// One term as the leader.
    pub(crate) async fn lead(&self, shutdown: &Shutdown) {
        // A standby queues nothing, since nothing would empty its queues. So catch up first.
        self.context.requests.read(|all| all.values().for_each(|csr| self.enqueue(csr)));
        self.context.signers().wanted.keys().for_each(|name| self.statuses.add(name.clone()));
        self.enqueue_pods(None, |_| true);
        self.served_changed(&SignerRegistry::default(), &self.context.signers());

        let synced = || self.context.requests.synced();
        let (all, few) = (self.controller.workers, self.controller.workers.div_ceil(4));
        tokio::join!(
            self.requests.run(all, synced(), shutdown, |name| self.decide(name, Lane::Requests)),
            self.refused.run(few, synced(), shutdown, |name| self.decide(name, Lane::Refused)),
            self.signing
                .run(usize::MAX, synced(), shutdown, |name| self.sign_in_turn(name, shutdown)),
            self.cleaning.run(few, synced(), shutdown, |name| self.clean(name)),
            self.statuses.run(1, async {}, shutdown, |name| self.write_status(name)),
            // A pod's request is judged by itself, so signing begins while the rest are being listed.
            self.pods.run(all, async {}, shutdown, |key| self.decide_pod(key, Lane::Requests)),
            self.pods_refused
                .run(few, async {}, shutdown, |key| self.decide_pod(key, Lane::Refused)),
            self.pods_signing
                .run(usize::MAX, async {}, shutdown, |key| self.sign_pod_in_turn(key, shutdown)),
            self.rotations.run(1, async {}, shutdown, |key| self.rotate(key)),
            self.bundles.run(few, async {}, shutdown, |place| self.publish_trust(place)),
        );
    }

    async fn await_key(&self, signer_name: &str, shutdown: &Shutdown) -> Turn {
        let ca = match self.context.signers().configs.get(signer_name).map(|it| &it.signing) {
            Some(Signing::Ready { ca, .. }) => ca.clone(),
            _ => return Turn::NotReady,
        };
        match shutdown.run_until_cancelled(timeout(KEY_WAIT, self.keys.permit(&ca))).await {
            Some(Ok(Some(permit))) => Turn::Now(permit),
            _ => Turn::Later,
        }
    }

    fn record(&self, decision: &Decision<'_>) {
        decision.record(&self.context.signers(), &self.context.totals, self.controller);
    }

    async fn write_status(&self, name: String) -> Result<(), Failure> {
        let signers = self.context.signers();
        if let (Some(custom), Some(wanted)) = (&self.context.custom, signers.wanted.get(&name)) {
            custom.write_status(&name, wanted, &self.controller.events).await?;
        }
        Ok(())
    }
}
