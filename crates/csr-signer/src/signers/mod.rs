//! Which signer names we know, by what rules, and with which CA.

mod crd;
mod custom;
mod file_cas;
mod files;
mod informers;
mod objects;
mod status;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use purser_certs_core::custom::Policy;
use purser_certs_core::{Authority, BuiltinSigner, Check, Unusable};

pub(crate) use self::crd::Signer;
pub(crate) use self::file_cas::FileCas;
pub(crate) use self::informers::CustomSigners;
pub(crate) use self::status::WantedStatus;
use crate::audit::OTHER_SIGNERS;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct SignerRegistry {
    /// By signer name. The four built-in ones are always there.
    pub(crate) configs: BTreeMap<String, SignerConfig>,
    /// What each Signer object's status should say, by the object's name.
    pub(crate) wanted: BTreeMap<String, WantedStatus>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SignerConfig {
    pub(crate) rules: Rules,
    pub(crate) signing: Signing,
    pub(crate) ca_not_after: Option<Timestamp>,
    /// Why the last good CA is in use, and not what is there now.
    pub(crate) warning: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rules {
    Builtin(BuiltinSigner),
    Custom(Arc<Policy>),
    /// Of a Signer whose spec has a mistake.
    Invalid,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Signing {
    /// No CA was given, so signing is someone else's job.
    Off,
    Starting,
    Stalled(Problem),
    Ready {
        ca: Ca,
        longest: Duration,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Problem {
    /// In UpperCamelCase, for Events and conditions.
    pub(crate) reason: &'static str,
    pub(crate) message: String,
    pub(crate) remedy: &'static str,
}

/// Equal only to its own clones, so that a reload counts as a change.
#[derive(Clone, Debug)]
pub(crate) struct Ca(pub(crate) Arc<Authority>);

impl PartialEq for Ca {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl SignerRegistry {
    /// The name under which a signer is counted.
    pub(crate) fn label<'a>(&self, signer_name: &'a str) -> &'a str {
        if self.configs.contains_key(signer_name) { signer_name } else { OTHER_SIGNERS }
    }
}

impl SignerConfig {
    fn without_ca(rules: Rules, signing: Signing) -> Self {
        Self { rules, signing, ca_not_after: None, warning: None }
    }

    fn with_ca(rules: Rules, ca: Ca, longest: Duration, now: Timestamp) -> Self {
        let stalled = |reason, cause: Unusable, remedy| {
            Signing::Stalled(Problem { reason, message: cause.to_string(), remedy })
        };
        let ca_not_after = Some(ca.0.not_after());
        let signing = match ca.0.usable(now) {
            Ok(()) => Signing::Ready { ca, longest },
            Err(cause @ Unusable::Expired(_)) => {
                stalled("CAExpired", cause, "replace the CA, and waiting requests will be signed")
            }
            Err(cause @ Unusable::NotYetValid(_)) => {
                stalled("CANotYetValid", cause, "check the clocks, or replace the CA")
            }
        };
        Self { rules, signing, ca_not_after, warning: None }
    }

    pub(crate) fn is_ready(&self) -> bool {
        matches!(self.signing, Signing::Ready { .. })
    }

    pub(crate) fn problem(&self) -> Option<&str> {
        match &self.signing {
            Signing::Stalled(problem) => Some(&problem.message),
            _ => self.warning.as_deref(),
        }
    }
}

impl Signing {
    pub(crate) fn check(&self) -> Check {
        match self {
            Self::Off => Check::fail(
                "ca",
                "csr-signer has no CA for this signer",
                "unless another controller signs, pass --cluster-signing-cert-file and its key",
            ),
            Self::Starting => Check::fail("ca", "the Signer's CA is being read", "wait a moment"),
            Self::Stalled(problem) => Check::fail("ca", &problem.message, problem.remedy),
            Self::Ready { ca, .. } => {
                Check::pass("ca", format!("the CA is valid until {}", ca.0.not_after()))
            }
        }
    }
}
