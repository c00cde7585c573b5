//! `purser tls`: keeps the certificates with which the services of an install know each other.
//!
//! It fills Secrets that exist and creates none, so RBAC can hold it to their names. Each write
//! carries the version that was read, so of two runs at once only one can make the CA.

mod pki;
mod rotate;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Subcommand;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use purser_certs_core::Certificate;
use purser_service::{Cluster, flags};
use tokio::time::{Instant, sleep};

use self::pki::{Authority, Identity, IssueSettings, Pair};
use self::rotate::{Rotate, trusted};
use crate::output;

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const CA_CERTIFICATE: &str = "ca.crt";
const ISSUER_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    /// The cluster to use [default: $KUBECONFIG, then the pod's credentials]
    #[arg(long, value_name = "FILE", global = true)]
    kubeconfig: Option<PathBuf>,

    /// purser's own namespace [default: the pod's, then the context's]
    #[arg(long, global = true)]
    namespace: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    /// Issue the certificates that are missing, wrong or in the last third of their life
    Issue(Issue),
    /// Replace the CA in three steps, with no failed call between the services
    Rotate(Rotate),
    /// Publish the CA of certificates that cert-manager issues
    Publish(Publish),
}

#[derive(clap::Args)]
struct Issue {
    /// The Secret that holds the CA
    #[arg(long, value_name = "NAME")]
    ca_secret: String,

    /// The ConfigMap in which to publish its certificate
    #[arg(long, value_name = "NAME")]
    ca_configmap: String,

    /// A Service whose certificate goes into the Secret NAME-tls; may be repeated
    #[arg(long = "service", value_name = "NAME[,GROUP]", required = true)]
    services: Vec<Identity>,

    /// How long a service's certificate lasts
    #[arg(long, value_name = "DURATION", value_parser = lifetime, default_value = "8760h")]
    lifetime: Duration,

    /// What the full names of Services end in
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local")]
    cluster_domain: String,
}

#[derive(clap::Args)]
struct Publish {
    /// A Secret with a ca.crt, which is awaited for five minutes
    #[arg(long, value_name = "NAME")]
    secret: String,

    /// The ConfigMap in which to publish it
    #[arg(long, value_name = "NAME")]
    ca_configmap: String,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let cluster = Cluster::discover(args.kubeconfig.as_deref(), args.namespace.as_deref()).await?;
    let cluster = cluster.context("no cluster to use: give --kubeconfig")?;
    match args.action {
        Action::Issue(issue) => drop(issue.run(&cluster).await?),
        Action::Rotate(rotate) => rotate.run(&cluster).await?,
        Action::Publish(publish) => publish.run(&cluster).await?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Issue {
    /// Says whether anything was written. It keeps a rotation where it is.
    async fn run(&self, cluster: &Cluster) -> anyhow::Result<bool> {
        let secret = read(cluster, &self.ca_secret).await?;
        let authority = Authority::renewed(&pair(&secret), Timestamp::now())
            .with_context(|| format!("cannot use the Secret {}", self.ca_secret))?;
        let Pair { certificate, key } = &authority.pair;
        let ca = &trusted(certificate, &secret);
        let mut has_written =
            fill(cluster, secret, &[(CERTIFICATE, certificate), (KEY, key)]).await?;
        has_written |= publish(cluster, &self.ca_configmap, ca).await?;

        let settings = IssueSettings {
            namespace: &cluster.namespace,
            cluster_domain: &self.cluster_domain,
            lifetime: self.lifetime,
        };
        for service in &self.services {
            let secret = read(cluster, &format!("{}-tls", service.name)).await?;
            let Pair { certificate, key } = authority
                .renew(pair(&secret), service, &settings, Timestamp::now())
                .with_context(|| format!("cannot issue a certificate to {}", service.name))?;
            let entries = [(CERTIFICATE, &*certificate), (KEY, &key), (CA_CERTIFICATE, ca)];
            has_written |= fill(cluster, secret, &entries).await?;
        }
        Ok(has_written)
    }
}

impl Publish {
    async fn run(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let (name, deadline) = (&self.secret, Instant::now() + ISSUER_TIMEOUT);
        let mut found = secrets(cluster).get_opt(name).await;
        while matches!(found, Ok(None)) && Instant::now() < deadline {
            sleep(Duration::from_secs(1)).await;
            found = secrets(cluster).get_opt(name).await;
        }
        let secret = found
            .with_context(|| format!("cannot read the Secret {name}"))?
            .with_context(|| format!("cert-manager has not made the Secret {name}"))?;
        let ca = entry(&secret, CA_CERTIFICATE);
        Certificate::from_pem(&ca)
            .with_context(|| format!("cannot use {CA_CERTIFICATE} of the Secret {name}"))?;
        publish(cluster, &self.ca_configmap, &ca).await.map(drop)
    }
}

fn secrets(cluster: &Cluster) -> Api<Secret> {
    Api::namespaced(cluster.client.clone(), &cluster.namespace)
}

async fn read(cluster: &Cluster, name: &str) -> anyhow::Result<Secret> {
    let secret = secrets(cluster).get(name).await;
    secret.with_context(|| format!("cannot read the Secret {}/{name}", cluster.namespace))
}

fn entry(secret: &Secret, key: &str) -> String {
    let bytes = secret.data.as_ref().and_then(|data| data.get(key));
    bytes.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
}

fn pair(secret: &Secret) -> Pair {
    Pair { certificate: entry(secret, CERTIFICATE), key: entry(secret, KEY) }
}

/// An empty value removes its entry. Says whether anything was written.
async fn fill(
    cluster: &Cluster,
    mut secret: Secret,
    entries: &[(&str, &str)],
) -> anyhow::Result<bool> {
    let name = secret.name_any();
    if entries.iter().all(|(key, value)| entry(&secret, key) == *value) {
        return output::print(format_args!("secret/{name} unchanged")).map(|()| false);
    }
    let entries = entries.iter().map(|&(key, value)| (key.into(), ByteString(value.into())));
    let data = secret.data.get_or_insert_default();
    data.extend(entries);
    data.retain(|_, value| !value.0.is_empty());
    let written = secrets(cluster).replace(&name, &write_params(), &secret).await;
    written.with_context(|| format!("cannot write the Secret {name}"))?;
    output::print(format_args!("secret/{name} written")).map(|()| true)
}

async fn publish(cluster: &Cluster, name: &str, ca: &str) -> anyhow::Result<bool> {
    let maps = Api::<ConfigMap>::namespaced(cluster.client.clone(), &cluster.namespace);
    let failure = || format!("cannot write the ConfigMap {}/{name}", cluster.namespace);
    let mut map = maps.get(name).await.with_context(failure)?;
    let data = map.data.get_or_insert_default();
    if data.insert(CA_CERTIFICATE.into(), ca.into()).as_deref() == Some(ca) {
        return output::print(format_args!("configmap/{name} unchanged")).map(|()| false);
    }
    maps.replace(name, &write_params(), &map).await.with_context(failure)?;
    output::print(format_args!("configmap/{name} written")).map(|()| true)
}

fn write_params() -> PostParams {
    PostParams { field_manager: Some("purser-tls".into()), ..PostParams::default() }
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_hours(1)..=pki::CA_LIFETIME;
    let lifetime = Some(flags::duration(text)?).filter(|lifetime| allowed.contains(lifetime));
    lifetime.ok_or_else(|| "must be from 1h to 87600h".into())
}
