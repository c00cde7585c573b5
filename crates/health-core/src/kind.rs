//! Where a kind keeps its conditions, and what they mean.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::condition::type_of;
use crate::json::generation;
use crate::{Condition, Conditions, Selection, Status, pod_counts};

const NODE_FAULTS: [&str; 4] =
    ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];

#[derive(Clone, Debug, PartialEq)]
pub struct KindRule {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub kind: String,
    pub selection: Selection,
    /// The fields that lead to the conditions, through every item of a list on the way.
    pub(crate) path: Vec<String>,
    /// Conditions that must be True (`true`), or must not be (`false`).
    pub(crate) up: BTreeMap<String, bool>,
    /// Conditions that are failing when True, but leave the object up.
    pub(crate) bad_when_true: Vec<String>,
}

/// One object, judged by its kind's rule.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectHealth {
    pub conditions: Conditions,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Up,
    Down,
    /// The conditions that decide it describe an older spec.
    Stale,
    Unreadable(Unreadable),
}

/// Why an object's conditions cannot be judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Unreadable {
    #[error("the object cannot be decoded")]
    Object,
    #[error("the path of its conditions leads to no list")]
    Path,
    #[error("a condition has no type, or there are more than 64")]
    Condition,
    #[error("a condition's status is not True, False or Unknown")]
    Status,
    #[error("observedGeneration is not a number")]
    Generation,
}

impl Unreadable {
    pub fn label(self) -> &'static str {
        ["object", "path", "condition", "status", "generation"][self as usize]
    }
}

impl KindRule {
    /// The usual convention: up is `Ready`, or for a workload `Available`, in `status.conditions`.
    pub(crate) fn new(group: &str, version: &str, kind: &str) -> Self {
        let is_node = (group, kind) == ("", "Node");
        let is_workload =
            group == "apps" && matches!(kind, "Deployment" | "DaemonSet" | "StatefulSet");
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            selection: Selection::default(),
            path: vec!["status".into(), "conditions".into()],
            up: [(if is_workload { "Available" } else { "Ready" }.into(), true)].into(),
            bad_when_true: if is_node { NODE_FAULTS.map(String::from).into() } else { Vec::new() },
        }
    }

    pub fn judge(&self, object: &Value) -> ObjectHealth {
        // An informer gives the metadata alone of an object that it cannot decode.
        if object.as_object().is_none_or(|it| it.len() < 2) {
            let verdict = Verdict::Unreadable(Unreadable::Object);
            return ObjectHealth { conditions: Conditions::default(), verdict };
        }
        if self.counts_pods() {
            let counted = pod_counts::conditions(&self.kind, object);
            let current = counted.as_ref().filter(|it| !self.is_stale(object, it));
            let verdict = current.map_or(Verdict::Stale, |it| self.by_conditions(it));
            return ObjectHealth { conditions: counted.unwrap_or_default(), verdict };
        }
        let mut entries = Vec::new();
        let is_found = collect(object, &self.path, &mut entries);
        let wanted = |name: &str| {
            self.up.get(name).copied().or(self
                .bad_when_true
                .iter()
                .any(|it| it == name)
                .then_some(false))
        };
        let conditions = Conditions::read(object, entries.iter().copied(), wanted);
        let verdict = self.check_shape(object, is_found, &entries, &conditions).map_or_else(
            Verdict::Unreadable,
            |()| {
                if self.is_stale(object, &conditions) {
                    Verdict::Stale
                } else {
                    self.by_conditions(&conditions)
                }
            },
        );
        ObjectHealth { conditions, verdict }
    }

    pub(crate) fn counts_pods(&self) -> bool {
        self.group == "apps" && matches!(self.kind.as_str(), "DaemonSet" | "StatefulSet")
    }

    fn check_shape(
        &self,
        object: &Value,
        is_found: Option<bool>,
        entries: &[&Value],
        conditions: &Conditions,
    ) -> Result<(), Unreadable> {
        let fails = |has: bool, why| if has { Err(why) } else { Ok(()) };
        // A CRD may give observedGeneration a default, as Flux's do.
        let mut fields = object["status"].as_object().into_iter().flat_map(|it| it.keys());
        let is_written = fields.any(|it| it != "observedGeneration");
        // A status that is written, and lacks a condition's whole list, keeps it somewhere else.
        let is_elsewhere = is_written && self.up.values().any(|it| *it);
        fails(is_found.is_none_or(|it| !it && is_elsewhere), Unreadable::Path)?;
        let is_missed = |it: &&Value| type_of(it).is_none_or(|it| conditions.get(it).is_none());
        let lacks_one = self.up.keys().any(|it| conditions.get(it).is_none());
        fails(lacks_one && entries.iter().any(is_missed), Unreadable::Condition)?;
        fails(
            self.deciding(conditions).any(|it| it.status == Status::Nonsense),
            Unreadable::Status,
        )?;
        let mut seen =
            entries.iter().copied().chain([&object["status"]]).map(|it| &it["observedGeneration"]);
        fails(seen.any(|it| !it.is_null() && generation(it).is_none()), Unreadable::Generation)
    }

    fn deciding<'a>(&'a self, conditions: &'a Conditions) -> impl Iterator<Item = &'a Condition> {
        self.up.keys().filter_map(|name| conditions.get(name))
    }

    fn is_stale(&self, object: &Value, conditions: &Conditions) -> bool {
        let current = object["metadata"]["generation"].as_i64().unwrap_or(0);
        let of_status = generation(&object["status"]["observedGeneration"]);
        self.deciding(conditions)
            .any(|it| it.observed_generation.or(of_status).is_some_and(|seen| seen < current))
    }

    fn by_conditions(&self, conditions: &Conditions) -> Verdict {
        let is_up = self.up.iter().all(|(name, wanted)| conditions.is_true(name) == *wanted);
        if is_up { Verdict::Up } else { Verdict::Down }
    }

    /// The conditions that are not as they should be. One that should be True may be absent.
    pub fn failing<'a>(
        &'a self,
        ObjectHealth { conditions, verdict }: &'a ObjectHealth,
    ) -> impl Iterator<Item = (&'a str, Option<&'a Condition>)> {
        let is_readable = !matches!(verdict, Verdict::Unreadable(_));
        let faults = self.bad_when_true.iter().filter(|name| !self.up.contains_key(*name));
        (self.up.iter().chain(faults.map(|name| (name, &false))))
            .filter(move |(name, wanted)| is_readable && conditions.is_true(name) != **wanted)
            .map(|(name, _)| (name.as_str(), conditions.get(name)))
    }
}

/// Adds the entries at the end of `path`, and returns whether it leads to a list or through an empty
/// one. `None` if something else is in the way.
fn collect<'a>(value: &'a Value, path: &[String], entries: &mut Vec<&'a Value>) -> Option<bool> {
    match (value, path) {
        (Value::Null, _) => Some(false),
        (Value::Array(items), []) => {
            entries.extend(items);
            Some(true)
        }
        (Value::Array(items), _) => items
            .iter()
            .try_fold(items.is_empty(), |any, item| Some(collect(item, path, entries)? || any)),
        (Value::Object(_), [field, rest @ ..]) => collect(&value[field], rest, entries),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_is_up_when_ready_and_pressure_is_a_fault() {
        let rule = KindRule::new("", "v1", "Node");
        let judged = |ready: &str, pressure: &str| {
            let health = rule.judge(&json!({"spec": {}, "status": {"conditions": [
                {"type": "Ready", "status": ready}, {"type": "DiskPressure", "status": pressure},
            ]}}));
            let failing: Vec<_> = rule.failing(&health).map(|(name, _)| name).collect();
            (health.verdict, failing.join(" "))
        };
        assert_eq!(judged("True", "False"), (Verdict::Up, "".into()));
        assert_eq!(judged("True", "True"), (Verdict::Up, "DiskPressure".into()));
        assert_eq!(judged("Unknown", "Unknown"), (Verdict::Down, "Ready".into()));
    }

    #[test]
    fn a_shape_that_cannot_be_read_gives_no_verdict_and_no_failing_condition() {
        let rule = KindRule::new("a.dev", "v1", "Widget");
        let ready = |status: Value| json!([{"type": "Ready", "status": status}]);
        for (status, expected) in [
            (json!("fine"), Unreadable::Path),
            (json!({"conditions": {"Ready": "True"}}), Unreadable::Path),
            (json!({"health": {"conditions": ready(json!("True"))}}), Unreadable::Path),
            (json!({"conditions": [{"name": "Ready", "status": "True"}]}), Unreadable::Condition),
            (json!({"conditions": ready(json!("Yes"))}), Unreadable::Status),
            (json!({"conditions": ready(Value::Null)}), Unreadable::Status),
            (
                json!({"conditions": ready(json!("True")), "observedGeneration": "5d4f"}),
                Unreadable::Generation,
            ),
        ] {
            let health = rule.judge(&json!({"kind": "Widget", "status": status}));
            assert_eq!(
                (health.verdict, rule.failing(&health).count()),
                (Verdict::Unreadable(expected), 0)
            );
        }
        for status in [Value::Null, json!({"observedGeneration": -1}), json!({"conditions": []})] {
            assert_eq!(
                rule.judge(&json!({"kind": "Widget", "status": status})).verdict,
                Verdict::Down
            );
        }
    }

    #[test]
    fn conditions_of_an_older_spec_decide_nothing() {
        let up = |of_condition: Option<i64>, of_status: Option<i64>| {
            let ready =
                json!({"type": "Ready", "status": "True", "observedGeneration": of_condition});
            let status = json!({"observedGeneration": of_status, "conditions": [ready]});
            let object = json!({"metadata": {"generation": 2}, "status": status});
            KindRule::new("a.dev", "v1", "Widget").judge(&object).verdict
        };
        assert_eq!([up(None, None), up(Some(2), Some(1))], [Verdict::Up; 2]);
        assert_eq!([up(Some(1), Some(2)), up(None, Some(1))], [Verdict::Stale; 2]);
    }
}
