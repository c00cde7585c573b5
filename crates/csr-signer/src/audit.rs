//! Tells people of each decision: an audit line, a policy stat, a count, and at times an Event.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use purser_certs_core::{Check, Issued, Request};
use purser_controller::{Controller, EventKind};
use purser_proto::certs::v1::{Outcome, RequestState};
use purser_stats_client::{Outcome as StatOutcome, Stat};

use crate::csr::Csr;
use crate::signers::SignerRegistry;

/// What this process has decided, by signer.
#[derive(Default)]
pub(crate) struct Totals(Mutex<BTreeMap<(String, Outcome), u64>>);

impl Totals {
    pub(crate) fn get(&self, signer: &str, outcome: Outcome) -> u64 {
        self.0.lock().get(&(signer.to_owned(), outcome)).copied().unwrap_or_default()
    }

    pub(crate) fn forget_all_but(&self, signers: &SignerRegistry) {
        self.0.lock().retain(|(signer, _), _| signers.label(signer) == signer);
    }
}

pub(crate) struct Decision<'a> {
    pub(crate) csr: &'a Csr,
    pub(crate) outcome: Outcome,
    /// The reason, in UpperCamelCase.
    pub(crate) reason: &'static str,
    pub(crate) message: &'a str,
    pub(crate) request: Option<&'a Request>,
    pub(crate) failed: Option<&'a Check>,
    pub(crate) issued: Option<&'a Issued>,
    pub(crate) rules_applied: usize,
    pub(crate) validation_time: Duration,
    pub(crate) signing_time: Duration,
}

impl<'a> Decision<'a> {
    pub(crate) fn new(csr: &'a Csr, outcome: Outcome, reason: &'static str) -> Self {
        Self {
            csr,
            outcome,
            reason,
            message: "",
            request: None,
            failed: None,
            issued: None,
            rules_applied: 1,
            validation_time: Duration::ZERO,
            signing_time: Duration::ZERO,
        }
    }

    /// A refusal or a stall is reported once, however often it is tried again.
    pub(crate) fn record(
        &self,
        signers: &SignerRegistry,
        totals: &Totals,
        controller: &Controller,
    ) {
        if matches!(self.outcome, Outcome::Refused | Outcome::Stalled) && self.is_repeat() {
            return;
        }

        let signer = signers.label(&self.csr.signer_name);
        *totals.0.lock().entry((signer.to_owned(), self.outcome)).or_default() += 1;
        self.audit();
        controller.record(self.stat(signer));
        if let Some(Check { detail, remedy: Some(remedy), .. }) = self.failed {
            let note = format!("{detail}. To fix: {remedy}.");
            controller.events.publish(reference(self.csr), EventKind::Warning, self.reason, &note);
        }
    }

    fn is_repeat(&self) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.reason, self.message()).hash(&mut hasher);
        let hash = hasher.finish();
        self.csr
            .open
            .as_ref()
            .is_some_and(|open| open.reported.swap(hash, Ordering::Relaxed) == hash)
    }

    fn message(&self) -> &str {
        self.failed.map_or(self.message, |check| &check.detail)
    }

    /// Every field is a string, which both log formats quote and escape.
    fn audit(&self) {
        let names = |request: &Request| {
            let escaped = request.names.labelled().map(|name| name.replace(' ', "%20"));
            escaped.collect::<Vec<_>>().join(" ")
        };
        tracing::info!(
            target: "audit",
            decision = self.outcome.as_str_name().trim_start_matches("OUTCOME_").to_lowercase(),
            request = self.csr.name,
            uid = self.csr.uid,
            requester = self.csr.requester,
            signer = self.csr.signer_name,
            subject = self.request.map(|request| request.subject.to_string()),
            names = self.request.map(names),
            serial = self.issued.map(serial),
            expiry = self.issued.map(|issued| issued.not_after.to_string()),
            reason = self.reason,
            rule = self.failed.map(|check| check.rule),
            detail = Some(self.message()).filter(|message| !message.is_empty()),
        );
    }

    fn stat(&self, signer: &str) -> Stat {
        let (policy, outcome) = match self.outcome {
            Outcome::Approved => ("approve", StatOutcome::Pass),
            Outcome::Refused => ("approve", StatOutcome::Fail),
            Outcome::Issued => ("sign", StatOutcome::Pass),
            Outcome::Failed => ("sign", StatOutcome::Fail),
            Outcome::Stalled if self.csr.state == RequestState::Pending => {
                ("approve", StatOutcome::Error)
            }
            Outcome::Stalled => ("sign", StatOutcome::Error),
            Outcome::Deleted | Outcome::Unspecified => ("clean", StatOutcome::Pass),
        };
        let stat = Stat::new(format!("csr-{policy}/{signer}"))
            .rule(self.failed.map_or(self.reason, |check| check.rule))
            .outcome(outcome)
            .blocked(outcome == StatOutcome::Fail)
            .rules_applied(self.rules_applied.try_into().unwrap_or(u32::MAX))
            .validation_time(self.validation_time)
            .generation_time(self.signing_time);
        if outcome != StatOutcome::Fail {
            return stat;
        }
        let request = format!("CertificateSigningRequest/{}", self.csr.name);
        stat.user(&self.csr.requester).workload(&request).message(self.message())
    }
}

/// The serial number, as `openssl x509 -serial` prints it.
fn serial(issued: &Issued) -> String {
    let digits = 2 * (16 - issued.serial.leading_zeros() as usize / 8);
    format!("{:0digits$X}", issued.serial)
}

fn reference(csr: &Csr) -> ObjectReference {
    ObjectReference {
        api_version: Some("certificates.k8s.io/v1".into()),
        kind: Some("CertificateSigningRequest".into()),
        name: Some(csr.name.clone()),
        uid: Some(csr.uid.clone()),
        ..ObjectReference::default()
    }
}

/// Logs, when dropped, a certificate whose write may have arrived. A term that ends drops the
/// writes in flight, so no answer need ever come.
pub(crate) struct Unconfirmed<'a> {
    pub(crate) request: &'a str,
    pub(crate) issued: Option<&'a Issued>,
}

impl Drop for Unconfirmed<'_> {
    fn drop(&mut self) {
        if let Self { request, issued: Some(issued) } = *self {
            tracing::warn!(target: "audit", decision = "unconfirmed", request, serial = serial(issued));
        }
    }
}
