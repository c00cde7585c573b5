//! An object as a quota sees it.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::evaluators::device_claims::ClaimForPod;
use crate::model::Meta;
use crate::scope::ScopeAttributes;
use crate::usage::Usage;
use crate::{ObjectKey, Quantity, QuantityError};

/// A name is copied into everything that its object leads to, and Roles and the like take any length.
pub(crate) const MAX_NAME_BYTES: usize = 253;

/// An object that cannot be evaluated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Protobuf(#[from] prost::DecodeError),
    #[error(transparent)]
    Quantity(#[from] QuantityError),
    #[error("a name must be UTF-8, of at most {MAX_NAME_BYTES} bytes")]
    Name,
    #[error("{0}")]
    Review(&'static str),
}

/// What is charged for an object. The replicas of a workload share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ObjectUsage {
    pub(crate) usage: Usage,
    pub(crate) attributes: ScopeAttributes,
    /// The controlling owner, as `Kind/name`.
    pub(crate) owner: Option<String>,
    /// For a pod, the claim that its status says the scheduler made for it.
    pub(crate) extended_resource_claim: Option<Box<str>>,
    /// For a claim, the pod that it says it was made for.
    pub(crate) for_pod: Option<Box<ClaimForPod>>,
}

impl ObjectUsage {
    /// What a pod is charged once it no longer waits, whoever owns it.
    pub(crate) fn released(&self) -> Self {
        let attributes = ScopeAttributes { waiting: false, ..self.attributes.clone() };
        Self { usage: self.usage.clone(), attributes, ..Self::default() }
    }

    pub(crate) fn count_only(&self) -> Self {
        Self { usage: self.usage.count_only(), ..self.clone() }
    }
}

/// An evaluated object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// A hash of the uid, which only has to tell apart two objects of one name.
    pub(crate) uid: u64,
    /// The resourceVersion, or 0 if it is not a number.
    pub(crate) version: u64,
    /// Unix seconds, on the API server's clock.
    pub(crate) created: i64,
    /// The Unix second from which only the object count is charged.
    pub(crate) lapses: Option<i64>,
    pub(crate) object_usage: ObjectUsage,
    pub(crate) stage: Stage,
}

/// How far a pod has come. Times are Unix seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    /// It has no node and does not wait for quota, or it is no pod.
    #[default]
    Unbound,
    Waiting {
        uid: Box<str>,
        priority: i32,
        has_other_gate: bool,
    },
    Bound {
        at: i64,
    },
    /// `held` is what it was charged until then.
    Finished {
        bound_at: i64,
        at: Option<i64>,
        held: Usage,
    },
}

impl Object {
    pub(crate) fn new(meta: Meta, usage: Usage, attributes: ScopeAttributes) -> Self {
        let owner = meta.controller();
        Self {
            uid: hash_uid(&meta.uid),
            version: meta.resource_version.parse().unwrap_or(0),
            created: meta.creation_timestamp.map_or(0, |time| time.seconds),
            namespace: meta.namespace,
            name: meta.name,
            lapses: None,
            stage: Stage::Unbound,
            object_usage: ObjectUsage { usage, attributes, owner, ..ObjectUsage::default() },
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    /// For a pod behind purser's gate, when it was created and its uid.
    pub fn waiting(&self) -> Option<(i64, &str)> {
        if let Stage::Waiting { uid, .. } = &self.stage { Some((self.created, uid)) } else { None }
    }

    /// Each resource name that the object uses, with the amount.
    pub fn usage(&self) -> impl Iterator<Item = (&str, Quantity)> {
        let usage = self.object_usage.usage.iter();
        usage.map(|(key, amount)| (key.as_ref(), amount))
    }

    /// Applies the passing of time: `now` is in Unix seconds.
    pub(crate) fn aged(mut self, now: i64) -> Self {
        if self.lapses.take_if(|lapses| now >= *lapses).is_some() {
            self.object_usage = self.object_usage.count_only();
        }
        self
    }
}

pub(crate) fn hash_uid(uid: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    uid.hash(&mut hasher);
    hasher.finish()
}
