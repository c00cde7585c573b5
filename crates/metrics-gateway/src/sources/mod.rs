//! The other services, as sources of metrics. Each module turns one service's API into families.

mod certs;
mod quota;
mod stats;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use purser_proto::status::v1::status_service_client::StatusServiceClient;
use purser_proto::status::v1::{GetStatusRequest, GetStatusResponse};
use purser_service::Channel;
use purser_service::{Peer, error_chain};
use tonic::Status;

use crate::exposition::Family;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Stats,
    Quota,
    Certs,
}

pub(crate) struct Source {
    kind: Kind,
    peer: Peer,
    channel: Channel,
    was_down: AtomicBool,
}

impl Source {
    pub(crate) fn new(kind: Kind, peer: Peer, channel: Channel) -> Self {
        Self { kind, channel, peer, was_down: AtomicBool::new(false) }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.kind {
            Kind::Stats => "stats-aggregator",
            Kind::Quota => "quota-sync",
            Kind::Certs => "csr-signer",
        }
    }

    pub(crate) fn url(&self) -> String {
        self.peer.to_string()
    }

    pub(crate) async fn status(&self, patience: Duration) -> Result<GetStatusResponse, Status> {
        let mut client = StatusServiceClient::new(self.channel.clone());
        Ok(within(patience, client.get_status(GetStatusRequest {})).await?.into_inner())
    }

    /// All of the source's series, or none.
    pub(crate) async fn collect(&self, patience: Duration) -> Result<Vec<Family>, Status> {
        let channel = self.channel.clone();
        let answer = match self.kind {
            Kind::Stats => within(patience, stats::collect(channel)).await,

            Kind::Quota => within(patience, quota::collect(channel)).await,

            Kind::Certs => within(patience, certs::collect(channel)).await,
        };
        match (&answer, self.was_down.swap(answer.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => {
                tracing::warn!(source = self.name(), error = error_chain(error), "a source is down")
            }
            (Ok(_), true) => tracing::info!(source = self.name(), "a source is back"),
            _ => {}
        }
        answer
    }
}

async fn within<T>(
    patience: Duration,
    call: impl Future<Output = Result<T, Status>>,
) -> Result<T, Status> {
    let timed = tokio::time::timeout(patience, call).await;
    timed.unwrap_or_else(|_| {
        Err(Status::deadline_exceeded(format!("no answer within {patience:?}")))
    })
}
