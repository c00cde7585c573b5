//! Carries out the plan for one request.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use purser_certs_core::node_client::Permission;
use purser_certs_core::{Check, IssueError, Issued, Order, SignError};
use purser_controller::Failure;
use purser_proto::certs::v1::{Outcome, RequestState};
use purser_service::error_chain;

use super::Controllers;
use crate::audit::{Decision, Unconfirmed};
use crate::client::{Written, is_refusal, may_have_arrived};
use crate::csr::{Csr, Open, Status};
use crate::plan::{Plan, Step};
use crate::signers::{Ca, Signing};

/// The stock controllers' reasons.
const AUTO_APPROVED: &str = "AutoApproved";
const VALIDATION_FAILURE: &str = "SignerValidationFailure";
const NOT_APPROVED: &str = "NotApproved";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    First,
    Refused,
}

struct Job<'a> {
    controllers: &'a Controllers<'a>,
    lane: Lane,
    csr: &'a Csr,
    open: &'a Open,
    plan: Plan,
    planning_time: Duration,
}

impl Controllers<'_> {
    pub(super) async fn decide(&self, name: String, lane: Lane) -> Result<(), Failure> {
        let Some(csr) = self.context.request(&name) else { return Ok(()) };
        let Some(open) = csr.open.as_ref().filter(|_| self.is_ours(&csr)) else { return Ok(()) };
        let began = Instant::now();
        let plan = Plan::new(self.context, &open.spec, csr.state == RequestState::Approved);
        Job { controllers: self, lane, csr: &csr, open, plan, planning_time: began.elapsed() }
            .run()
            .await
    }

    fn is_ours(&self, csr: &Csr) -> bool {
        self.context.signers().configs.get(&csr.signer_name).is_some_and(|config| match csr.state {
            RequestState::Pending => self.context.approves(config),
            _ => config.signing != Signing::Off,
        })
    }
}

impl Job<'_> {
    async fn run(mut self) -> Result<(), Failure> {
        if let Step::Authorize(sufficient) = self.plan.step
            && let Err(error) = self.authorize(sufficient).await
        {
            return self.call_failed(error);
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
            Step::Sign { ca, longest } => return self.sign(ca, *longest).await,
        }
        Ok(())
    }

    async fn authorize(&mut self, sufficient: &[Permission]) -> kube::Result<()> {
        let (controllers, spec) = (self.controllers, &self.open.spec);
        let held = controllers
            .refusals
            .permission_held(&controllers.context.client, spec, sufficient)
            .await?;
        self.plan.authorized(spec, sufficient, held);
        Ok(())
    }

    /// Nothing tells us when a role is bound, so a refusal is tried again.
    fn await_authorization(&self) -> Result<(), Failure> {
        self.record(self.decision(Outcome::Refused, NOT_APPROVED));
        if self.lane == Lane::Refused {
            return Err(Failure::ignorable("the requester is not authorized"));
        }
        self.controllers.refused.add(self.csr.name.clone());
        Ok(())
    }

    async fn approve(&self, message: &str) -> Result<(), Failure> {
        let status = self.open.status.with_condition("Approved", AUTO_APPROVED, message);
        let decision = Decision { message, ..self.decision(Outcome::Approved, AUTO_APPROVED) };
        self.write("/approval", &status, decision).await
    }

    async fn fail(&self) -> Result<(), Failure> {
        if self.lane == Lane::First {
            self.controllers.refused.add(self.csr.name.clone());
            return Ok(());
        }
        let decision = self.decision(Outcome::Failed, VALIDATION_FAILURE);
        let message = decision.failed.map_or("", |check| &check.detail);
        let status = self.open.status.with_condition("Failed", VALIDATION_FAILURE, message);
        self.write("/status", &status, decision).await
    }

    async fn sign(&self, ca: &Ca, longest: Duration) -> Result<(), Failure> {
        let began = Instant::now();
        let issued = self.issue(ca, longest).await.inspect_err(|error| {
            self.stall("SigningFailed", &Check::fail("ca", error.to_string(), "check the CA"));
        })?;
        let decision = Decision {
            issued: Some(&issued),
            signing_time: began.elapsed(),
            ..self.decision(Outcome::Issued, "Approved")
        };
        let status = self.open.status.with_certificate(&issued.pem);
        self.write("/status", &status, decision).await
    }

    async fn issue(&self, ca: &Ca, longest_lifetime: Duration) -> Result<Issued, IssueError> {
        let stopped = |why: String| IssueError::from(SignError(why));
        let request = self.plan.request.clone().ok_or_else(|| stopped("nothing to sign".into()))?;
        let (authority, usages) = (ca.0.clone(), self.plan.usages.clone());
        let seconds =
            self.open.spec.expiration_seconds.map(|seconds| seconds.max(0).unsigned_abs());
        let issue = move || {
            authority.issue(&Order {
                request: &request,
                usages: &usages,
                requested_lifetime: seconds.map(|seconds| Duration::from_secs(seconds.into())),
                longest_lifetime,
                now: Timestamp::now(),
                serial: rand::random(),
            })
        };
        if ca.0.is_quick() {
            return issue();
        }
        tokio::task::spawn_blocking(issue).await.map_err(|error| stopped(error.to_string()))?
    }

    async fn write(
        &self,
        subresource: &str,
        status: &Status,
        decision: Decision<'_>,
    ) -> Result<(), Failure> {
        let mut unconfirmed = Unconfirmed { request: &self.csr.name, issued: decision.issued };
        let api = &self.controllers.context.client;
        let written = api.update(&self.csr.name, self.open, subresource, status).await;
        unconfirmed.issued.take_if(|_| !written.as_ref().is_err_and(may_have_arrived));
        match written {
            Ok(Written::Yes) => self.record(decision),
            Ok(Written::Outdated) => {}
            Err(error) => return self.call_failed(error),
        }
        Ok(())
    }

    /// An outage mends itself, but a refusal needs a person, and waits for one among the refused.
    fn call_failed(&self, error: kube::Error) -> Result<(), Failure> {
        if is_refusal(&error) {
            let remedy =
                "check csr-signer's roles, the cluster's admission policies and the request's size";
            self.stall("CallRefused", &Check::fail("api-server", error_chain(&error), remedy));
            if self.lane == Lane::First {
                self.controllers.refused.add(self.csr.name.clone());
                return Ok(());
            }
        }
        Err(error.into())
    }

    fn stall(&self, reason: &'static str, cause: &Check) {
        *self.open.stall.lock() = Some(cause.clone());
        let decision = Decision { failed: Some(cause), ..self.decision(Outcome::Stalled, reason) };
        decision.record(self.controllers.context, self.controllers.controller);
    }

    fn decision(&self, outcome: Outcome, reason: &'static str) -> Decision<'_> {
        Decision {
            request: self.plan.request.as_ref(),
            failed: self.plan.checks.first_failure(),
            rules_applied: self.plan.checks.iter().len(),
            validation_time: self.planning_time,
            ..Decision::new(self.csr, outcome, reason)
        }
    }

    fn record(&self, decision: Decision<'_>) {
        *self.open.stall.lock() = None;
        decision.record(self.controllers.context, self.controllers.controller);
    }
}
