//! `purser.stats.v1.StatsService`.

mod backup;
mod error;
mod figures;
mod ingest;
mod list;
mod render;
mod rules;
mod stat;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::stream::BoxStream;
use prometheus::IntCounter;
use purser_proto::stats::v1::stats_service_server::StatsService;
use purser_proto::stats::v1::{
    GetPolicyStatsRequest, GetPolicyStatsResponse, ListPolicyStatsRequest, ListPolicyStatsResponse,
    PolicyFilter, RemovePolicyStatsRequest, RemovePolicyStatsResponse, ReportRequest,
    ReportResponse, WatchPolicyStatsRequest, WatchPolicyStatsResponse,
};
use purser_service::metrics::Metrics;
use purser_service::{Caller, Shutdown};
use purser_stats_core::PolicyKey;
use tokio::sync::Semaphore;
use tonic::{Request, Response, Status, Streaming};

pub(crate) use self::backup::BackupApi;
use self::error::ApiError;
use self::ingest::Ingest;
use self::render::Detail;
pub(crate) use self::rules::RPC_RULES;
use crate::store::Store;

const MAX_WATCHES: usize = 32;
/// Each builds a page of megabytes; more wait their turn.
const MAX_LISTS: usize = 4;

pub(crate) struct StatsApi {
    store: Store,
    ingest: Ingest,
    lists: Semaphore,
    watches: Arc<Semaphore>,
    refused_watches: IntCounter,
    shutdown: Shutdown,
}

impl StatsApi {
    pub(crate) fn new(
        store: Store,
        cluster: &str,
        metrics: &Metrics,
        shutdown: Shutdown,
    ) -> prometheus::Result<Self> {
        Ok(Self {
            ingest: Ingest::new(store.clone(), cluster, metrics)?,
            store,
            lists: Semaphore::new(MAX_LISTS),
            watches: Arc::new(Semaphore::new(MAX_WATCHES)),
            refused_watches: metrics
                .counter("purser_stats_watches_refused_total", "Watches refused at the limit.")?,
            shutdown,
        })
    }

    /// The one policy that a name means. Guessing between several could remove the wrong one.
    async fn find(
        &self,
        name: String,
        engine: Option<String>,
        cluster: Option<String>,
    ) -> Result<Arc<PolicyKey>, ApiError> {
        if name.is_empty() {
            return Err(ApiError::Argument("policy: must not be empty"));
        }
        let filter = PolicyFilter { name_contains: name, engine, cluster };
        let keys = list::matching(&self.store, &filter).await?.into_iter().map(|policy| policy.key);
        let mut found: Vec<_> = keys.filter(|key| *key.name == *filter.name_contains).collect();
        let distinct = |part: fn(&PolicyKey) -> &str| {
            let parts: BTreeSet<_> = found.iter().map(|key| part(key)).collect();
            (parts.len() > 1).then(|| parts.into_iter().take(10).map(Box::from).collect())
        };
        if let Some(engines) = distinct(|key| &key.engine) {
            return Err(ApiError::SeveralEngines(engines));
        }
        if let Some(clusters) = distinct(|key| &key.cluster) {
            return Err(ApiError::SeveralClusters(clusters));
        }
        found.pop().ok_or(ApiError::NotFound)
    }
}

#[tonic::async_trait]
impl StatsService for StatsApi {
    type ReportStreamStream = BoxStream<'static, Result<ReportResponse, Status>>;
    type WatchPolicyStatsStream = BoxStream<'static, Result<WatchPolicyStatsResponse, Status>>;

    async fn report(
        &self,
        request: Request<ReportRequest>,
    ) -> Result<Response<ReportResponse>, Status> {
        let caller = request.extensions().get::<Caller>().cloned();
        Ok(Response::new(self.ingest.submit(request.into_inner(), caller.as_ref())?.await?))
    }

    async fn report_stream(
        &self,
        request: Request<Streaming<ReportRequest>>,
    ) -> Result<Response<Self::ReportStreamStream>, Status> {
        let caller = request.extensions().get::<Caller>().cloned();
        Ok(Response::new(self.ingest.clone().stream(
            request.into_inner(),
            caller,
            self.shutdown.clone(),
        )))
    }

    async fn get_policy_stats(
        &self,
        request: Request<GetPolicyStatsRequest>,
    ) -> Result<Response<GetPolicyStatsResponse>, Status> {
        let request = request.into_inner();
        let key = self.find(request.policy, request.engine, request.cluster).await?;
        let stats = render::read(&self.store, vec![key], Detail::Full)
            .await?
            .pop()
            .ok_or(ApiError::NotFound)?;
        Ok(Response::new(GetPolicyStatsResponse { stats: Some(stats) }))
    }

    async fn list_policy_stats(
        &self,
        request: Request<ListPolicyStatsRequest>,
    ) -> Result<Response<ListPolicyStatsResponse>, Status> {
        let _turn = self.lists.acquire().await;
        Ok(Response::new(list::page(&self.store, request.get_ref()).await?))
    }

    async fn watch_policy_stats(
        &self,
        request: Request<WatchPolicyStatsRequest>,
    ) -> Result<Response<Self::WatchPolicyStatsStream>, Status> {
        let slot = self.watches.clone().try_acquire_owned().map_err(|_| {
            self.refused_watches.inc();
            ApiError::TooManyWatches(MAX_WATCHES)
        })?;
        let filter = request.into_inner().filter.unwrap_or_default();
        Ok(Response::new(watch::changes(self.store.clone(), filter, slot, self.shutdown.clone())))
    }

    async fn remove_policy_stats(
        &self,
        request: Request<RemovePolicyStatsRequest>,
    ) -> Result<Response<RemovePolicyStatsResponse>, Status> {
        let request = request.into_inner();
        let key = self.find(request.policy, request.engine, request.cluster).await?;
        if !self.store.remove(key.clone()).await.map_err(ApiError::from)? {
            return Err(ApiError::NotFound.into());
        }
        tracing::info!(policy = ?key.name, engine = ?key.engine, cluster = ?key.cluster, "removed a policy's figures");
        Ok(Response::new(RemovePolicyStatsResponse {}))
    }
}
