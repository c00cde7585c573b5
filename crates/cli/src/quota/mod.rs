//! `purser quota`.

mod check;
mod cluster_quota;
mod filter;
mod manifest;
mod release;
mod source;
mod tables;
mod units;
pub mod why;
pub mod workloads;
mod yaml;

use std::process::ExitCode;

use clap::Subcommand;
use purser_api_helpers::Pages;
use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_proto::quota::v1::{
    CountState, GetStatusRequest, ListQuotasRequest, ListQuotasResponse, Mode,
};
use purser_service::Peer;

use self::filter::Filter;
use self::source::Source;
use crate::output::{self, Format, OutputArgs};
use crate::remote::{ConnectArgs, Remote};

pub const USUAL_ADDRESS: &str = "http://127.0.0.1:7071";
const SERVICE: &str = "quota-sync";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    #[command(flatten)]
    filter: Filter,

    /// quota-sync's gRPC address
    #[arg(long, value_name = "URL", default_value = USUAL_ADDRESS, global = true)]
    quota_sync: Peer,

    /// Only this namespace; for `check`, the namespace of objects that name none
    #[arg(short = 'n', long, global = true)]
    namespace: Option<String>,

    /// How many of the largest objects, or namespaces and workloads of a ClusterQuota, to show for each resource
    #[arg(long, value_name = "COUNT", default_value = "3")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=100))]
    top: u32,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Say whether any quota or LimitRange would refuse a manifest; exits with 0 if none would, 1 if one would, and 2 if it cannot tell
    Check(check::Args),
    /// Take purser's scheduling gate off waiting pods, with only a kubeconfig; exits with 1 if some still wait
    Release(release::Args),
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    match &args.action {
        None => args
            .list(&args.connect.to(SERVICE, &args.quota_sync).await?)
            .await
            .map(|()| ExitCode::SUCCESS),
        Some(Action::Release(release)) => {
            release::run(release, &args.connect.kube().cluster().await?, args.namespace.as_deref())
                .await
        }
        Some(Action::Check(check)) => {
            let source = Source::find(&args.connect, &args.quota_sync).await?;
            check::run(check, source, args.namespace.as_deref(), &args.output).await
        }
    }
}

impl Args {
    async fn list(&self, remote: &Remote) -> anyhow::Result<()> {
        let namespace = self.namespace.clone().unwrap_or_default();
        let mut shared = cluster_quota::list(remote, &namespace, self.top).await?;
        let mut client = QuotaServiceClient::new(remote.channel());
        let only_shared = shared.state() != CountState::Untracked
            && remote.call(client.get_status(GetStatusRequest {})).await?.mode() == Mode::Off;
        let mut all = match only_shared {
            true => ListQuotasResponse::default(),
            false => self.resource_quotas(remote, namespace).await.or_else(|error| {
                // The ClusterQuotas are still worth showing; the exit code says that more is missing.
                let tables =
                    cluster_quota::tables(&shared).filter(|_| self.output.format != Format::Json);
                tables.map(output::print).transpose().and(Err(error))
            })?,
        };
        self.filter.keep_named(&mut all.quotas, &mut shared.cluster_quotas);
        let mut largest = None;
        if let Some(name) = &self.filter.name {
            let is_shared = !shared.cluster_quotas.is_empty();
            anyhow::ensure!(is_shared || !all.quotas.is_empty(), "no quota named {name} was found");
            largest = if is_shared && self.top > 0 {
                Some(workloads::list(remote, name, self.top).await?)
            } else {
                None
            };
        }
        self.filter.arrange(&mut all.quotas, &mut shared.cluster_quotas);
        if self.output.format == Format::Json {
            let mut json = output::json("purser.quota.v1.ListQuotasResponse", &all)?;
            json["clusterQuotas"] = cluster_quota::json(&shared)?;
            if let Some(largest) = largest {
                json["workloads"] = output::json(workloads::MESSAGE, &largest)?;
            }
            return output::print(format_args!("{json:#}"));
        }
        let own = (!all.quotas.is_empty()).then(|| tables::quotas(&all));
        let sections = own
            .into_iter()
            .chain(cluster_quota::tables(&shared))
            .chain(largest.iter().flat_map(workloads::largest));
        output::print(match Vec::from_iter(sections).join("\n\n") {
            none if none.is_empty() && self.filter.is_narrowing() => {
                "No limit is that full.".into()
            }
            none if none.is_empty() => tables::quotas(&all),
            text => text,
        })
    }

    async fn resource_quotas(
        &self,
        remote: &Remote,
        namespace: String,
    ) -> anyhow::Result<ListQuotasResponse> {
        let request =
            ListQuotasRequest { namespace, top_consumers: self.top, ..Default::default() };
        let (mut pages, mut all) =
            (Pages::new(remote.channel(), request), ListQuotasResponse::default());
        while let Some(page) = remote.next_page(&mut pages).await? {
            all.quotas.extend(page.quotas);
        }
        Ok(all)
    }
}
