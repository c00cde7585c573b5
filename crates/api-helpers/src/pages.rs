//! Pages through a List RPC.

use purser_proto::{certs, quota, stats};
use purser_transport::Channel;
use tonic::Status;

/// The request of an RPC that takes a `page_token` and answers with a `next_page_token`.
pub trait ListRequest {
    type Page;

    /// Fetches a page and moves on to the next. Also returns whether that page was the last.
    fn fetch(
        &mut self,
        channel: Channel,
    ) -> impl Future<Output = Result<(Self::Page, bool), Status>> + Send;
}

pub struct Pages<R> {
    /// May be changed between pages, as to ask for a smaller one.
    pub request: R,
    /// `None` after the last page.
    channel: Option<Channel>,
}

impl<R: ListRequest> Pages<R> {
    pub fn new(channel: Channel, request: R) -> Self {
        Self { request, channel: Some(channel) }
    }

    /// `None` after the last page. There is always a first.
    pub async fn next(&mut self) -> Result<Option<R::Page>, Status> {
        let Some(channel) = self.channel.clone() else { return Ok(None) };
        let (page, is_last) = self.request.fetch(channel).await?;
        self.channel.take_if(|_| is_last);
        Ok(Some(page))
    }
}

macro_rules! list_rpcs {
    ($($package:ident: $module:ident::$client:ident.$method:ident($request:ident) -> $page:ident;)*) => {$(
        impl ListRequest for $package::v1::$request {
            type Page = $package::v1::$page;

            async fn fetch(&mut self, channel: Channel) -> Result<(Self::Page, bool), Status> {
                let mut client = $package::v1::$module::$client::new(channel);
                let mut page = client.$method(self.clone()).await?.into_inner();
                self.page_token = std::mem::take(&mut page.next_page_token);
                Ok((page, self.page_token.is_empty()))
            }
        }
    )*};
}

list_rpcs! {
    certs: certs_service_client::CertsServiceClient
        .list_requests(ListRequestsRequest) -> ListRequestsResponse;
    quota: quota_service_client::QuotaServiceClient
        .list_quotas(ListQuotasRequest) -> ListQuotasResponse;
    quota: cluster_quota_service_client::ClusterQuotaServiceClient
        .list_cluster_quotas(ListClusterQuotasRequest) -> ListClusterQuotasResponse;
    stats: stats_service_client::StatsServiceClient
        .list_policy_stats(ListPolicyStatsRequest) -> ListPolicyStatsResponse;
    stats: record_service_client::RecordServiceClient
        .list_usage(ListUsageRequest) -> ListUsageResponse;
    stats: record_service_client::RecordServiceClient
        .list_certificates(ListCertificatesRequest) -> ListCertificatesResponse;
    stats: violation_service_client::ViolationServiceClient
        .list_violations(ListViolationsRequest) -> ListViolationsResponse;
    stats: violation_service_client::ViolationServiceClient
        .list_standing_violations(ListStandingViolationsRequest) -> ListStandingViolationsResponse;
}
