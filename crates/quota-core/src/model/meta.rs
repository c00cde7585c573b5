use serde::{Deserialize, Deserializer};

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "3")]
    pub(crate) namespace: String,
    #[prost(string, tag = "5")]
    pub(crate) uid: String,
    #[prost(string, tag = "6")]
    pub(crate) resource_version: String,
    #[prost(message, optional, tag = "8")]
    pub(crate) creation_timestamp: Option<Time>,
    #[prost(message, optional, tag = "9")]
    pub(crate) deletion_timestamp: Option<Time>,
    #[prost(int64, optional, tag = "10")]
    pub(crate) deletion_grace_period_seconds: Option<i64>,
    #[prost(message, repeated, tag = "13")]
    owner_references: Vec<Owner>,
}

impl Meta {
    /// The controlling owner, as `Kind/name`. The API server bounds the length of neither.
    pub(crate) fn controller(&self) -> Option<String> {
        let mut owners = self.owner_references.iter();
        let owner = owners.find(|owner| owner.controller == Some(true))?;
        let [kind, name] = [&owner.kind, &owner.name].map(|it| String::from_utf8_lossy(it));
        Some(format!("{kind:.63}/{name:.253}"))
    }
}

#[derive(Clone, PartialEq, prost::Message, Deserialize)]
#[serde(default)]
struct Owner {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "free_text")]
    kind: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    #[serde(deserialize_with = "free_text")]
    name: Vec<u8>,
    #[prost(bool, optional, tag = "6")]
    controller: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct Time {
    #[prost(int64, tag = "1")]
    pub(crate) seconds: i64,
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let seconds = jiff::Timestamp::deserialize(deserializer)?.as_second();
        Ok(Self { seconds })
    }
}

/// Text that the API server does not validate is held as bytes: over protobuf it need not be
/// UTF-8, and that must not make a pod unreadable, and so free.
pub(super) fn free_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    String::deserialize(deserializer).map(String::into_bytes)
}

/// A time in a status, which the API server does not validate. One that is out of range is absent.
pub(super) fn any_time<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Time>, D::Error> {
    let time = Option::<String>::deserialize(deserializer)?.and_then(|it| it.parse().ok());
    Ok(time.map(|it: jiff::Timestamp| Time { seconds: it.as_second() }))
}
