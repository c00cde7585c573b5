//! ClusterQuota: one budget across namespaces. The protocol is [`purser_quota_core::cluster_quota`].
//!
//! ```text
//! API server ─► admission ─► desk ─► ledger (a ConfigMap)      on every replica
//!                             ▲
//! watches ─► leader::count ───┘   leader::{status, shares}     on the leader
//!                                 registration
//! ```

mod admission;
mod api;
mod flags;
mod leader;
mod ledgers;
mod metrics;
mod resources;
mod shared;
mod store;
mod webhook_config;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use purser_controller::{Cache, Change, ObjectKey};
use purser_service::tls::ServingCertificate;
use purser_service::{Check, HttpListener, Service, Shutdown, error_chain};
use tokio::time::timeout;

use self::admission::ConnectionDrain;
pub(crate) use self::api::ClusterQuotaApi;
pub use self::flags::WebhookFlags;
pub use self::resources::cluster_quota_crds;
use self::resources::{ClusterQuota, QUOTA_LABEL};
pub(crate) use self::shared::ClusterQuotas;
use self::store::{Store, Stored};
use crate::Error;
use crate::state::State;

/// How long a stopping pod waits for another call, while the Service stops sending them to it.
const ENDPOINT_DRAIN: Duration = Duration::from_secs(5);
/// The same, while the API server drops a registration that was removed.
const REGISTRATION_DRAIN: Duration = Duration::from_secs(1);
/// Half of the default --shutdown-timeout. The Lease, the last calls and their stats have the rest.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(10);

/// The webhook, bound and not yet served.
pub(crate) struct Webhook {
    pub(crate) shared: Arc<ClusterQuotas>,
    listener: HttpListener,
    certificate: ServingCertificate,
    ready: Check,
}

impl Webhook {
    /// `None` if the flags give the API server no way to reach it.
    pub(crate) async fn bind(
        flags: &WebhookFlags,
        service: &Service,
        state: &Arc<State>,
    ) -> Result<Option<Self>, Error> {
        let Some(address) = flags.address(&state.controller.cluster.namespace) else {
            tracing::info!(
                "ClusterQuotas are not enforced without --webhook-service or --webhook-url"
            );
            return Ok(None);
        };
        let certificate = ServingCertificate::default();
        Ok(Some(Self {
            shared: Arc::new(ClusterQuotas::new(flags, address, service, state.clone())?),
            listener: service
                .https_listener("--webhook-listen", flags.webhook_listen, certificate.clone())
                .await?,
            certificate,
            ready: service.readiness.check("cluster-quotas"),
        }))
    }

    /// Serves until a while after `leading`, the replica's part in the election, has ended.
    pub(crate) async fn serve(self, leading: impl Future<Output = ()>) {
        let Self { shared, listener, certificate, ready } = self;
        let _stop_the_desks = shared.stopped.drop_guard_ref();
        let (drain, pairs) = (Shutdown::new(), Cache::default());
        let departure = Arc::<ConnectionDrain>::default();
        let routes = departure.announce_on(admission::router(shared.clone()));
        let leave = async {
            leading.await;
            departure.begin();
            let last_call = async { departure.await_quiet(shared.leave().await).await };
            let _ = timeout(LEAVE_TIMEOUT, last_call).await;
            drain.cancel();
        };
        let secret =
            ListParams::default().fields(&format!("metadata.name={}", webhook_config::SECRET_NAME));
        let pair = |secret| webhook_config::serving_pair(&secret);
        let install = |change: Change<ObjectKey, Arc<webhook_config::Pair>>| {
            if let Some(Err(error)) =
                change.new.map(|it| certificate.replace(&it.certificate, &it.key))
            {
                tracing::warn!(error = error_chain(&error), "cannot use the webhook's certificate");
            }
        };
        tokio::select! {
            _ = async { tokio::join!(leave, listener.serve(routes, &drain)) } => {}
            never = pairs.follow(shared.secrets.clone(), secret, pair, install) => match never {},
            never = shared.follow_quotas() => match never {},
            never = shared.follow_ledgers() => match never {},
            never = shared.become_ready(&pairs, ready) => match never {},
        }
    }
}

impl ClusterQuotas {
    /// The leader's work, for one term.
    pub(crate) async fn lead(self: &Arc<Self>) -> Infallible {
        // Boxed, here and within, as one future of them all would overflow the stack.
        Box::pin(leader::run(self)).await
    }

    async fn follow_quotas(self: &Arc<Self>) -> Infallible {
        let on_change = |Change { key, old, new }: Change<ObjectKey, Arc<ClusterQuota>>| {
            match new {
                Some(_) => drop(self.desk(&key.name)),
                None => self.close_desk(&key.name),
            }
            if old.as_deref().map(ClusterQuota::revision)
                != new.as_deref().map(ClusterQuota::revision)
            {
                self.desk_has_news(&key.name);
                self.specs_changed.send_replace(());
                self.selection_changed.send_replace(());
            }
            self.usage_changed.send_replace(());
        };
        let api = resources::quotas(self.state.client());
        self.quotas
            .follow(api, ListParams::default(), |it| Some(ClusterQuota::of(it)), on_change)
            .await
    }

    async fn follow_ledgers(&self) -> Infallible {
        let on_change = |Change { key, new, .. }: Change<ObjectKey, Arc<Stored>>| {
            let Some(quota) = Store::quota_of(&key) else { return };
            if let Some(desk) = self.open_desk(quota).filter(|_| new.is_none()) {
                desk.forget();
            }
            self.desk_has_news(quota);
            self.usage_changed.send_replace(());
        };
        let ledgers = ListParams::default().labels(QUOTA_LABEL);
        self.ledgers
            .follow(self.store.api.clone(), ledgers, |it| Some(Stored::of(it)), on_change)
            .await
    }

    fn desk_has_news(&self, quota: &str) {
        if let Some(desk) = self.open_desk(quota) {
            desk.moved.send_replace(());
            if self.read_counter(|_| ()).is_some() {
                desk.poked.notify_one();
            }
        }
    }

    /// A replica joins the Service only once it can answer. It is ready without the CRD too.
    async fn become_ready<T: PartialEq>(
        &self,
        certificates: &Cache<T>,
        ready: Check,
    ) -> Infallible {
        for mut states in
            [self.quotas.subscribe(), self.ledgers.subscribe(), certificates.subscribe()]
        {
            let _ = states
                .wait_for(|state| {
                    ready.fail(state.error.as_deref().unwrap_or("listing"));
                    state.synced || state.kind_missing
                })
                .await;
        }
        ready.pass();
        std::future::pending().await
    }

    /// Removes the registration if no replica is to follow us. Returns how long to wait for a call.
    async fn leave(&self) -> Duration {
        let lifecycle = self.health.look_up_lifecycle().await;
        let is_called = !self.all_quotas().is_empty();
        if !(lifecycle.going_down || lifecycle.debug_mode) {
            return if is_called { ENDPOINT_DRAIN } else { Duration::ZERO };
        }
        let left = match webhook_config::withdraw(self).await {
            Ok(false) if !is_called => return Duration::ZERO,
            // Another replica may have removed it just now.
            Ok(false) => Ok(()),
            Ok(true) => leader::mark_stopped(self).await,
            Err(error) => Err(error),
        };
        if let Err(error) = left {
            tracing::warn!(error = error_chain(&error), "cannot finish removing the webhook");
        }
        REGISTRATION_DRAIN
    }
}
