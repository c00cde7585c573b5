//! Whose turn it is.
//!
//! The namespace that was served longest ago goes first, and among those never served the oldest pod.
//! Within a namespace, pods go by priority and then by age. A pod that does not fit is passed over.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, btree_set};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::LedgerOf;
use super::backlog::{Groups, Needs, WaitingPod};
use super::capacity::{Capacity, Obstacle, Promise};
use super::gate::Passes;
use super::holds::{HeldBack, Holds};
use super::reasons::Told;
use crate::cluster_quota::reconciler::UsageReconciler;
use crate::cluster_quota::selection::Name;
use crate::cluster_quota::{ClusterView, Replica};

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_POD_RETRY: Duration = Duration::from_secs(60);
/// A policy that refuses one release is likely to refuse all of its namespace's.
const LONGEST_NAMESPACE_RETRY: Duration = Duration::from_secs(10);
/// How long a namespace in which nothing waits is remembered to have been served.
const SERVED_MEMORY: Duration = Duration::from_secs(600);

/// What the leader remembers of the queues, for one term. Pods are known by their ids.
#[derive(Debug, Default)]
pub(in crate::cluster_quota) struct Releaser {
    released: HashMap<u64, (Arc<WaitingPod>, Promise)>,
    /// Each namespace's latest turn, and when that was.
    served: HashMap<Name, (u64, Instant)>,
    turns: u64,
    failed_pods: HashMap<u64, (Arc<WaitingPod>, Retry)>,
    failed_namespaces: HashMap<Name, Retry>,
    holds: Holds,
    pub(super) passes: Passes,
    pub(super) told: Told,
}

#[derive(Debug)]
struct Retry {
    at: Instant,
    pause: Duration,
}

impl Retry {
    fn after(last: Option<&Self>, longest: Duration, now: Instant) -> Self {
        let pause = last.map_or(FIRST_RETRY, |it| (2 * it.pause).min(longest));
        Self { at: now + pause, pause }
    }
}

impl Releaser {
    pub(super) fn promises(&self) -> impl Iterator<Item = &Promise> {
        self.released.values().map(|it| &it.1).chain(self.passes.promises())
    }

    /// Forgets the promises to pods that the watch shows to wait no more.
    pub(super) fn settle(&mut self, view: &ClusterView) {
        self.released.retain(|_, (pod, _)| view.backlog.contains(pod));
    }

    pub(super) fn forget_old(&mut self, view: &ClusterView, now: Instant) {
        let (backlog, has_waiting) = (&view.backlog, |it: &Name| view.backlog.len_in(it) > 0);
        self.settle(view);
        self.served
            .retain(|namespace, (_, at)| has_waiting(namespace) || now < *at + SERVED_MEMORY);
        self.failed_pods.retain(|_, (pod, _)| backlog.contains(pod));
        self.failed_namespaces.retain(|namespace, _| has_waiting(namespace));
        self.holds.forget_old(now);
        self.passes.forget_old(now);
        self.told.retain(|_, it| backlog.contains(&it.pod));
    }

    /// While a namespace's releases fail, the pods that have not been tried go first.
    fn goes_last(&self, pod: &WaitingPod) -> bool {
        self.failed_pods.contains_key(&pod.id)
            && self.failed_namespaces.contains_key(&pod.namespace)
    }

    /// Whether a pod is neither on its way nor between two tries.
    pub(super) fn is_due(&self, pod: &WaitingPod, now: Instant) -> bool {
        !self.released.contains_key(&pod.id)
            && self.failed_pods.get(&pod.id).is_none_or(|it| it.1.at <= now)
    }
}

impl Replica {
    /// Up to `most` pods whose gates should come off now. With `is_enforced` false, that is any pod.
    /// The outcome of each must be given to [`Self::released`].
    pub fn plan_releases(
        &mut self,
        most: usize,
        is_enforced: bool,
        ledger_of: LedgerOf<'_>,
        now: Instant,
    ) -> Vec<Arc<WaitingPod>> {
        let view = &self.view;
        let Some(leader) =
            self.reconciler.as_mut().filter(|_| view.has_all_pods() && view.has_all_namespaces)
        else {
            return Vec::new();
        };
        leader.releaser.settle(view);
        let Plan { releases, held_back } = plan(view, leader, most, is_enforced, ledger_of, now);
        let releaser = &mut leader.releaser;
        held_back.into_iter().for_each(|it| releaser.holds.note(it, view.queue_settings.hold, now));
        let promise = |(pod, needs): (Arc<WaitingPod>, Arc<Needs>)| {
            releaser.turns += 1;
            releaser.served.insert(pod.namespace.clone(), (releaser.turns, now));
            let promise = Promise { namespace: pod.namespace.clone(), needs, id: Some(pod.id) };
            releaser.released.insert(pod.id, (pod.clone(), promise));
            pod
        };
        releases.into_iter().map(promise).collect()
    }

    /// Takes the outcome of a release. Returns the pause before a pod that is still gated is tried again.
    pub fn released(
        &mut self,
        pod: &Arc<WaitingPod>,
        has_worked: bool,
        now: Instant,
    ) -> Option<Duration> {
        let releaser = &mut self.reconciler.as_mut()?.releaser;
        if has_worked {
            releaser.holds.released(pod.id);
            releaser.failed_namespaces.remove(&pod.namespace);
            return None;
        }
        releaser.released.remove(&pod.id);
        // Releases that fail together count as one failure of their namespace.
        let last = releaser.failed_namespaces.get(&pod.namespace);
        if last.is_none_or(|it| it.at <= now) {
            let retry = Retry::after(last, LONGEST_NAMESPACE_RETRY, now);
            releaser.failed_namespaces.insert(pod.namespace.clone(), retry);
        }
        let retry =
            Retry::after(releaser.failed_pods.get(&pod.id).map(|it| &it.1), LONGEST_POD_RETRY, now);
        let pause = retry.pause;
        releaser.failed_pods.insert(pod.id, (pod.clone(), retry));
        Some(pause)
    }
}

#[derive(Default)]
struct Plan {
    releases: Vec<(Arc<WaitingPod>, Arc<Needs>)>,
    held_back: Vec<HeldBack>,
}

/// The first pod of each of a namespace's groups, with the pods after it. The key begins with whether
/// the pod goes last.
type Heads<'a> =
    BTreeMap<(bool, &'a Arc<WaitingPod>), (&'a Arc<Needs>, btree_set::Iter<'a, Arc<WaitingPod>>)>;

fn plan(
    view: &ClusterView,
    leader: &UsageReconciler,
    most: usize,
    is_enforced: bool,
    ledger_of: LedgerOf<'_>,
    now: Instant,
) -> Plan {
    let (releaser, mut capacity, mut plan) =
        (&leader.releaser, Capacity::new(view, leader, ledger_of), Plan::default());
    let is_due =
        |pod: &WaitingPod, is_last| releaser.is_due(pod, now) && releaser.goes_last(pod) == is_last;
    let is_paused =
        |namespace: &Name| releaser.failed_namespaces.get(namespace).is_some_and(|it| now < it.at);
    let namespaces = view.backlog.namespaces().filter(|it| !is_paused(it.0));
    let mut namespaces = Vec::from_iter(namespaces.map(|(name, groups)| {
        (name, heads(groups, releaser.failed_namespaces.contains_key(name), is_due))
    }));
    let rank = |turn: u64, index: usize, heads: &Heads<'_>| {
        heads.keys().next().map(|(_, it)| Reverse((turn, it.created, it.version, index)))
    };
    let mut order = BinaryHeap::from_iter(namespaces.iter().enumerate().filter_map(
        |(index, (name, heads))| {
            rank(releaser.served.get(*name).map_or(0, |it| it.0), index, heads)
        },
    ));
    while plan.releases.len() < most
        && let Some(Reverse((mut turn, _, _, index))) = order.pop()
        && let (namespace, heads) = &mut namespaces[index]
        && let Some(((is_last, pod), (needs, mut rest))) = heads.pop_first()
    {
        let is_limited = is_enforced && capacity.is_limited(namespace);
        let obstacles =
            if is_limited { capacity.obstacles(namespace, &needs.usage) } else { Vec::new() };
        match &obstacles[..] {
            // Our gate comes off last, or the pod would hold quota while it cannot run.
            _ if is_limited && needs.has_other_gate => {}
            [] => {
                capacity.take(namespace, &needs.usage);
                plan.releases.push((pod.clone(), needs.clone()));
                turn = releaser.turns + plan.releases.len() as u64;
                heads.extend(
                    rest.find(|it| is_due(it, is_last))
                        .map(|next| ((is_last, next), (needs, rest))),
                );
            }
            [(quota, Obstacle::Full(_))] if releaser.holds.allows(quota, now) => {
                capacity.keep_for(quota, pod.id, &needs.usage);
            }
            all => {
                let holders = all.iter().map(|(quota, it)| match it {
                    Obstacle::HeldBack(holder) => Some(HeldBack {
                        quota: Name::clone(quota),
                        holder: *holder,
                        free: capacity.remaining(quota),
                    }),
                    _ => None,
                });
                plan.held_back.extend(Option::<Vec<_>>::from_iter(holders).unwrap_or_default());
            }
        }
        order.extend(rank(turn, index, heads));
    }
    plan
}

fn heads(
    groups: &Groups,
    is_failing: bool,
    is_due: impl Fn(&WaitingPod, bool) -> bool,
) -> Heads<'_> {
    let each = [false]
        .into_iter()
        .chain(is_failing.then_some(true))
        .flat_map(|is_last| groups.iter().map(move |(needs, pods)| (is_last, needs, pods.iter())));
    each.filter_map(|(is_last, needs, mut pods)| {
        Some(((is_last, pods.find(|it| is_due(it, is_last))?), (needs, pods)))
    })
    .collect()
}
