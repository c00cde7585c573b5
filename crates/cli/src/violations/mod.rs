//! `purser violations`.

pub mod impact;
mod tables;

use std::process::ExitCode;

use clap::ValueEnum;
use purser_api_helpers::{Pages, coverage_lines};
use purser_proto::stats::v1::{
    ListStandingViolationsRequest, ListStandingViolationsResponse, ListViolationsRequest,
    ListViolationsResponse, ViolationFilter,
};
use purser_service::Peer;
use purser_service::process::note;

use crate::EXIT_ERROR;
use crate::output::{self, Format, JsonList, OutputArgs, printable};
use crate::remote::{ConnectArgs, Remote};
use crate::times::RangeArgs;

const SERVICE: &str = "stats-aggregator";
const TABLE_ROWS: u32 = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    range: RangeArgs,

    /// Only those of this policy
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,

    /// Only those in this namespace
    #[arg(short, long, hide_env = true)]
    namespace: Option<String>,

    /// Only those of this workload, as Deployment/web or web
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,

    /// Only those of this user
    #[arg(long, value_name = "NAME", hide_env = true)]
    user: Option<String>,

    /// Only those in which the policy did this
    #[arg(long, value_enum)]
    action: Option<Action>,

    /// List the objects that violate a policy now, and not past requests
    #[arg(long, conflicts_with_all = ["since", "until", "user", "action"])]
    standing: bool,

    /// How many to list [default: 100 in a table, and all as JSON]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,

    #[command(flatten)]
    common: Common,
}

/// The flags that `impact` has too.
#[derive(clap::Args)]
struct Common {
    /// Only a policy of this engine
    #[arg(long)]
    engine: Option<String>,

    /// Only a policy of this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// The aggregator's gRPC address
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7070")]
    stats_aggregator: Peer,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    #[value(alias = "denied")]
    Deny,
    #[value(alias = "warned")]
    Warn,
    #[value(alias = "audited")]
    Audit,
    #[value(alias = "failed-open")]
    FailOpen,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let remote = args.common.connect.to(SERVICE, &args.common.stats_aggregator).await?;
    if args.standing { args.list_standing(&remote).await } else { args.list(&remote).await }
}

impl Args {
    async fn list(&self, remote: &Remote) -> anyhow::Result<ExitCode> {
        let request = ListViolationsRequest {
            filter: Some(self.filter()),
            range: self.range.range()?,
            ..Default::default()
        };
        let (mut pages, mut all) =
            (Pages::new(remote.channel(), request), ListViolationsResponse::default());
        let (mut json, mut count) = (self.json_list("purser.stats.v1.Violation"), 0);
        while count < self.wanted() {
            pages.request.page_size = self.wanted() - count;
            let Some(mut page) = remote.next_page(&mut pages).await? else { break };
            count += page.violations.len() as u32;
            JsonList::take(&mut json, &mut page.violations)?;
            all.violations.append(&mut page.violations);
            all = ListViolationsResponse { violations: all.violations, ..page };
        }
        let is_unanswered = count == 0 && !all.unanswerable.is_empty();
        let mut lines = coverage_lines(all.coverage.as_ref(), &all.notes, &all.damaged);
        match json {
            Some(json) => json.finish("purser.stats.v1.ListViolationsResponse", &all)?,
            None if is_unanswered => {}
            None => {
                lines.extend(
                    (!all.unanswerable.is_empty())
                        .then(|| format!("Note: {}.", printable(&all.unanswerable))),
                );
                let table = tables::violations(&all.violations) + more(&pages.request.page_token);
                output::print(crate::output::under(table, &lines))?;
            }
        }
        Ok(if is_unanswered { cannot_tell(&all.unanswerable) } else { ExitCode::SUCCESS })
    }

    async fn list_standing(&self, remote: &Remote) -> anyhow::Result<ExitCode> {
        let request =
            ListStandingViolationsRequest { filter: Some(self.filter()), ..Default::default() };
        let (mut pages, mut all) =
            (Pages::new(remote.channel(), request), ListStandingViolationsResponse::default());
        let (mut json, mut count) = (self.json_list("purser.stats.v1.StandingViolation"), 0);
        while count < self.wanted() {
            pages.request.page_size = self.wanted() - count;
            let Some(mut page) = remote.next_page(&mut pages).await? else { break };
            count += page.violations.len() as u32;
            JsonList::take(&mut json, &mut page.violations)?;
            all.violations.append(&mut page.violations);
            (all.unlisted, all.unanswerable) = (page.unlisted, page.unanswerable);
        }
        if let Some(json) = json {
            json.finish("purser.stats.v1.ListStandingViolationsResponse", &all)?;
        } else if all.unanswerable.is_empty() {
            let unlisted = (all.unlisted > 0)
                .then(|| format!("{} more are counted, and not listed.", all.unlisted));
            let table = tables::standing(&all.violations) + more(&pages.request.page_token);
            output::print(crate::output::under(table, unlisted.as_slice()))?;
        }
        Ok(if all.unanswerable.is_empty() {
            ExitCode::SUCCESS
        } else {
            cannot_tell(&all.unanswerable)
        })
    }

    fn json_list(&self, item: &'static str) -> Option<JsonList> {
        (self.common.output.format == Format::Json).then(|| JsonList::new("violations", item))
    }

    fn wanted(&self) -> u32 {
        self.top.unwrap_or(if self.common.output.format == Format::Json {
            u32::MAX
        } else {
            TABLE_ROWS
        })
    }

    fn filter(&self) -> ViolationFilter {
        ViolationFilter {
            policy: self.policy.clone(),
            engine: self.common.engine.clone(),
            cluster: self.common.cluster.clone(),
            namespace: self.namespace.clone(),
            workload: self.workload.clone(),
            user: self.user.clone(),
            action: self
                .action
                .and_then(|it| it.to_possible_value())
                .map(|it| it.get_name().into()),
        }
    }
}

fn cannot_tell(why: &str) -> ExitCode {
    note(format_args!("error: cannot tell: {}", printable(why)));
    ExitCode::from(EXIT_ERROR)
}

fn more(next_page_token: &str) -> &'static str {
    if next_page_token.is_empty() {
        ""
    } else {
        "\n... and more: narrow the filter, or raise --top"
    }
}
