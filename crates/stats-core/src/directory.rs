//! The policies that are known, and the small numbers that stand for them in the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::name_index::NameIndex;
use crate::{Corrupt, Micros, OVERFLOW_NAME};

pub type PolicyId = u32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PolicyKey {
    pub name: Box<str>,
    pub engine: Box<str>,
}

impl PolicyKey {
    pub fn is_overflow(&self) -> bool {
        &*self.name == OVERFLOW_NAME
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub key: Arc<PolicyKey>,
    /// Its totals count from this time.
    pub first_report: Micros,
    pub last_report: Micros,
}

#[derive(Debug)]
pub struct Directory {
    ids: NameIndex,
    policies: Vec<Option<Policy>>,
    /// Reusing numbers keeps them as small as the cap.
    free: BTreeSet<PolicyId>,
    added: Vec<PolicyId>,
    max_policies: usize,
    overflowed: u64,
}

impl Directory {
    /// The highest cap that can be asked for.
    pub const LIMIT: usize = 1_000_000;

    pub fn new(max_policies: usize) -> Self {
        let max_policies = max_policies.min(Self::LIMIT);
        Self {
            ids: NameIndex::default(),
            policies: Vec::new(),
            free: BTreeSet::new(),
            added: Vec::new(),
            max_policies,
            overflowed: 0,
        }
    }

    /// Takes back a stored policy, even past the cap.
    pub fn restore(&mut self, id: PolicyId, policy: Policy) -> Result<(), Corrupt> {
        if id as usize > Self::LIMIT || self.get(id).is_some() {
            return Err(Corrupt::PolicyNumber(id));
        }
        self.insert(id, policy);
        Ok(())
    }

    /// The policy's number, which is new if the policy is, and the overflow entry's past the cap.
    #[inline]
    pub(crate) fn resolve(&mut self, name: &str, engine: &str, now: Micros) -> PolicyId {
        match self.ids.get(name, engine) {
            Some(id) => id,
            None => self.resolve_unknown(name, engine, now),
        }
    }

    #[cold]
    fn resolve_unknown(&mut self, name: &str, engine: &str, now: Micros) -> PolicyId {
        let overflow = self.ids.get(OVERFLOW_NAME, "");
        if self.ids.len() - usize::from(overflow.is_some()) < self.max_policies {
            return self.add(name, engine, now);
        }
        self.overflowed += 1;
        overflow.unwrap_or_else(|| self.add(OVERFLOW_NAME, "", now))
    }

    fn add(&mut self, name: &str, engine: &str, now: Micros) -> PolicyId {
        let id = self.free.first().copied().unwrap_or(self.policies.len() as PolicyId);
        let key = Arc::new(PolicyKey { name: name.into(), engine: engine.into() });
        self.insert(id, Policy { key, first_report: now, last_report: now });
        self.added.push(id);
        id
    }

    fn insert(&mut self, id: PolicyId, policy: Policy) {
        while self.policies.len() <= id as usize {
            self.free.insert(self.policies.len() as PolicyId);
            self.policies.push(None);
        }
        self.free.remove(&id);
        self.ids.insert(&policy.key.name, &policy.key.engine, id);
        self.policies[id as usize] = Some(policy);
    }

    pub fn remove(&mut self, key: &PolicyKey) -> Option<PolicyId> {
        let id = self.ids.remove(&key.name, &key.engine)?;
        self.policies[id as usize] = None;
        self.free.insert(id);
        Some(id)
    }

    pub fn id_of(&self, key: &PolicyKey) -> Option<PolicyId> {
        self.ids.get(&key.name, &key.engine)
    }

    pub fn get(&self, id: PolicyId) -> Option<&Policy> {
        self.policies.get(id as usize)?.as_ref()
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: PolicyId) -> Option<&mut Policy> {
        self.policies.get_mut(id as usize)?.as_mut()
    }

    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.policies.iter().flatten()
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// The policies that must be stored along with the journal that first names them.
    pub fn take_added(&mut self) -> impl Iterator<Item = (PolicyId, &Policy)> {
        std::mem::take(&mut self.added).into_iter().filter_map(|id| Some((id, self.get(id)?)))
    }

    /// How many stats went to the overflow entry since this was last asked.
    pub fn take_overflowed(&mut self) -> u64 {
        std::mem::take(&mut self.overflowed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_engines_that_look_alike_stay_apart() {
        let mut directory = Directory::new(10);
        let ids = [("ab", "c"), ("a", "bc"), ("abc", ""), ("ab", "c")]
            .map(|(name, engine)| directory.resolve(name, engine, 0));
        assert_eq!(ids, [0, 1, 2, 0]);
    }

    #[test]
    fn past_the_cap_new_policies_overflow_until_one_is_removed() {
        let mut directory = Directory::new(2);
        assert_eq!(
            ["a", "b", "c", "d", "a"].map(|name| directory.resolve(name, "", 0)),
            [0, 1, 2, 2, 0]
        );
        assert!(directory.get(2).unwrap().key.is_overflow());
        assert_eq!(directory.take_overflowed(), 2);

        directory.remove(&PolicyKey { name: "a".into(), engine: "".into() });
        assert_eq!(["d", "e", "b"].map(|name| directory.resolve(name, "", 0)), [0, 2, 1]);
    }
}
