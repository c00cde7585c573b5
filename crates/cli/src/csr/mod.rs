//! `purser csr`.

mod issued;
mod rotate;
mod text;

use std::process::ExitCode;

use clap::{Subcommand, ValueEnum};
use purser_api_helpers::Pages;
use purser_proto::certs::v1::certs_service_client::CertsServiceClient;
use purser_proto::certs::v1::{
    ExplainRequestRequest, GetSummaryRequest, ListRequestsRequest, ListRequestsResponse,
    RequestState,
};
use purser_service::Peer;

use crate::output::OutputArgs;
use crate::remote::{ConnectArgs, Remote};

const SERVICE: &str = "csr-signer";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// csr-signer's gRPC address
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7072", global = true)]
    csr_signer: Peer,

    /// Only requests for this signer name
    #[arg(long, value_name = "NAME")]
    signer: Option<String>,

    /// Only requests in these states
    #[arg(long, value_enum, value_delimiter = ',')]
    state: Vec<State>,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Say which rules a request passes, and what would fix the others; exits with 1 if one fails
    Explain {
        /// A CertificateSigningRequest, or NAMESPACE/NAME of a pod or of its PodCertificateRequest
        name: String,
    },
    /// Show each signer's CA and its waiting requests
    Signers,
    /// Search the certificates that were issued, which the aggregator keeps
    Issued(issued::Args),
    /// Begin to replace a Signer's managed CA now, with the usual overlap
    Rotate(rotate::Rotate),
    /// Drop a compromised CA at once; the certificates that it issued stop being trusted
    Distrust(rotate::Distrust),
}

#[derive(Clone, Copy, ValueEnum)]
enum State {
    Pending,
    Approved,
    Issued,
    Denied,
    Failed,
}

impl From<State> for RequestState {
    fn from(state: State) -> Self {
        match state {
            State::Pending => Self::Pending,
            State::Approved => Self::Approved,
            State::Issued => Self::Issued,
            State::Denied => Self::Denied,
            State::Failed => Self::Failed,
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (connect, output) =
        (async || args.connect.to(SERVICE, &args.csr_signer).await, &args.output);
    match &args.action {
        None => {
            let now = jiff::Timestamp::now().as_second();
            let name = "purser.certs.v1.ListRequestsResponse";
            output.print(name, &list(&args, &connect().await?).await?, |all| {
                text::requests(all, now)
            })?;
        }
        Some(Action::Issued(issued)) => issued::run(issued, &args.connect, output).await?,
        Some(Action::Rotate(rotate)) => rotate.run(args.connect.kube()).await?,
        Some(Action::Distrust(distrust)) => distrust.run(args.connect.kube()).await?,
        Some(Action::Signers) => {
            let remote = connect().await?;
            let mut client = CertsServiceClient::new(remote.channel());
            let summary = remote.call(client.get_summary(GetSummaryRequest {})).await?;
            output.print("purser.certs.v1.GetSummaryResponse", &summary, text::signers)?;
        }
        Some(Action::Explain { name }) => {
            let remote = connect().await?;
            let mut client = CertsServiceClient::new(remote.channel());
            let call = client.explain_request(ExplainRequestRequest { name: name.clone() });
            let explained = remote.call(call).await?;
            output.print(
                "purser.certs.v1.ExplainRequestResponse",
                &explained,
                text::explanation,
            )?;
            if explained.checks.iter().any(|check| !check.passed) {
                return Ok(ExitCode::FAILURE);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(args: &Args, remote: &Remote) -> anyhow::Result<ListRequestsResponse> {
    let query = ListRequestsRequest {
        page_size: 1000,
        page_token: String::new(),
        signer_name: args.signer.clone().unwrap_or_default(),
        states: args.state.iter().map(|&state| RequestState::from(state).into()).collect(),
    };
    let mut all = ListRequestsResponse::default();
    let mut pages = Pages::new(remote.channel(), query);
    while let Some(page) = remote.next_page(&mut pages).await? {
        all.requests.extend(page.requests);
        if !page.pod_requests_problem.is_empty() {
            all.pod_requests_problem = page.pod_requests_problem;
        }
    }
    Ok(all)
}
