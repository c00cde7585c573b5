//! The limits that are nearest to full.

use maud::{Markup, html};
use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_proto::quota::v1::{ListQuotasRequest, Quantity, Resource};
use purser_service::Channel;
use tonic::Status;

use super::parts::{Fetched, ROWS, Tone, badge, more};

const NEARLY_FULL: f64 = 0.8;

#[derive(Default)]
pub(super) struct Limits {
    fullest: Vec<Limit>,
    total: usize,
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

pub(super) async fn fetch(channel: Channel) -> Result<Limits, Status> {
    let mut client = QuotaServiceClient::new(channel);
    let mut request = ListQuotasRequest { page_size: 1000, ..Default::default() };
    let Limits { mut fullest, mut total } = Limits::default();
    loop {
        let page = client.list_quotas(request.clone()).await?.into_inner();
        for quota in page.quotas {
            let name = format!("{}/{}", quota.namespace, quota.name);
            total += quota.resources.len();
            let limit = |resource| Limit { quota: name.clone(), resource };
            fullest.extend(quota.resources.into_iter().map(limit));
        }
        let rank = |limit: &Limit| limit.fullness().unwrap_or(0.0);
        fullest.sort_by(|one, other| rank(other).total_cmp(&rank(one)));
        fullest.truncate(ROWS);
        if page.next_page_token.is_empty() {
            return Ok(Limits { fullest, total });
        }
        request.page_token = page.next_page_token;
    }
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
