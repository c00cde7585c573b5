//! The limits that will hold in some namespaces once a manifest is applied.

mod cluster_quotas;

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::Deserialize;

pub use self::cluster_quotas::CountedQuota;
use super::manifest::{Hook, Item};
use super::{Applied, Fit, ManifestError, Snapshot};
use crate::cluster_quota::{Amounts, Enforcement, Limits, QueueStatus};
use crate::{Kind, Measure, ObjectKey, Quantity};

/// One name of one quota.
#[derive(Clone, Debug)]
pub(super) struct Limit {
    /// A ClusterQuota has no namespace.
    pub(super) quota: ObjectKey,
    pub(super) name: String,
    pub(super) measure: Measure,
    pub(super) hard: Quantity,
    pub(super) raise: Option<Raise>,
    pub(super) bound: Bound,
    pub(super) enforcement: Enforcement,
    pub(super) queue: Option<QueueStatus>,
    /// What the quota has on record, beside the `parts` that say otherwise. `None` if it has nothing.
    rest: Option<Quantity>,
    parts: BTreeMap<String, Part>,
    /// Why the record cannot be trusted.
    pub(super) doubt: Option<String>,
}

/// What a limit's `hard` is.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Bound {
    Amount,
    /// Hours of a budget, of which some remain.
    Hours,
    /// Hours that are spent, with the words for it.
    SpentHours(String),
}

/// The manifest raises a limit. What is created before its quota meets the stored limit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Raise {
    from: Quantity,
    /// The quota's position in the manifest.
    position: usize,
}

/// How one namespace's usage is known.
#[derive(Clone, Copy, Debug)]
enum Part {
    /// It is part of the rest.
    Included,
    /// Admission goes by this record, which is about to follow the count.
    Recorded(Quantity),
    Uncounted,
}

impl Limit {
    pub(super) fn applies_in(&self, namespace: &str) -> bool {
        self.parts.contains_key(namespace)
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.parts.keys().map(String::as_str)
    }

    /// The limit while the item at a position of the manifest is applied.
    pub(super) fn hard_at(&self, position: usize) -> Quantity {
        self.raise.filter(|it| position < it.position).map_or(self.hard, |it| it.from)
    }

    /// Notes that `quota` takes the place of one with these limits.
    fn replacing(self, stored: Option<&Limits>, quota: Option<&Item>) -> Self {
        let from = stored.and_then(|it| it.hard.get(&self.name)).filter(|it| **it < self.hard);
        let quota = quota.filter(|it| it.hook != Some(Hook::Before));
        let raise = from.zip(quota).map(|(from, it)| Raise { from: *from, position: it.position });
        Self { raise, ..self }
    }

    /// As in `quota shop/compute`.
    pub(super) fn title(&self) -> String {
        title(&self.quota)
    }

    /// As in `has 3 pods waiting, the oldest for 2m 5s`.
    pub(super) fn backlog(&self, snapshot: &Snapshot) -> Option<String> {
        let QueueStatus { waiting_pods, waiting_since } = self.queue?;
        let wait = SignedDuration::from_secs(
            snapshot.unix_seconds.saturating_sub(waiting_since?.as_second()).max(0),
        );
        Some(format!(
            "has {waiting_pods} {} waiting, the oldest for {wait:#}",
            if waiting_pods == 1 { "pod" } else { "pods" }
        ))
    }

    pub(super) fn used(&self, snapshot: &Snapshot) -> Result<Quantity, String> {
        let of_part = |(namespace, part): (&String, &Part)| match part {
            Part::Included => Ok(Quantity::ZERO),
            Part::Recorded(record) => {
                Ok(snapshot.counted(&self.measure, namespace).map_or(*record, |it| it.max(*record)))
            }
            Part::Uncounted => snapshot.counted(&self.measure, namespace),
        };
        // Collected first, so that one pass asks for every list.
        let parts = Vec::from_iter(self.parts.iter().map(of_part));
        let rest = self.rest.ok_or_else(|| "it has not been counted yet".to_owned());
        let used: Result<Quantity, String> = parts.into_iter().chain([rest]).sum();
        used.map(|it| it.spelt_like(self.hard)).map_err(|why| {
            format!("the usage of {} in {} is not known: {why}", self.name, self.title())
        })
    }
}

pub(super) fn title(quota: &ObjectKey) -> String {
    format!("{} {quota}", if quota.namespace.is_empty() { "ClusterQuota" } else { "quota" })
}

pub(super) fn of(
    applied: Applied<'_>,
    namespaces: &[&str],
    fit: &mut Fit,
) -> Result<Vec<Limit>, ManifestError> {
    let (mut limits, doubts) = (Vec::new(), fit.doubts.len());
    for namespace in namespaces {
        limits.extend(resource_quotas(applied, namespace, fit)?);
    }
    limits.extend(cluster_quotas::limits(applied, namespaces, fit)?);
    limits.retain(|Limit { quota, name, measure, .. }| {
        let is_known = applied.snapshot.rules.know(measure);
        let note = || {
            format!(
                "{name} of {} limits nothing: this version of Kubernetes does not count it",
                title(quota)
            )
        };
        fit.notes.extend((!is_known).then(note));
        is_known
    });
    fit.notes.extend(
        limits
            .iter()
            .filter_map(|it| Some(format!("{} {}", it.title(), it.backlog(applied.snapshot)?))),
    );
    for namespace in namespaces {
        if applied.is_missing(namespace) {
            fit.doubt(
                "",
                format!("Namespace/{namespace} is neither in the cluster nor in the manifest"),
            );
        } else if fit.doubts.len() == doubts && !limits.iter().any(|it| it.applies_in(namespace)) {
            fit.notes.push(format!("namespace {namespace} has no quota"));
        }
    }
    Ok(limits)
}

impl Applied<'_> {
    pub(super) fn declares_namespace(&self, name: &str) -> bool {
        self.given_namespace(name).is_some()
    }

    pub(super) fn given_namespace(&self, name: &str) -> Option<&Item> {
        self.manifest.of_kind("", "Namespace").find(|it| it.name == name)
    }

    fn is_missing(&self, namespace: &str) -> bool {
        matches!(self.snapshot.namespace(namespace), Ok(None))
            && !self.declares_namespace(namespace)
    }
}

fn resource_quotas(
    applied: Applied<'_>,
    namespace: &str,
    fit: &mut Fit,
) -> Result<Vec<Limit>, ManifestError> {
    let merged = applied.merged(("", "ResourceQuota", "resourcequotas"), namespace);
    let stored = applied.snapshot.whole(&Kind::new("", "resourcequotas"), namespace).ok();
    merged.unreadable.into_iter().for_each(|why| fit.doubt("", why));
    let given =
        applied.manifest.of_kind("", "ResourceQuota").filter(|it| it.namespace == namespace);
    let given = BTreeMap::from_iter(given.map(|it| (it.name.as_str(), it)));
    let mut limits = Vec::new();
    for (name, quota) in merged.objects {
        let read = |quota: &serde_json::Value| match quota.get("spec") {
            Some(spec) => Limits::deserialize(spec)
                .map_err(|it| ManifestError::new(&format!("ResourceQuota/{name}"), it)),
            None => Ok(Limits::default()),
        };
        let mut spec = read(&quota)?;
        let old = stored.and_then(|it| it.named(&name)).map(|it| it.value());
        let old = old.filter(|it| read(it).is_ok_and(|it| it.scopes() == spec.scopes()));
        let old_spec = old.and_then(|it| read(it).ok());
        // Applying removes only the names that an earlier apply has set, and those are not known.
        for (resource, hard) in old_spec.iter().flat_map(|it| &it.hard) {
            if !spec.hard.contains_key(resource) {
                spec.hard.insert(resource.clone(), *hard);
                fit.notes.push(format!("quota {namespace}/{name} is taken to keep its limit on {resource}, which the manifest leaves out"));
            }
        }
        let recorded =
            old.and_then(|it| Amounts::deserialize(&it["status"]["used"]).ok()).unwrap_or_default();
        limits.extend(spec.stock_measures().into_iter().map(|(resource, measure)| {
            Limit {
                quota: ObjectKey::new(namespace, &name),
                measure,
                hard: spec.hard[&resource],
                raise: None,
                bound: Bound::Amount,
                queue: None,
                enforcement: Enforcement::Deny,
                rest: Some(Quantity::ZERO),
                parts: [(
                    namespace.into(),
                    recorded.get(&resource).copied().map_or(Part::Uncounted, Part::Recorded),
                )]
                .into(),
                doubt: None,
                name: resource,
            }
            .replacing(old_spec.as_ref(), given.get(name.as_str()).copied())
        }));
    }
    Ok(limits)
}
