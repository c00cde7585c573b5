//! One service's listeners and shared state.

use std::convert::Infallible;

use axum::Router;
use axum::response::IntoResponse;
use axum::routing::MethodRouter;
use purser_proto::status::v1::status_service_server::StatusServiceServer;
use tonic::server::NamedService;
use tonic::service::Routes;

use crate::grpc::GrpcServer;
use crate::listener::Listener;
use crate::metrics::Metrics;
use crate::{Cluster, Error, Readiness, ServiceFlags, Shutdown, StatusHandle, http};

/// A service whose ports are bound, but which answers nothing until [`serve`](Self::serve).
pub struct Service {
    pub name: &'static str,
    pub cluster: Option<Cluster>,
    pub metrics: Metrics,
    pub readiness: Readiness,
    pub status: StatusHandle,
    pub shutdown: Shutdown,
    grpc: GrpcServer,
    http: Listener,
    pages: Router,
    metrics_page: MethodRouter,
}

impl Service {
    pub async fn bind<const GRPC_PORT: u16, const HTTP_PORT: u16>(
        name: &'static str,
        flags: &ServiceFlags<GRPC_PORT, HTTP_PORT>,
        shutdown: Shutdown,
    ) -> Result<Self, Error> {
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
        let counter = |limit| refused.with_label_values(&[limit]);
        let grpc =
            Listener::bind("--grpc-listen", flags.grpc_listen, counter("grpc_connections")).await?;
        let http =
            Listener::bind("--http-listen", flags.http_listen, counter("http_connections")).await?;

        let readiness = Readiness::default();
        let status = StatusHandle::new(name, readiness.clone());
        let service = Self {
            name,
            cluster,
            grpc: GrpcServer {
                listener: grpc,
                routes: Routes::default(),
                names: Vec::new(),
                refused,
            },
            http,
            pages: http::probes(readiness.clone()),
            metrics_page: http::own_metrics(metrics.clone()),
            metrics,
            readiness,
            status: status.clone(),
            shutdown,
        };
        Ok(service.with_grpc(StatusServiceServer::new(status)))
    }

    /// The cluster, for a service that has no job without one.
    pub fn required_cluster(&self) -> Result<Cluster, Error> {
        self.cluster.clone().ok_or(Error::NoCluster(self.name))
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
    pub fn with_pages(mut self, pages: Router) -> Self {
        self.pages = self.pages.merge(pages);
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
        tracing::info!(service = name, grpc = %grpc.listener.address, http = %http.address, "listening");
        let running = readiness.check("shutdown");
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
        let http = http::serve(http, pages.route("/metrics", metrics_page), &grpc_done);
        tokio::join!(grpc, draining, http).0
    }
}
