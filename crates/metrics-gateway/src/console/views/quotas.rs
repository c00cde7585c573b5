//! Every limit of every quota, and how full it is.

use std::sync::Arc;

use maud::{Markup, html};
use purser_api_helpers::{Pages, show_amount};
use purser_proto::quota::v1::{
    ClusterQuota, CountState, Enforcement, ListClusterQuotasRequest, ListQuotasRequest, Quantity,
    Quota,
};
use purser_service::Channel;
use tonic::{Code, Status};

use crate::console::list::{CARD_ROWS, Cell, Table};
use crate::console::page::{Fetched, Page, show};
use crate::console::parts::{Tone, badge, card, meter, problem, wide_card};
use crate::console::url::Url;
use crate::sources::ServiceName;

#[derive(Default)]
pub(super) struct Quotas {
    pub(super) shared: Vec<ClusterQuota>,
    pub(super) own: Vec<Quota>,
    /// Why one of the two kinds is missing.
    left_out: Vec<String>,
}

pub(in crate::console) async fn view(page: Arc<Page>) -> Markup {
    let content = show(
        &fetch(&page, "").await,
        |it| html! { (it.problems()) (it.table(&page.url).browse(&page.url, "-Use")) },
    );
    wide_card("quotas", "", content)
}

pub(super) async fn fullest(page: &Page) -> Markup {
    let content = show(&fetch(page, "").await, |quotas| {
        // These are never the fullest.
        let ineffective = quotas.shared.iter().filter(|it| it.effective == Some(false));
        html! {
            (quotas.problems())
            (quotas.table(&page.url).sorted("-Use").first_rows(&page.url.to("quotas", &[]), "limits"))
            @for quota in ineffective.take(CARD_ROWS) {
                p { (badge(Tone::Warning, "not effective")) " ClusterQuota " (quota.name) ": " span.detail { (quota.effective_message) } }
            }
        }
    });
    card("quotas", "Fullest quotas", content)
}

/// Those of one namespace, or with an empty name of all.
pub(super) async fn fetch(page: &Page, namespace: &str) -> Fetched<Quotas> {
    page.ask(ServiceName::Quota, |channel| list(channel, namespace.into())).await
}

async fn list(channel: Channel, namespace: String) -> Result<Quotas, Status> {
    let request = ListClusterQuotasRequest { namespace: namespace.clone(), ..Default::default() };
    let (mut pages, mut all, mut state) =
        (Pages::new(channel.clone(), request), Quotas::default(), CountState::default());
    while let Some(page) = pages.next().await? {
        state = page.state();
        all.shared.extend(page.cluster_quotas);
        all.left_out.extend(
            matches!(state, CountState::Loading | CountState::Stalled)
                .then(|| format!("ClusterQuotas are left out: {}", page.reason)),
        );
    }
    let mut pages =
        Pages::new(channel, ListQuotasRequest { namespace, page_size: 1000, ..Default::default() });
    loop {
        match pages.next().await {
            Ok(Some(page)) => all.own.extend(page.quotas),
            Ok(None) => return Ok(all),
            Err(error) if state != CountState::Synced => return Err(error),
            Err(error) => {
                // With that code ResourceQuotas are turned off, and ClusterQuotas are all that there is.
                let is_fault = error.code() != Code::FailedPrecondition;
                all.left_out.extend(
                    is_fault.then(|| format!("ResourceQuotas are left out: {}", error.message())),
                );
                return Ok(all);
            }
        }
    }
}

impl Quotas {
    pub(super) fn of(shared: Option<ClusterQuota>, own: Option<Quota>) -> Self {
        Self { shared: Vec::from_iter(shared), own: Vec::from_iter(own), left_out: Vec::new() }
    }

    pub(super) fn problems(&self) -> Markup {
        html! { @for why in &self.left_out { (problem(why)) } }
    }

    pub(super) fn table(&self, url: &Url) -> Table<4> {
        let rows = self
            .shared
            .iter()
            .flat_map(|it| shared_rows(url, it))
            .chain(self.own.iter().flat_map(|it| own_rows(url, it)));
        Table {
            headings: ["Quota", "Resource", ">Use", ">Used / limit"],
            rows: rows.collect(),
            if_empty: "There are no quotas.",
        }
    }
}

fn own_rows(url: &Url, quota: &Quota) -> impl Iterator<Item = [Cell; 4]> {
    let link = url.to("quota", &[("namespace", &quota.namespace), ("name", &quota.name)]);
    quota.resources.iter().map(move |it| {
        let name = Cell::text(format!("{}/{}", quota.namespace, quota.name)).linked(link.clone());
        let why =
            Some(&it.reason).filter(|it| !it.is_empty()).map(|it| format!("Not counted: {it}"));
        // Admission goes by what is recorded.
        row(
            name,
            Cell::text(&it.name).detailed(why.unwrap_or_default()),
            it.used.as_ref().or(it.counted.as_ref()),
            it.hard.as_ref(),
        )
    })
}

fn shared_rows(url: &Url, quota: &ClusterQuota) -> Vec<[Cell; 4]> {
    let plural = if quota.namespace_count == 1 { "" } else { "s" };
    let about = format!(
        "ClusterQuota over {} namespace{plural}{}",
        quota.namespace_count,
        state(quota).map(|it| format!(", {it}")).unwrap_or_default()
    );
    let name = || {
        Cell::text(&quota.name).linked(url.to("quota", &[("name", &quota.name)])).detailed(&about)
    };
    let limits = quota.resources.iter().map(|it| {
        let reserved = it
            .reserved
            .as_ref()
            .filter(|it| it.value > 0.0)
            .map(|it| format!("{} more reserved", it.text));
        row(
            name(),
            Cell::text(&it.name).detailed(reserved.unwrap_or_default()),
            it.used.as_ref(),
            it.hard.as_ref(),
        )
    });
    let budgets = quota.budget.iter().flat_map(|it| &it.resources).map(|it| {
        let [spent, hours] = [it.spent, it.hours]
            .map(|value| Quantity { text: show_amount(&it.name, value), value });
        row(
            name(),
            Cell::text(format!("{} hours", it.name)).detailed(if it.remaining > 0.0 {
                ""
            } else {
                "spent"
            }),
            Some(&spent),
            Some(&hours),
        )
    });
    limits.chain(budgets).collect()
}

/// `None` for a quota that simply denies.
fn state(quota: &ClusterQuota) -> Option<String> {
    match quota.enforcement() {
        _ if !quota.ready => Some(format!("not ready: {}", quota.reason)),
        _ if quota.effective == Some(false) => Some("not effective".into()),
        Enforcement::Warn => Some("warns only".into()),
        Enforcement::Queue if !quota.queue_problem.is_empty() => Some("cannot queue".into()),
        _ => quota.queue.map(|it| format!("{} waiting", it.waiting_pods)),
    }
}

fn row(name: Cell, resource: Cell, used: Option<&Quantity>, hard: Option<&Quantity>) -> [Cell; 4] {
    // A limit of zero that is kept to is a ban, not a shortage.
    let fullness = used
        .zip(hard)
        .map(|(used, hard)| if used.value == 0.0 { 0.0 } else { used.value / hard.value });
    let text = |amount: Option<&Quantity>| amount.map_or("?".into(), |it| it.text.clone());
    [
        name,
        resource,
        Cell::number(fullness.unwrap_or(0.0), "")
            .drawn(fullness.map_or_else(|| badge(Tone::Neutral, "unknown"), meter)),
        Cell::number(used.map_or(0.0, |it| it.value), format!("{} / {}", text(used), text(hard))),
    ]
}
