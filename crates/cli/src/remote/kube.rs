//! The cluster that kubectl would use.

use std::path::PathBuf;

use purser_service::Cluster;

pub(super) const HEADING: &str = "Reaching a cluster";

// Never from the environment, where a service's own PURSER_KUBECONFIG would redirect a command.
#[derive(clap::Args)]
pub struct KubeArgs {
    /// The cluster's kubeconfig [default: kubectl's]
    #[arg(help_heading = HEADING, long, value_name = "FILE", global = true, hide_env = true)]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(help_heading = HEADING, long, value_name = "NAME", global = true, hide_env = true)]
    context: Option<String>,
}

impl KubeArgs {
    pub(super) fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    /// With no kubeconfig, a pod has its own credentials, as in a pipeline that runs in the cluster.
    pub async fn cluster(&self) -> anyhow::Result<Cluster> {
        match Cluster::as_kubectl(self.kubeconfig.as_deref(), self.context.clone()).await {
            Err(error) if !self.is_given() => {
                Ok(Cluster::discover(None, None).await.ok().flatten().ok_or(error)?)
            }
            cluster => Ok(cluster?),
        }
    }
}
