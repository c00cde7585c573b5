//! Which replica this is, and what its Deployment is doing.

use std::sync::OnceLock;
use std::{env, fs};

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{GetParams, ObjectMeta};
use kube::core::Request;
use kube::{Api, Client};
use purser_health_core::{is_going_down, is_rolling};
use serde_json::Value;

use crate::Cluster;

const HOSTNAME_FILE: &str = "/proc/sys/kernel/hostname";

/// What a service knows of its own Deployment.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Lifecycle {
    /// The process does not run in a pod, so it has no Deployment.
    pub debug_mode: bool,
    /// `None` outside a pod, for a pod of something else, and until it is found.
    pub deployment: Option<String>,
    /// The Deployment is rolling out, or could not be looked up.
    pub rolling_update: bool,
    /// The Deployment is gone, being deleted, or scaled to zero.
    pub going_down: bool,
    /// Why the lookup failed.
    pub error: Option<String>,
}

impl Lifecycle {
    pub(super) fn debug() -> Self {
        Self { debug_mode: true, ..Self::default() }
    }
}

pub(super) struct Replica {
    pub(super) client: Client,
    pub(super) namespace: String,
    /// The pod's name; outside a pod, the host's, with the gRPC port.
    pub(super) name: String,
    pub(super) in_pod: bool,
    /// Remembered, since the pod and its ReplicaSet may be deleted before the process ends.
    deployment: OnceLock<String>,
}

impl Replica {
    /// With a kubeconfig, the cluster need not be the one that runs this process. Only `POD_NAME`
    /// then says that it is.
    pub(super) fn new(cluster: &Cluster, has_kubeconfig: bool, grpc_port: u16) -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let pods_credentials = !has_kubeconfig && variable("KUBECONFIG").is_none();
        let of_kernel = || Some(fs::read_to_string(HOSTNAME_FILE).ok()?.trim().to_owned());
        let host = variable("HOSTNAME").or_else(of_kernel).unwrap_or_else(|| "localhost".into());
        let pod = variable("POD_NAME").or_else(|| pods_credentials.then(|| host.clone()));
        let namespace =
            if pods_credentials { cluster.client.default_namespace() } else { &cluster.namespace };
        Self {
            client: cluster.client.clone(),
            namespace: namespace.into(),
            in_pod: pod.is_some(),
            name: pod.unwrap_or_else(|| format!("{host}-{grpc_port}")),
            deployment: OnceLock::new(),
        }
    }

    pub(super) async fn pod(&self) -> kube::Result<ObjectMeta> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
        Ok(pods.get_metadata(&self.name).await?.metadata)
    }

    pub(super) async fn look_up(&self) -> kube::Result<Lifecycle> {
        let Some(name) = self.deployment_name().await? else {
            return Ok(Lifecycle::default());
        };
        let url = format!("/apis/apps/v1/namespaces/{}/deployments", self.namespace);
        let get = Request::new(url).get(&name, &GetParams::default());
        let found = self.client.request::<Value>(get.map_err(kube::Error::BuildRequest)?).await;
        let (rolling_update, going_down) = match found {
            Ok(deployment) => (is_rolling(&deployment), is_going_down(&deployment)),
            Err(kube::Error::Api(status)) if status.reason == "NotFound" => (false, true),
            Err(error) => return Err(error),
        };
        Ok(Lifecycle { deployment: Some(name), rolling_update, going_down, ..Lifecycle::default() })
    }

    pub(super) fn failed_lookup(&self, error: String) -> Lifecycle {
        let deployment = self.deployment.get().cloned();
        Lifecycle { deployment, rolling_update: true, error: Some(error), ..Lifecycle::default() }
    }

    async fn deployment_name(&self) -> kube::Result<Option<String>> {
        if let Some(known) = self.deployment.get() {
            return Ok(Some(known.clone()));
        }
        let Some(set) = controller_of(self.pod().await?, "ReplicaSet") else { return Ok(None) };
        let sets = Api::<ReplicaSet>::namespaced(self.client.clone(), &self.namespace);
        let name = controller_of(sets.get_metadata(&set).await?.metadata, "Deployment");
        Ok(name.map(|name| self.deployment.get_or_init(|| name).clone()))
    }
}

fn controller_of(object: ObjectMeta, kind: &str) -> Option<String> {
    let controls = |owner: &OwnerReference| owner.controller == Some(true) && owner.kind == kind;
    Some(object.owner_references?.into_iter().find(controls)?.name)
}
