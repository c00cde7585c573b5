//! What pods held: as a list, and over time beside limits and budgets.

use std::sync::Arc;

use maud::{Markup, html};
use purser_api_helpers::{Pages, show_amount};
use purser_proto::quota::v1::ClusterQuota;
use purser_proto::stats::v1::{
    ListUsageRequest, ListUsageResponse, Precision, TimeRange, Usage, UsageGrouping, UsagePeriod,
};
use purser_service::Channel;
use tonic::Status;

use super::namespaces;
use crate::console::chart::{Axis, Point, Series, Style};
use crate::console::list::{Cell, Table};
use crate::console::page::{Fetched, Page, show};
use crate::console::parts::{card, count, coverage, wide_card};
use crate::console::url::Url;
use crate::sources::ServiceName;

const GROUPINGS: [(&str, UsageGrouping); 3] = [
    ("namespace", UsageGrouping::Namespace),
    ("quota", UsageGrouping::Quota),
    ("workload", UsageGrouping::Workload),
];
const WAITING_PODS: &str = "waiting-pods";
const MAX_ROWS: usize = 10_000;
const MAX_CHARTS: usize = 6;

pub(in crate::console) async fn view(page: Arc<Page>) -> Markup {
    let url = &page.url;
    let (chosen, by) =
        GROUPINGS.into_iter().find(|it| it.0 == url.get("by")).unwrap_or(GROUPINGS[0]);
    let request =
        ListUsageRequest { by: by.into(), namespace: url.given("namespace"), ..request(&page) };
    let content = html! {
        nav.filters aria-label="Grouping" {
            @for (name, _) in GROUPINGS { a href=(url.with("by", name).href()) aria-current=[(name == chosen).then_some("true")] { "by " (name) } }
            @if let Some(namespace) = url.given("namespace") { a aria-current="true" href=(url.without(&["namespace"]).href()) { "namespace: " (namespace) " ×" } }
        }
        (show(&fetch(&page, request).await, |found| html! { (table(url, found).browse(url, "Name")) (remarks(found)) }))
    };
    wide_card("usage", "", content)
}

pub(super) fn request(page: &Page) -> ListUsageRequest {
    ListUsageRequest { range: Some(page.range), ..Default::default() }
}

/// The answer has a page token if there is more.
pub(super) async fn fetch(page: &Page, request: ListUsageRequest) -> Fetched<ListUsageResponse> {
    page.ask_personal(ServiceName::Stats, |channel| list(channel, request.clone())).await
}

async fn list(channel: Channel, request: ListUsageRequest) -> Result<ListUsageResponse, Status> {
    let (mut pages, mut all) = (Pages::new(channel, request), ListUsageResponse::default());
    while let Some(mut page) = pages.next().await? {
        page.usage.splice(..0, all.usage);
        all = ListUsageResponse { next_page_token: pages.request.page_token.clone(), ..page };
        if all.usage.len() >= MAX_ROWS || pages.request.with_periods {
            break;
        }
    }
    Ok(all)
}

pub(super) fn table(url: &Url, found: &ListUsageResponse) -> Table<6> {
    let row = |it: &Usage| {
        let name = match (&*it.quota, &*it.workload) {
            ("", "") => namespaces::link(url, &it.namespace).detailed(&it.cluster),
            ("", workload) => {
                Cell::text(workload).detailed(format!("{} {}", it.namespace, it.cluster).trim())
            }
            (quota, _) => Cell::text(quota)
                .linked(url.to("quota", &[("namespace", &it.namespace), ("name", quota)]))
                .detailed(format!("{} {}", it.namespace, it.cluster).trim()),
        };
        let amount = |value| Cell::number(value, show_amount(&it.resource, value));
        [
            name,
            Cell::text(&it.resource),
            amount(it.hours),
            amount(it.peak),
            amount(it.mean),
            it.limit.map_or(Cell::text(""), amount),
        ]
    };
    Table {
        headings: ["Name", "Resource", ">Hours", ">Peak", ">Mean", ">Limit"],
        rows: found.usage.iter().map(row).collect(),
        if_empty: "No usage was reported.",
    }
}

pub(super) fn remarks(found: &ListUsageResponse) -> Markup {
    html! {
        @if !found.next_page_token.is_empty() { p.problem { "Only the first " (count(found.usage.len() as u64)) " rows by name are read; " code { "purser usage" } " has all." } }
        (coverage(found.coverage.as_ref(), &found.notes, &found.damaged))
    }
}

fn over_time(namespace: &str, quota: Option<&str>, range: TimeRange) -> ListUsageRequest {
    let by = if quota.is_some() { UsageGrouping::Quota } else { UsageGrouping::Namespace };
    ListUsageRequest {
        range: Some(range),
        by: by.into(),
        namespace: Some(namespace.into()),
        quota: quota.map(String::from),
        with_periods: true,
        ..Default::default()
    }
}

fn title(usage: &Usage, what: &str) -> String {
    if usage.cluster.is_empty() { what.into() } else { format!("{what} in {}", usage.cluster) }
}

/// A card for each resource of a namespace or a quota. The queue and the limited ones come first.
pub(super) async fn charts(page: &Page, namespace: &str, quota: Option<&str>) -> Markup {
    let mut found = match fetch(page, over_time(namespace, quota, page.range)).await {
        Ok(found) if !found.usage.is_empty() => found,
        Ok(found) => {
            return wide_card(
                "usage",
                "Usage",
                html! { p.empty { "No usage was reported." } (remarks(&found)) },
            );
        }
        Err(problem) => return wide_card("usage", "Usage", problem),
    };
    found.usage.sort_by_key(|it| (it.resource != WAITING_PODS, it.limit.is_none()));
    let axis = Axis::new(page.seconds(), &found.coverage.unwrap_or_default());
    let chart = |usage: &Usage| {
        let highest = |of: fn(&UsagePeriod) -> Option<f64>| {
            axis.points(
                &usage.periods,
                |it| it.since,
                |it| Some((it.iter().filter_map(of).reduce(f64::max)?, Precision::Exact)),
            )
        };
        let name = if usage.resource == WAITING_PODS { "most waiting, as sampled" } else { "peak" };
        let all = [
            Series { name, style: Style::Columns, points: highest(|it| Some(it.peak)) },
            Series { name: "limit", style: Style::Limit, points: highest(|it| it.limit) },
        ];
        axis.draw(&all, |it| show_amount(&usage.resource, it))
    };
    html! {
        @for (number, usage) in found.usage.iter().take(MAX_CHARTS).enumerate() {
            (card(&format!("usage-{number}"), &title(usage, if usage.resource == WAITING_PODS { "Queue" } else { &usage.resource }), chart(usage)))
        }
    }
}

/// The hours of the budget's own period, added up from the usage history.
pub(super) async fn budget_charts(page: &Page, quota: &ClusterQuota) -> Markup {
    let Some(budget) = &quota.budget else { return html! {} };
    let range = TimeRange { since: budget.counted_since, until: None };
    let Ok(found) = fetch(page, over_time("", Some(&quota.name), range)).await else {
        return html! {};
    };
    let [since, end] =
        [budget.counted_since, budget.period_end].map(|it| it.unwrap_or_default().seconds);
    let axis = Axis::new(since..end.min(page.now + 1), &found.coverage.unwrap_or_default());
    let chart = |usage: &Usage, hours: f64| {
        let each = axis.points(
            &usage.periods,
            |it| it.since,
            |column| Some((column.iter().map(|it| it.hours).sum(), Precision::Exact)),
        );
        let spent = axis.running_totals(&each);
        let limit = spent
            .iter()
            .map(|it| Point { since: it.since, value: hours, precision: Precision::Exact })
            .collect();
        let all = [
            Series { name: "hours so far", style: Style::Columns, points: spent },
            Series { name: "budget", style: Style::Limit, points: limit },
        ];
        axis.draw(&all, |it| show_amount(&usage.resource, it))
    };
    let budgeted = found.usage.iter().filter_map(|usage| {
        Some((usage, budget.resources.iter().find(|it| it.name == usage.resource)?.hours))
    });
    html! {
        @for (number, (usage, hours)) in budgeted.take(MAX_CHARTS).enumerate() {
            (card(&format!("budget-{number}"), &title(usage, &format!("{} hours in this period", usage.resource)), chart(usage, hours)))
        }
    }
}
