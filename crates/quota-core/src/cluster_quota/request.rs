//! A create or an update, as the webhook sees it.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use purser_kubernetes_core::is_dns_label;
use serde::Deserialize;
use siphasher::sip::SipHasher13;

use super::ledger::{Reservation, Slot};
use super::limits::Amounts;
use super::view::ClusterView;
use crate::model::pod::{Pod, PodSpec};
use crate::object::{MAX_NAME_BYTES, ObjectUsage};
use crate::{DecodeError, Detail, Kind, Measure, Object, Rules, evaluators};

/// The API server's uids have 36 characters.
const MAX_UID_BYTES: usize = 40;
/// Bounds a request, so that the calls on all open connections hold little memory.
const MAX_RESOURCE_NAMES: usize = 200;
const MAX_RESOURCE_NAMES_BYTES: usize = 16 << 10;
/// More than any name, kind or API version has.
const MAX_FIELD_BYTES: usize = 400;
/// Each `{` or `[` can become a hundred bytes when it is parsed. A ConfigMap cannot hold so many.
const MAX_BRACKETS: usize = 1_100_000;
/// How many containers a refusal names.
const MAX_CONTAINERS_NAMED: usize = 32;

/// The stock controllers, which create one pod before they create several.
const SLOW_STARTERS: [&str; 5] =
    ["ReplicaSet", "Job", "StatefulSet", "DaemonSet", "ReplicationController"];

/// What an AdmissionReview says. Anyone who reaches the webhook's port can make one up.
#[derive(Debug)]
pub struct Review<'a> {
    /// The review's own uid, which is new for each call.
    pub call: &'a str,
    pub kind: Kind,
    pub namespace: &'a str,
    /// The object as JSON.
    pub object: &'a str,
    /// Present for an update.
    pub old_object: Option<&'a str>,
    pub dry_run: bool,
    pub rules: Rules,
}

/// An entry of `ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    controller: Option<bool>,
}

/// An evaluated review, of bounded size.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) call: String,
    pub(super) kind: Kind,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    /// The version that an update replaces, and 0 for a create.
    pub(super) old_resource_version: u64,
    pub(super) dry_run: bool,
    /// The request is a server-side apply, which turns into an update if its name is taken meanwhile.
    pub(super) is_apply: bool,
    /// For a create with a controlling owner, what its reservation shares with its siblings'.
    pub(super) workload: Option<String>,
    owner: Option<Owner>,
    rules: Rules,
    /// The object is a claim whose extended resources have not been worked out.
    lacks_device_classes: bool,
    before: Option<ObjectUsage>,
    after: ObjectUsage,
    /// Each cpu or memory value that a new pod leaves out, with the containers that do.
    unspecified: BTreeMap<&'static str, Vec<String>>,
}

#[derive(Deserialize)]
struct WithMetadata {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    owner_references: Vec<Owner>,
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    operation: String,
}

impl Request {
    pub fn new(review: Review<'_>, unix_seconds: i64) -> Result<Self, DecodeError> {
        let Review { call, kind, namespace, object, old_object, dry_run, rules } = review;
        require(is_uid(call), "the review's uid is not one that an API server makes")?;
        require(is_dns_label(namespace), "the review names no valid namespace")?;
        require(kind.as_str().len() <= MAX_FIELD_BYTES, "the resource's name is too long")?;
        old_object.into_iter().chain([object]).try_for_each(check_parts)?;
        let evaluate = |json| {
            Ok::<_, DecodeError>(kind.evaluate(json, Detail::Whole, rules)?.aged(unix_seconds))
        };
        let before = old_object.map(evaluate).transpose()?;
        let (unspecified, after) = if kind.as_str() == "pods" && before.is_none() {
            let pod: Pod = serde_json::from_str(object)?;
            (unspecified(&pod.spec), evaluators::pods::evaluate(pod, rules)?)
        } else {
            (BTreeMap::new(), evaluate(object)?)
        };
        before.iter().chain([&after]).try_for_each(check_size)?;
        let WithMetadata { metadata } = serde_json::from_str(object)?;
        require(is_uid(&metadata.uid), "the object's uid is not one that an API server makes")?;
        let owner = metadata.owner_references.into_iter().find(|it| it.controller == Some(true));
        let workload = owner.as_ref().filter(|_| before.is_none());
        Ok(Self {
            call: call.into(),
            workload: workload.map(|it| stable_hash((namespace, kind.as_str(), &it.uid))),
            owner: owner.filter(Owner::is_short),
            rules,
            lacks_device_classes: kind.is_resource_claims()
                && rules.charges_claims_as_extended_resources,
            kind,
            namespace: namespace.into(),
            name: after.name,
            uid: metadata.uid,
            old_resource_version: before.as_ref().map_or(0, |it| it.version),
            dry_run,
            is_apply: metadata.managed_fields.iter().any(|it| it.operation == "Apply"),
            before: before.map(|it| it.object_usage),
            after: after.object_usage,
            unspecified,
        })
    }

    /// Whether the object says that it is the scheduler's claim for a pod, which has paid for it.
    pub fn is_claim_for_pod(&self) -> bool {
        self.lacks_device_classes && self.after.for_pod.is_some()
    }

    /// Charges a claim for its extended resources. Only one `by_scheduler` is paid for by its pod:
    /// a tenant could make many for one pod, each before the watch shows the others.
    pub fn charge_devices(&mut self, view: &ClusterView, by_scheduler: bool) {
        if self.lacks_device_classes && self.is_create() {
            self.after.for_pod.take_if(|_| !by_scheduler);
            self.lacks_device_classes =
                !view.objects.cache.complete(&self.kind, &self.namespace, &mut self.after);
        }
    }

    /// The names to which the request may add an amount that is not known.
    pub(super) fn unknown_charges(&self, measures: &BTreeMap<String, Measure>) -> Vec<String> {
        let unknown = |it: &Measure| self.lacks_device_classes && it.counts_claims();
        measures.iter().filter(|(_, it)| unknown(it)).map(|(name, _)| name.clone()).collect()
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// The controlling owner.
    pub fn owner(&self) -> Option<&Owner> {
        self.owner.as_ref()
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub(super) fn is_create(&self) -> bool {
        self.before.is_none()
    }

    /// Whether it creates a pod behind the gate.
    pub(super) fn joins_queue(&self) -> bool {
        self.is_create() && self.after.attributes.waiting
    }

    /// For a pod that is created behind the gate, the same create without it.
    pub(super) fn once_released(&self) -> Option<Self> {
        self.joins_queue().then(|| Self { after: self.after.released(), ..self.clone() })
    }

    /// The pod, if it is created or stops waiting.
    pub(super) fn starting_pod(&self) -> Option<&ObjectUsage> {
        let is_new = self.before.as_ref().is_none_or(|it| it.attributes.waiting);
        (is_new && self.kind == *evaluators::PODS).then_some(&self.after)
    }

    pub(super) fn increases(&self, measure: &Measure) -> bool {
        let before = self.before.as_ref().map(|it| measure.amount(it)).unwrap_or_default();
        *measure.kind() == self.kind && measure.amount(&self.after) > before
    }

    pub(super) fn owner_starts_slowly(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| SLOW_STARTERS.contains(&&*owner.kind))
    }

    /// Whether no quota at all could be charged for it.
    pub(super) fn adds_nothing(&self) -> bool {
        self.before.as_ref().is_some_and(|before| {
            before.attributes == self.after.attributes
                && self.after.usage.iter().all(|(key, amount)| amount <= before.usage.get(key))
        })
    }

    pub(super) fn slot(&self) -> Slot<'_> {
        (&self.namespace, &self.name, self.old_resource_version)
    }

    pub(super) fn reservation(&self, amounts: Amounts) -> Reservation {
        Reservation {
            group: self.kind.group().into(),
            resource: self.kind.resource().into(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            old_resource_version: self.old_resource_version,
            amounts,
            workload: self.workload.clone(),
        }
    }

    /// Whether the object is of a measure's kind, and within its scopes.
    pub(super) fn is_measured_by(&self, measure: &Measure) -> bool {
        let is_measured = match *measure.kind() == self.kind {
            true => measure.covers(&self.after.attributes),
            false => measure.counts(&self.kind) && measure.amount(&self.after).is_positive(),
        };
        is_measured && self.rules.know(measure)
    }

    /// What it adds to each name, if anything.
    pub(super) fn charge<'a>(
        &self,
        measures: impl IntoIterator<Item = (&'a String, &'a Measure)>,
    ) -> Amounts {
        let increase = |(name, measure): (&String, &Measure)| {
            let before = self.before.as_ref().map(|it| measure.amount(it)).unwrap_or_default();
            let increase = measure.amount(&self.after) - before;
            (self.is_measured_by(measure) && increase.is_positive())
                .then(|| (name.clone(), increase))
        };
        measures.into_iter().filter_map(increase).collect()
    }

    /// The limited names for which some containers give no value.
    pub(super) fn omissions<'a>(
        &self,
        measures: impl IntoIterator<Item = (&'a String, &'a Measure)>,
    ) -> Vec<(String, Vec<String>)> {
        let omission = |(name, measure): (&String, &Measure)| {
            let containers = self.unspecified.get(measure.key())?;
            self.is_measured_by(measure).then(|| (name.clone(), containers.clone()))
        };
        measures.into_iter().filter_map(omission).collect()
    }
}

impl Owner {
    /// The API server bounds none of these fields.
    fn is_short(&self) -> bool {
        let fields = [&self.api_version, &self.kind, &self.name, &self.uid];
        fields.iter().all(|it| it.len() <= MAX_FIELD_BYTES)
    }
}

/// Sixteen hex digits that every replica and every build agrees on.
pub fn stable_hash(value: impl Hash) -> String {
    let mut hasher = SipHasher13::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), DecodeError> {
    holds.then_some(()).ok_or(DecodeError::Review(otherwise))
}

fn is_uid(text: &str) -> bool {
    (1..=MAX_UID_BYTES).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'))
}

pub(super) fn check_parts(json: &str) -> Result<(), DecodeError> {
    let brackets = json.bytes().filter(|it| matches!(it, b'{' | b'[')).count();
    require(brackets <= MAX_BRACKETS, "the object has too many parts")
}

pub(super) fn check_size(object: &Object) -> Result<(), DecodeError> {
    // The name goes into a ledger that others share, and must tell the object from all others.
    if object.name.len() > MAX_NAME_BYTES || object.name.contains(char::REPLACEMENT_CHARACTER) {
        return Err(DecodeError::Name);
    }
    let classes = object.object_usage.attributes.classes.iter().map(String::as_str);
    let lengths = Vec::from_iter(object.usage().map(|(name, _)| name).chain(classes).map(str::len));
    require(
        lengths.len() <= MAX_RESOURCE_NAMES
            && lengths.iter().sum::<usize>() <= MAX_RESOURCE_NAMES_BYTES,
        "the object uses over 200 resources, or their names have over 16 KiB",
    )
}

/// Pod-level values stand in for those of the containers.
fn unspecified(spec: &PodSpec) -> BTreeMap<&'static str, Vec<String>> {
    let mut missing = BTreeMap::<_, Vec<_>>::new();
    if !(spec.resources.requests.is_empty() && spec.resources.limits.is_empty()) {
        return missing;
    }
    for container in spec.all_containers() {
        for key in container.resources.unspecified() {
            let named = missing.entry(key).or_default();
            named.extend(
                (named.len() < MAX_CONTAINERS_NAMED).then(|| format!("{:.63}", container.name)),
            );
        }
    }
    missing.values_mut().for_each(|containers| containers.sort());
    missing
}
