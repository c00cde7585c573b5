//! `purser quota release`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use purser_quota_sync::release::{Released, release_all, turn_off, waiting_pods};
use purser_service::Cluster;
use tokio::time::{Instant, sleep};

use crate::output::{self, printable};

/// The API servers go on calling a webhook for a moment after it is turned off.
const SETTLE_TIME: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_FAILURES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// First turn purser's webhooks off, as the emergency command does; no ClusterQuota is then enforced
    #[arg(long, hide_env = true)]
    turn_off: bool,

    /// Only list the waiting pods
    #[arg(long, conflicts_with = "turn_off", hide_env = true)]
    dry_run: bool,
}

pub async fn run(
    args: &Args,
    Cluster { client, .. }: &Cluster,
    namespace: Option<&str>,
) -> anyhow::Result<ExitCode> {
    let release = async || release_all(client, namespace).await.context("cannot list the pods");
    if args.dry_run {
        let pods = waiting_pods(client, namespace).await.context("cannot list the pods")?;
        let lines = pods
            .iter()
            .map(|it| it.0.to_string())
            .chain([format!("{} waiting.", count(pods.len()))]);
        return output::print(Vec::from_iter(lines).join("\n")).map(|()| ExitCode::SUCCESS);
    }
    if args.turn_off {
        turn_off(client).await.context("cannot turn the webhooks off")?;
        sleep(SETTLE_TIME).await;
    }
    let (began, mut outcome) = (Instant::now(), release().await?);
    while args.turn_off && outcome.by_webhook.is_some() && began.elapsed() < PATIENCE {
        sleep(SETTLE_TIME).await;
        let earlier = outcome.released;
        outcome = release().await?;
        outcome.released += earlier;
    }
    output::print(text(&outcome, args.turn_off))?;
    Ok(ExitCode::from(u8::from(outcome.remaining > 0)))
}

fn text(
    Released { released, remaining, by_webhook, failures, .. }: &Released,
    is_turned_off: bool,
) -> String {
    let mut lines = vec![format!("{} released.", count(*released))];
    lines.extend((*remaining > 0).then(|| format!("{} still waiting.", count(*remaining))));
    lines.extend(
        failures
            .iter()
            .take(MAX_FAILURES_SHOWN)
            .map(|(pod, error)| printable(&format!("{pod}: {error}"))),
    );
    lines.extend(
        by_webhook.iter().map(|it| format!("purser's webhook is in the way: {}", printable(it))),
    );
    if is_turned_off {
        lines.push("The webhooks are off. To resume: kubectl delete validatingwebhookconfiguration purser-cluster-quotas".into());
    } else if by_webhook.is_some() {
        lines.push("To turn it off and release them all, add --turn-off. No ClusterQuota is then enforced.".into());
    }
    lines.join("\n")
}

fn count(pods: usize) -> String {
    format!("{pods} {}", if pods == 1 { "pod" } else { "pods" })
}
