//! `purser.quota.v1.ClusterQuotaService`, and the part of ClusterQuotas in `CheckFit`.

mod report;

use std::collections::BTreeSet;
use std::sync::Arc;

use prost::Message;
use purser_proto::quota::v1::cluster_quota_service_server::ClusterQuotaService;
use purser_proto::quota::v1::{
    CountState, GetClusterQuotaRequest, GetClusterQuotaResponse, ListClusterQuotaWorkloadsRequest,
    ListClusterQuotaWorkloadsResponse, ListClusterQuotasRequest, ListClusterQuotasResponse,
};
use purser_quota_core::SyncState;
use purser_quota_core::cluster_quota::Limits;
use purser_quota_core::fit::{CountedQuota, QuotaToSurvey};
use tonic::{Request, Response, Status};

use super::resources::ClusterQuota;
use super::state::ClusterQuotas;
use crate::api::PAGE_BYTES;
use crate::context::unavailable;

const MAX_SHARES: u32 = 100;

/// The API. Its ClusterQuotas are absent when quota-sync has no webhook address.
pub(crate) struct ClusterQuotaApi(pub(crate) Option<Arc<ClusterQuotas>>);

impl ClusterQuotaApi {
    /// The quotas, or why they are not known.
    fn known(&self) -> Result<&ClusterQuotas, (CountState, String)> {
        let off = || {
            (CountState::Untracked, "quota-sync has no --webhook-service or --webhook-url".into())
        };
        let quotas = self.0.as_deref().ok_or_else(off)?;
        quotas.check_synced().map(|()| quotas)
    }

    fn named(&self, name: &str) -> Result<(&ClusterQuotas, Arc<ClusterQuota>), Status> {
        let quotas = self.known().map_err(|(state, reason)| match state {
            CountState::Untracked => Status::failed_precondition(reason),
            _ => Status::unavailable(reason),
        })?;
        let missing = || {
            Status::not_found(format!(
                "there is no ClusterQuota {:.70}",
                name.escape_debug().to_string()
            ))
        };
        Ok((quotas, quotas.get(name).ok_or_else(missing)?))
    }
}

#[tonic::async_trait]
impl ClusterQuotaService for ClusterQuotaApi {
    async fn get_cluster_quota(
        &self,
        request: Request<GetClusterQuotaRequest>,
    ) -> Result<Response<GetClusterQuotaResponse>, Status> {
        let GetClusterQuotaRequest { name, top_namespaces } = request.into_inner();
        let top = shares_asked(top_namespaces)?;
        let (quotas, quota) = self.named(&name)?;
        Ok(Response::new(GetClusterQuotaResponse {
            cluster_quota: Some(quotas.report(&quota, None, top)),
            namespaces: quotas.ledger_of(&name).members().cloned().collect(),
        }))
    }

    async fn list_cluster_quota_workloads(
        &self,
        request: Request<ListClusterQuotaWorkloadsRequest>,
    ) -> Result<Response<ListClusterQuotaWorkloadsResponse>, Status> {
        let ListClusterQuotaWorkloadsRequest { name, top } = request.into_inner();
        let ((quotas, quota), top) =
            (self.named(&name)?, crate::api::count_within("top", top, MAX_SHARES)?);
        let (reader, _turn) = quotas.context.reader().await;
        let ledger = quotas.ledger_of(&name);
        let limits = quota.limits().cloned().unwrap_or_default();
        let is_counted = quotas.is_counted(&quota)
            && limits.measures().keys().all(|it| ledger.used().contains_key(it));
        let survey = QuotaToSurvey {
            limits,
            used: ledger.used().clone(),
            namespaces: ledger.members().cloned().collect(),
            problem: (!is_counted).then(|| "its usage has not been counted yet".into()),
        };
        reader.workloads(survey, top).await.map(Response::new).map_err(unavailable)
    }

    async fn list_cluster_quotas(
        &self,
        request: Request<ListClusterQuotasRequest>,
    ) -> Result<Response<ListClusterQuotasResponse>, Status> {
        let ListClusterQuotasRequest { namespace, top_namespaces, page_token } =
            request.into_inner();
        let (top, namespace) =
            (shares_asked(top_namespaces)?, Some(namespace).filter(|it| !it.is_empty()));
        let known = match self.known() {
            Ok(known) => known,
            Err((state, reason)) => {
                return Ok(Response::new(ListClusterQuotasResponse {
                    state: state.into(),
                    reason,
                    ..Default::default()
                }));
            }
        };
        let mut quotas = known.all();
        quotas.retain(|quota| {
            let counts = |namespace| known.ledger_of(&quota.name).has_member(namespace);
            quota.name > page_token && namespace.as_deref().is_none_or(counts)
        });
        let mut page =
            ListClusterQuotasResponse { state: CountState::Synced.into(), ..Default::default() };
        let mut bytes = 0;
        for (index, quota) in quotas.iter().enumerate() {
            bytes += page
                .cluster_quotas
                .push_mut(known.report(quota, namespace.as_deref(), top))
                .encoded_len();
            if bytes > PAGE_BYTES && index + 1 < quotas.len() {
                page.next_page_token.clone_from(&quota.name);
                break;
            }
        }
        Ok(Response::new(page))
    }
}

impl ClusterQuotas {
    /// Each ClusterQuota with its usage, for a check of objects in these namespaces.
    pub(crate) fn counted(&self, namespaces: &BTreeSet<&str>) -> Result<Vec<CountedQuota>, Status> {
        match self.check_synced() {
            Ok(()) | Err((CountState::Untracked, _)) => {}
            Err((_, reason)) => return Err(Status::unavailable(reason)),
        }
        let counted = |quota: Arc<ClusterQuota>| {
            let (spec, ledger) = (quota.watched(&self.exempt)?, self.ledger_of(&quota.name));
            let limits =
                Limits { enforcement: quota.in_effect(&spec.limits), ..(*spec.limits).clone() };
            Some(CountedQuota::of_ledger(
                &quota.name,
                &limits,
                spec.selector,
                &ledger,
                self.replica.read(|it| it.view().queue_status(&quota.name, None)),
                namespaces,
            ))
        };
        Ok(self.all().into_iter().filter_map(counted).collect())
    }

    fn check_synced(&self) -> Result<(), (CountState, String)> {
        [self.specs.state(), self.ledgers.watched.state()].into_iter().try_for_each(|state| {
            Err(match state {
                SyncState::Synced => return Ok(()),
                SyncState::NotInstalled => {
                    (CountState::Untracked, "the ClusterQuota CRD is not installed".into())
                }
                SyncState::Stale(error) => {
                    (CountState::Stalled, format!("cannot read ClusterQuotas: {}", error.message))
                }
                SyncState::Loading => {
                    (CountState::Loading, "ClusterQuotas are still being listed".into())
                }
            })
        })
    }
}

fn shares_asked(asked: u32) -> Result<usize, Status> {
    crate::api::count_within("top_namespaces", asked, MAX_SHARES)
}
