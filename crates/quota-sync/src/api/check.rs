//! `CheckFit`.

use purser_proto::quota::v1::{CheckFitRequest, CheckFitResponse, FitVerdict};
use purser_quota_check::fit_response;
use purser_quota_core::fit::{self, Manifest, ManifestError};
use tonic::Status;

use crate::cluster_quota::ClusterQuotas;
use crate::context::{Context, unavailable};

const MAX_OBJECTS: usize = 10_000;
const MAX_NAMESPACES: usize = 100;

pub(super) async fn check_fit(
    context: &Context,
    cluster_quotas: Option<&ClusterQuotas>,
    request: CheckFitRequest,
) -> Result<CheckFitResponse, Status> {
    let CheckFitRequest { objects, namespace, list_doubts, accept_unjudged } = request;
    at_most(MAX_OBJECTS, objects.len(), "objects")?;
    let (reader, _turn) = context.reader().await;
    let namespace = if namespace.is_empty() { "default".into() } else { namespace };
    // Megabytes of JSON would hold up the watches.
    let parse = move || Manifest::parse(objects.iter().map(String::as_str), &namespace);
    let manifest =
        tokio::task::spawn_blocking(parse).await.map_err(unavailable)?.map_err(invalid)?;
    at_most(MAX_NAMESPACES, manifest.namespaces().len(), "namespaces")?;

    let mut snapshot = reader.snapshot().await.map_err(unavailable)?;
    snapshot.cluster_quotas =
        cluster_quotas.map(|it| it.counted(&manifest.namespaces())).transpose()?;
    let (fit, _) =
        reader.ask(snapshot, move |it| fit::check(&manifest, it)).await.map_err(unavailable)?;
    let answer = fit_response(fit.map_err(invalid)?, accept_unjudged);
    // A client that does not know of doubts would take one for a refusal.
    match answer
        .doubts
        .first()
        .filter(|_| !list_doubts && answer.verdict() == FitVerdict::CannotTell)
    {
        Some(doubt) => {
            let both = format!("{}: {}", doubt.object, doubt.reason);
            Err(Status::unavailable(format!(
                "cannot tell whether it fits: {:.1000}",
                both.trim_start_matches(": ")
            )))
        }
        None => Ok(answer),
    }
}

fn at_most(most: usize, count: usize, what: &str) -> Result<(), Status> {
    if count > most {
        return Err(Status::invalid_argument(format!(
            "there are {count} {what}; the most in one check is {most}"
        )));
    }
    Ok(())
}

/// The message may quote the input, and has to fit in a header.
fn invalid(error: ManifestError) -> Status {
    Status::invalid_argument(format!("{:.1000}", error.to_string()))
}
