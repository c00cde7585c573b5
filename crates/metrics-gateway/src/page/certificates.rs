//! Certificate requests that wait, and why; and the CAs.

use maud::{Markup, html};
use purser_api_helpers::span_text;
use purser_proto::certs::v1::certs_service_client::CertsServiceClient;
use purser_proto::certs::v1::{
    CertificateRequest, GetSummaryRequest, ListRequestsRequest, RequestState, SignerSummary,
};
use purser_service::Channel;
use tonic::Status;

use super::parts::{Fetched, ROWS, Tone, badge, more};

const WAITING: [RequestState; 2] = [RequestState::Pending, RequestState::Approved];
const EXPIRES_SOON_SECONDS: i64 = 30 * 86_400;

pub(super) struct Requests {
    oldest: Vec<CertificateRequest>,
    total: usize,
    signers: Vec<SignerSummary>,
}

/// Only the first thousand by name are compared, so that a flood does not cost the whole card.
pub(super) async fn fetch(channel: Channel) -> Result<Requests, Status> {
    let mut client = CertsServiceClient::new(channel);
    let states = WAITING.map(Into::into).into();
    let request = ListRequestsRequest { page_size: 1000, states, ..Default::default() };
    let mut oldest = client.list_requests(request).await?.into_inner().requests;
    oldest.sort_by_key(|request| request.create_time.map(|time| time.seconds));
    oldest.truncate(ROWS);

    let mut signers = client.get_summary(GetSummaryRequest {}).await?.into_inner().signers;
    let counts = signers.iter().flat_map(|signer| &signer.requests);
    let total = counts.filter(|it| WAITING.contains(&it.state())).map(|it| it.count as usize).sum();
    signers.retain(|signer| signer.signs);
    signers.sort_by_key(|it| (it.problem.is_empty(), it.ca_expire_time.map(|time| time.seconds)));
    Ok(Requests { oldest, total, signers })
}

pub(super) fn card(requests: &Fetched<Requests>, now: i64) -> Markup {
    html! {
        section.card #certificates {
            div.title { h2 { "Pending certificate requests" } }
            (requests.show(|it| html! { (waiting(it, now)) (authorities(&it.signers, now)) }))
        }
    }
}

fn waiting(requests: &Requests, now: i64) -> Markup {
    if requests.oldest.is_empty() {
        return html! { p.empty { "No request is waiting." } };
    }
    html! {
        table {
            thead { tr { th { "Request" } th { "Why" } th.number { "For" } } }
            tbody { @for request in &requests.oldest { tr {
                td.request { div.name { (request.name) } div.detail { (request.requester) } }
                td { div { (request.reason) } div.detail { (request.signer_name) } }
                td.number { (request.create_time.map_or("–".into(), |time| span_text(now - time.seconds))) }
            } } }
        }
        (more(requests.total, "requests"))
    }
}

fn authorities(signers: &[SignerSummary], now: i64) -> Markup {
    html! {
        @if !signers.is_empty() {
            table {
                thead { tr { th { "Signer" } th.number { "CA" } } }
                tbody { @for signer in signers.iter().take(ROWS) { tr {
                    td { (signer.signer_name) div.detail { (signer.problem) } @for it in &signer.warnings { div.detail { (it) } } }
                    td.number { (expiry(signer, now)) }
                } } }
            }
            (more(signers.len(), "signers"))
        }
    }
}

fn expiry(signer: &SignerSummary, now: i64) -> Markup {
    let Some(left) = signer.ca_expire_time.filter(|_| signer.ready).map(|it| it.seconds - now)
    else {
        return badge(Tone::Bad, "cannot sign");
    };
    let will_last = left > EXPIRES_SOON_SECONDS || signer.rotation.is_some_and(|it| it.managed);
    let is_fine = will_last && signer.problem.is_empty() && signer.warnings.is_empty();
    badge(
        if is_fine { Tone::Good } else { Tone::Warning },
        &format!("expires in {}", span_text(left)),
    )
}
