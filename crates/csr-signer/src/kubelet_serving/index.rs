//! Which objects answer to a name or an address.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use purser_certs_core::serving::Host;

/// How an owner's hosts changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HostChange {
    /// The owner only gained hosts, which can help its own requests alone.
    Gained,
    /// The owner lost a host, which may free it for anyone.
    Lost,
}

#[derive(Default)]
pub(super) struct HostIndex(HashMap<Host, BTreeSet<Arc<str>>>);

impl HostIndex {
    /// `None` is an owner that did not exist, or no longer does.
    pub(super) fn replace(
        &mut self,
        owner: &str,
        old: Option<&[Host]>,
        new: Option<&[Host]>,
    ) -> HostChange {
        for host in old.unwrap_or_default() {
            if let Some(owners) = self.0.get_mut(host) {
                owners.remove(owner);
                if owners.is_empty() {
                    self.0.remove(host);
                }
            }
        }
        let Some(new) = new else { return HostChange::Lost };
        let shared = Arc::<str>::from(owner);
        for host in new {
            self.0.entry(host.clone()).or_default().insert(shared.clone());
        }
        let kept = |host: &Host| self.is_owner(owner, host);
        if old.unwrap_or_default().iter().all(kept) { HostChange::Gained } else { HostChange::Lost }
    }

    pub(super) fn is_owner(&self, owner: &str, host: &Host) -> bool {
        self.0.get(host).is_some_and(|owners| owners.contains(owner))
    }

    pub(super) fn owners(&self, host: &Host) -> impl Iterator<Item = &str> {
        self.0.get(host).into_iter().flatten().map(|owner| &**owner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_host_stays_until_its_last_owner_lets_go() {
        let [shared, own]: [Host; 2] = ["10.0.0.1", "b"].map(|host| host.parse().unwrap());
        let (twice, both) = ([shared.clone(), shared.clone()], [shared.clone(), own]);
        let mut index = HostIndex::default();
        assert_eq!(index.replace("a", None, Some(&twice)), HostChange::Gained);
        assert_eq!(index.owners(&shared).collect::<Vec<_>>(), ["a"]);
        assert_eq!(index.replace("b", None, Some(&both[..1])), HostChange::Gained);
        assert_eq!(index.replace("b", Some(&both[..1]), Some(&both)), HostChange::Gained);
        assert_eq!(index.replace("a", Some(&twice), Some(&[])), HostChange::Lost);
        assert_eq!(index.owners(&shared).collect::<Vec<_>>(), ["b"]);
        assert_eq!(index.replace("b", Some(&both), None), HostChange::Lost);
        assert!(index.0.is_empty());
    }
}
