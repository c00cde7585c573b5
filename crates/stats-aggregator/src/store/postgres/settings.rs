//! Reads a connection URL as libpq does. The driver lacks its TLS options, so those are ours.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use purser_service::error_chain;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::{Tls, Verify};

pub(in crate::store) struct Settings {
    pub(super) config: Config,
    pub(super) tls: Tls,
}

impl Settings {
    /// `password` is used if the URL has none. No error repeats the URL, which may hold one.
    pub(in crate::store) fn parse(url: &str, password: Option<String>) -> Result<Self, String> {
        // As in the driver, a question mark in the password does not start the options.
        let host_at = url.find('@').unwrap_or(0);
        let (address, options) = match url[host_at..].find('?') {
            Some(at) => (&url[..host_at + at], &url[host_at + at + 1..]),
            None => (url, ""),
        };
        let (mut tls, mut mode, mut others) = (Tls::default(), None, Vec::new());
        for option in options.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "sslmode" => mode = Some(value),
                "sslrootcert" => tls.root_cert = Some(value),
                "sslcert" => tls.cert = Some(value),
                "sslkey" => tls.key = Some(value),
                _ => others.push(option),
            }
        }
        let rest = format!("{address}?{}", others.join("&"));
        let mut config: Config = rest.parse().map_err(|error| error_chain(&error))?;
        if config.get_hosts().is_empty() {
            return Err("it names no host".into());
        }
        config.ssl_mode(apply_mode(mode.as_deref(), &mut tls)?);
        fill_in_defaults(&mut config, password);
        Ok(Self { config, tls })
    }

    /// The server and database, for messages.
    pub(in crate::store) fn describe(&self) -> String {
        let host = self.config.get_hosts().first().map_or_else(String::new, |host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        });
        let port = self.config.get_ports().first().unwrap_or(&5432);
        format!("{host}:{port}")
    }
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

fn fill_in_defaults(config: &mut Config, password: Option<String>) {
    if let Some(password) = password.filter(|_| config.get_password().is_none()) {
        // It may come from a file. Spaces on its own line may be part of it.
        let text = password.trim_start_matches('\u{feff}');
        config.password(text.lines().find(|line| !line.is_empty()).unwrap_or_default());
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(5));
    }
    if config.get_application_name().is_none() {
        config.application_name("purser-stats-aggregator");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Settings, String> {
        Settings::parse(url, Some("\u{feff}\r\nfrom-env\r\n  \r\n".into()))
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
            assert_eq!((settings.config.get_ssl_mode(), settings.tls.verify), (mode, verify));
        }
    }

    #[test]
    fn the_urls_password_wins_and_may_hold_any_character() {
        let settings = parse("postgresql://u:a?b%40@db:1/p?sslrootcert=%2Fmy%20ca").unwrap();
        assert_eq!(settings.config.get_password(), Some(&b"a?b@"[..]));
        assert_eq!(settings.tls.root_cert.as_deref(), Some("/my ca"));
        assert_eq!(settings.describe(), "db:1");
        assert_eq!(parse("postgres://u@db").unwrap().config.get_password(), Some(&b"from-env"[..]));
    }

    #[test]
    fn a_mistake_is_named_without_the_password() {
        let mistakes = [
            ("db?sslmode=strict", "sslmode must be"),
            ("db?sslmode=verify-ca", "needs sslrootcert"),
            ("db?sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
            ("db?sslcert=c", "go together"),
            ("db?colour=red", "colour"),
            ("db:port", "port"),
            ("/purser", "no host"),
        ];
        for (rest, expected) in mistakes {
            let error = parse(&format!("postgres://u:hunter2@{rest}")).err().unwrap();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
