//! Calls a service, and says what to do if it does not answer.

use std::time::Duration;

use anyhow::anyhow;
use purser_service::{Peer, error_chain};
use tonic::{Code, Response, Status};

const PATIENCE: Duration = Duration::from_secs(35);

/// `service` is both the service's name and the flag that gives its address.
pub async fn call<T>(
    service: &str,
    peer: &Peer,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(PATIENCE, call).await;
    let answer = answer.unwrap_or_else(|_| {
        Err(Status::deadline_exceeded(format!("no answer within {PATIENCE:?}")))
    });
    answer.map(Response::into_inner).map_err(|status| explain(service, peer, &status))
}

pub fn explain(service: &str, peer: &Peer, status: &Status) -> anyhow::Error {
    let cause = error_chain(status);
    // Only a failure of the transport has a source; an answer from the service has none.
    if std::error::Error::source(status).is_some() || status.code() == Code::Unimplemented {
        anyhow!(
            "cannot reach {service} at {peer}: {cause}\nStart it with `purser up`, or give its address with --{service}."
        )
    } else {
        anyhow!("{service}: {cause}")
    }
}
