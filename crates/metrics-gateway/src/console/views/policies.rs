//! The list of policies. There may be 100,000, so the aggregator searches, sorts and pages it.

use std::sync::Arc;

use maud::{Markup, html};
use purser_api_helpers::{
    FiguresExt, LatencyExt, PrecisionExt, SourceStatusExt, latency_text, seconds,
};
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{
    Figures, ListPolicyStatsRequest, ListPolicyStatsResponse, Order, PolicyFilter, PolicyStats,
    Precision, TimeRange,
};

use crate::console::chart::joint_precision;
use crate::console::distribution::distribution;
use crate::console::list::{CARD_ROWS, Cell, PAGE_ROWS, Table, pager, search};
use crate::console::page::{Fetched, Page, show};
use crate::console::parts::{card, count, coverage, is_whole, problem, wide_card};
use crate::console::url::Url;
use crate::sources::ServiceName;

const ORDERS: [(&str, Order); 5] = [
    ("Refused", Order::MostBlocking),
    ("Policy", Order::Name),
    ("Mean", Order::Slowest),
    ("Warned", Order::MostWarning),
    ("Audited", Order::MostAuditing),
];

pub(in crate::console) async fn view(page: Arc<Page>) -> Markup {
    let url = &page.url;
    let (sort, order) = ORDERS.into_iter().find(|it| it.0 == url.get("sort")).unwrap_or(ORDERS[0]);
    let filter =
        Some(PolicyFilter { name_contains: url.get("q").trim().into(), ..Default::default() });
    let request = ListPolicyStatsRequest {
        filter,
        page_token: url.get("page").into(),
        ..request(&page, order, PAGE_ROWS)
    };
    let sorting = |heading: &str| {
        let (name, order) = ORDERS.into_iter().find(|it| heading.ends_with(it.0))?;
        let direction = if order == Order::Name { "ascending" } else { "descending" };
        Some((url.with("sort", name), (name == sort).then_some(direction)))
    };
    let row = |(name, it): (Cell, &Figures)| {
        let [evaluations, _, refused, warned, audited, ..] =
            it.counts().map(|(_, number, precision)| marked(number, precision));
        [
            name,
            histogram(it),
            Cell::text(mean(it)),
            Cell::text(p99(it)),
            Cell::text(evaluations),
            Cell::text(refused),
            Cell::text(warned),
            Cell::text(audited),
        ]
    };
    let headings =
        ["Policy", "Latency", ">Mean", ">p99", ">Evaluations", ">Refused", ">Warned", ">Audited"];
    let (listed, none) = (fetch(&page, request).await, Figures::default());
    let content = show(&listed, |listed| {
        let rows = listed
            .policies
            .iter()
            .map(|it| row((name(url, it), figures(it).unwrap_or(&none))))
            .collect();
        let first = url.given("page").map(|_| url.without(&[]));
        let next = Some(&listed.next_page_token)
            .filter(|it| !it.is_empty())
            .map(|it| url.with("page", it));
        html! {
            (search(url, listed.total_size as usize))
            (warnings(listed))
            (Table { headings, rows, if_empty: "No policy is known to have run in this range." }.render(sorting))
            (pager([("First", first), ("Next", next)], ""))
            (coverage(listed.coverage.as_ref(), &listed.notes, &listed.damaged))
        }
    });
    wide_card("policies", "", content)
}

pub(super) async fn cards(page: &Page) -> Markup {
    let overflows = PolicyFilter { name_contains: "(overflow)".into(), ..Default::default() };
    let (slowest, blocking, overflows) = tokio::join!(
        fetch(page, request(page, Order::Slowest, CARD_ROWS)),
        fetch(page, request(page, Order::MostBlocking, CARD_ROWS)),
        fetch(
            page,
            ListPolicyStatsRequest {
                filter: Some(overflows),
                totals_only: true,
                ..Default::default()
            }
        ),
    );
    let all = |sort| page.url.to("policies", &[("sort", sort)]);
    let slowest = show(&slowest, |listed| {
        let timed = rows(page, listed).filter(|it| it.1.phases().next().is_some());
        let rows = timed
            .map(|(name, it)| [name, histogram(it), Cell::text(mean(it)), Cell::text(p99(it))])
            .collect();
        Table {
            headings: ["Policy", "Latency", ">Mean", ">p99"],
            rows,
            if_empty: "No policy has been timed.",
        }
        .first_rows(&all("Mean"), "policies")
    });
    let blocking = show(&blocking, |listed| {
        let lost = overflows.iter().flat_map(|it| &it.policies).filter_map(overflow);
        let lacking = html! { (warnings(listed)) @for it in lost { (problem(&it)) } @for it in &listed.damaged { (problem(&format!("The store is damaged, and has lost {it}."))) } };
        let has_gaps = listed.coverage.as_ref().is_some_and(|it| !is_whole(it));
        let if_empty = if lacking.0.is_empty() && !has_gaps {
            "Nothing was refused."
        } else {
            "No refusal is known."
        };
        let refusing = rows(page, listed).filter(|it| it.1.blocked() > 0);
        let rows = refusing
            .map(|(name, it)| {
                [
                    name,
                    Cell::text(marked(it.blocked(), it.precisions().blocked())),
                    Cell::text(share(it)),
                ]
            })
            .collect();
        html! { (lacking) (Table { headings: ["Policy", ">Refused", ">Share"], rows, if_empty }.first_rows(&all("Refused"), "policies")) }
    });
    html! { (card("blocking", "Policies that refuse most", blocking)) (card("slowest", "Slowest policies", slowest)) }
}

/// With no range the totals answer, which reach further back than the history.
fn request(page: &Page, order: Order, rows: usize) -> ListPolicyStatsRequest {
    let range = Some(page.range).filter(|it| *it != TimeRange::default());
    ListPolicyStatsRequest {
        order: order.into(),
        page_size: rows as u32,
        totals_only: true,
        range,
        ..Default::default()
    }
}

async fn fetch(page: &Page, request: ListPolicyStatsRequest) -> Fetched<ListPolicyStatsResponse> {
    page.ask(ServiceName::Stats, |channel| {
        let request = request.clone();
        async move {
            Ok(StatsServiceClient::new(channel).list_policy_stats(request).await?.into_inner())
        }
    })
    .await
}

fn rows<'a>(
    page: &Page,
    listed: &'a ListPolicyStatsResponse,
) -> impl Iterator<Item = (Cell, &'a Figures)> {
    listed.policies.iter().filter_map(|it| Some((name(&page.url, it), figures(it)?)))
}

fn warnings(listed: &ListPolicyStatsResponse) -> Markup {
    html! { @for warning in listed.sources.iter().filter_map(|it| it.warning()) { (problem(&warning)) } }
}

fn overflow(stats: &PolicyStats) -> Option<String> {
    let lost =
        count(figures(stats).filter(|_| stats.overflow && !stats.engine.is_empty())?.evaluations?);
    Some(format!(
        "The metrics of {} overflowed, and name no policy for up to {lost} evaluations.",
        stats.engine
    ))
}

pub(super) fn figures(stats: &PolicyStats) -> Option<&Figures> {
    stats.admission.as_ref()?.total.as_deref()
}

pub(super) fn link(url: &Url, [policy, engine, cluster]: [&str; 3]) -> Cell {
    let link = url.to("policy", &[("name", policy), ("engine", engine), ("cluster", cluster)]);
    Cell::text(policy).linked(link).detailed(format!("{engine} {cluster}").trim())
}

fn name(url: &Url, stats: &PolicyStats) -> Cell {
    link(url, [&stats.policy, &stats.engine, &stats.cluster])
}

fn histogram(figures: &Figures) -> Cell {
    Cell::text("")
        .drawn(html! { @if figures.phases().next().is_some() { (distribution(figures)) } })
}

pub(super) fn marked(number: u64, precision: Precision) -> String {
    if number == 0 { precision.mark_count(0) } else { precision.mark(count(number)) }
}

pub(super) fn mean(figures: &Figures) -> String {
    figures
        .mean_seconds()
        .map_or("n/a".into(), |it| figures.precisions().mean().mark(latency_text(it)))
}

pub(super) fn p99(figures: &Figures) -> String {
    highest_p99(std::slice::from_ref(figures))
        .map_or("n/a".into(), |(p99, precision)| precision.mark(latency_text(p99)))
}

/// Among the phases of some periods. `None` if one lies beyond an engine's last bucket.
pub(super) fn highest_p99(periods: &[Figures]) -> Option<(f64, Precision)> {
    let phases = || periods.iter().flat_map(|it| it.phases()).map(|it| it.1);
    let each = phases().map(|it| it.p99.map(seconds)).collect::<Option<Vec<_>>>()?;
    Some((
        each.into_iter().reduce(f64::max)?,
        joint_precision(phases().map(|it| it.quantile_precision())),
    ))
}

fn share(figures: &Figures) -> String {
    let precision = figures.precisions();
    match figures.evaluations() {
        all @ 1.. if precision.evaluations() == Precision::Exact => precision
            .blocked()
            .mark(format!("{:.1}%", figures.blocked() as f64 * 100.0 / all as f64)),
        _ => "n/a".into(),
    }
}
