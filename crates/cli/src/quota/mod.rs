//! `purser quota`.

mod cluster_quota;
mod manifest;
mod tables;
mod units;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;
use purser_api_helpers::Pages;
use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_proto::quota::v1::{
    CheckFitRequest, CountState, GetStatusRequest, ListQuotasRequest, ListQuotasResponse, Mode,
};
use purser_service::Peer;

use crate::output::{self, Format, OutputArgs};
use crate::remote::{ConnectArgs, Remote};

const SERVICE: &str = "quota-sync";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// quota-sync's gRPC address
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7071", global = true)]
    quota_sync: Peer,

    /// Only this namespace; for `check`, the namespace of objects that name none
    #[arg(short = 'n', long, global = true)]
    namespace: Option<String>,

    /// How many of the largest objects, or namespaces of a ClusterQuota, to show for each resource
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
    /// Say whether a manifest would fit; exits with 0 if so, 1 if not, and 2 if it cannot tell
    Check {
        /// A YAML or JSON file, a folder of them, or - for standard input; may be repeated
        #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let remote = args.connect.to(SERVICE, &args.quota_sync).await?;
    match &args.action {
        None => args.list(&remote).await.map(|()| ExitCode::SUCCESS),
        Some(Action::Check { files }) => args.check(&remote, files).await,
    }
}

impl Args {
    async fn list(&self, remote: &Remote) -> anyhow::Result<()> {
        let namespace = self.namespace.clone().unwrap_or_default();
        let shared = cluster_quota::list(remote, &namespace, self.top).await?;
        let mut client = QuotaServiceClient::new(remote.channel());
        let only_shared = shared.state() != CountState::Untracked
            && remote.call(client.get_status(GetStatusRequest {})).await?.mode() == Mode::Off;
        let all = match only_shared {
            true => ListQuotasResponse::default(),
            false => self.resource_quotas(remote, namespace).await.or_else(|error| {
                // The ClusterQuotas are still worth showing; the exit code says that more is missing.
                let tables =
                    cluster_quota::tables(&shared).filter(|_| self.output.format != Format::Json);
                tables.map(output::print).transpose().and(Err(error))
            })?,
        };
        if self.output.format == Format::Json {
            let mut json = output::json("purser.quota.v1.ListQuotasResponse", &all)?;
            json["clusterQuotas"] = cluster_quota::json(&shared)?;
            return output::print(format_args!("{json:#}"));
        }
        output::print(match cluster_quota::tables(&shared) {
            Some(shared) if all.quotas.is_empty() => shared,
            Some(shared) => format!("{}\n\n{shared}", tables::quotas(&all)),
            None => tables::quotas(&all),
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

    async fn check(&self, remote: &Remote, files: &[PathBuf]) -> anyhow::Result<ExitCode> {
        let namespace = self.namespace.clone().unwrap_or_default();
        let request = CheckFitRequest { objects: manifest::read_all(files)?, namespace };
        let fit = remote.call(QuotaServiceClient::new(remote.channel()).check_fit(request)).await?;
        match self.output.print("purser.quota.v1.CheckFitResponse", &fit, tables::fit) {
            Err(error) if !output::reader_left(&error) => Err(error),
            // The exit code is the answer, whether or not anyone reads on.
            _ => Ok(if fit.fits { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        }
    }
}
