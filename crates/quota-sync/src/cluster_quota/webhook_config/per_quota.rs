//! The per-quota layout, exactly as the first release writes it. It is kept while one of its replicas
//! runs, and has space for about 130 quotas.

use std::collections::HashMap;

use super::entries::{self, Coverage, Entry, MAX_BYTES, Registered, Trigger};
use crate::cluster_quota::admission::Route;
use crate::cluster_quota::flags::Address;

/// The live entries, by name.
pub(super) struct LiveEntries(HashMap<String, Entry>);

impl LiveEntries {
    pub(super) fn new(entries: Vec<Entry>) -> Self {
        Self(entries.into_iter().map(|entry| (entry.name.clone(), entry)).collect())
    }

    pub(super) fn registered(
        &self,
        quota: &Coverage<'_>,
        address: &Address,
        exempt: &[String],
    ) -> Option<Registered> {
        let live = Some(self.of(quota)).filter(|it| !it.is_empty())?;
        let fails_closed = live.iter().any(entries::fails_closed);
        Some(Registered { is_current: live == wanted(quota, address, exempt), fails_closed })
    }

    fn of(&self, quota: &Coverage<'_>) -> Vec<Entry> {
        entries::names(quota.name).iter().filter_map(|name| self.0.get(name)).cloned().collect()
    }
}

/// The entries, and whether every quota got those that it needs. One for which there is no space keeps
/// what it has, so nothing stops being enforced.
pub(super) fn build(
    quotas: &[Coverage<'_>],
    live: &LiveEntries,
    address: &Address,
    exempt: &[String],
) -> (Vec<Entry>, bool) {
    let mut all = Vec::from_iter(quotas.iter().map(|quota| live.of(quota)));
    let mut taken: usize = all.iter().map(|it| entries::bytes(it)).sum();
    let mut is_complete = true;
    for (quota, held) in quotas.iter().zip(&mut all) {
        let wanted = wanted(quota, address, exempt);
        let with_wanted = taken - entries::bytes(held) + entries::bytes(&wanted);
        if with_wanted <= MAX_BYTES.max(taken) {
            (taken, *held) = (with_wanted, wanted);
        } else {
            is_complete = false;
        }
    }
    (all.concat(), is_complete)
}

fn wanted(quota: &Coverage<'_>, address: &Address, exempt: &[String]) -> Vec<Entry> {
    let config = entries::client_config(address, &Route::Quota(quota.name.into()));
    let mut triggers = quota.triggers.clone();
    triggers.retain(|it| !matches!(it, Trigger::Update(rule) if rule.is_release()));
    entries::reviewing(
        quota.name,
        &triggers,
        &quota.selector.clone().except(exempt),
        quota.enforcement,
        &config,
    )
}
