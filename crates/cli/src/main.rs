//! The purser command.

mod crds;
mod csr;
mod health;
mod input;
mod output;
mod quota;
mod remote;
mod stats;
mod status;
mod times;
mod tls;
mod up;
mod usage;
mod violations;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use purser_service::{error_chain, flags, process};

/// Policy statistics, quotas, certificates and health for shared Kubernetes clusters
#[derive(Parser)]
#[command(name = "purser", version = env!("PURSER_VERSION"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run all four services here, with a throwaway cluster
    Up(up::Args),

    /// Show whether each service is ready; exits with 1 if one is not
    Status(status::Args),

    /// Show what is failing in the cluster and what has changed; exits with 1 if anything fails, and 2 if it cannot tell
    Health(health::Args),

    /// Show what each admission policy costs and blocks
    Stats(stats::Args),

    /// List who was refused, warned or audited, when and why
    Violations(violations::Args),

    /// Show what a policy would refuse if it denied; exits with 1 if anything, and 2 if it cannot tell
    Impact(violations::impact::Args),

    /// Show how full each quota is, or check whether a manifest would fit
    Quota(quota::Args),

    /// Say why a workload lacks pods, with only the rights to read its namespace
    Why(quota::why::Args),

    /// Show what quotas, namespaces or workloads held, in hours
    Usage(usage::Args),

    /// List certificate requests, and explain why one waits
    Csr(csr::Args),

    /// Print purser's CustomResourceDefinitions, for `kubectl apply -f -`
    Crds,

    /// Issue and renew the certificates of an install; the chart runs this
    Tls(tls::Args),

    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// 1 is left for commands whose answer is no.
const EXIT_ERROR: u8 = 2;

fn main() -> ExitCode {
    let name = if remote::is_kubectl_plugin() { "kubectl purser" } else { "purser" };
    let matches = flags::with_environment(Cli::command().bin_name(name)).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = process::runtime(4).map_err(anyhow::Error::from).and_then(|runtime| {
        remote::note_flags(&matches)?;
        let outcome = runtime.block_on(run(cli.command));
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        if output::reader_left(&error) {
            return ExitCode::SUCCESS;
        }
        let lines: Vec<_> = error_chain(error.as_ref()).lines().map(output::printable).collect();
        process::note(format_args!("error: {}", lines.join("\n")));
        ExitCode::from(EXIT_ERROR)
    })
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Up(args) => up::run(args).await,
        Command::Status(args) => status::run(args).await,
        Command::Health(args) => health::run(args).await,
        Command::Stats(args) => stats::run(args).await,
        Command::Violations(args) => violations::run(args).await,
        Command::Impact(args) => violations::impact::run(args).await,
        Command::Quota(args) => quota::run(args).await,
        Command::Why(args) => quota::why::run(args).await,
        Command::Usage(args) => usage::run(args).await,
        Command::Csr(args) => csr::run(args).await,
        Command::Crds => crds::run(),
        Command::Tls(args) => tls::run(args).await,

        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "purser", &mut script);
    output::print(String::from_utf8(script)?).map(|()| ExitCode::SUCCESS)
}
