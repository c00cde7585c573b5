//! One signer name as it stands now: its rules, and whether its CA can sign.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::custom::Policy;
use crate::{Authority, BuiltinSigner, Check, KeyState, Unusable};

#[derive(Clone, Debug, PartialEq)]
pub struct SignerConfig {
    pub rules: Rules,
    /// The watch of Signers is broken, so `rules` may have been changed since.
    pub has_stale_rules: bool,
    pub signing: Signing,
    pub ca_not_after: Option<Timestamp>,
    /// Why the last good CA is in use, and not what is there now.
    pub warning: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rules {
    Builtin(BuiltinSigner),
    Custom(Arc<Policy>),
    /// The Signer's spec has a mistake.
    Invalid,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Signing {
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
pub struct Problem {
    /// The reason in UpperCamelCase, for Events and conditions.
    pub reason: &'static str,
    pub message: String,
    pub remedy: &'static str,
}

/// A shared CA. It equals only its own clones, so that a reload counts as a change.
#[derive(Clone, Debug)]
pub struct Ca(pub Arc<Authority>);

impl PartialEq for Ca {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl SignerConfig {
    pub fn without_ca(rules: Rules, signing: Signing) -> Self {
        Self { rules, has_stale_rules: false, signing, ca_not_after: None, warning: None }
    }

    pub fn with_ca(rules: Rules, ca: Ca, longest: Duration, now: Timestamp) -> Self {
        let stalled = |reason, cause: Unusable, remedy| {
            Signing::Stalled(Problem { reason, message: cause.to_string(), remedy })
        };
        let ca_not_after = Some(ca.0.not_after());
        let signing = match ca.0.usable(now) {
            Ok(()) => match ca.0.key().state() {
                KeyState::Available => Signing::Ready { ca, longest },
                KeyState::Unknown => Signing::Starting,
                KeyState::Unavailable(error) => Signing::Stalled(Problem {
                    reason: "KeyUnavailable",
                    message: error.to_string(),
                    remedy: "restore the key, and waiting requests will be signed",
                }),
            },
            Err(cause @ Unusable::Expired(_)) => {
                stalled("CAExpired", cause, "replace the CA, and waiting requests will be signed")
            }
            Err(cause @ Unusable::NotYetValid(_)) => {
                stalled("CANotYetValid", cause, "check the clocks, or replace the CA")
            }
        };
        Self { ca_not_after, ..Self::without_ca(rules, signing) }
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.signing, Signing::Ready { .. })
    }

    pub fn problem(&self) -> Option<&str> {
        match &self.signing {
            Signing::Stalled(problem) => Some(&problem.message),
            _ => self.warning.as_deref(),
        }
    }
}

impl Signing {
    pub fn check(&self) -> Check {
        match self {
            Self::Off => Check::fail(
                "ca",
                "csr-signer has no CA for this signer",
                "unless another controller signs, pass --cluster-signing-cert-file and its key",
            ),
            Self::Starting => Check::fail("ca", "the signer's CA is being read", "wait a moment"),
            Self::Stalled(problem) => Check::fail("ca", &problem.message, problem.remedy),
            Self::Ready { ca, .. } => {
                Check::pass("ca", format!("the CA is valid until {}", ca.0.not_after()))
            }
        }
    }
}
