//! `purser.stats.v1.StatsService`.

mod backfill;
mod backup;
mod certificates;
mod error;
mod figures;
mod impact;
mod ingest;
mod list;
mod periods;
mod range;
mod ranking;
mod records;
mod render;
mod rules;
mod stall;
mod stat;
mod usage;
mod violations;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::stream::BoxStream;
use prometheus::IntCounter;
use purser_proto::stats::v1::stats_service_server::StatsService;
use purser_proto::stats::v1::{
    GetPolicyStatsRequest, GetPolicyStatsResponse, ListPolicyStatsRequest, ListPolicyStatsResponse,
    PolicyFilter, PolicyStats, RemovePolicyStatsRequest, RemovePolicyStatsResponse, ReportRequest,
    ReportResponse, WatchPolicyStatsRequest, WatchPolicyStatsResponse,
};
use purser_service::metrics::Metrics;
use purser_service::{Caller, Shutdown};
use purser_stats_core::PolicyKey;
use tokio::sync::Semaphore;
use tokio::sync::watch::Receiver;
use tonic::{Request, Response, Status, Streaming};

pub use self::backfill::{PastReports, backfill};
pub(crate) use self::backup::BackupApi;
use self::error::ApiError;
use self::ingest::Ingest;
use self::list::Lists;
use self::periods::Periods;
pub(crate) use self::records::RecordApi;
use self::render::Detail;
pub(crate) use self::rules::RPC_RULES;
pub(crate) use self::violations::ViolationApi;
use crate::sources::Standing;
use crate::store::Store;

const MAX_WATCHES: usize = 32;

pub(crate) struct StatsApi {
    store: Store,
    ingest: Ingest,
    lists: Lists,
    standing: Receiver<Standing>,
    watches: Arc<Semaphore>,
    refused_watches: IntCounter,
    shutdown: Shutdown,
}

impl StatsApi {
    pub(crate) fn new(
        store: Store,
        cluster: &str,
        standing: Receiver<Standing>,
        metrics: &Metrics,
        shutdown: Shutdown,
    ) -> prometheus::Result<Self> {
        Ok(Self {
            ingest: Ingest::new(store.clone(), cluster, metrics)?,
            store,
            lists: Lists::new(),
            standing,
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
        let keys =
            ranking::matching(&self.store, &filter).await?.into_iter().map(|policy| policy.key);
        the_only(keys.filter(|key| *key.name == *filter.name_contains).collect())?
            .ok_or(ApiError::NotFound)
    }

    async fn get_in_range(
        &self,
        request: GetPolicyStatsRequest,
    ) -> Result<GetPolicyStatsResponse, ApiError> {
        let GetPolicyStatsRequest { policy, engine, cluster, range } = request;
        let key = match (self.find(policy.clone(), engine.clone(), cluster.clone()).await, engine) {
            (Err(ApiError::NotFound), Some(engine)) => {
                let cluster = cluster.as_deref().unwrap_or(self.ingest.cluster()).into();
                PolicyKey { name: policy.into(), engine: engine.into(), cluster }.into()
            }
            (found, _) => found?,
        };
        let asked = range::from_message(range.unwrap_or_default())?;
        let mut periods = Periods::covering(&self.store, asked, Some(&key.cluster)).await?;
        let history = periods.of_one(&self.store, &key).await?;
        let stats = periods.with_each_period(&key, &history);
        stats.admission.as_ref().or(stats.background_scan.as_ref()).ok_or(ApiError::NotFound)?;
        Ok(GetPolicyStatsResponse {
            stats: Some(stats),
            coverage: Some(periods.to_message()),
            notes: periods.coverage.notes,
        })
    }

    fn add_standing<'a>(&self, policies: impl IntoIterator<Item = &'a mut PolicyStats>) {
        let standing = self.standing.borrow().clone();
        for (stats, index) in policies.into_iter().zip(standing.index().into_iter().cycle()) {
            let [name, engine, cluster] =
                [&stats.policy, &stats.engine, &stats.cluster].map(|it| it.as_str().into());
            stats.standing_violations = index.total(&PolicyKey { name, engine, cluster });
        }
    }
}

/// Fails if the keys differ, and says what would tell them apart.
fn the_only(mut found: Vec<Arc<PolicyKey>>) -> Result<Option<Arc<PolicyKey>>, ApiError> {
    let distinct = |part: fn(&PolicyKey) -> &str| {
        let parts: BTreeSet<_> = found.iter().map(|key| part(key)).collect();
        (parts.len() > 1).then(|| parts.into_iter().take(10).map(Box::from).collect())
    };
    let error = distinct(|key| &key.engine)
        .map(ApiError::SeveralEngines)
        .or_else(|| distinct(|key| &key.cluster).map(ApiError::SeveralClusters))
        .or_else(|| distinct(|key| &key.name).map(ApiError::SeveralNames));
    error.map_or_else(|| Ok(found.pop()), Err)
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
        let mut answer = if request.range.is_some() {
            self.get_in_range(request).await?
        } else {
            let key = self.find(request.policy, request.engine, request.cluster).await?;
            let stats = render::read(&self.store, vec![key], Detail::Full).await?.pop();
            GetPolicyStatsResponse {
                stats: Some(stats.ok_or(ApiError::NotFound)?),
                ..Default::default()
            }
        };
        self.add_standing(&mut answer.stats);
        Ok(Response::new(answer))
    }

    async fn list_policy_stats(
        &self,
        request: Request<ListPolicyStatsRequest>,
    ) -> Result<Response<ListPolicyStatsResponse>, Status> {
        let mut page = self.lists.page(&self.store, request.into_inner()).await?;
        self.add_standing(&mut page.policies);
        Ok(Response::new(page))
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
        let changes = watch::changes(self.store.clone(), filter, slot, self.shutdown.clone());
        Ok(Response::new(stall::unless_stalled(changes)))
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
