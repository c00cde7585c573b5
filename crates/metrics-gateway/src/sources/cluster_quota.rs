//! The `purser_cluster_quota_*` families.

use purser_api_helpers::Pages;
use purser_proto::quota::v1::{ClusterQuota, CountState, Enforcement, ListClusterQuotasRequest};
use purser_service::Channel;
use tonic::Status;

use crate::exposition::{Family, Labels};

/// Every ClusterQuota, and whether they could be read.
pub(crate) async fn list(channel: Channel) -> Result<(Vec<ClusterQuota>, CountState), Status> {
    let mut pages = Pages::new(channel, ListClusterQuotasRequest::default());
    let (mut quotas, mut state) = (Vec::new(), CountState::default());
    while let Some(page) = pages.next().await? {
        state = page.state();
        quotas.extend(page.cluster_quotas);
    }
    Ok((quotas, state))
}

pub(super) async fn collect(channel: Channel) -> Result<Vec<Family>, Status> {
    let (quotas, state) = list(channel).await?;
    if state == CountState::Untracked {
        return Ok(Vec::new());
    }
    let mut synced =
        Family::gauge("purser_cluster_quota_synced", "Whether the ClusterQuotas can be read.");
    synced.sample(&Labels::default(), u8::from(state == CountState::Synced));
    let mut ready =
        Family::gauge("purser_cluster_quota_ready", "Whether a ClusterQuota is in force.");
    let mut effective = Family::gauge(
        "purser_cluster_quota_effective",
        "Whether it selects a namespace, and the cluster has each resource that it limits.",
    );
    let mut namespaces =
        Family::gauge("purser_cluster_quota_namespaces", "How many namespaces share it.");
    let mut amounts = [
        Family::gauge("purser_cluster_quota_hard", "The limit, in cores, bytes or objects."),
        Family::gauge(
            "purser_cluster_quota_used",
            "What the objects in all of its namespaces use.",
        ),
        Family::gauge(
            "purser_cluster_quota_reserved",
            "Held for requests that are not counted yet.",
        ),
    ];
    for quota in &quotas {
        let labels = Labels::new([("quota", &quota.name)]);
        let enforcement = if quota.enforcement() == Enforcement::Warn { "Warn" } else { "Deny" };
        ready.sample(&labels.clone().with("enforcement", enforcement), u8::from(quota.ready));
        quota.effective.into_iter().for_each(|it| effective.sample(&labels, u8::from(it)));
        namespaces.sample(&labels, quota.namespace_count);
        for resource in &quota.resources {
            let labels = labels.clone().with("resource", &resource.name);
            for (family, amount) in
                amounts.iter_mut().zip([&resource.hard, &resource.used, &resource.reserved])
            {
                amount.iter().for_each(|amount| family.sample(&labels, amount.value));
            }
        }
    }
    Ok([synced, ready, effective, namespaces].into_iter().chain(amounts).collect())
}
