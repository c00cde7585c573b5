//! `purser.certs.v1.CertsService`.

mod explain;
mod list;
mod pod_requests;
mod summary;

use std::sync::Arc;

use jiff::Timestamp;
use purser_controller::SyncState;
use purser_proto::certs::v1 as proto;
use purser_proto::certs::v1::certs_service_server::CertsService;
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use crate::context::Context;

pub(crate) struct CertsApi {
    context: Arc<Context>,
    leading: watch::Receiver<bool>,
    started: Timestamp,
}

impl CertsApi {
    pub(crate) fn new(context: Arc<Context>, leading: watch::Receiver<bool>) -> Self {
        Self { context, leading, started: Timestamp::now() }
    }

    fn require_synced(&self) -> Result<(), Status> {
        match self.context.requests.state() {
            SyncState::Synced => Ok(()),
            SyncState::Stale(error) => {
                Err(Status::unavailable(format!("cannot watch requests: {}", error.message)))
            }
            _ => Err(Status::unavailable("requests are still being listed")),
        }
    }
}

#[tonic::async_trait]
impl CertsService for CertsApi {
    async fn get_summary(
        &self,
        _: Request<proto::GetSummaryRequest>,
    ) -> Result<Response<proto::GetSummaryResponse>, Status> {
        self.require_synced()?;
        let signers = summary::signers(&self.context);
        let (leader, start_time) = (*self.leading.borrow(), Some(time(self.started)));
        Ok(Response::new(proto::GetSummaryResponse { signers, leader, start_time }))
    }

    async fn list_requests(
        &self,
        query: Request<proto::ListRequestsRequest>,
    ) -> Result<Response<proto::ListRequestsResponse>, Status> {
        self.require_synced()?;
        list::page(&self.context, query.get_ref()).map(Response::new)
    }

    async fn explain_request(
        &self,
        query: Request<proto::ExplainRequestRequest>,
    ) -> Result<Response<proto::ExplainRequestResponse>, Status> {
        explain::request(&self.context, &query.get_ref().name).await.map(Response::new)
    }
}

fn time(time: Timestamp) -> prost_types::Timestamp {
    /// protobuf has no year 0, and a certificate may.
    const YEAR_1: i64 = -62_135_596_800;
    prost_types::Timestamp { seconds: time.as_second().max(YEAR_1), nanos: 0 }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_in_year_0_is_still_a_timestamp() {
        let sent = super::time("0000-01-01T00:00:00Z".parse().unwrap());
        assert_eq!(sent.to_string(), "0001-01-01T00:00:00Z");
    }
}
