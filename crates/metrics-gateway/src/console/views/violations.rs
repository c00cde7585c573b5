//! Who was refused, warned or audited, when and why.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use maud::{Markup, html};
use purser_api_helpers::{Pages, printable};
use purser_proto::stats::v1::{
    ListViolationsRequest, ListViolationsResponse, Precision, Violation, ViolationFilter,
};
use purser_service::Channel;
use tonic::Status;

use super::policies::{self, marked};
use super::{namespaces, quota};
use crate::console::chart::joint_precision;
use crate::console::list::{Cell, Table};
use crate::console::page::{Fetched, Page, show};
use crate::console::parts::{self, Tone, badge, count, coverage, is_whole, problem, wide_card};
use crate::console::url::Url;
use crate::sources::ServiceName;

const FILTERS: [&str; 8] =
    ["quota", "namespace", "policy", "engine", "cluster", "workload", "user", "action"];
/// Older ones need a narrower range or a filter.
const MAX_ROWS: usize = 2000;
/// A quota with more namespaces has its violations picked from the latest of the whole cluster.
const MAX_ASKED_APART: usize = 16;
const HEADINGS: [&str; 7] =
    [">Last seen", "Action", "Policy", "Namespace", "Workload", "Why", ">Count"];

pub(in crate::console) async fn view(page: Arc<Page>) -> Markup {
    let url = &page.url;
    let filters = FILTERS.into_iter().filter_map(|name| Some((name, url.given(name)?)));
    let content = html! {
        nav.filters aria-label="Filters" {
            @for action in ["deny", "warn", "audit", "fail-open"].into_iter().filter(|_| url.given("action").is_none()) {
                a href=(url.with("action", action).href()) { (action) }
            }
            @for (name, value) in filters {
                a aria-current="true" href=(url.without(&[name]).href()) title="Remove this filter" { (name) ": " (printable(&value)) " ×" }
            }
        }
        (show(&fetch(&page, url).await, |found| html! { (table(url, found).browse(url, "-Last seen")) (remarks(found)) }))
    };
    wide_card("violations", "", content)
}

/// The latest of those that the view at `all` lists.
pub(super) async fn card(page: &Page, all: &Url) -> Markup {
    let content = show(
        &fetch(page, all).await,
        |found| html! { (table(all, found).sorted("-Last seen").first_rows(all, "violations")) (remarks(found)) },
    );
    wide_card("violations", "Violations", content)
}

pub(super) async fn by_namespace(page: &Page) -> Markup {
    let all = page.url.to("violations", &[("action", "deny")]);
    let content = show(&fetch(page, &all).await, |found| {
        let row = |(namespace, (cell, latest)): (&str, (Cell, &Violation))| {
            let name =
                Cell::text(namespaces::name(namespace)).linked(all.with("namespace", namespace));
            [
                name,
                Cell::text(&latest.policy).detailed(&latest.workload),
                Cell::time(latest.last_seen),
                cell,
            ]
        };
        let table = Table {
            headings: ["Namespace", "Last by", ">At", ">Refused"],
            rows: totals(found).into_iter().map(row).collect(),
            if_empty: if_empty(found),
        };
        html! { (table.sorted("-Refused").first_rows(&page.url.to("namespaces", &[]), "namespaces")) (problem(&found.unanswerable)) }
    });
    parts::card("refused", "Who was refused", content)
}

/// By namespace, how many there are, and the latest.
pub(super) fn totals(found: &ListViolationsResponse) -> BTreeMap<&str, (Cell, &Violation)> {
    let mut all = BTreeMap::<&str, Vec<&Violation>>::new();
    found.violations.iter().for_each(|it| all.entry(&it.namespace).or_default().push(it));
    let of_cut = (!found.next_page_token.is_empty()).then_some(Precision::AtLeast);
    let totals = all.into_iter().map(|(namespace, own)| {
        let sum = own.iter().fold(0_u64, |sum, it| sum.saturating_add(it.count));
        let precision = joint_precision(own.iter().map(|it| it.precision()).chain(of_cut));
        (namespace, (Cell::number(sum as f64, marked(sum, precision)), own[0]))
    });
    totals.collect()
}

/// The latest that match a URL's filters. The answer has a page token if there are more.
pub(super) async fn fetch(page: &Page, url: &Url) -> Fetched<ListViolationsResponse> {
    let [quota, namespace, policy, engine, cluster, workload, user, action] =
        FILTERS.map(|it| url.given(it));
    let members = match quota.filter(|_| page.is_trusted) {
        Some(quota) => Some(quota::fetch_shared(page, &quota).await?.namespaces),
        None => None,
    };
    let asked = match &members {
        Some(few) if namespace.is_none() && (1..=MAX_ASKED_APART).contains(&few.len()) => {
            Vec::from_iter(few.iter().cloned().map(Some))
        }
        _ => vec![namespace],
    };
    let filter =
        ViolationFilter { policy, engine, cluster, namespace: None, workload, user, action };
    let most = MAX_ROWS / asked.len();
    let ask_each = |channel: Channel| {
        try_join_all(
            asked
                .iter()
                .cloned()
                .map(|namespace| {
                    let filter = Some(ViolationFilter { namespace, ..filter.clone() });
                    latest(
                        channel.clone(),
                        ListViolationsRequest {
                            filter,
                            range: Some(page.range),
                            page_size: most as u32,
                            ..Default::default()
                        },
                    )
                })
                .collect::<Vec<_>>(),
        )
    };
    let mut all = page
        .ask_personal(ServiceName::Stats, ask_each)
        .await?
        .into_iter()
        .reduce(join)
        .unwrap_or_default();
    all.violations.retain(|it| {
        members.as_ref().is_none_or(|members| members.binary_search(&it.namespace).is_ok())
    });
    Ok(all)
}

async fn latest(
    channel: Channel,
    request: ListViolationsRequest,
) -> Result<ListViolationsResponse, Status> {
    let (most, mut pages, mut all) =
        (request.page_size as usize, Pages::new(channel, request), None);
    while let Some(page) = pages.next().await? {
        let earlier = all.take();
        let found = all.insert(earlier.into_iter().chain([page]).reduce(join).unwrap_or_default());
        if found.violations.len() >= most {
            found.next_page_token = pages.request.page_token;
            break;
        }
    }
    Ok(all.unwrap_or_default())
}

fn join(mut one: ListViolationsResponse, other: ListViolationsResponse) -> ListViolationsResponse {
    one.violations.extend(other.violations);
    one.next_page_token += &other.next_page_token;
    for note in other.notes {
        (!one.notes.contains(&note)).then(|| one.notes.push(note));
    }
    one
}

fn table(all: &Url, found: &ListViolationsResponse) -> Table<7> {
    let row = |it: &Violation| {
        let action = format!("{}{}", it.action, if it.dry_run { ", dry run" } else { "" });
        [
            Cell::time(it.last_seen),
            Cell::text(&action)
                .drawn(badge(if it.action == "deny" { Tone::Bad } else { Tone::Warning }, &action)),
            policies::link(all, [&it.policy, &it.engine, &it.cluster]),
            namespaces::link(all, &it.namespace),
            Cell::text(&it.workload).linked(all.with("workload", &it.workload)).detailed(&it.user),
            Cell::text(&it.message),
            Cell::number(it.count as f64, marked(it.count, it.precision())),
        ]
    };
    Table {
        headings: HEADINGS,
        rows: found.violations.iter().map(row).collect(),
        if_empty: if_empty(found),
    }
}

fn if_empty(found: &ListViolationsResponse) -> &'static str {
    let has_gaps = found.coverage.as_ref().is_none_or(|it| !is_whole(it));
    if has_gaps
        || !(found.unanswerable.is_empty()
            && found.damaged.is_empty()
            && found.next_page_token.is_empty())
    {
        "None is known."
    } else {
        "There were none."
    }
}

pub(super) fn remarks(found: &ListViolationsResponse) -> Markup {
    html! {
        (problem(&found.unanswerable))
        @if !found.next_page_token.is_empty() { p.problem { "At most the latest " (count(MAX_ROWS as u64)) " violations are read. Narrow the range, or filter." } }
        (coverage(found.coverage.as_ref(), &found.notes, &found.damaged))
    }
}
