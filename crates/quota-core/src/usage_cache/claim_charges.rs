//! Charges ResourceClaims as extended resources, which depends on DeviceClasses and on pods.
//!
//! For a pod that requests an extended resource, the scheduler makes a claim. The pod has paid for
//! those devices, so one claim of each pod is charged only for the rest.

use std::collections::{BTreeSet, HashMap};

use crate::evaluators::device_claims::ClaimForPod;
use crate::evaluators::device_classes::DeviceClasses;
use crate::object::ObjectUsage;
use crate::usage::Usage;
use crate::usage_index::{UsageChange, UsageIndex};

#[derive(Debug)]
pub(super) struct ClaimCharges {
    pub(super) classes: DeviceClasses,
    namespaces: HashMap<String, ClaimsForPods>,
}

#[derive(Debug, Default)]
struct ClaimsForPods {
    all: BTreeSet<ClaimForPod>,
    /// For each pod, the claim that it has paid for.
    paid: HashMap<String, String>,
}

impl ClaimCharges {
    /// Charges every claim afresh.
    pub(super) fn new(
        classes: DeviceClasses,
        pods: &UsageIndex,
        claims: &mut UsageIndex,
        changes: &mut Vec<UsageChange>,
    ) -> Self {
        let mut charges = Self { classes, namespaces: HashMap::new() };
        let mut keys = Vec::new();
        for (namespace, name, claim) in claims.all() {
            keys.push((namespace.to_owned(), name.to_owned()));
            if let Some(for_pod) = claim.for_pod.as_deref() {
                charges.namespaces.entry(namespace.into()).or_default().all.insert(for_pod.clone());
            }
        }
        for (namespace, held) in &mut charges.namespaces {
            let paid =
                |it: &ClaimForPod| Some((it.pod.clone(), held.paid_by(namespace, &it.pod, pods)?));
            held.paid = held.all.iter().filter_map(paid).collect();
        }
        for (namespace, name) in keys {
            charges.recharge(&namespace, &name, pods, claims, changes);
        }
        charges
    }

    /// What a claim uses, whether or not it is stored yet.
    pub(super) fn usage(&self, namespace: &str, claim: &ObjectUsage, pods: &UsageIndex) -> Usage {
        let payer = claim.for_pod.as_deref().and_then(|for_pod| {
            let (_, pod) =
                pods.get(namespace, &for_pod.pod).filter(|it| it.0 == for_pod.pod_uid)?;
            let oldest = || self.namespaces.get(namespace)?.oldest(&for_pod.pod, for_pod.pod_uid);
            let is_paid = match &pod.extended_resource_claim {
                Some(named) => **named == for_pod.claim,
                None => oldest().is_none_or(|oldest| oldest >= for_pod),
            };
            is_paid.then_some(&pod.usage)
        });
        self.classes.charge(&claim.usage, payer.unwrap_or(&Usage::default()))
    }

    /// Takes note of a change in a claim. Returns the pods that [`Self::settle`] must be called for.
    pub(super) fn note(&mut self, change: &UsageChange) -> Vec<String> {
        let [before, after] = [&change.before, &change.after]
            .map(|it| it.as_ref().and_then(|it| it.for_pod.as_deref()));
        if before != after {
            let held = &mut self.namespaces.entry(change.namespace.to_string()).or_default().all;
            before.map(|it| held.remove(it));
            held.extend(after.cloned());
        }
        before.into_iter().chain(after).map(|it| it.pod.clone()).collect()
    }

    /// Charges again the claims that a pod has paid for, before and after a change in either.
    pub(super) fn settle(
        &mut self,
        namespace: &str,
        pod: &str,
        pods: &UsageIndex,
        claims: &mut UsageIndex,
        changes: &mut Vec<UsageChange>,
    ) {
        let Some(held) = self.namespaces.get_mut(namespace) else { return };
        let (before, after) = (held.paid.remove(pod), held.paid_by(namespace, pod, pods));
        held.paid.extend(after.clone().map(|claim| (pod.into(), claim)));
        if held.all.is_empty() {
            self.namespaces.remove(namespace);
        }
        for claim in before.into_iter().chain(after) {
            self.recharge(namespace, &claim, pods, claims, changes);
        }
    }

    pub(super) fn paying_pods(&self, namespace: &str) -> Vec<String> {
        self.namespaces.get(namespace).into_iter().flat_map(|it| it.paid.keys()).cloned().collect()
    }

    fn recharge(
        &self,
        namespace: &str,
        name: &str,
        pods: &UsageIndex,
        claims: &mut UsageIndex,
        changes: &mut Vec<UsageChange>,
    ) {
        let Some((_, claim)) = claims.get(namespace, name) else { return };
        let usage = self.usage(namespace, claim, pods);
        if usage != claim.usage {
            claims.set_usage(namespace, name, usage, changes);
        }
    }
}

impl ClaimsForPods {
    fn oldest(&self, pod: &str, pod_uid: u64) -> Option<&ClaimForPod> {
        let first =
            ClaimForPod { pod: pod.into(), pod_uid, created: i64::MIN, claim: String::new() };
        self.all.range(first..).next().filter(|it| it.pod == pod && it.pod_uid == pod_uid)
    }

    /// The claim that a pod's status names, or else its oldest.
    fn paid_by(&self, namespace: &str, pod: &str, pods: &UsageIndex) -> Option<String> {
        let (uid, usage) = pods.get(namespace, pod)?;
        let oldest = self.oldest(pod, uid)?;
        Some(usage.extended_resource_claim.as_deref().unwrap_or(&oldest.claim).into())
    }
}
