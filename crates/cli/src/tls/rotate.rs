//! `purser tls rotate`: trust a new CA, issue from it, and drop the old one.
//!
//! A pod that is one step behind and one that is up to date trust each other, so each step waits
//! until the last has reached every pod. The CA's Secret says which step is next, so a run that is
//! interrupted can be repeated.

use std::time::Duration;

use anyhow::{Context, bail};
use clap::{Args as _, FromArgMatches};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use purser_service::{Cluster, flags};

use super::pki::{Authority, Pair};
use super::{CERTIFICATE, Issue, KEY, entry, fill, read};
use crate::output;

const NEXT_CERTIFICATE: &str = "next.crt";
const NEXT_KEY: &str = "next.key";
const PREVIOUS_CERTIFICATE: &str = "previous.crt";
/// Since when every Secret has held what the last step wrote.
const WRITTEN_AT: &str = "written-at";

#[derive(clap::Args)]
pub(super) struct Rotate {
    /// The install's CronJob, whose arguments name the Secrets and the services
    #[arg(long, value_name = "NAME", default_value = "purser-tls")]
    cronjob: String,

    /// How long a step is given to reach every pod and client before the next
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "5m")]
    overlap: Duration,

    /// Stop after one step
    #[arg(long)]
    step: bool,
}

/// The CA that signs, and the other one while a rotation is under way.
pub(super) fn trusted(signing: &str, secret: &Secret) -> String {
    [signing, &entry(secret, NEXT_CERTIFICATE), &entry(secret, PREVIOUS_CERTIFICATE)].concat()
}

impl Rotate {
    pub(super) async fn run(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let issue = self.issue_arguments(cluster).await?;
        loop {
            let secret = self.settled(cluster, &issue).await?;
            let (changes, news) = next_step(&secret)?;
            let mut changes = Vec::from_iter(changes.iter().map(|(key, it)| (*key, it.as_str())));
            changes.push((WRITTEN_AT, ""));
            fill(cluster, secret, &changes).await?;
            issue.run(cluster).await?;

            let secret = read(cluster, &issue.ca_secret).await?;
            let is_over = !is_under_way(&secret);
            if !is_over {
                fill(cluster, secret, &[(WRITTEN_AT, &Timestamp::now().to_string())]).await?;
            }
            output::print(news)?;
            if is_over || self.step {
                return Ok(());
            }
        }
    }

    /// The CA's Secret, once every other Secret has agreed with it for the whole overlap.
    async fn settled(&self, cluster: &Cluster, issue: &Issue) -> anyhow::Result<Secret> {
        loop {
            let has_written = issue.run(cluster).await?;
            let secret = read(cluster, &issue.ca_secret).await?;
            if !is_under_way(&secret) {
                return Ok(secret);
            }
            let since = entry(&secret, WRITTEN_AT).parse::<Timestamp>().ok();
            let Some(since) = since.filter(|_| !has_written) else {
                fill(cluster, secret, &[(WRITTEN_AT, &Timestamp::now().to_string())]).await?;
                continue;
            };
            let due = since.checked_add(self.overlap)?;
            let Ok(wait) = Duration::try_from(due.duration_since(Timestamp::now())) else {
                return Ok(secret);
            };
            output::print(format_args!("Waiting until {due:.0} for the next step."))?;
            tokio::time::sleep(wait).await;
        }
    }

    async fn issue_arguments(&self, cluster: &Cluster) -> anyhow::Result<Issue> {
        let name = format!("the CronJob {}/{}", cluster.namespace, self.cronjob);
        let jobs = Api::<CronJob>::namespaced(cluster.client.clone(), &cluster.namespace);
        let job = jobs.get(&self.cronjob).await.with_context(|| {
            format!("cannot read {name}; name another with --namespace and --cronjob")
        })?;
        let job = serde_json::to_value(job)?;
        let args = &job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"];
        let args =
            Vec::from_iter(args.as_array().into_iter().flatten().filter_map(|it| it.as_str()));
        let ["tls", "issue", ..] = args[..] else {
            bail!(
                "{name} does not run `purser tls issue`; with cert-manager, replace the CA there"
            );
        };
        let matches =
            Issue::augment_args(clap::Command::new("issue")).try_get_matches_from(&args[1..]);
        let issue = matches.and_then(|matches| Issue::from_arg_matches(&matches));
        issue.with_context(|| format!("cannot read the arguments of {name}"))
    }
}

fn is_under_way(secret: &Secret) -> bool {
    !trusted("", secret).is_empty()
}

/// The entries that the next step changes, and what to tell the operator after it.
fn next_step(secret: &Secret) -> anyhow::Result<(Vec<(&'static str, String)>, &'static str)> {
    let next = Pair { certificate: entry(secret, NEXT_CERTIFICATE), key: entry(secret, NEXT_KEY) };
    if next != Pair::default() {
        let Pair { certificate, key } = Authority::renewed(&next, Timestamp::now())?.pair;
        let changes = vec![
            (PREVIOUS_CERTIFICATE, entry(secret, CERTIFICATE)),
            (CERTIFICATE, certificate),
            (KEY, key),
            (NEXT_CERTIFICATE, String::new()),
            (NEXT_KEY, String::new()),
        ];
        return Ok((changes, "Step 2 of 3: the services have certificates from the new CA."));
    }
    if is_under_way(secret) {
        let changes = vec![(PREVIOUS_CERTIFICATE, String::new())];
        return Ok((changes, "Step 3 of 3: the old CA is trusted no more."));
    }
    let Pair { certificate, key } = Authority::renewed(&Pair::default(), Timestamp::now())?.pair;
    let news = "Step 1 of 3: both CAs are trusted. Copy the CA's ConfigMap to your clients now.";
    Ok((vec![(NEXT_CERTIFICATE, certificate), (NEXT_KEY, key)], news))
}
