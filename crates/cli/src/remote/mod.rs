//! Calls a service, and says what to do if it does not answer.

mod installed;

use std::time::Duration;

use anyhow::anyhow;
use purser_service::{Channel, Peer, PeerFlags, error_chain};
use tonic::{Code, Response, Status};

pub use self::installed::check_one_target;
use self::installed::{Account, InstallArgs};

const PATIENCE: Duration = Duration::from_secs(35);

#[derive(clap::Args)]
pub struct ConnectArgs {
    #[command(flatten)]
    peer: PeerFlags,

    #[command(flatten)]
    install: InstallArgs,
}

pub struct Remote {
    service: &'static str,
    place: String,
    remedy: String,
    channel: Channel,
}

impl ConnectArgs {
    /// `service` is both the service's name and the flag that gave `peer`.
    pub async fn to(&self, service: &'static str, peer: &Peer) -> anyhow::Result<Remote> {
        self.open(service, peer, Account::Reader).await
    }

    /// As [`to`](Self::to), for calls that need the right to remove.
    pub async fn to_remove(&self, service: &'static str, peer: &Peer) -> anyhow::Result<Remote> {
        self.open(service, peer, Account::Remover).await
    }

    async fn open(
        &self,
        service: &'static str,
        peer: &Peer,
        account: Account,
    ) -> anyhow::Result<Remote> {
        if self.install.is_given() {
            return self.install.reach(service, account).await;
        }
        Ok(Remote {
            service,
            place: peer.to_string(),
            remedy: format!(
                "Start it with `purser up`, or give its address with --{service}. For an install \
                 in a cluster, give --kubeconfig or --purser-namespace."
            ),
            channel: self.peer.credentials().channel(peer)?,
        })
    }
}

impl Remote {
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    pub async fn call<T>(
        &self,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> anyhow::Result<T> {
        let answer = tokio::time::timeout(PATIENCE, call).await;
        let answer = answer.unwrap_or_else(|_| {
            Err(Status::deadline_exceeded(format!("no answer within {PATIENCE:?}")))
        });
        answer.map(Response::into_inner).map_err(|status| self.explain(&status))
    }

    pub fn explain(&self, status: &Status) -> anyhow::Error {
        let (Self { service, place, remedy, .. }, cause) = (self, error_chain(status));
        // Only a failure of the transport has a source; an answer from the service has none.
        if std::error::Error::source(status).is_some() || status.code() == Code::Unimplemented {
            anyhow!("cannot reach {service} at {place}: {cause}\n{remedy}")
        } else {
            anyhow!("{service}: {cause}")
        }
    }
}
