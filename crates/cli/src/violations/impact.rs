//! `purser impact`.

use std::process::ExitCode;

use jiff::Timestamp;
use purser_proto::stats::v1::violation_service_client::ViolationServiceClient;
use purser_proto::stats::v1::{CheckImpactRequest, CheckImpactResponse, Verdict};
use purser_service::Peer;

use super::{Common, SERVICE, tables};
use crate::output::{printable, time};
use crate::{EXIT_ERROR, quota, times};

#[derive(clap::Args)]
pub struct Args {
    /// A policy that audits or warns, or clusterquota/NAME
    policy: String,

    /// From this time: 90m or 7d ago, a date, or a time, which is local unless it has a zone
    #[arg(long, value_name = "TIME", value_parser = times::parse, default_value = "7d")]
    since: Timestamp,

    /// quota-sync's gRPC address, for a ClusterQuota
    #[arg(long, value_name = "URL", default_value = quota::USUAL_ADDRESS)]
    quota_sync: Peer,

    #[command(flatten)]
    common: Common,
}

pub async fn run(Args { policy, since, quota_sync, common }: Args) -> anyhow::Result<ExitCode> {
    let Common { engine, cluster, stats_aggregator, output, connect } = common;
    if let Some((_, name)) =
        policy.split_once('/').filter(|it| it.0.eq_ignore_ascii_case("clusterquota"))
    {
        return quota::workloads::impact(name, &connect, &quota_sync, &output).await;
    }
    let remote = connect.to(SERVICE, &stats_aggregator).await?;
    let request =
        CheckImpactRequest { policy, engine, cluster, since: Some(times::message(since)) };
    let impact =
        remote.call(ViolationServiceClient::new(remote.channel()).check_impact(request)).await?;
    output.print("purser.stats.v1.CheckImpactResponse", &impact, text)?;
    Ok(match impact.verdict() {
        Verdict::Safe => ExitCode::SUCCESS,
        Verdict::WouldRefuse => ExitCode::FAILURE,
        Verdict::CannotTell | Verdict::Unspecified => ExitCode::from(EXIT_ERROR),
    })
}

fn text(impact: &CheckImpactResponse) -> String {
    let mut sections = Vec::new();
    if !impact.violations.is_empty() {
        sections.push(format!(
            "Requests that Deny would have refused:\n{}",
            tables::violations(&impact.violations)
        ));
    }
    sections.extend(match impact.standing_total {
        None => None,
        Some(0) => Some("No object violates it now.".into()),
        Some(total) => {
            let heading = format!(
                "{total} violations stand now, of which {} are listed:",
                impact.standing.len()
            );
            Some(format!("{heading}\n{}", tables::standing(&impact.standing)))
        }
    });
    if !impact.unseen.is_empty() {
        let lines = impact.unseen.iter().map(|it| format!("\n- {}", printable(it)));
        sections.push(format!("What could not be seen:{}", String::from_iter(lines)));
    }
    let (policy, since) =
        (printable(&impact.policy), time(impact.coverage.as_ref().and_then(|it| it.since)));
    sections.push(match impact.verdict() {
        Verdict::Safe => {
            format!("Deny is safe: {policy} let no violation through since {since}.")
        }
        Verdict::WouldRefuse => format!(
            "With Deny, {policy} would refuse something. This covers the time since {since}."
        ),
        Verdict::CannotTell | Verdict::Unspecified => {
            format!("Cannot tell what {policy} would refuse with Deny.")
        }
    });
    sections.join("\n\n")
}
