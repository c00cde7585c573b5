//! Which CA a Signer signs with, and whether it may.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use purser_certs_core::custom::is_related;
use purser_certs_core::rotation::{Goal, Rotation, Source, StoredCa, StoredKey};
use purser_certs_core::{Authority, Ca, Certificate, Problem, Rules, SignerConfig, Signing, quote};
use purser_controller::{Informer, ObjectKey, SyncState};

use super::entry::{CaSource, Settings};
use super::informers::{Bundle, CLIENT_CAS, CustomSigners, OPT_IN};
use crate::remote_keys::RemoteKeys;

/// A CA that is ready for use, with its anchor.
type Loaded = Result<(Ca, Arc<[Certificate]>), String>;

/// Loading a CA is costly, and a new [`Ca`] counts as a change. So each is kept while it is asked for.
pub(super) struct LoadedCas {
    remote_keys: Arc<RemoteKeys>,
    /// With whether it was asked for since the last sweep.
    all: Mutex<HashMap<StoredCa, (Loaded, bool)>>,
}

/// What is needed to judge one Signer's CAs.
pub(super) struct CaChoice<'a> {
    pub(super) signers: &'a CustomSigners,
    pub(super) settings: &'a Settings,
    /// purser's CAs, which no Signer may use.
    pub(super) own: &'a [&'a Certificate],
    pub(super) now: Timestamp,
}

impl LoadedCas {
    pub(super) fn new(remote_keys: Arc<RemoteKeys>) -> Self {
        Self { remote_keys, all: Mutex::default() }
    }

    pub(super) fn sweep(&self) {
        self.all.lock().retain(|_, (_, was_used)| std::mem::take(was_used));
    }

    fn get(&self, ca: &StoredCa) -> Result<(Ca, Arc<[Certificate]>), Signing> {
        let mut all = self.all.lock();
        let (loaded, was_used) = all.entry(ca.clone()).or_insert_with(|| (self.load(ca), true));
        *was_used = true;
        loaded.clone().map_err(|why| stalled("CAInvalid", why, "correct the CA or caKeyName"))
    }

    fn load(&self, ca: &StoredCa) -> Loaded {
        let read = |pem| Certificate::from_pem(pem).map_err(|error| error.to_string());
        let authority = match &ca.key {
            StoredKey::Pem(key) => {
                Authority::from_pem(&ca.certificates, key).map_err(|error| error.to_string())
            }
            StoredKey::Offered(name) => {
                self.remote_keys.authority(read(&ca.certificates)?, self.remote_keys.offered(name)?)
            }
        };
        Ok((Ca(authority?.into()), read(&ca.anchor)?.into()))
    }
}

impl CaChoice<'_> {
    /// Sets the source of `goal`, and says how the Signer signs. An error is why it does not.
    pub(super) fn config(
        &self,
        goal: &mut Goal,
        stored: Option<&Rotation>,
        store_failure: Option<String>,
    ) -> Result<SignerConfig, Signing> {
        let signing = stored.and_then(|it| Some((it.signing.as_ref()?, it.longest_seconds)));
        let signing = signing.filter(|(ca, _)| goal.trusts(&ca.id));
        // The stored rotation says how long this CA stays trusted, so it bounds the lifetime.
        let current = signing.map(|(ca, longest)| self.with(ca, Duration::from_secs(longest)));
        match &self.settings.ca {
            &CaSource::Managed { lifetime } => {
                goal.source = Source::Managed { lifetime };
                let unstored = |why| stalled("CANotStored", why, "check csr-signer's roles");
                let Some(current) = current else {
                    return Err(store_failure.map_or(Signing::Starting, unstored));
                };
                Ok(SignerConfig { warning: store_failure, ..current? })
            }
            CaSource::Secret { name, key_name } => {
                let (ca, problem) = self.provided(name, key_name.as_deref())?;
                let provided = if goal.trusts(&ca.id) {
                    self.with(&ca, Duration::MAX)
                } else {
                    Err(distrusted(&ca))
                };
                let obstacle = match &provided {
                    Ok(config) => config.problem().map(String::from),
                    Err(signing) => Some(signing.check().detail),
                };
                let expired = || format!("a certificate of its chain expired at {}", ca.not_after);
                let obstacle = obstacle.or((ca.not_after <= self.now).then(expired));
                let is_signing = signing.is_some_and(|(signing, _)| *signing == ca);
                if is_signing || provided.as_ref().is_ok_and(SignerConfig::is_ready) {
                    goal.source = Source::Provided(ca);
                }
                // With nothing stored there is no CA to overlap with.
                let Some(current) = current else {
                    return Ok(SignerConfig { warning: problem, ..provided? });
                };
                let held_back = obstacle.or(store_failure).filter(|_| !is_signing);
                Ok(SignerConfig { warning: problem.or(held_back), ..current? })
            }
        }
    }

    /// The last good CA of the Secret, and what is wrong with the Secret now.
    fn provided(
        &self,
        name: &str,
        key_name: Option<&str>,
    ) -> Result<(StoredCa, Option<String>), Signing> {
        require_current(self.signers.secrets.state())?;
        let namespace = &self.signers.cluster.namespace;
        let secret =
            self.signers.secrets.get(&ObjectKey::new(namespace, name)).ok_or_else(|| {
                let message =
                    format!("{namespace} has no Secret {} with the label {OPT_IN}", quote(name));
                stalled("SecretNotFound", message, "create the Secret, or label it")
            })?;
        let read = if key_name.is_some() { &secret.without_key } else { &secret.with_key };
        let provided = read.provided.as_ref().ok_or_else(|| {
            let remedy = "put a CA's certificate and key in the Secret";
            stalled("CAInvalid", read.problem.clone().unwrap_or_default(), remedy)
        })?;
        self.signers.check_unrelated(&[&provided.certificates], self.own)?;
        let mut ca = provided.ca.clone();
        ca.key = key_name.map_or(ca.key, |name| StoredKey::Offered(name.into()));
        Ok((ca, read.problem.clone()))
    }

    fn with(&self, ca: &StoredCa, longest: Duration) -> Result<SignerConfig, Signing> {
        let (ca, anchor) = self.signers.loaded.get(ca)?;
        self.signers.check_unrelated(&[ca.0.certificates(), &anchor], self.own)?;
        let rules = Rules::Custom(self.settings.policy.clone());
        Ok(SignerConfig::with_ca(rules, ca, longest.min(self.settings.longest), self.now))
    }
}

impl CustomSigners {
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
pub(super) fn require_current(state: SyncState) -> Result<(), Signing> {
    match state {
        SyncState::Synced => Ok(()),
        SyncState::Stale(error) => {
            Err(stalled("CannotWatch", error.message, "check csr-signer's roles"))
        }
        SyncState::Loading | SyncState::NotInstalled => Err(Signing::Starting),
    }
}

pub(super) fn stalled(reason: &'static str, message: String, remedy: &'static str) -> Signing {
    Signing::Stalled(Problem { reason, message, remedy })
}

fn distrusted(ca: &StoredCa) -> Signing {
    stalled("CADistrusted", format!("the CA {} is distrusted", ca.id), "put a new CA in the Secret")
}
