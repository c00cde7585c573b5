//! Where a kind keeps its conditions, and what they mean.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Condition, Conditions, Selection};

const NODE_FAULTS: [&str; 4] =
    ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];

#[derive(Clone, Debug, PartialEq)]
pub struct KindRule {
    /// Empty for the core group.
    pub group: String,
    pub version: String,
    pub kind: String,
    pub selection: Selection,
    /// The fields that lead to the list of conditions.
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
    /// `None` while the conditions that decide it describe an older spec.
    pub up: Option<bool>,
}

impl KindRule {
    /// The usual convention: up is `Ready` in `status.conditions`.
    pub(crate) fn new(group: &str, version: &str, kind: &str) -> Self {
        let is_node = (group, kind) == ("", "Node");
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            selection: Selection::default(),
            path: vec!["status".into(), "conditions".into()],
            up: [("Ready".into(), true)].into(),
            bad_when_true: if is_node { NODE_FAULTS.map(String::from).into() } else { Vec::new() },
        }
    }

    pub fn judge(&self, object: &Value) -> ObjectHealth {
        let entries = self.path.iter().fold(object, |value, field| &value[field]);
        let conditions = Conditions::read(object, entries);
        let generation = object["metadata"]["generation"].as_i64().unwrap_or(0);
        let of_status = object["status"]["observedGeneration"].as_i64();
        let stale = self.up.keys().filter_map(|name| conditions.get(name)).any(|condition| {
            condition.observed_generation.or(of_status).is_some_and(|seen| seen < generation)
        });
        let up = self.up.iter().all(|(name, wanted)| conditions.is_true(name) == *wanted);
        ObjectHealth { up: (!stale).then_some(up), conditions }
    }

    /// The conditions that are not as they should be. One that should be True may be absent.
    pub fn failing<'a>(
        &'a self,
        conditions: &'a Conditions,
    ) -> impl Iterator<Item = (&'a str, Option<&'a Condition>)> {
        let faults = self.bad_when_true.iter().filter(|name| !self.up.contains_key(*name));
        (self.up.iter().chain(faults.map(|name| (name, &false))))
            .filter(|(name, wanted)| conditions.is_true(name) != **wanted)
            .map(|(name, _)| (name.as_str(), conditions.get(name)))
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
            let health = rule.judge(&json!({"status": {"conditions": [
                {"type": "Ready", "status": ready}, {"type": "DiskPressure", "status": pressure},
            ]}}));
            let failing: Vec<_> = rule.failing(&health.conditions).map(|(name, _)| name).collect();
            (health.up, failing.join(" "))
        };
        assert_eq!(judged("True", "False"), (Some(true), "".into()));
        assert_eq!(judged("True", "True"), (Some(true), "DiskPressure".into()));
        assert_eq!(judged("Unknown", "Unknown"), (Some(false), "Ready".into()));
        assert_eq!(rule.judge(&json!({"status": 5})).up, Some(false));
    }

    #[test]
    fn conditions_of_an_older_spec_decide_nothing() {
        let up = |of_condition: Option<i64>, of_status: Option<i64>| {
            let ready =
                json!({"type": "Ready", "status": "True", "observedGeneration": of_condition});
            let status = json!({"observedGeneration": of_status, "conditions": [ready]});
            let object = json!({"metadata": {"generation": 2}, "status": status});
            KindRule::new("a.dev", "v1", "Widget").judge(&object).up
        };
        assert_eq!([up(None, None), up(Some(2), Some(1))], [Some(true); 2]);
        assert_eq!([up(Some(1), Some(2)), up(None, Some(1))], [None; 2]);
    }
}
