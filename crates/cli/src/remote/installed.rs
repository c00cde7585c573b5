//! Reaches a service that the chart installed, through the API server.

use std::io;

use anyhow::{Context, anyhow, bail};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service, ServiceAccount};
use kube::api::{ListParams, PostParams};
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};
use purser_service::{Channel, Peer};
use purser_transport::files::TextFile;

use super::Remote;
use super::kube::{HEADING, KubeArgs};

const USUAL_NAMESPACE: &str = "purser";
const RELEASE_LABEL: &str = "app.kubernetes.io/instance";
/// The least that the API server grants. A call that has begun outlives it.
const TOKEN_SECONDS: i64 = 600;

#[derive(clap::Args)]
pub struct InstallArgs {
    #[command(flatten)]
    pub(super) kube: KubeArgs,

    /// The namespace in which purser is installed [default: purser]
    #[arg(help_heading = HEADING, long, value_name = "NAMESPACE", global = true, hide_env = true)]
    purser_namespace: Option<String>,

    /// The Helm release, if that namespace has several
    #[arg(help_heading = HEADING, long, value_name = "NAME", global = true, hide_env = true)]
    release: Option<String>,
}

/// Whose token a call carries.
#[derive(Clone, Copy)]
pub(super) enum Account {
    Reader,
    Remover,
}

impl InstallArgs {
    pub(super) fn is_named(&self) -> bool {
        self.purser_namespace.is_some() || self.release.is_some()
    }

    pub(super) async fn reach(
        &self,
        service: &'static str,
        account: Account,
    ) -> anyhow::Result<Remote> {
        let cluster = self.kube.cluster().await?;
        let namespace = self.purser_namespace.as_deref().unwrap_or(USUAL_NAMESPACE);
        let found = self.find(&cluster.client, namespace, service).await?;
        let installed = Installed { client: cluster.client, namespace, service: found };
        let (pod, ca, token) =
            tokio::try_join!(installed.running_pod(), installed.ca(), installed.token(account))?;
        Ok(Remote {
            service,
            place: format!("the pod {namespace}/{pod}"),
            remedy: format!("See whether `kubectl -n {namespace} port-forward` works for it."),
            channel: installed.forward(pod, ca, &token)?,
        })
    }

    async fn find(&self, client: &Client, namespace: &str, name: &str) -> anyhow::Result<Service> {
        let labels = format!("app.kubernetes.io/part-of=purser,app.kubernetes.io/component={name}");
        let labelled = ListParams::default().labels(&labels);
        let listed = Api::<Service>::namespaced(client.clone(), namespace).list(&labelled).await;
        let mut found = listed.map_err(|error| refused("list Services", namespace, error))?.items;
        found.retain(|it| self.release.is_none() || release_of(it) == self.release.as_ref());
        if found.len() > 1 {
            let releases: Vec<_> = found.iter().filter_map(release_of).cloned().collect();
            bail!("{namespace} has several releases; give --release {}", releases.join(" or "));
        }
        if let Some(only) = found.pop() {
            return Ok(only);
        }
        // Only a hint: whoever owns a namespace can put these labels on a Service.
        let elsewhere = Api::<Service>::all(client.clone()).list(&labelled.limit(5)).await;
        let hints = elsewhere.iter().flatten().filter_map(|it| {
            Some(format!(
                "\n  --purser-namespace {} --release {}",
                it.namespace()?,
                release_of(it)?
            ))
        });
        match hints.collect::<String>().as_str() {
            "" => bail!(
                "{name} was not found in the namespace `{namespace}`; name another with --purser-namespace"
            ),
            hints => bail!(
                "{name} was not found in the namespace `{namespace}`. The cluster has:{hints}"
            ),
        }
    }
}

fn release_of(service: &Service) -> Option<&String> {
    service.labels().get(RELEASE_LABEL)
}

fn refused(action: &str, namespace: &str, error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.is_forbidden() => anyhow!(
            "you may not {action} in {namespace}. Ask to be put under the chart's access.cliRead \
             or, to remove or import, access.cliRemove"
        ),
        other => anyhow::Error::new(other).context(format!("cannot {action} in {namespace}")),
    }
}

struct Installed<'a> {
    client: Client,
    namespace: &'a str,
    service: Service,
}

impl Installed<'_> {
    async fn running_pod(&self) -> anyhow::Result<String> {
        let labels = self.service.spec.iter().flat_map(|spec| spec.selector.clone()).flatten();
        let selected = ListParams::default().labels_from(&Selector::from_iter(labels));
        let listed = self.pods().list(&selected).await;
        let pods = listed.map_err(|error| refused("list pods", self.namespace, error))?;
        // One that is not ready may still answer, and say why it is not.
        let best = pods.iter().filter(|pod| is_running(pod)).max_by_key(|pod| is_ready(pod));
        let name = self.service.name_any();
        best.map(ResourceExt::name_any).with_context(|| {
            format!("no pod of {name} is running; see `kubectl -n {} get pods`", self.namespace)
        })
    }

    async fn ca(&self) -> anyhow::Result<TextFile> {
        let name = self.annotation("purser.dev/ca-configmap", "it is not the chart's")?;
        let got = Api::<ConfigMap>::namespaced(self.client.clone(), self.namespace).get(name).await;
        let map = got.map_err(|error| refused("read purser's CA", self.namespace, error))?;
        let pem = map.data.and_then(|mut data| data.remove("ca.crt")).unwrap_or_default();
        Ok(TextFile::from_text(format!("the ConfigMap {}/{name}", self.namespace), pem))
    }

    async fn token(&self, account: Account) -> anyhow::Result<TextFile> {
        let key = match account {
            Account::Reader => "purser.dev/reader-account",
            Account::Remover => "purser.dev/remover-account",
        };
        let name = self.annotation(key, "install the chart with auth.kubernetes=true")?;
        let spec = TokenRequestSpec {
            audiences: vec!["purser".into()],
            expiration_seconds: Some(TOKEN_SECONDS),
            ..TokenRequestSpec::default()
        };
        let request = TokenRequest { spec, ..TokenRequest::default() };
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), self.namespace);
        let granted = accounts.create_token_request(name, &PostParams::default(), &request).await;
        let action = format!("take a token of {name}");
        let granted = granted.map_err(|error| refused(&action, self.namespace, error))?;
        let token = granted.status.map(|status| status.token).unwrap_or_default();
        Ok(TextFile::from_text(format!("the token of {name}"), token))
    }

    fn forward(&self, pod: String, ca: TextFile, token: &TextFile) -> anyhow::Result<Channel> {
        let name = self.service.name_any();
        let mut ports = self.service.spec.iter().flat_map(|spec| &spec.ports).flatten();
        // The chart gives a Service the ports of its pods.
        let port = ports.find(|port| port.name.as_deref() == Some("grpc"));
        let port = port.and_then(|port| u16::try_from(port.port).ok());
        let port = port.with_context(|| format!("the Service {name} has no port named grpc"))?;
        let peer: Peer = (format!("https://{name}.{}.svc:{port}", self.namespace).parse())
            .map_err(anyhow::Error::msg)?;
        let pods = self.pods();
        Ok(Channel::tunnelled(&peer, ca, token, move || {
            let (pods, pod) = (pods.clone(), pod.clone());
            async move {
                let mut forward =
                    pods.portforward(&pod, &[port]).await.map_err(io::Error::other)?;
                forward.take_stream(port).ok_or_else(|| io::Error::other("no port was forwarded"))
            }
        })?)
    }

    fn annotation(&self, key: &str, remedy: &str) -> anyhow::Result<&str> {
        let name = self.service.name_any();
        let value = self.service.annotations().get(key).map(String::as_str);
        value.with_context(|| format!("the Service {name} has no annotation {key}: {remedy}"))
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), self.namespace)
    }
}

fn is_running(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    phase == Some("Running") && pod.metadata.deletion_timestamp.is_none()
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
