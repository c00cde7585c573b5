//! Finding what an earlier apply of the same manifest left, so that it is not charged twice.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::object::Footprint;

/// The stored objects that stand in for those of a demand.
#[derive(Debug)]
pub(super) enum Existing {
    /// The object of this name is replaced.
    Named(String),
    /// The objects of this workload are replaced.
    ReplacedBy(String),
    /// The objects of this workload stay as they are.
    KeptBy(String),
    /// Objects named by this prefix and one of these numbers stay as they are.
    Numbered(String, Range<u64>),
    /// Objects whose names start and end so, with a dash after the start, stay as they are.
    Between(String, String),
}

impl Existing {
    pub(super) fn is_replaced(&self) -> bool {
        matches!(self, Self::Named(_) | Self::ReplacedBy(_))
    }
}

/// The objects of one kind in one namespace.
#[derive(Default)]
pub(super) struct Index<'a> {
    by_name: BTreeMap<&'a str, &'a Footprint>,
    by_workload: HashMap<String, Vec<&'a Footprint>>,
}

impl<'a> Index<'a> {
    pub(super) fn new(objects: impl Iterator<Item = (&'a str, &'a Footprint)>) -> Self {
        let mut index = Self::default();
        for (name, footprint) in objects {
            index.by_name.insert(name, footprint);
            let owner = footprint.owner.as_deref();
            for workload in
                owner.map(str::to_owned).into_iter().chain(owner.and_then(deployment_of))
            {
                index.by_workload.entry(workload).or_default().push(footprint);
            }
        }
        index
    }

    pub(super) fn find(&self, existing: &Existing) -> Vec<&'a Footprint> {
        match existing {
            Existing::Named(name) => Vec::from_iter(self.by_name.get(name.as_str()).copied()),
            Existing::ReplacedBy(workload) | Existing::KeptBy(workload) => {
                self.by_workload.get(workload).cloned().unwrap_or_default()
            }
            Existing::Numbered(prefix, numbers) => self.starting_with(prefix, |rest| {
                rest.parse().is_ok_and(|number| numbers.contains(&number))
            }),
            Existing::Between(prefix, suffix) => self.starting_with(prefix, |rest| {
                rest.starts_with('-') && rest.ends_with(suffix.as_str())
            }),
        }
    }

    fn starting_with(&self, prefix: &str, accept: impl Fn(&str) -> bool) -> Vec<&'a Footprint> {
        (self.by_name.range(prefix..))
            .map_while(|(name, footprint)| Some((name.strip_prefix(prefix)?, *footprint)))
            .filter_map(|(rest, footprint)| accept(rest).then_some(footprint))
            .collect()
    }
}

/// A Deployment names its ReplicaSets after itself, with a dash and a hash.
fn deployment_of(owner: &str) -> Option<String> {
    let (deployment, _hash) = owner.strip_prefix("ReplicaSet/")?.rsplit_once('-')?;
    Some(format!("Deployment/{deployment}"))
}
