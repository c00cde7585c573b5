//! ClusterQuota: one budget across namespaces. The protocol is [`purser_quota_core::cluster_quota`].
//!
//! ```text
//! API server ─► admission ─► ledgers ─► a ConfigMap for each quota      on every replica
//!                  ▲            ▲
//! watches ─► Replica ───────────┘
//!               └─► leader: status, shares, releases, webhook_config    on the leader
//! ```

mod admission;
mod api;
mod flags;
mod leader;
mod ledgers;
mod linger;
mod metrics;
mod replica;
mod resources;
mod state;
mod watches;
mod webhook_config;
mod work_queues;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use purser_controller::{Change, Collection, Informer};
use purser_quota_core::ChargeLifetime;
use purser_quota_core::cluster_quota::Replica;
use purser_service::tls::ServingCertificate;
use purser_service::{Check, HttpListener, Service, Shutdown, error_chain};
use tokio::time::{sleep, timeout};

use self::admission::{Admission, ConnectionDrain};
pub(crate) use self::api::ClusterQuotaApi;
pub use self::flags::WebhookFlags;
use self::leader::Leader;
use self::metrics::WebhookMetrics;
pub use self::resources::cluster_quota_crds;
pub(crate) use self::state::ClusterQuotas;
pub(crate) use self::webhook_config::ENTRY_SUFFIX;
pub use self::webhook_config::turn_off;
use self::webhook_config::{Pair, SECRET_NAME, Settings};
use self::work_queues::WorkQueues;
use crate::Error;
use crate::context::Context;

/// How long a stopping pod waits for another call, while the Service stops sending them to it.
const ENDPOINT_DRAIN: Duration = Duration::from_secs(5);
/// How long calls are still answered while the API server drops a removed webhook configuration.
const CONFIG_DRAIN: Duration = Duration::from_secs(1);
/// Half of the default --shutdown-timeout. The Lease, the last calls and their stats have the rest.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(10);

/// The webhook, bound and not yet served.
pub(crate) struct Webhook {
    pub(crate) quotas: Arc<ClusterQuotas>,
    pub(crate) leader: Arc<Leader>,
    admission: Arc<Admission>,
    listener: HttpListener,
    certificate: ServingCertificate,
    ready: Check,
}

impl Webhook {
    /// `None` if the flags give the API server no way to reach it.
    pub(crate) async fn bind(
        flags: &WebhookFlags,
        lifetime: ChargeLifetime,
        service: &Service,
        context: &Arc<Context>,
    ) -> Result<Option<Self>, Error> {
        let namespace = &context.controller.cluster.namespace;
        let Some(address) = flags.address(namespace) else {
            tracing::info!(
                "ClusterQuotas are not enforced without --webhook-service or --webhook-url"
            );
            return Ok(None);
        };
        let (certificate, metrics) =
            (ServingCertificate::default(), WebhookMetrics::new(&service.metrics)?);
        let quotas = Arc::new(ClusterQuotas::new(
            context.clone(),
            flags.exempt(namespace),
            Replica::new(lifetime, flags.queue_settings()),
            metrics.clone(),
        ));
        let settings = Settings::new(flags, address, service, &context.controller.cluster);
        let client_cas = flags.webhook_client_ca_file.as_deref();
        Ok(Some(Self {
            leader: Arc::new(Leader::new(
                quotas.clone(),
                WorkQueues::new(&service.metrics)?,
                settings,
            )),
            admission: Arc::new(Admission::new(
                quotas.clone(),
                metrics,
                service.refusals("webhook_bodies"),
            )),
            listener: service
                .https_listener(
                    "--webhook-listen",
                    flags.webhook_listen,
                    certificate.clone(),
                    client_cas,
                )
                .await?,
            quotas,
            certificate,
            ready: service.readiness.check("cluster-quotas"),
        }))
    }

    /// Serves until a while after `leading`, the replica's part in the election, has ended.
    pub(crate) async fn serve(self, leading: impl Future<Output = ()>) {
        let Self { quotas, leader, admission, listener, certificate, ready } = self;
        let _stop_the_writers = quotas.ledgers.stopped.drop_guard_ref();
        let (stop_listening, pairs) = (Shutdown::new(), Informer::default());
        let drain = Arc::<ConnectionDrain>::default();
        let routes = drain.announce_on(admission.router());
        let leave = async {
            leading.await;
            drain.begin();
            let last_call = async { drain.await_quiet(leave(&quotas, &leader).await).await };
            let _ = timeout(LEAVE_TIMEOUT, last_call).await;
            stop_listening.cancel();
        };
        let namespace = Some(&*quotas.context.controller.cluster.namespace);
        let secret = Collection::of::<Secret>(quotas.client(), namespace).named(SECRET_NAME).json();
        let pair = |secret, _: Option<&_>| webhook_config::serving_pair(&secret);
        let install = |change: Change<Pair>| {
            if let Some(Err(error)) =
                change.new.map(|it| certificate.replace(&it.certificate, &it.key))
            {
                tracing::warn!(error = error_chain(&error), "cannot use the webhook's certificate");
            }
        };
        tokio::select! {
            _ = async { tokio::join!(leave, listener.serve(routes, &stop_listening)) } => {}
            never = pairs.run(secret, pair, install) => match never {},
            never = Box::pin(watches::run(&quotas, &leader.queues)) => match never {},
            never = become_ready(&quotas, &pairs, ready) => match never {},
        }
    }
}

/// A replica joins the Service only once it can answer. It is ready without the CRD too.
async fn become_ready(
    quotas: &ClusterQuotas,
    certificates: &Informer<Pair>,
    ready: Check,
) -> Infallible {
    quotas.specs.hold_back(&ready).await;
    quotas.ledgers.watched.hold_back(&ready).await;
    certificates.hold_back(&ready).await;
    ready.fail("reading the version of Kubernetes");
    quotas.context.rules().await;
    ready.pass();
    std::future::pending().await
}

/// Removes the webhook configuration if no replica is to follow us. Returns how long to wait for a call.
async fn leave(quotas: &ClusterQuotas, leader: &Leader) -> Duration {
    let lifecycle = leader.settings.health.look_up_lifecycle().await;
    let is_called = !quotas.all().is_empty();
    if !(lifecycle.going_down || lifecycle.debug_mode) {
        return if is_called { ENDPOINT_DRAIN } else { Duration::ZERO };
    }
    let withdrawn = leader.settings.withdraw().await;
    if matches!(withdrawn, Ok(false)) && !is_called {
        return Duration::ZERO;
    }
    let left = match withdrawn {
        // Another replica may have removed it just now.
        Ok(false) => Ok(()),
        Ok(true) => leader::mark_stopped(quotas).await,
        Err(error) => Err(error),
    };
    if let Err(error) = left {
        tracing::warn!(error = error_chain(&error), "cannot finish removing the webhook");
    }
    if quotas.replica.read(|it| it.view().has_waiting_pods()) {
        tracing::warn!("if pods are left waiting for quota, `purser quota release` starts them");
        // Outside a cluster a stop is most often a restart, which must not empty the queues.
        if lifecycle.going_down {
            sleep(CONFIG_DRAIN).await;
            let _ = crate::release::release_all(quotas.client(), None).await;
        }
    }
    CONFIG_DRAIN
}
