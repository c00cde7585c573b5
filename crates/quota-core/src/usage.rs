//! Amounts by resource name.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use crate::Quantity;

/// A resource name in its one canonical form: `requests.cpu`, never `cpu`.
pub(crate) type Key = Cow<'static, str>;

/// What one object uses. Names that it does not use are left out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage(Vec<(Key, Quantity)>);

impl Usage {
    pub(crate) fn add(&mut self, key: impl Into<Key>, amount: Quantity) {
        if !amount.is_positive() {
            return;
        }
        let key = key.into();
        let (Ok(index) | Err(index)) = self.position(&key);
        match self.0.get_mut(index) {
            Some((held, total)) if *held == key => *total = (*total + amount).min(Quantity::MAX),
            _ => self.0.insert(index, (key, amount.min(Quantity::MAX))),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Quantity {
        self.position(key).map_or(Quantity::ZERO, |i| self.0[i].1)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Key, Quantity)> {
        self.0.iter().map(|(key, amount)| (key, *amount))
    }

    /// The object count alone, which is charged for as long as an object is stored.
    pub(crate) fn count_only(&self) -> Self {
        let counts = self.0.iter().filter(|(key, _)| key.starts_with("count/"));
        Self(counts.cloned().collect())
    }

    pub(crate) fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(held, _)| held.as_ref().cmp(key))
    }

    /// Spelling is part of a usage's identity, since it decides how totals are spelt.
    fn identity(&self) -> impl Iterator<Item = impl Eq + Hash> {
        self.iter().map(|(key, amount)| (key, amount.milli(), amount.family()))
    }
}

impl PartialEq for Usage {
    fn eq(&self, other: &Self) -> bool {
        self.identity().eq(other.identity())
    }
}

impl Eq for Usage {}

impl Hash for Usage {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().for_each(|entry| entry.hash(state));
    }
}
