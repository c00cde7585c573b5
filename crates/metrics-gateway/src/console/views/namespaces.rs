//! Namespaces. The gateway watches none, so it lists those that a quota, a refusal or usage names.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use maud::{Markup, html};
use purser_api_helpers::show_amount;
use purser_proto::stats::v1::{ListUsageRequest, UsageGrouping};

use super::{quotas, usage, violations};
use crate::console::list::{Cell, Table};
use crate::console::page::{Page, show};
use crate::console::parts::wide_card;
use crate::console::url::Url;

const CPU: &str = "requests.cpu";

pub(super) fn name(namespace: &str) -> &str {
    if namespace.is_empty() { "(none)" } else { namespace }
}

pub(super) fn link(url: &Url, namespace: &str) -> Cell {
    Cell::text(namespace).linked(url.to("namespace", &[("name", namespace)]))
}

pub(in crate::console) async fn list(page: Arc<Page>) -> Markup {
    let (url, denials) = (&page.url, page.url.to("violations", &[("action", "deny")]));
    let (refused, used, quotas) = tokio::join!(
        violations::fetch(&page, &denials),
        usage::fetch(&page, usage::request(&page)),
        quotas::fetch(&page, "")
    );
    let mut refusals = refused.as_ref().map(violations::totals).unwrap_or_default();
    let mut hours = HashMap::<(&str, &str), f64>::new();
    used.iter()
        .flat_map(|it| &it.usage)
        .for_each(|it| *hours.entry((&it.namespace, &it.resource)).or_default() += it.hours);
    let limited = quotas.iter().flat_map(|it| &it.own).map(|it| it.namespace.as_str());
    let names = BTreeSet::from_iter(
        refusals.keys().copied().chain(hours.keys().map(|it| it.0)).chain(limited),
    );
    let row = |namespace| {
        let amount = |resource| {
            hours
                .get(&(namespace, resource))
                .map_or(Cell::text(""), |it| Cell::number(*it, show_amount(resource, *it)))
        };
        let refused = refusals
            .remove(namespace)
            .map_or(Cell::text(""), |it| it.0.linked(denials.with("namespace", namespace)));
        [link(url, namespace), refused, amount("pods"), amount(CPU)]
    };
    let rows = names.into_iter().filter(|it| !it.is_empty()).map(row).collect();
    let table = Table {
        headings: ["Namespace", ">Refused", ">Pod hours", ">CPU hours"],
        rows,
        if_empty: "No namespace has a quota, a refusal or usage.",
    };
    let content = html! { (table.browse(url, "-Refused")) (show(&refused, violations::remarks)) (show(&used, usage::remarks)) (show(&quotas, |it| it.problems())) };
    wide_card("namespaces", "", content)
}

pub(in crate::console) async fn one(page: Arc<Page>) -> Markup {
    let (url, name) = (&page.url, page.url.get("name"));
    if name.is_empty() {
        return html! { p.problem.wide { "The address names no namespace." } };
    }
    let by_workload = ListUsageRequest {
        by: UsageGrouping::Workload.into(),
        namespace: Some(name.into()),
        resource: Some(CPU.into()),
        ..usage::request(&page)
    };
    let all = url.to("violations", &[("namespace", name)]);
    let (violations, quotas, charts, workloads) = tokio::join!(
        violations::card(&page, &all),
        quotas::fetch(&page, name),
        usage::charts(&page, name, None),
        usage::fetch(&page, by_workload)
    );
    let all_workloads = url.to("usage", &[("by", "workload"), ("namespace", name)]);
    html! {
        (violations)
        (wide_card("quotas", "Quotas", show(&quotas, |it| html! { (it.problems()) (it.table(url).browse(url, "-Use")) })))
        (charts)
        (wide_card("workloads", "Workloads", show(&workloads, |it| usage::table(url, it).sorted("-Hours").first_rows(&all_workloads, "workloads"))))
    }
}
