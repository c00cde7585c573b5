//! `purser quota check`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_proto::quota::v1::{CheckFitRequest, CheckFitResponse, Doubt, Fit, FitVerdict};
use purser_quota_check::fit_response;
use purser_quota_core::fit::{self, Manifest};

use super::manifest;
use super::source::{ShareArgs, Source, reader};
use super::units::Unit;
use crate::EXIT_ERROR;
use crate::output::{self, OutputArgs, printable, table};
use crate::remote::Remote;

/// Leaves room for framing in a gRPC message of 4 MiB.
const MAX_REQUEST_BYTES: usize = 4_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// A YAML or JSON file, a folder of them, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Read the folders inside a folder too
    #[arg(short = 'R', long)]
    recursive: bool,

    /// Exit with 0 if all that speaks against the manifest is objects that cannot be judged
    #[arg(long)]
    accept_unjudged: bool,

    #[command(flatten)]
    shares: ShareArgs,
}

pub async fn run(
    args: &Args,
    source: Source,
    namespace: Option<&str>,
    output: &OutputArgs,
) -> anyhow::Result<ExitCode> {
    let objects = manifest::read_all(&args.files, args.recursive)?;
    let namespace = namespace
        .or(source.cluster.as_ref().map(|it| &*it.namespace))
        .unwrap_or("default")
        .to_owned();
    let is_small = objects.iter().map(String::len).sum::<usize>() <= MAX_REQUEST_BYTES;
    let fit = match (source.service, &source.cluster) {
        (Some(remote), cluster) if is_small || cluster.is_none() => {
            ensure!(
                is_small,
                "the workloads come to over 4 MB; check them in parts, or with --kubeconfig"
            );
            let request = CheckFitRequest {
                objects,
                namespace,
                list_doubts: true,
                accept_unjudged: args.accept_unjudged,
            };
            ask_service(&remote, request).await?
        }
        (_, cluster) => {
            let manifest = Manifest::parse(objects.iter().map(String::as_str), &namespace)?;
            drop(objects);
            check_here(cluster.as_ref(), manifest, args.shares.max_share_age, args.accept_unjudged)
                .await?
        }
    };
    match output.print("purser.quota.v1.CheckFitResponse", &fit, text) {
        Err(error) if !output::reader_left(&error) => Err(error),
        // The exit code is the answer, whether or not anyone reads on.
        _ => Ok(match fit.verdict() {
            FitVerdict::Fits => ExitCode::SUCCESS,
            FitVerdict::Refused => ExitCode::FAILURE,
            FitVerdict::CannotTell | FitVerdict::Unspecified => ExitCode::from(EXIT_ERROR),
        }),
    }
}

async fn ask_service(
    remote: &Remote,
    request: CheckFitRequest,
) -> anyhow::Result<CheckFitResponse> {
    let mut fit = remote.call(QuotaServiceClient::new(remote.channel()).check_fit(request)).await?;
    if fit.verdict() == FitVerdict::Unspecified {
        let reason = "quota-sync is older than this command, and checks less; upgrade it".into();
        fit.doubts.extend(fit.fits.then_some(Doubt { object: String::new(), reason }));
        fit.set_verdict(if fit.fits { FitVerdict::CannotTell } else { FitVerdict::Refused });
        fit.fits = false;
    }
    Ok(fit)
}

async fn check_here(
    cluster: Option<&purser_service::Cluster>,
    manifest: Manifest,
    max_share_age: Duration,
    accepts_unjudged: bool,
) -> anyhow::Result<CheckFitResponse> {
    let reader = reader(cluster).await?;
    let mut snapshot = reader.snapshot().await?;
    snapshot.max_share_age = max_share_age;
    let (fit, _) = reader.ask(snapshot, move |it| fit::check(&manifest, it)).await?;
    Ok(fit_response(fit?, accepts_unjudged))
}

fn text(fit: &CheckFitResponse) -> String {
    let headings = ["NAMESPACE", "QUOTA", "RESOURCE", ">USED", ">REQUESTED", ">HARD", "RESULT"];
    let limits =
        (!fit.limits.is_empty()).then(|| table(headings, fit.limits.iter().map(row)) + "\n");
    let refusals = fit.refusals.iter().map(|text| format!("Refused: {text}"));
    let doubts = fit.doubts.iter().map(|Doubt { object, reason }| match &**object {
        "" => format!("Cannot tell: {reason}"),
        _ => format!("Cannot judge {object}: {reason}"),
    });
    let notes = fit.notes.iter().map(|text| format!("Note: {text}"));
    let verdict = match fit.verdict() {
        FitVerdict::Fits if fit.limits.is_empty() && fit.notes.is_empty() => {
            "It fits: no quota limits these objects."
        }
        FitVerdict::Fits => "It fits.",
        FitVerdict::Refused => "It does not fit.",
        _ if fit.doubts.iter().all(|it| !it.object.is_empty()) => {
            "Cannot tell whether it fits. --accept-unjudged passes such objects."
        }
        _ => "Cannot tell whether it fits.",
    };
    let remarks = refusals.chain(doubts).chain(notes).map(|it| printable(&it));
    Vec::from_iter(limits.into_iter().chain(remarks).chain([verdict.into()])).join("\n")
}

fn row(fit: &Fit) -> [String; 7] {
    let unit = Unit::of(&fit.resource, &fit.hard.clone().unwrap_or_default());
    let [used, requested, hard] =
        [&fit.used, &fit.requested, &fit.hard].map(|it| unit.show(it.as_ref()));
    let result = match fit.excess.as_ref().filter(|excess| excess.value > 0.0) {
        Some(excess) => format!("over by {}", unit.show(Some(excess))),
        None => "fits".into(),
    };
    let namespace = if fit.namespace.is_empty() { "(ClusterQuota)" } else { &fit.namespace };
    [namespace.into(), fit.quota.clone(), fit.resource.clone(), used, requested, hard, result]
}
