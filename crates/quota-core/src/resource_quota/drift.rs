//! Telling a lasting difference between recorded and true usage from a passing one.

use std::time::Duration;

use super::TrackedQuota;
use super::tracked::Difference;
use crate::usage_cache::UsageCache;
use crate::{Now, ObjectKey, Quantity};

/// A lasting difference between `status.used` and the true usage.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Drift {
    pub quota: ObjectKey,
    pub resource: String,
    pub recorded: Quantity,
    pub counted: Quantity,
}

impl TrackedQuota {
    /// Adds to `drifted` what has now lasted for `after`, and says whether more may yet do so.
    pub(super) fn check_drift(
        &mut self,
        cache: &UsageCache,
        after: Duration,
        now: Now,
        drifted: &mut Vec<Drift>,
    ) -> bool {
        let mut undecided = false;
        for (name, tracked) in &mut self.resources {
            let recorded = self.quota.recorded(name).unwrap_or_default();
            let counted = cache.counted(&self.quota.key.namespace, &tracked.measure);
            let Some(counted) = counted.filter(|counted| counted.as_stored() != recorded) else {
                tracked.difference = None;
                continue;
            };
            let too_high = recorded > counted;
            tracked.difference.take_if(|known| known.too_high != too_high);
            let new = Difference { too_high, since: now.instant, lasting: false };
            let difference = tracked.difference.get_or_insert(new);
            if !difference.lasting && now.instant >= difference.since + after {
                difference.lasting = true;
                let (quota, resource) = (self.quota.key.clone(), name.clone());
                drifted.push(Drift { quota, resource, recorded, counted });
            }
            undecided |= !difference.lasting;
        }
        undecided
    }
}
