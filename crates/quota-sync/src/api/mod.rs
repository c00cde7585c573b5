//! `purser.quota.v1.QuotaService`.

mod check;
mod convert;

use std::sync::Arc;

use parking_lot::MutexGuard;
use prost::Message;
use purser_proto::quota::v1::quota_service_server::QuotaService;
use purser_proto::quota::v1::{
    self, CheckFitRequest, CheckFitResponse, GetQuotaRequest, GetQuotaResponse, GetStatusRequest,
    GetStatusResponse, ListQuotasRequest, ListQuotasResponse,
};
use purser_quota_core::{ObjectKey, QuotaTracker, SyncState};
use tonic::{Request, Response, Status};

use crate::Mode;
use crate::cluster_quota::ClusterQuotas;
use crate::resource_quota::state::ResourceQuotas;

const DEFAULT_PAGE: usize = 500;
const MAX_PAGE: usize = 1000;
/// A page ends once it passes this, well short of the 4 MiB that clients accept.
pub(crate) const PAGE_BYTES: usize = 1 << 20;
const MAX_CONSUMERS: u32 = 100;

pub(crate) struct Api(pub(crate) Arc<ResourceQuotas>, pub(crate) Option<Arc<ClusterQuotas>>);

impl Api {
    /// The tracker, if what it says about quotas can be believed.
    fn tracker(&self) -> Result<MutexGuard<'_, QuotaTracker>, Status> {
        if self.0.mode == Mode::Off {
            return Err(Status::failed_precondition("quota-sync runs with --resource-quotas=off"));
        }
        let tracker = self.0.tracker();
        match tracker.quotas_state() {
            SyncState::Synced => Ok(tracker),
            SyncState::Stale(error) => {
                Err(Status::unavailable(format!("cannot read quotas: {}", error.message)))
            }
            SyncState::Loading | SyncState::NotInstalled => {
                Err(Status::unavailable("quotas are still being listed"))
            }
        }
    }
}

#[tonic::async_trait]
impl QuotaService for Api {
    async fn get_status(
        &self,
        _: Request<GetStatusRequest>,
    ) -> Result<Response<GetStatusResponse>, Status> {
        let tracker = self.0.tracker();
        let (mode, (state, reason)) = match self.0.mode {
            Mode::Off => (v1::Mode::Off, convert::state(None)),
            Mode::Observe => (v1::Mode::Observe, convert::state(Some(tracker.quotas_state()))),
            Mode::Manage => (v1::Mode::Manage, convert::state(Some(tracker.quotas_state()))),
        };
        Ok(Response::new(GetStatusResponse {
            mode: mode.into(),
            strict: self.0.strict,
            writing: tracker.is_writing(),
            state: state.into(),
            reason,
            quotas: tracker.quota_keys(None, None).count() as u64,
            kinds: convert::kinds(tracker.kinds()),
        }))
    }

    async fn get_quota(
        &self,
        request: Request<GetQuotaRequest>,
    ) -> Result<Response<GetQuotaResponse>, Status> {
        let GetQuotaRequest { namespace, name, top_consumers } = request.into_inner();
        if namespace.is_empty() || name.is_empty() {
            return Err(Status::invalid_argument("namespace and name are both required"));
        }
        let (key, top) = (ObjectKey::new(&namespace, &name), consumers(top_consumers)?);
        match self.tracker()?.report(&key, top) {
            Some(report) => {
                Ok(Response::new(GetQuotaResponse { quota: Some(convert::quota(report)) }))
            }
            None => Err(Status::not_found(format!("there is no quota {:.330}", key.to_string()))),
        }
    }

    async fn list_quotas(
        &self,
        request: Request<ListQuotasRequest>,
    ) -> Result<Response<ListQuotasResponse>, Status> {
        let request = request.into_inner();
        let (top, after) = (consumers(request.top_consumers)?, page_start(&request.page_token)?);
        let namespace = Some(request.namespace.as_str()).filter(|it| !it.is_empty());
        let size = match request.page_size as usize {
            0 => DEFAULT_PAGE,
            size => size.min(MAX_PAGE),
        };
        let tracker = self.tracker()?;
        let mut keys = tracker.quota_keys(namespace, after.as_ref()).peekable();
        let (mut page, mut bytes) = (ListQuotasResponse::default(), 0);
        while let Some(key) = keys.next() {
            page.quotas.extend(tracker.report(key, top).map(convert::quota));
            bytes += page.quotas.last().map_or(0, Message::encoded_len);
            if (page.quotas.len() >= size || bytes > PAGE_BYTES) && keys.peek().is_some() {
                page.next_page_token = key.to_string();
                break;
            }
        }
        Ok(Response::new(page))
    }

    async fn check_fit(
        &self,
        request: Request<CheckFitRequest>,
    ) -> Result<Response<CheckFitResponse>, Status> {
        check::check_fit(&self.0.context, self.1.as_deref(), request.into_inner())
            .await
            .map(Response::new)
    }
}

fn consumers(asked: u32) -> Result<usize, Status> {
    count_within("top_consumers", asked, MAX_CONSUMERS)
}

pub(crate) fn count_within(field: &str, asked: u32, most: u32) -> Result<usize, Status> {
    if asked > most {
        return Err(Status::invalid_argument(format!("{field} is {asked}; the most is {most}")));
    }
    Ok(asked as usize)
}

fn page_start(token: &str) -> Result<Option<ObjectKey>, Status> {
    match token.split_once('/') {
        Some((namespace, name)) => Ok(Some(ObjectKey::new(namespace, name))),
        None if token.is_empty() => Ok(None),
        None => Err(Status::invalid_argument("page_token is not one that this service gave")),
    }
}
