//! The policies that are known, and the small numbers that stand for them in the store.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::name_index::NameIndex;
use crate::{Batch, Corrupt, Micros, OVERFLOW_NAME, PolicyId};

/// A name, an engine and a cluster.
type Names<'a> = [&'a str; 3];

const OVERFLOW: Names<'_> = [OVERFLOW_NAME, "", ""];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PolicyKey {
    pub name: Box<str>,
    pub engine: Box<str>,
    pub cluster: Box<str>,
}

impl PolicyKey {
    pub fn is_overflow(&self) -> bool {
        &*self.name == OVERFLOW_NAME
    }

    pub(crate) fn names(&self) -> Names<'_> {
        [&self.name, &self.engine, &self.cluster]
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub key: Arc<PolicyKey>,
    /// The policy's totals count from this time.
    pub first_report: Micros,
    pub last_report: Micros,
}

impl Policy {
    /// Stands in for a policy whose stored name is lost, so that its figures stay apart.
    pub fn damaged(id: PolicyId) -> Self {
        let key = PolicyKey {
            name: format!("(damaged {id})").into(),
            engine: "".into(),
            cluster: "".into(),
        };
        Self { key: key.into(), first_report: 0, last_report: 0 }
    }
}

#[derive(Debug)]
pub struct PolicyRegistry {
    /// The policies' numbers, by cluster.
    ids: HashMap<Box<str>, NameIndex>,
    policies: Vec<Option<Policy>>,
    /// Reusing numbers keeps them as small as the cap.
    free: BTreeSet<PolicyId>,
    added: Vec<PolicyId>,
    max_policies: usize,
    overflowed: u64,
}

impl PolicyRegistry {
    /// The highest cap that can be asked for.
    pub const LIMIT: usize = 1_000_000;

    pub fn new(max_policies: usize) -> Self {
        let max_policies = max_policies.min(Self::LIMIT);
        Self {
            ids: HashMap::new(),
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

    /// [`resolve`](Self::resolve) for each stat.
    pub(crate) fn resolve_batch(&mut self, batch: &Batch, now: Micros) -> Vec<PolicyId> {
        const UNKNOWN: PolicyId = PolicyId::MAX;
        // A loop of its own lets the processor overlap the cache misses of several lookups.
        let mut ids: Vec<_> = match self.ids.get(batch.cluster()) {
            Some(index) => batch
                .stats()
                .map(|stat| index.get(stat.policy, stat.engine).unwrap_or(UNKNOWN))
                .collect(),
            None => vec![UNKNOWN; batch.stats().len()],
        };
        if ids.contains(&UNKNOWN) {
            for (id, stat) in ids.iter_mut().zip(batch.stats()).filter(|(id, _)| **id == UNKNOWN) {
                *id = self.resolve([stat.policy, stat.engine, batch.cluster()], now);
            }
        }
        ids
    }

    /// The policy's number, which is new if the policy is, and the overflow entry's past the cap.
    pub(crate) fn resolve(&mut self, names: Names<'_>, now: Micros) -> PolicyId {
        if let Some(id) = self.find(names) {
            return id;
        }
        if self.has_room() {
            return self.add(names, now);
        }
        self.overflowed += 1;
        self.find(OVERFLOW).unwrap_or_else(|| self.add(OVERFLOW, now))
    }

    /// The policy's number, but only if it is new and there is room for it.
    pub(crate) fn declare(&mut self, key: &PolicyKey, now: Micros) -> Option<PolicyId> {
        (self.id_of(key).is_none() && self.has_room()).then(|| self.add(key.names(), now))
    }

    /// The policy's number. A new one gets it only while half of the places are free, since a forged
    /// Event can name any policy.
    pub(crate) fn resolve_logged(&mut self, key: &PolicyKey, now: Micros) -> Option<PolicyId> {
        let has_room = self.count() < self.max_policies.div_ceil(2);
        self.id_of(key).or_else(|| has_room.then(|| self.declare(key, now)).flatten())
    }

    /// The policies of the engine and cluster that an engine's overflow entry belongs to.
    pub(crate) fn beside(
        &self,
        overflow: &PolicyKey,
    ) -> impl Iterator<Item = (PolicyId, &PolicyKey)> {
        let numbered = (0..).zip(&self.policies);
        numbered.filter_map(|(id, policy)| Some((id, &*policy.as_ref()?.key))).filter(|(_, key)| {
            key.engine == overflow.engine && key.cluster == overflow.cluster && !key.is_overflow()
        })
    }

    fn has_room(&self) -> bool {
        self.count() - usize::from(self.find(OVERFLOW).is_some()) < self.max_policies
    }

    fn find(&self, [name, engine, cluster]: Names<'_>) -> Option<PolicyId> {
        self.ids.get(cluster)?.get(name, engine)
    }

    fn add(&mut self, names: Names<'_>, now: Micros) -> PolicyId {
        let id = self.free.first().copied().unwrap_or(self.policies.len() as PolicyId);
        let [name, engine, cluster] = names.map(Box::from);
        let key = Arc::new(PolicyKey { name, engine, cluster });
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
        let PolicyKey { name, engine, cluster } = &*policy.key;
        self.ids.entry(cluster.clone()).or_default().insert(name, engine, id);
        self.policies[id as usize] = Some(policy);
    }

    pub fn remove(&mut self, key: &PolicyKey) -> Option<PolicyId> {
        let index = self.ids.get_mut(&key.cluster)?;
        let id = index.remove(&key.name, &key.engine)?;
        if index.len() == 0 {
            self.ids.remove(&key.cluster);
        }
        self.policies[id as usize] = None;
        self.free.insert(id);
        Some(id)
    }

    pub fn id_of(&self, key: &PolicyKey) -> Option<PolicyId> {
        self.find(key.names())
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
        self.policies.len() - self.free.len()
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
        let mut registry = PolicyRegistry::new(10);
        let ids = [("ab", "c"), ("a", "bc"), ("abc", ""), ("ab", "c")]
            .map(|(name, engine)| registry.resolve([name, engine, ""], 0));
        assert_eq!(ids, [0, 1, 2, 0]);
        assert_eq!(registry.resolve(["ab", "", "c"], 0), 3);
    }

    #[test]
    fn past_the_cap_new_policies_overflow_until_one_is_removed() {
        let mut registry = PolicyRegistry::new(2);
        assert_eq!(
            ["a", "b", "c", "d", "a"].map(|name| registry.resolve([name, "", ""], 0)),
            [0, 1, 2, 2, 0]
        );
        assert!(registry.get(2).unwrap().key.is_overflow());
        assert_eq!(registry.take_overflowed(), 2);

        registry.remove(&PolicyKey { name: "a".into(), engine: "".into(), cluster: "".into() });
        assert_eq!(["d", "e", "b"].map(|name| registry.resolve([name, "", ""], 0)), [0, 2, 1]);
    }
}
