//! Which cluster `purser up` uses, if any.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use purser_dev_cluster::{ControlPlane, Error, KUBERNETES, Options, Process, mark_pods_running};
use purser_service::process::note;

const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,cronjob,garbagecollector,namespace,serviceaccount,clusterrole-aggregation";
/// No such Node exists. A pod's hours count only once it is bound.
const NODE: &str = "purser-up";
const AUDIT_POLICY: &str = r#"{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
  "rules": [{"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]}]}"#;

pub enum Target {
    Throwaway,
    Existing(PathBuf),
    None,
}

pub enum Cluster {
    Throwaway(Box<Throwaway>),
    Existing(PathBuf),
    None,
}

pub struct Throwaway {
    controllers: Option<RefCell<Process>>,
    pub plane: RefCell<ControlPlane>,
    pub audit_log: PathBuf,
}

impl Throwaway {
    async fn start(folder: &Path) -> anyhow::Result<Self> {
        note("Starting a throwaway etcd and kube-apiserver...");
        let (policy, audit_log, mut options) = (
            folder.join("audit-policy.json"),
            folder.join("audit.log"),
            Options::with_pod_certificates()?,
        );
        std::fs::write(&policy, AUDIT_POLICY).context("cannot write the audit policy")?;
        options.apiserver_args.extend([
            format!("--audit-policy-file={}", policy.display()),
            format!("--audit-log-path={}", audit_log.display()),
            "--audit-log-maxsize=20".into(),
            "--audit-log-maxbackup=1".into(),
        ]);
        let plane = ControlPlane::start(&options).await?;
        crate::crds::install(plane.client()).await?;
        let program = KUBERNETES.installed("kube-controller-manager");
        program
            .is_none()
            .then(|| note("kube-controller-manager was not found, so workloads will get no pods."));
        let controllers = program
            .map(|it| {
                plane.start_controllers(&it, CONTROLLERS, &["--use-service-account-credentials"])
            })
            .transpose()?;
        Ok(Self { controllers: controllers.map(RefCell::new), plane: plane.into(), audit_log })
    }

    async fn stopped(&self) -> anyhow::Error {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Err(error) = self.plane.borrow_mut().check_running() {
                return error.into();
            } else if let Some(it) =
                self.controllers.as_ref().filter(|it| it.borrow_mut().exit_status().is_some())
            {
                return anyhow::anyhow!(
                    "kube-controller-manager stopped:\n{}",
                    it.borrow().log_tail()
                );
            }
        }
    }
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

    pub async fn start(self, folder: &Path) -> anyhow::Result<Cluster> {
        Ok(match self {
            Self::Throwaway => Cluster::Throwaway(Throwaway::start(folder).await?.into()),
            Self::Existing(kubeconfig) => Cluster::Existing(kubeconfig),
            Self::None => Cluster::None,
        })
    }
}

impl Cluster {
    pub fn kubeconfig(&self) -> Option<PathBuf> {
        match self {
            Self::Throwaway(own) => Some(own.plane.borrow().kubeconfig().into()),
            Self::Existing(kubeconfig) => Some(kubeconfig.clone()),
            Self::None => None,
        }
    }

    pub fn is_throwaway(&self) -> bool {
        matches!(self, Self::Throwaway(_))
    }

    /// Stands in for our own cluster's kubelets. Resolves if a program that we started stops.
    pub async fn run(&self) -> anyhow::Error {
        let Self::Throwaway(own) = self else { return std::future::pending().await };
        let client = own.plane.borrow().client();
        tokio::select! {
            error = own.stopped() => error,
            never = mark_pods_running(client, Some(NODE)) => match never {},
        }
    }
}
