//! Connects to a service, at an address or inside an install.

mod call;
mod installed;

use purser_service::{Peer, PeerFlags};

pub use self::call::Remote;
pub use self::installed::check_one_target;
use self::installed::{Account, InstallArgs};

#[derive(clap::Args)]
pub struct ConnectArgs {
    #[command(flatten)]
    peer: PeerFlags,

    #[command(flatten)]
    install: InstallArgs,
}

impl ConnectArgs {
    /// `service` is both the service's name and the flag that gave `peer`.
    pub async fn to(&self, service: &'static str, peer: &Peer) -> anyhow::Result<Remote> {
        self.open(service, peer, Account::Reader).await
    }

    /// Connects for calls that need the right to remove.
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
