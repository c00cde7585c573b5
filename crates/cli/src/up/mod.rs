//! `purser up`: all four services in this process, and a throwaway cluster for them.

mod banner;
mod control_plane;
mod demo;
mod services;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use purser_service::Shutdown;
use purser_service::process::{ProcessFlags, init_logs, until_signalled};

use self::control_plane::Target;
use self::services::Addresses;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Add a day of sample history, policy traffic, quotas, a queue, certificates and nodes, all named "demo"
    #[arg(long)]
    demo: bool,

    /// Watch this cluster instead of a throwaway one. purser keeps its health Leases and a version
    /// history there, and approves, signs and limits nothing
    #[arg(long, value_name = "FILE", hide_env = true)]
    kubeconfig: Option<PathBuf>,

    /// Keep the policy statistics here, such as sqlite://stats.db [default: thrown away at exit]
    #[arg(long, value_name = "URL")]
    store: Option<String>,

    /// Listen on free ports instead of the usual ones
    #[arg(long)]
    free_ports: bool,

    #[command(flatten)]
    process: ProcessFlags,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    init_logs(args.process.log_format, "warn");
    // Before signals are caught, so that Ctrl-C simply ends a download.
    let target = Target::choose(args.kubeconfig.clone())?;
    until_signalled(args.process.shutdown_timeout, async |interrupt| {
        run_until(&args, target, interrupt).await
    })
    .await??;
    Ok(ExitCode::SUCCESS)
}

async fn run_until(args: &Args, target: Target, interrupt: Shutdown) -> anyhow::Result<()> {
    let folder =
        tempfile::TempDir::with_prefix("purser-up-").context("cannot create a temporary folder")?;
    let store = args
        .store
        .clone()
        .unwrap_or_else(|| format!("sqlite://{}", folder.path().join("stats.db").display()));
    let addresses = Addresses::choose(args.free_ports)?;
    let Some(cluster) =
        interrupt.run_until_cancelled(target.start(folder.path())).await.transpose()?
    else {
        return Ok(());
    };

    // A store that the user keeps gets no made-up past.
    if args.demo && args.store.is_none() {
        demo::prepare(&store, &cluster).await?;
    }

    let (stop_services, mut demo) = (Shutdown::new(), None);
    let accompany = async {
        let _then_stop = stop_services.drop_guard_ref();
        if interrupt
            .run_until_cancelled(addresses.wait_until_ready(Duration::from_secs(20)))
            .await
            .is_none()
        {
            return Ok(());
        }
        if args.demo {
            demo = Some(demo::Demo::start(&addresses, &cluster).await?);
        }
        output::print(banner::text(&addresses, &cluster, args.demo))?;
        let traffic = async {
            match &demo {
                Some(demo) => demo.run().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = interrupt.cancelled() => Ok(()),
            error = cluster.run() => Err(error),
            never = traffic => match never {},
        }
    };
    let outcome =
        tokio::try_join!(services::run(&addresses, &store, &cluster, &stop_services), accompany);
    // However it ended, since the demo may have put objects in someone's cluster.
    if let Some(demo) = demo {
        demo.finish().await;
    }
    outcome.map(drop)
}
