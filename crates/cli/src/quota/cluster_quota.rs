//! ClusterQuotas in `purser quota`.

use jiff::{SignedDuration, Timestamp};
use purser_api_helpers::Pages;
use purser_api_helpers::show_amount;
use purser_proto::quota::v1::{
    BudgetResource, ClusterQuota, ClusterResource, CountState, Enforcement,
    ListClusterQuotasRequest, ListClusterQuotasResponse,
};

use super::units::{Unit, bar};
use crate::output::{self, printable, table};
use crate::remote::Remote;

/// The ClusterQuotas of a namespace, or all of them if `namespace` is empty.
pub async fn list(
    remote: &Remote,
    namespace: &str,
    top: u32,
) -> anyhow::Result<ListClusterQuotasResponse> {
    let request = ListClusterQuotasRequest {
        namespace: namespace.into(),
        top_namespaces: top,
        ..Default::default()
    };
    let (mut pages, mut all) =
        (Pages::new(remote.channel(), request), ListClusterQuotasResponse::default());
    while let Some(mut page) = remote.next_page(&mut pages).await? {
        page.cluster_quotas.splice(..0, all.cluster_quotas);
        all = page;
    }
    Ok(all)
}

/// The quotas, or null if they are not known.
pub fn json(listed: &ListClusterQuotasResponse) -> anyhow::Result<serde_json::Value> {
    if is_unknown(listed) {
        return Ok(serde_json::Value::Null);
    }
    Ok(output::json("purser.quota.v1.ListClusterQuotasResponse", listed)?["clusterQuotas"].take())
}

/// `None` if there is nothing to say.
pub fn tables(listed: &ListClusterQuotasResponse) -> Option<String> {
    if is_unknown(listed) {
        return Some(format!("Note: {}", printable(&listed.reason)));
    }
    let limits = || {
        listed
            .cluster_quotas
            .iter()
            .flat_map(|quota| quota.resources.iter().map(move |it| (quota, it)))
    };
    let tables = [
        unless_empty(
            ["CLUSTERQUOTA", ">NAMESPACES", "RESOURCE", ">USED", ">HARD", "", "NOTE"],
            limits().map(usage_row),
        ),
        unless_empty(
            ["CLUSTERQUOTA", "RESOURCE", ">HOURS SPENT", ">BUDGET", "", "NOTE"],
            listed.cluster_quotas.iter().flat_map(budget_rows),
        ),
        unless_empty(
            ["CLUSTERQUOTA", "RESOURCE", ">USES", "NAMESPACE"],
            limits().flat_map(share_rows),
        ),
    ];
    tables.into_iter().flatten().reduce(|above, below| format!("{above}\n\n{below}"))
}

fn unless_empty<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Option<String> {
    let mut rows = rows.peekable();
    rows.peek().is_some().then(|| table(headings, rows))
}

fn budget_rows(quota: &ClusterQuota) -> impl Iterator<Item = [String; 6]> {
    let resources =
        quota.budget.iter().flat_map(|budget| budget.resources.iter().map(move |it| (budget, it)));
    resources.map(|(budget, BudgetResource { name, hours, spent, remaining, runs_out_at })| {
        let renewed = budget.period_end.unwrap_or_default();
        let outlook = match runs_out_at {
            _ if *remaining <= 0.0 => format!("spent until {renewed}"),
            Some(time) => format!("runs out at {time} at this rate"),
            None => format!("enough at this rate; renewed at {renewed}"),
        };
        let unseen = (budget.unseen_seconds > 0).then(|| {
            format!(
                "pods were not watched for {:#}",
                SignedDuration::from_secs(budget.unseen_seconds)
            )
        });
        let others = if quota.resources.is_empty() { notes(quota) } else { Vec::new() };
        let notes = Vec::from_iter([outlook].into_iter().chain(unseen).chain(others));
        [
            quota.name.clone(),
            name.clone(),
            show_amount(name, *spent),
            show_amount(name, *hours),
            bar(*spent, *hours),
            notes.join("; "),
        ]
    })
}

fn is_unknown(listed: &ListClusterQuotasResponse) -> bool {
    matches!(listed.state(), CountState::Loading | CountState::Stalled)
}

/// What holds for the quota as a whole.
fn notes(quota: &ClusterQuota) -> Vec<String> {
    let waiting = quota.queue.and_then(|it| Some((it.waiting_pods, it.waiting_since?.seconds)));
    let notes = [
        (!quota.ready).then(|| {
            format!(
                "not ready: {}",
                if quota.message.is_empty() { &quota.reason } else { &quota.message }
            )
        }),
        (!quota.effective_reason.is_empty() && quota.effective != Some(true)).then(|| {
            let verdict =
                if quota.effective.is_some() { "not effective" } else { "maybe not effective" };
            format!("{verdict}: {}", quota.effective_message)
        }),
        (quota.enforcement() == Enforcement::Warn).then(|| "warns only".into()),
        (!quota.scopes.is_empty()).then(|| format!("only {}", quota.scopes.join(" and "))),
        (!quota.queue_problem.is_empty()).then(|| quota.queue_problem.clone()),
        waiting.map(|(pods, since)| {
            let wait = SignedDuration::from_secs(
                Timestamp::now().as_second().saturating_sub(since).max(0),
            );
            format!("{pods} waiting, the oldest for {wait:#}")
        }),
    ];
    notes.into_iter().flatten().collect()
}

fn usage_row((quota, resource): (&ClusterQuota, &ClusterResource)) -> [String; 7] {
    let hard = resource.hard.clone().unwrap_or_default();
    let (unit, used) = (Unit::of(&resource.name, &hard), resource.used.as_ref());
    let reserved = resource.reserved.as_ref().filter(|reserved| reserved.value > 0.0);
    let mut notes = notes(quota);
    notes.extend(reserved.map(|_| format!("{} reserved", unit.show(reserved))));
    [
        quota.name.clone(),
        quota.namespace_count.to_string(),
        resource.name.clone(),
        unit.show(used),
        unit.show(Some(&hard)),
        used.map(|used| bar(used.value, hard.value)).unwrap_or_default(),
        notes.join("; "),
    ]
}

fn share_rows<'a>(
    (quota, resource): (&'a ClusterQuota, &'a ClusterResource),
) -> impl Iterator<Item = [String; 4]> {
    let unit = Unit::of(&resource.name, &resource.hard.clone().unwrap_or_default());
    resource.shares.iter().map(move |share| {
        [
            quota.name.clone(),
            resource.name.clone(),
            unit.show(share.used.as_ref()),
            match &share.reserved {
                Some(reserved) => {
                    format!("{} (+{} reserved)", share.namespace, unit.show(Some(reserved)))
                }
                None => share.namespace.clone(),
            },
        ]
    })
}
