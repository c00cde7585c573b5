//! Requests a page at a time, each with why it waits.

use std::ops::Bound;

use purser_certs_core::{Plan, Step, signer_check};
use purser_controller::ObjectKey;
use purser_proto::certs::v1 as proto;
use tonic::Status;

use super::{pod_requests, time};
use crate::context::Context;
use crate::csr::Csr;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
/// A page ends early past this, well within what clients accept.
const PAGE_BYTES: usize = 1 << 20;

pub(super) fn page(
    context: &Context,
    query: &proto::ListRequestsRequest,
) -> Result<proto::ListRequestsResponse, Status> {
    let size = match usize::try_from(query.page_size) {
        Ok(0) => DEFAULT_PAGE_SIZE,
        Ok(size) => size.min(MAX_PAGE_SIZE),
        Err(_) => return Err(Status::invalid_argument("page_size must not be negative")),
    };
    // A CertificateSigningRequest has no namespace, so it sorts before every pod's request.
    let (namespace, name) = query.page_token.split_once('/').unwrap_or(("", &query.page_token));
    let after = (Bound::Excluded(ObjectKey::new(namespace, name)), Bound::Unbounded);
    let csrs: Vec<_> = context.requests.read(|all| {
        let all = all.range(after.clone()).map(|(_, csr)| csr);
        all.filter(|it| is_wanted(query, &it.signer_name, it.state))
            .take(size + 1)
            .cloned()
            .collect()
    });
    let of_pods: Vec<_> = context.pod_requests(|all| {
        let wanted = all.range(after).filter(|(_, it)| is_wanted(query, &it.signer_name, it.state));
        wanted.take(size + 1 - csrs.len()).map(|(key, it)| (key.clone(), it.clone())).collect()
    });
    let found = (csrs.iter().map(|csr| describe(context, csr, plan(context, csr).as_ref())))
        .chain(of_pods.iter().map(|(key, request)| pod_requests::describe(context, key, request)));

    let pod_requests_problem = pod_requests::problem(context).unwrap_or_default();
    let mut page = proto::ListRequestsResponse { pod_requests_problem, ..Default::default() };
    let mut bytes = 0;
    for listed in found {
        let is_full = page.requests.len() == size || bytes > PAGE_BYTES;
        if let Some(last) = page.requests.last().filter(|_| is_full) {
            page.next_page_token = last.name.clone();
            break;
        }
        bytes += listed.name.len() + listed.requester.len() + listed.reason.len();
        page.requests.push(listed);
    }
    Ok(page)
}

fn plan(context: &Context, csr: &Csr) -> Option<Plan> {
    let mut plan = context.plan(&csr.open.as_ref()?.contents.as_ref()?.spec, csr.state);
    plan.checks.append(csr.last_stall());
    Some(plan)
}

fn is_wanted(
    query: &proto::ListRequestsRequest,
    signer_name: &str,
    state: proto::RequestState,
) -> bool {
    (query.signer_name.is_empty() || query.signer_name == signer_name)
        && (query.states.is_empty() || query.states.contains(&state.into()))
}

/// Describes a request. It has no plan if it is settled, or if its contents are not cached.
pub(super) fn describe(
    context: &Context,
    csr: &Csr,
    plan: Option<&Plan>,
) -> proto::CertificateRequest {
    let reason = match plan.map(|plan| (plan.checks.first_failure(), &plan.step)) {
        None if csr.open.is_none() => csr.verdict.clone(),
        None => {
            match signer_check(&csr.signer_name, context.signers().configs.get(&csr.signer_name)) {
                check if check.passed() => {
                    "it is large, so only `purser csr explain` judges it".to_owned()
                }
                unserved => unserved.detail,
            }
        }
        Some((Some(failure), _)) => failure.detail.clone(),
        Some((None, Step::Authorize(_))) => "the requester has not been authorized".to_owned(),
        Some((None, _)) => "it is in csr-signer's queue".to_owned(),
    };
    let deadline = csr.history.deadline().filter(|_| context.clean_requests);
    proto::CertificateRequest {
        name: csr.name.clone(),
        signer_name: csr.signer_name.clone(),
        requester: csr.requester.clone(),
        state: csr.state.into(),
        create_time: csr.history.created.map(time),
        reason,
        expire_time: csr.history.expires.map(time),
        delete_time: deadline.map(|deadline| time(deadline.at)),
        pod: String::new(),
    }
}
