//! Parses only what a rule judges an object by. Most of a Node is its list of images.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::KindRule;

#[derive(Deserialize)]
struct Object<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    status: BTreeMap<&'a str, &'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    uid: Value,
    generation: Value,
}

impl KindRule {
    /// An object of which [`judge`](Self::judge) says the same as of the whole.
    pub fn parse(&self, json: &str) -> serde_json::Result<Value> {
        self.parse_status(json).map_or_else(|| serde_json::from_str(json), Ok)
    }

    /// `None` for a rule that needs more, and for an unusual shape.
    fn parse_status(&self, json: &str) -> Option<Value> {
        let [first, second, ..] = &self.path[..] else { return None };
        (first == "status" && !self.counts_pods()).then_some(())?;
        let Object { metadata, status } = serde_json::from_str(json).ok()?;
        let field = |(name, value): (&str, &RawValue)| {
            let is_used = name == second || name == "observedGeneration";
            Some((
                name.to_owned(),
                if is_used { serde_json::from_str(value.get()).ok()? } else { Value::Null },
            ))
        };
        let status = status.into_iter().map(field).collect::<Option<Map<_, _>>>()?;
        let mut object =
            json!({"metadata": {"uid": metadata.uid, "generation": metadata.generation}});
        object["status"] = status.into();
        Some(object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_is_that_of_the_whole_object() {
        let (rule, ready) =
            (KindRule::new("", "v1", "Node"), json!([{"type": "Ready", "status": "True"}]));
        for status in [
            json!({"conditions": ready, "images": [{"names": ["a"]}]}),
            json!({"conditions": ready, "observedGeneration": 1}),
            json!({"health": ready, "a\"b": 1}),
            json!({"health": ready}),
            json!({}),
            json!("fine"),
            Value::Null,
        ] {
            let whole =
                json!({"metadata": {"uid": "1", "generation": 2}, "spec": {}, "status": status});
            assert_eq!(
                rule.judge(&rule.parse(&whole.to_string()).unwrap()),
                rule.judge(&whole),
                "{status}"
            );
        }
    }
}
