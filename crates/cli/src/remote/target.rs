//! Whether a command was sent to an address or to a cluster.

use std::sync::OnceLock;

use anyhow::bail;
use clap::parser::ValueSource;
use clap::{ArgMatches, Id};

const INSTALL_FLAGS: [&str; 4] = ["kubeconfig", "context", "purser_namespace", "release"];
const ADDRESS_FLAGS: [&str; 4] =
    ["stats_aggregator", "quota_sync", "csr_signer", "metrics_gateway"];

/// The addresses that were given. A parsed flag cannot tell that from its default.
static GIVEN_ADDRESSES: OnceLock<Vec<String>> = OnceLock::new();

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Address,
    /// An install, by its namespace or release.
    NamedInstall,
    /// A cluster, which may have no install.
    Cluster,
    Unsaid,
}

/// An install's flags win over an address from the environment, but not over one beside them.
pub fn note_flags(matches: &ArgMatches) -> anyhow::Result<()> {
    let Some((_, matches)) = matches.subcommand() else { return Ok(()) };
    let from = |flags: [&'static str; 4], least: ValueSource| {
        let given = matches.ids().map(Id::as_str).filter(move |id| flags.contains(id));
        given.filter(move |id| matches.value_source(id) >= Some(least))
    };
    let typed = |flags| from(flags, ValueSource::CommandLine).next().map(|id| id.replace('_', "-"));
    if let Some((install, address)) = typed(INSTALL_FLAGS).zip(typed(ADDRESS_FLAGS)) {
        bail!("give either --{install} or --{address}");
    }
    GIVEN_ADDRESSES
        .get_or_init(|| from(ADDRESS_FLAGS, ValueSource::EnvVariable).map(String::from).collect());
    Ok(())
}

pub(super) fn has_address(service: &str) -> bool {
    GIVEN_ADDRESSES.get().is_some_and(|all| all.contains(&service.replace('-', "_")))
}

/// kubectl runs a program of this name for `kubectl purser`.
pub fn is_kubectl_plugin() -> bool {
    let program = std::env::args_os().next().map(std::path::PathBuf::from);
    program.is_some_and(|it| it.file_stem().is_some_and(|it| it == "kubectl-purser"))
}
