//! Signs or denies one PodCertificateRequest, as its plan says.

use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::Timestamp;
use purser_certs_core::{Ca, CertificateTemplate, Check, PodPlan, PodStep};
use purser_controller::{Failure, ObjectKey};
use purser_proto::certs::v1::Outcome;
use purser_service::{Shutdown, error_chain};
use serde_json::Value;

use super::keys::KeyPermit;
use super::{Controllers, Lane, REFUSED_CALL_REMEDY, Turn};
use crate::audit::{About, Decision, Unconfirmed};
use crate::client::{Written, is_refusal, may_have_arrived};
use crate::pod_request::{PodRequest, PodRequests, denied_status, issued_status};

struct Job<'a> {
    controllers: &'a Controllers<'a>,
    pods: &'a PodRequests,
    lane: Lane,
    key: &'a ObjectKey,
    request: &'a PodRequest,
    plan: PodPlan,
    planning_time: Duration,
}

impl Controllers<'_> {
    pub(super) async fn decide_pod(&self, key: ObjectKey, lane: Lane) -> Result<(), Failure> {
        let Some(pods) = self.context.custom.as_ref().map(|it| &it.pods) else { return Ok(()) };
        let Some(request) = pods.cache.get(&key).filter(|it| it.is_pending()) else {
            return Ok(());
        };
        let began = Instant::now();
        let plan = self.context.plan_pod(&key.namespace, &request);
        let (key, request, planning_time) = (&key, &*request, began.elapsed());
        Job { controllers: self, pods, lane, key, request, plan, planning_time }.run().await
    }

    /// Waits for the key that a request needs, and then decides on the request afresh.
    pub(super) async fn sign_pod_in_turn(
        &self,
        key: ObjectKey,
        shutdown: &Shutdown,
    ) -> Result<(), Failure> {
        let found = self.context.pod_requests(|all| all.get(&key).map(|it| it.signer_name.clone()));
        let Some(signer_name) = found else { return Ok(()) };
        match self.await_key(&signer_name, shutdown).await {
            // Boxed, since a whole backlog waits here at once.
            Turn::Now(permit) => {
                return Box::pin(self.decide_pod(key, Lane::Signing(permit))).await;
            }
            Turn::Later => self.pods_signing.add(key),
            Turn::NotReady => self.pods.add(key),
        }
        Ok(())
    }
}

impl Job<'_> {
    async fn run(&self) -> Result<(), Failure> {
        match &self.plan.step {
            PodStep::Wait => {}
            PodStep::Refuse(reason) => self.record(&self.decision(Outcome::Refused, reason)),
            PodStep::Stall(reason) => self.record(&self.decision(Outcome::Stalled, reason)),
            PodStep::Deny(reason) => return self.deny(reason).await,
            PodStep::Sign(ca, template) if ca.0.key().is_quick() => {
                return self.sign(ca, template, None).await;
            }
            PodStep::Sign(ca, template) => match &self.lane {
                Lane::Requests => self.controllers.pods_signing.add(self.key.clone()),
                Lane::Signing(permit) => {
                    return self.sign(ca, template, Some(permit.clone())).await;
                }
                // A request that was refused before takes only a permit that nobody waits for.
                Lane::Refused => {
                    let free = self.controllers.keys.permit(ca).now_or_never().flatten();
                    let free = free.ok_or_else(|| Failure::ignorable("the CA's key is busy"))?;
                    return self.sign(ca, template, Some(free)).await;
                }
            },
        }
        Ok(())
    }

    async fn deny(&self, reason: &'static str) -> Result<(), Failure> {
        let decision = self.decision(Outcome::Failed, reason);
        let message = decision.failed.map(|check| {
            format!("{}. To fix: {}.", check.detail, check.remedy.as_deref().unwrap_or_default())
        });
        let status = denied_status(reason, &message.unwrap_or_default(), Timestamp::now());
        self.write(&status, &decision).await
    }

    async fn sign(
        &self,
        ca: &Ca,
        template: &CertificateTemplate,
        permit: Option<KeyPermit>,
    ) -> Result<(), Failure> {
        let began = Instant::now();
        let issued = self.controllers.keys.issue(ca, template, permit).await.map_err(|error| {
            self.stall("SigningFailed", Check::fail("ca", &error, "check the CA"));
            Failure::new(error)
        })?;
        let decision = Decision {
            issued: Some(&issued),
            signing_time: began.elapsed(),
            ..self.decision(Outcome::Issued, "Issued")
        };
        self.write(&issued_status(&issued, Timestamp::now()), &decision).await
    }

    async fn write(&self, status: &Value, decision: &Decision<'_>) -> Result<(), Failure> {
        let kind = self.pods.kind().await?.ok_or_else(|| Failure::new("the kind is not served"))?;
        let update = self.request.update(self.key, &kind.version, status);
        let name = self.key.to_string();
        let mut unconfirmed = Unconfirmed {
            controller: self.controllers.controller,
            request: &name,
            issued: decision.issued,
        };
        let api = &self.controllers.context.client;
        let written = api.update_pod_request(&kind, self.key, &update).await;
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
            let cause = Check::fail("api-server", error_chain(error), REFUSED_CALL_REMEDY);
            self.stall("CallRefused", cause);
            if !matches!(self.lane, Lane::Refused) {
                self.controllers.pods_refused.add(self.key.clone());
                return Ok(());
            }
        }
        Err(Failure::of(error))
    }

    fn stall(&self, reason: &'static str, cause: Check) {
        self.record(&Decision { failed: Some(&cause), ..self.decision(Outcome::Stalled, reason) });
        *self.request.stall.lock() = Some(cause.into());
    }

    fn decision(&self, outcome: Outcome, reason: &'static str) -> Decision<'_> {
        Decision {
            names: Some(&self.plan.names),
            failed: self.plan.checks.first_failure(),
            rules_applied: self.plan.checks.iter().len(),
            validation_time: self.planning_time,
            ..Decision::new(About::pod_request(self.key, self.request), outcome, reason)
        }
    }

    fn record(&self, decision: &Decision<'_>) {
        *self.request.stall.lock() = None;
        self.controllers.record(decision);
    }
}
