//! What violations add to a policy's figures. Several witnesses may see one request, so each is added
//! up by itself, and the one that saw the most is believed.

use serde::{Deserialize, Serialize};

use crate::observed::add_each;
use crate::violations::{Action, Witness};
use crate::{BlockedNamespaces, Count};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Logged([[u64; Witness::COUNT]; Action::ALL.len()]);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LoggedNamespaces([[BlockedNamespaces; Witness::COUNT]; Action::ALL.len()]);

impl Logged {
    pub(crate) fn add(&mut self, action: Action, witness: Witness, count: u64) {
        let sum = &mut self.0[action as usize][witness as usize];
        *sum = sum.saturating_add(count);
    }

    pub(crate) fn count(&self, count: Count) -> u64 {
        Action::counted_as(count).and_then(|it| self.0[it as usize].into_iter().max()).unwrap_or(0)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        add_each(self.0.as_flattened_mut(), other.0.as_flattened());
    }
}

impl LoggedNamespaces {
    pub(crate) fn add(&mut self, action: Action, witness: Witness, namespace: &str, count: u64) {
        self.0[action as usize][witness as usize].add(namespace, count);
    }

    /// One summary for each witness.
    pub(crate) fn of(&self, count: Count) -> impl Iterator<Item = &BlockedNamespaces> {
        Action::counted_as(count).into_iter().flat_map(|it| &self.0[it as usize])
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        let pairs = self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened());
        pairs.for_each(|(sum, more)| sum.merge(more));
    }
}
