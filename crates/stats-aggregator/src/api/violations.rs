//! `purser.stats.v1.ViolationService`.

use std::sync::Arc;

use kube::Client;
use purser_proto::stats::v1::violation_service_server::ViolationService;
use purser_proto::stats::v1::{
    self, CheckImpactRequest, CheckImpactResponse, ListStandingViolationsRequest,
    ListStandingViolationsResponse, ListViolationsRequest, ListViolationsResponse,
};
use purser_stats_core::history::{RecordKind, Selection};
use purser_stats_core::violations::{
    Action, StandingViolation, StoredViolation, ViolationFilter, ViolationRow,
};
use purser_stats_core::{Engine, Micros, PolicyKey, Source, TimeRange};
use tokio::sync::{Semaphore, watch};
use tonic::{Request, Response, Status};

use super::error::ApiError;
use super::figures::{precision, timestamp};
use super::list::page_size;
use super::range;
use crate::sources::Standing;
use crate::store::Store;

/// Each builds an answer of megabytes; more wait their turn.
const MAX_QUERIES: usize = 4;
/// How many rows one turn of the store reads, and how many turns one answer may take.
const ROWS_AT_ONCE: usize = 1000;
const MAX_TURNS: usize = 100;
pub(super) const BAD_TOKEN: ApiError =
    ApiError::Argument("page_token: is not one that this server gave");

pub(super) type Place = (Micros, i64);

pub(super) fn place(token: &str) -> Result<Option<Place>, ApiError> {
    let read = |(time, id): (&str, &str)| Some((time.parse().ok()?, id.parse().ok()?));
    (!token.is_empty()).then(|| token.split_once('_').and_then(read).ok_or(BAD_TOKEN)).transpose()
}

pub(super) fn page_token(next: Option<Place>) -> String {
    next.map(|(time, id)| format!("{time}_{id}")).unwrap_or_default()
}

pub(crate) struct ViolationApi {
    pub(super) store: Store,
    /// The cluster that `standing` and `client` are of.
    pub(super) cluster: Arc<str>,
    pub(super) standing: watch::Receiver<Standing>,
    pub(super) client: Option<Client>,
    turns: Semaphore,
}

impl ViolationApi {
    pub(crate) fn new(
        store: Store,
        cluster: &str,
        standing: watch::Receiver<Standing>,
        client: Option<Client>,
    ) -> Self {
        Self {
            store,
            cluster: cluster.into(),
            standing,
            client,
            turns: Semaphore::new(MAX_QUERIES),
        }
    }

    /// Up to `most` rows that are `wanted`, and where to go on if there may be more.
    pub(super) async fn rows(
        &self,
        filter: &ViolationFilter,
        (range, mut after): (TimeRange, Option<Place>),
        most: usize,
        wanted: impl Fn(&ViolationRow) -> bool,
    ) -> Result<(Vec<ViolationRow>, Option<Place>), ApiError> {
        let mut rows = Vec::new();
        for turn in (0..MAX_TURNS).filter(|_| !range.is_empty()) {
            let limit = if turn == 0 { ROWS_AT_ONCE.min(most + 1) } else { ROWS_AT_ONCE };
            let selection =
                Selection { kind: RecordKind::Violation, by: filter.lookup(), range, after, limit };
            let selected = self.store.select(selection, StoredViolation::from_record).await?;
            for (place, stored) in selected.found {
                if let Some(row) = filter.row(stored, range).filter(&wanted) {
                    if rows.len() == most {
                        return Ok((rows, after));
                    }
                    rows.push(row);
                }
                after = Some(place);
            }
            after = selected.next;
            if after.is_none() {
                break;
            }
        }
        Ok((rows, after))
    }

    async fn list(
        &self,
        request: ListViolationsRequest,
    ) -> Result<ListViolationsResponse, ApiError> {
        let (filter, asked) =
            (filter(request.filter)?, range::from_message(request.range.unwrap_or_default())?);
        let after = place(&request.page_token)?;
        let coverage = self.store.cover_violations(asked, filter.namespace.clone()).await?;
        let (mut rows, next) = self
            .rows(&filter, (coverage.range, after), page_size(request.page_size), |_| true)
            .await?;
        rows.sort_by_key(|row| std::cmp::Reverse(row.last));
        let gaps =
            range::gaps(&coverage, &[Source::Events, Source::Audit], filter.cluster.as_deref());
        let mut unanswerable =
            filter.unanswerable(&coverage, !self.store.options.omits_personal_data);
        if filter.action == Some(Action::Audit)
            && rows.is_empty()
            && self.is_about_kyverno(&filter).await?
        {
            unanswerable = Some("no source sees Kyverno's audits; its reports do, with --standing");
        }
        Ok(ListViolationsResponse {
            violations: rows.into_iter().map(violation).collect(),
            next_page_token: page_token(next),
            coverage: Some(range::to_message(coverage.range, &gaps, None)),
            damaged: range::damaged(&self.store.damage().await?, RecordKind::Violation, asked),
            unanswerable: unanswerable.unwrap_or_default().into(),
            notes: filter.notes(&coverage),
        })
    }

    async fn is_about_kyverno(&self, filter: &ViolationFilter) -> Result<bool, ApiError> {
        if filter.policy.is_none() && filter.engine.is_none() {
            return Ok(false);
        }
        let mut keys = self.store.policies().await?.into_iter().map(|it| it.key);
        Ok(keys.any(|it| {
            filter.matches_policy([&it.name, &it.engine, &it.cluster])
                && Engine::named(&it.engine).is_some_and(Engine::is_kyverno)
        }))
    }

    fn list_standing(
        &self,
        request: ListStandingViolationsRequest,
    ) -> Result<ListStandingViolationsResponse, ApiError> {
        let filter = filter(request.filter)?;
        if filter.user.is_some() || filter.action.is_some() {
            return Err(ApiError::Argument(
                "filter: a standing violation has no user and no action",
            ));
        } else if filter.cluster.as_deref().is_some_and(|it| *it != *self.cluster) {
            return Err(ApiError::Argument(
                "filter.cluster: only a cluster's own aggregator knows its standing violations",
            ));
        }
        let (index, has_reports) = match self.standing.borrow().clone() {
            Standing::NotWatched => return Err(ApiError::ReportsNotWatched),
            Standing::Unreadable(why) => return Err(ApiError::ReportsUnreadable(why)),
            Standing::Known { index, has_reports } => (index, has_reports),
        };
        let skipped = if request.page_token.is_empty() {
            0
        } else {
            request.page_token.parse().map_err(|_| BAD_TOKEN)?
        };
        let is_answered = has_reports
            || index
                .policies()
                .any(|it| filter.matches_policy([&it.name, &it.engine, &it.cluster]));
        let mut found = index.find(&filter).skip(skipped);
        let violations =
            Vec::from_iter(found.by_ref().take(page_size(request.page_size)).map(standing));
        let next_page_token =
            found.next().map(|_| (skipped + violations.len()).to_string()).unwrap_or_default();
        Ok(ListStandingViolationsResponse {
            violations,
            next_page_token,
            unanswerable: if is_answered {
                ""
            } else {
                "no policy reports are read, and no audited constraint matches"
            }
            .into(),
            unlisted: index.unlisted(&filter),
        })
    }
}

#[tonic::async_trait]
impl ViolationService for ViolationApi {
    async fn list_violations(
        &self,
        request: Request<ListViolationsRequest>,
    ) -> Result<Response<ListViolationsResponse>, Status> {
        let _turn = self.turns.acquire().await;
        Ok(Response::new(self.list(request.into_inner()).await?))
    }

    async fn list_standing_violations(
        &self,
        request: Request<ListStandingViolationsRequest>,
    ) -> Result<Response<ListStandingViolationsResponse>, Status> {
        Ok(Response::new(self.list_standing(request.into_inner())?))
    }

    async fn check_impact(
        &self,
        request: Request<CheckImpactRequest>,
    ) -> Result<Response<CheckImpactResponse>, Status> {
        let _turn = self.turns.acquire().await;
        Ok(Response::new(self.impact(request.into_inner()).await?))
    }
}

fn filter(message: Option<v1::ViolationFilter>) -> Result<ViolationFilter, ApiError> {
    let v1::ViolationFilter { policy, engine, cluster, namespace, workload, user, action } =
        message.unwrap_or_default();
    let unknown = || ApiError::Argument("filter.action: must be deny, warn, audit or fail-open");
    let action = action.map(|it| Action::named(&it).ok_or_else(unknown)).transpose()?;
    Ok(ViolationFilter { policy, engine, cluster, namespace, workload, user, action })
}

pub(super) fn violation(row: ViolationRow) -> v1::Violation {
    v1::Violation {
        policy: row.policy.name.into(),
        engine: row.policy.engine.into(),
        cluster: row.policy.cluster.into(),
        action: row.action.name().into(),
        namespace: row.namespace,
        workload: row.workload,
        user: row.user,
        message: row.message,
        count: row.count,
        precision: precision(row.precision),
        first_seen: Some(timestamp(row.first)),
        last_seen: Some(timestamp(row.last)),
        dry_run: row.is_dry_run,
    }
}

pub(super) fn standing(
    (policy, violation): (&PolicyKey, &StandingViolation),
) -> v1::StandingViolation {
    let StandingViolation { namespace, object, message } = violation.clone();
    v1::StandingViolation {
        policy: policy.name.to_string(),
        engine: policy.engine.to_string(),
        namespace,
        object,
        message: message.to_string(),
    }
}
