//! `purser health`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use jiff::Timestamp;
use purser_api_helpers::{ServiceStateExt, span_text};
use purser_proto::gateway::v1::gateway_service_client::GatewayServiceClient;
use purser_proto::gateway::v1::{
    GetHealthRequest, GetHealthResponse, ListServicesRequest, ObjectCondition, VersionChange,
};
use purser_service::Peer;

use crate::output::{self, Format, OutputArgs, printable, table, time};
use crate::remote::ConnectArgs;
use crate::times;

const MAX_ROWS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// List the changes from this time: 90m or 7d ago, a date, or a time
    #[arg(long, value_name = "TIME", value_parser = times::parse, default_value = "24h")]
    since: Timestamp,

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
    let mut gateway = GatewayServiceClient::new(remote.channel());
    let request = GetHealthRequest { since: Some(times::message(args.since)), until: None };
    let health = remote.call(gateway.get_health(request)).await?;
    let listed = remote.call(gateway.list_services(ListServicesRequest {})).await?;
    let services = listed.services.iter().filter(|it| !it.is_well()).map(|it| it.name.as_str());
    let replicas = listed.leases.iter().filter(|it| !(it.fresh && it.failing_checks.is_empty()));
    let unwell =
        Vec::from_iter(BTreeSet::from_iter(services.chain(replicas.map(|it| it.service.as_str()))));
    let (code, verdict) = match () {
        () if health.failing_total > 0 || !unwell.is_empty() => (1, "Something is failing."),
        () if !health.unreadable.is_empty() => (2, "Cannot tell whether the cluster is well."),
        () => (0, "The cluster is well."),
    };
    if args.output.format == Format::Json {
        let mut json = output::json("purser.gateway.v1.GetHealthResponse", &health)?;
        json["servicesNotReady"] = unwell.into();
        output::print(format_args!("{json:#}"))?;
    } else {
        output::print(
            [facts(&health, &unwell)]
                .into_iter()
                .chain(tables(&health))
                .chain([verdict.into()])
                .collect::<Vec<_>>()
                .join("\n\n"),
        )?;
    }
    Ok(ExitCode::from(code))
}

fn facts(health: &GetHealthResponse, unwell: &[&str]) -> String {
    let version = Some(health.version.as_str()).filter(|it| !it.is_empty()).unwrap_or("unknown");
    let update = Some(&health.updating_to)
        .filter(|it| !it.is_empty())
        .map(|it| format!(", updating to {it}"));
    let purser = match unwell {
        [] => "ready".into(),
        _ => format!("{} not ready; `purser status` says why", unwell.join(", ")),
    };
    let lines = [
        format!("Version:  {version}{}", update.unwrap_or_default()),
        format!("Watched:  {} objects", health.objects),
        format!("purser:   {purser}"),
    ];
    let unreadable =
        health.unreadable.iter().map(|it| format!("Cannot read {}: {}", it.what, it.why));
    Vec::from_iter(lines.into_iter().chain(unreadable).map(|it| printable(&it))).join("\n")
}

fn tables(health: &GetHealthResponse) -> impl Iterator<Item = String> {
    let version = |it: &VersionChange| {
        [it.version.clone(), it.from_version.clone(), time(it.start_time), time(it.complete_time)]
    };
    let versions =
        table(["VERSION", "FROM", "STARTED", "COMPLETED"], health.versions.iter().map(version));
    let all = [
        conditions("FAILING", &health.failing, health.failing_total),
        conditions("CHANGED", &health.changed, health.changed_total),
        (!health.versions.is_empty()).then_some(versions),
    ];
    all.into_iter().flatten()
}

fn conditions(heading: &str, listed: &[ObjectCondition], total: u64) -> Option<String> {
    let row = |it: &ObjectCondition| {
        let status = if it.status.is_empty() { "not reported" } else { &it.status };
        let why = [&it.reason, &it.message].into_iter().filter(|it| !it.is_empty()).cloned();
        [
            format!("{} {}", it.kind, it.name),
            format!("{}: {status}", it.condition),
            it.since.map_or("-".into(), |it| span_text(Timestamp::now().as_second() - it.seconds)),
            it.transitions.to_string(),
            Vec::from_iter(why).join(": "),
        ]
    };
    let rows = table(
        [heading, "CONDITION", ">FOR", ">CHANGES", "WHY"],
        listed.iter().take(MAX_ROWS).map(row),
    );
    let more = total
        .checked_sub(MAX_ROWS as u64)
        .filter(|it| *it > 0)
        .map(|it| format!("\n... and {it} more"));
    (total > 0).then(|| rows + &more.unwrap_or_default())
}
