//! Finding what an earlier apply of the same manifest left, so that it is not charged twice.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::object::ObjectUsage;

/// The characters of the hashes and random suffixes that Kubernetes puts in names.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
const MAX_CLAIM_STEM_BYTES: usize = 57;

/// The stored objects that stand in for those of a demand.
#[derive(Debug)]
pub(super) enum Existing {
    /// The object of this name is replaced.
    Named(String),
    /// The object of this name stays as it is.
    Kept(String),
    /// The objects of this workload, or the claims of one of its ephemeral volumes, are replaced.
    ReplacedBy(String),
    /// The existing objects are replaced one for one, however many there are.
    RolledBy(String),
    /// The existing objects stay as they are.
    KeptBy(String),
    /// Objects named by this prefix and one of these numbers stay as they are.
    Numbered(String, Range<u64>),
    /// The API server makes up the name, so nothing stands in.
    Nothing,
}

impl Existing {
    pub(super) fn is_replaced(&self) -> bool {
        matches!(self, Self::Named(_) | Self::ReplacedBy(_) | Self::RolledBy(_))
    }

    /// The claims of an ephemeral volume or a claim template of these pods, which come and go with them.
    pub(super) fn claims(&self, workload: &str, volume: &str) -> Self {
        match self {
            Self::Nothing => Self::Nothing,
            Self::RolledBy(_) => Self::RolledBy(volume_of(workload, volume)),
            _ if self.is_replaced() => Self::ReplacedBy(volume_of(workload, volume)),
            _ => Self::KeptBy(volume_of(workload, volume)),
        }
    }
}

/// The objects of one kind in one namespace.
#[derive(Default)]
pub(super) struct Index<'a> {
    by_name: BTreeMap<&'a str, &'a ObjectUsage>,
    by_workload: HashMap<String, Vec<&'a ObjectUsage>>,
    /// The claims whose names may have been shortened, by workload, as the names of claim and pod.
    shortened: HashMap<String, Vec<(&'a str, &'a str)>>,
}

impl<'a> Index<'a> {
    pub(super) fn new(objects: impl Iterator<Item = (&'a str, &'a ObjectUsage)>) -> Self {
        let mut index = Self::default();
        for (name, object_usage) in objects {
            index.by_name.insert(name, object_usage);
            let owner = object_usage.owner.as_deref();
            let workloads = (owner.map(str::to_owned).into_iter())
                .chain(owner.and_then(deployment_of))
                .chain(owner.and_then(|owner| volumes_of(name, owner)).into_iter().flatten());
            for workload in workloads {
                index.by_workload.entry(workload).or_default().push(object_usage);
            }
            let pod = owner.and_then(|it| it.strip_prefix("Pod/"));
            if let Some(pod) = pod.filter(|_| name.len() > MAX_CLAIM_STEM_BYTES) {
                for workload in workloads_of(pod) {
                    index.shortened.entry(workload).or_default().push((name, pod));
                }
            }
        }
        index
    }

    pub(super) fn find(&self, existing: &Existing) -> Vec<&'a ObjectUsage> {
        match existing {
            Existing::Named(name) | Existing::Kept(name) => {
                Vec::from_iter(self.by_name.get(name.as_str()).copied())
            }
            Existing::ReplacedBy(workload)
            | Existing::RolledBy(workload)
            | Existing::KeptBy(workload) => {
                let whole = self.by_workload.get(workload).into_iter().flatten().copied();
                whole.chain(self.shortened_claims(workload)).collect()
            }
            Existing::Numbered(prefix, numbers) => self.starting_with(prefix, |rest| {
                rest.parse().is_ok_and(|number| numbers.contains(&number))
            }),
            Existing::Nothing => Vec::new(),
        }
    }

    fn shortened_claims(&self, volume_of_workload: &str) -> impl Iterator<Item = &'a ObjectUsage> {
        let (workload, claim) = volume_of_workload.rsplit_once('/').unwrap_or_default();
        let candidates = self.shortened.get(workload).into_iter().flatten();
        candidates.filter_map(move |(name, pod)| {
            let suffix = name.strip_prefix(&shortened_stem(pod, claim)?)?;
            self.by_name.get(name).copied().filter(|_| is_random(suffix))
        })
    }

    fn starting_with(&self, prefix: &str, accept: impl Fn(&str) -> bool) -> Vec<&'a ObjectUsage> {
        (self.by_name.range(prefix..))
            .map_while(|(name, object_usage)| Some((name.strip_prefix(prefix)?, *object_usage)))
            .filter_map(|(rest, object_usage)| accept(rest).then_some(object_usage))
            .collect()
    }
}

/// A Deployment names its ReplicaSets after itself, with a dash and a hash.
fn deployment_of(owner: &str) -> Option<String> {
    let (deployment, _hash) = owner.strip_prefix("ReplicaSet/")?.rsplit_once('-')?;
    Some(format!("Deployment/{deployment}"))
}

fn volume_of(workload: &str, volume: &str) -> String {
    format!("{workload}/{volume}")
}

/// An ephemeral claim is owned by its pod, and named after that pod and the volume. A ResourceClaim
/// from a template is named likewise, with a random suffix.
fn volumes_of(claim: &str, owner: &str) -> Option<Vec<String>> {
    let pod = owner.strip_prefix("Pod/")?;
    let volume = claim.strip_prefix(pod)?.strip_prefix('-')?;
    let stem = volume.rsplit_once('-').filter(|(_, suffix)| is_random(suffix)).map(|it| it.0);
    let (workloads, volumes) = (workloads_of(pod), [volume].into_iter().chain(stem));
    Some(volumes.flat_map(|volume| workloads.iter().map(|it| volume_of(it, volume))).collect())
}

/// What Kubernetes puts before the random suffix where `POD-CLAIM-` is too long: a share of each name.
fn shortened_stem(pod: &str, claim: &str) -> Option<String> {
    let whole = Some(pod.len() + claim.len() + 2).filter(|it| *it > MAX_CLAIM_STEM_BYTES)?;
    let share = |name: &str| name.len() * MAX_CLAIM_STEM_BYTES / whole;
    Some(format!("{}-{}", pod.get(..share(pod))?, claim.get(..share(claim))?))
}

/// The workloads that would give a pod this name. The pod itself may not be watched.
fn workloads_of(pod: &str) -> Vec<String> {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    let mut workloads = vec![format!("Pod/{pod}")];
    let Some((parent, last)) = pod.rsplit_once('-') else {
        return workloads;
    };
    if is_number(last) {
        workloads.push(format!("StatefulSet/{parent}"));
    }
    if is_random(last) {
        let kinds = ["ReplicaSet", "ReplicationController", "Job"];
        workloads.extend(kinds.map(|kind| format!("{kind}/{parent}")));
        if let Some((name, middle)) = parent.rsplit_once('-') {
            workloads.extend(is_generated(middle).then(|| format!("Deployment/{name}")));
            workloads.extend(is_number(middle).then(|| format!("Job/{name}")));
        }
    }
    workloads
}

fn is_generated(text: &str) -> bool {
    text.chars().all(|it| GENERATED.contains(it))
}

fn is_random(suffix: &str) -> bool {
    suffix.len() == 5 && is_generated(suffix)
}
