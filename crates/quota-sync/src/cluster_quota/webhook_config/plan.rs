//! Which entries the registration should hold.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook as Hook;

use super::{WebhookConfig, entries};
use crate::cluster_quota::ClusterQuotas;
use crate::cluster_quota::leader::is_counted;
use crate::cluster_quota::resources::ClusterQuota;

/// All quotas share one object. This is two thirds of etcd's default limit.
const MAX_BYTES: usize = 1 << 20;
/// Each entry carries three certificates.
const BUNDLE_BYTES: usize = 2400;

/// The entries of each quota for which there is room.
pub(super) type Wanted = HashMap<String, Vec<Hook>>;

/// One quota's entries.
struct Entries {
    quota: String,
    wanted: Vec<Hook>,
    registered: Vec<Hook>,
}

pub(super) fn wanted(
    shared: &ClusterQuotas,
    quotas: &[Arc<ClusterQuota>],
    live: Option<&WebhookConfig>,
) -> Wanted {
    let entries = |quota: &Arc<ClusterQuota>| Entries {
        quota: quota.name.clone(),
        wanted: entries::for_quota(quota, &shared.address, &shared.exempt),
        registered: registered(live, quota),
    };
    share_out(quotas.iter().map(entries).collect())
}

/// `is_reached` if the probe of the `live` registration has arrived at our address.
pub(super) fn entries(
    shared: &ClusterQuotas,
    quotas: &[Arc<ClusterQuota>],
    wanted: &Wanted,
    live: Option<&WebhookConfig>,
    is_reached: bool,
) -> Vec<Hook> {
    let enforceable = quotas.iter().filter_map(|quota| {
        let wanted = wanted.get(&quota.name).filter(|hooks| !hooks.is_empty())?;
        let registered = registered(live, quota);
        // Until a quota is counted, its entries could only refuse, or admit too much.
        let has_listed = shared.read_counter(|counter| counter.has_listed(&quota.name));
        let is_counted = has_listed == Some(true) && is_counted(shared, quota);
        (is_counted || !registered.is_empty()).then(|| {
            if is_reached || adds_no_risk(wanted, &registered) {
                wanted.clone()
            } else {
                registered
            }
        })
    });
    let Some(mut entries) = enforceable.reduce(|all, more| [all, more].concat()) else {
        return Vec::new();
    };
    entries.push(entries::probe(&entries, &shared.address, &shared.exempt));
    entries
}

fn registered(live: Option<&WebhookConfig>, quota: &ClusterQuota) -> Vec<Hook> {
    live.map(|live| entries::of_quota(live, &quota.name)).unwrap_or_default()
}

/// Entries that fail closed would lock a cluster whose API server cannot reach their address.
fn adds_no_risk(wanted: &[Hook], registered: &[Hook]) -> bool {
    let fails_closed = |hook: &&Hook| hook.failure_policy.as_deref() == Some("Fail");
    wanted.iter().filter(fails_closed).all(|hook| {
        registered.iter().filter(fails_closed).any(|it| it.client_config == hook.client_config)
    })
}

/// Unchanged quotas come first and new ones last, so that none pushes another out.
fn share_out(mut quotas: Vec<Entries>) -> Wanted {
    quotas.sort_by_key(|it| (it.registered.is_empty(), it.registered != it.wanted));
    let mut left = MAX_BYTES;
    let with_room = quotas.into_iter().filter_map(|Entries { quota, wanted, .. }| {
        let json = serde_json::to_vec(&wanted).unwrap_or_default();
        left = left.checked_sub(json.len() + wanted.len() * BUNDLE_BYTES)?;
        Some((quota, wanted))
    });
    with_room.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_that_is_new_or_grows_pushes_no_other_out() {
        let of_size = |fifths: usize| match fifths {
            0 => Vec::new(),
            _ => vec![Hook { name: "x".repeat(MAX_BYTES * fifths / 5), ..Hook::default() }],
        };
        let quotas = [("new", 2, 0), ("grown", 3, 1), ("same", 3, 3), ("new and small", 1, 0)];
        let quotas = quotas.map(|(quota, wanted, registered)| Entries {
            quota: quota.into(),
            wanted: of_size(wanted),
            registered: of_size(registered),
        });
        let mut kept = Vec::from_iter(share_out(quotas.into()).into_keys());
        kept.sort();
        assert_eq!(kept, ["new and small", "same"]);
    }

    #[test]
    fn only_failing_closed_at_a_new_address_is_a_risk() {
        let hook = |policy: &str, url: &str| {
            let mut hook = Hook { failure_policy: Some(policy.into()), ..Hook::default() };
            hook.client_config.url = Some(url.into());
            [hook]
        };
        assert!(adds_no_risk(&hook("Ignore", "a"), &[]));
        assert!(adds_no_risk(&hook("Fail", "a"), &hook("Fail", "a")));
        for registered in [&[][..], &hook("Ignore", "a"), &hook("Fail", "b")] {
            assert!(!adds_no_risk(&hook("Fail", "a"), registered), "{registered:?}");
        }
    }
}
