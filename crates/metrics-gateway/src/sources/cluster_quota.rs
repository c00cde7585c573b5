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
        let enforcement = match quota.enforcement() {
            Enforcement::Warn => "Warn",
            Enforcement::Queue => "Queue",
            Enforcement::Deny | Enforcement::Unspecified => "Deny",
        };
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
    Ok([synced, ready, effective, namespaces]
        .into_iter()
        .chain(amounts)
        .chain(queues(&quotas))
        .chain(budgets(&quotas))
        .collect())
}

fn queues(quotas: &[ClusterQuota]) -> [Family; 3] {
    let mut queueing = Family::gauge(
        "purser_cluster_quota_queueing",
        "Whether a ClusterQuota that asks for Queue has pods wait, and does not act as Deny.",
    );
    let mut waiting =
        Family::gauge("purser_cluster_quota_waiting_pods", "Pods that wait in its namespaces.");
    let mut longest = Family::gauge(
        "purser_cluster_quota_longest_wait_seconds",
        "How long the oldest of them has waited.",
    );
    let now = jiff::Timestamp::now().as_second();
    for quota in quotas {
        let labels = Labels::new([("quota", &quota.name)]);
        if quota.enforcement() == Enforcement::Queue {
            queueing.sample(&labels, u8::from(quota.queue_problem.is_empty()));
        }
        if let Some(queue) = &quota.queue {
            waiting.sample(&labels, queue.waiting_pods);
            longest.sample(
                &labels,
                queue.waiting_since.map_or(0, |it| now.saturating_sub(it.seconds).max(0)) as f64,
            );
        }
    }
    [queueing, waiting, longest]
}

fn budgets(quotas: &[ClusterQuota]) -> [Family; 6] {
    let mut hours = Family::gauge(
        "purser_cluster_quota_budget_hours",
        "The budget, in cores, bytes or pods times hours.",
    );
    let mut spent = Family::gauge(
        "purser_cluster_quota_budget_spent_hours",
        "What is spent of it in this period.",
    );
    let mut remaining =
        Family::gauge("purser_cluster_quota_budget_remaining_hours", "What is left of it.");
    let mut runs_out = Family::gauge(
        "purser_cluster_quota_budget_runs_out_timestamp_seconds",
        "When it will be spent at the present rate, if that is within the period.",
    );
    let mut period_end = Family::gauge(
        "purser_cluster_quota_budget_period_end_timestamp_seconds",
        "When the next period begins.",
    );
    let mut unseen = Family::gauge(
        "purser_cluster_quota_budget_unseen_seconds",
        "For how long in this period pods were not watched.",
    );
    for (quota, budget) in quotas.iter().filter_map(|it| Some((it, it.budget.as_ref()?))) {
        let labels = Labels::new([("quota", &quota.name)]);
        budget.period_end.into_iter().for_each(|it| period_end.sample(&labels, it.seconds as f64));
        unseen.sample(&labels, budget.unseen_seconds as f64);
        for resource in &budget.resources {
            let labels = labels.clone().with("resource", &resource.name);
            hours.sample(&labels, resource.hours);
            spent.sample(&labels, resource.spent);
            remaining.sample(&labels, resource.remaining);
            resource
                .runs_out_at
                .into_iter()
                .for_each(|it| runs_out.sample(&labels, it.seconds as f64));
        }
    }
    [hours, spent, remaining, runs_out, period_end, unseen]
}
