//! Takes each Signer's rotation a step further when one is due, and publishes its CAs.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use purser_certs_core::Rules;
use purser_certs_core::rotation::{Rotation, StoredCa, is_surplus};
use purser_controller::Failure;

use super::Controllers;
use crate::signers::{CaStore, SignerRegistry};
use crate::trust::CLUSTER;

/// Timers run on the monotonic clock and steps on the wall's, and the two can drift apart.
const LONGEST_TIMER: Duration = Duration::from_mins(1);

impl Controllers<'_> {
    /// Queues the rotations and bundles that may differ between two registries.
    pub(super) fn served_changed(&self, old: &SignerRegistry, new: &SignerRegistry) {
        let Some(custom) = &self.context.custom else { return };
        let is_all = old.is_current != new.is_current || old.watches != new.watches;
        // A write that failed may work now.
        let has_new_store = old.store_version != new.store_version;
        let mut has_new_bundle = is_all;
        for name in BTreeSet::from_iter(old.served.keys().chain(new.served.keys())) {
            let (old, new) = (old.served.get(name), new.served.get(name));
            if is_all || has_new_store || old != new {
                self.rotations.add(CaStore::key(name));
            }
            has_new_bundle |= old.map(|it| &it.bundle) != new.map(|it| &it.bundle);
        }
        if is_all {
            custom.store.snapshot().entries.keys().for_each(|key| self.rotations.add(key.clone()));
        }
        if has_new_bundle {
            self.bundles.add(CLUSTER.into());
            custom.trust.namespaces.read(|all| {
                all.range(..).for_each(|(key, _)| self.bundles.add(key.name.to_string()));
            });
        }
    }

    pub(super) async fn publish_trust(&self, place: String) -> Result<(), Failure> {
        let Some(custom) = &self.context.custom else { return Ok(()) };
        Ok(custom.trust.publish(&place, &self.context.signers()).await?)
    }

    /// `key` is that of the Signer's entry in the store.
    pub(super) async fn rotate(&self, key: String) -> Result<(), Failure> {
        let (signers, now) = (self.context.signers(), Timestamp::now());
        let Some(custom) = self.context.custom.as_ref().filter(|_| signers.is_current) else {
            return Ok(());
        };
        let read = custom.store.snapshot();
        let Ok(stored) = read.entries.get(&key).cloned().transpose() else { return Ok(()) };
        let Some((name, served)) = signers.served.iter().find(|(it, _)| CaStore::key(it) == key)
        else {
            // A Signer that is deleted and made again finds its CAs, while they are of any use.
            let served = BTreeSet::from_iter(signers.served.keys().map(|it| CaStore::key(it)));
            let deleted = read.entries.iter().filter(|(key, _)| !served.contains(*key));
            let deleted = deleted.filter_map(|(_, it)| it.as_deref().ok());
            let is_useless =
                stored.as_deref().map(|it| it.has_expired(now) || is_surplus(it, deleted));
            match is_useless {
                Some(true) => custom.store.write(&read, &key, None).await?,
                Some(false) => self.rotations.add_after(key, LONGEST_TIMER),
                None => {}
            }
            return Ok(());
        };
        // Whether the bundle is published is known only of the registry's state. That will change.
        if served.stored != stored {
            return Ok(());
        }
        let trust_domain = match signers.configs.get(name).map(|config| &config.rules) {
            Some(Rules::Custom(policy)) => policy.trust_domain(),
            _ => None,
        };
        let generate = |lifetime| StoredCa::generate(name, trust_domain, now, lifetime);
        let old = stored.unwrap_or_default();
        let new = old.advance(&served.goal, served.published.is_ok(), now, generate)?;
        if new != *old {
            custom.store.write(&read, &key, Some(&new)).await?;
            audit(name, &new);
        }
        let wait =
            new.next_step(&served.goal).and_then(|due| due.duration_since(now).try_into().ok());
        self.rotations.add_after(key, wait.unwrap_or(LONGEST_TIMER).min(LONGEST_TIMER));
        Ok(())
    }
}

fn audit(signer: &str, rotation: &Rotation) {
    tracing::info!(
        target: "audit",
        decision = "rotation",
        signer,
        phase = format!("{:?}", rotation.phase()),
        ca = rotation.signing.as_ref().map(|ca| ca.id.as_str()),
        next = rotation.next.as_ref().map(|next| next.ca.id.as_str()),
        retired = Vec::from_iter(rotation.retired.iter().map(|old| old.id.as_str())).join(" "),
    );
}
