//! Turns YAML into JSON text as it is parsed. A tree of the values would take a hundred times the bytes.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

/// What aliases may expand a file to.
const MAX_JSON_BYTES: usize = 64 << 20;
const TOO_LARGE: &str = "it is larger than 64 MiB with its aliases spelt out";
const MAX_ALIASED_VALUES: usize = 4_000_000;
const MAX_DEPTH: usize = 120;

/// The documents, as JSON values in a row.
pub fn to_json(yaml: &str) -> anyhow::Result<String> {
    let all = usize::MAX;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_documents: all, max_nodes: all, max_events: all, max_aliases: all, max_merge_keys: all,
            max_depth: MAX_DEPTH, max_total_scalar_bytes: MAX_JSON_BYTES, enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        // Whoever reads the JSON takes the last of them, as kubectl does.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // The lines around a mistake may be a Secret's, and CI logs are widely read.
        with_snippet: false,
    };
    let mut json = Vec::new();
    for document in serde_saphyr::read_with_options::<_, Document>(&mut yaml.as_bytes(), options) {
        json.extend(document?.0);
        anyhow::ensure!(json.len() <= MAX_JSON_BYTES, TOO_LARGE);
    }
    Ok(String::from_utf8(json)?)
}

struct Document(Vec<u8>);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Vec::new();
        Json(&mut json).deserialize(deserializer)?;
        json.push(b'\n');
        Ok(Self(json))
    }
}

/// Appends one value.
struct Json<'a>(&'a mut Vec<u8>);

impl Json<'_> {
    fn scalar<E: Error>(self, value: impl Serialize) -> Result<(), E> {
        if self.0.len() > MAX_JSON_BYTES {
            return Err(E::custom(TOO_LARGE));
        }
        serde_json::to_writer(self.0, &value).map_err(E::custom)
    }

    fn close(self, bracket: u8) {
        self.0.pop_if(|it| *it == b',');
        self.0.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for Json<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<(), E> {
            self.scalar(value)
        }
    )*};
}

impl<'de> Visitor<'de> for Json<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64, visit_str: &str);

    /// Binary data is a Secret's or a ConfigMap's, which no quota looks at.
    fn visit_bytes<E: Error>(self, _: &[u8]) -> Result<(), E> {
        self.scalar("")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Json(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        while let Some(key) = fields.next_key::<String>()? {
            Json(self.0).scalar(key)?;
            self.0.push(b':');
            fields.next_value_seed(Json(self.0))?;
            self.0.push(b',');
        }
        self.close(b'}');
        Ok(())
    }
}
