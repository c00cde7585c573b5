//! Whether a replica of the first release may be running. It serves only the per-quota paths, and
//! reads members only from the ledger.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use purser_controller::{Collection, Informer, SyncState};
use purser_service::health::LEASE_LABEL;
use tokio::sync::Notify;

use super::live::{self, Layout, WebhookConfig};
use super::settings::Settings;

/// A stopping replica deletes its health Lease, and then answers calls for up to 10 s more.
const LAST_CALLS: Duration = Duration::from_secs(15);

pub(super) struct OldReplicas {
    /// When the health Lease of each expires.
    leases: Informer<Timestamp>,
    /// When one was last known to run. The start of a term counts, as one may just have stopped.
    last_seen: Mutex<Instant>,
}

impl OldReplicas {
    pub(super) fn new() -> Self {
        Self { leases: Informer::default(), last_seen: Instant::now().into() }
    }

    pub(super) async fn watch(&self, settings: &Settings, changed: &Notify) -> Infallible {
        let expiry = |lease: Lease, _: Option<&_>| {
            let spec = lease.spec.filter(|spec| spec.acquire_time.is_none())?;
            spec.renew_time?
                .0
                .checked_add(SignedDuration::from_secs(spec.lease_duration_seconds?.into()))
                .ok()
        };
        let on_change = |_| {
            *self.last_seen.lock() = Instant::now();
            changed.notify_one();
        };
        let all = Collection::of::<Lease>(&settings.client, Some(&settings.namespace));
        self.leases
            .run(all.labels(&format!("{LEASE_LABEL}=quota-sync")).json(), expiry, on_change)
            .await
    }

    /// Waits until the Leases have been listed, or have failed to be.
    pub(super) async fn looked(&self) {
        self.leases.until(|state| *state != SyncState::Loading).await;
    }

    /// Why the per-quota layout is needed, if it is.
    pub(super) fn need_per_quota(&self, config: Option<&WebhookConfig>) -> Option<String> {
        let running = self.leases.read(|all| {
            all.range(..)
                .find(|(_, expiry)| ***expiry > Timestamp::now())
                .map(|it| it.0.name.clone())
        });
        if let Some(lease) = running {
            *self.last_seen.lock() = Instant::now();
            return Some(format!("the Lease {lease} is that of a replica of the first release"));
        }
        if live::is_downgrading(config?) {
            return Some("it has the annotation purser.dev/downgrade".into());
        }
        config.and_then(live::layout).filter(|it| *it == Layout::PerQuota)?;
        match self.leases.state().problem() {
            Some(error) => Some(format!("cannot tell which releases are running: {error}")),
            None => (self.last_seen.lock().elapsed() < LAST_CALLS)
                .then(|| "a replica of the first release may still be answering".into()),
        }
    }
}
