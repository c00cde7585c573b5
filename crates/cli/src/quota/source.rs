//! Who answers a question about quotas: quota-sync, or this command with its user's kubeconfig.

use std::time::Duration;

use anyhow::Context;
use purser_controller::Discovery;
use purser_kubernetes_core::KubernetesVersion;
use purser_proto::quota::v1::GetStatusRequest;
use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_quota_check::Reader;
use purser_quota_core::Rules;
use purser_service::flags::duration;
use purser_service::{Cluster, Peer};

use super::SERVICE;
use crate::remote::{ConnectArgs, Remote, Target};

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct ShareArgs {
    /// Without quota-sync, a ClusterQuotaShare that is older than this decides nothing
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "5m")]
    pub max_share_age: Duration,
}

/// At least one is present.
pub struct Source {
    pub service: Option<Remote>,
    pub cluster: Option<Cluster>,
}

impl Source {
    /// quota-sync if it was named or answers where it is looked for, and else the cluster alone.
    pub async fn find(connect: &ConnectArgs, address: &Peer) -> anyhow::Result<Self> {
        let target = connect.target(SERVICE);
        let service = connect.to(SERVICE, address).await;
        let service = match target {
            Target::Address => return Ok(Self { service: Some(service?), cluster: None }),
            Target::NamedInstall => Some(service?),
            Target::Cluster | Target::Unsaid => match service {
                Ok(remote) if answers(&remote).await => Some(remote),
                _ => None,
            },
        };
        if target == Target::Unsaid && service.is_some() {
            return Ok(Self { service, cluster: None });
        }
        let cluster = connect.kube().cluster().await;
        let neither = || {
            format!("neither quota-sync nor a cluster was found; give --kubeconfig or --{SERVICE}")
        };
        Ok(Self {
            service,
            cluster: Some(if target == Target::Unsaid {
                cluster.with_context(neither)?
            } else {
                cluster?
            }),
        })
    }
}

/// A service that refuses the caller is there all the same, and its refusal is the answer.
async fn answers(remote: &Remote) -> bool {
    let mut client = QuotaServiceClient::new(remote.channel());
    let status = tokio::time::timeout(PROBE_TIMEOUT, client.get_status(GetStatusRequest {})).await;
    status.is_ok_and(|it| it.err().is_none_or(|it| !Remote::is_unreachable(&it)))
}

pub async fn reader(cluster: Option<&Cluster>) -> anyhow::Result<Reader> {
    let client = &cluster.context("no cluster was named; give --kubeconfig")?.client;
    let version = client.apiserver_version().await.context("cannot reach the cluster")?.git_version;
    let version = KubernetesVersion::parse(&version)
        .with_context(|| format!("the API server calls itself {version:?}"))?;
    version
        .warning()
        .into_iter()
        .for_each(|it| purser_service::process::note(format_args!("warning: {it}")));
    Ok(Reader { discovery: Discovery::new(client.clone()), rules: Rules::of(version) })
}
