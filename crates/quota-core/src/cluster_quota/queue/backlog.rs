//! The pods that wait. Like pods are kept together, so that a plan looks at the first of them only.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use crate::cluster_quota::selection::{Name, Names};
use crate::object::{ObjectUsage, Stage};
use crate::{Object, WatchEvent};

/// Ordered as the pods of one namespace take their turns.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaitingPod {
    priority: Reverse<i32>,
    /// Unix seconds.
    pub(super) created: i64,
    /// The version that was first seen, which orders the pods of one second.
    pub(super) version: u64,
    /// A hash of the uid.
    pub(super) id: u64,
    pub(super) seen_at: Instant,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub uid: Box<str>,
}

/// What a pod's release depends on.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Needs {
    pub(super) usage: ObjectUsage,
    pub(super) has_other_gate: bool,
}

pub(super) type Groups = HashMap<Arc<Needs>, BTreeSet<Arc<WaitingPod>>>;

#[derive(Debug)]
struct Entry {
    pod: Arc<WaitingPod>,
    needs: Arc<Needs>,
    /// The list that was under way, or last finished, when the pod was last seen.
    list: u32,
}

#[derive(Debug, Default)]
struct Namespace {
    pods: HashMap<Arc<str>, Entry>,
    groups: Groups,
}

#[derive(Debug, Default)]
pub(in crate::cluster_quota) struct Backlog {
    namespaces: BTreeMap<Name, Namespace>,
    list: u32,
}

impl Backlog {
    pub(in crate::cluster_quota) fn is_empty(&self) -> bool {
        self.namespaces.is_empty()
    }

    pub(in crate::cluster_quota) fn len_in(&self, namespace: &str) -> usize {
        self.namespaces.get(namespace).map_or(0, |it| it.pods.len())
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = (&Name, &Groups)> {
        self.namespaces.iter().map(|(name, it)| (name, &it.groups))
    }

    pub(super) fn contains(&self, pod: &WaitingPod) -> bool {
        let entry = self.namespaces.get(&pod.namespace).and_then(|it| it.pods.get(&pod.name));
        entry.is_some_and(|it| it.pod.id == pod.id)
    }

    /// Returns the namespaces whose waiting pods have changed.
    pub(super) fn update(&mut self, update: &WatchEvent<Object>, now: Instant) -> Names {
        match update {
            WatchEvent::Applied(pod) => Names::from_iter(self.apply(pod, now)),
            WatchEvent::Deleted(key) => Names::from_iter(
                self.remove(&key.namespace, &key.name).map(|it| it.namespace.clone()),
            ),
            WatchEvent::ListStarted => {
                self.list = self.list.wrapping_add(1);
                Names::new()
            }
            WatchEvent::ListDone => {
                let entries = self.namespaces.values().flat_map(|it| it.pods.values());
                let gone = Vec::from_iter(
                    entries.filter(|it| it.list != self.list).map(|it| it.pod.clone()),
                );
                let removed = gone.iter().filter_map(|it| self.remove(&it.namespace, &it.name));
                removed.map(|it| it.namespace.clone()).collect()
            }
            _ => Names::new(),
        }
    }

    fn apply(&mut self, object: &Object, now: Instant) -> Option<Name> {
        let old = self.remove(&object.namespace, &object.name);
        let Stage::Waiting { uid, priority, has_other_gate } = &object.stage else {
            return old.map(|it| it.namespace.clone());
        };
        let known = self.namespaces.get_key_value(&*object.namespace).map(|it| it.0.clone());
        let name = known.unwrap_or_else(|| object.namespace.as_str().into());
        let new = || WaitingPod {
            priority: Reverse(*priority),
            created: object.created,
            version: object.version,
            id: object.uid,
            seen_at: now,
            namespace: name.clone(),
            name: object.name.as_str().into(),
            uid: uid.clone(),
        };
        let pod = old.filter(|it| it.id == object.uid).unwrap_or_else(|| new().into());
        let needs =
            Needs { usage: object.object_usage.released(), has_other_gate: *has_other_gate };
        let namespace = self.namespaces.entry(name.clone()).or_default();
        let group = namespace.groups.entry(needs.into());
        let entry = Entry { pod: pod.clone(), needs: group.key().clone(), list: self.list };
        namespace.pods.insert(pod.name.clone(), entry);
        group.or_default().insert(pod);
        Some(name)
    }

    fn remove(&mut self, namespace: &str, name: &str) -> Option<Arc<WaitingPod>> {
        let held = self.namespaces.get_mut(namespace)?;
        let Entry { pod, needs, .. } = held.pods.remove(name)?;
        if held.groups.get_mut(&needs).is_some_and(|it| it.remove(&pod) && it.is_empty()) {
            held.groups.remove(&needs);
        }
        if held.pods.is_empty() {
            self.namespaces.remove(namespace);
        }
        Some(pod)
    }
}
