//! Approves, signs or fails one request, as its plan says.

use std::time::{Duration, Instant};

use futures::FutureExt;
use purser_certs_core::node_client::Permission;
use purser_certs_core::{Ca, CertificateTemplate, Check, Plan, Signing, Step};
use purser_controller::Failure;
use purser_proto::certs::v1::{Outcome, RequestState};
use purser_service::{Shutdown, error_chain};

use super::keys::KeyPermit;
use super::{Controllers, Lane, REFUSED_CALL_REMEDY, Turn};
use crate::audit::{About, Decision, Unconfirmed};
use crate::client::{Written, is_refusal, may_have_arrived};
use crate::csr::{Contents, Csr, Open, Status};

/// The stock controllers' reasons.
const AUTO_APPROVED: &str = "AutoApproved";
const VALIDATION_FAILURE: &str = "SignerValidationFailure";
const NOT_APPROVED: &str = "NotApproved";

struct Job<'a> {
    controllers: &'a Controllers<'a>,
    lane: Lane,
    /// Held while a slow key signs.
    permit: Option<KeyPermit>,
    csr: &'a Csr,
    open: &'a Open,
    contents: &'a Contents,
    plan: Plan,
    planning_time: Duration,
}

impl Controllers<'_> {
    pub(super) async fn decide(&self, name: String, lane: Lane) -> Result<(), Failure> {
        let Some(csr) = self.context.request(&name) else { return Ok(()) };
        let Some(open) = csr.open.as_ref().filter(|_| self.is_ours(&csr)) else { return Ok(()) };
        let fetched = match open.contents {
            Some(_) => Ok(None),
            None => self.context.client.get(&name).await.map(|it| Some(Csr::new(it, true))),
        };
        let (empty, latest) =
            (Contents::default(), fetched.as_ref().ok().and_then(Option::as_ref).unwrap_or(&csr));
        let contents = latest.open.as_ref().and_then(|it| it.contents.as_ref()).unwrap_or(&empty);
        let began = Instant::now();
        let plan = self.context.plan(&contents.spec, csr.state);
        let job = Job {
            controllers: self,
            lane,
            permit: None,
            csr: &csr,
            open,
            contents,
            plan,
            planning_time: began.elapsed(),
        };
        match &fetched {
            Ok(_) if *latest == *csr => job.run().await,
            // The request has changed or gone, and the watch will say how.
            Ok(_) => Ok(()),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            Err(error) => job.call_failed(error),
        }
    }

    /// Waits for the key that a request needs, and then decides on the request afresh.
    pub(super) async fn sign_in_turn(
        &self,
        name: String,
        shutdown: &Shutdown,
    ) -> Result<(), Failure> {
        let Some(signer_name) = self.context.request(&name).map(|it| it.signer_name.clone()) else {
            return Ok(());
        };
        match self.await_key(&signer_name, shutdown).await {
            // Boxed, since a whole backlog waits here at once.
            Turn::Now(permit) => return Box::pin(self.decide(name, Lane::Signing(permit))).await,
            Turn::Later => self.signing.add(name),
            Turn::NotReady => self.requests.add(name),
        }
        Ok(())
    }

    fn is_ours(&self, csr: &Csr) -> bool {
        self.context.signers().configs.get(&csr.signer_name).is_some_and(|config| match csr.state {
            RequestState::Pending => self.context.approvers().cover(config),
            _ => config.signing != Signing::Off,
        })
    }
}

impl Job<'_> {
    async fn run(mut self) -> Result<(), Failure> {
        if let Step::Authorize(sufficient) = self.plan.step
            && let Err(error) = self.authorize(sufficient).await
        {
            return self.call_failed(&error);
        }
        if let Step::Sign(ca, _) = &self.plan.step
            && !ca.0.key().is_quick()
        {
            self.permit = match &self.lane {
                Lane::Signing(permit) => Some(permit.clone()),
                Lane::Requests => {
                    self.controllers.signing.add(self.csr.name.clone());
                    return Ok(());
                }
                // A request that was refused before takes only a permit that nobody waits for.
                Lane::Refused => {
                    let free = self.controllers.keys.permit(ca).now_or_never().flatten();
                    Some(free.ok_or_else(|| Failure::ignorable("the CA's key is busy"))?)
                }
            };
        }
        let began = Instant::now();
        self.plan.verify();
        self.planning_time += began.elapsed();
        match &self.plan.step {
            Step::Wait => {}
            Step::Refuse => self.record(self.decision(Outcome::Refused, NOT_APPROVED)),
            Step::Stall(reason) => self.record(self.decision(Outcome::Stalled, reason)),
            Step::Authorize(_) => return self.await_authorization(),
            Step::Approve(message) => return self.approve(message).await,
            Step::Fail => return self.fail().await,
            Step::Sign(ca, template) => return self.sign(ca, template).await,
        }
        Ok(())
    }

    async fn authorize(&mut self, sufficient: &[Permission]) -> kube::Result<()> {
        let (controllers, spec) = (self.controllers, &self.contents.spec);
        let held = controllers
            .refusals
            .permission_held(&controllers.context.client, spec, sufficient)
            .await?;
        self.plan.authorized(&spec.username, sufficient, held);
        Ok(())
    }

    /// Nothing tells us when a role is bound, so a refusal is tried again.
    fn await_authorization(&self) -> Result<(), Failure> {
        self.record(self.decision(Outcome::Refused, NOT_APPROVED));
        if matches!(self.lane, Lane::Refused) {
            return Err(Failure::ignorable("the requester is not authorized"));
        }
        self.controllers.refused.add(self.csr.name.clone());
        Ok(())
    }

    async fn approve(&self, message: &str) -> Result<(), Failure> {
        let status = self.contents.status.with_condition("Approved", AUTO_APPROVED, message);
        let decision = Decision { message, ..self.decision(Outcome::Approved, AUTO_APPROVED) };
        self.write("/approval", &status, decision).await
    }

    async fn fail(&self) -> Result<(), Failure> {
        if matches!(self.lane, Lane::Requests) {
            self.controllers.refused.add(self.csr.name.clone());
            return Ok(());
        }
        let decision = self.decision(Outcome::Failed, VALIDATION_FAILURE);
        let message = decision.failed.map_or("", |check| &check.detail);
        let status = self.contents.status.with_condition("Failed", VALIDATION_FAILURE, message);
        self.write("/status", &status, decision).await
    }

    async fn sign(&self, ca: &Ca, template: &CertificateTemplate) -> Result<(), Failure> {
        let began = Instant::now();
        let issued = self.controllers.keys.issue(ca, template, self.permit.clone()).await;
        let issued = issued.map_err(|error| {
            self.stall("SigningFailed", &Check::fail("ca", &error, "check the CA"));
            Failure::new(error)
        })?;
        let decision = Decision {
            issued: Some(&issued),
            warning: self.plan.warning(),
            signing_time: began.elapsed(),
            ..self.decision(Outcome::Issued, "Approved")
        };
        let status = self.contents.status.with_certificate(&issued.pem);
        self.write("/status", &status, decision).await
    }

    async fn write(
        &self,
        subresource: &str,
        status: &Status,
        decision: Decision<'_>,
    ) -> Result<(), Failure> {
        let mut unconfirmed = Unconfirmed {
            controller: self.controllers.controller,
            request: &self.csr.name,
            issued: decision.issued,
        };
        let api = &self.controllers.context.client;
        let written = api.update(&self.csr.name, self.contents, subresource, status).await;
        unconfirmed.issued.take_if(|_| !written.as_ref().is_err_and(may_have_arrived));
        match written {
            Ok(Written::Yes) => self.record(decision),
            Ok(Written::Outdated) => {}
            Err(error) => return self.call_failed(&error),
        }
        Ok(())
    }

    /// An outage ends by itself, but a refusal needs a person, and waits for one among the refused.
    fn call_failed(&self, error: &kube::Error) -> Result<(), Failure> {
        if is_refusal(error) {
            self.stall(
                "CallRefused",
                &Check::fail("api-server", error_chain(error), REFUSED_CALL_REMEDY),
            );
            if !matches!(self.lane, Lane::Refused) {
                self.controllers.refused.add(self.csr.name.clone());
                return Ok(());
            }
        }
        Err(Failure::of(error))
    }

    fn stall(&self, reason: &'static str, cause: &Check) {
        *self.open.stall.lock() = Some(cause.clone());
        let decision = Decision { failed: Some(cause), ..self.decision(Outcome::Stalled, reason) };
        self.controllers.record(&decision);
    }

    fn decision(&self, outcome: Outcome, reason: &'static str) -> Decision<'_> {
        Decision {
            subject: self.plan.request.as_ref().map(|request| &request.subject),
            names: self.plan.request.as_ref().map(|request| &request.names),
            failed: self.plan.checks.first_failure(),
            rules_applied: self.plan.checks.iter().len(),
            validation_time: self.planning_time,
            ..Decision::new(About::csr(self.csr), outcome, reason)
        }
    }

    fn record(&self, decision: Decision<'_>) {
        *self.open.stall.lock() = None;
        self.controllers.record(&decision);
    }
}
