//! Reads objects that tenants write. One that cannot be decoded would fail every list of its kind.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Deref;

use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// An object, or only its metadata if the whole cannot be decoded. The API server stores more than
/// our types hold: trees past the parser's 128 levels, and times past the last timestamp. kube's
/// `DeserializeGuard` fails on the same trees, and on such a time in `managedFields`.
#[derive(Clone, Debug)]
pub struct Tolerant<K>(pub K);

impl<K> Deref for Tolerant<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.0
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Tolerant<K> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(input)?;
        let object = serde_json::from_str(text.get()).or_else(|_| metadata_only(text.get()));
        object.map(Self).map_err(D::Error::custom)
    }
}

fn metadata_only<K: DeserializeOwned>(text: &str) -> serde_json::Result<K> {
    #[derive(Deserialize, Serialize)]
    struct Bare {
        metadata: BTreeMap<String, Box<RawValue>>,
    }
    let mut bare: Bare = serde_json::from_str(text)?;
    // The API server checks or sets all the rest.
    bare.metadata.remove("managedFields");
    serde_json::from_str(&serde_json::to_string(&bare)?)
}

impl<K: Resource> Resource for Tolerant<K> {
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
    use kube::api::DynamicObject;
    use serde_json::json;

    use super::*;

    fn read(managed: &str, spec: &str) -> DynamicObject {
        let metadata = format!(r#"{{"labels": {{"a": "b"}}, "managedFields": [{managed}]}}"#);
        let text = format!(r#"{{"metadata": {metadata}, "spec": {spec}}}"#);
        serde_json::from_str::<Tolerant<_>>(&text).unwrap().0
    }

    #[test]
    fn an_object_that_cannot_be_decoded_keeps_its_metadata() {
        assert_eq!(read("{}", "1").data, json!({"spec": 1}));
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        for (managed, spec) in [
            (r#"{"time": "9999-12-31T23:59:59Z"}"#, "1"),
            (&format!(r#"{{"fieldsV1": {deep}}}"#), "1"),
            ("{}", &deep),
            ("{}", "1e999"),
            ("{}", r#""\ud800""#),
        ] {
            let object = read(managed, spec);
            assert_eq!((&*object.metadata.labels.unwrap()["a"], object.data), ("b", json!({})));
        }
    }
}
