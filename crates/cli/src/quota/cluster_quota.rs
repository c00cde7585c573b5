//! ClusterQuotas in `purser quota`.

use purser_api_helpers::Pages;
use purser_proto::quota::v1::{
    ClusterQuota, ClusterResource, CountState, Enforcement, ListClusterQuotasRequest,
    ListClusterQuotasResponse,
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
    limits().next()?;
    let usage = table(
        ["CLUSTERQUOTA", ">NAMESPACES", "RESOURCE", ">USED", ">HARD", "", "NOTE"],
        limits().map(usage_row),
    );
    let shares: Vec<_> = limits().flat_map(share_rows).collect();
    if shares.is_empty() {
        return Some(usage);
    }
    Some(format!(
        "{usage}\n\n{}",
        table(["CLUSTERQUOTA", "RESOURCE", ">USES", "NAMESPACE"], shares)
    ))
}

fn is_unknown(listed: &ListClusterQuotasResponse) -> bool {
    matches!(listed.state(), CountState::Loading | CountState::Stalled)
}

fn usage_row((quota, resource): (&ClusterQuota, &ClusterResource)) -> [String; 7] {
    let hard = resource.hard.clone().unwrap_or_default();
    let (unit, used) = (Unit::of(&resource.name, &hard), resource.used.as_ref());
    let reserved = resource.reserved.as_ref().filter(|reserved| reserved.value > 0.0);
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
        reserved.map(|_| format!("{} reserved", unit.show(reserved))),
    ];
    [
        quota.name.clone(),
        quota.namespace_count.to_string(),
        resource.name.clone(),
        unit.show(used),
        unit.show(Some(&hard)),
        used.map(|used| bar(used.value, hard.value)).unwrap_or_default(),
        notes.into_iter().flatten().collect::<Vec<_>>().join("; "),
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
