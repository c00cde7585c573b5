//! What pods hold over time: their requests, from their binding to a node until they end.
//!
//! ```text
//! pods ─► Meter: a History for each namespace ─┬─► BudgetStatus
//!                                              └─► UsageRow
//! ```
//!
//! The meter adds nothing up as time passes. It notes when amounts change, and a reader asks for the
//! range that follows the last one that it stored, so no time is counted twice. Times are Unix seconds.

mod history;
mod rows;
mod spending;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

pub use self::history::Held;
use self::history::{History, Holding};
pub use self::rows::{QuotaLimits, UsageRow};
pub use self::spending::BudgetStatus;
use crate::object::Stage;
use crate::usage::Usage;
use crate::{Object, Quantity, SyncState, WatchEvent};

/// A status gives times that are a little past. So a second is summed only once it is this old.
const SETTLES_AFTER: i64 = 5;
/// A list of pods that takes less is no gap worth marking.
const SHORTEST_GAP: i64 = 3;
/// About 15 MiB. Past it the older half goes, and is unseen to a reader that still needed it.
const MAX_CHANGES: usize = 200_000;
const MAX_GAPS: usize = 1000;

/// A pod that is or was on a node.
#[derive(Debug)]
struct BoundPod {
    uid: u64,
    /// The list that was under way, or last finished, when it was last seen.
    list: u32,
    /// `None` once it has ended.
    holding: Option<Arc<Holding>>,
    /// Since when it holds that. For a pod that is being deleted, the end is already in the history.
    since: i64,
    until: Option<i64>,
}

#[derive(Debug)]
pub struct Meter {
    /// By a hash of namespace and name.
    pods: HashMap<u64, BoundPod>,
    hasher: RandomState,
    namespaces: HashMap<Arc<str>, History>,
    state: SyncState,
    list: u32,
    /// Since when events may have been missed.
    blind_since: Option<i64>,
    /// The times in which a pod could come and go unseen.
    gaps: Vec<Range<i64>>,
    forgotten_until: i64,
}

impl Default for Meter {
    fn default() -> Self {
        let (pods, hasher, namespaces, gaps) = Default::default();
        Self {
            pods,
            hasher,
            namespaces,
            gaps,
            state: SyncState::Loading,
            list: 0,
            blind_since: Some(0),
            forgotten_until: 0,
        }
    }
}

impl Meter {
    /// Takes a step of a list or a watch of whole pods. The clock is read only if something changes.
    pub fn update(&mut self, update: &WatchEvent<Object>, clock: impl Fn() -> i64) {
        self.state.advance(update);
        match update {
            WatchEvent::Applied(pod) => self.apply(pod, clock),
            WatchEvent::Deleted(key) => {
                if let Some(mut pod) =
                    self.pods.remove(&self.hasher.hash_one((&*key.namespace, &*key.name)))
                {
                    end(&mut self.namespaces, &mut pod, clock());
                }
            }
            WatchEvent::ListStarted => {
                self.list = self.list.wrapping_add(1);
                self.interrupt(clock());
            }
            WatchEvent::Failed(_) => self.interrupt(clock()),
            WatchEvent::ListDone => self.end_list(clock()),
            // The watch carries on from its last event, so it has missed none.
            WatchEvent::Watching | WatchEvent::NotInstalled => self.blind_since = None,
        }
    }

    /// No watch is open.
    pub fn interrupt(&mut self, now: i64) {
        self.blind_since.get_or_insert(now);
    }

    /// Why pods cannot be watched.
    pub fn problem(&self) -> Option<&str> {
        if let SyncState::Stale(error) = &self.state { Some(&error.message) } else { None }
    }

    /// The time up to which sums are final. `None` before the first list has ended.
    pub fn settled_until(&self, now: i64) -> Option<i64> {
        Some(self.blind_since.unwrap_or(now).min(now) - SETTLES_AFTER).filter(|it| *it > 0)
    }

    /// The parts of a range in which only pods that still existed afterwards are counted, or none are.
    pub fn unseen(&self, range: &Range<i64>) -> Vec<Range<i64>> {
        let forgotten = 0..self.forgotten_until;
        let gaps = self.gaps.iter().map(|it| it.start.max(forgotten.end)..it.end);
        let within = [forgotten.clone()]
            .into_iter()
            .chain(gaps)
            .map(|it| it.start.max(range.start)..it.end.min(range.end));
        within.filter(|it| !it.is_empty()).collect()
    }

    /// No reader needs the time before `horizon` any more.
    pub fn forget(&mut self, mut horizon: i64) {
        if self.namespaces.values().map(History::len).sum::<usize>() > MAX_CHANGES {
            let mut times = Vec::from_iter(self.namespaces.values().flat_map(History::times));
            let middle = times.len() - MAX_CHANGES / 2;
            horizon = horizon.max(*times.select_nth_unstable(middle).1);
        }
        self.forgotten_until = self.forgotten_until.max(horizon);
        self.namespaces.retain(|_, it| it.forget(horizon));
        self.gaps.retain(|it| it.end > horizon);
    }

    /// The namespaces in which pods are or lately were on nodes.
    pub fn namespaces(&self) -> Vec<Arc<str>> {
        self.namespaces.keys().cloned().collect()
    }

    /// What some namespaces held in a range. `amounts` says what one pod adds to which sums.
    fn held<'a, Key: Ord, Amounts: IntoIterator<Item = (Key, Quantity)>>(
        &'a self,
        namespaces: &[&str],
        range: &Range<i64>,
        amounts: impl Fn(&'a Holding) -> Amounts,
    ) -> BTreeMap<Key, Held> {
        let histories = namespaces.iter().filter_map(|it| self.namespaces.get(*it));
        history::sum(
            histories,
            range.start.max(self.forgotten_until).min(range.end)..range.end,
            amounts,
        )
    }

    fn apply(&mut self, object: &Object, clock: impl Fn() -> i64) {
        let key = self.hasher.hash_one((&*object.namespace, &*object.name));
        let (bound_at, usage) = match &object.stage {
            Stage::Bound { at } => (*at, &object.object_usage.usage),
            Stage::Finished { bound_at, held, .. } => (*bound_at, held),
            Stage::Unbound | Stage::Waiting { .. } => return,
        };
        let Self { pods, namespaces, list, blind_since, gaps, .. } = self;
        let pod = pods.entry(key).or_insert(BoundPod {
            uid: !object.uid,
            list: *list,
            holding: None,
            since: 0,
            until: None,
        });
        pod.list = *list;
        if pod.uid != object.uid {
            let now = clock();
            end(namespaces, pod, blind_since.unwrap_or(now));
            pod.uid = object.uid;
            begin(namespaces, pod, object, usage, bound_at.min(now));
            // The watch has lagged, and readers have summed that time without this pod.
            if blind_since.is_none() && now - bound_at >= SETTLES_AFTER + SHORTEST_GAP {
                add_gap(gaps, bound_at..now);
            }
        } else if pod.holding.is_none() && matches!(object.stage, Stage::Bound { .. }) {
            // Its status has gone back from Failed or Succeeded.
            begin(namespaces, pod, object, usage, clock());
        }
        let Some(holding) = &pod.holding else { return };
        if let Stage::Finished { at, .. } = &object.stage {
            // One that never started a container ended when it was seen to, if it was seen at all.
            let now = clock();
            return end(namespaces, pod, at.or(*blind_since).unwrap_or(now).min(now));
        }
        if (&holding.pod.usage, &holding.pod.attributes) != (usage, &object.object_usage.attributes)
        {
            let now = clock().max(pod.since);
            end(namespaces, pod, now);
            begin(namespaces, pod, object, usage, now);
        }
        // A pod on a node that is gone can stay for ever. It ends when quotas stop charging for it.
        let lapses = object.lapses.map(|it| it.max(pod.since));
        if lapses != pod.until {
            set_end(namespaces, pod, lapses);
        }
    }

    /// A pod that the list lacks is counted for as long as it is known to have existed.
    fn end_list(&mut self, now: i64) {
        let since = self.blind_since.take().unwrap_or(now);
        for (_, mut pod) in self.pods.extract_if(|_, it| it.list != self.list) {
            end(&mut self.namespaces, &mut pod, since);
        }
        if now - since >= SHORTEST_GAP {
            add_gap(&mut self.gaps, since..now);
        }
    }
}

/// No earlier gap ends after the new one.
fn add_gap(gaps: &mut Vec<Range<i64>>, mut gap: Range<i64>) {
    let apart = gaps.partition_point(|it| it.end < gap.start).min(MAX_GAPS - 1);
    gap.start = gaps.drain(apart..).fold(gap.start, |start, it| start.min(it.start));
    gaps.push(gap);
}

type Histories = HashMap<Arc<str>, History>;

fn begin(
    namespaces: &mut Histories,
    pod: &mut BoundPod,
    object: &Object,
    usage: &Usage,
    since: i64,
) {
    let history = match namespaces.get_mut(&*object.namespace) {
        Some(history) => history,
        None => namespaces.entry(object.namespace.as_str().into()).or_default(),
    };
    (pod.holding, pod.since, pod.until) = (Some(history.begin(object, usage, since)), since, None);
}

fn end(namespaces: &mut Histories, pod: &mut BoundPod, at: i64) {
    set_end(namespaces, pod, Some(pod.until.unwrap_or(at).min(at).max(pod.since)));
    pod.holding = None;
}

fn set_end(namespaces: &mut Histories, pod: &mut BoundPod, until: Option<i64>) {
    let Some(holding) = &pod.holding else { return };
    let Some(history) = namespaces.get_mut(&*holding.namespace) else { return };
    std::mem::replace(&mut pod.until, until)
        .into_iter()
        .for_each(|old| history.change(holding, old, 1));
    until.into_iter().for_each(|new| history.change(holding, new, -1));
}
