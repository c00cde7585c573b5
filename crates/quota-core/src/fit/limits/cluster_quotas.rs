//! The limits of ClusterQuotas: from their ledgers in quota-sync, and elsewhere from the shares.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::{Bound, Limit, Part};
use crate::cluster_quota::{
    Amounts, Enforcement, Exhausted, Labels, Ledger, Limits, QueueStatus, SYSTEM_NAMESPACES,
    Selector, Spec,
};
use crate::fit::{Applied, Fit, ManifestError, QuotaToSurvey, Snapshot, Stored, array, text};
use crate::metering::BudgetStatus;
use crate::{Kind, ObjectKey, Quantity};

/// A ClusterQuota of a manifest is counted by listing each of its namespaces.
const MAX_NAMESPACES_TO_COUNT: usize = 100;

/// A ClusterQuota with its usage.
#[derive(Clone, Debug, Default)]
pub struct CountedQuota {
    name: String,
    limits: Limits,
    /// A share does not show it.
    selector: Option<Selector>,
    /// What is used and reserved in all of its namespaces.
    held: Amounts,
    /// Those of the namespaces in question that are in `held`, each with its own usage if that is known.
    members: BTreeMap<String, Option<Amounts>>,
    queue: Option<QueueStatus>,
    exhausted: Exhausted,
    doubt: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    used: Amounts,
    reserved: Amounts,
    share: Amounts,
    queue: Option<QueueStatus>,
    budget: Option<BudgetStatus>,
    updated_at: Option<jiff::Timestamp>,
}

impl Status {
    fn exhausted(&self) -> Exhausted {
        self.budget.as_ref().map(BudgetStatus::to_exhausted).unwrap_or_default()
    }

    fn held(&self) -> Amounts {
        let reserved = |name| self.reserved.get(name).copied().unwrap_or_default();
        self.used.iter().map(|(name, used)| (name.clone(), *used + reserved(name))).collect()
    }
}

impl CountedQuota {
    /// `limits` and `selector` are those of the spec, which the ledger may not have caught up with.
    pub fn of_ledger(
        name: &str,
        limits: &Limits,
        selector: Selector,
        ledger: &Ledger,
        queue: Option<QueueStatus>,
        namespaces: &BTreeSet<&str>,
    ) -> Self {
        let is_counted = ledger.limits().is_some_and(|it| it.scopes() == limits.scopes());
        let used = ledger.used().iter().filter(|_| is_counted);
        let members = namespaces.iter().filter(|it| ledger.has_member(it));
        Self {
            name: name.into(),
            limits: limits.clone(),
            selector: Some(selector),
            held: used.map(|(name, used)| (name.clone(), *used + ledger.reserved(name))).collect(),
            members: members.map(|it| (it.to_string(), None)).collect(),
            queue,
            exhausted: ledger.exhausted.clone(),
            doubt: None,
        }
    }

    fn of_object(quota: &Stored) -> Option<Self> {
        let (value, name) = (quota.value(), &quota.name);
        let (mut spec, status) =
            (Spec::deserialize(&value["spec"]).ok()?, Status::deserialize(&value["status"]).ok()?);
        let conditions = array(&value["status"]["conditions"]);
        if conditions.iter().any(|it| it["type"] == "Queueing" && it["status"] == "False") {
            spec.limits.enforcement = spec.limits.enforcement.without_queue();
        }
        let is_ready = conditions.iter().any(|it| {
            it["type"] == "Ready"
                && it["status"] == "True"
                && it["observedGeneration"] == value["metadata"]["generation"]
        });
        Some(Self {
            name: name.clone(),
            selector: Some(without_system_namespaces(spec.selector()?)),
            limits: spec.limits,
            held: status.held(),
            queue: status.queue,
            exhausted: status.exhausted(),
            members: BTreeMap::new(),
            doubt: (!is_ready)
                .then(|| format!("ClusterQuota {name} is not Ready, so its usage is not known")),
        })
    }

    /// Its limits over those of the namespaces in question that it will select.
    fn limits(&self, namespaces: &BTreeSet<String>) -> Vec<Limit> {
        let limit = |(name, measure): (String, _), hard, bound| {
            let mut rest = self.held.get(&name).copied();
            let part = |namespace: &String| match self.members.get(namespace) {
                None => Part::Uncounted,
                Some(share) => {
                    share.as_ref().and_then(|it| it.get(&name)).map_or(Part::Included, |own| {
                        rest = rest.map(|it| (it - *own).max(Quantity::ZERO));
                        Part::Recorded(*own)
                    })
                }
            };
            let parts = namespaces.iter().cloned().zip(namespaces.iter().map(part)).collect();
            Limit {
                quota: ObjectKey::new("", &self.name),
                bound,
                queue: self.queue,
                name,
                measure,
                hard,
                raise: None,
                enforcement: self.limits.enforcement,
                rest,
                parts,
                doubt: self.doubt.clone(),
            }
        };
        let amounts = self.limits.measures().into_iter().map(|it| {
            let hard = self.limits.hard[&it.0];
            limit(it, hard, Bound::Amount)
        });
        let hours = self.limits.budget_measures().into_iter().filter_map(|(name, measure)| {
            let hours = *self.limits.budget.as_ref()?.hours.get(&name)?;
            let bound = match self.exhausted.names.contains(&name) {
                true => Bound::SpentHours(format!("has spent its {}", self.exhausted)),
                false if hours.is_zero() => {
                    Bound::SpentHours(format!("has a budget of no {name} hours"))
                }
                false => Bound::Hours,
            };
            Some(limit((format!("{name} hours"), measure), hours, bound))
        });
        amounts.chain(hours).collect()
    }
}

impl Snapshot {
    /// A ClusterQuota as its status has it.
    pub fn cluster_quota(&self, name: &str) -> Result<Option<QuotaToSurvey>, String> {
        let namespaces = self.whole(&Kind::new("", "namespaces"), "");
        let stored = self.whole(&Kind::new("purser.dev", "clusterquotas"), "")?.named(name);
        let Some((stored, quota)) = stored.and_then(|it| Some((it, CountedQuota::of_object(it)?)))
        else {
            return Ok(None);
        };
        let selected = namespaces?.iter().filter(|it| {
            quota.selector.as_ref().is_some_and(|selector| selector.matches(&it.labels()))
        });
        Ok(Some(QuotaToSurvey {
            namespaces: selected.map(|it| it.name.clone()).collect(),
            used: Status::deserialize(&stored.value()["status"]).unwrap_or_default().used,
            limits: quota.limits,
            problem: quota.doubt,
        }))
    }
}

fn without_system_namespaces(selector: &Selector) -> Selector {
    selector.clone().except(&SYSTEM_NAMESPACES.map(String::from))
}

/// The labels that a namespace will have, and whether the manifest changes them.
type Labelled<'a> = BTreeMap<&'a str, (Option<Labels>, bool)>;

pub(super) fn limits(
    applied: Applied<'_>,
    namespaces: &[&str],
    fit: &mut Fit,
) -> Result<Vec<Limit>, ManifestError> {
    let labelled: Labelled<'_> = namespaces.iter().map(|it| (*it, labels(applied, it))).collect();
    let known = applied
        .snapshot
        .cluster_quotas
        .clone()
        .unwrap_or_else(|| from_shares(applied, &labelled, fit));
    let (mut limits, mut replaced) = (Vec::new(), BTreeSet::new());
    for item in applied.manifest.of_kind("purser.dev", "ClusterQuota") {
        let spec = Spec::deserialize(&item.value()["spec"]).map_err(|it| item.blame(it))?;
        let stored = known.iter().find(|it| it.name == item.name);
        let given = of_manifest(applied, &item.name, spec, stored, &labelled);
        let stored = stored.map(|it| &it.limits).filter(|it| it.enforcement.refuses());
        limits.extend(given.into_iter().map(|it| it.replacing(stored, Some(item))));
        replaced.insert(&item.name);
    }
    for quota in known.iter().filter(|it| !replaced.contains(&it.name)) {
        let is_selected = |(name, (labels, _)): &(&&str, &(Option<Labels>, bool))| match quota
            .selector
            .as_ref()
            .zip(labels.as_ref())
        {
            Some((selector, labels)) => selector.matches(labels),
            None => quota.members.contains_key(**name),
        };
        let selected =
            BTreeSet::from_iter(labelled.iter().filter(is_selected).map(|it| it.0.to_string()));
        limits
            .extend((!selected.is_empty()).then(|| quota.limits(&selected)).into_iter().flatten());
    }
    Ok(limits)
}

/// The labels are `None` if the Namespace cannot be read.
fn labels(applied: Applied<'_>, namespace: &str) -> (Option<Labels>, bool) {
    let given = applied.given_namespace(namespace);
    let given =
        given.map(|it| Labels::deserialize(&it.value()["metadata"]["labels"]).unwrap_or_default());
    let stored = match applied.snapshot.namespace(namespace) {
        Ok(stored) => stored.map(Stored::labels),
        Err(_) => return (None, given.is_some()),
    };
    let mut labels = stored
        .clone()
        .unwrap_or_else(|| [("kubernetes.io/metadata.name".into(), namespace.into())].into());
    labels.extend(given.unwrap_or_default());
    let is_changed = Some(&labels) != stored.as_ref();
    (Some(labels), is_changed)
}

fn from_shares(applied: Applied<'_>, labelled: &Labelled<'_>, fit: &mut Fit) -> Vec<CountedQuota> {
    let (snapshot, mut quotas) = (applied.snapshot, BTreeMap::<String, (_, CountedQuota)>::new());
    for namespace in labelled.keys() {
        let shares = snapshot.whole(&Kind::new("purser.dev", "clusterquotashares"), namespace);
        for share in shares.map_err(|why| fit.doubt("", why)).into_iter().flat_map(|it| it.iter()) {
            let (name, value) = (&share.name, &share.value()["status"]);
            let Some((status, limits)) =
                Status::deserialize(value).ok().zip(Limits::deserialize(value).ok())
            else {
                fit.doubt(
                    "",
                    format!("the ClusterQuotaShare {namespace}/{name} cannot be understood"),
                );
                continue;
            };
            let (updated_at, quota) = quotas.entry(name.clone()).or_default();
            if status.updated_at >= *updated_at {
                *updated_at = status.updated_at;
                (quota.name, quota.limits, quota.held) = (name.clone(), limits, status.held());
                (quota.queue, quota.exhausted) = (status.queue, status.exhausted());
                quota.doubt = staleness(applied, &status, &format!("{namespace}/{name}"), value);
            }
            quota.members.insert(namespace.to_string(), Some(status.share));
        }
    }
    let mut quotas: BTreeMap<_, _> = quotas.into_iter().map(|(name, it)| (name, it.1)).collect();
    add_selectors(applied, labelled, &mut quotas, fit);
    quotas.into_values().collect()
}

fn staleness(applied: Applied<'_>, status: &Status, share: &str, value: &Value) -> Option<String> {
    let age =
        status.updated_at.map(|it| applied.snapshot.unix_seconds.saturating_sub(it.as_second()));
    let most = applied.snapshot.max_share_age.as_secs();
    match age {
        Some(age) if age.max(0).unsigned_abs() <= most => None,
        Some(_) => Some(format!(
            "the ClusterQuotaShare {share} is too stale to decide by: it was written at {}, over {most}s ago",
            text(&value["updatedAt"])
        )),
        None => Some(format!(
            "the ClusterQuotaShare {share} does not say when it was written; upgrade quota-sync"
        )),
    }
}

/// Whoever may read the ClusterQuotas can also tell which of them a namespace is about to join.
fn add_selectors(
    applied: Applied<'_>,
    labelled: &Labelled<'_>,
    quotas: &mut BTreeMap<String, CountedQuota>,
    fit: &mut Fit,
) {
    let objects = applied.snapshot.whole(&Kind::new("purser.dev", "clusterquotas"), "");
    for (namespace, (labels, _)) in labelled.iter().filter(|(_, (_, is_changed))| *is_changed) {
        let why =
            objects.as_ref().err().cloned().or_else(|| applied.snapshot.namespace(namespace).err());
        let may_join =
            labels.is_some() || objects.as_ref().map_or(true, |it| it.iter().next().is_some());
        if let Some(why) = why.filter(|_| may_join) {
            fit.doubt(
                "",
                format!("Namespace/{namespace}: which ClusterQuotas select it is not known: {why}"),
            );
        }
    }
    for object in objects.iter().flat_map(|it| it.iter()).filter_map(CountedQuota::of_object) {
        let quota = quotas.entry(object.name.clone()).or_insert_with(|| object.clone());
        for (namespace, (labels, is_changed)) in labelled {
            let is_selected = object
                .selector
                .as_ref()
                .zip(labels.as_ref())
                .is_some_and(|(it, labels)| it.matches(labels));
            if is_selected && !is_changed && !quota.members.contains_key(*namespace) {
                quota.doubt = Some(format!(
                    "namespace {namespace} has no share of ClusterQuota {} yet, or is exempt",
                    quota.name
                ));
            }
        }
        if quota.limits != object.limits {
            quota.doubt = Some(format!(
                "the shares of ClusterQuota {} do not have its latest limits",
                quota.name
            ));
        }
        quota.selector = object.selector;
    }
}

/// A ClusterQuota that comes with the manifest has no record yet.
fn of_manifest(
    applied: Applied<'_>,
    name: &str,
    mut spec: Spec,
    known: Option<&CountedQuota>,
    labelled: &Labelled<'_>,
) -> Vec<Limit> {
    let Some(selector) = spec.selector().map(without_system_namespaces) else { return Vec::new() };
    let stored = applied.snapshot.whole(&Kind::new("", "namespaces"), "");
    let others = stored
        .iter()
        .flat_map(|it| it.iter())
        .filter(|it| !labelled.contains_key(it.name.as_str()));
    let others = others.filter(|it| selector.matches(&it.labels())).map(|it| it.name.clone());
    let own = labelled
        .iter()
        .filter(|(_, (labels, _))| labels.as_ref().is_none_or(|it| selector.matches(it)));
    let mut selected = BTreeSet::from_iter(own.map(|it| it.0.to_string()));
    let others = Vec::from_iter(others);
    let mut doubt = stored.as_ref().err().cloned();
    if others.len() > MAX_NAMESPACES_TO_COUNT {
        doubt = Some(format!(
            "it selects over {MAX_NAMESPACES_TO_COUNT} other namespaces; apply it first"
        ));
    } else if !selected.is_empty() {
        selected.extend(others);
    }
    // Only a quota that queues already shows that quota-sync has the right to.
    if known.is_none_or(|it| it.limits.enforcement != Enforcement::Queue) {
        spec.limits.enforcement = spec.limits.enforcement.without_queue();
    }
    let spent = known.filter(|it| !it.exhausted.is_empty() && spec.limits.budget.is_some());
    let same = spent.filter(|it| it.limits.budget == spec.limits.budget);
    if spent.is_some() && same.is_none() {
        doubt = Some("it changes a budget that is spent; apply it first".into());
    }
    let quota = CountedQuota {
        name: name.into(),
        exhausted: same.map(|it| it.exhausted.clone()).unwrap_or_default(),
        held: spec.limits.hard.keys().map(|it| (it.clone(), Quantity::ZERO)).collect(),
        limits: spec.limits,
        doubt: doubt
            .map(|why| format!("ClusterQuota {name} of the manifest cannot be counted: {why}")),
        ..CountedQuota::default()
    };
    quota.limits(&selected)
}
