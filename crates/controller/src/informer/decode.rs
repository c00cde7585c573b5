//! The one rule for objects that cannot be decoded.
//!
//! The API server stores more than our types hold: bytes that are not UTF-8, trees past the parser's
//! 128 levels, and times past the last timestamp. Any user can put those in `managedFields`. So an
//! object is decoded without them. If that fails it is decoded from its metadata alone, and if its
//! type refuses that too, [`Item::new`] logs it and leaves it out.

use std::borrow::Cow;

use purser_kubernetes_core::ObjectKey;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::list_watch::Item;

/// serde_json parses the value of a first key `$serde_json::private::RawValue` afresh, with no limit
/// on the depth. The API server writes no space between tokens, and no string holds a bare quote.
const DOLLAR_KEYS: [&str; 2] = [r#"{"$"#, r#"{"\u0024"#];

#[derive(Default, Deserialize)]
struct Object<Metadata> {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity<'a> {
    name: String,
    namespace: String,
    resource_version: String,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

/// Decodes an object that was read alone, by the same rule as those of a list.
pub fn decode_object<T: DeserializeOwned>(bytes: &[u8]) -> kube::Result<T> {
    let json = text(bytes);
    decode(&json, identity(&json).managed_fields, |json| serde_json::from_str(json))
        .map_err(kube::Error::SerdeError)
}

/// Like `String::from_utf8_lossy`, which checks one byte at a time and so slows a large list.
pub(super) fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

pub(super) fn item<T>(
    event_type: &str,
    json: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Item<T> {
    let Identity { name, namespace, resource_version, managed_fields } = identity(json);
    let key = ObjectKey::new(&namespace, &name);
    Item::new(event_type.as_bytes(), key, resource_version, || decode(json, managed_fields, parse))
}

fn identity(json: &str) -> Identity<'_> {
    serde_json::from_str::<Object<_>>(json).unwrap_or_default().metadata
}

/// `managed_fields` is a slice of `json`.
fn decode<T, E>(
    json: &str,
    managed_fields: Option<&RawValue>,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T, E> {
    let mut json = managed_fields.map(RawValue::get).map_or(Cow::Borrowed(json), |fields| {
        let start = fields.as_ptr().addr() - json.as_ptr().addr();
        [&json[..start], "null", &json[start + fields.len()..]].concat().into()
    });
    for key in DOLLAR_KEYS {
        if json.contains(key) {
            json = json.replace(key, r#"{"_$"#).into();
        }
    }
    parse(&json).or_else(|error| match serde_json::from_str::<Object<&RawValue>>(&json) {
        Ok(Object { metadata }) => parse(&format!(r#"{{"metadata":{metadata}}}"#)).or(Err(error)),
        Err(_) => Err(error),
    })
}

#[cfg(test)]
mod tests {
    use kube::api::DynamicObject;
    use serde_json::json;

    use super::*;

    #[test]
    fn managed_fields_cost_an_object_nothing_and_a_bad_spec_leaves_its_metadata() {
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        let (whole, bare) = (json!({"spec": 1}), json!({}));
        for (managed, spec, expected) in [
            (&br#"{"time":"9999-12-31T23:59:59Z"}"#[..], "1", &whole),
            (format!(r#"{{"fieldsV1":{deep}}}"#).as_bytes(), "1", &whole),
            (b"{\"manager\":\"\xff\"}", "1", &whole),
            (b"{}", &deep, &bare),
            (b"{}", "1e999", &bare),
            (b"{}", r#""\ud800""#, &bare),
            (
                b"{}",
                r#"{"\u0024serde_json::private::RawValue":"1"}"#,
                &json!({"spec": {"_$serde_json::private::RawValue": "1"}}),
            ),
        ] {
            let rest = format!(r#"],"name":"a"}},"spec":{spec}}}"#);
            let bytes = [br#"{"metadata":{"managedFields":["#, managed, rest.as_bytes()].concat();
            let object: DynamicObject = decode_object(&bytes).unwrap();
            assert_eq!((object.metadata.name.as_deref(), &object.data), (Some("a"), expected));
        }
    }
}
