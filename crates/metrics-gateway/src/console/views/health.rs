//! purser's services, what is failing in the cluster, and what has changed.

use std::sync::Arc;

use maud::{Markup, html};
use purser_api_helpers::{HealthLeaseExt, StatusExt, printable, span_text};
use purser_proto::gateway::v1::{
    GetHealthResponse, HealthLease, ObjectCondition, ServiceState, VersionChange,
};

use crate::api;
use crate::console::list::{Cell, Table};
use crate::console::page::{Fetched, Page, show};
use crate::console::parts::{Tone, badge, count, problem, wide_card};

pub(in crate::console) async fn view(page: Arc<Page>) -> Markup {
    let health = health(&page);
    let all_changes = page.url.to("changes", &[]);
    html! {
        (services(&page).await)
        (failing_card(&page, &health, |it| it.browse(&page.url, "For")))
        (wide_card("changes", "Changed conditions", show(&health, |it| changed(&page, it).first_rows(&all_changes, "changes"))))
        (wide_card("versions", "Versions", show(&health, versions)))
    }
}

pub(in crate::console) async fn changes(page: Arc<Page>) -> Markup {
    let content = show(
        &health(&page),
        |it| html! { (changed(&page, it).browse(&page.url, "For")) (left_out(&it.changed, it.changed_total)) },
    );
    wide_card("changes", "Changed conditions", content)
}

pub(super) async fn cards(page: &Page) -> Markup {
    let services = services(page).await;
    html! { (services) (failing_card(page, &health(page), |it| it.first_rows(&page.url.to("health", &[]), "conditions"))) }
}

fn health(page: &Page) -> Fetched<GetHealthResponse> {
    let no_cluster = || html! { p.empty { "No cluster. Start the gateway with " code { "--kubeconfig FILE" } "." } };
    Ok(page.gateway.cluster.as_ref().ok_or_else(no_cluster)?.health(page.seconds()))
}

async fn services(page: &Page) -> Markup {
    let listed = api::list_services(&page.gateway).await;
    html! { section #services aria-label="Services" { @for service in &listed.services { (tile(service, &listed.leases)) } } }
}

fn tile(service: &ServiceState, leases: &[HealthLease]) -> Markup {
    let (tone, state) = match &service.status {
        None => (Tone::Bad, "down"),
        Some(status) if !status.live => (Tone::Bad, status.state()),
        Some(status) => (if status.ready { Tone::Good } else { Tone::Warning }, status.state()),
    };
    let own = Vec::from_iter(leases.iter().filter(|lease| lease.service == service.name));
    let mut facts = match &service.status {
        Some(status) => [format!("v{}", status.version)]
            .into_iter()
            .chain(status.phase().map(String::from))
            .chain(status.problems())
            .collect(),
        None => vec![service.error.clone()],
    };
    facts.extend(match (own.iter().filter(|lease| lease.fresh).count(), own.len()) {
        (_, 0) => None,
        (1, 1) => Some("1 replica".into()),
        (alive, all) if alive == all => Some(format!("{all} replicas")),
        (alive, all) => Some(format!("{} of {all} replicas silent", all - alive)),
    });
    html! {
        div.card {
            div.title { h2 { (service.name) } (badge(tone, state)) }
            p.detail { (facts.join(" · ")) }
            @for lease in own.iter().filter(|lease| !lease.failing_checks.is_empty()) {
                (problem(&format!("{}: {}", lease.replica, lease.problems().join("; "))))
            }
        }
    }
}

fn failing_card(
    page: &Page,
    health: &Fetched<GetHealthResponse>,
    draw: impl FnOnce(Table<5>) -> Markup,
) -> Markup {
    let content = show(health, |health| {
        let if_empty = if health.unreadable.is_empty() {
            "Nothing is failing."
        } else {
            "Nothing that can be read is failing."
        };
        html! {
            p.detail #version {
                @if !health.version.is_empty() { "Cluster " strong { (printable(&health.version)) } " · " }
                @if !health.updating_to.is_empty() { (badge(Tone::Warning, &format!("updating to {}", health.updating_to))) " · " }
                "objects watched: " (count(health.objects))
            }
            @for it in &health.unreadable { p.problem { strong { "Cannot read " (it.what) } ": " (printable(&it.why)) } }
            (draw(conditions(page, &health.failing, if_empty)))
            (left_out(&health.failing, health.failing_total))
        }
    });
    wide_card("conditions", "Failing conditions", content)
}

fn changed(page: &Page, health: &GetHealthResponse) -> Table<5> {
    conditions(page, &health.changed, "No condition last changed in this range.")
}

fn conditions(page: &Page, listed: &[ObjectCondition], if_empty: &'static str) -> Table<5> {
    let row = |it: &ObjectCondition| {
        let state = format!(
            "{}: {}",
            it.condition,
            if it.status.is_empty() { "not reported" } else { &it.status }
        );
        let age = it.since.map(|it| page.now - it.seconds);
        [
            Cell::text(&it.name).detailed(&it.kind),
            Cell::text(&state)
                .drawn(badge(if it.failing { Tone::Bad } else { Tone::Neutral }, &state)),
            Cell::text(&it.reason).detailed(if page.is_trusted { &it.message } else { "" }),
            Cell::number(it.transitions as f64, count(it.transitions)),
            age.map_or(Cell::number(f64::MAX, "–"), |it| Cell::number(it as f64, span_text(it))),
        ]
    };
    Table {
        headings: ["Object", "Condition", "Why", ">Changes", ">For"],
        rows: listed.iter().map(row).collect(),
        if_empty,
    }
}

fn left_out(listed: &[ObjectCondition], total: u64) -> Markup {
    html! { @if total > listed.len() as u64 { p.note { "These are the latest " (count(listed.len() as u64)) " of " (count(total)) "." } } }
}

fn versions(health: &GetHealthResponse) -> Markup {
    let row = |it: &VersionChange| {
        [
            Cell::text(&it.version),
            Cell::text(&it.from_version),
            Cell::time(it.start_time),
            Cell::time(it.complete_time),
        ]
    };
    let rows = health.versions.iter().map(row).collect();
    Table {
        headings: ["Version", "From", ">Started", ">Completed"],
        rows,
        if_empty: "No change of version is known in this range.",
    }
    .render(|_| None)
}
