//! The objects of one kind, and their running totals.
//!
//! Totals are kept per namespace and per combination of [`Traits`], not per quota. An event
//! therefore costs the same whatever the namespace holds, and a new or edited quota needs no
//! recount: its usage is the sum of the few combinations that its scopes cover.

#[cfg(test)]
mod tests;
mod totals;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use totals::{Total, Totals};

use crate::object::Footprint;
use crate::scope::Traits;
use crate::{Measure, Object, Quantity};

/// A change in what one object is charged.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) namespace: Arc<str>,
    pub(crate) before: Option<Arc<Footprint>>,
    pub(crate) after: Option<Arc<Footprint>>,
    /// When the object was created, if it is new to the ledger.
    pub(crate) created: Option<i64>,
}

#[derive(Debug)]
struct Entry {
    uid: u64,
    version: u64,
    /// The list that was under way, or last finished, when the object was last seen.
    list: u32,
    lapses: Option<i64>,
    footprint: Arc<Footprint>,
}

#[derive(Debug, Default)]
struct Namespace {
    objects: HashMap<Box<str>, Entry>,
    totals: HashMap<Traits, Totals>,
}

impl Namespace {
    fn shift(&mut self, footprint: &Footprint, sign: i8) {
        let totals = self.totals.entry(footprint.traits.clone()).or_default();
        totals.shift(&footprint.usage, sign);
        if totals.is_empty() {
            self.totals.remove(&footprint.traits);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    namespaces: HashMap<Arc<str>, Namespace>,
    /// Each distinct footprint, with the number of objects that share it.
    footprints: HashMap<Arc<Footprint>, usize>,
    /// When, and in which namespace, which object stops being charged.
    lapses: BTreeSet<(i64, Arc<str>, Box<str>)>,
    list: u32,
    len: usize,
}

impl Ledger {
    /// Starts a list. One that is abandoned needs no ending: the next one supersedes it.
    pub(crate) fn begin_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    /// Removes the objects that the list did not mention.
    pub(crate) fn end_list(&mut self, changes: &mut Vec<Change>) {
        let mut missing = Vec::new();
        for (namespace, held) in &self.namespaces {
            let stale = held.objects.iter().filter(|(_, it)| it.list != self.list);
            missing.extend(stale.map(|(name, _)| (namespace.clone(), name.clone())));
        }
        for (namespace, name) in missing {
            self.remove(&namespace, &name, changes);
        }
    }

    pub(crate) fn apply(&mut self, object: Object, now: i64, changes: &mut Vec<Change>) {
        let Object { namespace, name, uid, version, created, lapses, footprint } = object.aged(now);
        let list = self.list;
        match self.entry_mut(&namespace, &name) {
            Some(held) if held.uid != uid => self.remove(&namespace, &name, changes),
            Some(held) if held.lapses == lapses && *held.footprint == footprint => {
                (held.list, held.version) = (list, version);
                return;
            }
            _ => {}
        }
        let namespace = match self.namespaces.get_key_value(namespace.as_str()) {
            Some((known, _)) => known.clone(),
            None => namespace.into(),
        };
        let before = self.take(&namespace, &name).map(|(_, it)| it.footprint);
        let footprint = self.share(footprint);
        changes.push(Change {
            namespace: namespace.clone(),
            created: before.is_none().then_some(created),
            before,
            after: Some(footprint.clone()),
        });
        self.put(namespace, name.into(), Entry { uid, version, list, lapses, footprint });
    }

    pub(crate) fn remove(&mut self, namespace: &str, name: &str, changes: &mut Vec<Change>) {
        changes.extend(self.take(namespace, name).map(|(namespace, entry)| Change {
            namespace,
            before: Some(entry.footprint),
            after: None,
            created: None,
        }));
    }

    /// Stops charging for the pods whose time ran out by the Unix second `now`.
    pub(crate) fn lapse(&mut self, now: i64, changes: &mut Vec<Change>) {
        while self.lapses.first().is_some_and(|(when, ..)| *when <= now)
            && let Some((_, namespace, name)) = self.lapses.pop_first()
            && let Some((_, entry)) = self.take(&namespace, &name)
        {
            let footprint = self.share(entry.footprint.count_only());
            changes.push(Change {
                namespace: namespace.clone(),
                before: Some(entry.footprint.clone()),
                after: Some(footprint.clone()),
                created: None,
            });
            self.put(namespace, name, Entry { lapses: None, footprint, ..entry });
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn total(&self, namespace: &str, measure: &Measure) -> Quantity {
        (self.namespaces.get(namespace).into_iter())
            .flat_map(|held| &held.totals)
            .filter(|(traits, _)| measure.covers(traits))
            .map(|(_, totals)| totals.get(measure.key()))
            .fold(Total::default(), Total::plus)
            .quantity()
    }

    /// Each object of a namespace, by name.
    pub(crate) fn objects(&self, namespace: &str) -> impl Iterator<Item = (&str, &Footprint)> {
        (self.namespaces.get(namespace).into_iter())
            .flat_map(|held| &held.objects)
            .map(|(name, entry)| (name.as_ref(), entry.footprint.as_ref()))
    }

    /// What is charged for this very object, as opposed to a namesake.
    pub(crate) fn charged_for(&self, object: &Object) -> Option<&Footprint> {
        let held = self.namespaces.get(object.namespace.as_str())?;
        let entry = held.objects.get(object.name.as_str())?;
        (entry.uid == object.uid).then_some(&entry.footprint)
    }

    /// The uid and the version of the object of this name.
    pub(crate) fn identity(&self, namespace: &str, name: &str) -> Option<(u64, u64)> {
        let entry = self.namespaces.get(namespace)?.objects.get(name)?;
        Some((entry.uid, entry.version))
    }

    fn entry_mut(&mut self, namespace: &str, name: &str) -> Option<&mut Entry> {
        self.namespaces.get_mut(namespace)?.objects.get_mut(name)
    }

    fn share(&self, mut footprint: Footprint) -> Arc<Footprint> {
        if let Some((shared, _)) = self.footprints.get_key_value(&footprint) {
            return shared.clone();
        }
        footprint.usage.shrink();
        Arc::new(footprint)
    }

    fn put(&mut self, namespace: Arc<str>, name: Box<str>, entry: Entry) {
        self.len += 1;
        *self.footprints.entry(entry.footprint.clone()).or_default() += 1;
        if let Some(when) = entry.lapses {
            self.lapses.insert((when, namespace.clone(), name.clone()));
        }
        let held = self.namespaces.entry(namespace).or_default();
        held.shift(&entry.footprint, 1);
        held.objects.insert(name, entry);
    }

    fn take(&mut self, namespace: &str, name: &str) -> Option<(Arc<str>, Entry)> {
        let namespace = self.namespaces.get_key_value(namespace)?.0.clone();
        let held = self.namespaces.get_mut(&namespace)?;
        let (name, entry) = held.objects.remove_entry(name)?;
        held.shift(&entry.footprint, -1);
        if held.objects.is_empty() {
            self.namespaces.remove(&namespace);
        }
        self.len -= 1;
        if let Some(when) = entry.lapses {
            self.lapses.remove(&(when, namespace.clone(), name));
        }
        match self.footprints.get_mut(&entry.footprint) {
            Some(sharers) if *sharers > 1 => *sharers -= 1,
            _ => drop(self.footprints.remove(&entry.footprint)),
        }
        Some((namespace, entry))
    }
}
