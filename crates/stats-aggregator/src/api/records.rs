//! `purser.stats.v1.RecordService`.

use std::sync::Arc;

use purser_proto::stats::v1::record_service_server::RecordService;
use purser_proto::stats::v1::{
    ListCertificatesRequest, ListCertificatesResponse, ListUsageRequest, ListUsageResponse,
    ReportCertificatesRequest, ReportCertificatesResponse, ReportUsageRequest, ReportUsageResponse,
};
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status};

use super::error::ApiError;
use crate::store::Store;

/// Each builds an answer of megabytes; more wait their turn.
const MAX_QUERIES: usize = 2;
const MAX_CLUSTER_BYTES: usize = 253;

pub(crate) struct RecordApi {
    pub(super) store: Store,
    /// The cluster of reports that name none.
    cluster: Arc<str>,
    turns: Semaphore,
}

impl RecordApi {
    pub(crate) fn new(store: Store, cluster: &str) -> Self {
        Self { store, cluster: cluster.into(), turns: Semaphore::new(MAX_QUERIES) }
    }

    pub(super) fn cluster(&self, given: &str) -> Result<String, ApiError> {
        match given.len() {
            0 => Ok(self.cluster.to_string()),
            1..=MAX_CLUSTER_BYTES => Ok(given.into()),
            _ => Err(ApiError::Argument("cluster: may have at most 253 bytes")),
        }
    }
}

#[tonic::async_trait]
impl RecordService for RecordApi {
    async fn report_usage(
        &self,
        request: Request<ReportUsageRequest>,
    ) -> Result<Response<ReportUsageResponse>, Status> {
        Ok(Response::new(self.add_usage(request.into_inner()).await?))
    }

    async fn list_usage(
        &self,
        request: Request<ListUsageRequest>,
    ) -> Result<Response<ListUsageResponse>, Status> {
        let _turn = self.turns.acquire().await;
        Ok(Response::new(self.sum_usage(request.into_inner()).await?))
    }

    async fn report_certificates(
        &self,
        request: Request<ReportCertificatesRequest>,
    ) -> Result<Response<ReportCertificatesResponse>, Status> {
        self.add_certificates(request.into_inner()).await?;
        Ok(Response::new(ReportCertificatesResponse {}))
    }

    async fn list_certificates(
        &self,
        request: Request<ListCertificatesRequest>,
    ) -> Result<Response<ListCertificatesResponse>, Status> {
        let _turn = self.turns.acquire().await;
        Ok(Response::new(self.find_certificates(request.into_inner()).await?))
    }
}
