//! One ClusterQuota, or with a namespace one ResourceQuota.

use std::sync::Arc;

use maud::{Markup, html};
use purser_api_helpers::{printable, span_text};
use purser_proto::quota::v1::cluster_quota_service_client::ClusterQuotaServiceClient;
use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_proto::quota::v1::{
    ClusterQuota, Enforcement, GetClusterQuotaRequest, GetClusterQuotaResponse, GetQuotaRequest,
};

use super::quotas::Quotas;
use super::{namespaces, usage, violations};
use crate::console::list::{Cell, Table};
use crate::console::page::{Fetched, Page, show};
use crate::console::parts::{Tone, badge, count, facts, problem, time, wide_card};
use crate::sources::ServiceName;

const MAX_SHARES: u32 = 100;

pub(in crate::console) async fn view(page: Arc<Page>) -> Markup {
    match (page.url.get("namespace"), page.url.get("name")) {
        ("", name) => shared(&page, name).await,
        (namespace, name) => own(&page, namespace, name).await,
    }
}

pub(super) async fn fetch_shared(page: &Page, name: &str) -> Fetched<GetClusterQuotaResponse> {
    page.ask(ServiceName::Quota, |channel| {
        let request = GetClusterQuotaRequest { name: name.into(), top_namespaces: MAX_SHARES };
        async move {
            Ok(ClusterQuotaServiceClient::new(channel)
                .get_cluster_quota(request)
                .await?
                .into_inner())
        }
    })
    .await
}

async fn shared(page: &Page, name: &str) -> Markup {
    let (quota, members) = match fetch_shared(page, name).await {
        Ok(found) => (found.cluster_quota.unwrap_or_default(), found.namespaces),
        Err(problem) => return wide_card("limits", "", problem),
    };
    let all = page.url.to("violations", &[("quota", name)]);
    let (violations, usage, budget) = tokio::join!(
        violations::card(page, &all),
        usage::charts(page, "", Some(name)),
        usage::budget_charts(page, &quota)
    );
    let limits = Quotas::of(Some(quota.clone()), None).table(&page.url).render(|_| None);
    html! {
        (wide_card("limits", "", html! { (summary(page, &quota)) (limits) }))
        (violations) (budget) (usage)
        (wide_card("namespaces", "Namespaces", page.personal(|| shares(page, &quota, &members).browse(&page.url, "Namespace"))))
    }
}

async fn own(page: &Page, namespace: &str, name: &str) -> Markup {
    let fetch = |channel| {
        let request = GetQuotaRequest {
            namespace: namespace.into(),
            name: name.into(),
            ..Default::default()
        };
        async move {
            Ok(QuotaServiceClient::new(channel)
                .get_quota(request)
                .await?
                .into_inner()
                .quota
                .unwrap_or_default())
        }
    };
    let all = page.url.to("violations", &[("namespace", namespace)]);
    let (quota, violations, usage) = tokio::join!(
        page.ask(ServiceName::Quota, fetch),
        violations::card(page, &all),
        usage::charts(page, namespace, Some(name))
    );
    let limits = show(&quota, |quota| {
        html! {
            (facts([
                ("ResourceQuota in", html! { a href=(page.url.to("namespace", &[("name", namespace)]).href()) { (namespace) } }),
                ("Scopes", html! { (printable(&quota.scopes.join(", "))) }),
            ]))
            (Quotas::of(None, Some(quota.clone())).table(&page.url).browse(&page.url, "-Use"))
        }
    });
    html! { (wide_card("limits", "", limits)) (violations) (usage) }
}

fn summary(page: &Page, quota: &ClusterQuota) -> Markup {
    let enforcement = match quota.enforcement() {
        Enforcement::Warn => "Warn",
        Enforcement::Queue => "Queue",
        Enforcement::Deny | Enforcement::Unspecified => "Deny",
    };
    let (queue, budget) = (quota.queue.as_ref(), quota.budget.as_ref());
    let runs_out = budget
        .iter()
        .flat_map(|it| &it.resources)
        .filter_map(|it| it.runs_out_at)
        .min_by_key(|it| it.seconds);
    html! {
        (facts([
            ("State", badge(if quota.ready { Tone::Good } else { Tone::Bad }, &quota.reason)),
            ("Enforcement", html! { (enforcement) }),
            ("Scopes", html! { (printable(&quota.scopes.join(", "))) }),
            ("Waiting pods", html! { @if let Some(it) = queue { (count(it.waiting_pods.into())) } }),
            ("Longest wait", html! { @if let Some(it) = queue.and_then(|it| it.waiting_since) { (span_text(page.now - it.seconds)) } }),
            ("Hours run out", time(runs_out)),
            ("Period ends", time(budget.and_then(|it| it.period_end))),
            ("Hours not seen for", html! { @if let Some(it) = budget.filter(|it| it.unseen_seconds > 0) { (span_text(it.unseen_seconds)) } }),
        ]))
        @if !quota.ready { (problem(&quota.message)) }
        @if quota.effective == Some(false) { (problem(&quota.effective_message)) }
        (problem(&quota.queue_problem))
    }
}

fn shares(page: &Page, quota: &ClusterQuota, members: &[String]) -> Table<2> {
    let row = |namespace: &String| {
        let used = quota.resources.iter().filter_map(|it| {
            let share = it.shares.iter().find(|it| it.namespace == *namespace)?;
            Some(format!("{}: {}", it.name, share.used.as_ref()?.text))
        });
        [namespaces::link(&page.url, namespace), Cell::text(Vec::from_iter(used).join(", "))]
    };
    Table {
        headings: ["Namespace", "Use, if among the 100 largest"],
        rows: members.iter().map(row).collect(),
        if_empty: "It counts no namespace.",
    }
}
