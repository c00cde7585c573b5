//! Finds the cluster's credentials, and builds a client that neither hangs nor retries unseen.
//!
//! A client certificate from a file, and whatever an exec plugin gives, is fetched again at half of its
//! remaining life, and after a 401.

mod connection;
mod kubeconfig;
mod plugin;
mod proxy;
mod transport;

use std::path::Path;
use std::sync::Arc;

use kube::config::Kubeconfig;
use kube::{Client, Config};
use tower::BoxError;

use self::connection::Endpoint;
use self::proxy::Proxy;
use crate::Error;

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    /// purser's own namespace.
    pub namespace: String,
    /// The name or address by which we reach the API server.
    pub server_host: String,
    /// The DER certificates by which we know the API server, as they were at the start.
    pub server_cas: Vec<Vec<u8>>,
    endpoint: Arc<Endpoint>,
}

impl Cluster {
    /// Uses `kubeconfig`, then `KUBECONFIG`, then the pod's credentials. It never reads
    /// `~/.kube/config`: a controller must not act on a cluster that nobody named.
    pub async fn discover(
        kubeconfig: Option<&Path>,
        namespace: Option<&str>,
    ) -> Result<Option<Self>, Error> {
        let mut cluster = if let Some(path) = kubeconfig {
            Self::from_kubeconfig(path).await?
        } else if let Some(merged) = kubeconfig::of_environment() {
            Self::from_parsed("the kubeconfig that KUBECONFIG names", merged, None).await?
        } else if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
            && Path::new(POD_NAMESPACE_FILE).exists()
        {
            // A proxy in a pod's environment is meant for what lies outside the cluster.
            let endpoint = Config::incluster().map(|config| Endpoint { config, proxy: None });
            Self::connect("the pod's credentials", endpoint.map_err(BoxError::from))?
        } else {
            return Ok(None);
        };
        let of_pod = || Some(std::fs::read_to_string(POD_NAMESPACE_FILE).ok()?.trim().to_owned());
        if let Some(namespace) = namespace.map(str::to_owned).or_else(of_pod) {
            cluster.namespace = namespace;
        }
        Ok(Some(cluster))
    }

    pub async fn from_kubeconfig(path: &Path) -> Result<Self, Error> {
        Self::as_kubectl(Some(path), None).await
    }

    /// Connects for a person's command. With no `path` it uses `KUBECONFIG`, then `~/.kube/config`.
    pub async fn as_kubectl(path: Option<&Path>, context: Option<String>) -> Result<Self, Error> {
        let (origin, parsed) = match path {
            Some(path) => (format!("the kubeconfig {}", path.display()), kubeconfig::at(path)),
            None => ("your kubeconfig".into(), kubeconfig::of_user()),
        };
        Self::from_parsed(&origin, parsed, context).await
    }

    /// A client with connections of its own, to the usual address or else to one API server's
    /// `HOST:PORT`. That server must show the certificate that the usual address does.
    pub fn separate_client(&self, server: Option<&str>) -> Result<Client, Error> {
        let mut endpoint = Endpoint::clone(&self.endpoint);
        let Some(server) = server else {
            return Ok(Self::connect("the cluster's credentials", Ok(endpoint))?.client);
        };
        let name = self.server_host.trim_matches(['[', ']']);
        endpoint.config.tls_server_name.get_or_insert_with(|| name.into());
        let url = format!("https://{server}").parse().map_err(BoxError::from);
        let endpoint = url.map(|url| endpoint.config.cluster_url = url).map(|()| endpoint);
        Ok(Self::connect("an API server's address", endpoint)?.client)
    }

    async fn from_parsed(
        origin: &str,
        parsed: Result<Kubeconfig, BoxError>,
        context: Option<String>,
    ) -> Result<Self, Error> {
        let endpoint = async {
            let (config, proxy_url) = kubeconfig::select(parsed?, context).await?;
            let proxy = Proxy::choose(&config.cluster_url, proxy_url, |it| std::env::var(it).ok())?;
            Ok(Endpoint { config, proxy })
        };
        Self::connect(origin, endpoint.await)
    }

    fn connect(origin: &str, endpoint: Result<Endpoint, BoxError>) -> Result<Self, Error> {
        let cluster = endpoint.and_then(|endpoint| {
            let Config { default_namespace, cluster_url, root_cert, .. } = &endpoint.config;
            Ok(Self {
                client: endpoint.client()?,
                namespace: default_namespace.clone(),
                server_host: cluster_url.host().unwrap_or_default().into(),
                server_cas: root_cert.clone().unwrap_or_default(),
                endpoint: endpoint.into(),
            })
        });
        cluster.map_err(|source| Error::Credentials { origin: origin.into(), source })
    }
}
