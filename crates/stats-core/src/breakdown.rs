//! A policy's figures by rule and by namespace, each in bounded space.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{OVERFLOW_NAME, Stat};

const MAX_RULES: usize = 64;
const MAX_NAMESPACES: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RuleFigures {
    pub evaluations: u64,
    pub blocked: u64,
    pub nanos: u128,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules(BTreeMap<Box<str>, RuleFigures>);

impl Rules {
    pub(crate) fn record(&mut self, stat: &Stat<'_>) {
        let nanos = stat.nanos.into_iter().map(u128::from).sum();
        self.add(stat.rule, RuleFigures { evaluations: 1, blocked: stat.blocked.into(), nanos });
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(rule, figures)| self.add(rule, figures));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, RuleFigures)> {
        self.0.iter().map(|(rule, figures)| (&**rule, *figures))
    }

    pub(crate) fn add(&mut self, rule: &str, more: RuleFigures) {
        let Some(figures) = self.0.get_mut(rule) else {
            let named = self.0.len() - usize::from(self.0.contains_key(OVERFLOW_NAME));
            if named < MAX_RULES || rule == OVERFLOW_NAME {
                self.0.insert(rule.into(), more);
            } else {
                self.add(OVERFLOW_NAME, more);
            }
            return;
        };
        figures.evaluations = figures.evaluations.saturating_add(more.evaluations);
        figures.blocked = figures.blocked.saturating_add(more.blocked);
        figures.nanos = figures.nanos.saturating_add(more.nanos);
    }
}

/// A Misra-Gries summary: any namespace with over 1/33 of the refusals is in it, and its true count
/// lies between the one kept and that plus `uncounted`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BlockedNamespaces {
    counts: BTreeMap<Box<str>, u64>,
    uncounted: u64,
}

impl BlockedNamespaces {
    pub(crate) fn record(&mut self, namespace: &str) {
        self.add(namespace, 1);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.lose(other.uncounted);
        other.counts.iter().for_each(|(namespace, count)| self.add(namespace, *count));
    }

    /// Notes refusals that may belong to any namespace.
    pub(crate) fn lose(&mut self, count: u64) {
        self.uncounted = self.uncounted.saturating_add(count);
    }

    pub(crate) fn total(&self) -> u64 {
        self.counts.values().fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// Each namespace with the least and the most that it was blocked, most blocked first.
    /// `blocked` is the most that there were in all.
    pub fn ranked(&self, blocked: u64) -> Vec<(&str, u64, u64)> {
        self.with_slack(self.uncounted.min(blocked.saturating_sub(self.total())))
    }

    /// The same where the rest of `in_all` was not seen, and may be in any namespace.
    pub(crate) fn ranked_part(&self, in_all: u64) -> Vec<(&str, u64, u64)> {
        self.with_slack(in_all.saturating_sub(self.total()))
    }

    fn with_slack(&self, slack: u64) -> Vec<(&str, u64, u64)> {
        let bounds =
            self.counts.iter().map(|(name, count)| (&**name, *count, count.saturating_add(slack)));
        let mut ranked: Vec<_> = bounds.collect();
        ranked.sort_by_key(|(_, count, _)| Reverse(*count));
        ranked
    }

    pub(crate) fn add(&mut self, namespace: &str, count: u64) {
        if let Some(kept) = self.counts.get_mut(namespace) {
            *kept = kept.saturating_add(count);
            return;
        }
        self.counts.insert(namespace.into(), count);
        if self.counts.len() > MAX_NAMESPACES {
            let least = self.counts.values().copied().min().unwrap_or(0);
            self.lose(least);
            self.counts.retain(|_, kept| {
                *kept -= least;
                *kept > 0
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn rules_past_the_cap_add_up_under_one_name() {
        let mut rules = Rules::default();
        (0..100)
            .for_each(|n| rules.record(&Stat { rule: &format!("rule-{n}"), ..Stat::default() }));
        let mut merged = Rules::default();
        merged.merge(&rules);
        assert_eq!(merged, rules);
        assert_eq!(rules.iter().count(), MAX_RULES + 1);
        assert_eq!(rules.0[OVERFLOW_NAME].evaluations, 36);
    }

    #[test]
    fn namespaces_are_exact_up_to_32() {
        let mut summary = BlockedNamespaces::default();
        (0..32).for_each(|namespace| summary.add(&namespace.to_string(), 2));
        assert_eq!((summary.ranked(99).len(), summary.ranked(99)[0]), (32, ("0", 2, 2)));
        summary.record("one more");
        assert_eq!((summary.ranked(99).len(), summary.ranked(99)[0]), (32, ("0", 1, 2)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn namespace_bounds_hold_through_merges(parts in vec(vec(prop_oneof![0..3u8, 0..200u8], 0..300), 1..4)) {
            let (mut summary, mut truth) = (BlockedNamespaces::default(), BTreeMap::<String, u64>::new());
            for part in parts {
                let mut of_part = BlockedNamespaces::default();
                for namespace in part.iter().map(u8::to_string) {
                    of_part.record(&namespace);
                    *truth.entry(namespace).or_default() += 1;
                }
                summary.merge(&of_part);
            }
            let total: u64 = truth.values().sum();
            prop_assert!(summary.ranked(total).len() <= MAX_NAMESPACES);
            for (namespace, least, most) in summary.ranked(total) {
                prop_assert!((least..=most).contains(&truth[namespace]));
            }
            for (namespace, count) in &truth {
                prop_assert!(summary.counts.contains_key(&**namespace) || count * 33 <= total);
            }
        }
    }
}
