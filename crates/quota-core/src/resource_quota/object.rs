//! A ResourceQuota, and the status that it should have.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use prost::Message;

use super::wire;
use crate::model::{Amount, ResourceList};
use crate::{DecodeError, ObjectKey, Quantity, QuantityError, Scope};

/// An amount with the spelling that it has in the object.
#[derive(Clone, Debug)]
pub(crate) struct SpelledQuantity {
    text: String,
    pub(crate) value: Quantity,
}

/// Compares by value, except where values are too large to tell apart.
impl PartialEq for SpelledQuantity {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && (self.value < Quantity::MAX || self.text == other.text)
    }
}

pub(crate) type Amounts = BTreeMap<String, SpelledQuantity>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Status {
    pub(crate) hard: Amounts,
    pub(crate) used: Amounts,
}

/// Who last wrote one name of `status.used`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Writer {
    /// Quota admission wrote it, at the API server's time if that was recorded.
    Admission(Option<i64>),
    Other,
}

/// One version of a ResourceQuota.
#[derive(Clone, Debug)]
pub struct ResourceQuota {
    pub(crate) key: ObjectKey,
    pub(crate) uid: String,
    pub(crate) version: String,
    pub(crate) hard: Amounts,
    pub(crate) scopes: Arc<[Scope]>,
    pub(crate) status: Status,
    raw_metadata: Vec<u8>,
    raw_spec: Vec<u8>,
}

impl ResourceQuota {
    /// Reads a ResourceQuota from its protobuf, without the envelope.
    pub fn from_protobuf(bytes: &[u8]) -> Result<Self, DecodeError> {
        let wire::ResourceQuota { metadata, spec: raw_spec, status } = Message::decode(bytes)?;
        let identity = wire::Identity::decode(metadata.as_slice())?;
        let spec = wire::Spec::decode(raw_spec.as_slice())?;
        let bare = spec.scopes.into_iter().map(Scope::exists);
        Ok(Self {
            key: ObjectKey::new(&identity.namespace, &identity.name),
            uid: identity.uid,
            version: identity.resource_version,
            hard: read(spec.hard)?,
            scopes: bare.chain(spec.scope_selector.match_expressions).collect(),
            status: Status { hard: read(status.hard)?, used: read(status.used)? },
            raw_metadata: metadata,
            raw_spec,
        })
    }

    pub fn resource_version(&self) -> &str {
        &self.version
    }

    /// This version with another status. The metadata carries the resourceVersion, so the write
    /// fails rather than erase a charge that we have not seen.
    pub(crate) fn to_protobuf(&self, status: &Status) -> Vec<u8> {
        let quota = wire::ResourceQuota {
            metadata: self.raw_metadata.clone(),
            spec: self.raw_spec.clone(),
            status: wire::Status { hard: write(&status.hard), used: write(&status.used) },
        };
        quota.encode_to_vec()
    }

    pub(crate) fn recorded(&self, name: &str) -> Option<Quantity> {
        self.status.used.get(name).map(|stated| stated.value)
    }

    /// `hard` mirrors the spec. `used` is what it was, overwritten by what is `known`, and cut
    /// down to the names in `hard`. A value that stays keeps its spelling.
    pub(crate) fn status_with(&self, known: &HashMap<&str, Quantity>) -> Status {
        let used = self.hard.keys().filter_map(|name| {
            let old = self.status.used.get(name);
            let new = (known.get(name.as_str()).copied())
                .map(|value| value.min(Quantity::MAX).as_stored())
                .filter(|value| old.is_none_or(|old| old.value != *value))
                .map(|value| SpelledQuantity { text: value.to_string(), value });
            Some((name.clone(), new.or_else(|| old.cloned())?))
        });
        Status { hard: self.hard.clone(), used: used.collect() }
    }

    /// What admission added to each name since the version just before, and when if that is known.
    pub(crate) fn charges_since(
        &self,
        before: &Self,
        admission_managers: &[String],
    ) -> HashMap<String, (Quantity, Option<i64>)> {
        let writers = LazyCell::new(|| self.writers(admission_managers));
        let charge = |(name, used): (&String, &SpelledQuantity)| {
            // Admission refuses to charge a name that has no `used` yet.
            let rise = Some(used.value - before.recorded(name)?).filter(|it| it.is_positive())?;
            // With no writer on record, a charge is the guess that cannot break the limit.
            match writers.get(name).unwrap_or(&Writer::Admission(None)) {
                Writer::Admission(stamp) => Some((name.clone(), (rise, *stamp))),
                Writer::Other => None,
            }
        };
        self.status.used.iter().filter_map(charge).collect()
    }

    /// The last writer of each name in `status.used` that has one on record.
    fn writers(&self, admission_managers: &[String]) -> HashMap<String, Writer> {
        let managed = wire::ManagedFields::decode(self.raw_metadata.as_slice()).unwrap_or_default();
        let mut writers = HashMap::new();
        for entry in managed.entries {
            let is_admission = admission_managers.iter().any(|it| it.as_bytes() == entry.name);
            for name in entry.fields.used_names() {
                let writer = writers.entry(name).or_insert(Writer::Other);
                if is_admission {
                    *writer = Writer::Admission(entry.time.map(|time| time.seconds));
                }
            }
        }
        writers
    }
}

fn read(list: ResourceList) -> Result<Amounts, QuantityError> {
    let stated = |(name, amount): (String, Amount)| {
        let value = amount.value()?;
        Ok((name, SpelledQuantity { text: amount.text, value }))
    };
    list.into_iter().map(stated).collect()
}

fn write(amounts: &Amounts) -> ResourceList {
    let amount = |stated: &SpelledQuantity| Amount { text: stated.text.clone() };
    amounts.iter().map(|(name, it)| (name.clone(), amount(it))).collect()
}
