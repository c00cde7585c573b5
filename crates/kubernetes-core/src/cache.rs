//! A copy of one kind's objects that turns lists and watch events into changes.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::Arc;

use crate::ObjectKey;

/// An object that appeared (`old` is `None`), changed, or went (`new` is `None`).
#[derive(Debug, PartialEq)]
pub struct Change<V> {
    pub key: ObjectKey,
    pub old: Option<Arc<V>>,
    pub new: Option<Arc<V>>,
}

/// The objects of one kind, by key. Each is marked with the list that last saw it, so a relist needs
/// no second copy, and one that fails halfway loses no delete.
pub struct Cache<V> {
    entries: BTreeMap<ObjectKey, (Arc<V>, u32)>,
    list: u32,
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), list: 0 }
    }
}

impl<V: PartialEq> Cache<V> {
    /// Stores an object, or with `None` removes it. An equal value is no change.
    pub fn set(&mut self, key: ObjectKey, value: Option<V>) -> Option<Change<V>> {
        if let Some((held, list)) = self.entries.get_mut(&key)
            && Some(&**held) == value.as_ref()
        {
            *list = self.list;
            return None;
        }
        let new = value.map(Arc::new);
        let old = match &new {
            Some(new) => self.entries.insert(key.clone(), (new.clone(), self.list)),
            None => Some(self.entries.remove(&key)?),
        };
        Some(Change { key, old: old.map(|(old, _)| old), new })
    }

    pub fn start_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    /// Removes whatever was not set since [`start_list`](Self::start_list): the deletes that were missed.
    pub fn finish_list(&mut self) -> Vec<Change<V>> {
        let unseen = self.entries.extract_if(.., |_, (_, list)| *list != self.list);
        unseen.map(|(key, (old, _))| Change { key, old: Some(old), new: None }).collect()
    }

    pub fn get(&self, key: &ObjectKey) -> Option<&Arc<V>> {
        self.entries.get(key).map(|(value, _)| value)
    }

    /// The entries within `keys`, in order.
    pub fn range(
        &self,
        keys: impl RangeBounds<ObjectKey>,
    ) -> impl Iterator<Item = (&ObjectKey, &Arc<V>)> {
        self.entries.range(keys).map(|(key, (value, _))| (key, value))
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<V>> {
        self.entries.values().map(|(value, _)| value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_changes_add_up_to_each_complete_list(
            lists in vec((btree_map("[a-h]", 0..3u8, 0..8), any::<bool>(), "[a-h]"), 1..10),
        ) {
            let (mut cache, mut copy) = (Cache::default(), BTreeMap::new());
            for (list, completes, deleted_first) in lists {
                let mut changes = Vec::from_iter(cache.set(ObjectKey::new("", &deleted_first), None));
                cache.start_list();
                changes.extend(list.iter().filter_map(|(name, it)| cache.set(ObjectKey::new("", name), Some(*it))));
                if completes {
                    changes.extend(cache.finish_list());
                }
                for Change { key, old, new } in changes {
                    prop_assert_ne!(&old, &new);
                    prop_assert_eq!(copy.remove(&*key.name), old.map(|it| *it));
                    copy.extend(new.map(|new| (key.to_string(), *new)));
                }
                prop_assert!(!completes || copy == list);
            }
        }
    }
}
