//! The options of a connection, from its URL and then from the environment, as libpq reads them.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

/// Each option that has a variable.
const VARIABLES: [(&str, &str); 23] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("client_encoding", "PGCLIENTENCODING"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("require_auth", "PGREQUIREAUTH"),
    ("gssencmode", "PGGSSENCMODE"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcrl", "PGSSLCRL"),
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
];

pub(super) type Options = BTreeMap<String, String>;

pub(super) fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Options {
    let mut options = of_url(url);
    options.retain(|_, value| !value.is_empty());
    for (option, name) in VARIABLES {
        // It may come from a file. Spaces on its own line may be part of a password.
        let first_line = |it: String| {
            it.trim_start_matches('\u{feff}').lines().find(|it| !it.is_empty()).map(String::from)
        };
        if let Some(value) = variable(name).and_then(first_line) {
            options.entry(option.into()).or_insert(value);
        }
    }
    options
}

fn of_url(url: &str) -> Options {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (login, rest) = rest.split_once('@').filter(|it| !has_options(it.0)).unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = address.split_once('/').unwrap_or((address, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let ports = if ports.trim_matches(',').is_empty() { "" } else { &ports };
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", ports),
        ("dbname", database),
    ];
    let query = query
        .split('&')
        .filter(|it| !it.is_empty())
        .map(|it| it.split_once('=').unwrap_or((it, "?")));
    let decode = |it: &str| percent_decode_str(it).decode_utf8_lossy().into_owned();
    parts.into_iter().chain(query).map(|(name, value)| (decode(name), decode(value))).collect()
}

/// Tells `db?user=me@corp` from a password with a question mark in it.
fn has_options(before_at: &str) -> bool {
    let mut names =
        before_at.split(['?', '&']).skip(1).filter_map(|it| Some(it.split_once('=')?.0));
    before_at.contains('?') && names.any(|name| VARIABLES.iter().any(|it| it.0 == name))
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|it| it.split_once(']')) {
        Some((address, port)) => (address, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}
