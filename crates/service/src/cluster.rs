//! Finds the cluster's credentials, and builds a client that neither hangs nor retries unseen.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::client::ClientBuilder;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::BoxError;
use tower::util::{MapFutureLayer, MapRequestLayer};

use crate::Error;
use crate::kubeconfig::{self, TokenFile};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// Just over the 34 s that the API server allows a write.
const HEADER_TIMEOUT: Duration = Duration::from_secs(35);
/// Longer than any watch lasts, so it ends only connections that went silent.
const READ_TIMEOUT: Duration = Duration::from_secs(310);

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    /// purser's own namespace.
    pub namespace: String,
    /// The name or address by which we reach the API server.
    pub server_host: String,
    /// The DER certificates by which we know the API server, as they were at the start.
    pub server_cas: Vec<Vec<u8>>,
    config: Arc<Config>,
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
        } else if let Some(merged) = kubeconfig::of_environment().transpose() {
            Self::from_parsed("the kubeconfig that KUBECONFIG names", merged, None).await?
        } else if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
            && Path::new(POD_NAMESPACE_FILE).exists()
        {
            let config = Config::incluster().map_err(BoxError::from);
            Self::connect("the pod's credentials", config)?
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
        let mut config = Config::clone(&self.config);
        let Some(server) = server else {
            return Ok(Self::connect("the cluster's credentials", Ok(config))?.client);
        };
        config
            .tls_server_name
            .get_or_insert_with(|| self.server_host.trim_matches(['[', ']']).into());
        let url = format!("https://{server}").parse().map_err(BoxError::from);
        let config = url.map(|url| config.cluster_url = url).map(|()| config);
        Ok(Self::connect("an API server's address", config)?.client)
    }

    async fn from_parsed(
        origin: &str,
        parsed: Result<Kubeconfig, KubeconfigError>,
        context: Option<String>,
    ) -> Result<Self, Error> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let config = match parsed {
            Ok(parsed) => Config::from_custom_kubeconfig(parsed, &options).await,
            Err(error) => Err(error),
        };
        Self::connect(origin, config.map_err(without_file_contents))
    }

    fn connect(origin: &str, config: Result<Config, BoxError>) -> Result<Self, Error> {
        config
            .and_then(Self::with_limits)
            .map_err(|source| Error::Credentials { origin: origin.into(), source })
    }

    fn with_limits(mut config: Config) -> Result<Self, BoxError> {
        // Fails only if a provider is installed already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        // kube would resend any verb for minutes, out of sight of the caller's backoff.
        config.default_retry = false;
        config.read_timeout = Some(READ_TIMEOUT);
        let namespace = config.default_namespace.clone();
        let server_host = config.cluster_url.host().unwrap_or_default().to_owned();
        let server_cas = config.root_cert.clone().unwrap_or_default();
        let header_timeout = MapFutureLayer::new(|response| {
            tokio::time::timeout(HEADER_TIMEOUT, response).map(|timed| {
                timed.unwrap_or_else(|_| {
                    Err(BoxError::from("the API server did not answer in time"))
                })
            })
        });
        let mut for_kube = config.clone();
        let token = Arc::new(TokenFile::take_from(&mut for_kube)?);
        let client = ClientBuilder::try_from(for_kube)?
            .with_layer(&MapRequestLayer::new(move |request| token.sign(request)))
            .with_layer(&header_timeout)
            .build();
        Ok(Self { client, namespace, server_host, server_cas, config: config.into() })
    }
}

/// The YAML parser quotes the lines around a mistake, and those may hold a key or a token.
fn without_file_contents(error: KubeconfigError) -> BoxError {
    match error {
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(at) => format!(
                "it is not a valid kubeconfig at line {}, column {}",
                at.line(),
                at.column()
            )
            .into(),
            None => "it is not a valid kubeconfig".into(),
        },
        other => other.into(),
    }
}
