//! Whether any quota or LimitRange would refuse the objects of a manifest, or their pods.
//!
//! ```text
//! Manifest ─┬─► demand: what each object creates and replaces ─┬─► judge ─► Fit
//! Snapshot ─┴─► limits: of ResourceQuotas and ClusterQuotas ───┘      └─► explain
//! ```
//!
//! A [`Snapshot`] starts empty and notes each list that a question needed. The caller reads those and
//! asks again, until none is missing. So only what the answer depends on is read, and a list that may
//! not be read raises a doubt only where it matters.

mod answer;
mod cluster;
mod demand;
mod explain;
mod judge;
mod limits;
mod manifest;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use self::answer::{Doubt, Fit, FitLine, Refusal};
pub use self::cluster::{ApiKind, Query, Snapshot, Stored};
use self::demand::{Demand, Expansion};
pub use self::explain::{
    Consumers, Explanation, FailedCreate, Finding, Outcome, QuotaToSurvey, WhyError, WorkloadUsage,
    why, workloads_in,
};
pub use self::limits::CountedQuota;
use self::limits::Limit;
use self::manifest::Item;
pub use self::manifest::{Manifest, ManifestError, essentials};
use crate::Kind;

/// The cluster as it will be once the manifest is applied.
#[derive(Clone, Copy)]
struct Applied<'a> {
    manifest: &'a Manifest,
    snapshot: &'a Snapshot,
}

/// The objects of one kind by name, and why the stored ones are missing if they are.
struct Merged {
    objects: BTreeMap<String, serde_json::Value>,
    unreadable: Option<String>,
}

impl Applied<'_> {
    /// An object of the manifest takes the place of the stored one of its name.
    fn merged(&self, (group, kind, plural): (&str, &str, &str), namespace: &str) -> Merged {
        let stored = self.snapshot.whole(&Kind::new(group, plural), namespace);
        let old =
            stored.iter().flat_map(|it| it.iter()).map(|it| (it.name.clone(), it.value().clone()));
        let new = self
            .manifest
            .of_kind(group, kind)
            .filter(|it| namespace.is_empty() || it.namespace == namespace);
        let objects = old.chain(new.map(|it: &Item| (it.name.clone(), it.value()))).collect();
        Merged { objects, unreadable: stored.err() }
    }
}

/// Checks a manifest. The answer holds only if the snapshot has nothing [missing](Snapshot::take_missing).
pub fn check(manifest: &Manifest, snapshot: &Snapshot) -> Result<Fit, ManifestError> {
    Ok(survey(Applied { manifest, snapshot }, true)?.0)
}

fn survey(
    applied: Applied<'_>,
    may_wait: bool,
) -> Result<(Fit, Vec<Limit>, Vec<Demand<'_>>), ManifestError> {
    let mut fit = Fit::default();
    let items = applied.manifest.by_namespace(applied.snapshot, &mut fit)?;
    let limits = limits::of(applied, &Vec::from_iter(items.keys().copied()), &mut fit)?;
    let (classes, mut demands) = (demand::Classes::new(applied), Vec::new());
    for (namespace, items) in items {
        let limits = Vec::from_iter(limits.iter().filter(|it| it.applies_in(namespace)));
        demands
            .extend(Expansion::new(applied, &classes, namespace, &limits, &mut fit)?.run(&items)?);
    }
    judge::judge(&limits, &demands, applied.snapshot, may_wait, &mut fit);
    fit.remove_repeats();
    Ok((fit, limits, demands))
}

fn array(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
