//! Finds a policy's number by its name and engine.
//!
//! Every stat is looked up here, and the time goes to cache misses. One buffer for all the names
//! takes a third of the cache that a map of strings would.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

pub type PolicyId = u32;

#[derive(Debug, Default)]
pub(crate) struct NameIndex {
    places: HashTable<Place>,
    text: Vec<u8>,
    hasher: DefaultHashBuilder,
}

#[derive(Debug)]
struct Place {
    id: PolicyId,
    start: u32,
    name_bytes: u16,
    engine_bytes: u16,
}

impl Place {
    #[inline]
    fn names<'a>(&self, text: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let (name, rest) = text[self.start as usize..].split_at(self.name_bytes.into());
        (name, &rest[..self.engine_bytes.into()])
    }
}

impl NameIndex {
    #[inline]
    pub(crate) fn get(&self, name: &str, engine: &str) -> Option<PolicyId> {
        let names = (name.as_bytes(), engine.as_bytes());
        let found =
            self.places.find(self.hasher.hash_one(names), |place| place.names(&self.text) == names);
        found.map(|place| place.id)
    }

    pub(crate) fn insert(&mut self, name: &str, engine: &str, id: PolicyId) {
        let place = Place {
            id,
            start: self.text.len() as u32,
            name_bytes: name.len() as u16,
            engine_bytes: engine.len() as u16,
        };
        self.text.extend(name.bytes().chain(engine.bytes()));
        let hash = |place: &Place| self.hasher.hash_one(place.names(&self.text));
        self.places.insert_unique(hash(&place), place, hash);
    }

    /// Closes the gap in the buffer, which is cheap enough for something so rare.
    pub(crate) fn remove(&mut self, name: &str, engine: &str) -> Option<PolicyId> {
        let names = (name.as_bytes(), engine.as_bytes());
        let found = self
            .places
            .find_entry(self.hasher.hash_one(names), |place| place.names(&self.text) == names);
        let (removed, _) = found.ok()?.remove();
        let bytes = name.len() + engine.len();
        self.text.drain(removed.start as usize..removed.start as usize + bytes);
        self.places
            .iter_mut()
            .filter(|place| place.start > removed.start)
            .for_each(|place| place.start -= bytes as u32);
        Some(removed.id)
    }

    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }
}
