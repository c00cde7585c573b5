//! An object's conditions, and how often each has changed.
//!
//! A condition with no status is a fault that holds, as Argo CD writes them. Two of one type that
//! disagree give Unknown, unless a rule says which is worse. The first 64 are read.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::UnixSeconds;
use crate::json::{generation, text, time};

const MAX_PER_OBJECT: usize = 64;
/// Kubernetes's own limit. A longer type is left out: cut short, it could merge with another.
const MAX_TYPE_BYTES: usize = 316;
const MAX_REASON_BYTES: usize = 128;
const MAX_MESSAGE_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    True,
    False,
    Unknown,
    /// None of the three that Kubernetes allows.
    Nonsense,
}

impl Status {
    pub fn label(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown | Self::Nonsense => "Unknown",
        }
    }

    fn read(value: &Value) -> Self {
        match (value.as_bool(), text(value)) {
            (Some(true), _) | (_, "True" | "true") => Self::True,
            (Some(false), _) | (_, "False" | "false") => Self::False,
            (_, "Unknown") => Self::Unknown,
            _ => Self::Nonsense,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub status: Status,
    pub reason: String,
    /// The condition's message, for people; never a label.
    pub message: String,
    pub since: Option<UnixSeconds>,
    pub(crate) observed_generation: Option<i64>,
}

impl Condition {
    /// One that purser worked out itself.
    pub(crate) fn derived(holds: bool, reason: &str) -> Self {
        Self {
            status: if holds { Status::True } else { Status::False },
            reason: reason.into(),
            message: String::new(),
            since: None,
            observed_generation: None,
        }
    }

    /// `wanted` is whether it should be True. Argo CD lists only the faults that hold, with no status.
    fn read(value: &Value, wanted: Option<bool>) -> Self {
        let is_fault = value["status"].is_null() && wanted != Some(true);
        let shortened = |field: &str, limit| {
            let whole = text(&value[field]);
            whole[..whole.floor_char_boundary(limit)].to_owned()
        };
        Self {
            status: if is_fault { Status::True } else { Status::read(&value["status"]) },
            reason: shortened("reason", MAX_REASON_BYTES),
            message: shortened("message", MAX_MESSAGE_BYTES),
            since: time(&value["lastTransitionTime"]),
            observed_generation: generation(&value["observedGeneration"]),
        }
    }

    /// Takes in another of the same type, as a Route has one for each Gateway. The worse one stays;
    /// where neither is worse, two that disagree make Unknown.
    fn merge(&mut self, other: Self, wanted: Option<bool>) {
        let oldest = self.observed_generation.into_iter().chain(other.observed_generation).min();
        let badness = |it: &Self| match it.status {
            Status::True | Status::False => 3 * u8::from(Some(it.status == Status::True) != wanted),
            Status::Nonsense => 1 + u8::from(wanted == Some(false)),
            Status::Unknown => 1 + u8::from(wanted == Some(true)),
        };
        if wanted.is_none() && other.status != self.status {
            self.status = Status::Unknown;
        } else if badness(&other) > badness(self) {
            *self = other;
        }
        self.observed_generation = oldest;
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conditions {
    /// Tells an object from an earlier one of the same name.
    uid: String,
    current: BTreeMap<String, Condition>,
    /// How often each condition has changed, including those that have disappeared.
    transitions: BTreeMap<String, u64>,
}

impl Conditions {
    /// `wanted` says of a type whether it should be True, if a rule names it.
    pub(crate) fn read<'a>(
        object: &Value,
        entries: impl IntoIterator<Item = &'a Value>,
        wanted: impl Fn(&str) -> Option<bool>,
    ) -> Self {
        let mut merged = BTreeMap::<_, Condition>::new();
        for (name, entry) in entries.into_iter().filter_map(|it| Some((type_of(it)?, it))) {
            let (condition, has_space) =
                (Condition::read(entry, wanted(name)), merged.len() < MAX_PER_OBJECT);
            match merged.get_mut(name) {
                Some(earlier) => earlier.merge(condition, wanted(name)),
                None => merged.extend(has_space.then_some((name, condition))),
            }
        }
        Self::of(object, merged)
    }

    pub(crate) fn of<'a>(
        object: &Value,
        conditions: impl IntoIterator<Item = (&'a str, Condition)>,
    ) -> Self {
        let mut current = BTreeMap::new();
        for (name, condition) in conditions.into_iter().take(MAX_PER_OBJECT) {
            current.entry(name.to_owned()).or_insert(condition);
        }
        let transitions = current.keys().map(|name| (name.clone(), 0)).collect();
        Self { uid: text(&object["metadata"]["uid"]).into(), current, transitions }
    }

    /// Carries on the counts of `earlier`. A change of status, an appearance and a disappearance
    /// each count; a new reason does not. A change that states no time is dated `now`.
    pub fn continue_from(&mut self, earlier: &Self, now: UnixSeconds) {
        if self.uid != earlier.uid {
            return;
        }
        let room = 2 * MAX_PER_OBJECT - self.current.len();
        let gone = earlier.transitions.keys().filter(|name| !self.current.contains_key(*name));
        self.transitions.extend(gone.take(room).map(|name| (name.clone(), 0)));
        for (name, count) in &mut self.transitions {
            let (old, new) = (earlier.get(name), self.current.get_mut(name));
            let changed = old.map(|old| old.status) != new.as_ref().map(|new| new.status);
            *count = earlier.transitions.get(name).unwrap_or(&0) + u64::from(changed);
            if let Some(new) = new {
                let observed = if changed { Some(now) } else { old.and_then(|old| old.since) };
                new.since = new.since.or(observed);
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.current.get(name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|condition| condition.status == Status::True)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Condition)> {
        self.current.iter().map(|(name, condition)| (name.as_str(), condition))
    }

    pub fn transitions(&self) -> impl Iterator<Item = (&str, u64)> {
        self.transitions.iter().map(|(name, count)| (name.as_str(), *count))
    }
}

pub(crate) fn type_of(entry: &Value) -> Option<&str> {
    entry["type"].as_str().filter(|name| (1..=MAX_TYPE_BYTES).contains(&name.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn read(uid: &str, entries: Value) -> Conditions {
        Conditions::read(&json!({"metadata": {"uid": uid}}), entries.as_array().unwrap(), |_| None)
    }

    #[test]
    fn malformed_entries_cost_only_themselves() {
        let conditions = read(
            "a",
            json!([
                7, {"status": "True"}, {"type": "x".repeat(400), "status": "True"},
                {"type": "Ready", "status": "True", "reason": "é".repeat(100)},
                {"type": "Odd", "status": "Perhaps", "lastTransitionTime": "yesterday"},
            ]),
        );
        let seen: Vec<_> = conditions.iter().map(|(name, it)| (name, it.status)).collect();
        assert_eq!(seen, [("Odd", Status::Nonsense), ("Ready", Status::True)]);
        assert_eq!(conditions.get("Ready").unwrap().reason, "é".repeat(64));
    }

    #[test]
    fn of_several_of_one_type_the_worst_counts_in_any_order() {
        for (wanted, statuses, expected) in [
            (Some(true), ["True", "False"], Status::False),
            (Some(true), ["Unknown", "False"], Status::False),
            (Some(true), ["True", "Unknown"], Status::Unknown),
            (Some(false), ["True", "False"], Status::True),
            (Some(false), ["Unknown", "Perhaps"], Status::Nonsense),
            (None, ["True", "False"], Status::Unknown),
            (None, ["False", "False"], Status::False),
        ] {
            let [one, other] = statuses.map(|it| json!({"type": "T", "status": it}));
            for entries in [[&one, &other], [&other, &one]] {
                let read = Conditions::read(&Value::Null, entries, |_| wanted);
                assert_eq!(read.get("T").unwrap().status, expected, "{wanted:?} {statuses:?}");
            }
        }
    }

    #[test]
    fn a_new_object_of_the_same_name_starts_from_zero() {
        let mut second = read("b", json!([{"type": "Ready", "status": "False"}]));
        second.continue_from(&read("a", json!([{"type": "Ready", "status": "True"}])), 5);
        assert_eq!(second.transitions().collect::<Vec<_>>(), [("Ready", 0)]);
    }

    #[test]
    fn the_first_64_conditions_are_read() {
        let entries = (0..65).map(|number| json!({"type": format!("T{number}"), "status": "True"}));
        let conditions = read("a", entries.collect());
        assert!(conditions.is_true("T63") && conditions.get("T64").is_none());
    }

    #[test]
    fn ever_new_types_take_bounded_room() {
        let mut last = read("a", json!([]));
        for index in 0..500 {
            let mut next = read("a", json!([{"type": format!("T{index}"), "status": "True"}]));
            next.continue_from(&last, 0);
            last = next;
        }
        assert_eq!(last.transitions().count(), 2 * MAX_PER_OBJECT);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_change_of_status_counts_once_and_is_dated(
            steps in prop::collection::vec((0..4usize, "[ab]"), 1..20),
        ) {
            let at = |(status, reason): &(usize, String)| match ["True", "False", "Unknown"].get(*status) {
                Some(status) => read("a", json!([{"type": "Ready", "status": status, "reason": reason}])),
                None => read("a", json!([])),
            };
            let mut last = at(&steps[0]);
            for (now, step) in (1..).zip(&steps[1..]) {
                let mut next = at(step);
                next.continue_from(&last, now);
                last = next;
            }
            let changes: Vec<i64> = (1..).zip(steps.windows(2))
                .filter_map(|(now, pair)| (pair[0].0 != pair[1].0).then_some(now))
                .collect();
            prop_assert_eq!(last.transitions().map(|(_, count)| count).sum::<u64>(), changes.len() as u64);
            if let Some(ready) = last.get("Ready") {
                prop_assert_eq!(ready.since, changes.last().copied());
            }
        }
    }
}
