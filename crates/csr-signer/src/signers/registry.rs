//! Every signer name that is served, as it stands at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::core::Selector;
use purser_certs_core::rotation::{Goal, Rotation};
use purser_certs_core::{Problem, SignerConfig};

use super::status::WantedStatus;
use crate::trust::{Bundle, Watches};

/// Stands for every signer name that we do not serve, since anyone can make up more.
pub(crate) const OTHER_SIGNERS: &str = "other";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct SignerRegistry {
    /// Each signer by its name. The four built-in ones are always there.
    pub(crate) configs: BTreeMap<String, SignerConfig>,
    /// What each Signer object's status should say, by the object's name.
    pub(crate) wanted: BTreeMap<String, WantedStatus>,
    /// The rest of what is known of each name that a Signer holds.
    pub(crate) served: BTreeMap<String, ServedSigner>,
    /// Signers and their stored CAs are being watched, so what is not in `served` is gone.
    pub(crate) is_current: bool,
    /// Here so that whatever waits for a watch is queued again when it works.
    pub(crate) watches: Watches,
    /// The version of the Secret that stores the CAs, for the same reason.
    pub(crate) store_version: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct ServedSigner {
    pub(crate) goal: Goal,
    pub(crate) stored: Option<Arc<Rotation>>,
    /// `None` while its CAs are unknown, so that what is published stays.
    pub(crate) bundle: Option<Bundle>,
    pub(crate) published: Result<(), Problem>,
    /// Only if it serves pods: their namespaces, and whether their requests are watched.
    pub(crate) pods: Option<(Selector, Result<(), Problem>)>,
}

impl SignerRegistry {
    pub(crate) fn pod_namespaces(&self, signer_name: &str) -> Option<&Selector> {
        self.served.get(signer_name)?.pods.as_ref().map(|(selector, _)| selector)
    }

    /// The name under which a signer is counted.
    pub(crate) fn label<'a>(&self, signer_name: &'a str) -> &'a str {
        if self.configs.contains_key(signer_name) { signer_name } else { OTHER_SIGNERS }
    }
}
