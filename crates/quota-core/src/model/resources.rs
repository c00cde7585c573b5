use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{Quantity, QuantityError};

pub(crate) type ResourceList = BTreeMap<String, Amount>;

/// A quantity as it was written.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Amount {
    #[prost(string, tag = "1")]
    pub(crate) text: String,
}

impl Amount {
    pub(crate) fn value(&self) -> Result<Quantity, QuantityError> {
        self.text.parse()
    }
}

/// Manifests may give a bare number, as in `cpu: 0.5`.
impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text.trim().to_owned(),
            Value::Number(number) => number.to_string(),
            _ => return Err(D::Error::custom("a quantity must be a string or a number")),
        };
        Ok(Self { text })
    }
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default)]
pub(crate) struct Requirements {
    #[prost(btree_map = "string, message", tag = "1")]
    pub(crate) limits: ResourceList,
    #[prost(btree_map = "string, message", tag = "2")]
    pub(crate) requests: ResourceList,
}

impl Requirements {
    /// The cpu and memory values that are left out, by their names in a quota.
    pub(crate) fn unspecified(&self) -> impl Iterator<Item = &'static str> {
        let values = [
            ("requests.cpu", self.requests.get("cpu")),
            ("requests.memory", self.requests.get("memory")),
            ("limits.cpu", self.limits.get("cpu")),
            ("limits.memory", self.limits.get("memory")),
        ];
        values.into_iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key)
    }
}
