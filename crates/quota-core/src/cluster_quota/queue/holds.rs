//! How long a large pod may hold smaller ones back. The time is each quota's and not each pod's, so a
//! tenant gains none by queueing many.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::cluster_quota::Amounts;
use crate::cluster_quota::selection::Name;

/// A hold begins again whenever more quota is free, until it has lasted so many times its length.
const MAX_RENEWAL_FACTOR: u32 = 20;
/// A hold that did not get its pod released is followed by so many times as long without one.
const PAUSE_FACTOR: u32 = 10;

/// By quota.
#[derive(Debug, Default)]
pub(super) struct Holds(HashMap<Name, Hold>);

#[derive(Debug)]
struct Hold {
    since: Instant,
    until: Instant,
    /// The pod for which another was last held back.
    holder: u64,
    most_free: Amounts,
}

/// A pod would have been released, but for what a quota keeps for the `holder`.
pub(super) struct HeldBack {
    pub(super) quota: Name,
    pub(super) holder: u64,
    pub(super) free: Amounts,
}

impl Holds {
    pub(super) fn allows(&self, quota: &str, now: Instant) -> bool {
        self.0.get(quota).is_none_or(|it| now < it.until)
    }

    pub(super) fn note(
        &mut self,
        HeldBack { quota, holder, free }: HeldBack,
        length: Duration,
        now: Instant,
    ) {
        let new = Hold { since: now, until: now + length, holder, most_free: free.clone() };
        let hold = self.0.entry(quota).or_insert(new);
        hold.holder = holder;
        for (name, most) in &mut hold.most_free {
            if let Some(more) = free.get(name).filter(|it| **it > *most) {
                *most = *more;
                hold.until = (now + length).min(hold.since + length * MAX_RENEWAL_FACTOR);
            }
        }
    }

    pub(super) fn released(&mut self, pod: u64) {
        self.0.retain(|_, it| it.holder != pod);
    }

    pub(super) fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, it| now < it.until + (it.until - it.since) * PAUSE_FACTOR);
    }
}
