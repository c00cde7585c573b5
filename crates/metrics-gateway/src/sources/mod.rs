//! The other services, as sources of metrics. Each module turns one service's API into families.

mod certs;
pub(crate) mod cluster_quota;
mod quota;
mod stats;

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use purser_proto::status::v1::status_service_client::StatusServiceClient;
use purser_proto::status::v1::{GetStatusRequest, GetStatusResponse};
use purser_service::{Channel, Peer, error_chain};
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use crate::exposition::Family;

/// Connections tried to reach the leader. With two replicas, all of them miss once in 16 scrapes.
const LEADER_TRIES: usize = 4;
const LEADER_SEARCH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ServiceName {
    Stats,
    Quota,
    Certs,
}

impl ServiceName {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stats => "stats-aggregator",
            Self::Quota => "quota-sync",
            Self::Certs => "csr-signer",
        }
    }
}

/// One replica speaks for a service, so its figures are never multiplied by the replicas.
pub(crate) struct SourceService {
    pub(crate) kind: ServiceName,
    peer: Peer,
    channel: Mutex<Channel>,
    was_down: AtomicBool,
}

pub(crate) struct Answer {
    pub(crate) status: Option<GetStatusResponse>,
    /// The families of each API that answered in full.
    pub(crate) families: Vec<Family>,
    /// Why an API did not.
    pub(crate) error: Option<Status>,
}

impl SourceService {
    pub(crate) fn new(kind: ServiceName, peer: Peer, channel: Channel) -> Self {
        Self { kind, channel: Mutex::new(channel), peer, was_down: AtomicBool::new(false) }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.kind.name()
    }

    pub(crate) fn url(&self) -> String {
        self.peer.to_string()
    }

    /// A call whose connection broke is made once more: servers close theirs as they age or stop.
    pub(crate) async fn ask<T, Call: Future<Output = Result<T, Status>>>(
        &self,
        deadline: Instant,
        call: impl Fn(Channel) -> Call,
    ) -> Result<T, Status> {
        match self.ask_once(deadline, &call).await {
            // A status that the server sent has no source.
            Err(status) if status.source().is_some() => self.ask_once(deadline, call).await,
            answer => answer,
        }
    }

    /// After a failure the next call connects anew, so that a Service can give it a better replica.
    async fn ask_once<T, Call: Future<Output = Result<T, Status>>>(
        &self,
        deadline: Instant,
        call: impl FnOnce(Channel) -> Call,
    ) -> Result<T, Status> {
        let channel = self.channel.lock().clone();
        let answer = timeout_at(deadline, call(channel)).await;
        let answer = answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer in time")));
        if answer.is_err() {
            let fresh = self.new_connection();
            *self.channel.lock() = fresh;
        }
        answer
    }

    /// The leader's if it can be reached, since only the leader knows what was decided.
    pub(crate) async fn status(&self, deadline: Instant) -> Result<GetStatusResponse, Status> {
        let status = self.ask(deadline, status_of).await?;
        if status.leader != Some(false) {
            return Ok(status);
        }
        let search = LEADER_SEARCH.min(deadline.saturating_duration_since(Instant::now()) / 4);
        let leader = tokio::time::timeout(search, self.move_to_leader()).await;
        Ok(leader.ok().flatten().unwrap_or(status))
    }

    async fn move_to_leader(&self) -> Option<GetStatusResponse> {
        for _ in 0..LEADER_TRIES {
            let channel = self.new_connection();
            if let Ok(status) = status_of(channel.clone()).await
                && status.leader == Some(true)
            {
                *self.channel.lock() = channel;
                return Some(status);
            }
        }
        None
    }

    fn new_connection(&self) -> Channel {
        self.channel.lock().reconnected()
    }

    pub(crate) async fn collect(&self, deadline: Instant) -> Answer {
        let (status, answers) = match self.status(deadline).await {
            Ok(status) => (Some(status), self.ask_each_api(deadline).await),
            Err(error) => (None, vec![Err(error)]),
        };
        let error = answers.iter().find_map(|answer| answer.as_ref().err()).cloned();
        match (&error, self.was_down.swap(error.is_some(), Ordering::Relaxed)) {
            (Some(error), false) => {
                tracing::warn!(source = self.name(), error = error_chain(error), "a source is down")
            }
            (None, true) => tracing::info!(source = self.name(), "a source is back"),
            _ => {}
        }
        Answer { status, families: answers.into_iter().flatten().flatten().collect(), error }
    }

    async fn ask_each_api(&self, deadline: Instant) -> Vec<Result<Vec<Family>, Status>> {
        match self.kind {
            ServiceName::Stats => vec![self.ask(deadline, stats::collect).await],
            ServiceName::Quota => {
                let (quotas, cluster_quotas) = tokio::join!(
                    self.ask(deadline, quota::collect),
                    self.ask(deadline, cluster_quota::collect)
                );
                vec![quotas, cluster_quotas]
            }
            ServiceName::Certs => vec![self.ask(deadline, certs::collect).await],
        }
    }
}

async fn status_of(channel: Channel) -> Result<GetStatusResponse, Status> {
    Ok(StatusServiceClient::new(channel).get_status(GetStatusRequest {}).await?.into_inner())
}
