//! Connects to a service, at an address or inside an install.

mod call;
mod installed;
mod kube;
mod target;

use purser_service::{Peer, PeerFlags};

pub use self::call::Remote;
use self::installed::{Account, InstallArgs};
pub use self::kube::KubeArgs;
pub use self::target::{Target, is_kubectl_plugin, note_flags};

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

    pub fn kube(&self) -> &KubeArgs {
        &self.install.kube
    }

    /// `KUBECONFIG` alone names no cluster, since `purser up` has it set too.
    pub fn target(&self, service: &str) -> Target {
        match (self.install.is_named(), self.kube().is_given(), target::has_address(service)) {
            (true, ..) => Target::NamedInstall,
            (_, true, _) => Target::Cluster,
            (.., true) => Target::Address,
            _ if is_kubectl_plugin() => Target::Cluster,
            _ => Target::Unsaid,
        }
    }

    async fn open(
        &self,
        service: &'static str,
        peer: &Peer,
        account: Account,
    ) -> anyhow::Result<Remote> {
        if matches!(self.target(service), Target::NamedInstall | Target::Cluster) {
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
