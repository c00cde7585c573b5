//! Decides which Signer holds which name, and puts together all that is known of it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use purser_certs_core::custom::check_signer_name;
use purser_certs_core::rotation::{Goal, Source};
use purser_certs_core::{Certificate, Problem, Rules, SignerConfig, Signing};
use purser_controller::SyncState;

use super::cas::{CaChoice, require_current, stalled};
use super::entry::{PROPAGATION_DELAY, SignerEntry};
use super::informers::CustomSigners;
use super::registry::{ServedSigner, SignerRegistry};
use super::status::WantedStatus;
use super::store::CaStore;
use crate::trust::{Bundle, Namespaces};

const NAME_TAKEN: &str = "NameTaken";

impl CustomSigners {
    /// `own` are purser's CAs, which no Signer may use.
    pub(super) fn add_to(
        &self,
        registry: &mut SignerRegistry,
        own: &[&Certificate],
        now: Timestamp,
    ) {
        // Until all are listed, an older claim to a name may be yet to come.
        if !self.signers.was_current_within(Duration::MAX) {
            return;
        }
        // Before the caches are read, so that they are at least this new.
        registry.is_current =
            [self.signers.state(), self.store.state()] == [SyncState::Synced, SyncState::Synced];
        registry.watches = self.trust.watches();
        registry.store_version = self.store.snapshot().resource_version.clone();
        self.loaded.sweep();
        let mut entries: Vec<_> = self.signers.read(|all| {
            all.range(..).map(|(key, entry)| (key.name.to_string(), Arc::clone(entry))).collect()
        });
        // Creation times are whole seconds. In a tie, whoever already holds the name keeps it.
        entries.sort_by_key(|(_, entry)| {
            (entry.created, entry.ready_reason.as_deref().is_none_or(|reason| reason == NAME_TAKEN))
        });
        for (object, entry) in entries {
            let wanted = match self.check_name(&entry, registry) {
                Err(problem) => Some(WantedStatus::unready(&problem)),
                Ok(()) => {
                    let (mut config, served) = self.serve(&entry, own, now);
                    config.has_stale_rules = !self.signers.state().is_current();
                    let wanted = WantedStatus::of(&config, &served);
                    registry.served.insert(entry.signer_name.clone(), served);
                    registry.configs.insert(entry.signer_name.clone(), config);
                    wanted
                }
            };
            registry.wanted.extend(wanted.map(|wanted| (object, wanted.about(&entry))));
        }
    }

    fn check_name(&self, entry: &SignerEntry, registry: &SignerRegistry) -> Result<(), Problem> {
        let domain =
            check_signer_name(&entry.signer_name).map_err(|error| match &entry.settings {
                Err(unreadable) if entry.signer_name.is_empty() => invalid(unreadable.clone()),
                _ => invalid(error.to_string()),
            })?;
        if !self.domains.iter().any(|served| served == domain) {
            return Err(Problem {
                reason: "DomainNotServed",
                message: format!("{domain} is not among csr-signer's --signer-domains"),
                remedy: "add it there and to csr-signer's role",
            });
        }
        if registry.configs.contains_key(&entry.signer_name) {
            return Err(Problem {
                reason: NAME_TAKEN,
                message: format!("an older Signer holds {}", entry.signer_name),
                remedy: "delete one of the two",
            });
        }
        Ok(())
    }

    fn serve(
        &self,
        entry: &SignerEntry,
        own: &[&Certificate],
        now: Timestamp,
    ) -> (SignerConfig, ServedSigner) {
        let (settings, key) = (entry.settings.as_ref(), CaStore::key(&entry.signer_name));
        let mut goal = Goal {
            source: Source::Unavailable,
            longest: settings.map_or(Duration::ZERO, |it| it.longest),
            delay: settings.map_or(PROPAGATION_DELAY, |it| it.delay),
            rotate: entry.rotate.clone(),
            distrusted: entry.distrusted.clone(),
        };
        let is_watched =
            require_current(self.signers.state()).and(require_current(self.store.state()));
        let read = self.store.snapshot().entries.get(&key).cloned().transpose();
        let stored = read.clone().ok().flatten();
        let config = match settings {
            Ok(settings) => {
                let remedy = "restore it, or remove it to start again with no overlap";
                let choice = CaChoice { signers: self, settings, own, now };
                is_watched
                    .and(read.map_err(|why| stalled("CAInvalid", why, remedy)))
                    .and_then(|it| {
                        choice.config(&mut goal, it.as_deref(), self.store.failure(&key))
                    })
                    .unwrap_or_else(|signing| {
                        SignerConfig::without_ca(Rules::Custom(settings.policy.clone()), signing)
                    })
            }
            Err(mistake) => {
                SignerConfig::without_ca(Rules::Invalid, Signing::Stalled(invalid(mistake.clone())))
            }
        };
        let namespaces = settings.map_or(Namespaces::AsTheyAre, |settings| {
            settings.trust_namespaces.clone().map_or(Namespaces::None, Namespaces::Selected)
        });
        let bundle =
            stored.as_ref().map(|it| Bundle::new(&entry.signer_name, it.bundle(&goal), namespaces));
        let published = match &bundle {
            Some(bundle) => self.trust.check(bundle),
            None => Err(Problem {
                reason: "CANotStored",
                message: self.store.failure(&key).unwrap_or_else(|| "no CA is stored yet".into()),
                remedy: "check the condition Ready, and csr-signer's roles",
            }),
        };
        let pod_namespaces = settings.ok().and_then(|it| it.pod_namespaces.clone());
        let pods = pod_namespaces.map(|selector| (selector, self.pods.check()));
        (config, ServedSigner { goal, stored, bundle, published, pods })
    }
}

fn invalid(message: String) -> Problem {
    Problem { reason: "SignerInvalid", message, remedy: "correct the Signer" }
}
