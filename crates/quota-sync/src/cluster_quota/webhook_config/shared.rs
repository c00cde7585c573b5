//! The shared layout: a few disjoint entries that together cover what all the quotas do. The webhook
//! finds a request's quotas itself.
//!
//! If one kind's selectors need over 32 entries, one entry names the covered namespaces and fails
//! closed. Another sends all the rest and fails open after 3 s, so a new namespace is checked at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use purser_quota_core::cluster_quota::{
    ClusterView, Enforcement, Region, Selector, partition, stable_hash,
};

use super::entries::{self, Coverage, Entry, MAX_BYTES, Registered, Trigger};

/// Selectors that take more than this for one kind are replaced by the names of their namespaces.
pub(super) const MAX_REGIONS: usize = 32;
/// Kubernetes allows 256 KiB for all of an object's annotations.
const MAX_INDEX_BYTES: usize = 240 << 10;
/// An entry that fails open must not hold up its callers for long while the webhook is down.
const FAIL_OPEN_TIMEOUT_SECONDS: i32 = 3;

pub(super) struct Built {
    pub(super) entries: Vec<Entry>,
    /// Some entry lists namespaces by name, so it changes when they do.
    pub(super) lists_names: bool,
}

/// `None` if the entries would not fit in one object.
pub(super) fn build(
    quotas: &[Coverage<'_>],
    view: &ClusterView,
    exempt: &[String],
    config: &WebhookClientConfig,
) -> Option<Built> {
    let mut by_trigger = BTreeMap::<&Trigger, Vec<&Coverage<'_>>>::new();
    for quota in quotas {
        quota.triggers.iter().for_each(|it| by_trigger.entry(it).or_default().push(quota));
    }
    let with_regions = |most: usize| {
        let (mut by_region, mut lists_names) = (BTreeMap::<_, Vec<Trigger>>::new(), false);
        for (trigger, quotas) in &by_trigger {
            let selectors = Vec::from_iter(quotas.iter().map(|it| (it.selector, it.enforcement)));
            let regions = partition(&selectors, most).unwrap_or_else(|| {
                lists_names = true;
                by_name(quotas, view)
            });
            for Region { selector, enforcement } in regions {
                by_region.entry((enforcement, selector)).or_default().push((*trigger).clone());
            }
        }
        let numbered = by_region.into_iter().zip(1..);
        let entries =
            numbered.flat_map(|(((enforcement, selector), triggers), number): (_, u32)| {
                entries::reviewing(
                    &number.to_string(),
                    &triggers,
                    &Selector::except(selector, exempt),
                    enforcement,
                    config,
                )
            });
        let mut entries = Vec::from_iter(entries);
        for entry in entries.iter_mut().filter(|it| !entries::fails_closed(it)) {
            entry.timeout_seconds = Some(FAIL_OPEN_TIMEOUT_SECONDS);
        }
        Built { entries, lists_names }
    };
    let index_bytes = index(quotas).len();
    let fits = |it: &Built| {
        index_bytes <= MAX_INDEX_BYTES && index_bytes + entries::bytes(&it.entries) <= MAX_BYTES
    };
    [MAX_REGIONS, 0].into_iter().map(with_regions).find(fits)
}

/// Fails closed for the namespaces that are under a quota that denies. All others are sent too, and
/// fail open, so that a namespace is checked from the moment that it is labelled.
fn by_name(quotas: &[&Coverage<'_>], view: &ClusterView) -> Vec<Region> {
    let denying = quotas.iter().filter(|it| it.enforcement == Enforcement::Deny);
    let names = BTreeSet::from_iter(denying.flat_map(|it| view.selected(it.name)));
    let names = Vec::from_iter(names.into_iter().map(String::from));
    if names.is_empty() {
        return vec![Region { selector: Selector::default(), enforcement: Enforcement::Warn }];
    }
    let others =
        Region { selector: Selector::default().except(&names), enforcement: Enforcement::Warn };
    vec![Region { selector: Selector::of_names(names), enforcement: Enforcement::Deny }, others]
}

/// A word for each quota: hashes of its uid and of what it covers, and whether it fails closed.
pub(super) fn index(quotas: &[Coverage<'_>]) -> String {
    Vec::from_iter(quotas.iter().map(|quota| format!("{}:{}", id(quota), fingerprint(quota))))
        .join(" ")
}

/// An [`index`] that has been read back.
pub(super) struct Index<'a>(HashMap<&'a str, &'a str>);

impl<'a> Index<'a> {
    pub(super) fn parse(index: &'a str) -> Self {
        Self(index.split(' ').filter_map(|word| word.split_once(':')).collect())
    }

    pub(super) fn registered(&self, quota: &Coverage<'_>) -> Option<Registered> {
        let found = *self.0.get(id(quota).as_str())?;
        Some(Registered {
            is_current: found == fingerprint(quota),
            fails_closed: found.ends_with('D'),
        })
    }
}

fn id(quota: &Coverage<'_>) -> String {
    format!("{:.12}", stable_hash(quota.uid))
}

/// A replica goes by its own copy of all this to pass over a quota, so a change to it must move the
/// version in the entries' path. The amounts come from the ledger.
fn fingerprint(quota: &Coverage<'_>) -> String {
    let scopes = Vec::from_iter(quota.limits.scopes().iter().map(ToString::to_string));
    let names =
        quota.limits.hard.keys().chain(quota.limits.budget.iter().flat_map(|it| it.hours.keys()));
    let hash = stable_hash((quota.selector, Vec::from_iter(names), scopes));
    format!("{hash:.8}{}", if quota.enforcement == Enforcement::Deny { 'D' } else { 'W' })
}
