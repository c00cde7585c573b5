//! Which cluster `purser up` uses, if any.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use purser_dev_cluster::{ControlPlane, Error, KUBERNETES, Options};
use purser_service::process::note;

pub enum Target {
    Throwaway,
    Existing(PathBuf),
    None,
}

pub enum Cluster {
    Throwaway(Box<RefCell<ControlPlane>>),
    Existing(PathBuf),
    None,
}

impl Target {
    /// Installs the Kubernetes programs if they are needed and missing.
    pub fn choose(kubeconfig: Option<PathBuf>) -> anyhow::Result<Self> {
        if let Some(kubeconfig) = kubeconfig {
            return Ok(Self::Existing(kubeconfig));
        }
        match ["kube-apiserver", "etcd"]
            .into_iter()
            .try_for_each(|name| KUBERNETES.program(name).map(drop))
        {
            Ok(()) => Ok(Self::Throwaway),
            Err(Error::NoInstaller { .. }) => Ok(Self::None),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn start(self) -> anyhow::Result<Cluster> {
        Ok(match self {
            Self::Throwaway => {
                note("Starting a throwaway etcd and kube-apiserver...");
                let plane = ControlPlane::start(&Options::with_pod_certificates()?).await?;
                crate::crds::install(plane.client()).await?;
                Cluster::Throwaway(Box::new(plane.into()))
            }
            Self::Existing(kubeconfig) => Cluster::Existing(kubeconfig),
            Self::None => Cluster::None,
        })
    }
}

impl Cluster {
    pub fn kubeconfig(&self) -> Option<PathBuf> {
        match self {
            Self::Throwaway(plane) => Some(plane.borrow().kubeconfig().into()),
            Self::Existing(kubeconfig) => Some(kubeconfig.clone()),
            Self::None => None,
        }
    }

    pub fn is_throwaway(&self) -> bool {
        matches!(self, Self::Throwaway(_))
    }

    /// Resolves if a program that we started stops.
    pub async fn stopped(&self) -> anyhow::Error {
        let Self::Throwaway(plane) = self else { return std::future::pending().await };
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Err(error) = plane.borrow_mut().check_running() {
                return error.into();
            }
        }
    }
}
