//! Reads objects that tenants write. One that cannot be decoded would fail every list of its kind.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// The JSON parser gives up at 128 levels, and the API server stores far more.
const MAX_DEPTH: usize = 64;

/// An object without its `managedFields`, where anyone may put a time that no timestamp holds, and
/// with null for whatever lies deeper than 64 levels.
#[derive(Clone, Debug)]
pub struct Pruned<K>(pub K);

impl<K> Deref for Pruned<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.0
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Pruned<K> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let tree = Level { depth: 0, is_metadata: false }.deserialize(input)?;
        K::deserialize(tree).map(Self).map_err(D::Error::custom)
    }
}

#[derive(Clone, Copy)]
struct Level {
    depth: usize,
    is_metadata: bool,
}

impl Level {
    fn below(self, key: &str) -> Self {
        Self { depth: self.depth + 1, is_metadata: self.depth == 0 && key == "metadata" }
    }
}

impl<'de> DeserializeSeed<'de> for Level {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return IgnoredAny::deserialize(input).map(|_| Value::Null);
        }
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if self.is_metadata && key == "managedFields" {
                entries.next_value::<IgnoredAny>()?;
            } else {
                let value = entries.next_value_seed(self.below(&key))?;
                kept.insert(key, value);
            }
        }
        Ok(kept.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self.below("")).transpose()).collect()
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}

impl<K: Resource> Resource for Pruned<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(resource: &K::DynamicType) -> Cow<'_, str> {
        K::kind(resource)
    }

    fn group(resource: &K::DynamicType) -> Cow<'_, str> {
        K::group(resource)
    }

    fn version(resource: &K::DynamicType) -> Cow<'_, str> {
        K::version(resource)
    }

    fn plural(resource: &K::DynamicType) -> Cow<'_, str> {
        K::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pruned(text: &str) -> Value {
        serde_json::from_str::<Pruned<Value>>(text).unwrap().0
    }

    #[test]
    fn only_the_objects_own_managed_fields_go() {
        let spec = json!({"metadata": {"managedFields": [null, true, -1, 1, 0.5, "\"é"]}});
        let object = json!({"metadata": {"name": "a", "managedFields": [{}]}, "spec": spec});
        assert_eq!(pruned(&object.to_string()), json!({"metadata": {"name": "a"}, "spec": spec}));
    }

    #[test]
    fn a_value_is_kept_down_to_64_levels() {
        let nested = |levels, core| format!("{}{core}{}", "[".repeat(levels), "]".repeat(levels));
        assert_eq!(pruned(&nested(64, "1")).to_string(), nested(64, "1"));
        assert_eq!(pruned(&nested(100_000, "1")).to_string(), nested(65, "null"));
    }
}
