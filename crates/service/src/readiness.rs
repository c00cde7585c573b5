//! Readiness as a set of named checks.

use std::collections::BTreeMap;

use tokio::sync::watch;

/// Fails while the service drains.
pub(crate) const SHUTDOWN_CHECK: &str = "shutdown";

/// Each check's name, and why it fails if it does.
pub(crate) type Checks = BTreeMap<&'static str, Option<String>>;

#[derive(Clone, Debug, Default)]
pub struct Readiness(watch::Sender<Checks>);

/// One thing that must hold for the service to be ready.
#[derive(Clone, Debug)]
pub struct Check {
    name: &'static str,
    checks: watch::Sender<Checks>,
}

impl Readiness {
    /// Adds a check, which fails until it is told otherwise.
    pub fn check(&self, name: &'static str) -> Check {
        let check = Check { name, checks: self.0.clone() };
        check.fail("starting");
        check
    }

    pub fn is_ready(&self) -> bool {
        all_pass(&self.0.borrow())
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Checks> {
        self.0.subscribe()
    }

    pub(crate) fn checks(&self) -> Checks {
        self.0.borrow().clone()
    }
}

pub(crate) fn all_pass(checks: &Checks) -> bool {
    checks.values().all(Option::is_none)
}

impl Check {
    pub fn pass(&self) {
        self.set(None);
    }

    pub fn fail(&self, reason: impl Into<String>) {
        self.set(Some(reason.into()));
    }

    fn set(&self, failure: Option<String>) {
        self.checks
            .send_if_modified(|checks| checks.insert(self.name, failure.clone()) != Some(failure));
    }
}
