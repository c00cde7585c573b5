//! From libpq's options to the driver's, which has fewer and names some otherwise.

use std::time::Duration;

use purser_service::error_chain;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode};

use super::options::{self, Options};
use super::tls::Tls;
use crate::tls::Verify;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(in crate::store) struct Settings {
    /// One for each host, since the driver would wait for ever for one that accepts and is silent.
    servers: Vec<Config>,
    pub(super) tls: Tls,
}

impl Settings {
    /// `variable` reads the environment. No error repeats the URL, which may hold a password.
    pub(in crate::store) fn parse(
        url: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let mut options = options::read(url, variable);
        let mut tls = Tls {
            root_cert: options.remove("sslrootcert"),
            cert: options.remove("sslcert"),
            key: options.remove("sslkey"),
            omits_sni: options.remove("sslsni").is_some_and(|it| it == "0"),
            ..Tls::default()
        };
        let mode = apply_mode(options.remove("sslmode").as_deref(), &mut tls)?;
        let name = options.remove("fallback_application_name");
        options
            .entry("application_name".into())
            .or_insert(name.unwrap_or("purser-stats-aggregator".into()));
        // libpq takes milliseconds, and the driver seconds.
        let millis = options.remove("tcp_user_timeout").map(|it| it.parse()).transpose();
        let millis = millis.map_err(|_| "tcp_user_timeout must be a number of milliseconds")?;

        let mut servers = Vec::new();
        for server in for_each_host(options)? {
            let text: Result<String, String> =
                server.iter().map(|(name, value)| for_driver(name, value)).collect();
            let mut config: Config = text?.parse().map_err(|error| error_chain(&error))?;
            config.ssl_mode(mode);
            millis
                .filter(|it| *it > 0)
                .map(|it| config.tcp_user_timeout(Duration::from_millis(it)));
            servers.push(config);
        }
        Ok(Self { servers, tls })
    }

    /// The servers, in the order in which to try them.
    pub(super) fn servers(&self) -> Vec<&Config> {
        let mut servers = Vec::from_iter(&self.servers);
        if servers.iter().any(|it| it.get_load_balance_hosts() == LoadBalanceHosts::Random) {
            rand::seq::SliceRandom::shuffle(&mut servers[..], &mut rand::rng());
        }
        servers
    }

    /// The servers, for messages.
    pub(in crate::store) fn describe(&self) -> String {
        Vec::from_iter(self.servers.iter().map(describe)).join(",")
    }
}

pub(super) fn describe(server: &Config) -> String {
    let host = match server.get_hosts().first() {
        Some(Host::Tcp(name)) => name.clone(),
        Some(Host::Unix(folder)) => folder.display().to_string(),
        None => server.get_hostaddrs().iter().map(ToString::to_string).collect(),
    };
    format!("{host}:{}", server.get_ports().first().unwrap_or(&5432))
}

/// `host`, `hostaddr` and `port` are lists. One port serves all hosts.
fn for_each_host(options: Options) -> Result<Vec<Options>, String> {
    let list =
        |name: &str| Vec::from_iter(options.get(name).into_iter().flat_map(|it| it.split(',')));
    let mut servers = vec![options.clone(); list("host").len().max(list("hostaddr").len())];
    if servers.is_empty() {
        return Err("it names no host".into());
    }
    for name in ["host", "hostaddr", "port"] {
        let values = list(name);
        if values.len() > usize::from(name == "port") && values.len() != servers.len() {
            return Err(format!("it needs as many of {name} as there are hosts"));
        }
        for (server, value) in servers.iter_mut().zip(values.iter().cycle()) {
            server.insert(name.into(), (*value).into());
        }
    }
    Ok(servers)
}

/// One option in the driver's `name='value'` form. Empty if it asks for what happens anyway.
fn for_driver(name: &str, value: &str) -> Result<String, String> {
    let (name, value) = match (name, value) {
        (_, "") | ("gssencmode", "disable" | "prefer") | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
        // Names are stored as bytes, and neither Kerberos nor compression is used.
        | ("client_encoding" | "gsslib" | "krbsrvname" | "gssdelegation" | "sslcompression", _) => return Ok(String::new()),
        ("keepalives_count", _) => ("keepalives_retries", value),
        ("target_session_attrs", "primary") => (name, "read-write"),
        ("target_session_attrs", "standby" | "prefer-standby" | "read-only") => {
            return Err("the aggregator writes, so target_session_attrs must be any, primary or read-write".into());
        }
        ("gssencmode" | "ssl_min_protocol_version" | "require_auth" | "sslcrl", _) => {
            return Err(format!("this {name} is not supported; take it out of the URL and the environment"));
        }
        _ => (name, value),
    };
    Ok(format!("{name}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'")))
}

fn apply_mode(mode: Option<&str>, tls: &mut Tls) -> Result<SslMode, String> {
    let system_roots = tls.root_cert.as_deref() == Some("system");
    let with_roots = if tls.root_cert.is_some() { Verify::Issuer } else { Verify::Nothing };
    let ssl_mode;
    (ssl_mode, tls.verify) = match mode {
        Some("verify-full") => (SslMode::Require, Verify::IssuerAndName),
        None if system_roots => (SslMode::Require, Verify::IssuerAndName),
        // Anyone can get a certificate from a public CA, so only its name means anything.
        Some(_) if system_roots => {
            return Err("sslrootcert=system needs sslmode=verify-full".into());
        }
        Some("verify-ca") if tls.root_cert.is_none() => {
            return Err("sslmode=verify-ca needs sslrootcert=FILE".into());
        }
        Some("verify-ca" | "require") => (SslMode::Require, with_roots),
        None | Some("prefer" | "allow") => (SslMode::Prefer, with_roots),
        Some("disable") => (SslMode::Disable, Verify::Nothing),
        Some(_) => {
            return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into());
        }
    };
    if tls.cert.is_some() != tls.key.is_some() {
        return Err("sslcert and sslkey go together".into());
    }
    Ok(ssl_mode)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Settings, String> {
        Settings::parse(url, |name| {
            (name == "PGPASSWORD").then(|| "\u{feff}\r\nfrom-env\r\n  \r\n".into())
        })
    }

    #[test]
    fn tls_modes_mean_what_they_mean_to_libpq() {
        let modes = [
            ("", SslMode::Prefer, Verify::Nothing),
            ("sslmode=disable", SslMode::Disable, Verify::Nothing),
            ("sslmode=require", SslMode::Require, Verify::Nothing),
            ("sslmode=require&sslrootcert=ca", SslMode::Require, Verify::Issuer),
            ("sslmode=verify-ca&sslrootcert=ca", SslMode::Require, Verify::Issuer),
            ("connect_timeout=1&sslmode=verify-full", SslMode::Require, Verify::IssuerAndName),
            ("sslrootcert=system", SslMode::Require, Verify::IssuerAndName),
        ];
        for (options, mode, verify) in modes {
            let settings = parse(&format!("postgres://db/purser?{options}")).unwrap();
            assert_eq!((settings.servers[0].get_ssl_mode(), settings.tls.verify), (mode, verify));
        }
    }

    #[test]
    fn the_urls_password_wins_and_may_hold_any_character() {
        let settings = parse("postgresql://u:a?b%40@db:1/p?sslrootcert=%2Fmy%20ca").unwrap();
        assert_eq!(settings.servers[0].get_password(), Some(&b"a?b@"[..]));
        assert_eq!(settings.tls.root_cert.as_deref(), Some("/my ca"));
        assert_eq!(settings.describe(), "db:1");
        assert_eq!(
            parse("postgres://u@db").unwrap().servers[0].get_password(),
            Some(&b"from-env"[..])
        );
    }

    #[test]
    fn libpqs_other_options_are_taken() {
        let options = "user=me@corp&password=it's%20a\\&target_session_attrs=primary&keepalives_count=3\
                       &gssencmode=disable&client_encoding=UTF8&sslsni=0&tcp_user_timeout=1500";
        for address in ["a,[::1]:7", "a,[::1]:7/purser"] {
            let settings = parse(&format!("postgres://{address}?{options}")).unwrap();
            assert_eq!(
                (settings.describe().as_str(), settings.tls.omits_sni),
                ("a:5432,::1:7", true)
            );
            let server = &settings.servers[1];
            assert_eq!(
                (server.get_user(), server.get_password()),
                (Some("me@corp"), Some(&b"it's a\\"[..]))
            );
            assert_eq!(server.get_keepalives_retries(), Some(3));
            assert_eq!(server.get_tcp_user_timeout(), Some(&Duration::from_millis(1500)));
            assert_eq!(format!("{:?}", server.get_target_session_attrs()), "ReadWrite");
        }
    }

    #[test]
    fn the_environment_fills_in_what_the_url_leaves_out() {
        let environment =
            [("PGSSLMODE", "verify-ca\n"), ("PGSSLROOTCERT", "/ca"), ("PGHOST", "db")];
        let variable =
            |name: &str| environment.iter().find(|it| it.0 == name).map(|it| it.1.into());
        let settings = Settings::parse("postgres:///purser", variable).unwrap();
        assert_eq!(
            (settings.describe().as_str(), settings.tls.verify),
            ("db:5432", Verify::Issuer)
        );
        let own = Settings::parse("postgres://other?sslmode=disable", variable).unwrap();
        assert_eq!((own.describe().as_str(), own.tls.verify), ("other:5432", Verify::Nothing));
    }

    #[test]
    fn a_mistake_is_named_without_the_password() {
        let mistakes = [
            ("db?sslmode=strict", "sslmode must be"),
            ("db?sslmode=verify-ca", "needs sslrootcert"),
            ("db?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
            ("db?sslcert=c", "go together"),
            ("db?colour=red", "colour"),
            ("db?gssencmode=require", "gssencmode is not supported"),
            ("db?target_session_attrs=standby", "the aggregator writes"),
            ("a,b?port=1,2,3", "as many of port"),
            ("db:port", "port"),
            ("/purser", "no host"),
        ];
        for (rest, expected) in mistakes {
            let error = parse(&format!("postgres://u:hunter2@{rest}")).err().unwrap();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
