//! Signers, the requests that wait for them, and what they have issued.

use std::sync::Arc;

use maud::{Markup, html};
use purser_api_helpers::span_text;
use purser_proto::certs::v1::certs_service_client::CertsServiceClient;
use purser_proto::certs::v1::{
    CertificateRequest, GetSummaryRequest, ListRequestsRequest, ListRequestsResponse, RequestState,
    RotationPhase, SignerSummary,
};
use purser_proto::stats::v1::record_service_client::RecordServiceClient;
use purser_proto::stats::v1::{IssuedCertificate, ListCertificatesRequest};

use crate::console::list::{Cell, Table};
use crate::console::page::{Fetched, Page, show};
use crate::console::parts::{Tone, badge, card, count, coverage, facts, problem, time, wide_card};
use crate::sources::ServiceName;

const WAITING: [RequestState; 2] = [RequestState::Pending, RequestState::Approved];
const EXPIRES_SOON_SECONDS: i64 = 30 * 86_400;
/// One page of either API, so that a flood does not cost the whole view.
const MAX_ROWS: u32 = 1000;

pub(in crate::console) async fn list(page: Arc<Page>) -> Markup {
    let (signers, requests) = tokio::join!(fetch_signers(&page), waiting_card(&page, ""));
    let signers = show(&signers, |it| table(&page, it.iter()).browse(&page.url, "Signer"));
    html! { (wide_card("signers", "", signers)) (wide_card("certificates", "Requests that wait", requests)) }
}

pub(super) async fn cards(page: &Page) -> Markup {
    let (signers, requests) = tokio::join!(fetch_signers(page), waiting_card(page, ""));
    let signers = show(&signers, |it| {
        table(page, it.iter().filter(|it| it.signs))
            .sorted("CA")
            .first_rows(&page.url.to("signers", &[]), "signers")
    });
    html! { (card("certificates", "Certificate requests that wait", requests)) (card("signers", "Signers", signers)) }
}

pub(in crate::console) async fn one(page: Arc<Page>) -> Markup {
    let name = page.url.get("name");
    let (signers, requests, issued) =
        tokio::join!(fetch_signers(&page), waiting_card(&page, name), issued(&page, name));
    let summary = show(&signers, |all| match all.iter().find(|it| it.signer_name == name) {
        Some(signer) => summary(&page, signer),
        None => problem("csr-signer knows no such signer."),
    });
    html! { (wide_card("signer", "", summary)) (wide_card("certificates", "Requests that wait", requests)) (wide_card("issued", "Certificates valid in this range", issued)) }
}

pub(in crate::console) async fn requests(page: Arc<Page>) -> Markup {
    let found = fetch_waiting(&page, page.url.get("signer")).await;
    wide_card(
        "certificates",
        "Requests that wait",
        show(&found, |it| html! { (waiting(&page, it).browse(&page.url, "-For")) (remarks(it)) }),
    )
}

async fn fetch_signers(page: &Page) -> Fetched<Vec<SignerSummary>> {
    page.ask(ServiceName::Certs, |channel| async {
        Ok(CertsServiceClient::new(channel)
            .get_summary(GetSummaryRequest {})
            .await?
            .into_inner()
            .signers)
    })
    .await
}

async fn fetch_waiting(page: &Page, signer: &str) -> Fetched<ListRequestsResponse> {
    page.ask_personal(ServiceName::Certs, |channel| {
        let request = ListRequestsRequest { page_size: MAX_ROWS as i32, signer_name: signer.into(), states: WAITING.map(Into::into).into(), ..Default::default() };
        async move { Ok(CertsServiceClient::new(channel).list_requests(request).await?.into_inner()) }
    })
    .await
}

async fn waiting_card(page: &Page, signer: &str) -> Markup {
    let all = page.url.to("requests", &[("signer", signer)]);
    show(
        &fetch_waiting(page, signer).await,
        |it| html! { (waiting(page, it).sorted("-For").first_rows(&all, "requests")) (remarks(it)) },
    )
}

fn waiting(page: &Page, found: &ListRequestsResponse) -> Table<3> {
    let row = |it: &CertificateRequest| {
        let age = it.create_time.map_or(0, |it| page.now - it.seconds);
        [
            Cell::text(&it.name).detailed(&it.requester),
            Cell::text(&it.reason).detailed(&it.signer_name),
            Cell::number(age as f64, span_text(age)),
        ]
    };
    Table {
        headings: ["Request", "Why", ">For"],
        rows: found.requests.iter().map(row).collect(),
        if_empty: "No request is waiting.",
    }
}

fn remarks(found: &ListRequestsResponse) -> Markup {
    html! {
        (problem(&found.pod_requests_problem))
        @if !found.next_page_token.is_empty() { p.problem { "Only the first " (count(found.requests.len() as u64)) " by name are read; " code { "purser csr" } " has all." } }
    }
}

async fn issued(page: &Page, signer: &str) -> Markup {
    let fetch = |channel| {
        let text = page.url.get("q").split_whitespace().next().map(String::from);
        let request = ListCertificatesRequest {
            range: Some(page.range),
            signer: Some(signer.into()),
            text,
            page_size: MAX_ROWS,
            ..Default::default()
        };
        async move {
            Ok(RecordServiceClient::new(channel).list_certificates(request).await?.into_inner())
        }
    };
    let row = |it: &IssuedCertificate| {
        let names = [&it.subject].into_iter().chain(&it.names).filter(|it| !it.is_empty()).cloned();
        [
            Cell::text(Vec::from_iter(names).join(", ")).detailed(&it.serial),
            Cell::text(&it.request).detailed(&it.requester),
            Cell::time(it.issue_time),
            Cell::time(it.expire_time),
        ]
    };
    show(&page.ask_personal(ServiceName::Stats, fetch).await, |found| {
        let table = Table {
            headings: ["Certificate", "Request", ">Issued", ">Expires"],
            rows: found.certificates.iter().map(row).collect(),
            if_empty: "None is recorded.",
        };
        html! {
            (table.browse(&page.url, "-Issued"))
            @if !found.next_page_token.is_empty() { p.problem { "Only those that expire last are read. Search, or use " code { "purser csr issued" } "." } }
            (coverage(None, &found.notes, &found.damaged))
        }
    })
}

fn table<'a>(page: &Page, signers: impl Iterator<Item = &'a SignerSummary>) -> Table<3> {
    let row = |it: &SignerSummary| {
        let name =
            Cell::text(&it.signer_name).linked(page.url.to("signer", &[("name", &it.signer_name)]));
        let waiting = it
            .requests
            .iter()
            .filter(|it| WAITING.contains(&it.state()))
            .map(|it| it.count)
            .sum::<u64>();
        let problems = Vec::from_iter(
            [&it.problem].into_iter().chain(&it.warnings).filter(|it| !it.is_empty()).cloned(),
        );
        let urgency =
            it.ca_expire_time.filter(|_| problems.is_empty()).map_or(0.0, |it| it.seconds as f64);
        [
            name.detailed(problems.join("; ")),
            Cell::number(waiting as f64, count(waiting)),
            Cell::number(urgency, "").drawn(expiry(it, page.now)),
        ]
    };
    Table {
        headings: ["Signer", ">Waiting", ">CA"],
        rows: signers.map(row).collect(),
        if_empty: "csr-signer signs for none.",
    }
}

fn summary(page: &Page, signer: &SignerSummary) -> Markup {
    let rotation = signer.rotation.as_ref();
    let phase = match rotation.map(|it| it.phase()) {
        Some(RotationPhase::Steady) => "one CA signs and is trusted",
        Some(RotationPhase::Publishing) => "publishing the next CA",
        Some(RotationPhase::Retiring) => "retiring the old CA",
        Some(RotationPhase::Unspecified) | None => "",
    };
    html! {
        (facts([
            ("CA", expiry(signer, page.now)),
            ("Approves", html! { @if signer.approves { "yes" } @else { "no" } }),
            ("Rotation", html! { (phase) }),
            ("Next step", time(rotation.and_then(|it| it.next_step_time))),
            ("Oldest request that waits", time(signer.oldest_pending_time)),
        ]))
        @for it in [&signer.problem].into_iter().chain(&signer.warnings) { (problem(it)) }
    }
}

fn expiry(signer: &SignerSummary, now: i64) -> Markup {
    let Some(left) = signer.ca_expire_time.filter(|_| signer.ready).map(|it| it.seconds - now)
    else {
        return if signer.signs {
            badge(Tone::Bad, "cannot sign")
        } else {
            badge(Tone::Neutral, "not signed here")
        };
    };
    let will_last = left > EXPIRES_SOON_SECONDS || signer.rotation.is_some_and(|it| it.managed);
    let is_fine = will_last && signer.problem.is_empty() && signer.warnings.is_empty();
    badge(
        if is_fine { Tone::Good } else { Tone::Warning },
        &format!("expires in {}", span_text(left)),
    )
}
