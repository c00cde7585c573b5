//! The cluster's version, purser's services, and failing conditions.

use maud::{Markup, html};
use purser_api_helpers::{HealthLeaseExt, StatusExt, span_text};
use purser_proto::gateway::v1::{HealthLease, ListServicesResponse, ServiceState};
use purser_proto::status::v1::GetStatusResponse;

use super::parts::{ROWS, Tone, badge, count, more};
use crate::cluster_state::{Failing, Summary};

pub(super) fn version(summary: Option<&Summary>) -> Markup {
    html! {
        @if let Some(Summary { version: Some(version), updating_to, .. }) = summary {
            span #version { "cluster " strong { (version) } }
            @if let Some(target) = updating_to {
                (badge(Tone::Warning, &format!("updating to {target}")))
            }
        }
    }
}

pub(super) fn services(listed: &ListServicesResponse) -> Markup {
    html! {
        section #services aria-label="Services" {
            @for service in &listed.services { (tile(service, &listed.leases)) }
        }
    }
}

fn tile(service: &ServiceState, leases: &[HealthLease]) -> Markup {
    let (tone, state) = match &service.status {
        None => (Tone::Bad, "down"),
        Some(status) if !status.live => (Tone::Bad, status.state()),
        Some(status) => (if status.ready { Tone::Good } else { Tone::Warning }, status.state()),
    };
    let own: Vec<_> = leases.iter().filter(|lease| lease.service == service.name).collect();
    let beating = own.iter().filter(|lease| lease.fresh).count();
    html! {
        div.card {
            div.title { h2 { (service.name) } (badge(tone, state)) }
            p.detail {
                @match &service.status {
                    Some(status) => (facts(status)),
                    None => (service.error),
                }
                @if !own.is_empty() { " · " (beating) "/" (own.len()) " beating" }
            }
            @for lease in own.iter().filter(|lease| !lease.failing_checks.is_empty()) {
                p.problem { (lease.replica) ": " (lease.problems().join("; ")) }
            }
        }
    }
}

fn facts(status: &GetStatusResponse) -> String {
    let mut facts = vec![format!("v{}", status.version)];
    facts.extend(status.phase().map(String::from));
    facts.extend(status.problems());
    facts.join(" · ")
}

pub(super) fn conditions(summary: Option<&Summary>, now: i64) -> Markup {
    html! {
        section.card.wide #conditions {
            div.title {
                h2 { "Failing conditions" }
                @if let Some(summary) = summary {
                    span.detail { "objects watched: " (count(summary.objects as u64)) }
                }
            }
            @match summary {
                Some(summary) => (failures(summary, now)),
                None => p.empty { "No cluster. Start the gateway with " code { "--kubeconfig FILE" } "." },
            }
        }
    }
}

fn failures(summary: &Summary, now: i64) -> Markup {
    html! {
        @for (what, why) in &summary.unreadable {
            p.problem { strong { "Cannot read " (what) } ": " (why) }
        }
        @if !summary.failing.is_empty() {
            table {
                thead { tr { th { "Object" } th { "Condition" } th { "Why" } th.number { "For" } } }
                tbody { @for failing in summary.failing.iter().take(ROWS) { (row(failing, now)) } }
            }
            (more(summary.failing.len(), "conditions"))
        } @else if summary.unreadable.is_empty() {
            p.empty { "Nothing is failing." }
        }
    }
}

fn row(failing: &Failing, now: i64) -> Markup {
    let status = failing.state.as_ref().map_or("not reported", |state| state.status.label());
    html! {
        tr {
            td { span.detail { (failing.kind) " " } span.name { (failing.name) } }
            td { (badge(Tone::Bad, &format!("{}: {status}", failing.condition))) }
            td {
                @if let Some(state) = &failing.state {
                    (state.reason) " " span.detail { (state.message) }
                }
            }
            td.number { (failing.since().map_or("–".into(), |since| span_text(now - since))) }
        }
    }
}
