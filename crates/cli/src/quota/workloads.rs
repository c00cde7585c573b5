//! The workloads of one ClusterQuota: its largest, and `purser impact clusterquota/NAME`.

use std::process::ExitCode;

use anyhow::Context;
use purser_proto::quota::v1::cluster_quota_service_client::ClusterQuotaServiceClient;
use purser_proto::quota::v1::{
    BlockedWorkload, ListClusterQuotaWorkloadsRequest, ListClusterQuotaWorkloadsResponse,
    WorkloadShare,
};
use purser_service::Peer;

use super::source::{Source, reader};
use crate::EXIT_ERROR;
use crate::output::{OutputArgs, printable, table};
use crate::remote::{ConnectArgs, Remote};

pub const MESSAGE: &str = "purser.quota.v1.ListClusterQuotaWorkloadsResponse";

pub async fn list(
    remote: &Remote,
    name: &str,
    top: u32,
) -> anyhow::Result<ListClusterQuotaWorkloadsResponse> {
    let request = ListClusterQuotaWorkloadsRequest { name: name.into(), top };
    remote
        .call(
            ClusterQuotaServiceClient::new(remote.channel()).list_cluster_quota_workloads(request),
        )
        .await
}

pub fn largest(listed: &ListClusterQuotaWorkloadsResponse) -> Vec<String> {
    let row = |WorkloadShare { resource, namespace, workload, pods, used }: &WorkloadShare| {
        [
            resource.clone(),
            used.clone().unwrap_or_default().text,
            namespace.clone(),
            workload.clone(),
            pods.to_string(),
        ]
    };
    let headings = ["RESOURCE", ">USES", "NAMESPACE", "LARGEST WORKLOADS", ">PODS"];
    let largest =
        (!listed.largest.is_empty()).then(|| table(headings, listed.largest.iter().map(row)));
    largest.into_iter().chain(unseen(listed)).collect()
}

fn unseen(listed: &ListClusterQuotaWorkloadsResponse) -> Option<String> {
    let lines = String::from_iter(listed.unseen.iter().map(|it| format!("\n- {}", printable(it))));
    (!lines.is_empty()).then(|| format!("What could not be seen:{lines}"))
}

pub async fn impact(
    name: &str,
    connect: &ConnectArgs,
    address: &Peer,
    output: &OutputArgs,
) -> anyhow::Result<ExitCode> {
    let listed = match Source::find(connect, address).await? {
        Source { service: Some(remote), .. } => list(&remote, name, 0).await?,
        Source { cluster, .. } => {
            let reader = reader(cluster.as_ref()).await?;
            let wanted = name.to_owned();
            let (quota, _) =
                reader.ask(reader.snapshot().await?, move |it| it.cluster_quota(&wanted)).await?;
            reader
                .workloads(
                    quota
                        .map_err(anyhow::Error::msg)?
                        .with_context(|| format!("there is no ClusterQuota {name}"))?,
                    0,
                )
                .await?
        }
    };
    let name = printable(name);
    let (code, verdict) =
        match (listed.blocked_total, listed.excesses.is_empty(), listed.unseen.is_empty()) {
            (0, true, true) => (
                0,
                format!(
                    "Deny is safe: every running pod of ClusterQuota {name} could be created again."
                ),
            ),
            (0, true, false) => (
                EXIT_ERROR,
                format!("Cannot tell what ClusterQuota {name} would refuse with Deny."),
            ),
            _ => (1, format!("With Deny, ClusterQuota {name} would refuse something.")),
        };
    output.print(MESSAGE, &listed, |it| impact_text(it, &name, verdict))?;
    Ok(ExitCode::from(code))
}

fn impact_text(listed: &ListClusterQuotaWorkloadsResponse, name: &str, verdict: String) -> String {
    let row =
        |BlockedWorkload { namespace, workload, pods, exceeded, omitted }: &BlockedWorkload| {
            let reasons = [("over the limit on", exceeded), ("a container omits", omitted)]
                .into_iter()
                .filter(|it| !it.1.is_empty());
            let why = Vec::from_iter(
                reasons.map(|(words, names)| format!("{words} {}", names.join(", "))),
            );
            [namespace.clone(), workload.clone(), pods.to_string(), why.join("; ")]
        };
    let over = listed.excesses.iter().map(|it| {
        printable(&format!(
            "{} is over its limit by {}.",
            it.resource,
            it.amount.clone().unwrap_or_default().text
        ))
    });
    let over = (!listed.excesses.is_empty()).then(|| Vec::from_iter(over).join("\n"));
    let more = listed.blocked_total.saturating_sub(listed.blocked.len() as u64);
    let blocked = (!listed.blocked.is_empty()).then(|| {
        let rows = table(["NAMESPACE", "WORKLOAD", ">PODS", "WHY"], listed.blocked.iter().map(row));
        let more = if more > 0 { format!("\nand {more} more") } else { String::new() };
        format!("Running workloads whose pods could not be created again:\n{rows}{more}")
    });
    let past = format!(
        "For what it has warned of, see `purser violations --policy clusterquota/{name}`.\n{verdict}"
    );
    Vec::from_iter([over, blocked, unseen(listed), Some(past)].into_iter().flatten()).join("\n\n")
}
