//! PodCertificateRequests, as they are listed and explained.

use std::sync::Arc;

use purser_certs_core::{PodPlan, quote};
use purser_controller::ObjectKey;
use purser_proto::certs::v1 as proto;
use tonic::Status;

use super::explain::explained;
use super::time;
use crate::context::Context;
use crate::pod_request::PodRequest;

/// Why the cache may lack requests.
pub(super) fn problem(context: &Context) -> Option<String> {
    let state = context.custom.as_ref()?.pods.cache.state();
    state.problem().map(String::from)
}

pub(super) fn describe(
    context: &Context,
    key: &ObjectKey,
    request: &PodRequest,
) -> proto::CertificateRequest {
    let reason = match request.is_pending().then(|| plan(context, key, request)) {
        None => request.verdict.clone(),
        Some(plan) => (plan.checks.first_failure())
            .map_or_else(|| "it is in csr-signer's queue".into(), |check| check.detail.clone()),
    };
    proto::CertificateRequest {
        name: key.to_string(),
        signer_name: request.signer_name.clone(),
        requester: request.requester(&key.namespace),
        state: request.state.into(),
        create_time: request.created.map(time),
        reason,
        expire_time: request.expires.map(time),
        delete_time: None,
        pod: request.pod.clone(),
    }
}

pub(super) fn explain(
    context: &Context,
    key: &ObjectKey,
) -> Result<proto::ExplainRequestResponse, Status> {
    if let Some(problem) = problem(context) {
        return Err(Status::unavailable(format!("cannot watch pods' requests: {problem}")));
    }
    let (key, request) = find(context, key).ok_or_else(|| {
        Status::not_found(match context.custom {
            Some(_) => format!(
                "{} is no PodCertificateRequest, and no pod with one; for a pod that exists, check its kubelet's feature gates",
                quote(&key.to_string())
            ),
            None => "without --signer-domains, csr-signer watches no pods' requests".into(),
        })
    })?;
    let plan = plan(context, &key, &request);
    Ok(proto::ExplainRequestResponse {
        request: Some(describe(context, &key, &request)),
        subject: String::new(),
        names: plan.names.labelled().collect(),
        usages: plan.usages.iter().map(ToString::to_string).collect(),
        key_type: request
            .public_key
            .as_ref()
            .map(|it| it.key_type().to_string())
            .unwrap_or_default(),
        checks: explained(request.state, &request.verdict, &plan.checks),
        warnings: Vec::new(),
    })
}

/// The request of this name, or else the newest of the pod of this name.
fn find(context: &Context, wanted: &ObjectKey) -> Option<(ObjectKey, Arc<PodRequest>)> {
    context.pod_requests(|all| {
        (all.range(ObjectKey::new(&wanted.namespace, "")..))
            .take_while(|(key, _)| key.namespace == wanted.namespace)
            .filter(|(key, request)| *key == wanted || request.pod == *wanted.name)
            .max_by_key(|(key, request)| (*key == wanted, request.created))
            .map(|(key, request)| (key.clone(), request.clone()))
    })
}

fn plan(context: &Context, key: &ObjectKey, request: &PodRequest) -> PodPlan {
    let mut plan = context.plan_pod(&key.namespace, request);
    plan.checks.append(request.stall.lock().as_deref().cloned().into_iter().collect());
    plan
}
