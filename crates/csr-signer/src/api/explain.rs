//! One request's plan, rule by rule.

use purser_certs_core::{Check, Checks, Step, quote};
use purser_controller::ObjectKey;
use purser_kubernetes_core::is_dns_label;
use purser_proto::certs::v1::{self as proto, RequestState};
use purser_service::error_chain;
use tonic::Status;

use super::list::describe;
use super::pod_requests;
use crate::context::Context;
use crate::controllers::permission_held;
use crate::csr::Csr;

pub(super) async fn request(
    context: &Context,
    name: &str,
) -> Result<proto::ExplainRequestResponse, Status> {
    if let Some((namespace, name)) = name.split_once('/').filter(|(it, _)| is_dns_label(it)) {
        return pod_requests::explain(context, &ObjectKey::new(namespace, name));
    }
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(Status::invalid_argument(format!(
            "{} is not the name of a request",
            quote(name)
        )));
    }
    // Read afresh, since the cache drops a request's contents once it is settled.
    let object = context.explaining.get(name).await.map_err(api_error)?;
    let (spec, csr) = (object.spec.clone(), Csr::new(object, false));
    let mut plan = context.plan(&spec, csr.state);
    if let Step::Authorize(sufficient) = plan.step {
        let held =
            permission_held(&context.explaining, &spec, sufficient).await.map_err(api_error)?;
        plan.authorized(&spec.username, sufficient, held);
    }
    plan.verify();
    if let Some(cached) = context.request(name).filter(|cached| **cached == csr) {
        plan.checks.append(cached.last_stall());
    }
    let request = plan.request.as_ref();
    Ok(proto::ExplainRequestResponse {
        request: Some(describe(context, &csr, csr.open.as_ref().map(|_| &plan))),
        subject: request.map(|request| request.subject.to_string()).unwrap_or_default(),
        names: request.iter().flat_map(|request| request.names.labelled()).collect(),
        key_type: request
            .map(|request| request.public_key.key_type().to_string())
            .unwrap_or_default(),
        usages: spec.usages,
        checks: explained(csr.state, &csr.verdict, &plan.checks),
        warnings: Vec::from_iter(plan.warning().map(String::from)),
    })
}

pub(super) fn explained(state: RequestState, verdict: &str, checks: &Checks) -> Vec<proto::Check> {
    let settled = match state {
        RequestState::Denied => Some("denied"),
        RequestState::Failed => Some("marked Failed"),
        _ => None,
    };
    let settled = settled.map(|how| {
        Check::fail(
            "state",
            format!("it was {how}: {verdict}"),
            "that is final, so make a new request",
        )
    });
    let convert = |check: &Check| proto::Check {
        rule: check.rule.to_owned(),
        passed: check.passed(),
        detail: check.detail.clone(),
        remedy: check.remedy.clone().unwrap_or_default(),
    };
    // Today's CA has no bearing on a request that is settled.
    let is_open = matches!(state, RequestState::Pending | RequestState::Approved);
    let applies = |check: &&Check| is_open || !matches!(check.rule, "ca" | "lifetime");
    checks.iter().filter(applies).chain(&settled).map(convert).collect()
}

fn api_error(error: kube::Error) -> Status {
    match &error {
        kube::Error::Api(status) if status.code == 404 => Status::not_found(error_chain(&error)),
        _ => Status::unavailable(error_chain(&error)),
    }
}
