//! `purser.gateway.v1.GatewayService`.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use purser_proto::gateway::v1::gateway_service_server::GatewayService;
use purser_proto::gateway::v1::{ListServicesRequest, ListServicesResponse, ServiceState};
use purser_service::{StatusHandle, error_chain};
use tonic::{Request, Response, Status};

use crate::sources::Source;

const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct GatewayApi {
    sources: Arc<[Source]>,
    own_status: StatusHandle,
}

impl GatewayApi {
    pub(crate) fn new(sources: Arc<[Source]>, own_status: StatusHandle) -> Self {
        Self { sources, own_status }
    }
}

#[tonic::async_trait]
impl GatewayService for GatewayApi {
    async fn list_services(
        &self,
        _: Request<ListServicesRequest>,
    ) -> Result<Response<ListServicesResponse>, Status> {
        let mut services = join_all(self.sources.iter().map(state_of)).await;
        let own = self.own_status.get();
        services.push(ServiceState {
            name: own.service.clone(),
            status: Some(own),
            ..ServiceState::default()
        });
        Ok(Response::new(ListServicesResponse { services }))
    }
}

async fn state_of(source: &Source) -> ServiceState {
    let (status, error) = match source.status(PATIENCE).await {
        Ok(status) => (Some(status), String::new()),
        Err(error) => (None, error_chain(&error)),
    };
    ServiceState { name: source.name().into(), url: source.url(), status, error }
}
