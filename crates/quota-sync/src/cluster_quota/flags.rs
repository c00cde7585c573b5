use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use http::Uri;
use purser_quota_core::cluster_quota::{QueueSettings, SYSTEM_NAMESPACES};
use purser_service::flags::duration;

/// ClusterQuotas are enforced once the API server has a way to reach the webhook.
#[derive(Args, Clone, Debug)]
#[non_exhaustive]
pub struct WebhookFlags {
    /// Where the ClusterQuota webhook listens, given --webhook-service or --webhook-url
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9443")]
    pub webhook_listen: SocketAddr,

    /// Enforce ClusterQuotas; this Service in purser's namespace leads to the webhook, by default on the same port
    #[arg(long, value_name = "NAME[:PORT]", value_parser = service, conflicts_with = "webhook_url")]
    pub webhook_service: Option<(String, Option<u16>)>,

    /// Enforce ClusterQuotas from outside the cluster; the API server reaches the webhook here
    #[arg(long, value_name = "URL", value_parser = https_url)]
    pub webhook_url: Option<Uri>,

    /// Namespaces that no ClusterQuota covers, besides kube-system, kube-node-lease and purser's own
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = namespace)]
    pub exempt_namespaces: Vec<String>,

    /// A ClusterRole that owns the webhook configuration, so that deleting it removes that too
    #[arg(long, value_name = "NAME")]
    pub webhook_owner: Option<String>,

    /// Serve only callers whose client certificate one of these CAs signed; give the API server one first
    #[arg(long, value_name = "FILE")]
    pub webhook_client_ca_file: Option<PathBuf>,

    /// How often the webhook's certificate is replaced
    #[arg(long, value_name = "DURATION", value_parser = rotation, default_value = "2160h")]
    pub webhook_cert_rotation: Duration,

    /// How many pods may wait for quota in one namespace; any more are refused
    #[arg(long, value_name = "COUNT", default_value_t = QueueSettings::default().max_waiting)]
    pub max_waiting_pods: usize,

    /// A large waiting pod holds smaller ones back until no quota has come free for this long, or for 20 times as long in all
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30s")]
    pub queue_hold: Duration,
}

/// How the API server reaches the webhook.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Address {
    Service { namespace: String, name: String, port: u16 },
    Url(Uri),
}

impl Address {
    /// The name that the certificate must have.
    pub(super) fn host(&self) -> String {
        match self {
            Self::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).into(),
        }
    }
}

impl WebhookFlags {
    pub(crate) fn is_enabled(&self) -> bool {
        self.webhook_service.is_some() || self.webhook_url.is_some()
    }

    pub(super) fn queue_settings(&self) -> QueueSettings {
        QueueSettings { max_waiting: self.max_waiting_pods, hold: self.queue_hold }
    }

    pub(super) fn address(&self, namespace: &str) -> Option<Address> {
        let service = |(name, port): (_, Option<u16>)| Address::Service {
            namespace: namespace.into(),
            name,
            port: port.unwrap_or(self.webhook_listen.port()),
        };
        self.webhook_service.clone().map(service).or(self.webhook_url.clone().map(Address::Url))
    }

    /// Sorted, so that the webhook configuration does not depend on the order of the flag.
    pub(super) fn exempt(&self, own_namespace: &str) -> Vec<String> {
        let always = SYSTEM_NAMESPACES.into_iter().chain([own_namespace]).map(String::from);
        let mut exempt: Vec<_> = always.chain(self.exempt_namespaces.clone()).collect();
        exempt.retain(|name| !name.is_empty());
        exempt.sort();
        exempt.dedup();
        exempt
    }
}

fn service(text: &str) -> Result<(String, Option<u16>), String> {
    let Some((name, port)) = text.split_once(':') else { return Ok((text.into(), None)) };
    Ok((name.into(), Some(port.parse().map_err(|_| "expected NAME or NAME:PORT")?)))
}

fn https_url(text: &str) -> Result<Uri, String> {
    let url: Uri = text.parse().map_err(|error| format!("{error}"))?;
    let plain =
        url.authority().is_some_and(|it| !it.as_str().contains('@')) && url.query().is_none();
    if url.scheme_str() == Some("https") && plain {
        return Ok(url);
    }
    Err("expected https://HOST:PORT, with no user and no query".into())
}

fn namespace(text: &str) -> Result<String, String> {
    let name = text.trim();
    if name.is_empty() || purser_kubernetes_core::is_dns_label(name) {
        return Ok(name.into());
    }
    Err("expected the name of a namespace".into())
}

fn rotation(text: &str) -> Result<Duration, String> {
    let period = duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_secs(2)..=Duration::from_hours(87_600);
    allowed.contains(&period).then_some(period).ok_or_else(|| "expected 2s to 87600h".into())
}
