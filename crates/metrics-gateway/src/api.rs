//! `purser.gateway.v1.GatewayService`.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use purser_proto::gateway::v1::gateway_service_server::GatewayService;
use purser_proto::gateway::v1::{
    GetHealthRequest, GetHealthResponse, ListServicesRequest, ListServicesResponse, ServiceState,
};
use purser_service::error_chain;
use tokio::time::Instant;
use tonic::{Request, Response, Status};

use crate::Gateway;
use crate::sources::SourceService;

const TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct GatewayApi(pub(crate) Arc<Gateway>);

#[tonic::async_trait]
impl GatewayService for GatewayApi {
    async fn list_services(
        &self,
        _: Request<ListServicesRequest>,
    ) -> Result<Response<ListServicesResponse>, Status> {
        Ok(Response::new(list_services(&self.0).await))
    }

    async fn get_health(
        &self,
        request: Request<GetHealthRequest>,
    ) -> Result<Response<GetHealthResponse>, Status> {
        let GetHealthRequest { since, until } = request.into_inner();
        let no_cluster =
            || Status::failed_precondition("the gateway watches no cluster; give it --kubeconfig");
        let range =
            since.map_or(i64::MIN, |it| it.seconds)..until.map_or(i64::MAX, |it| it.seconds);
        Ok(Response::new(self.0.cluster.as_ref().ok_or_else(no_cluster)?.health(range)))
    }
}

pub(crate) async fn list_services(gateway: &Gateway) -> ListServicesResponse {
    let mut services = join_all(gateway.sources.iter().map(state_of)).await;
    services.push(ServiceState {
        name: crate::NAME.into(),
        status: Some(gateway.status.get()),
        ..ServiceState::default()
    });
    let (leases, leases_error) = match gateway.cluster.as_ref().map(|cluster| cluster.leases()) {
        Some(Ok(leases)) => (leases, String::new()),
        Some(Err(error)) => (Vec::new(), error),
        None => Default::default(),
    };
    ListServicesResponse { services, leases, leases_error }
}

async fn state_of(source: &SourceService) -> ServiceState {
    let (status, error) = match source.status(Instant::now() + TIMEOUT).await {
        Ok(status) => (Some(status), String::new()),
        Err(error) => (None, error_chain(&error)),
    };
    ServiceState { name: source.name().into(), url: source.url(), status, error }
}
