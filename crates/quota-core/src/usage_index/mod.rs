//! The objects of one kind, and their running totals.
//!
//! Totals are kept per namespace and per combination of [`ScopeAttributes`], not per quota. An event
//! therefore costs the same whatever the namespace holds, and a new or edited quota needs no
//! recount: its usage is the sum of the few combinations that its scopes cover.

#[cfg(test)]
mod tests;
mod totals;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use totals::{Total, Totals};

use crate::object::ObjectUsage;
use crate::scope::ScopeAttributes;
use crate::usage::Usage;
use crate::{Measure, Object, Quantity};

/// A change in what one object is charged.
#[derive(Debug)]
pub(crate) struct UsageChange {
    pub(crate) namespace: Arc<str>,
    pub(crate) before: Option<Arc<ObjectUsage>>,
    pub(crate) after: Option<Arc<ObjectUsage>>,
    /// When the object was created, if it is new to the index.
    pub(crate) created: Option<i64>,
}

#[derive(Debug)]
struct Entry {
    uid: u64,
    version: u64,
    /// The list that was under way, or last finished, when the object was last seen.
    list: u32,
    lapses: Option<i64>,
    object_usage: Arc<ObjectUsage>,
}

#[derive(Debug, Default)]
struct Namespace {
    objects: HashMap<Box<str>, Entry>,
    totals: HashMap<ScopeAttributes, Totals>,
}

impl Namespace {
    fn shift(&mut self, object_usage: &ObjectUsage, sign: i8) {
        let totals = self.totals.entry(object_usage.attributes.clone()).or_default();
        totals.shift(&object_usage.usage, sign);
        if totals.is_empty() {
            self.totals.remove(&object_usage.attributes);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct UsageIndex {
    namespaces: HashMap<Arc<str>, Namespace>,
    /// Each distinct usage, with the number of objects that share it.
    usages: HashMap<Arc<ObjectUsage>, usize>,
    /// When, and in which namespace, which object stops being charged.
    lapses: BTreeSet<(i64, Arc<str>, Box<str>)>,
    list: u32,
    len: usize,
}

impl UsageIndex {
    /// Starts a list. One that is abandoned needs no ending: the next one supersedes it.
    pub(crate) fn begin_list(&mut self) {
        self.list = self.list.wrapping_add(1);
    }

    /// Removes the objects that the list did not mention.
    pub(crate) fn end_list(&mut self, changes: &mut Vec<UsageChange>) {
        let mut missing = Vec::new();
        for (namespace, held) in &self.namespaces {
            let stale = held.objects.iter().filter(|(_, it)| it.list != self.list);
            missing.extend(stale.map(|(name, _)| (namespace.clone(), name.clone())));
        }
        for (namespace, name) in missing {
            self.remove(&namespace, &name, changes);
        }
    }

    pub(crate) fn apply(&mut self, object: Object, now: i64, changes: &mut Vec<UsageChange>) {
        let Object { namespace, name, uid, version, created, lapses, object_usage, .. } =
            object.aged(now);
        let list = self.list;
        match self.entry_mut(&namespace, &name) {
            Some(held) if held.uid != uid => self.remove(&namespace, &name, changes),
            Some(held) if held.lapses == lapses && *held.object_usage == object_usage => {
                (held.list, held.version) = (list, version);
                return;
            }
            _ => {}
        }
        let namespace = match self.namespaces.get_key_value(namespace.as_str()) {
            Some((known, _)) => known.clone(),
            None => namespace.into(),
        };
        let before = self.take(&namespace, &name).map(|(_, it)| it.object_usage);
        let object_usage = self.share(object_usage);
        changes.push(UsageChange {
            namespace: namespace.clone(),
            created: before.is_none().then_some(created),
            before,
            after: Some(object_usage.clone()),
        });
        self.put(namespace, name.into(), Entry { uid, version, list, lapses, object_usage });
    }

    pub(crate) fn remove(&mut self, namespace: &str, name: &str, changes: &mut Vec<UsageChange>) {
        changes.extend(self.take(namespace, name).map(|(namespace, entry)| UsageChange {
            namespace,
            before: Some(entry.object_usage),
            after: None,
            created: None,
        }));
    }

    /// Stops charging for the pods whose time ran out by the Unix second `now`.
    pub(crate) fn lapse(&mut self, now: i64, changes: &mut Vec<UsageChange>) {
        while self.lapses.first().is_some_and(|(when, ..)| *when <= now)
            && let Some((_, namespace, name)) = self.lapses.pop_first()
            && let Some(entry) = self.entry_mut(&namespace, &name)
        {
            entry.lapses = None;
            let usage = entry.object_usage.usage.count_only();
            self.set_usage(&namespace, &name, usage, changes);
        }
    }

    /// Changes what an object is charged, though the object itself has not changed.
    pub(crate) fn set_usage(
        &mut self,
        namespace: &str,
        name: &str,
        usage: Usage,
        changes: &mut Vec<UsageChange>,
    ) {
        let Some((namespace, entry)) = self.take(namespace, name) else { return };
        let object_usage = self.share(ObjectUsage { usage, ..(*entry.object_usage).clone() });
        changes.push(UsageChange {
            namespace: namespace.clone(),
            before: Some(entry.object_usage.clone()),
            after: Some(object_usage.clone()),
            created: None,
        });
        self.put(namespace, name.into(), Entry { object_usage, ..entry });
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn total(&self, namespace: &str, measure: &Measure) -> Quantity {
        (self.namespaces.get(namespace).into_iter())
            .flat_map(|held| &held.totals)
            .filter(|(attributes, _)| measure.covers(attributes))
            .map(|(_, totals)| totals.get(measure.key()))
            .fold(Total::default(), Total::plus)
            .quantity()
    }

    /// Each object of a namespace, by name.
    pub(crate) fn objects(&self, namespace: &str) -> impl Iterator<Item = (&str, &ObjectUsage)> {
        (self.namespaces.get(namespace).into_iter())
            .flat_map(|held| &held.objects)
            .map(|(name, entry)| (name.as_ref(), entry.object_usage.as_ref()))
    }

    /// Each object, with its namespace and name.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &str, &ObjectUsage)> {
        self.namespaces.keys().flat_map(|namespace| {
            self.objects(namespace).map(move |(name, usage)| (&**namespace, name, usage))
        })
    }

    /// The uid of the object of this name, and what is charged for it.
    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<(u64, &ObjectUsage)> {
        let entry = self.namespaces.get(namespace)?.objects.get(name)?;
        Some((entry.uid, &entry.object_usage))
    }

    /// What is charged for this very object, as opposed to a namesake.
    pub(crate) fn charged_for(&self, object: &Object) -> Option<&ObjectUsage> {
        let (uid, object_usage) = self.get(&object.namespace, &object.name)?;
        (uid == object.uid).then_some(object_usage)
    }

    /// The uid and the version of the object of this name.
    pub(crate) fn identity(&self, namespace: &str, name: &str) -> Option<(u64, u64)> {
        let entry = self.namespaces.get(namespace)?.objects.get(name)?;
        Some((entry.uid, entry.version))
    }

    fn entry_mut(&mut self, namespace: &str, name: &str) -> Option<&mut Entry> {
        self.namespaces.get_mut(namespace)?.objects.get_mut(name)
    }

    fn share(&self, mut object_usage: ObjectUsage) -> Arc<ObjectUsage> {
        if let Some((shared, _)) = self.usages.get_key_value(&object_usage) {
            return shared.clone();
        }
        object_usage.usage.shrink();
        Arc::new(object_usage)
    }

    fn put(&mut self, namespace: Arc<str>, name: Box<str>, entry: Entry) {
        self.len += 1;
        *self.usages.entry(entry.object_usage.clone()).or_default() += 1;
        if let Some(when) = entry.lapses {
            self.lapses.insert((when, namespace.clone(), name.clone()));
        }
        let held = self.namespaces.entry(namespace).or_default();
        held.shift(&entry.object_usage, 1);
        held.objects.insert(name, entry);
    }

    fn take(&mut self, namespace: &str, name: &str) -> Option<(Arc<str>, Entry)> {
        let namespace = self.namespaces.get_key_value(namespace)?.0.clone();
        let held = self.namespaces.get_mut(&namespace)?;
        let (name, entry) = held.objects.remove_entry(name)?;
        held.shift(&entry.object_usage, -1);
        if held.objects.is_empty() {
            self.namespaces.remove(&namespace);
        }
        self.len -= 1;
        if let Some(when) = entry.lapses {
            self.lapses.remove(&(when, namespace.clone(), name));
        }
        match self.usages.get_mut(&entry.object_usage) {
            Some(sharers) if *sharers > 1 => *sharers -= 1,
            _ => drop(self.usages.remove(&entry.object_usage)),
        }
        Some((namespace, entry))
    }
}
