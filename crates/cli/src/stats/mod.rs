//! `purser stats`.

mod backup;
mod tables;

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Subcommand, ValueEnum};
use purser_api_helpers::{Pages, coverage_lines};
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{
    self, GetPolicyStatsRequest, ListPolicyStatsRequest, ListPolicyStatsResponse, PolicyFilter,
    RemovePolicyStatsRequest, WatchPolicyStatsRequest,
};
use purser_service::{Channel, Peer};

pub use self::tables::origin;
use self::tables::{View, Window};
use crate::output::{self, Format, JsonList, OutputArgs};
use crate::remote::{ConnectArgs, Remote};
use crate::times::RangeArgs;

const SERVICE: &str = "stats-aggregator";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,

    /// The aggregator's gRPC address
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7070", global = true)]
    stats_aggregator: Peer,

    /// Only policies of this engine
    #[arg(long, global = true)]
    engine: Option<String>,

    /// Only policies of this cluster
    #[arg(long, value_name = "NAME", global = true)]
    cluster: Option<String>,

    /// Only policies whose name contains this
    #[arg(long, value_name = "TEXT", global = true)]
    name_contains: Option<String>,

    /// Only policies that have this among their most blocked namespaces
    #[arg(long, value_name = "NAMESPACE")]
    blocked_in: Option<String>,

    /// Which come first
    #[arg(long, value_enum, default_value = "slowest")]
    sort: Sort,

    /// How many policies to list [default: all]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,

    /// Which figures to show and sort by
    #[arg(long, value_enum, default_value = "total", global = true)]
    window: Window,

    #[command(flatten)]
    range: RangeArgs,

    /// Show background scans instead of admission requests
    #[arg(long, global = true)]
    background: bool,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Subcommand)]
enum Action {
    /// Show one policy's latencies, rules and most blocked namespaces
    Get { policy: String },
    /// Print a line whenever a policy is reported or removed
    Watch,
    /// Forget one policy's figures
    Remove { policy: String },
    /// Write the whole store to a file, or with - to standard output
    Export { file: PathBuf },
    /// Load an exported file, or with - standard input, into a store of either engine
    Import {
        file: PathBuf,
        /// Discard whatever the store holds
        #[arg(long)]
        replace: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Sort {
    /// Highest mean time per evaluation
    Slowest,
    /// Most resources blocked
    Blocked,
    /// Most warnings
    Warned,
    /// Most violations that were only recorded
    Audited,
    Name,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.range.range()?.is_some() {
        let is_reading = matches!(args.action, None | Some(Action::Get { .. }));
        anyhow::ensure!(is_reading, "--since and --until are for listing policies, and for get");
        anyhow::ensure!(
            args.window == Window::Total,
            "give either --window, or --since and --until"
        );
    }
    let (connect, peer) = (&args.connect, &args.stats_aggregator);
    let remote = &match args.action {
        Some(Action::Remove { .. } | Action::Import { .. }) => {
            connect.to_remove(SERVICE, peer).await?
        }
        _ => connect.to(SERVICE, peer).await?,
    };
    match &args.action {
        None => args.list(remote).await?,
        Some(Action::Get { policy }) => args.get(remote, policy.clone()).await?,
        Some(Action::Watch) => args.watch(remote).await?,
        Some(Action::Remove { policy }) => args.remove(remote, policy.clone()).await?,
        Some(Action::Export { file }) => backup::export(remote, file).await?,
        Some(Action::Import { file, replace }) => backup::import(remote, file, *replace).await?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    async fn list(&self, remote: &Remote) -> anyhow::Result<()> {
        let request = ListPolicyStatsRequest { range: self.range.range()?, ..self.list_request() };
        let (mut pages, wanted) =
            (Pages::new(remote.channel(), request), self.top.unwrap_or(u32::MAX) as usize);
        let mut json = (self.output.format == Format::Json)
            .then(|| JsonList::new("policies", "purser.stats.v1.PolicyStats"));
        let (mut all, mut rows, mut seen) =
            (ListPolicyStatsResponse::default(), Vec::new(), HashSet::new());
        while seen.len() < wanted {
            pages.request.page_size = (wanted - seen.len()) as u32;
            let Some(mut page) = remote.next_page(&mut pages).await? else { break };
            // A policy whose rank falls between two pages may come twice.
            page.policies.retain(|it| {
                seen.insert((it.policy.clone(), it.engine.clone(), it.cluster.clone()))
            });
            JsonList::take(&mut json, &mut page.policies)?;
            rows.extend(page.policies.iter().map(|stats| self.view().row(stats)));
            all.sources.extend(page.sources);
            all.notes.extend(page.notes);
            page.damaged.retain(|it| !all.damaged.contains(it));
            all.damaged.extend(page.damaged);
            (all.coverage, all.total_size) = (all.coverage.or(page.coverage), page.total_size);
        }
        match json {
            Some(json) => json.finish("purser.stats.v1.ListPolicyStatsResponse", &all),
            None => output::print(tables::list(rows, &all)),
        }
    }

    async fn get(&self, remote: &Remote, policy: String) -> anyhow::Result<()> {
        let request = GetPolicyStatsRequest {
            policy,
            engine: self.engine.clone(),
            cluster: self.cluster.clone(),
            range: self.range.range()?,
        };
        let answer = remote.call(client(remote).get_policy_stats(request)).await?;
        let stats = answer.stats.clone().unwrap_or_default();
        let lines = coverage_lines(answer.coverage.as_ref(), &answer.notes, &stats.damaged);
        let text = crate::output::under(self.view().details(&stats), &lines);
        match answer.coverage {
            Some(_) => {
                self.output.print("purser.stats.v1.GetPolicyStatsResponse", &answer, |_| text)
            }
            None => self.output.print("purser.stats.v1.PolicyStats", &stats, |_| text),
        }
    }

    async fn watch(&self, remote: &Remote) -> anyhow::Result<()> {
        let request = WatchPolicyStatsRequest { filter: Some(self.filter()) };
        let mut events = remote.call(client(remote).watch_policy_stats(request)).await?;
        let explain = |status| remote.explain(&status);
        while let Some(event) = events.message().await.map_err(explain)? {
            match self.output.format {
                Format::Table => output::print(self.view().event(&event))?,
                Format::Json => output::print(output::json(
                    "purser.stats.v1.WatchPolicyStatsResponse",
                    &event,
                )?)?,
            }
        }
        Ok(())
    }

    async fn remove(&self, remote: &Remote, policy: String) -> anyhow::Result<()> {
        let done = format!("removed {}", output::printable(&policy));
        let request = RemovePolicyStatsRequest {
            policy,
            engine: self.engine.clone(),
            cluster: self.cluster.clone(),
        };
        let removed = remote.call(client(remote).remove_policy_stats(request)).await?;
        self.output.print("purser.stats.v1.RemovePolicyStatsResponse", &removed, |_| done)
    }

    fn list_request(&self) -> ListPolicyStatsRequest {
        let mut request = ListPolicyStatsRequest {
            filter: Some(self.filter()),
            blocked_in_namespace: self.blocked_in.clone().unwrap_or_default(),
            totals_only: self.window == Window::Total && self.output.format == Format::Table,
            ..ListPolicyStatsRequest::default()
        };
        request.set_order(match self.sort {
            Sort::Slowest => v1::Order::Slowest,
            Sort::Blocked => v1::Order::MostBlocking,
            Sort::Warned => v1::Order::MostWarning,
            Sort::Audited => v1::Order::MostAuditing,
            Sort::Name => v1::Order::Name,
        });
        request.set_window(match self.window {
            Window::Total => v1::Window::Total,
            Window::LastFiveMinutes => v1::Window::LastFiveMinutes,
            Window::LastHour => v1::Window::LastHour,
        });
        request.set_cause(if self.background {
            v1::Cause::BackgroundScan
        } else {
            v1::Cause::Admission
        });
        request
    }

    fn filter(&self) -> PolicyFilter {
        PolicyFilter {
            name_contains: self.name_contains.clone().unwrap_or_default(),
            engine: self.engine.clone(),
            cluster: self.cluster.clone(),
        }
    }

    fn view(&self) -> View {
        View { window: self.window, background: self.background }
    }
}

fn client(remote: &Remote) -> StatsServiceClient<Channel> {
    StatsServiceClient::new(remote.channel())
}
