//! One service's listeners and shared state.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::response::IntoResponse;
use axum::routing::MethodRouter;
use futures::future::OptionFuture;
use purser_proto::status::v1::status_service_server::StatusServiceServer;
use tonic::server::NamedService;
use tonic::service::Routes;

use crate::auth::layers::ReportGuard;
use crate::auth::viewer::{ViewerRules, identify};
use crate::auth::{self, Guard};
use crate::grpc::{self, GrpcServer};
use crate::health::Health;
use crate::http_listener::{self, HttpListener};
use crate::listener::Listener;
use crate::metrics::Metrics;
use crate::readiness::SHUTDOWN_CHECK;
use crate::tls::{Acceptor, ServingCertificate};
use crate::{
    Cluster, Credentials, Error, Readiness, RpcRules, ServerVersion, ServiceFlags, Shutdown,
    StatusHandle, http,
};

/// A service whose ports are bound, but which answers nothing until [`serve`](Self::serve).
pub struct Service {
    pub name: &'static str,
    pub cluster: Option<Cluster>,
    pub server_version: ServerVersion,
    /// The credentials for calling the other services.
    pub credentials: Credentials,
    pub metrics: Metrics,
    pub readiness: Readiness,
    pub health: Health,
    pub status: StatusHandle,
    pub shutdown: Shutdown,
    grpc: GrpcServer,
    http: HttpListener,
    /// The routes that the guard of pages does not cover.
    probes: Router,
    report_guard: ReportGuard,
    /// The guard of pages, and whether the port has TLS.
    page_guard: Option<(Arc<Guard>, bool)>,
    viewer_rules: ViewerRules,
    /// A further listener for the pages, on loopback.
    local: Option<HttpListener>,
    pages: Router,
    metrics_page: MethodRouter,
}

impl Service {
    pub async fn bind<const GRPC_PORT: u16, const HTTP_PORT: u16>(
        name: &'static str,
        flags: &ServiceFlags<GRPC_PORT, HTTP_PORT>,
        shutdown: Shutdown,
    ) -> Result<Self, Error> {
        let security = &flags.security;
        security.check(flags.grpc_listen, flags.http_listen)?;
        let cluster = if flags.no_cluster {
            None
        } else {
            Cluster::discover(flags.kubeconfig.as_deref(), flags.namespace.as_deref()).await?
        };
        let metrics = Metrics::default();
        metrics.register_process()?;
        let refused = metrics.counters(
            "purser_limit_refusals_total",
            "Connections and calls refused at a limit.",
            &["limit"],
        )?;
        let guard = Guard::new(name, security, cluster.as_ref(), &metrics)?;
        let (grpc_acceptor, http_acceptor) =
            (security.acceptor(grpc::PROTOCOL)?, security.acceptor(http_listener::PROTOCOL)?);
        let counter = |limit| refused.with_label_values(&[limit]);
        let grpc =
            Listener::bind("--grpc-listen", flags.grpc_listen, counter("grpc_connections")).await?;
        let http =
            Listener::bind("--http-listen", flags.http_listen, counter("http_connections")).await?;

        let readiness = Readiness::default();
        let health = Health::new(name, flags, cluster.as_ref(), grpc.address.port());
        let server_version = ServerVersion::unknown();
        let status = StatusHandle::new(
            name,
            readiness.clone(),
            health.clone(),
            grpc_acceptor.clone(),
            server_version.clone(),
        );
        let service = Self {
            name,
            cluster,
            server_version,
            credentials: security.peers.credentials(),
            report_guard: ReportGuard {
                guard: guard.clone(),
                has_tls: http_acceptor.has_tls(),
                is_exposed: security.is_exposed(flags.http_listen),
            },
            viewer_rules: ViewerRules {
                is_loopback: flags.http_listen.ip().to_canonical().is_loopback(),
                guard: guard.clone(),
                needs_tls: http_acceptor.has_tls() || security.is_exposed(flags.http_listen),
                is_strict: false,
            },
            local: None,
            page_guard: guard
                .clone()
                .filter(|_| security.http_auth)
                .map(|guard| (guard, http_acceptor.has_tls())),
            grpc: GrpcServer {
                acceptor: grpc_acceptor,
                guard,
                listener: grpc,
                routes: Routes::default(),
                names: Vec::new(),
                rules: RpcRules::default(),
                refused,
            },
            http: HttpListener::new(http, http_acceptor, security.tls_only),
            pages: Router::new(),
            probes: http::probes(readiness.clone(), health.clone()),
            metrics_page: http::own_metrics(metrics.clone()),
            metrics,
            readiness,
            health,
            status: status.clone(),
            shutdown,
        };
        Ok(service.with_grpc(StatusServiceServer::new(status)))
    }

    /// The cluster, for a service that has no job without one.
    pub fn required_cluster(&self) -> Result<Cluster, Error> {
        self.cluster.clone().ok_or(Error::NoCluster(self.name))
    }

    /// A further port that serves only HTTPS, as a webhook needs. `flag` names it in errors. With
    /// `client_cas`, a PEM file, it serves only callers whose certificates those CAs signed.
    pub async fn https_listener(
        &self,
        flag: &'static str,
        address: SocketAddr,
        certificate: ServingCertificate,
        client_cas: Option<&Path>,
    ) -> Result<HttpListener, Error> {
        let listener = Listener::bind(
            flag,
            address,
            self.grpc.refused.with_label_values(&["https_connections"]),
        )
        .await?;
        let acceptor = match client_cas {
            Some(cas) => Acceptor::for_clients_of(cas, certificate, http_listener::PROTOCOL)?,
            None => Acceptor::from_certificate(certificate, http_listener::PROTOCOL)?,
        };
        Ok(HttpListener::new(listener, acceptor, true)
            .with_header_timeout(http_listener::WEBHOOK_HEADER_TIMEOUT))
    }

    /// Also serves the pages at an address on loopback, where they need no login. `flag` names it in errors.
    pub async fn serve_pages_locally(
        &mut self,
        flag: &'static str,
        address: SocketAddr,
    ) -> Result<(), Error> {
        if !address.ip().to_canonical().is_loopback() {
            return Err(Error::NotLoopback(flag));
        }
        let listener = Listener::bind(flag, address, self.refusals("http_connections")).await?;
        self.local = Some(HttpListener::new(listener, Acceptor::Plain, false));
        Ok(())
    }

    /// Counts what the service refuses at a limit of its own.
    pub fn refusals(&self, limit: &'static str) -> prometheus::IntCounter {
        self.grpc.refused.with_label_values(&[limit])
    }

    /// Streams that the API serves must end at shutdown, or they hold up the drain.
    #[must_use]
    pub fn with_grpc<S>(mut self, api: S) -> Self
    where
        S: tower::Service<::http::Request<tonic::body::Body>, Error = Infallible>,
        S: NamedService + Clone + Send + Sync + 'static,
        S::Response: IntoResponse,
        S::Future: Send + 'static,
    {
        self.grpc.names.push(S::NAME);
        self.grpc.routes = self.grpc.routes.add_service(api);
        self
    }

    #[must_use]
    pub fn with_rpc_rules(mut self, rules: RpcRules) -> Self {
        self.grpc.rules = rules;
        self
    }

    /// Their requests carry a [`Viewer`](crate::Viewer).
    #[must_use]
    pub fn with_pages(mut self, pages: Router) -> Self {
        self.pages = self.pages.merge(pages);
        self
    }

    /// Adds HTTP routes that need the right to report.
    #[must_use]
    pub fn with_report_routes(mut self, routes: Router) -> Self {
        let guard = from_fn_with_state(self.report_guard.clone(), auth::layers::reports);
        self.probes = self.probes.merge(routes.route_layer(guard));
        self
    }

    /// Replaces the `/metrics` that shows only the process's own.
    #[must_use]
    pub fn with_metrics_page(mut self, page: MethodRouter) -> Self {
        self.metrics_page = page;
        self
    }

    /// Serves until shutdown, and returns once the calls in flight have ended.
    pub async fn serve(self) -> Result<(), Error> {
        let Self { name, metrics, readiness, shutdown, grpc, http, pages, metrics_page, .. } = self;
        tracing::info!(service = name, grpc = %grpc.listener.address, http = %http.address(), "listening");
        let running = readiness.check(SHUTDOWN_CHECK);
        running.pass();

        // Probes and scrapes are answered for as long as gRPC drains.
        let grpc_done = Shutdown::new();
        let grpc = async {
            let _done = grpc_done.drop_guard_ref();
            grpc.serve(&metrics, &readiness, &shutdown).await
        };
        let draining = async {
            grpc_done.run_until_cancelled(shutdown.cancelled()).await;
            running.fail("draining");
        };
        let local = self.local.map(|listener| {
            let rules =
                ViewerRules { is_loopback: true, is_strict: true, ..ViewerRules::default() };
            let pages = pages.clone().route("/metrics", metrics_page.clone());
            listener.serve(pages.layer(from_fn_with_state(rules, identify)), &grpc_done)
        });
        let mut pages = pages
            .layer(from_fn_with_state(self.viewer_rules, identify))
            .route("/metrics", metrics_page);
        if let Some(guard) = self.page_guard {
            pages = pages.layer(from_fn_with_state(guard, auth::layers::pages));
        }
        let http = http.serve(pages.merge(self.probes), &grpc_done);
        let version = self.server_version.follow(self.cluster.map(|it| it.client));
        let version = grpc_done.run_until_cancelled(Box::pin(version));
        tokio::join!(
            grpc,
            draining,
            http,
            OptionFuture::from(local),
            version,
            self.health.run(&readiness, &grpc_done)
        )
        .0
    }
}
