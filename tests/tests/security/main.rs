//! Who gets in: TLS, each way of proving oneself, each right, and rotation.

mod files;
mod kubernetes;
mod pages;
mod startup;

use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{
    ListPolicyStatsRequest, PolicyStat, RemovePolicyStatsRequest, ReportRequest,
};
use purser_service::{Channel, Credentials};
use purser_tests::Running;
use tonic::Code;

/// What reporting, reading and removing answer. `NotFound` means that the removal was let in.
type Answers = [Code; 3];
const REPORT_ONLY: Answers = [Code::Ok, Code::PermissionDenied, Code::PermissionDenied];
const READ_ONLY: Answers = [Code::PermissionDenied, Code::Ok, Code::PermissionDenied];
const REMOVE_ONLY: Answers = [Code::PermissionDenied, Code::PermissionDenied, Code::NotFound];
const NO_RIGHTS: Answers = [Code::PermissionDenied; 3];
const UNKNOWN: Answers = [Code::Unauthenticated; 3];

fn https(service: &Running) -> String {
    format!("https://{}", service.grpc)
}

fn connect(service: &Running, credentials: &Credentials) -> Channel {
    credentials.channel(&https(service).parse().unwrap()).unwrap()
}

fn report(sender: &str) -> ReportRequest {
    let stats = vec![PolicyStat { policy: "p".into(), ..Default::default() }];
    ReportRequest { sender: sender.into(), sequence: 1, stats, ..Default::default() }
}

async fn answers(channel: &Channel) -> Answers {
    let mut client = StatsServiceClient::new(channel.clone());
    let removal = RemovePolicyStatsRequest { policy: "absent".into(), ..Default::default() };
    [
        client.report(report("")).await.err(),
        client.list_policy_stats(ListPolicyStatsRequest::default()).await.err(),
        client.remove_policy_stats(removal).await.err(),
    ]
    .map(|error| error.map_or(Code::Ok, |status| status.code()))
}

async fn comes_to(channel: &Channel, expected: Answers) {
    purser_tests::eventually("these answers", async || {
        Some(answers(channel).await).filter(|got| *got != expected).map_or(Ok(()), Err)
    })
    .await;
}

/// No call got as far as the service.
fn is_cut_off(answers: Answers) -> bool {
    answers.iter().all(|code| {
        matches!(code, Code::Unavailable | Code::Unknown | Code::Cancelled | Code::Internal)
    })
}
