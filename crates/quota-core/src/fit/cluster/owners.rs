//! Follows owner references. Names alone say nothing: `web-canary` need not belong to `web`.

use super::{Listed, Snapshot, Stored};
use crate::evaluators::PODS;
use crate::{Kind, Measure, Quantity};

/// An object that may own others.
#[derive(Clone, Copy)]
pub(in crate::fit) struct Parent<'a> {
    pub(in crate::fit) group: &'a str,
    pub(in crate::fit) kind: &'a str,
    pub(in crate::fit) name: &'a str,
    /// Absent if the object itself cannot be read.
    pub(in crate::fit) uid: Option<&'a str>,
}

impl Listed {
    pub(in crate::fit) fn owned_by(&self, parent: Parent<'_>) -> Vec<&Stored> {
        let is_owned = |object: &&Stored| {
            object.owner.as_ref().is_some_and(|owner| match parent.uid {
                Some(uid) => owner.uid == uid,
                None => owner.kind == parent.kind && owner.group() == parent.group,
            })
        };
        self.with_owner_named(parent.name).filter(is_owned).collect()
    }

    pub(in crate::fit) fn children_of(&self, parent: &Stored) -> Vec<&Stored> {
        self.owned_by(Parent { group: "", kind: "", name: &parent.name, uid: Some(&parent.uid) })
    }
}

impl Snapshot {
    /// The workload that a user knows a pod by, as in `Deployment/web`.
    pub(in crate::fit) fn workload_of(
        &self,
        namespace: &str,
        kind: &str,
        object: &Stored,
    ) -> String {
        let Some(owner) = &object.owner else { return format!("{kind}/{}", object.name) };
        let between = match (owner.group(), owner.kind.as_str()) {
            ("apps", "ReplicaSet") => Some(Kind::new("apps", "replicasets")),
            ("batch", "Job") => Some(Kind::new("batch", "jobs")),
            _ => None,
        };
        let between =
            between.and_then(|kind| self.objects(&kind, namespace).ok()?.named(&owner.name));
        let top = between
            .filter(|it| it.uid == owner.uid)
            .and_then(|it| it.owner.as_ref())
            .unwrap_or(owner);
        format!("{:.63}/{:.253}", top.kind, top.name)
    }

    /// What an object of a kind adds to a measure. A pod brings the claims that go when it does.
    pub(in crate::fit) fn amount(
        &self,
        measure: &Measure,
        namespace: &str,
        kind: &Kind,
        object: &Stored,
    ) -> Quantity {
        let of_claims = measure
            .kinds()
            .filter(|it| *kind == *PODS && it.is_claims() && self.counts(measure, it));
        let claims = of_claims.flat_map(|kind| {
            let owned =
                self.objects(kind, namespace).map(|it| it.children_of(object)).unwrap_or_default();
            owned.into_iter().map(move |claim| self.own_amount(measure, kind, claim))
        });
        self.own_amount(measure, kind, object) + claims.sum()
    }

    /// What the objects of a namespace use.
    pub(in crate::fit) fn counted(
        &self,
        measure: &Measure,
        namespace: &str,
    ) -> Result<Quantity, String> {
        let of_kind = |kind: &Kind| -> Result<Quantity, String> {
            Ok(self
                .objects(kind, namespace)?
                .iter()
                .map(|it| self.own_amount(measure, kind, it))
                .sum())
        };
        measure.kinds().filter(|it| self.counts(measure, it)).map(of_kind).sum()
    }

    pub(in crate::fit) fn counts(&self, measure: &Measure, kind: &Kind) -> bool {
        kind == measure.kind()
            || self.rules.charges_claims_as_extended_resources && measure.counts(kind)
    }

    pub(in crate::fit) fn own_amount(
        &self,
        measure: &Measure,
        kind: &Kind,
        object: &Stored,
    ) -> Quantity {
        if kind == measure.kind() {
            return measure.amount(&object.usage);
        }
        // The pod pays for the claim that the scheduler made for it.
        if !self.counts(measure, kind) || object.usage.for_pod.is_some() {
            return Quantity::ZERO;
        }
        let mut classes = crate::evaluators::device_classes::DeviceClasses::default();
        let stored = self.objects(&crate::evaluators::DEVICE_CLASSES, "");
        stored
            .iter()
            .flat_map(|it| it.iter())
            .for_each(|it| classes.insert(&it.name, &it.usage.usage));
        classes.charge(&object.usage.usage, &Default::default()).get(measure.key())
    }
}
