//! Applies the rules to one PodCertificateRequest.
//!
//! A denial is final for the pod, even when it only wanted a renewal. So what an operator or time
//! can change leaves the request pending.

#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::signer_check;
use crate::custom::Policy;
use crate::{
    AltNames, Ca, CertificateTemplate, Check, Checks, KeyType, PublicKey, Rules, SignerConfig,
    Signing, Subject, Usage, Validity, quote,
};

/// What a PodCertificateRequest asks for, in any version.
#[derive(Clone, Copy)]
pub struct PodSpec<'a> {
    pub signer_name: &'a str,
    pub namespace: &'a str,
    pub service_account: &'a str,
    /// `None` for a type that we do not know.
    pub public_key: Option<&'a PublicKey>,
    pub lifetime: Duration,
    /// The first key of `unverifiedUserAnnotations`.
    pub annotation: Option<&'a str>,
}

/// Whether the Signer's selector matches the request's namespace.
#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    Selected,
    NotSelected,
    /// The namespace has not been seen yet.
    Loading,
    /// Namespaces cannot be watched, for this reason.
    Unknown(&'a str),
}

#[derive(Clone, Debug)]
pub enum PodStep {
    Wait,
    /// Leave it pending, since the Signer does not serve it as it stands. Holds the Event's reason.
    Refuse(&'static str),
    /// Leave it pending, through no fault of its own.
    Stall(&'static str),
    /// Holds the reason of the condition.
    Deny(&'static str),
    Sign(Ca, Box<CertificateTemplate>),
}

#[derive(Debug)]
pub struct PodPlan {
    /// The first failure is the cause of `Refuse`, `Stall` and `Deny`.
    pub checks: Checks,
    pub step: PodStep,
    pub names: AltNames,
    pub usages: Vec<Usage>,
}

impl PodPlan {
    /// The API server takes no shorter certificate.
    pub const SHORTEST_LIFETIME: Duration = Duration::from_hours(1);

    pub fn new(
        spec: PodSpec<'_>,
        signer: Option<&SignerConfig>,
        selection: Selection<'_>,
        now: Timestamp,
    ) -> Self {
        let mut plan = Self {
            checks: Checks::from_iter([signer_check(spec.signer_name, signer)]),
            step: PodStep::Wait,
            names: AltNames::default(),
            usages: vec![Usage::DIGITAL_SIGNATURE, Usage::SERVER_AUTH, Usage::CLIENT_AUTH],
        };
        if let Some(KeyType::Rsa { .. }) = spec.public_key.map(PublicKey::key_type) {
            plan.usages.insert(1, Usage::KEY_ENCIPHERMENT);
        }
        if let Some(signer) = signer {
            plan.step = plan.judge(spec, signer, selection, now).unwrap_or_else(|step| step);
        }
        plan
    }

    fn judge(
        &mut self,
        spec: PodSpec<'_>,
        signer: &SignerConfig,
        selection: Selection<'_>,
        now: Timestamp,
    ) -> Result<PodStep, PodStep> {
        let policy = match &signer.rules {
            Rules::Custom(policy) if !signer.has_stale_rules => policy,
            Rules::Custom(_) | Rules::Invalid => return Err(self.held_up(&signer.signing)),
            Rules::Builtin(_) => {
                let check = Check::fail("pods", "it is a built-in signer", "name a Signer");
                return self.require(check, PodStep::Wait).map(|()| PodStep::Wait);
            }
        };
        self.require(serves_pods(policy), PodStep::Refuse("PodsNotServed"))?;
        let (check, otherwise) = selection.check(spec.namespace);
        self.require(check, otherwise)?;
        self.names = policy.pod_names(spec.namespace, spec.service_account).unwrap_or_default();
        self.require(identity(&self.names), PodStep::Deny("InvalidIdentity"))?;
        self.require(annotations(spec), PodStep::Deny("InvalidUnverifiedUserAnnotations"))?;
        let unknown = || Check::fail("key-type", "the key's type is unknown", "use ECDSAP256");
        let key_type = spec.public_key.map_or_else(unknown, |it| policy.check_key(it.key_type()));
        self.require(key_type, PodStep::Deny("UnsupportedKeyType"))?;

        let (Signing::Ready { ca, longest }, Some(key)) = (&signer.signing, spec.public_key) else {
            return Err(self.held_up(&signer.signing));
        };
        self.checks.push(signer.signing.check());
        let left = ca.0.not_after().duration_since(now).max(SignedDuration::ZERO).unsigned_abs();
        self.require(lifetime(left.min(*longest)), PodStep::Stall("CAExpiring"))?;
        let template = CertificateTemplate {
            subject: Subject::default(),
            names: self.names.clone(),
            public_key: key.clone(),
            usages: self.usages.clone(),
            requested_lifetime: Some(spec.lifetime),
            longest_lifetime: *longest,
            validity: Validity::Pod,
        };
        Ok(PodStep::Sign(ca.clone(), template.into()))
    }

    fn require(&mut self, check: Check, otherwise: PodStep) -> Result<(), PodStep> {
        let passed = check.passed();
        self.checks.push(check);
        if passed { Ok(()) } else { Err(otherwise) }
    }

    fn held_up(&mut self, signing: &Signing) -> PodStep {
        self.checks.push(signing.check());
        match signing {
            Signing::Stalled(problem) => PodStep::Stall(problem.reason),
            _ => PodStep::Wait,
        }
    }
}

impl Selection<'_> {
    fn check(self, namespace: &str) -> (Check, PodStep) {
        let fail = |detail: &str, remedy| Check::fail("namespace", detail, remedy);
        match self {
            Self::Selected => {
                (Check::pass("namespace", format!("the Signer selects {namespace}")), PodStep::Wait)
            }
            Self::NotSelected => {
                let detail = format!("the Signer does not select the namespace {namespace}");
                let remedy = "label it to match the Signer's podCertificates.namespaceSelector";
                (fail(&detail, remedy), PodStep::Refuse("NamespaceNotSelected"))
            }
            Self::Loading => (fail("the namespace is being read", "wait a moment"), PodStep::Wait),
            Self::Unknown(cause) => {
                (fail(cause, "check csr-signer's roles"), PodStep::Stall("CannotWatch"))
            }
        }
    }
}

fn serves_pods(policy: &Policy) -> Check {
    match policy.trust_domain() {
        Some(domain) => Check::pass("pods", format!("the Signer serves pods of {domain}")),
        None => Check::fail("pods", "the Signer serves no pods", "give it podCertificates"),
    }
}

fn identity(names: &AltNames) -> Check {
    match names.uris.first() {
        Some(id) => Check::pass("identity", format!("the pod is {id}")),
        None => Check::fail("identity", "the service account has no valid name", "use another"),
    }
}

fn annotations(spec: PodSpec<'_>) -> Check {
    match spec.annotation {
        None => Check::pass("annotations", "the pod asks for nothing more"),
        Some(key) => Check::fail(
            "annotations",
            format!("the annotation {} is not understood", quote(key)),
            "remove userAnnotations from the pod's volume",
        ),
    }
}

fn lifetime(possible: Duration) -> Check {
    if possible >= PodPlan::SHORTEST_LIFETIME {
        return Check::pass("lifetime", "the CA can issue for an hour or more");
    }
    let detail = "the CA can issue for less than the hour that the API server demands";
    Check::fail("lifetime", detail, "replace the CA, and waiting requests will be signed")
}
