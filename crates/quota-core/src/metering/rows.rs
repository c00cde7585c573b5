//! Usage for showback: by namespace, workload and quota.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::history::Holding;
use super::{Held, Meter};
use crate::cluster_quota::Amounts;
use crate::{Measure, Quantity, Scope};

/// With these limits the rows of one namespace fit in one message, whatever its pods ask for.
const MAX_RESOURCES: usize = 100;
const MAX_WORKLOADS: usize = 1000;
const MAX_ROWS: usize = 4400;
const MAX_NAME_BYTES: usize = 320;
const STANDARD_RESOURCES: [&str; 3] = ["pods", "requests.cpu", "requests.memory"];
const OTHER_WORKLOADS: &str = "(others)";

#[derive(Clone, Debug, PartialEq)]
pub struct UsageRow {
    /// Empty for a namespace or a quota as a whole.
    pub workload: String,
    pub resource: String,
    pub held: Held,
    pub limit: Option<f64>,
}

/// A ResourceQuota or a ClusterQuota.
pub struct QuotaLimits {
    pub scopes: Arc<[Scope]>,
    pub hard: Amounts,
}

impl QuotaLimits {
    fn of(&self, resource: &str) -> Option<Quantity> {
        let is_its =
            |name: &String| Measure::of(name, &self.scopes).is_some_and(|it| it.key() == resource);
        self.hard.iter().filter(|it| is_its(it.0)).map(|it| *it.1).min()
    }
}

impl Meter {
    /// A namespace as a whole, beside the lowest limits of its `quotas`, and then each workload.
    pub fn namespace_rows(
        &self,
        namespace: &str,
        quotas: &[&QuotaLimits],
        range: &Range<i64>,
    ) -> Vec<UsageRow> {
        let limit = |resource: &str| {
            quotas.iter().filter(|it| it.scopes.is_empty()).filter_map(|it| it.of(resource)).min()
        };
        let mut rows = totals(self.held(&[namespace], range, requests), limit);
        let resources = BTreeSet::from_iter(rows.iter().map(|it| it.resource.clone()));
        let by_workload = |named: Option<&BTreeSet<&str>>| {
            self.held(&[namespace], range, |holding| {
                let is_named = named.is_none_or(|it| it.contains(&*holding.workload));
                let workload = if is_named { &*holding.workload } else { OTHER_WORKLOADS };
                let listed = requests(holding).filter(|it| resources.contains(it.0));
                listed.map(move |(resource, amount)| ((workload, resource), amount))
            })
        };
        let mut all = by_workload(None).into_keys().map(|it| it.0);
        let mut named = BTreeSet::from_iter(all.by_ref().take(MAX_ROWS - 2 * MAX_RESOURCES));
        all.next().map(|cut_short| named.remove(cut_short));
        let workloads =
            by_workload(Some(&named.into_iter().take(MAX_WORKLOADS).collect())).into_iter();
        rows.extend(workloads.map(|((workload, resource), held)| UsageRow {
            workload: cut(workload),
            resource: cut(resource),
            held,
            limit: None,
        }));
        rows
    }

    /// What the pods within a quota's scopes held in its namespaces.
    pub fn quota_rows(
        &self,
        quota: &QuotaLimits,
        namespaces: &[&str],
        range: &Range<i64>,
    ) -> Vec<UsageRow> {
        let pods = Measure::of("pods", &quota.scopes);
        let is_within =
            |it: &Holding| pods.as_ref().is_some_and(|pods| pods.covers(&it.pod.attributes));
        let held = self.held(namespaces, range, |it| {
            is_within(it).then(|| requests(it)).into_iter().flatten()
        });
        totals(held, |resource| quota.of(resource))
    }
}

fn requests(holding: &Holding) -> impl Iterator<Item = (&str, Quantity)> {
    let usage = holding.pod.usage.iter().map(|(name, amount)| (name.as_ref(), amount));
    usage.filter(|(name, _)| *name == "pods" || name.starts_with("requests."))
}

/// Standard and limited resources come first, so that a tenant's made-up ones cannot push them out.
fn totals<'a>(
    held: impl IntoIterator<Item = (&'a str, Held)>,
    limit: impl Fn(&str) -> Option<Quantity>,
) -> Vec<UsageRow> {
    let row = |(resource, held)| UsageRow {
        workload: String::new(),
        resource: cut(resource),
        held,
        limit: limit(resource).map(Quantity::to_f64),
    };
    let mut rows = Vec::from_iter(held.into_iter().map(row));
    rows.sort_by_key(|it| it.limit.is_none() && !STANDARD_RESOURCES.contains(&&*it.resource));
    rows.truncate(MAX_RESOURCES);
    rows
}

fn cut(name: &str) -> String {
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].into()
}
