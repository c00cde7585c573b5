//! What a namespace's own ResourceQuota will say about a request. The API server asks it after every
//! webhook, when a ClusterQuota's reservation can no longer be cancelled.

use std::sync::Arc;

use super::request::Request;
use super::verdict::{Delay, Excess, Refusal};
use crate::{Measure, Quantity, ResourceQuota};

/// The part of a ResourceQuota that the stock admission plugin goes by.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceQuotaStatus {
    pub(super) name: Arc<str>,
    resources: Vec<Resource>,
}

#[derive(Clone, Debug, PartialEq)]
struct Resource {
    name: String,
    measure: Measure,
    hard: Quantity,
    used: Option<Quantity>,
}

impl ResourceQuotaStatus {
    pub fn of(quota: &ResourceQuota) -> Self {
        let resources = quota.status.hard.iter().filter_map(|(name, hard)| {
            let (measure, used) = (Measure::of(name, &quota.scopes)?, quota.recorded(name));
            Some(Resource { name: name.clone(), measure, hard: hard.value, used })
        });
        Self { name: quota.key.name.clone(), resources: resources.collect() }
    }

    /// How many requests like this one still fit, or why none does.
    fn capacity(&self, request: &Request) -> Result<usize, Refusal> {
        let resources = || self.resources.iter().filter(|it| request.is_measured_by(&it.measure));
        let measures = || resources().map(|it| (&it.name, &it.measure));
        let omissions = request.omissions(measures());
        if !omissions.is_empty() {
            return Err(Refusal::Unspecified(omissions));
        }
        if resources().any(|it| it.used.is_none()) {
            let names = resources().map(|it| it.name.clone());
            return Err(Refusal::Delayed(Delay::Unknown(names.collect())));
        }
        let (charge, mut excess, mut capacity) =
            (request.charge(measures()), Excess::default(), usize::MAX);
        for Resource { name, hard, used, .. } in resources() {
            let Some((amount, used)) = charge.get(name).zip(*used) else { continue };
            let fitting = ((*hard - used).milli() / amount.milli()).max(0);
            capacity = capacity.min(fitting.try_into().unwrap_or(usize::MAX));
            if fitting == 0 {
                excess.requested.insert(name.clone(), *amount);
                excess.used.insert(name.clone(), used);
                excess.limited.insert(name.clone(), *hard);
            }
        }
        if capacity == 0 { Err(Refusal::Exceeded(excess.into())) } else { Ok(capacity) }
    }
}

/// How many requests like this one all of a namespace's quotas still take, or the first refusal.
pub(super) fn capacity(quotas: &[ResourceQuotaStatus], request: &Request) -> Result<usize, String> {
    // A ResourceQuota has charged a waiting pod in full, and has no say in its release.
    if !request.is_create() && request.starting_pod().is_some() {
        return Ok(usize::MAX);
    }
    quotas.iter().try_fold(usize::MAX, |least, quota| match quota.capacity(request) {
        Ok(capacity) => Ok(least.min(capacity)),
        Err(refusal) => Err(refusal.stock_message(&quota.name, &request.namespace)),
    })
}
