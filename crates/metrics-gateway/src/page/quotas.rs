//! The limits that are nearest to full.

use maud::{Markup, html};
use purser_api_helpers::Pages;
use purser_proto::quota::v1::{
    ClusterQuota, ClusterResource, CountState, Enforcement, ListQuotasRequest, Quantity, Resource,
};
use purser_service::Channel;
use tonic::{Code, Status};

use super::parts::{Fetched, ROWS, Tone, badge, more};
use crate::sources::cluster_quota;

const NEARLY_FULL: f64 = 0.8;

#[derive(Default)]
pub(super) struct Limits {
    fullest: Vec<Limit>,
    total: usize,
    /// The ClusterQuotas that limit less than they seem to, each with the reason. They are never the
    /// fullest, so they are listed apart.
    ineffective: Vec<(String, String)>,
    /// Why ResourceQuotas are missing from the list.
    left_out: Option<String>,
}

struct Limit {
    quota: String,
    resource: Resource,
}

impl Limit {
    /// What admission goes by, else what was counted.
    fn used(&self) -> Option<&Quantity> {
        self.resource.used.as_ref().or(self.resource.counted.as_ref())
    }

    /// A limit of zero that is kept to is a ban, not a shortage.
    fn fullness(&self) -> Option<f64> {
        let (used, hard) = (self.used()?.value, self.resource.hard.as_ref()?.value);
        Some(if used == 0.0 { 0.0 } else { used / hard })
    }
}

impl Limits {
    async fn add_resource_quotas(&mut self, channel: Channel) -> Result<(), Status> {
        let mut pages =
            Pages::new(channel, ListQuotasRequest { page_size: 1000, ..Default::default() });
        while let Some(page) = pages.next().await? {
            self.add(page.quotas.into_iter().flat_map(|quota| {
                let name = format!("{}/{}", quota.namespace, quota.name);
                quota
                    .resources
                    .into_iter()
                    .map(move |resource| Limit { quota: name.clone(), resource })
            }));
        }
        Ok(())
    }

    fn add(&mut self, limits: impl Iterator<Item = Limit>) {
        let before = self.fullest.len();
        self.fullest.extend(limits);
        self.total += self.fullest.len() - before;
        let rank = |limit: &Limit| limit.fullness().unwrap_or(0.0);
        self.fullest.sort_by(|one, other| rank(other).total_cmp(&rank(one)));
        self.fullest.truncate(ROWS);
    }
}

pub(super) async fn fetch(channel: Channel) -> Result<Limits, Status> {
    let (shared, state) = cluster_quota::list(channel.clone()).await?;
    let ineffective = shared.iter().filter(|quota| quota.effective == Some(false));
    let ineffective =
        ineffective.map(|it| (it.name.clone(), it.effective_message.clone())).collect();
    let mut limits = Limits { ineffective, ..Limits::default() };
    limits.add(shared.into_iter().flat_map(cluster_limits));
    match limits.add_resource_quotas(channel).await {
        // ResourceQuotas are turned off, and ClusterQuotas are all that there is.
        Err(off) if off.code() == Code::FailedPrecondition && state == CountState::Synced => {}
        Err(error) if limits.total > 0 => limits.left_out = Some(error.message().into()),
        added => added?,
    }
    Ok(limits)
}

fn cluster_limits(quota: ClusterQuota) -> impl Iterator<Item = Limit> {
    let state = match quota.enforcement() {
        _ if !quota.ready => format!(", not ready: {}", quota.reason),
        _ if quota.effective == Some(false) => ", not effective".into(),
        Enforcement::Warn => ", warns only".into(),
        Enforcement::Queue if !quota.queue_problem.is_empty() => ", cannot queue".into(),
        Enforcement::Queue => {
            quota.queue.map(|it| format!(", {} waiting", it.waiting_pods)).unwrap_or_default()
        }
        _ => String::new(),
    };
    let plural = if quota.namespace_count == 1 { "" } else { "s" };
    let label = format!(
        "ClusterQuota {} over {} namespace{plural}{state}",
        quota.name, quota.namespace_count
    );
    quota.resources.into_iter().map(move |ClusterResource { name, hard, used, .. }| Limit {
        quota: label.clone(),
        resource: Resource { name, hard, used, ..Resource::default() },
    })
}

pub(super) fn card(limits: &Fetched<Limits>) -> Markup {
    html! {
        section.card #quotas {
            div.title { h2 { "Fullest quotas" } }
            (limits.show(table))
        }
    }
}

fn table(limits: &Limits) -> Markup {
    if limits.fullest.is_empty() {
        return html! { p.empty { "There are no quotas." } };
    }
    html! {
        table {
            thead { tr { th { "Limit" } th.chart { "Use" } th.number { "Used / limit" } } }
            tbody { @for limit in &limits.fullest { (row(limit)) } }
        }
        (more(limits.total, "limits"))
        @if let Some(why) = &limits.left_out { p.problem { strong { "ResourceQuotas are left out" } ": " (why) } }
        @for (quota, message) in limits.ineffective.iter().take(ROWS) {
            p { (badge(Tone::Warning, "not effective")) " ClusterQuota " (quota) ": " span.detail { (message) } }
        }
        (more(limits.ineffective.len(), "that are not effective"))
    }
}

fn row(limit: &Limit) -> Markup {
    let text = |amount: Option<&Quantity>| amount.map_or("?".into(), |it| it.text.clone());
    html! {
        tr {
            td {
                div.name { (limit.resource.name) }
                div.detail { (limit.quota) }
                @if !limit.resource.reason.is_empty() { div.detail { "Not counted: " (limit.resource.reason) } }
            }
            td.chart { (limit.fullness().map_or_else(|| badge(Tone::Neutral, "unknown"), bar)) }
            td.number { (text(limit.used())) span.detail { " / " (text(limit.resource.hard.as_ref())) } }
        }
    }
}

fn bar(fullness: f64) -> Markup {
    let tone = match fullness {
        1.0.. => Tone::Bad,
        NEARLY_FULL.. => Tone::Warning,
        _ => Tone::Good,
    };
    let percent = (fullness * 100.0).clamp(0.0, 100.0).floor();
    html! {
        div.bar role="meter" aria-label="Percent used" aria-valuenow=(percent) title={ (percent) "%" } {
            div class=(tone.class()) style={ "width:" (percent) "%" } {}
        }
    }
}
