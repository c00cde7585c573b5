//! The gRPC listener: health, reflection, and the layers around every call.

mod framing;
mod limits;
mod observe;

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::any_service;
use futures::{Stream, StreamExt};
use prometheus::IntCounterVec;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower::ServiceBuilder;

use self::limits::Limits;
use self::observe::Observer;
use crate::auth::{self, Guard};
use crate::listener::Listener;
use crate::metrics::Metrics;
use crate::readiness::all_pass;
use crate::rpc_rules::{REFLECTION_SERVICES, RpcRules};
use crate::tls::{Accepted, Acceptor};
use crate::{Error, Readiness, Shutdown};

const KEEPALIVE: Duration = Duration::from_secs(30);
const MAX_FRAME_BYTES: u32 = 256 * 1024;
pub(crate) const PROTOCOL: &str = "h2";
/// A certificate is verified once for its connection, so the connection must not last.
const AUTHENTICATED_AGE: Duration = Duration::from_secs(3600);
const MAX_STREAMS_PER_CONNECTION: u32 = 256;
const HEALTH_SERVICE: &str = "grpc.health.v1.Health";

pub(crate) struct GrpcServer {
    pub(crate) listener: Listener,
    pub(crate) acceptor: Acceptor,
    pub(crate) guard: Option<Arc<Guard>>,
    pub(crate) routes: Routes,
    pub(crate) names: Vec<&'static str>,
    pub(crate) rules: RpcRules,
    pub(crate) refused: IntCounterVec,
}

impl GrpcServer {
    pub(crate) async fn serve(
        self,
        metrics: &Metrics,
        readiness: &Readiness,
        shutdown: &Shutdown,
    ) -> Result<(), Error> {
        let Self { listener, acceptor, guard, routes, names, rules, refused } = self;
        let api = Limits::new(limits::API_CALLS, &refused).with_rules(rules);
        let observer = Arc::new(Observer::new(metrics, &names)?);
        // Callers are known before they take a slot, so that strangers cannot use them up.
        let guarded = |limits| {
            ServiceBuilder::new()
                .layer(from_fn_with_state(observer.clone(), observe::observe))
                .layer(from_fn(limits::deadline))
                .layer(from_fn_with_state((guard.clone(), rules), auth::layers::grpc))
                .layer(from_fn_with_state(limits, limits::admit))
        };
        // Reflection needs no right and health no credentials, so each has small limits of its own.
        // Health is thereby also answered under overload.
        let open = || Limits::new(limits::OPEN_CALLS, &refused).for_small_messages();
        let reflection = Routes::new(reflection(&names).build_v1()?)
            .add_service(reflection(&names).build_v1alpha()?);
        let reflection = reflection.into_axum_router().layer(guarded(open()));
        let (health, health_service) = tonic_health::server::health_reporter();
        let probes = Routes::new(health_service)
            .into_axum_router()
            .layer(from_fn_with_state(open(), limits::admit));
        let mut routes = routes.into_axum_router().layer(guarded(api));
        for (service, router) in [
            (REFLECTION_SERVICES[0], &reflection),
            (REFLECTION_SERVICES[1], &reflection),
            (HEALTH_SERVICE, &probes),
        ] {
            routes = routes.route(&format!("/{service}/{{method}}"), any_service(router.clone()));
        }
        let routes = Routes::from(routes);

        let mut server = Server::builder();
        if guard.is_some() {
            // With no grace period: given one, tonic cuts the connection without saying goodbye.
            server = server.max_connection_age(AUTHENTICATED_AGE);
        }
        let server = server
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(KEEPALIVE))
            .max_frame_size(MAX_FRAME_BYTES)
            .add_routes(routes)
            .serve_with_incoming_shutdown(incoming(listener, &acceptor), shutdown.cancelled());
        // Health starts as SERVING, so it is corrected before the first connection is taken.
        set_health(&health, &names, readiness.is_ready()).await;
        let mirror = async {
            mirror_readiness(health, &names, readiness, shutdown).await;
            Ok(())
        };
        tokio::try_join!(server, mirror)?;
        Ok(())
    }
}

/// Handshakes run side by side, and the listener bounds how many.
fn incoming(
    listener: Listener,
    acceptor: &Acceptor,
) -> impl Stream<Item = Result<Accepted, Infallible>> {
    let connections = futures::stream::unfold(listener, async |mut listener| {
        Some((listener.accept().await, listener))
    });
    connections
        .map(async |connection| acceptor.accept(connection).await?.await_http2_preface().await)
        .buffer_unordered(usize::MAX)
        .filter_map(|accepted| {
            let accepted =
                accepted.inspect_err(|error| tracing::debug!(%error, "a handshake failed")).ok();
            ready(accepted.filter(|accepted| accepted.transport.tls == acceptor.has_tls()).map(Ok))
        })
}

fn reflection(names: &[&'static str]) -> tonic_reflection::server::Builder<'static> {
    let builder = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(purser_proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        .with_service_name(HEALTH_SERVICE);
    names.iter().fold(builder, |builder, name| builder.with_service_name(*name))
}

async fn mirror_readiness(
    mut health: HealthReporter,
    names: &[&str],
    readiness: &Readiness,
    shutdown: &Shutdown,
) {
    let mut checks = readiness.subscribe();
    checks.mark_changed();
    while let Some(Ok(())) = shutdown.run_until_cancelled(checks.changed()).await {
        let ready = all_pass(&checks.borrow_and_update());
        set_health(&health, names, ready).await;
    }
    set_health(&health, names, false).await;
    // Ends the Watch streams, which would otherwise hold up the drain.
    for name in names.iter().chain(&[""]) {
        health.clear_service_status(name).await;
    }
}

async fn set_health(health: &HealthReporter, names: &[&str], ready: bool) {
    let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
    for name in names.iter().chain(&[""]) {
        health.set_service_status(name, status).await;
    }
}
