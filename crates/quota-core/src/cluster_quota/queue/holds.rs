//! How long a large pod may hold smaller ones back. The time is each quota's and not each pod's, so a
//! tenant gains none by queueing many.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::cluster_quota::selection::Name;

/// A hold that did not get its pod released is followed by so many times as long without one.
const PAUSE_FACTOR: u32 = 10;

/// By quota, when a pod was first held back, and for which pod one last was.
#[derive(Debug, Default)]
pub(super) struct Holds(HashMap<Name, (Instant, u64)>);

impl Holds {
    pub(super) fn allows(&self, quota: &str, hold: Duration, now: Instant) -> bool {
        now < self.0.get(quota).map_or(now, |it| it.0) + hold
    }

    pub(super) fn held_back(&mut self, quota: Name, holder: u64, now: Instant) {
        self.0.entry(quota).or_insert((now, holder)).1 = holder;
    }

    pub(super) fn released(&mut self, pod: u64) {
        self.0.retain(|_, (_, holder)| *holder != pod);
    }

    pub(super) fn forget_old(&mut self, hold: Duration, now: Instant) {
        self.0.retain(|_, (since, _)| now < *since + hold * (1 + PAUSE_FACTOR));
    }
}
