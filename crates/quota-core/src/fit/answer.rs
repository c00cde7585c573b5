//! What a check finds.

use std::collections::HashSet;
use std::hash::Hash;

use crate::{ObjectKey, Quantity};

/// Of refusals and of doubts about objects. Each object can raise hundreds, and few are shown.
const MAX_REMARKS: usize = 20_000;

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Fit {
    /// One for each limit that the manifest draws on.
    pub lines: Vec<FitLine>,
    pub refusals: Vec<Refusal>,
    pub doubts: Vec<Doubt>,
    pub notes: Vec<String>,
}

/// What a manifest asks of one limit.
#[derive(Debug)]
#[non_exhaustive]
pub struct FitLine {
    /// A ClusterQuota has no namespace.
    pub quota: ObjectKey,
    pub resource: String,
    pub hard: Quantity,
    pub used: Quantity,
    /// Net of the objects that it replaces, so it may be negative.
    pub requested: Quantity,
    /// By how much the limit is passed. What creates nothing is admitted even over the limit.
    pub excess: Quantity,
}

/// A reason, other than an excess once everything runs, for which admission would refuse an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Refusal {
    /// What refuses, as in `LimitRange shop/defaults`.
    pub rule: String,
    pub message: String,
    pub remedy: String,
}

/// Something that cannot be judged.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Doubt {
    /// As in `Prometheus/main`. Empty if the doubt is about the quotas themselves.
    pub object: String,
    pub reason: String,
}

impl Fit {
    /// Whether something is sure to be refused, whatever is in doubt.
    pub fn is_refused(&self) -> bool {
        !self.refusals.is_empty() || self.lines.iter().any(|line| line.excess.is_positive())
    }

    pub(super) fn refuse(
        &mut self,
        rule: impl Into<String>,
        message: String,
        remedy: impl Into<String>,
    ) {
        if self.refusals.len() < MAX_REMARKS {
            self.refusals.push(Refusal { rule: rule.into(), message, remedy: remedy.into() });
        }
    }

    pub(super) fn doubt(&mut self, object: &str, reason: impl Into<String>) {
        if object.is_empty() || self.doubts.len() < MAX_REMARKS {
            self.doubts.push(Doubt { object: object.into(), reason: reason.into() });
        }
    }

    /// Several limits often find the same thing.
    pub(super) fn remove_repeats(&mut self) {
        fn keep_first<T: Clone + Eq + Hash>(all: &mut Vec<T>) {
            let mut seen = HashSet::new();
            all.retain(|it| seen.insert(it.clone()));
        }
        keep_first(&mut self.refusals);
        keep_first(&mut self.doubts);
        keep_first(&mut self.notes);
    }
}
