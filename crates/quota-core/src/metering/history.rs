//! How many pods of each sort a namespace has on nodes, and when that changed.

use std::collections::{BTreeMap, HashMap, btree_map};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use purser_kubernetes_core::{top_workload, without_suffix};

use crate::object::ObjectUsage;
use crate::usage::Usage;
use crate::{Object, Quantity};

const THOUSANDTH_SECONDS_IN_HOUR: f64 = 3_600_000.0;

/// What one pod holds. The like pods of a workload share one.
#[derive(Debug)]
pub(super) struct Holding {
    pub(super) namespace: Box<str>,
    /// As in `Deployment/web`.
    pub(super) workload: Box<str>,
    pub(super) pod: ObjectUsage,
    /// How many pods hold it after all changes, some of which may be yet to come.
    pods: AtomicI64,
}

impl Holding {
    fn of(object: &Object, usage: &Usage) -> Self {
        let ObjectUsage { owner, attributes, .. } = &object.object_usage;
        let workload = match (
            owner.as_ref().and_then(|it| it.split_once('/')),
            without_suffix(&object.name),
        ) {
            (Some((kind, name)), _) => <[_; 2]>::from(top_workload(kind, name)).join("/"),
            (None, Some(prefix)) => format!("Pod/{prefix}-*"),
            (None, None) => format!("Pod/{}", object.name),
        };
        let pod = ObjectUsage {
            usage: usage.clone(),
            attributes: attributes.clone(),
            ..ObjectUsage::default()
        };
        Self {
            namespace: object.namespace.as_str().into(),
            workload: workload.into(),
            pod,
            pods: 0.into(),
        }
    }
}

/// One sum over a range of time. Amounts are in cores, bytes or pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Held {
    /// The amount times hours.
    pub hours: f64,
    /// The most at once.
    pub peak: f64,
}

#[derive(Debug, Default)]
pub(super) struct History {
    /// By a keyed hash of what each is made from, so that one more like pod allocates nothing.
    holdings: HashMap<u64, Arc<Holding>>,
    /// By time and then by the holding's address.
    changes: BTreeMap<(i64, usize), (Arc<Holding>, i64)>,
}

impl History {
    pub(super) fn begin(&mut self, object: &Object, usage: &Usage, at: i64) -> Arc<Holding> {
        let ObjectUsage { owner, attributes, .. } = &object.object_usage;
        let name = owner.is_none().then(|| without_suffix(&object.name).ok_or(&object.name));
        let key = self.holdings.hasher().hash_one((owner, name, usage, attributes));
        let holding =
            self.holdings.entry(key).or_insert_with(|| Holding::of(object, usage).into()).clone();
        self.change(&holding, at, 1);
        holding
    }

    pub(super) fn change(&mut self, holding: &Arc<Holding>, at: i64, pods: i64) {
        holding.pods.fetch_add(pods, Relaxed);
        match self.changes.entry((at, Arc::as_ptr(holding).addr())) {
            btree_map::Entry::Occupied(change) if change.get().1 == -pods => drop(change.remove()),
            change => change.or_insert((holding.clone(), 0)).1 += pods,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.changes.len()
    }

    pub(super) fn times(&self) -> impl Iterator<Item = i64> {
        self.changes.keys().map(|it| it.0)
    }

    /// Drops the changes up to a time. Returns whether anything is left.
    pub(super) fn forget(&mut self, until: i64) -> bool {
        self.changes = self.changes.split_off(&(until.saturating_add(1), 0));
        self.holdings.retain(|_, it| Arc::strong_count(it) > 1);
        !self.holdings.is_empty()
    }
}

/// Works back from the present counts to the start of the range, and then forward through it.
pub(super) fn sum<'a, Key: Ord, Amounts: IntoIterator<Item = (Key, Quantity)>>(
    histories: impl Iterator<Item = &'a History>,
    range: Range<i64>,
    amounts: impl Fn(&'a Holding) -> Amounts,
) -> BTreeMap<Key, Held> {
    // By sum and time, the change in thousandths. The one at the range's start is the amount then.
    let mut steps = BTreeMap::<Key, BTreeMap<i64, i128>>::new();
    for history in histories {
        let counts = history
            .holdings
            .values()
            .map(|it| (it, it.pods.load(Relaxed), None))
            .filter(|it| it.1 != 0);
        let later = history.changes.range((range.start.saturating_add(1), 0)..);
        for (holding, pods, at) in
            counts.chain(later.map(|((at, _), (holding, pods))| (holding, *pods, Some(*at))))
        {
            for (key, amount) in amounts(holding).into_iter().filter(|it| it.1.is_positive()) {
                let (steps, amount) =
                    (steps.entry(key).or_default(), amount.milli().saturating_mul(pods.into()));
                let mut add = |at, amount: i128| {
                    let step = steps.entry(at).or_default();
                    *step = step.saturating_add(amount);
                };
                add(range.start, if at.is_some() { amount.saturating_neg() } else { amount });
                at.into_iter().filter(|it| *it < range.end).for_each(|at| add(at, amount));
            }
        }
    }
    let integrate = |steps: BTreeMap<i64, i128>| {
        let ends = steps.keys().skip(1).chain([&range.end]);
        let (mut held, mut level) = (Held::default(), 0_i128);
        for ((at, step), end) in steps.iter().zip(ends) {
            level = level.saturating_add(*step);
            held.hours += level as f64 * (end - at) as f64 / THOUSANDTH_SECONDS_IN_HOUR;
            held.peak = held.peak.max(level as f64 / 1000.0);
        }
        held
    };
    steps
        .into_iter()
        .map(|(key, steps)| (key, integrate(steps)))
        .filter(|it| it.1.peak > 0.0)
        .collect()
}
