//! Certificate requests and signers, as text.

use purser_proto::certs::v1::{
    CertificateRequest, ExplainRequestResponse, GetSummaryResponse, ListRequestsResponse,
    RequestState, RotationPhase, SignerSummary,
};

use crate::output;

pub fn requests(listed: &ListRequestsResponse, now: i64) -> String {
    let table = request_table(listed, now);
    match output::printable(&listed.pod_requests_problem).as_str() {
        "" => table,
        problem => format!("{table}\n\nPods' requests may be missing: {problem}"),
    }
}

fn request_table(listed: &ListRequestsResponse, now: i64) -> String {
    if listed.requests.is_empty() {
        return "No certificate requests.".into();
    }
    let row = |request: &CertificateRequest| {
        let age = request
            .create_time
            .map_or_else(|| "-".into(), |time| purser_api_helpers::span_text(now - time.seconds));
        let detail = match request.expire_time {
            Some(_) if request.reason.is_empty() => {
                format!("expires {}", output::time(request.expire_time))
            }
            _ => request.reason.clone(),
        };
        [&request.name, &age, &request.signer_name, &request.requester, state(request), &detail]
            .map(String::from)
    };
    output::table(
        ["NAME", "AGE", "SIGNER", "REQUESTER", "STATE", "DETAIL"],
        listed.requests.iter().map(row),
    )
}

pub fn signers(summary: &GetSummaryResponse) -> String {
    let row = |signer: &SignerSummary| {
        let count = |state| {
            let found = signer.requests.iter().find(|count| count.state() == state);
            found.map_or(0, |found| found.count).to_string()
        };
        let signs = match (signer.signs, signer.ready) {
            (false, _) => "no",
            (true, true) => "yes",
            (true, false) => "stalled",
        };
        let phase = match signer.rotation.map(|it| it.phase()) {
            Some(RotationPhase::Steady) => "Steady",
            Some(RotationPhase::Publishing) => "Publishing",
            Some(RotationPhase::Retiring) => "Retiring",
            Some(RotationPhase::Unspecified) | None => "-",
        };
        let problems =
            [&signer.problem].into_iter().filter(|it| !it.is_empty()).chain(&signer.warnings);
        [
            signer.signer_name.clone(),
            if signer.approves { "yes" } else { "no" }.into(),
            signs.into(),
            output::time(signer.ca_expire_time),
            phase.into(),
            count(RequestState::Pending),
            count(RequestState::Approved),
            Vec::from_iter(problems.map(String::as_str)).join("; "),
        ]
    };
    let headings = [
        "SIGNER",
        "APPROVES",
        "SIGNS",
        "CA EXPIRES",
        "ROTATION",
        ">PENDING",
        ">UNSIGNED",
        "PROBLEM",
    ];
    output::table(headings, summary.signers.iter().map(row))
}

pub fn explanation(explained: &ExplainRequestResponse) -> String {
    let request = explained.request.clone().unwrap_or_default();
    let time = |time: Option<_>| time.map(|time| output::time(Some(time))).unwrap_or_default();
    let facts = [
        ("Name", request.name.clone()),
        ("State", state(&request).into()),
        ("Signer", request.signer_name.clone()),
        ("Requester", request.requester.clone()),
        ("Pod", request.pod.clone()),
        ("Subject", explained.subject.clone()),
        ("Names", explained.names.join(", ")),
        ("Usages", explained.usages.join(", ")),
        ("Key", explained.key_type.clone()),
        ("Expires", time(request.expire_time)),
        ("Deleted at", time(request.delete_time)),
        ("Warning", explained.warnings.join(" ")),
    ];
    let facts = output::facts(&facts);
    let rows = explained.checks.iter().flat_map(|check| {
        let result = if check.passed { "pass" } else { "FAIL" };
        let remedy = [String::new(), String::new(), format!("To fix: {}.", check.remedy)];
        let finding = [check.rule.clone(), result.into(), check.detail.clone()];
        [Some(finding), (!check.passed).then_some(remedy)]
    });
    format!("{facts}\n\n{}", output::table(["RULE", "RESULT", "DETAIL"], rows.flatten()))
}

fn state(request: &CertificateRequest) -> &'static str {
    match request.state() {
        RequestState::Pending => "Pending",
        RequestState::Approved => "Approved",
        RequestState::Issued => "Issued",
        RequestState::Denied => "Denied",
        RequestState::Failed => "Failed",
        RequestState::Unspecified => "Unknown",
    }
}

#[cfg(test)]
mod tests {
    use purser_proto::certs::v1::Check;

    use super::*;

    fn pending() -> CertificateRequest {
        CertificateRequest {
            name: "csr-\x1b[2J".into(),
            signer_name: "kubernetes.io/kubelet-serving".into(),
            requester: "system:node:a".into(),
            state: RequestState::Pending.into(),
            create_time: Some(prost_types::Timestamp { seconds: 700, nanos: 0 }),
            reason: "10.0.0.2 belongs to the node b".into(),
            ..CertificateRequest::default()
        }
    }

    #[test]
    fn requests_are_listed_with_why_they_wait() {
        let issued = CertificateRequest {
            name: "done".into(),
            state: RequestState::Issued.into(),
            reason: String::new(),
            expire_time: Some(prost_types::Timestamp { seconds: 86_400, nanos: 0 }),
            ..pending()
        };
        let listed =
            ListRequestsResponse { requests: vec![pending(), issued], ..Default::default() };
        insta::assert_snapshot!(requests(&listed, 1000));
    }

    #[test]
    fn a_failed_rule_is_followed_by_its_remedy() {
        let check = |rule: &str, detail: &str, remedy: &str| Check {
            rule: rule.into(),
            passed: remedy.is_empty(),
            detail: detail.into(),
            remedy: remedy.into(),
        };
        insta::assert_snapshot!(explanation(&ExplainRequestResponse {
            request: Some(pending()),
            subject: r#"O="system:nodes", CN="system:node:a""#.into(),
            names: vec!["DNS:a".into(), "IP:10.0.0.2".into()],
            usages: vec!["server auth".into()],
            key_type: "ECDSA-P256".into(),
            warnings: Vec::new(),
            checks: vec![
                check("node-exists", "the Node exists", ""),
                check("node-address", "10.0.0.2 belongs to the node b", "take it off the node"),
            ],
        }));
    }
}
