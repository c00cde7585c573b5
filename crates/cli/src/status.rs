//! `purser status`.

use std::process::ExitCode;

use purser_api_helpers::{HealthLeaseExt, ServiceStateExt, StatusExt};
use purser_proto::gateway::v1::gateway_service_client::GatewayServiceClient;
use purser_proto::gateway::v1::{
    HealthLease, ListServicesRequest, ListServicesResponse, ServiceState,
};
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
    args.output.print("purser.gateway.v1.ListServicesResponse", &listed, tables)?;
    Ok(if listed.services.iter().all(ServiceState::is_well) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn tables(listed: &ListServicesResponse) -> String {
    let mut tables = vec![output::table(
        ["SERVICE", "STATE", "ROLE", "DEPLOYMENT", "VERSION", "STARTED", "DETAIL"],
        listed.services.iter().map(service_row),
    )];
    if !listed.leases.is_empty() {
        let headings = ["LEASE OF", "REPLICA", ">AGE", "STATE", "FAILING"];
        tables.push(output::table(headings, listed.leases.iter().map(lease_row)));
    }
    if !listed.leases_error.is_empty() {
        tables.push(format!("The Leases are unknown: {}", output::printable(&listed.leases_error)));
    }
    tables.join("\n\n")
}

fn service_row(service: &ServiceState) -> [String; 7] {
    let Some(status) = &service.status else {
        let detail = format!("{}: {}", service.url, service.error);
        return [&service.name, "down", "-", "-", "-", "-", &detail].map(String::from);
    };
    let role = status.leader.map_or("-", |leader| if leader { "leader" } else { "standby" });
    let deployment = status.phase().unwrap_or("steady");
    let (started, detail) = (output::time(status.start_time), status.problems().join("; "));
    [&service.name, status.state(), role, deployment, &status.version, &started, &detail]
        .map(String::from)
}

fn lease_row(lease: &HealthLease) -> [String; 5] {
    let age = format!("{}s", lease.age.unwrap_or_default().seconds);
    let state = if lease.fresh { "fresh" } else { "stale" };
    [&lease.service, &lease.replica, &age, state, &lease.problems().join("; ")].map(String::from)
}
