//! What one demand holds of one limit, on its way from the stored objects to the wanted ones.

use crate::Quantity;
use crate::fit::demand::Way;

/// What each object of a demand adds to one limit.
#[derive(Clone, Debug, Default)]
pub(super) struct Amounts {
    pub(super) new: Quantity,
    pub(super) count: u64,
    pub(super) current: Vec<Quantity>,
    pub(super) old: Vec<Quantity>,
    pub(super) terminating: Quantity,
    /// For a StatefulSet, the pods beyond its replicas.
    pub(super) condemned: Quantity,
    /// How many more pods an old ReplicaSet creates first, and what each adds.
    pub(super) more_old: (u64, Quantity),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Levels {
    pub(super) now: Quantity,
    pub(super) end: Quantity,
    /// The most that it must hold to go on. `None` if it creates nothing that the limit counts.
    pub(super) need: Option<Quantity>,
    /// The most that it may hold while it waits for quota.
    pub(super) stalled: Quantity,
    /// The most that it holds if nothing refuses it.
    pub(super) peak: Quantity,
}

impl Amounts {
    pub(super) fn levels(mut self, way: &Way<'_>) -> Levels {
        let sum = |amounts: &[Quantity]| amounts.iter().copied().sum::<Quantity>();
        let now = sum(&self.current) + sum(&self.old) + self.terminating + self.condemned;
        // It is not known which objects go, so the largest stay.
        self.current.sort_by(|one, other| other.cmp(one));
        self.current.truncate(self.count.try_into().unwrap_or(usize::MAX));
        let (kept, created) = (sum(&self.current), self.count - self.current.len() as u64);
        let mut end = kept + self.new.times(created);
        let (mut need, mut stalled, mut peak) = (end, end, end);
        let mut creates = created > 0 && self.new.is_positive();
        match way {
            Way::Direct => creates = end > now,
            Way::Scale => {}
            Way::Beforehand => (end, stalled, peak) = (now.min(kept), now.min(kept), now),
            Way::BlueGreen => {
                need = end + sum(&self.old);
                (stalled, peak) = (need, need);
            }
            Way::OnDelete => {
                let larger = self.old.iter().map(|old| (*old - self.new).max(Quantity::ZERO));
                end += larger.sum();
                (need, stalled, peak) = (end, end, end);
            }
            Way::InOrder(_) => {
                let missing = created.saturating_sub(self.old.len() as u64);
                let mut level = now - self.terminating + self.new.times(missing);
                (need, peak) = (if missing > 0 { level } else { end }, level);
                level -= self.condemned;
                for old in &self.old {
                    level += self.new - *old;
                    need = need.max(level);
                }
                stalled = need.max(end);
                peak = peak.max(stalled);
            }
            Way::Rolling { max_unavailable, max_surge, .. } => {
                // With `old` old pods left, the controller waits for this many new ones before it deletes another.
                let must_run = created.saturating_sub(*max_unavailable);
                for (old, held) in self.largest_old() {
                    if let Some(new) = must_run.checked_sub(old) {
                        let level = kept + held + self.new.times(new);
                        stalled = stalled.max(level);
                        need = need.max(if new < created { level + self.new } else { level });
                    }
                    if let Some(new) = created.saturating_add(*max_surge).checked_sub(old) {
                        peak = peak.max(kept + held + self.new.times(new.min(created)));
                    }
                }
            }
        }
        Levels { now, end, need: creates.then_some(need), stalled, peak: peak.max(now) }
    }

    /// Each number of old pods at which the sum may turn, with the most that so many can hold.
    fn largest_old(&self) -> Vec<(u64, Quantity)> {
        let mut groups = Vec::from_iter(self.old.iter().map(|it| (1, *it)).chain([self.more_old]));
        groups.sort_by_key(|it| std::cmp::Reverse(it.1));
        let sums =
            groups.into_iter().scan((0, Quantity::ZERO), |total: &mut (u64, _), (count, each)| {
                *total = (total.0.saturating_add(count), total.1 + each.times(count));
                Some(*total)
            });
        [(0, Quantity::ZERO)].into_iter().chain(sums).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Plays a rolling update pod by pod, and returns whether it ends within `hard`.
    fn rolls(mut old: Vec<i64>, new: i64, count: u64, max_unavailable: u64, hard: i64) -> bool {
        old.sort_by(|one, other| other.cmp(one));
        (0..count).all(|running| {
            old.truncate(count.saturating_sub(max_unavailable + running) as usize);
            old.iter().sum::<i64>() + new * (running as i64 + 1) <= hard
        })
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn a_rolling_update_needs_just_what_playing_it_takes(
            old in prop::collection::vec(0..6_i64, 0..8),
            (new, count, max_unavailable) in (1..6_i64, 1..8_u64, 0..4_u64),
        ) {
            let amounts = Amounts { new: Quantity::whole(new), count, old: old.iter().copied().map(Quantity::whole).collect(), ..Amounts::default() };
            let need = amounts.levels(&Way::Rolling { max_unavailable, max_surge: 1, old_unit: None }).need.unwrap().to_f64() as i64;
            prop_assert!(rolls(old.clone(), new, count, max_unavailable, need));
            prop_assert!(!rolls(old, new, count, max_unavailable, need - 1));
        }
    }
}
