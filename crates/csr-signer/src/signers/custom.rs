//! Decides which Signer holds which name, and whether it may use its CA.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use purser_certs_core::custom::{check_signer_name, is_related};
use purser_certs_core::{Certificate, Problem, Rules, SignerConfig, Signing, quote};
use purser_controller::{Informer, ObjectKey, SyncState};

use super::informers::{Bundle, CLIENT_CAS, CustomSigners, OPT_IN, SecretEntry, SignerEntry};
use super::registry::SignerRegistry;
use super::status::WantedStatus;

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
                    let mut config = self.config(&entry, own, now);
                    config.has_stale_rules = !self.signers.state().is_current();
                    let wanted = WantedStatus::of(&config);
                    registry.configs.insert(entry.signer_name.clone(), config);
                    wanted
                }
            };
            registry.wanted.extend(wanted.map(|wanted| (object, wanted.about(&entry))));
        }
    }

    fn check_name(&self, entry: &SignerEntry, registry: &SignerRegistry) -> Result<(), Problem> {
        let domain = check_signer_name(&entry.signer_name).map_err(|error| match &entry.rules {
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

    fn config(&self, entry: &SignerEntry, own: &[&Certificate], now: Timestamp) -> SignerConfig {
        let (rules, longest) = match &entry.rules {
            Ok((policy, longest)) => (Rules::Custom(policy.clone()), *longest),
            Err(mistake) => {
                return SignerConfig::without_ca(
                    Rules::Invalid,
                    Signing::Stalled(invalid(mistake.clone())),
                );
            }
        };
        let secret =
            require_current(self.signers.state()).and_then(|()| self.secret(&entry.secret_name));
        let ca = secret.and_then(|secret| {
            let ca = secret.last_good.clone().ok_or_else(|| {
                let remedy = "put a CA's certificate and key in the Secret";
                stalled("CAInvalid", secret.problem.clone().unwrap_or_default(), remedy)
            })?;
            self.check_unrelated(&[ca.0.certificates(), &secret.roots], own)?;
            Ok((ca, secret.problem.clone()))
        });
        match ca {
            Ok((ca, warning)) => {
                SignerConfig { warning, ..SignerConfig::with_ca(rules, ca, longest, now) }
            }
            Err(signing) => SignerConfig::without_ca(rules, signing),
        }
    }

    fn secret(&self, name: &str) -> Result<Arc<SecretEntry>, Signing> {
        require_current(self.secrets.state())?;
        let namespace = &self.cluster.namespace;
        self.secrets.get(&ObjectKey::new(namespace, name)).ok_or_else(|| {
            let message =
                format!("{namespace} has no Secret {} with the label {OPT_IN}", quote(name));
            stalled("SecretNotFound", message, "create the Secret, or label it")
        })
    }

    /// Fails closed: a CA is used only once it is known not to be the cluster's.
    fn check_unrelated(
        &self,
        files: &[&[Certificate]],
        own: &[&Certificate],
    ) -> Result<(), Signing> {
        let client_cas = bundle(&self.client_cas)?.ok_or_else(|| {
            let message = format!("the ConfigMap kube-system/{CLIENT_CAS} does not exist");
            stalled("ClusterCAUnknown", message, "give the API server a --client-ca-file")
        })?;
        let root_cas = bundle(&self.root_cas)?;
        let published = [Some(&client_cas), root_cas.as_ref()].into_iter().flatten();
        let of_cluster =
            published.flat_map(|bundle| bundle.iter().flatten()).chain(&self.server_cas);
        let mut protected = (of_cluster.map(|ca| ("the cluster's", ca)))
            .chain(own.iter().map(|ca| ("purser's own", *ca)));
        match protected.find(|(_, ca)| files.iter().any(|file| is_related(file, ca))) {
            None => Ok(()),
            Some((whose, ca)) => Err(stalled(
                "CAProtected",
                format!("the CA is, or chains with, {whose} CA {}", ca.subject()),
                "give the Signer a CA of its own",
            )),
        }
    }
}

fn bundle(cache: &Informer<Bundle>) -> Result<Option<Arc<Bundle>>, Signing> {
    require_current(cache.state())?;
    let found =
        cache.read(|all| all.range(..).next().map(|(key, bundle)| (key.clone(), bundle.clone())));
    if let Some((key, bundle)) = &found
        && let Err(error) = &**bundle
    {
        return Err(stalled(
            "ClusterCAUnknown",
            format!("the ConfigMap {key}: {error}"),
            "repair it",
        ));
    }
    Ok(found.map(|(_, bundle)| bundle))
}

/// A cache that is not being updated may hold a rule, a label or a CA that has been withdrawn.
fn require_current(state: SyncState) -> Result<(), Signing> {
    match state {
        SyncState::Synced => Ok(()),
        SyncState::Stale(error) => {
            Err(stalled("CannotWatch", error.message, "check csr-signer's roles"))
        }
        SyncState::Loading | SyncState::NotInstalled => Err(Signing::Starting),
    }
}

fn stalled(reason: &'static str, message: String, remedy: &'static str) -> Signing {
    Signing::Stalled(Problem { reason, message, remedy })
}

fn invalid(message: String) -> Problem {
    Problem { reason: "SignerInvalid", message, remedy: "correct the Signer" }
}
