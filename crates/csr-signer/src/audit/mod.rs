//! Tells people of each decision: an audit line, a policy stat, a count, and at times an Event or a
//! record for the inventory.

mod about;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use purser_certs_core::{AltNames, Check, Issued, Subject};
use purser_controller::{Controller, EventKind};
use purser_proto::certs::v1::Outcome;
use purser_proto::stats::v1::IssuedCertificate;
use purser_stats_client::{Outcome as StatOutcome, Stat};

pub(crate) use self::about::About;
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
    pub(crate) about: About<'a>,
    pub(crate) outcome: Outcome,
    /// The reason, in UpperCamelCase.
    pub(crate) reason: &'static str,
    pub(crate) message: &'a str,
    pub(crate) subject: Option<&'a Subject>,
    pub(crate) names: Option<&'a AltNames>,
    /// What is wrong with a certificate that was issued all the same.
    pub(crate) warning: Option<&'a str>,
    pub(crate) failed: Option<&'a Check>,
    pub(crate) issued: Option<&'a Issued>,
    pub(crate) rules_applied: usize,
    pub(crate) validation_time: Duration,
    pub(crate) signing_time: Duration,
}

impl<'a> Decision<'a> {
    pub(crate) fn new(about: About<'a>, outcome: Outcome, reason: &'static str) -> Self {
        Self {
            about,
            outcome,
            reason,
            message: "",
            subject: None,
            names: None,
            warning: None,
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

        let signer = signers.label(self.about.signer_name);
        *totals.0.lock().entry((signer.to_owned(), self.outcome)).or_default() += 1;
        self.audit();
        self.issued.inspect(|issued| controller.record_certificate(self.inventory_record(issued)));
        controller.record(self.stat(signer));
        if let Some(Check { detail, remedy: Some(remedy), .. }) = self.failed {
            let note = format!("{detail}. To fix: {remedy}.");
            self.warn(controller, self.reason, &note);
        }
        if let Some(warning) = self.warning {
            self.warn(controller, "NoAlternativeName", warning);
        }
    }

    fn warn(&self, controller: &Controller, reason: &'static str, note: &str) {
        for object in self.about.references() {
            controller.events.publish(object, EventKind::Warning, reason, note);
        }
    }

    fn is_repeat(&self) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.reason, self.message()).hash(&mut hasher);
        let hash = hasher.finish();
        self.about.reported.is_some_and(|reported| reported.swap(hash, Ordering::Relaxed) == hash)
    }

    fn message(&self) -> &str {
        self.failed.map_or(self.message, |check| &check.detail)
    }

    /// Every field is a string, which both log formats quote and escape.
    fn audit(&self) {
        let names = |names: &AltNames| {
            let escaped = names.labelled().map(|name| name.replace(' ', "%20"));
            escaped.collect::<Vec<_>>().join(" ")
        };
        tracing::info!(
            target: "audit",
            decision = self.outcome.as_str_name().trim_start_matches("OUTCOME_").to_lowercase(),
            request = self.about.full_name(),
            uid = self.about.uid,
            pod = self.about.pod.map(|(name, _)| name),
            requester = &*self.about.requester,
            signer = self.about.signer_name,
            subject = self.subject.map(Subject::to_string),
            names = self.names.map(names),
            ca = self.issued.map(|issued| issued.ca.as_str()),
            warning = self.warning,
            serial = self.issued.map(serial),
            expiry = self.issued.map(|issued| issued.not_after.to_string()),
            reason = self.reason,
            rule = self.failed.map(|check| check.rule),
            detail = Some(self.message()).filter(|message| !message.is_empty()),
        );
    }

    fn inventory_record(&self, issued: &Issued) -> IssuedCertificate {
        IssuedCertificate {
            serial: serial(issued),
            subject: self.subject.map(Subject::to_string).unwrap_or_default(),
            names: self.names.into_iter().flat_map(AltNames::labelled).collect(),
            requester: self.about.requester.to_string(),
            signer: self.about.signer_name.into(),
            ca: issued.ca.clone(),
            issue_time: Some(SystemTime::now().into()),
            expire_time: Some(SystemTime::from(issued.not_after).into()),
            request: format!("{}/{}", self.about.kind(), self.about.name),
            namespace: self.about.namespace.unwrap_or_default().into(),
            cluster: String::new(),
        }
    }

    fn stat(&self, signer: &str) -> Stat {
        let (policy, outcome) = match self.outcome {
            Outcome::Approved => ("approve", StatOutcome::Pass),
            Outcome::Refused => ("approve", StatOutcome::Fail),
            Outcome::Issued => ("sign", StatOutcome::Pass),
            Outcome::Failed => ("sign", StatOutcome::Fail),
            Outcome::Stalled if self.about.awaits_approval => ("approve", StatOutcome::Error),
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
        let stat = stat.user(&self.about.requester).message(self.message());
        match self.about.namespace.zip(self.about.pod) {
            Some((namespace, (pod, _))) => {
                stat.namespace(namespace).workload(&format!("Pod/{pod}"))
            }
            None => stat.workload(&format!("CertificateSigningRequest/{}", self.about.name)),
        }
    }
}

/// The serial number, as `openssl x509 -serial` prints it.
fn serial(issued: &Issued) -> String {
    let digits = 2 * (16 - issued.serial.leading_zeros() as usize / 8);
    format!("{:0digits$X}", issued.serial)
}

/// Logs, when dropped, a certificate whose write may have arrived. A term that ends drops the
/// writes in flight, so no answer need ever come.
pub(crate) struct Unconfirmed<'a> {
    pub(crate) controller: &'a Controller,
    pub(crate) request: &'a str,
    pub(crate) issued: Option<&'a Issued>,
}

impl Drop for Unconfirmed<'_> {
    fn drop(&mut self) {
        if let Self { controller, request, issued: Some(issued) } = *self {
            controller.count_unrecorded_certificate();
            tracing::warn!(target: "audit", decision = "unconfirmed", request, serial = serial(issued));
        }
    }
}
