//! A create or an update, as the webhook sees it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Amounts;
use crate::model::Meta;
use crate::model::pod::{Pod, PodSpec};
use crate::object::{Footprint, MAX_NAME_BYTES};
use crate::{DecodeError, Detail, Kind, Measure, evaluators};

/// What an AdmissionReview says.
#[derive(Debug)]
pub struct Review<'a> {
    /// The review's own uid, which is new for each call.
    pub call: &'a str,
    pub kind: Kind,
    pub namespace: &'a str,
    /// As JSON.
    pub object: &'a str,
    /// Present for an update.
    pub old_object: Option<&'a str>,
    pub dry_run: bool,
}

/// An evaluated review.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) call: String,
    pub(super) kind: Kind,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    /// The version that an update replaces, and 0 for a create.
    pub(super) basis: u64,
    pub(super) dry_run: bool,
    before: Option<Footprint>,
    after: Footprint,
    /// Each cpu or memory value that a new pod leaves out, with the containers that do.
    unspecified: BTreeMap<&'static str, Vec<String>>,
}

impl Request {
    pub fn new(review: Review<'_>, unix_seconds: i64) -> Result<Self, DecodeError> {
        let Review { call, kind, namespace, object, old_object, dry_run } = review;
        let evaluate =
            |json| Ok::<_, DecodeError>(kind.evaluate(json, Detail::Whole)?.aged(unix_seconds));
        let before = old_object.map(evaluate).transpose()?;
        let (uid, unspecified, after) = if kind.as_str() == "pods" && before.is_none() {
            let pod: Pod = serde_json::from_str(object)?;
            (pod.metadata.uid.clone(), unspecified(&pod.spec), evaluators::pods::evaluate(pod)?)
        } else {
            #[derive(Deserialize)]
            struct Identified {
                metadata: Meta,
            }
            let Identified { metadata } = serde_json::from_str(object)?;
            (metadata.uid, BTreeMap::new(), evaluate(object)?)
        };
        // The name goes into a ledger that others share, and must tell the object from all others.
        if after.name.len() > MAX_NAME_BYTES || after.name.contains(char::REPLACEMENT_CHARACTER) {
            return Err(DecodeError::Name);
        }
        Ok(Self {
            call: call.into(),
            kind,
            namespace: namespace.into(),
            name: after.name,
            uid,
            basis: before.as_ref().map_or(0, |it| it.version),
            dry_run,
            before: before.map(|it| it.footprint),
            after: after.footprint,
            unspecified,
        })
    }

    pub fn call(&self) -> &str {
        &self.call
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Whether no quota at all could be charged for it.
    pub fn adds_nothing(&self) -> bool {
        self.before.as_ref().is_some_and(|before| {
            before.traits == self.after.traits
                && self.after.usage.iter().all(|(key, amount)| amount <= before.usage.get(key))
        })
    }

    /// What it adds to each name, if anything.
    pub(super) fn charge(&self, measures: &BTreeMap<String, Measure>) -> Amounts {
        let rise = |(name, measure): (&String, &Measure)| {
            let before = self.before.as_ref().map(|it| measure.amount(it)).unwrap_or_default();
            let rise = measure.amount(&self.after) - before;
            (*measure.kind() == self.kind && rise.is_positive()).then(|| (name.clone(), rise))
        };
        measures.iter().filter_map(rise).collect()
    }

    /// The limited names for which some containers give no value.
    pub(super) fn omissions(
        &self,
        measures: &BTreeMap<String, Measure>,
    ) -> Vec<(String, Vec<String>)> {
        let omission = |(name, measure): (&String, &Measure)| {
            let containers = self.unspecified.get(measure.key())?;
            measure.covers(&self.after.traits).then(|| (name.clone(), containers.clone()))
        };
        measures.iter().filter_map(omission).collect()
    }
}

/// Pod-level values stand in for those of the containers.
fn unspecified(spec: &PodSpec) -> BTreeMap<&'static str, Vec<String>> {
    let mut missing = BTreeMap::<_, Vec<_>>::new();
    if !(spec.resources.requests.is_empty() && spec.resources.limits.is_empty()) {
        return missing;
    }
    for container in spec.all_containers() {
        for key in container.resources.unspecified() {
            missing.entry(key).or_default().push(container.name.clone());
        }
    }
    missing.values_mut().for_each(|containers| containers.sort());
    missing
}
