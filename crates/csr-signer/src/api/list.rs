//! Requests a page at a time, each with why it waits.

use std::ops::Bound;

use purser_certs_core::{Plan, Step, signer_check};
use purser_controller::ObjectKey;
use purser_proto::certs::v1 as proto;
use tonic::Status;

use super::time;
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
    let after = (Bound::Excluded(ObjectKey::new("", &query.page_token)), Bound::Unbounded);
    let found: Vec<_> = context.requests.read(|all| {
        let wanted = all.range(after).map(|(_, csr)| csr).filter(|csr| is_wanted(query, csr));
        wanted.take(size + 1).cloned().collect()
    });
    let mut page = proto::ListRequestsResponse::default();
    let mut bytes = 0;
    for csr in &found {
        let is_full = page.requests.len() == size || bytes > PAGE_BYTES;
        if let Some(last) = page.requests.last().filter(|_| is_full) {
            page.next_page_token = last.name.clone();
            break;
        }
        let plan = csr.open.as_ref().and_then(|open| open.contents.as_ref()).map(|contents| {
            let mut plan = context.plan(&contents.spec, csr.state);
            plan.checks.append(csr.last_stall());
            plan
        });
        let listed = describe(context, csr, plan.as_ref());
        bytes += listed.name.len() + listed.requester.len() + listed.reason.len();
        page.requests.push(listed);
    }
    Ok(page)
}

fn is_wanted(query: &proto::ListRequestsRequest, csr: &Csr) -> bool {
    (query.signer_name.is_empty() || query.signer_name == csr.signer_name)
        && (query.states.is_empty() || query.states.contains(&csr.state.into()))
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
    }
}
