//! `purser usage`.

use std::process::ExitCode;

use clap::ValueEnum;
use purser_api_helpers::{Pages, coverage_lines, show_amount};
use purser_proto::stats::v1::{
    ListUsageRequest, ListUsageResponse, TimeRange, Usage, UsageGrouping,
};
use purser_service::Peer;
use purser_service::process::note;

use crate::output::{self, JsonList, printable, table};
use crate::remote::ConnectArgs;
use crate::times::RangeArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    range: RangeArgs,

    /// What each row is about
    #[arg(long, value_enum, default_value = "namespace", hide_env = true)]
    by: By,

    /// Only this namespace
    #[arg(short, long, hide_env = true)]
    namespace: Option<String>,

    /// Only this resource, such as pods, cpu or nvidia.com/gpu
    #[arg(long, value_name = "NAME", hide_env = true)]
    resource: Option<String>,

    /// How to print; json and csv give memory in bytes
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,

    /// The aggregator's gRPC address
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7070")]
    stats_aggregator: Peer,

    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    Quota,
    Namespace,
    Workload,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let remote = args.connect.to("stats-aggregator", &args.stats_aggregator).await?;
    let by = match args.by {
        By::Quota => UsageGrouping::Quota,
        By::Namespace => UsageGrouping::Namespace,
        By::Workload => UsageGrouping::Workload,
    };
    let request = ListUsageRequest {
        range: args.range.range()?,
        by: by.into(),
        namespace: args.namespace,
        resource: args.resource.map(|it| {
            if it.ends_with("pods") && !it.contains('/') || it.starts_with("requests.") {
                it
            } else {
                format!("requests.{it}")
            }
        }),
        ..Default::default()
    };
    let mut list =
        (args.output == Format::Json).then(|| JsonList::new("usage", "purser.stats.v1.Usage"));
    let (mut pages, mut all) =
        (Pages::new(remote.channel(), request), ListUsageResponse::default());
    while let Some(mut page) = remote.next_page(&mut pages).await? {
        pages.request.range =
            page.coverage.as_ref().map(|it| TimeRange { since: it.since, until: it.until });
        JsonList::take(&mut list, &mut page.usage)?;
        page.usage.splice(..0, all.usage);
        all = page;
    }
    let remarks = coverage_lines(all.coverage.as_ref(), &all.notes, &all.damaged);
    match (list, args.output) {
        (Some(list), _) => list.finish("purser.stats.v1.ListUsageResponse", &all)?,
        (None, Format::Csv) => {
            output::print(csv(&all.usage)?.trim_end())?;
            remarks.iter().for_each(|it| note(format_args!("{it}")));
        }
        (None, _) => output::print(crate::output::under(text(&all.usage, args.by), &remarks))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn text(usage: &[Usage], by: By) -> String {
    let has_clusters = usage.iter().any(|it| it.cluster != usage[0].cluster);
    let row = |it: &Usage| {
        let show = |amount| show_amount(&it.resource, amount);
        let names = [&it.cluster].into_iter().filter(|_| has_clusters).chain([
            &it.namespace,
            &it.quota,
            &it.workload,
        ]);
        let name = Vec::from_iter(names.filter(|it| !it.is_empty()).cloned()).join("/");
        [
            name,
            it.resource.clone(),
            show(it.hours),
            show(it.peak),
            show(it.mean),
            it.limit.map_or("-".into(), show),
        ]
    };
    let heading = ["QUOTA", "NAMESPACE", "NAMESPACE/WORKLOAD"][by as usize];
    match usage {
        [] => "No usage found.".into(),
        _ => table(
            [heading, "RESOURCE", ">HOURS", ">PEAK", ">MEAN", ">LIMIT"],
            usage.iter().map(row),
        ),
    }
}

fn csv(usage: &[Usage]) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([
        "cluster",
        "namespace",
        "quota",
        "workload",
        "resource",
        "hours",
        "peak",
        "mean",
        "limit",
    ])?;
    for Usage { cluster, namespace, quota, workload, resource, hours, peak, mean, limit, .. } in
        usage
    {
        let names = [cluster, namespace, quota, workload, resource].map(|it| as_text(it));
        let numbers = [Some(hours), Some(peak), Some(mean), limit.as_ref()]
            .map(|it| it.map(f64::to_string).unwrap_or_default());
        writer.write_record(names.iter().chain(&numbers))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// A spreadsheet runs a cell that begins with one of these. Where it splits at semicolons, so does any part.
fn as_text(name: &str) -> String {
    let defused = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    Vec::from_iter(printable(name).split(';').map(defused)).join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_becomes_a_formula() {
        let row =
            |workload: &str| Usage { workload: workload.into(), hours: 1.5, ..Usage::default() };
        let written = csv(&["=1+1/a", " @x", "\t=1", "a;+1", "a,\"b"].map(row)).unwrap();
        let cells = written
            .lines()
            .skip(1)
            .map(|it| it.trim_start_matches(',').trim_end_matches(",,1.5,0,0,"));
        assert_eq!(Vec::from_iter(cells), ["'=1+1/a", "' @x", "\\t=1", "a;'+1", r#""a,""b""#]);
    }
}
