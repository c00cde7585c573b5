//! `purser status`.

use std::process::ExitCode;

use purser_proto::gateway::v1::gateway_service_client::GatewayServiceClient;
use purser_proto::gateway::v1::{ListServicesRequest, ListServicesResponse, ServiceState};
use purser_service::Peer;

use crate::output::{self, OutputArgs};
use crate::remote::ConnectArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The gateway's gRPC address
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7073")]
    metrics_gateway: Peer,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let remote = args.connect.to("metrics-gateway", &args.metrics_gateway).await?;
    let listed = remote
        .call(GatewayServiceClient::new(remote.channel()).list_services(ListServicesRequest {}))
        .await?;
    args.output.print("purser.gateway.v1.ListServicesResponse", &listed, table)?;
    let is_ready =
        |service: &ServiceState| service.status.as_ref().is_some_and(|status| status.ready);
    Ok(if listed.services.iter().all(is_ready) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn table(listed: &ListServicesResponse) -> String {
    output::table(
        ["SERVICE", "STATE", "ROLE", "VERSION", "STARTED", "DETAIL"],
        listed.services.iter().map(row),
    )
}

fn row(service: &ServiceState) -> [String; 6] {
    let Some(status) = &service.status else {
        let detail = format!("{}: {}", service.url, service.error);
        return [&service.name, "down", "-", "-", "-", &detail].map(String::from);
    };
    let state = if status.ready { "ready" } else { "not ready" };
    let role = status.leader.map_or("-", |leader| if leader { "leader" } else { "standby" });
    let failing = status.checks.iter().filter(|check| !check.passing);
    let detail = failing
        .map(|check| format!("{}: {}", check.name, check.reason))
        .collect::<Vec<_>>()
        .join("; ");
    [&service.name, state, role, &status.version, &output::time(status.start_time), &detail]
        .map(String::from)
}
