//! The flags that every service takes, and how flags are read.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Command};

use crate::security::SecurityFlags;

// The parameters are the default ports. A doc comment here would replace the service's own help.
#[derive(Args, Clone, Debug)]
pub struct ServiceFlags<const GRPC_PORT: u16, const HTTP_PORT: u16> {
    /// Where to serve gRPC
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    #[arg(default_value = format!("127.0.0.1:{GRPC_PORT}"))]
    pub grpc_listen: SocketAddr,

    /// Where to serve /livez, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    #[arg(default_value = format!("127.0.0.1:{HTTP_PORT}"))]
    pub http_listen: SocketAddr,

    /// The cluster to use [default: $KUBECONFIG, then the pod's credentials, then none]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Use no cluster, even if the environment offers one
    #[arg(long, conflicts_with = "kubeconfig")]
    pub no_cluster: bool,

    /// purser's own namespace [default: the pod's, then the context's, then "default"]
    #[arg(long)]
    pub namespace: Option<String>,

    /// How often a heartbeat passes through the work loop; five missed ones fail /livez
    #[arg(long, value_name = "DURATION", value_parser = interval, default_value = "30s")]
    pub heartbeat_interval: Duration,

    #[command(flatten)]
    pub(crate) security: SecurityFlags,
}

impl<const GRPC_PORT: u16, const HTTP_PORT: u16> ServiceFlags<GRPC_PORT, HTTP_PORT> {
    /// The CAs that vouch for this service's callers and peers.
    pub fn ca_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.security.ca_files()
    }
}

/// Like [`duration`], but it may begin with whole days, as `90d` and `1d12h` do.
pub fn long_duration(text: &str) -> Result<Duration, String> {
    let Some((days, rest)) = text.split_once('d') else { return duration(text) };
    let days: u16 = days.parse().map_err(|_| "expected a duration such as 90m, 12h or 7d")?;
    let rest = if rest.is_empty() { Duration::ZERO } else { duration(rest)? };
    Ok(Duration::from_hours(24 * u64::from(days)).saturating_add(rest))
}

/// Lets every long flag be given as `PURSER_<FLAG>` too, except those marked `hide_env`.
pub fn with_environment(command: Command) -> Command {
    command
        .mut_args(|arg| match arg.get_long().filter(|_| !arg.is_hide_env_set()) {
            Some(flag) => {
                let variable = format!("PURSER_{}", flag.to_uppercase().replace('-', "_"));
                // A value may hold a password, and help text ends up in tickets.
                arg.env(variable).hide_env_values(true)
            }
            None => arg,
        })
        .mut_subcommands(with_environment)
}

/// Reads a duration as Go writes it: `90s`, `1.5h`, `8760h0m0s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    match text.parse::<kube::core::Duration>() {
        Ok(parsed) if parsed.is_negative() => Err("must not be negative".into()),
        Ok(parsed) if text.contains(|c: char| c.is_ascii_digit()) => {
            // Go's own limit, which also keeps sums with the clock from overflowing.
            let longest = Duration::from_nanos(i64::MAX.unsigned_abs());
            Some(Duration::from(parsed))
                .filter(|duration| *duration <= longest)
                .ok_or_else(|| "is longer than 292 years".into())
        }
        _ => Err("expected a duration such as 500ms, 90s or 1h30m".into()),
    }
}

/// A [`duration`] at which something is repeated.
pub fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
    Some(duration(text)?)
        .filter(|interval| allowed.contains(interval))
        .ok_or_else(|| "must be between 10ms and 24h".into())
}

/// An item of a list, which may have a space after each comma.
pub fn trimmed<T: std::str::FromStr>(text: &str) -> Result<T, T::Err> {
    text.trim().parse()
}

/// Reads `IP:PORT`, `localhost:PORT`, or Go's `:PORT` for every interface.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let address = match text.split_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    address.parse().map_err(|_| "expected IP:PORT, such as 127.0.0.1:7070 or [::1]:7070".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_go_writes_them() {
        assert_eq!(duration("90s"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("8760h0m0s"), Ok(Duration::from_secs(8760 * 3600)));
        assert_eq!(duration("1.5h"), Ok(Duration::from_secs(5400)));
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        for bad in ["", "+", "90", "1d", "-1s", "s", "9999999h"] {
            assert!(duration(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn listen_addresses_read_in_their_usual_forms() {
        let read = |text| listen_address(text).unwrap().to_string();
        assert_eq!(read(":7070"), "0.0.0.0:7070");
        assert_eq!(read("localhost:1"), "127.0.0.1:1");
        assert_eq!(read("[::1]:2"), "[::1]:2");
        assert!(listen_address("7070").is_err());
    }

    #[test]
    fn each_service_has_its_own_default_ports() {
        let default_of = |command: Command| {
            let matches = command.get_matches_from(["service"]);
            matches.get_one::<SocketAddr>("grpc_listen").unwrap().port()
        };
        assert_eq!(default_of(ServiceFlags::<1, 2>::augment_args(Command::new("a"))), 1);
        assert_eq!(default_of(ServiceFlags::<3, 4>::augment_args(Command::new("b"))), 3);
    }
}
