//! Which quotas select which namespaces. A change matches only the quota or namespace that changed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::selector::{Labels, Selector};

pub(super) type Name = Arc<str>;
pub(super) type Names = BTreeSet<Name>;

/// Always exempt, with purser's own namespace: the cluster cannot recover without them.
pub const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-node-lease"];

static NONE: Names = Names::new();

/// What is kept of a Namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub labels: Labels,
    pub terminating: bool,
}

#[derive(Debug, Default)]
pub(super) struct Selection {
    /// Each namespace, with the quotas that select it.
    namespaces: HashMap<Name, (Arc<Namespace>, Names)>,
    /// Each quota's selector, with the namespaces that it selects.
    quotas: HashMap<Name, (Selector, Names)>,
    /// Quotas by a label that they require. Those that require none are under `None`.
    by_label: HashMap<Option<(String, String)>, Names>,
}

impl Selection {
    /// Adds, changes or removes a namespace. Returns the quotas that it has entered or left.
    pub(super) fn set_namespace(&mut self, name: &str, new: Option<Arc<Namespace>>) -> Names {
        let (name, before) = match self.namespaces.remove_entry(name) {
            Some((name, (_, quotas))) => (name, quotas),
            None => (name.into(), Names::new()),
        };
        let after = new.as_ref().map(|it| self.matching(&it.labels)).unwrap_or_default();
        let changed = &before ^ &after;
        for quota in &changed {
            self.quotas.get_mut(quota).into_iter().for_each(|it| toggle(&mut it.1, &name));
        }
        self.namespaces.extend(new.map(|namespace| (name, (namespace, after))));
        changed
    }

    /// Adds, changes or removes a quota. Returns the namespaces that have entered or left it.
    pub(super) fn set_quota(&mut self, name: &str, new: Option<&Selector>) -> Names {
        if self.quotas.get(name).map(|it| &it.0) == new {
            return Names::new();
        }
        let (name, old) = (Name::from(name), self.quotas.remove(name));
        for label in old.iter().map(|it| &it.0).chain(new).flat_map(index_keys) {
            toggle(self.by_label.entry(label.clone()).or_default(), &name);
            if self.by_label[&label].is_empty() {
                self.by_label.remove(&label);
            }
        }
        let selects = |namespace: &Namespace| new.is_some_and(|it| it.matches(&namespace.labels));
        let selected = self.namespaces.iter().filter(|(_, (namespace, _))| selects(namespace));
        let after: Names = selected.map(|(name, _)| name.clone()).collect();
        let changed = &old.map(|it| it.1).unwrap_or_default() ^ &after;
        for namespace in &changed {
            self.namespaces.get_mut(namespace).into_iter().for_each(|it| toggle(&mut it.1, &name));
        }
        self.quotas.extend(new.map(|selector| (name, (selector.clone(), after))));
        changed
    }

    /// The quotas that select a namespace with these labels.
    pub(super) fn matching(&self, labels: &Labels) -> Names {
        let keys = labels.clone().into_iter().map(Some).chain([None]);
        let candidates = keys.filter_map(|key| self.by_label.get(&key)).flatten();
        let matches =
            |quota: &&Name| self.quotas.get(*quota).is_some_and(|it| it.0.matches(labels));
        candidates.filter(matches).cloned().collect()
    }

    pub(super) fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.get(name).map(|it| &*it.0)
    }

    pub(super) fn quotas_of(&self, namespace: &str) -> &Names {
        self.namespaces.get(namespace).map_or(&NONE, |it| &it.1)
    }

    pub(super) fn namespaces_of(&self, quota: &str) -> &Names {
        self.quotas.get(quota).map_or(&NONE, |it| &it.1)
    }
}

fn index_keys(selector: &Selector) -> Vec<Option<(String, String)>> {
    match selector.required_label() {
        Some((key, values)) => values.into_iter().map(|it| Some((key.into(), it.into()))).collect(),
        None => vec![None],
    }
}

fn toggle(names: &mut Names, name: &Name) {
    if !names.remove(name) {
        names.insert(name.clone());
    }
}
