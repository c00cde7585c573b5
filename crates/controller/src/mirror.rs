//! A copy of one kind's objects that turns lists and watch events into changes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// An object that appeared (`old` is `None`), changed, or went (`new` is `None`).
#[derive(Debug, PartialEq)]
pub struct Change<K, V> {
    pub key: K,
    pub old: Option<V>,
    pub new: Option<V>,
}

/// Each entry is stamped with the list that last saw it, so a relist needs no second copy, and one
/// that fails halfway loses no delete.
#[derive(Debug)]
pub struct Mirror<K, V> {
    entries: BTreeMap<K, (V, u32)>,
    list: u32,
}

impl<K, V> Default for Mirror<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), list: 0 }
    }
}

impl<K: Clone + Ord, V: Clone + PartialEq> Mirror<K, V> {
    /// For a listed or watched object. There is no change if the value is equal.
    pub fn apply(&mut self, key: K, value: V) -> Option<Change<K, V>> {
        let old = match self.entries.entry(key.clone()) {
            Entry::Occupied(mut entry) if entry.get().0 == value => {
                entry.get_mut().1 = self.list;
                return None;
            }
            Entry::Occupied(mut entry) => Some(entry.insert((value.clone(), self.list)).0),
            Entry::Vacant(entry) => {
                entry.insert((value.clone(), self.list));
                None
            }
        };
        Some(Change { key, old, new: Some(value) })
    }

    pub fn delete(&mut self, key: &K) -> Option<Change<K, V>> {
        let (key, (old, _)) = self.entries.remove_entry(key)?;
        Some(Change { key, old: Some(old), new: None })
    }

    pub fn begin_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    /// The deletes that were missed: whatever was not applied since [`begin_list`](Self::begin_list).
    pub fn finish_list(&mut self) -> Vec<Change<K, V>> {
        let list = self.list;
        let unseen = self.entries.extract_if(.., |_, (_, seen)| *seen != list);
        unseen.map(|(key, (old, _))| Change { key, old: Some(old), new: None }).collect()
    }

    pub(crate) fn into_deletes(mut self) -> Vec<Change<K, V>> {
        self.begin_list();
        self.finish_list()
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    /// The entries within `keys`, in order.
    pub fn range(&self, keys: impl std::ops::RangeBounds<K>) -> impl Iterator<Item = (&K, &V)> {
        self.entries.range(keys).map(|(key, (value, _))| (key, value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_list_that_fails_halfway_loses_no_delete() {
        let mut mirror = Mirror::default();
        mirror.apply("kept", 1);
        mirror.apply("gone", 2);
        mirror.begin_list();
        mirror.apply("gone", 2);
        mirror.begin_list();
        assert_eq!(mirror.apply("kept", 1), None);
        assert_eq!(mirror.finish_list(), [Change { key: "gone", old: Some(2), new: None }]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_changes_add_up_to_each_complete_list(
            lists in vec((btree_map(0..8u8, 0..3u8, 0..8), any::<bool>(), 0..8u8), 1..10),
        ) {
            let (mut mirror, mut follower) = (Mirror::default(), BTreeMap::new());
            for (list, completes, deleted_first) in lists {
                let mut changes = Vec::from_iter(mirror.delete(&deleted_first));
                mirror.begin_list();
                changes.extend(list.iter().filter_map(|(key, value)| mirror.apply(*key, *value)));
                if completes {
                    changes.extend(mirror.finish_list());
                }
                for Change { key, old, new } in changes {
                    prop_assert_ne!(old, new);
                    prop_assert_eq!(follower.remove(&key), old);
                    follower.extend(new.map(|new| (key, new)));
                }
                if completes {
                    prop_assert_eq!(&follower, &list);
                }
            }
        }
    }
}
